/* Parts: which kind it is; a file for --config, --without-experts or --protocol. */
#include "pipelines/configure/commands.h"
#include "pipelines/evaluate/protocol.h"
#include "pipelines/evaluate/pruning.h"
#include "pipelines/evaluate/verdict.h"
#include "proto/cli/config_file.h"
#include "proto/cli/flag_set.h"
#include "proto/model/expert_set.h"
#include "proto/run/variant.h"
#include "proto/util/digest.h"
#include "proto/util/files.h"
#include "tests/fuzz/harness/harness.h"

#define FILE_NAME "given.yaml"

enum { LAYERS = 6, EXPERTS = 8 };

static bool parse(const struct command_spec *command, struct settings *settings)
{
    const char *words[] = {command->name, "--config", FILE_NAME, "--trust", NULL};
    *settings = (struct settings){.run = NULL};
    return accepted(command_parse(command, COUNT_OF(words) - 1, (char **)words, settings));
}

/* The caller frees. */
static char *as_yaml(const struct command_spec *command, const struct settings *settings)
{
    AUTO_FREE struct flag_set *set = flag_set_of(settings_table(), command->bit);
    json_auto_t *values = json_object();
    for (const struct flag_entry *flag = set->at; flag < set->at + set->count; flag++)
        if (flag->is_taken && !flag->spec.is_never_stored && flag_is_given(flag, settings))
            json_object_set_new(values, flag->name, flag_spelling(flag, settings));
    char *text = NULL;
    MUST(config_file_text(values, &text));
    return text;
}

/* What a run writes of its flags reads back as the same flags. */
static void check_round_trip(const struct command_spec *command, const struct settings *settings)
{
    AUTO_FREE char *text = as_yaml(command, settings);
    put_file(FILE_NAME, (struct part){(const uint8_t *)text, strlen(text)});
    struct settings again;
    REQUIRE(parse(command, &again));
    AUTO_FREE char *difference = settings_difference(settings, &again);
    REQUIRE(!difference);
}

static void read_flags(void)
{
    const struct command_spec *command = &job_command("train")->spec;
    struct settings settings, merged;
    const char *name = NULL;
    if (!parse(command, &settings))
        return;
    for (size_t i = 0; i < settings.variant.count; i++)
        accepted(variant_settings(settings.variant.at[i], &settings, &name, &merged));
    check_round_trip(command, &settings);
}

static void read_expert_sets(void)
{
    static const struct shape shape = {.layers = LAYERS, .experts = EXPERTS, .top_k = 2};
    struct settings settings = {.without_experts = {1, (const char *[]){FILE_NAME}}};
    if (!accepted(pruning_settle(&settings)))
        return;
    for (size_t i = 0; i < settings.without_experts.count; i++) {
        bool absent[LAYERS * EXPERTS] = {0};
        free(expert_set_name(settings.without_experts.at[i]));
        if (accepted(expert_set_read(settings.without_experts.at[i], &shape, absent)))
            REQUIRE(expert_set_kept(&shape, absent) >= 0.25 && expert_set_kept(&shape, absent) < 1);
    }
}

/* A protocol names its texts, which no input may have opened, so the linker diverts this call. */
// NOLINTBEGIN(bugprone-reserved-identifier)
int __wrap_digest_file(const char *path, struct digest *digest);

int __wrap_digest_file(const char *path, struct digest *digest)
{
    (void)path;
    *digest = (struct digest){"0"};
    return STATUS_OK;
}
// NOLINTEND(bugprone-reserved-identifier)

/* An accepted protocol survives run.json, and each of its criteria can be judged. */
static void read_protocol(void)
{
    struct job_protocol protocol, stored;
    if (!accepted(protocol_load("./" FILE_NAME, &protocol)))
        return;
    json_auto_t *record = job_protocol_to_json(&protocol);
    MUST(job_protocol_from_json(record, &stored));
    REQUIRE(stored.criterion_count == protocol.criterion_count);
    MUST(protocol_check_unchanged(&protocol, &stored, "run"));
    json_auto_t *measures =
        json_pack("{s:{s:f}, s:{s:f}}", "base", "loss", 2.0, "adapter", "loss", 1.0);
    for (size_t i = 0; i < stored.criterion_count; i++) {
        json_auto_t *verdict = verdict_of(&stored.criteria[i], measures);
        verdict_print(verdict, stdout);
    }
}

void fuzz(const struct parts *input)
{
    static void (*const READERS[])(void) = {read_flags, read_expert_sets, read_protocol};
    put_file(FILE_NAME, input->at[1]);
    READERS[choice(input, 0, COUNT_OF(READERS))]();
}
