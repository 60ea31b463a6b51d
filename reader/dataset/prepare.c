#include "reader/dataset/prepare.h"

#include "proto/formats/thinking_mode.h"
#include "reader/dataset/dataset.h"
#include "reader/dataset/groups.h"

enum { ROWS_AT_ONCE = 4096, CHECKSUMS_PER_PASS = 2000000 };

struct token_sink {
    struct token_writer *writer;
    const struct data_request *request;
};

static int write_example(void *context, const struct example *example)
{
    const struct token_sink *to = context;
    size_t source = example->source;
    if (to->request->group_by)
        TRY(group_of(example, to->request, &source));
    for (; example; example = example->rejected)
        TRY(token_writer_add(to->writer, example->ids, example->labels, example->length,
                             example->label_bytes, source, example->marks));
    return STATUS_OK;
}

/* What one pass over the table of rows finds. Each pass sees only the checksums with one
   remainder, which bounds the memory for any number of rows. */
struct survey {
    size_t passes, pass;
    size_t *rows_of_length; /* filled by the first pass */
    uint64_t *seen;         /* an open hash set, in which 0 is empty */
    size_t slots, duplicates;
    struct token_row chosen; /* that waits for its other side */
};

/* A pair counts as one row. */
static void survey_row(struct survey *survey, const struct token_row *row)
{
    const uint64_t checksum = row->checksum + 2 * survey->chosen.checksum;
    const size_t length = (size_t)row->length + survey->chosen.length;
    survey->chosen = row->marks.side == SIDE_CHOSEN ? *row : (struct token_row){0};
    if (survey->chosen.length)
        return;
    survey->rows_of_length[length] += survey->pass == 0;
    if (checksum % survey->passes != survey->pass)
        return;
    const uint64_t key = checksum | 1;
    size_t at = checksum / survey->passes % survey->slots;
    while (survey->seen[at] != 0 && survey->seen[at] != key)
        at = (at + 1) % survey->slots;
    survey->duplicates += survey->seen[at] == key;
    survey->seen[at] = key;
}

/* `rank` counts from 1, shortest first. */
static size_t length_at_rank(const size_t *rows_of_length, size_t rank)
{
    size_t length = 0;
    for (size_t within = rows_of_length[0]; within < rank;)
        within += rows_of_length[++length];
    return length;
}

static int add_survey(const struct token_file *file, struct job_dataset *facts)
{
    const size_t count = file->totals.rows, passes = divide_up(count, CHECKSUMS_PER_PASS);
    const size_t slots = 2 * size_min(count, CHECKSUMS_PER_PASS);
    AUTO_FREE struct token_row *rows = allocate(ROWS_AT_ONCE, sizeof *rows);
    const size_t together = file->pairs ? 2 : 1, examples = count - file->pairs;
    AUTO_FREE size_t *rows_of_length =
        allocate(together * file->totals.longest + 1, sizeof *rows_of_length);
    AUTO_FREE uint64_t *seen = allocate(slots, sizeof *seen);
    struct survey survey = {passes, 0, rows_of_length, seen, .slots = slots};
    for (; survey.pass < passes; survey.pass++) {
        memset(seen, 0, slots * sizeof *seen);
        for (size_t first = 0; first < count; first += ROWS_AT_ONCE) {
            const size_t part = size_min(count - first, ROWS_AT_ONCE);
            TRY(token_file_rows(file, first, part, rows));
            for (size_t i = 0; i < part; i++)
                survey_row(&survey, &rows[i]);
        }
    }
    facts->shortest = length_at_rank(rows_of_length, 1);
    facts->median_length = length_at_rank(rows_of_length, divide_up(examples, 2));
    facts->p90_length = length_at_rank(rows_of_length, divide_up(9 * examples, 10));
    facts->longest = length_at_rank(rows_of_length, examples);
    facts->duplicates = survey.duplicates;
    return STATUS_OK;
}

int data_survey(const char *path, struct job_dataset *facts)
{
    struct token_file file;
    TRY(token_file_open(path, &file));
    AUTO_FREE char *fingerprint = text_printf("%016jx", (uintmax_t)file.totals.fingerprint);
    facts->fingerprint = intern_text(fingerprint);
    facts->rows = file.totals.rows;
    facts->tokens = file.totals.tokens;
    facts->label_tokens = file.totals.label_tokens;
    facts->pairs = file.pairs;
    const int status = add_survey(&file, facts);
    token_file_close(&file);
    return status;
}

static int describe(const char *path, const struct dataset_counts *counts,
                    struct job_dataset *facts)
{
    *facts = (struct job_dataset){
        .label_bytes = counts->label_bytes,
        .loss = counts->loss == LOSS_SFT ? NULL : loss_name(counts->loss),
        .pairs_alike = counts->pairs_alike,
        .bad_rows = counts->bad_rows,
        .rows_weighted = counts->rows_weighted,
        .rows_cut = counts->rows_cut,
        .rows_dropped = counts->rows_dropped,
        .reached_max_tokens = counts->reached_max_tokens,
        .rows_without_labels = counts->rows_without_labels,
        .rows_skipped = counts->rows_skipped,
        .rows_unwanted = counts->rows_unwanted,
        .rows_empty = counts->rows_empty,
        .rows_with_surrogates = counts->rows_with_surrogates,
    };
    return data_survey(path, facts);
}

static int check_labels(const struct data_request *request, const struct dataset_counts *counts)
{
    if (counts->rows > 0 && (counts->label_tokens > 0 || request->purpose == DATA_TRACE))
        return STATUS_OK;
    return REFUSE(
        "no token of %s carries loss; %s", request->paths.count ? request->paths.at[0] : "the data",
        counts->reached_max_tokens ? "raise --max-tokens, which ends it before the first answer"
        : counts->rows_cut > 0     ? "raise --max-length, which cuts the rows before their answers"
                                   : "rows need an assistant's turn, or labels other than -100");
}

static struct thinking_mode thinking_of(const struct dataset_settings *settings,
                                        const size_t *chats)
{
    const bool some_without = chats[THINKING_OFF] + chats[THINKING_UNSET] > 0;
    if (chats[THINKING_ON] > 0)
        return (struct thinking_mode){some_without ? "both" : "on", settings->effort};
    return (struct thinking_mode){.thinking = chats[THINKING_OFF] > 0 ? "off" : NULL};
}

int data_prepare(const struct data_request *request, const char *out_path,
                 struct job_dataset *facts)
{
    struct token_writer *writer = NULL;
    TRY(token_writer_open(out_path, &writer));
    struct dataset_summary summary = {0};
    const bool trains = request->purpose == DATA_TRAIN;
    struct token_sink sink = {writer, request};
    const struct dataset_reader reader = {
        .take = write_example, .context = &sink, .summary = trains ? &summary : NULL};
    struct dataset_counts counts;
    int status = dataset_read(request, &reader, &counts);
    if (status == STATUS_OK)
        status = check_labels(request, &counts);
    TRY(token_writer_finish(writer, status, NULL));
    TRY(describe(out_path, &counts, facts));
    facts->example = summary.example;
    facts->skip_reasons = summary.skip_reasons;
    facts->metadata = summary.metadata;
    if (trains)
        facts->serving = thinking_of(request->settings, counts.chats);
    return STATUS_OK;
}
