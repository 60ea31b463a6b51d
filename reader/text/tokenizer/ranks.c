#include "reader/text/tokenizer/ranks.h"

#include "proto/files.h"

#include <openssl/evp.h>
#include <stdio.h>
#include <xxhash.h>

enum { FILE_LIMIT_BYTES = 64000000 };

struct span ranks_bytes(const struct ranks *ranks, int32_t id)
{
    const uint32_t start = ranks->starts[id];
    return (struct span){ranks->bytes.data + start, ranks->starts[id + 1] - start};
}

/* The slot that holds `bytes`, or the empty one where they belong. */
static struct rank_slot *find_slot(const struct ranks *ranks, struct span bytes, uint64_t hash)
{
    for (size_t at = hash;; at++) {
        struct rank_slot *slot = &ranks->slots[at & ranks->slot_mask];
        if (slot->id == NO_TOKEN ||
            (slot->tag == hash >> 32 && span_equal(ranks_bytes(ranks, slot->id), bytes)))
            return slot;
    }
}

int32_t ranks_find(const struct ranks *ranks, struct span bytes)
{
    return find_slot(ranks, bytes, XXH3_64bits(bytes.data, bytes.length))->id;
}

/* Takes "BASE64 RANK" if it is a new token of the next rank. */
static bool add_token(struct ranks *ranks, struct span line)
{
    const char *space = memchr(line.data, ' ', line.length);
    const size_t letters = space ? (size_t)(space - line.data) : 0;
    char *end = NULL;
    if (letters < 4 || strtoul(space + 1, &end, 10) != ranks->count ||
        end != line.data + line.length)
        return false;
    char *bytes = buffer_reserve(&ranks->bytes, letters);
    const int padded =
        EVP_DecodeBlock((unsigned char *)bytes, (const unsigned char *)line.data, (int)letters);
    if (padded < 3)
        return false;
    const struct span token = {bytes, (size_t)(padded - (space[-1] == '=') - (space[-2] == '='))};
    const uint64_t hash = XXH3_64bits(token.data, token.length);
    struct rank_slot *slot = find_slot(ranks, token, hash);
    if (slot->id != NO_TOKEN)
        return false;
    *slot = (struct rank_slot){(uint32_t)(hash >> 32), (int32_t)ranks->count};
    ranks->bytes.length += token.length;
    ranks->starts[++ranks->count] = (uint32_t)ranks->bytes.length;
    return true;
}

static void make_room(struct ranks *ranks, size_t tokens)
{
    size_t slots = 1;
    while (slots < 2 * tokens)
        slots *= 2;
    ranks->starts = allocate(tokens + 1, sizeof *ranks->starts);
    ranks->slots = allocate(slots, sizeof *ranks->slots);
    ranks->slot_mask = slots - 1;
    for (size_t i = 0; i < slots; i++)
        ranks->slots[i].id = NO_TOKEN;
}

int ranks_load(const char *path, struct ranks *ranks)
{
    *ranks = (struct ranks){0};
    AUTO_FREE char *content = NULL;
    size_t size = 0;
    TRY(file_load(path, FILE_LIMIT_BYTES, &content, &size));
    struct span rest = span_without_mark((struct span){content, size});
    if (span_starts(rest, "version https://git-lfs"))
        return REFUSE("%s is only a Git LFS pointer; run 'git lfs pull' in its folder", path);
    make_room(ranks, span_count_lines(rest) + 1);
    for (size_t number = 1; rest.length > 0; number++) {
        const struct span line = span_line(rest);
        if (!span_is_blank(line) && !add_token(ranks, span_trim(line)))
            return REFUSE("%s, line %zu: expected a new token in base64, a space and the rank %zu; "
                          "download the file again",
                          path, number, ranks->count);
        rest = span_after(rest, line.length);
    }
    for (size_t value = 0; value < COUNT_OF(ranks->byte_ids); value++) {
        const char byte = (char)value;
        ranks->byte_ids[value] = ranks_find(ranks, (struct span){&byte, 1});
        if (ranks->byte_ids[value] == NO_TOKEN)
            return REFUSE("%s has no token for byte %zu; download the file again", path, value);
    }
    return STATUS_OK;
}

void ranks_free(struct ranks *ranks)
{
    buffer_free(&ranks->bytes);
    free(ranks->starts);
    free(ranks->slots);
}
