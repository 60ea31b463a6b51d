/* Parts: the choices below, and a user's file, a token file, prompts, or a folder's names. */
#include "proto/run/schedule.h"
#include "proto/util/files.h"
#include "reader/dataset/dataset.h"
#include "reader/tokenizer/tokenizer.h"
#include "tests/fuzz/datasets/others.h"
#include "tests/fuzz/harness/harness.h"

#include <unistd.h>
#include <xxhash.h>

enum { NAME, MODE, PURPOSE, LENGTH, CHAT_FORMAT, SKIPS, THINKING, FORMAT, ENCODING, COLUMNS };
enum { LOSS = COLUMNS + 1, GROUPS };
enum { VOCABULARY = 2080, HEADER_WORDS = 8 };

#define CHOSEN(input, position, ...)        \
    ((const char *[]){__VA_ARGS__})[choice( \
        input, position, sizeof((const char *[]){__VA_ARGS__}) / sizeof(const char *))]

/* Opening a tokenizer takes far longer than reading a file, so the linker diverts both calls. */
// NOLINTBEGIN(bugprone-reserved-identifier)
int __real_tokenizer_open(const char *model_dir, struct tokenizer **tokenizer);
int __wrap_tokenizer_open(const char *model_dir, struct tokenizer **tokenizer);
void __wrap_tokenizer_close(struct tokenizer *tokenizer);

int __wrap_tokenizer_open(const char *model_dir, struct tokenizer **tokenizer)
{
    static struct tokenizer *kept[2];
    const bool is_linear = text_equal(model_dir, "linear");
    if (!kept[is_linear]) {
        AUTO_FREE char *folder = repository_path("pipelines/demo/model");
        AUTO_FREE char *ranks = text_printf("%s/tiktoken.model", folder);
        AUTO_FREE char *specials = repository_path("tests/fuzz/seeds/linear_specials.json");
        REQUIRE(!is_linear || (symlink(ranks, "tiktoken.model") == 0 &&
                               symlink(specials, "tokenizer_config.json") == 0));
        MUST(__real_tokenizer_open(is_linear ? "." : folder, &kept[is_linear]));
    }
    *tokenizer = kept[is_linear];
    return STATUS_OK;
}

void __wrap_tokenizer_close(struct tokenizer *tokenizer)
{
    (void)tokenizer;
}
// NOLINTEND(bugprone-reserved-identifier)

static int check_example(void *context, const struct example *example)
{
    const struct data_request *request = context;
    REQUIRE(!request->max_length || example->length <= request->max_length);
    for (size_t i = 0; i < example->length; i++)
        REQUIRE((uint32_t)example->ids[i] < VOCABULARY &&
                (example->labels[i] == LABEL_MASKED || (uint32_t)example->labels[i] < VOCABULARY));
    REQUIRE(!example->json.length || !memchr(example->json.data, '\n', example->json.length));
    return example->rejected ? check_example(context, example->rejected) : STATUS_OK;
}

static void read_dataset(const struct parts *input, const char *name)
{
    put_file(name, input->at[1]);
    const struct dataset_settings settings = {
        .skip_bad_rows = choice(input, SKIPS, 2),
        .thinking = CHOSEN(input, THINKING, "auto", "on", "off"),
        .effort = "max",
        .data_format = CHOSEN(input, FORMAT, "auto", "json", "csv", "tsv", "text"),
        .encoding = CHOSEN(input, ENCODING, NULL, "windows-1254", "gb18030", "utf-16le", "utf-8"),
        .columns = CHOSEN(input, COLUMNS, NULL, "prompt=in,completion=out", "text=prompt")};
    json_auto_t *groups = json_object();
    struct data_request request = {.paths = {1, &name},
                                   .settings = &settings,
                                   .model_dir = CHOSEN(input, CHAT_FORMAT, "k3", "linear"),
                                   .purpose = (enum data_purpose)choice(input, PURPOSE, 3),
                                   .loss = CHOSEN(input, LOSS, "auto", "sft", "dpo", "kto", "orpo"),
                                   .group_by = CHOSEN(input, GROUPS, NULL, NULL, NULL, "id"),
                                   .groups = groups,
                                   .vocabulary = VOCABULARY,
                                   .max_length = choice(input, LENGTH, 4) % 2 * 24,
                                   .max_tokens = choice(input, LENGTH, 4) / 2 * 60,
                                   .threads = 1};
    const size_t mode = choice(input, MODE, DATASET_WHOLE_ROWS + 2);
    const struct dataset_reader reader = {(enum dataset_mode)mode, check_example,
                                          .context = &request};
    struct dataset_counts counts;
    struct job_dataset facts = {0};
    accepted(mode <= DATASET_WHOLE_ROWS ? dataset_read(&request, &reader, &counts)
                                        : data_prepare(&request, "tokens", &facts));
}

/* Gives the header the checksum that docs/formats.md asks for, so that the fields behind it count.
 */
static void seal_token_file(uint8_t *bytes, size_t size)
{
    uint64_t header[HEADER_WORDS], hash = 0;
    if (size < sizeof header)
        return;
    memcpy(header, bytes, sizeof header);
    const size_t row_bytes =
        header[1] > 1 ? sizeof(struct token_row) : offsetof(struct token_row, marks);
    for (size_t left = size_min(header[2], size / row_bytes); left > 0; left--)
        hash = XXH3_64bits_withSeed(bytes + size - left * row_bytes, row_bytes, hash);
    header[HEADER_WORDS - 1] = XXH3_64bits_withSeed(&header[2], sizeof(struct token_totals), hash);
    memcpy(bytes, header, sizeof header);
}

static void read_rows(const struct token_file *file)
{
    REQUIRE(file->totals.longest <= file->totals.tokens);
    AUTO_FREE int32_t *ids = allocate(2 * file->totals.longest, sizeof *ids);
    struct token_row row;
    for (size_t i = 0; i < file->totals.rows; i++) {
        MUST(token_file_row(file, i, &row));
        accepted(token_file_read(file, &row, ids, ids + file->totals.longest));
    }
    if (!file->totals.label_tokens)
        return;
    struct schedule schedule;
    schedule_open(&schedule, file, file->totals.longest, 0, true);
    schedule_seek(&schedule, 5);
    REQUIRE(schedule.row_count > 0);
    schedule_close(&schedule);
}

static void read_token_file(struct part content, bool sealed)
{
    AUTO_FREE uint8_t *bytes = allocate(content.size, 1);
    memcpy(bytes, content.data, content.size);
    if (sealed)
        seal_token_file(bytes, content.size);
    put_file("tokens", (struct part){bytes, content.size});
    struct token_file file;
    if (!accepted(token_file_open("tokens", &file)))
        return;
    read_rows(&file);
    token_file_close(&file);
}

void fuzz(const struct parts *input)
{
    static const char *const NAMES[] = {"data", "data.jsonl", "data.csv", "data.tsv"};
    enum { TOKEN_FILE = COUNT_OF(NAMES), PROMPTS, FOLDER, KINDS };
    const size_t kind = choice(input, NAME, KINDS);
    if (kind == TOKEN_FILE)
        read_token_file(input->at[1], choice(input, MODE, 4) < 3);
    else if (kind == PROMPTS)
        read_prompts(input->at[1], choice(input, MODE, 2), choice(input, CHAT_FORMAT, 2));
    else if (kind == FOLDER)
        list_folder(input->at[1], input->at[2], input->at[3], choice(input, MODE, 2));
    else
        read_dataset(input, NAMES[kind]);
}
