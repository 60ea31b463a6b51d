#include "proto/formats/tokens.h"
#include "proto/util/alloc.h"
#include "proto/util/files.h"
#include "proto/util/folders.h"

#include <criterion/criterion.h>
#include <unistd.h>
#include <xxhash.h>

static const char SAMPLE[] = "tests/samples/tokens-v1.bin";
static const int32_t IDS[] = {7, 8, 9}, LABELS[] = {7, LABEL_MASKED, 9};
static char folder[] = "/tmp/lazylora-tokens-XXXXXX", *path;

static void make_folder(void)
{
    path = text_printf("%s/tokens", mkdtemp(folder));
}

static void remove_folder(void)
{
    folder_remove(folder);
    free(path);
}

static const char PAIR_SAMPLE[] = "tests/samples/tokens-v2.bin";

TestSuite(tokens, .init = make_folder, .fini = remove_folder, .timeout = 30);

/* The sample has two such rows. */
static int write_rows(size_t count, int status)
{
    struct token_writer *writer = NULL;
    cr_assert_eq(token_writer_open(path, &writer), STATUS_OK);
    for (size_t i = 0; i < count; i++)
        TRY(token_writer_add(writer, IDS, LABELS, 3 - i % 2, i, i % 2, PLAIN_ROW));
    return token_writer_finish(writer, status, NULL);
}

static int read_everything(const char *name)
{
    struct token_file file;
    TRY(token_file_open(name, &file));
    int status = STATUS_OK;
    for (size_t i = 0; i < file.totals.rows && status == STATUS_OK; i++) {
        struct token_row row;
        int32_t ids[3], labels[3];
        cr_assert_eq(token_file_row(&file, i, &row), STATUS_OK);
        status = token_file_read(&file, &row, ids, labels);
    }
    token_file_close(&file);
    return status;
}

Test(tokens, the_sample_of_pairs_keeps_its_sides_and_weights)
{
    struct token_file sample;
    struct token_row rows[2];
    cr_assert_eq(token_file_open(PAIR_SAMPLE, &sample), STATUS_OK, "%s", error_message());
    cr_assert_eq(token_file_rows(&sample, 0, 2, rows), STATUS_OK);
    cr_assert(sample.pairs == 1 && sample.trained_lengths[0] == 7 &&
              sample.trained_lengths[1] == 0);
    cr_assert(rows[0].marks.side == SIDE_CHOSEN && rows[1].marks.side == SIDE_REJECTED);
    cr_assert(rows[0].marks.weight == 0.5F && rows[1].label_count == 2);
    token_file_close(&sample);
}

Test(tokens, half_a_pair_is_damage)
{
    struct token_writer *writer = NULL;
    cr_assert_eq(token_writer_open(path, &writer), STATUS_OK);
    cr_assert_eq(token_writer_add(writer, IDS, LABELS, 3, 0, 0, (struct row_marks){SIDE_CHOSEN, 1}),
                 STATUS_OK);
    cr_assert_eq(token_writer_finish(writer, STATUS_OK, NULL), STATUS_OK);
    cr_assert_eq(read_everything(path), STATUS_BAD_INPUT);
}

Test(tokens, the_sample_opens_and_is_what_the_writer_makes)
{
    struct token_file sample, fresh;
    cr_assert_eq(write_rows(2, STATUS_OK), STATUS_OK);
    cr_assert_eq(token_file_open(SAMPLE, &sample), STATUS_OK, "%s", error_message());
    cr_assert_eq(token_file_open(path, &fresh), STATUS_OK);
    const struct token_totals totals = {2, 5, 1, 3, fresh.totals.fingerprint};
    cr_assert_arr_eq(&sample.totals, &totals, sizeof totals);
    cr_assert(sample.trained_lengths[0] == 3 && sample.trained_lengths[1] == 0);

    struct token_row row;
    int32_t ids[3], labels[3];
    cr_assert_eq(token_file_row(&sample, 0, &row), STATUS_OK);
    cr_assert_eq(token_file_read(&sample, &row, ids, labels), STATUS_OK);
    cr_assert_arr_eq(ids, IDS, sizeof IDS);
    cr_assert_arr_eq(labels, LABELS, sizeof LABELS);
    cr_assert_neq(token_file_row(&sample, 2, &row), STATUS_OK);
    token_file_close(&sample);
    token_file_close(&fresh);
}

