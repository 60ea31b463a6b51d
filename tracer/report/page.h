/* The self-contained HTML page, whose sources are in page/. */
#pragma once

#include <jansson.h>

int page_write(const char *path, const json_t *data);
