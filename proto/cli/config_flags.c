#include "proto/cli/config_flags.h"

#include "proto/cli/config_file.h"
#include "proto/cli/options.h"
#include "proto/util/alloc.h"
#include "proto/util/fields.h"

#include <glib.h>

static bool is_overridden(const struct flag_set *set, const json_t *typed,
                          const struct flag_entry *flag)
{
    for (const struct flag_entry *other = set->at; other < set->at + set->count; other++)
        if (json_object_get(typed, other->spec.key) &&
            (other == flag || text_equal(other->spec.rival, flag->spec.key)))
            return true;
    return false;
}

static int store_written(const struct flag_sink *sink, const struct flag_entry *flag,
                         const char *text)
{
    if (flag->spec.syntax == SYNTAX_SWITCH) {
        g_autofree char *word = g_ascii_strdown(text, -1);
        if (g_strv_contains((const char *const[]){"false", "no", "off", NULL}, word))
            return STATUS_OK;
        if (!g_strv_contains((const char *const[]){"true", "yes", "on", NULL}, word))
            return REFUSE("%s takes true or false, not '%.100s'", flag->name, text);
    }
    /* No shell has done this. */
    const bool is_at_home = flag_takes_path(flag) && strncmp(text, "~/", 2) == 0;
    AUTO_FREE char *whole =
        text_printf("%s%s", is_at_home ? g_get_home_dir() : "", text + is_at_home);
    return sink->store(sink->context, flag, whole);
}

static int take_entry(const struct flag_sink *sink, const char *name, const json_t *entry)
{
    const struct flag_entry *flag = sink->set->at, *end = flag + sink->set->count;
    while (flag < end && !(flag->is_taken && text_equal(flag->name, name)))
        flag++;
    if (flag == end) {
        AUTO_FREE struct argp_option *options = options_of(sink->set);
        AUTO_FREE char *start = text_printf("%.100s", name);
        return REFUSE("unknown key '%s'; did you mean %s? '%s --help' lists the flags", start,
                      options_nearest(options, start), sink->command);
    }
    if (flag->spec.is_never_stored)
        return REFUSE("%s cannot be set in a file; type --%s", name, name);
    const json_t *values = json_object_get(entry, "values");
    if (is_overridden(sink->set, sink->typed, flag) || !json_array_size(values))
        return STATUS_OK;
    if (text_equal(flag->spec.value, "COMMAND") && !json_object_get(sink->typed, "trust"))
        return REFUSE("%s is a command that would be run; if the file is yours, add --trust", name);
    const bool has_commas = flag->spec.value && (text_equal(flag->spec.value, "LIST") ||
                                                 g_str_has_suffix(flag->spec.value, ",..."));
    if (json_array_size(values) > 1 && !flag_repeats(flag) && !has_commas)
        return REFUSE("%s takes one value, not a list", name);
    g_autoptr(GString) joined = g_string_new(NULL);
    for (size_t i = 0; i < json_array_size(values); i++) {
        const char *text = json_string_value(json_array_get(values, i));
        if (flag_repeats(flag))
            TRY(store_written(sink, flag, text));
        g_string_append_printf(joined, "%s%s", i ? "," : "", text);
    }
    return flag_repeats(flag) ? STATUS_OK : store_written(sink, flag, joined->str);
}

int config_flags_take(const struct flag_sink *sink, const char *path)
{
    json_auto_t *entries = NULL;
    TRY(config_file_read(path, &entries));
    const char *name = NULL;
    json_t *entry = NULL;
    json_object_foreach (entries, name, entry)
        if (take_entry(sink, name, entry) != STATUS_OK)
            return REFUSE("%s, line %zu: %s", path, field_size(entry, "line"), error_message());
    return STATUS_OK;
}
