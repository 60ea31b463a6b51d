#include "reader/encode/set_aside.h"

#include "proto/formats/tokens.h"
#include "proto/util/alloc.h"
#include "reader/dataset/prepare.h"

static int ascending(const void *a, const void *b)
{
    const uint64_t left = *(const uint64_t *)a, right = *(const uint64_t *)b;
    return (left > right) - (left < right);
}

struct choice {
    uint64_t *checksums; /* ascending, of the examples' first rows */
    bool *is_written;
    size_t count;
};

static int choose(const struct token_file *data, const char *name, struct choice *choice)
{
    size_t labelled = 0, distinct = 0;
    for (size_t i = 0; i < data->totals.rows; i++) {
        struct token_row row;
        TRY(token_file_row(data, i, &row));
        if (data->trained_lengths[i])
            choice->checksums[labelled++] = row.checksum;
    }
    qsort(choice->checksums, labelled, sizeof *choice->checksums, ascending);
    for (size_t i = 0; i < labelled; i++)
        if (!i || choice->checksums[i] != choice->checksums[distinct - 1])
            choice->checksums[distinct++] = choice->checksums[i];
    if (choice->count >= distinct)
        return REFUSE(
            "--hold-out %zu would leave nothing of the %zu different rows of %s; lower it",
            choice->count, distinct, name);
    return STATUS_OK;
}

static int copy_row(const struct token_file *data, size_t index, struct token_writer *writer,
                    struct job_dataset *facts)
{
    struct token_row row;
    AUTO_FREE int32_t *ids = NULL, *labels = NULL;
    TRY(token_file_load(data, index, &row, &ids, &labels));
    facts->label_bytes += row.label_bytes;
    facts->bad_rows += row.marks.side == SIDE_BAD;
    return token_writer_add(writer, ids, labels, row.length, row.label_bytes, row.source,
                            row.marks);
}

static int copy_rows(const struct token_file *data, const struct choice *choice,
                     struct token_writer *writer, struct job_dataset *facts)
{
    const size_t together = token_file_is_paired(data) ? 2 : 1;
    facts->label_bytes = facts->bad_rows = 0;
    for (size_t first = 0; first < data->totals.rows; first += together) {
        struct token_row row;
        TRY(token_file_row(data, first, &row));
        const uint64_t *chosen =
            bsearch(&row.checksum, choice->checksums, choice->count, sizeof *chosen, ascending);
        bool is_wanted = !chosen && !facts->is_set_aside;
        if (chosen && facts->is_set_aside) {
            is_wanted = !choice->is_written[chosen - choice->checksums];
            choice->is_written[chosen - choice->checksums] = true;
        }
        for (size_t i = first; is_wanted && i < first + together; i++)
            TRY(copy_row(data, i, writer, facts));
    }
    return STATUS_OK;
}

static int write_part(struct job *job, size_t index, const struct token_file *data,
                      const struct choice *choice)
{
    AUTO_FREE char *path = job_dataset_path(job, index);
    struct token_writer *writer = NULL;
    TRY(token_writer_open(path, &writer));
    TRY(token_writer_finish(writer, copy_rows(data, choice, writer, &job->datasets[index]), NULL));
    return data_survey(path, &job->datasets[index]);
}

static int divide(struct job *job, const struct token_file *data)
{
    const struct job_dataset all = job->datasets[0];
    AUTO_FREE uint64_t *checksums = allocate(data->totals.rows, sizeof *checksums);
    AUTO_FREE bool *is_written = allocate(data->totals.rows, sizeof *is_written);
    struct choice choice = {checksums, is_written, job->rows_set_aside};
    TRY(choose(data, all.paths.at[0], &choice));
    job_add_dataset(job, &(struct job_dataset){PURPOSE_HELD_OUT, all.paths, .is_set_aside = true,
                                               .loss = all.loss});
    TRY(write_part(job, 1, data, &choice));
    return write_part(job, 0, data, &choice);
}

int set_aside_rows(struct job *job)
{
    if (job->dataset_count != 1)
        return REFUSE("the variants have data of their own, so no rows can be set aside for all; "
                      "give --eval-data FILE");
    if (!job->rows_set_aside)
        return REFUSE("--patience has nothing to measure, and the data is too small to spare rows "
                      "unasked; add --eval-data FILE or --hold-out N");
    AUTO_FREE char *path = job_dataset_path(job, 0);
    struct token_file data;
    TRY(token_file_open(path, &data));
    const int status = divide(job, &data);
    token_file_close(&data);
    return status;
}
