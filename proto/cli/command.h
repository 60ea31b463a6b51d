/* A command line to a struct of flags (proto/cli/declaration.h), through argp, and --help. */
#pragma once

#include "proto/cli/declaration.h"
#include "proto/util/error.h"

struct flag_entry;

/* Where a file's flags go. */
struct flag_sink {
    const char *command;
    const struct flag_set *set;
    const json_t *typed; /* the command line's values, by key */
    int (*store)(void *context, const struct flag_entry *flag, const char *text);
    void *context;
};

struct command_spec {
    const char *name; /* "lazylora tokenize" */
    const char *summary;
    const char *example;
    const char *operands; /* "RUN" for exactly one, "DIR..." for one or more, NULL for none */
    const struct flag_spec *(*flags)(void); /* NULL if it has none */
    unsigned bit;                           /* its own, in a table that several commands share */
    /* For a flag that `holds_flags`. A pointer, so that no stage pays memory for YAML's library. */
    int (*take_file)(const struct flag_sink *sink, const char *path);
};

/* All that a command without flags needs. */
struct no_flags {
    FLAGS_HEAD
};

/* Fills in `flags`, a zeroed struct of the command's table. --help and --version print and exit. */
int command_parse(const struct command_spec *command, int argc, char **argv, void *flags);

/* For main(): takes back the empty folders that a failure leaves, and does as error_finish(). */
int command_finish(int status);

/* The whole main() of a command: `int run(const struct type *)` gets the flags. */
#define COMMAND_MAIN(command, type, run)                                     \
    int main(int argc, char **argv)                                          \
    {                                                                        \
        struct type flags = {0};                                             \
        const int status = command_parse(&(command), argc, argv, &flags);    \
        return command_finish(status == STATUS_OK ? (run)(&flags) : status); \
    }
