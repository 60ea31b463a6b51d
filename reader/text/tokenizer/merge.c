/* Byte-pair merging with a heap, since a piece can be 100,000 bytes long. */
#include "reader/text/tokenizer/ranks.h"

/* A merge removes one candidate and adds at most two, so the heap stays under two for a byte. */
enum { SHORT_PIECE = 128, CANDIDATES_PER_BYTE = 2 };

/* A token so far, kept at the position of its first byte. */
struct part {
    uint32_t previous, next;
    int32_t id;
    int32_t joined; /* the token that it makes with the next part, or NO_TOKEN */
};

struct merger {
    const struct ranks *ranks;
    struct span piece;
    struct part *parts;
    uint64_t *heap; /* rank << 32 | position: the least is the lowest rank, then the leftmost */
    size_t candidates;
};

static void heap_push(struct merger *merger, uint64_t key)
{
    size_t at = merger->candidates++;
    for (; at > 0 && merger->heap[(at - 1) / 2] > key; at = (at - 1) / 2)
        merger->heap[at] = merger->heap[(at - 1) / 2];
    merger->heap[at] = key;
}

static uint64_t heap_pop(struct merger *merger)
{
    uint64_t *heap = merger->heap;
    const uint64_t least = heap[0], moved = heap[--merger->candidates];
    size_t at = 0;
    for (size_t child = 1; child < merger->candidates; at = child, child = 2 * at + 1) {
        child += child + 1 < merger->candidates && heap[child + 1] < heap[child];
        if (moved <= heap[child])
            break;
        heap[at] = heap[child];
    }
    heap[at] = moved;
    return least;
}

static void offer_pair(struct merger *merger, uint32_t at)
{
    struct part *part = &merger->parts[at];
    part->joined = NO_TOKEN;
    if (part->next == merger->piece.length)
        return;
    const struct span pair = {merger->piece.data + at, merger->parts[part->next].next - at};
    part->joined = ranks_find(merger->ranks, pair);
    if (part->joined != NO_TOKEN)
        heap_push(merger, (uint64_t)part->joined << 32 | at);
}

static void join_pair(struct merger *merger, uint32_t at)
{
    struct part *left = &merger->parts[at], *right = &merger->parts[left->next];
    left->id = left->joined;
    left->next = right->next;
    right->joined = NO_TOKEN;
    if (left->next < merger->piece.length)
        merger->parts[left->next].previous = at;
    offer_pair(merger, at);
    if (at > 0)
        offer_pair(merger, left->previous);
}

static void merge(struct merger *merger, struct sequence *out)
{
    const struct span piece = merger->piece;
    for (uint32_t at = 0; at < piece.length; at++) {
        const int32_t id = merger->ranks->byte_ids[(unsigned char)piece.data[at]];
        merger->parts[at] = (struct part){at - 1, at + 1, id, NO_TOKEN};
    }
    for (uint32_t at = 0; at < piece.length; at++)
        offer_pair(merger, at);
    while (merger->candidates > 0) {
        const uint64_t key = heap_pop(merger);
        const bool still_holds = merger->parts[(uint32_t)key].joined == (int32_t)(key >> 32);
        if (still_holds)
            join_pair(merger, (uint32_t)key);
    }
    for (uint32_t at = 0; at < piece.length; at = merger->parts[at].next)
        sequence_add(out, merger->parts[at].id);
}

void ranks_encode_piece(const struct ranks *ranks, struct span piece, struct sequence *out)
{
    const int32_t whole = ranks_find(ranks, piece);
    if (whole != NO_TOKEN) {
        sequence_add(out, whole);
    } else if (piece.length <= SHORT_PIECE) {
        struct part parts[SHORT_PIECE];
        uint64_t heap[CANDIDATES_PER_BYTE * SHORT_PIECE];
        merge(&(struct merger){ranks, piece, parts, heap, 0}, out);
    } else {
        AUTO_FREE struct part *parts = allocate(piece.length, sizeof *parts);
        AUTO_FREE uint64_t *heap = allocate(CANDIDATES_PER_BYTE * piece.length, sizeof *heap);
        merge(&(struct merger){ranks, piece, parts, heap, 0}, out);
    }
}
