/* Flags in a YAML file: a mapping from a flag's name to a value, or to a list of them. */
#pragma once

#include <jansson.h>

#define CONFIG_VERSION_KEY "lazylora-config"

enum { CONFIG_LIMIT_BYTES = 1 << 20 };

/* Gives each key its "line" and its "values", which are texts as they would
   be typed. An empty key has none. The caller releases the object, even after a failure. */
int config_file_read(const char *path, json_t **entries);

/* From an object of texts and arrays of texts. The caller frees. */
int config_file_text(json_t *values, char **text);
