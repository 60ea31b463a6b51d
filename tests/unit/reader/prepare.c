#include "reader/dataset/prepare.h"
#include "proto/util/files.h"
#include "proto/util/folders.h"
#include "reader/text/span.h"
#include "reader/tokenizer/token_list.h"

#include <criterion/criterion.h>

enum { BOS = 2048, EOS = 2049, VOCABULARY = 2080, LONGEST = 64 };
static const char STORY[] =
    "Bir varmış, bir yokmuş. The keeper of the light went down to the sea.\n";

static char folder[] = "/tmp/lazylora-prepare-XXXXXX";
static struct data_request request;
static const char *paths[4];
static const struct dataset_settings SETTINGS = {
    .thinking = "auto", .effort = "max", .data_format = "auto"};
static struct job_dataset facts;
static struct token_file file;

static void start(void)
{
    cr_assert(mkdtemp(folder));
    request = (struct data_request){
        {0, paths}, &SETTINGS, "pipelines/demo/model", .vocabulary = VOCABULARY};
}

static void finish(void)
{
    token_file_close(&file);
    folder_remove(folder);
}

TestSuite(prepare, .init = start, .fini = finish, .timeout = 60);

static void add_file(const char *content)
{
    AUTO_FREE char *path = text_printf("%s/%zu", folder, request.paths.count);
    cr_assert_eq(file_publish(path, content, strlen(content)), STATUS_OK);
    paths[request.paths.count++] = intern_text(path);
}

static int prepare(enum data_purpose purpose, size_t max_length)
{
    AUTO_FREE char *path = text_printf("%s/tokens", folder);
    token_file_close(&file);
    facts = (struct job_dataset){0};
    request.purpose = purpose;
    request.max_length = max_length;
    TRY(data_prepare(&request, path, &facts));
    return token_file_open(path, &file);
}

static bool facts_are(const struct job_dataset *expected)
{
    json_auto_t *found = job_dataset_to_json(&facts), *wanted = job_dataset_to_json(expected);
    return json_equal(found, wanted);
}

static struct token_row row_at(size_t index)
{
    struct token_row row;
    cr_assert_eq(token_file_row(&file, index, &row), STATUS_OK);
    return row;
}

/* Checks that every row is [BOS] and trained tokens. Gathers those, and returns their bytes. */
static size_t join_windows(struct token_list *joined)
{
    size_t bytes = 0;
    for (size_t i = 0; i < file.totals.rows; i++) {
        const struct token_row row = row_at(i);
        int32_t ids[LONGEST], labels[LONGEST];
        cr_assert_leq(row.length, LONGEST);
        cr_assert_eq(token_file_read(&file, &row, ids, labels), STATUS_OK);
        cr_assert(ids[0] == BOS && labels[0] == LABEL_MASKED);
        cr_assert(row.length == request.max_length || i + 1 == file.totals.rows);
        for (size_t at = 1; at < row.length; at++) {
            cr_assert_eq(labels[at], ids[at]);
            token_list_add(joined, ids[at]);
        }
        bytes += row.label_bytes;
    }
    return bytes;
}

Test(prepare, windows_of_any_size_predict_each_token_of_a_text_once)
{
    add_file(STORY);
    AUTO_TOKEN_LIST struct token_list whole = {0};
    cr_assert_eq(prepare(DATA_TRAIN, 0), STATUS_OK, "%s", error_message());
    join_windows(&whole);
    cr_assert(whole.ids && whole.ids[whole.length - 1] == EOS);
    for (size_t max_length = 2; max_length < whole.length + 3; max_length++) {
        for (enum data_purpose purpose = DATA_TRAIN; purpose <= DATA_EVALUATE; purpose++) {
            AUTO_TOKEN_LIST struct token_list joined = {0};
            cr_assert_eq(prepare(purpose, max_length), STATUS_OK);
            cr_assert_eq(join_windows(&joined), strlen(STORY));
            cr_assert_eq(joined.length, whole.length - (purpose == DATA_EVALUATE));
            cr_assert(joined.ids && whole.ids &&
                      !memcmp(joined.ids, whole.ids, joined.length * sizeof *joined.ids));
            cr_assert_eq(facts.rows_cut, 0);
        }
    }
}