Test(tokens, holds_more_rows_than_the_writer_buffers)
{
    struct token_file file;
    struct token_row row;
    int32_t ids[3], labels[3];
    cr_assert_eq(write_rows(70000, STATUS_OK), STATUS_OK);
    cr_assert_eq(token_file_open(path, &file), STATUS_OK);
    cr_assert_eq(token_file_row(&file, 69999, &row), STATUS_OK);
    cr_assert(row.offset == 174998 && row.length == 2 && row.label_bytes == 69999 &&
              row.source == 1);
    cr_assert_eq(token_file_read(&file, &row, ids, labels), STATUS_OK);
    token_file_close(&file);
}

Test(tokens, any_changed_byte_or_cut_is_refused)
{
    AUTO_FREE char *bytes = NULL;
    size_t size = 0;
    cr_assert_eq(file_load(SAMPLE, 1000, &bytes, &size), STATUS_OK);
    cr_assert_eq(read_everything(SAMPLE), STATUS_OK);
    for (size_t at = 0; at < size; at++) {
        bytes[at] ^= 1;
        cr_assert_eq(file_publish(path, bytes, size), STATUS_OK);
        cr_assert_eq(read_everything(path), STATUS_BAD_INPUT, "byte %zu", at);
        bytes[at] ^= 1;
    }
    cr_assert_eq(file_publish(path, bytes, size - 1), STATUS_OK);
    cr_assert_eq(read_everything(path), STATUS_BAD_INPUT);
}

/* The sample, as docs/formats.md lays it out. */
struct sample {
    uint64_t magic, version;
    struct token_totals totals;
    uint64_t checksum;
    int32_t tokens[14];
    struct token_row rows[2];
};

static int open_with_a_right_checksum(struct sample sample)
{
    sample.checksum = 0;
    for (size_t i = 0; i < COUNT_OF(sample.rows); i++)
        sample.checksum =
            XXH3_64bits_withSeed(&sample.rows[i], sizeof *sample.rows, sample.checksum);
    sample.checksum = XXH3_64bits_withSeed(&sample.totals, sizeof sample.totals, sample.checksum);
    cr_assert_eq(file_publish(path, &sample, sizeof sample), STATUS_OK);
    struct token_file file;
    TRY(token_file_open(path, &file));
    token_file_close(&file);
    return STATUS_OK;
}

Test(tokens, a_table_that_does_not_add_up_is_refused_whatever_its_checksum)
{
    AUTO_FREE char *bytes = NULL;
    size_t size = 0;
    cr_assert_eq(file_load(PAIR_SAMPLE, sizeof(struct sample), &bytes, &size), STATUS_OK);
    struct sample wrong[10];
    for (size_t i = 0; i < COUNT_OF(wrong); i++)
        memcpy(&wrong[i], bytes, size);
    cr_assert_eq(open_with_a_right_checksum(wrong[0]), STATUS_OK);
    wrong[0].totals.longest = UINT64_C(1) << 40;
    wrong[1].totals.longest = wrong[1].rows[1].length = UINT32_MAX;
    wrong[2].rows[0].label_count = 0;
    wrong[3].totals.label_tokens = wrong[3].rows[0].label_count = 3;
    wrong[4].rows[1].offset = 0;
    wrong[5].rows[1].length = 1;
    wrong[6].totals.fingerprint++;
    wrong[7].rows[1].marks.side = SIDE_CHOSEN;
    wrong[8].rows[0].marks.side = SIDE_KINDS;
    wrong[9].rows[0].marks.weight = -1;
    for (size_t i = 0; i < COUNT_OF(wrong); i++)
        cr_expect_eq(open_with_a_right_checksum(wrong[i]), STATUS_BAD_INPUT, "case %zu", i);
}

Test(tokens, a_newer_version_is_refused_as_such)
{
    AUTO_FREE char *bytes = NULL;
    size_t size = 0;
    cr_assert_eq(file_load(SAMPLE, 1000, &bytes, &size), STATUS_OK);
    bytes[8] = 3;
    cr_assert_eq(file_publish(path, bytes, size), STATUS_OK);
    cr_assert_eq(read_everything(path), STATUS_BAD_INPUT);
    cr_assert(strstr(error_message(), "format 3, which is newer"), "%s", error_message());
}

Test(tokens, a_failed_job_leaves_no_file)
{
    cr_assert_eq(write_rows(2, STATUS_BAD_INPUT), STATUS_BAD_INPUT);
    cr_assert_eq(rmdir(folder), 0);
}
