/* Parts: which of the two it is; a file for --config, or a set for --without-experts. */
#include "pipelines/configure/commands.h"
#include "proto/cli/config_file.h"
#include "proto/cli/flag_set.h"
#include "proto/model/expert_set.h"
#include "proto/run/variant.h"
#include "proto/util/files.h"
#include "tests/fuzz/harness/harness.h"

enum { LAYERS = 6, EXPERTS = 8 };

static bool parse(const struct command_spec *command, struct settings *settings)
{
    const char *words[] = {command->name, "--config=flags.yaml", "--trust", NULL};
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
    put_file("flags.yaml", (struct part){(const uint8_t *)text, strlen(text)});
    struct settings again;
    REQUIRE(parse(command, &again));
    AUTO_FREE char *difference = settings_difference(settings, &again);
    REQUIRE(!difference);
}

static void read_expert_set(const char *text)
{
    static const struct shape shape = {.layers = LAYERS, .experts = EXPERTS, .top_k = 2};
    bool absent[LAYERS * EXPERTS] = {0};
    if (accepted(expert_set_check(text)) && accepted(expert_set_read(text, &shape, absent)))
        REQUIRE(expert_set_kept(&shape, absent) >= 0.25 && expert_set_kept(&shape, absent) < 1);
}

void fuzz(const struct parts *input)
{
    const struct command_spec *command = &job_command("train")->spec;
    struct settings settings, merged;
    const char *name = NULL;
    if (choice(input, 0, 2)) {
        AUTO_FREE char *text = text_printf("%.*s", (int)input->at[1].size, input->at[1].data);
        read_expert_set(text);
        return;
    }
    put_file("flags.yaml", input->at[1]);
    if (!parse(command, &settings))
        return;
    for (size_t i = 0; i < settings.variant.count; i++)
        accepted(variant_settings(settings.variant.at[i], &settings, &name, &merged));
    check_round_trip(command, &settings);
}