Test(prepare, a_trace_takes_all_of_a_text_and_needs_no_answer)
{
    add_file(STORY);
    cr_assert_eq(prepare(DATA_EVALUATE, 10), STATUS_OK, "%s", error_message());
    const size_t windows = file.totals.rows;
    add_file("{\"prompt\": \"Why?\"}\n{\"text\": \"The\"}");
    cr_assert_eq(prepare(DATA_TRACE, 10), STATUS_OK, "%s", error_message());
    cr_assert(windows > 1 && file.totals.rows == windows + 2);
    cr_assert(row_at(0).length == 10 && row_at(windows).label_count == 0 &&
              row_at(windows + 1).length == 2);
    cr_assert_eq(facts.rows_cut, 1);
    cr_assert_eq(prepare(DATA_TRAIN, 10), STATUS_BAD_INPUT);
}

Test(prepare, max_tokens_stops_each_file)
{
    add_file(STORY);
    add_file("{\"input_ids\": [1,2,3,4,5]}\n{\"input_ids\": [1,2,3,4,5]}\nnever read");
    request.max_tokens = 8;
    cr_assert_eq(prepare(DATA_EVALUATE, 6), STATUS_OK, "%s", error_message());
    cr_assert(file.totals.rows == 4 && file.totals.tokens == 16);
    cr_assert(row_at(1).length == 2 && row_at(1).source == 0);
    cr_assert(row_at(3).length == 3 && row_at(3).source == 1);
}

Test(prepare, ids_need_no_tokenizer_and_the_facts_count_what_happened)
{
    request.model_dir = folder;
    add_file("{\"input_ids\": [1,2,3]}\n{\"input_ids\": [1,2,3], \"labels\": [1,-100,-100]}\n"
             "{\"input_ids\": [1,2,3]}\n{\"input_ids\": [1,2,3,4,5,6]}\n{\"input_ids\": [9,9]}\n");
    cr_assert_eq(prepare(DATA_TRAIN, 4), STATUS_OK, "%s", error_message());
    const struct job_dataset expected = {.fingerprint = facts.fingerprint,
                                         .paths = facts.paths,
                                         .metadata = facts.metadata,
                                         .rows = 5,
                                         .tokens = 15,
                                         .label_tokens = 8,
                                         .shortest = 2,
                                         .median_length = 3,
                                         .p90_length = 4,
                                         .longest = 4,
                                         .rows_cut = 1,
                                         .rows_without_labels = 1,
                                         .duplicates = 1};
    cr_assert(facts_are(&expected) && json_object_size(facts.metadata) == 0);
    cr_assert(row_at(0).label_bytes == 0 && row_at(1).label_count == 0);
}

Test(prepare, an_id_or_label_outside_the_vocabulary_is_refused)
{
    add_file("{\"input_ids\": [1,2079]}\n{\"input_ids\": [1,2], \"labels\": [-100,2080]}");
    cr_assert_eq(prepare(DATA_TRAIN, 0), STATUS_BAD_INPUT);
    cr_assert(strstr(error_message(), "line 2: field 'labels': entry 2 is 2080"));
    request.vocabulary = 2079;
    cr_assert_eq(prepare(DATA_TRAIN, 0), STATUS_BAD_INPUT);
    cr_assert(strstr(error_message(), "line 1: field 'input_ids'"));
}

Test(prepare, an_answer_counts_its_bytes_and_cutting_it_off_is_an_error)
{
    add_file("{\"prompt\": \"Why?\", \"completion\": \"Çünkü\"}");
    cr_assert_eq(prepare(DATA_EVALUATE, 0), STATUS_OK);
    cr_assert_eq(row_at(0).label_bytes, strlen("Çünkü"
                                               "response"
                                               "message"));
    cr_assert_eq(prepare(DATA_TRAIN, 5), STATUS_BAD_INPUT);
    cr_assert(strstr(error_message(), "raise --max-length"));
}

Test(prepare, threads_change_nothing)
{
    g_autoptr(GString) rows = g_string_new(NULL);
    for (int i = 0; i < 9000; i++) {
        g_string_append(rows, "{\"text\": \"The light ");
        string_add_integer(rows, i % 8000);
        g_string_append(rows, "\"}\n");
    }
    add_file(rows->str);
    cr_assert_eq(prepare(DATA_TRAIN, 0), STATUS_OK);
    const struct job_dataset alone = facts;
    request.threads = 3;
    cr_assert_eq(prepare(DATA_TRAIN, 0), STATUS_OK);
    cr_assert(facts_are(&alone));
    cr_assert_eq(facts.duplicates, 1000);
}
