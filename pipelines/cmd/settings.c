#include "proto/cli/flag_set.h"
#include "proto/run/job.h"
#include "proto/util/alloc.h"

#include <glib.h>
#include <stdio.h>

/* False and absent are both empty, for [[ $NAME ]]. */
static void print_word(const json_t *value)
{
    AUTO_FREE char *spelled =
        json_is_number(value) || json_is_true(value) ? json_dumps(value, JSON_ENCODE_ANY) : NULL;
    const char *text = spelled ? spelled : json_string_value(value);
    g_autofree char *word = g_shell_quote(text ? text : "");
    fputs(word, stdout);
}

/* Takes over `value`. */
static void assign(const char *prefix, const char *key, bool is_list, json_t *value)
{
    g_autofree char *name = g_ascii_strup(key, -1);
    printf("%s_%s=%s", prefix, name, is_list ? "(" : "");
    for (size_t i = 0; i < (is_list ? json_array_size(value) : 1); i++) {
        fputs(i ? " " : "", stdout);
        print_word(is_list ? json_array_get(value, i) : value);
    }
    puts(is_list ? ")" : "");
    json_decref(value);
}

static int print(struct job *job)
{
    AUTO_FREE struct flag_set *set = flag_set_of(settings_table(), 0);
    for (const struct flag_entry *flag = set->at; flag < set->at + set->count; flag++)
        assign("SETTING", flag->spec.key, flag->spec.member >= MEMBER_TEXTS,
               flag_value(flag, &job->settings));
    assign("JOB", "scratch", false, json_string(job->scratch));
    assign("JOB", "kept_work", false, json_string(job->kept_work));
    assign("JOB", "extends", false, json_boolean(job->extends));
    assign("JOB", "has_layout", false, json_boolean(job_has_layout(job)));
    assign("JOB", "goes_on", false, json_boolean(job->previous));
    assign("JOB", "from_folder", false, json_boolean(job->from_folder));
    assign("JOB", "rows", false, json_integer((json_int_t)job_dataset_or_blank(job, 0).rows));
    return STATUS_OK;
}

int main(int argc, char **argv)
{
    return job_main("lazylora-settings", "Prints a job's settings as variables for bash to read.",
                    argc, argv, print);
}
