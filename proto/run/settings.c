#include "proto/run/settings.h"

#include "proto/cli/flag_set.h"
#include "proto/model/adapter_spec.h"
#include "proto/util/alloc.h"

const struct flag_spec *settings_table(void)
{
    typedef struct settings owner;
    static const struct flag_spec table[] = {
#define FLAG FLAG_ROW
#include "proto/run/settings.def"
#undef FLAG
        {0}};
    return table;
}

json_t *settings_to_json(const struct settings *settings, unsigned takers)
{
    AUTO_FREE struct flag_set *set = flag_set_of(settings_table(), takers);
    return flags_to_json(set, settings);
}

int settings_from_json(const json_t *object, unsigned takers, struct settings *settings)
{
    AUTO_FREE struct flag_set *set = flag_set_of(settings_table(), takers);
    *settings = (struct settings){0};
    return flags_from_json(set, object, settings);
}

json_t *dataset_settings_to_json(const struct dataset_settings *settings)
{
    AUTO_FREE struct flag_set *set = flag_set_of(dataset_settings_table(), 0);
    json_t *object = json_object();
    for (const struct flag_entry *flag = set->at; flag < set->at + set->count; flag++)
        if (!flag->spec.may_change && flag->spec.syntax != SYNTAX_SWITCH)
            json_object_set_new(object, flag->spec.key, flag_value(flag, settings));
    return object;
}

json_t *settings_that_shape(const struct settings *settings, unsigned takers)
{
    AUTO_FREE struct flag_set *set = flag_set_of(settings_table(), takers);
    json_t *object = json_object();
    for (const struct flag_entry *flag = set->at; flag < set->at + set->count; flag++)
        if (!flag->spec.may_change)
            json_object_set_new(object, flag->spec.key, flag_value(flag, settings));
    return object;
}

void settings_overlay(const struct settings *typed, struct settings *settings)
{
    AUTO_FREE struct flag_set *set = flag_set_of(settings_table(), 0);
    flags_overlay(set, typed, settings);
}

const char *settings_first_given(const struct settings *settings, unsigned takers)
{
    AUTO_FREE struct flag_set *set = flag_set_of(settings_table(), takers);
    for (const struct flag_entry *flag = set->at; flag < set->at + set->count; flag++)
        if (flag->is_taken && flag_is_given(flag, settings))
            return intern_text(flag->name);
    return NULL;
}

static char *spelled(const json_t *value)
{
    if (json_is_real(value))
        return text_printf("%g", json_real_value(value));
    return value ? json_dumps(value, JSON_ENCODE_ANY | JSON_COMPACT) : text_printf("its default");
}

static char *difference_in(const struct flag_entry *flag, const struct settings *before,
                           const struct settings *now)
{
    json_auto_t *old = flag_value(flag, before), *new = flag_value(flag, now);
    if (flag->spec.may_change || old == new || json_equal(old, new))
        return NULL;
    AUTO_FREE char *was = spelled(old), *is = spelled(new);
    return text_printf("--%s at %s, not %s", flag->name, was, is);
}

char *settings_difference(const struct settings *before, const struct settings *now)
{
    AUTO_FREE struct flag_set *set = flag_set_of(settings_table(), FOR_TRAIN);
    char *difference = NULL;
    /* Typed flags first, since others follow from them. */
    for (size_t i = 0; !difference && i < set->count; i++)
        if (flag_is_given(&set->at[i], now))
            difference = difference_in(&set->at[i], before, now);
    for (size_t i = 0; !difference && i < set->count; i++)
        difference = difference_in(&set->at[i], before, now);
    return difference;
}
