/* A set of flags as argp takes them, and as --help prints them. */
#pragma once

#include "proto/cli/command.h"
#include "proto/cli/flag_set.h"

#include <argp.h>

/* A flag's key is KEY_FIRST_FLAG and its index in the set. */
enum { KEY_HELP = 'h', KEY_VERSION = 0x100, KEY_FIRST_FLAG };

/* The caller frees. */
struct argp_option *options_of(const struct flag_set *set);
const char *options_nearest(const struct argp_option *options, const char *name);
void options_print_help(const struct command_spec *command, const struct flag_set *set);
