/* What the fuzzers share. An input is a row of parts with PART_MARK between them, so that one input
   can hold a folder's files or a conversation's messages. It never names a path or a command. */
#pragma once

#include "proto/util/alloc.h"

#define PART_MARK "\n~~~\n"

enum { PART_LIMIT = 64 };

struct part {
    const uint8_t *data;
    size_t size;
};

struct parts {
    struct part at[PART_LIMIT]; /* empty after the last */
    size_t count;
};

/* Each fuzzer defines this. It runs in an empty folder of its own. */
void fuzz(const struct parts *input);

/* What libFuzzer calls. */
int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

struct parts parts_of(const uint8_t *data, size_t size);
/* One of `count` ways, picked by a byte of the first part. In a seed it is a digit. */
size_t choice(const struct parts *input, size_t position, size_t count);

/* A path that setting up needs, from the repository's root. The caller frees. */
char *repository_path(const char *path);
/* Up to any NUL. The caller frees. */
char *text_of(struct part part);
/* An empty part gives no file. */
void put_file(const char *path, struct part content);
/* Zeros follow the data, up to `least_data_bytes`. */
void put_safetensors(const char *path, struct part header, struct part data,
                     size_t least_data_bytes);

/* A finding unless it holds. */
#define REQUIRE(condition) ((condition) ? (void)0 : violated(#condition, __FILE__, __LINE__))
_Noreturn void violated(const char *condition, const char *file, int line);
#define MUST(call) REQUIRE((call) == STATUS_OK)
/* Whether the status is success. A failure without a message is a finding. */
bool accepted(int status);
