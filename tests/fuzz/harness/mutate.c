#include "tests/fuzz/harness/mutate.h"

enum { GROWTH_BYTES = 64 };

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed);

uint64_t mutate_number(uint64_t value, uint64_t *random)
{
    const uint64_t nudge = pick(random, 3) - 1;
    switch (pick(random, 4)) {
    case 0:
        return pick(random, 10) - 1;
    case 1:
        return value + nudge;
    case 2:
        return pick(random, 2) ? value * 2 : value / 2;
    default:
        return (UINT64_C(1) << pick(random, 64)) + nudge;
    }
}

static uint8_t *mutate_bytes(struct part part, size_t *size)
{
    uint8_t *bytes = allocate(part.size + GROWTH_BYTES, 1);
    memcpy(bytes, part.data, part.size);
    *size = LLVMFuzzerMutate(bytes, part.size, part.size + GROWTH_BYTES);
    return bytes;
}

static struct part some_line(struct part part, uint64_t *random)
{
    const size_t at = pick(random, part.size);
    const uint8_t *before = memrchr(part.data, '\n', at);
    const uint8_t *after = memchr(part.data + at, '\n', part.size - at);
    const uint8_t *first = before ? before + 1 : part.data;
    return (struct part){first, (size_t)((after ? after : part.data + part.size) - first)};
}

/* May narrow *part to the piece that the result replaces. */
static uint8_t *mutate_part(struct part *part, uint64_t *random, size_t *size)
{
    if (pick(random, 3) == 0)
        return mutate_bytes(*part, size);
    const struct part line = some_line(*part, random);
    uint8_t *changed = mutate_json(*part, random, size);
    if (!changed && (changed = mutate_json(line, random, size)))
        *part = line;
    changed = changed ? changed : mutate_message(*part, random, size);
    return changed ? changed : mutate_bytes(*part, size);
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed)
{
    uint64_t random = seed;
    const struct parts parts = parts_of(data, size);
    struct part old = parts.at[pick(&random, parts.count)];
    if (pick(&random, 10) == 0)
        return LLVMFuzzerMutate(data, size, max_size);
    size_t new_size = 0;
    AUTO_FREE uint8_t *changed = mutate_part(&old, &random, &new_size);
    if (size - old.size + new_size > max_size)
        return LLVMFuzzerMutate(data, size, max_size);
    const size_t at = (size_t)(old.data - data);
    memmove(data + at + new_size, data + at + old.size, size - at - old.size);
    memcpy(data + at, changed, new_size);
    return size - old.size + new_size;
}
