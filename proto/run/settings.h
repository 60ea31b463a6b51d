/* A job's flags, typed. proto/run/settings.def declares each. */
#pragma once

#include "proto/run/adapter_waivers.h"
#include "proto/run/dataset_settings.h"

enum { DEFAULT_MAX_LENGTH = 2048, BATCH_TOKEN_LIMIT = 1 << 22, THREADS_LIMIT = 256 };

struct settings {
    FLAGS_HEAD
#define FLAG FLAG_MEMBER
#include "proto/run/settings.def"
#undef FLAG
    struct {
#define FLAG FLAG_GIVEN
#include "proto/run/settings.def"
#undef FLAG
    } given;
};

const struct flag_spec *settings_table(void);

/* As run.json has them. `takers` is one of enum flag_takers. The caller releases the object. */
json_t *settings_to_json(const struct settings *settings, unsigned takers);
int settings_from_json(const json_t *object, unsigned takers, struct settings *settings);
/* Those of the flags that have a value and decide which tokens a row gives. */
json_t *dataset_settings_to_json(const struct dataset_settings *settings);
/* The values of those that have a part in the result. The caller releases the object. */
json_t *settings_that_shape(const struct settings *settings, unsigned takers);
/* Lays whatever was typed in `typed` over `settings`. */
void settings_overlay(const struct settings *typed, struct settings *settings);

/* The name of a flag of `takers` that was typed, or NULL. */
const char *settings_first_given(const struct settings *settings, unsigned takers);

/* The first setting that shapes a run's result and differs, in words; or NULL. The caller frees. */
char *settings_difference(const struct settings *before, const struct settings *now);
