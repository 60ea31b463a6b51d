/* A trace's trace.json. */
#pragma once

#include <jansson.h>

/* An absent file gives an empty object. Python's bare NaN and Infinity are read as null. */
int manifest_load(const char *folder, json_t **manifest);
/* Checks the lists that have an element for each token. */
int manifest_check(const json_t *manifest, size_t tokens, const char *folder);
/* A copy without the text, the token ids, local folders and keys that we do not know. */
json_t *manifest_without_text(const json_t *manifest);
