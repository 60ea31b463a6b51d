#include "pipelines/configure/run_config.h"

#include "proto/cli/config_file.h"
#include "proto/cli/flag_set.h"
#include "proto/run/recipe.h"
#include "proto/util/alloc.h"
#include "proto/util/files.h"
#include "proto/util/folders.h"

#include <xxhash.h>

/* The caller frees. */
static char *first_line(const char *rest)
{
    return text_printf("# To repeat this run: lazylora train --config THIS_FILE --run NEW_FOLDER  "
                       "(%016jx)\n",
                       (uintmax_t)XXH3_64bits(rest, strlen(rest)));
}

static bool is_as_written(const char *path)
{
    AUTO_FREE char *text = NULL;
    if (file_load(path, CONFIG_LIMIT_BYTES, &text, &(size_t){0}) != STATUS_OK ||
        !strchr(text, '\n'))
        return false;
    AUTO_FREE char *line = first_line(strchr(text, '\n') + 1);
    return strncmp(text, line, strlen(line)) == 0;
}

static struct settings with_choices(const struct job *run)
{
    struct settings settings = run->settings;
    settings.batch_tokens = run->layout.batch_tokens;
    settings.optimizer = layout_optimizer(&run->layout);
    settings.precision = run->layout.precision;
    settings.activations = run->layout.activations;
    settings.given.batch_tokens = settings.given.optimizer = true;
    settings.given.precision = settings.given.activations = true;
    settings.hold_out = run->rows_set_aside;
    settings.given.hold_out |= run->rows_set_aside > 0;
    settings.given.run = false;
    return settings;
}

int run_config_write(const struct job *run)
{
    AUTO_FREE char *path = run_path(run->settings.run, RUN_CONFIG);
    if (path_is_taken(path) && !is_as_written(path))
        return STATUS_OK;
    const struct settings settings = with_choices(run);
    AUTO_FREE struct flag_set *set = flag_set_of(settings_table(), 1 << JOB_TRAIN);
    json_auto_t *values = json_object();
    for (const struct flag_entry *flag = set->at; flag < set->at + set->count; flag++)
        if (flag->is_taken && !flag->spec.is_never_stored &&
            (flag_is_given(flag, &settings) || flag->spec.environment))
            json_object_set_new(values, flag->name, flag_spelling(flag, &settings));
    AUTO_FREE char *rest = NULL;
    TRY(config_file_text(values, &rest));
    AUTO_FREE char *line = first_line(rest), *text = text_printf("%s%s", line, rest);
    return file_publish(path, text, strlen(text));
}

void run_config_accept_choices(const struct job *previous, struct settings *settings)
{
    const struct settings *before = &previous->settings, chosen = with_choices(previous);
    if (settings->batch_tokens == chosen.batch_tokens)
        settings->batch_tokens = before->batch_tokens;
    if (settings->given.hold_out && settings->hold_out == chosen.hold_out) {
        settings->hold_out = before->hold_out;
        settings->given.hold_out = before->given.hold_out;
    }
    if (text_equal(settings->precision, chosen.precision))
        settings->precision = before->precision;
    if (text_equal(settings->activations, chosen.activations))
        settings->activations = before->activations;
}
