/* A study on one screen, however many groups it has. */
#pragma once

#include <jansson.h>

void print_summary(const json_t *study);
