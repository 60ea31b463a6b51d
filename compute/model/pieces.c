#include "compute/model/pieces.h"

#include "proto/formats/tokens.h"
#include "proto/util/alloc.h"

#include <xxhash.h>

/* Leaving out fewer unlabelled tokens would cost more in small products than it saves. */
enum { LEAST_STRETCH = 32 };

/* Tokens `start` to `end` of the sequences order[from] up to order[to]. */
struct branch {
    size_t from, to, start, end;
    size_t parent, sequence;
};

struct cutter {
    struct pieces *pieces;
    const struct batch *batch;
    struct cutting cutting;
    size_t *lengths; /* by sequence, as far as it is computed */
    size_t *order;   /* sequences that begin alike stand together */
    size_t *common;  /* the tokens that order[i] shares with order[i - 1] */
    struct branch *branches, *stack;
    size_t branch_count, carries, tier;
};

/* A shared token has one target, so what it predicts or would predict is part of its name. */
static uint64_t name_of(const struct batch *batch, size_t sequence, size_t position)
{
    const struct sequence *own = &batch->sequences[sequence];
    const size_t token = own->first + position;
    const uint32_t next = batch->targets[token] != LABEL_MASKED ? (uint32_t)batch->targets[token]
                          : position + 1 < own->count           ? batch->ids[token + 1]
                                                                : UINT32_MAX;
    return (uint64_t)batch->ids[token] << 32 | next;
}

static size_t common_tokens(const struct cutter *self, size_t a, size_t b)
{
    const size_t most = size_min(self->lengths[a], self->lengths[b]);
    size_t count = 0;
    while (count < most && name_of(self->batch, a, count) == name_of(self->batch, b, count))
        count++;
    return count;
}

static int compare(uint64_t a, uint64_t b)
{
    return (a > b) - (a < b);
}

static int by_tokens(const void *left, const void *right, void *context)
{
    const struct cutter *self = context;
    const size_t a = *(const size_t *)left, b = *(const size_t *)right,
                 at = common_tokens(self, a, b);
    if (at < self->lengths[a] && at < self->lengths[b])
        return compare(name_of(self->batch, a, at), name_of(self->batch, b, at));
    return self->lengths[a] != self->lengths[b] ? compare(self->lengths[a], self->lengths[b])
                                                : compare(a, b);
}

static int by_sequence(const void *left, const void *right)
{
    return compare(((const struct branch *)left)->sequence,
                   ((const struct branch *)right)->sequence);
}

/* Queues the branches into which these sequences part after `start`, in the batch's order. */
static void branch_out(struct cutter *self, struct branch all)
{
    const size_t queued = self->branch_count, least = self->cutting.least_saving;
    size_t depth = 0;
    for (self->stack[depth++] = all; depth > 0;) {
        struct branch branch = self->stack[--depth];
        branch.sequence = self->order[branch.from];
        branch.end = self->lengths[branch.sequence];
        for (size_t i = branch.from + 1; i < branch.to; i++) {
            branch.end = size_min(branch.end, self->common[i]);
            branch.sequence = size_min(branch.sequence, self->order[i]);
        }
        const size_t others = branch.to - branch.from - 1, length = branch.end - branch.start;
        if (length && (!others || others * length >= least)) {
            self->branches[self->branch_count++] = branch;
            continue;
        }
        for (size_t from = branch.from, to = from + 1; others && to <= branch.to; to++) {
            if (to < branch.to && self->common[to] > branch.end)
                continue;
            self->stack[depth++] = (struct branch){from, to, branch.start, .parent = branch.parent};
            from = to;
        }
    }
    qsort(self->branches + queued, self->branch_count - queued, sizeof *self->branches,
          by_sequence);
}

static void place_tokens(const struct cutter *self, const struct branch *branch)
{
    struct pieces *pieces = self->pieces;
    const struct batch *batch = self->batch;
    for (size_t i = branch->from; i < branch->to; i++) {
        size_t token = batch->sequences[self->order[i]].first + branch->start;
        for (size_t place = pieces->tokens; place < pieces->tokens + branch->end - branch->start;
             place++, token++) {
            pieces->places[token] = (uint32_t)place;
            pieces->ids[place] = batch->ids[token];
            pieces->adapters[place] = batch->adapters[token];
            pieces->prunings[place] = batch->sequences[self->order[i]].pruning;
            if (!pieces->label_counts[place])
                pieces->targets[place] = batch->targets[token];
            pieces->label_counts[place] += batch->targets[token] != LABEL_MASKED;
        }
    }
}

static void mark_stretches(const struct cutter *self, size_t first, size_t end)
{
    const struct pieces *pieces = self->pieces;
    memset(pieces->reaches_head + first, true, end - first);
    for (size_t token = first; self->cutting.trims && token <= end; token++) {
        if (token < end && !pieces->label_counts[token])
            continue;
        if (token - first >= size_min(LEAST_STRETCH, self->cutting.longest))
            memset(pieces->reaches_head + first, false, token - first);
        first = token + 1;
    }
}

/* Returns its last piece. */
static size_t add_branch(struct cutter *self, struct branch branch)
{
    struct pieces *pieces = self->pieces;
    place_tokens(self, &branch);
    mark_stretches(self, pieces->tokens, pieces->tokens + branch.end - branch.start);
    while (branch.start < branch.end) {
        const size_t count = even_piece(branch.end - branch.start, self->cutting.longest);
        const bool has_parent = branch.parent != NO_PIECE;
        if (has_parent && pieces->items[branch.parent].carry == NO_PIECE)
            pieces->items[branch.parent].carry = self->carries++;
        if (has_parent && branch.parent >= self->tier)
            self->tier = pieces->count;
        pieces->items[pieces->count] =
            (struct piece){pieces->tokens,
                           count,
                           self->batch->sequences[branch.sequence].past + branch.start,
                           branch.sequence,
                           branch.parent,
                           NO_PIECE,
                           self->tier == pieces->count};
        branch.parent = pieces->count++;
        branch.start += count;
        pieces->tokens += count;
    }
    return branch.parent;
}

/* Of sequences that may share. */
static void add_trees(struct cutter *self, size_t from, size_t to)
{
    qsort_r(self->order + from, to - from, sizeof *self->order, by_tokens, self);
    for (size_t i = from + 1; i < to; i++)
        self->common[i] = common_tokens(self, self->order[i - 1], self->order[i]);
    self->branch_count = 0;
    branch_out(self, (struct branch){from, to, .parent = NO_PIECE});
    for (size_t next = 0; next < self->branch_count; next++) {
        const struct branch branch = self->branches[next];
        const size_t last = add_branch(self, branch);
        branch_out(self, (struct branch){branch.from, branch.to, branch.end, .parent = last});
    }
}

static void add_sequences(struct cutter *self, size_t from, size_t end)
{
    const struct sequence *sequences = self->batch->sequences;
    self->tier = self->pieces->count;
    for (size_t to = from; from < end; from = to) {
        do
            to++;
        while (self->cutting.least_saving && to < end &&
               sequences[to].adapter == sequences[from].adapter &&
               sequences[to].pruning == sequences[from].pruning);
        add_trees(self, from, to);
    }
}

static size_t computed_length(const struct batch *batch, const struct sequence *sequence,
                              bool trims)
{
    size_t length = sequence->count;
    while (trims && length > 1 && batch->targets[sequence->first + length - 1] == LABEL_MASKED)
        length--;
    return length;
}

static struct pieces pieces_for(const struct batch *batch, size_t longest)
{
    const size_t tokens = batch->tokens;
    struct pieces pieces = {.items =
                                allocate(2 * batch->count + tokens / longest, sizeof *pieces.items),
                            .ids = allocate(tokens, sizeof *pieces.ids),
                            .targets = allocate(tokens, sizeof *pieces.targets),
                            .adapters = allocate(tokens, sizeof *pieces.adapters),
                            .prunings = allocate(tokens, sizeof *pieces.prunings),
                            .label_counts = allocate(tokens, sizeof *pieces.label_counts),
                            .reaches_head = allocate(tokens, sizeof *pieces.reaches_head),
                            .places = allocate(tokens, sizeof *pieces.places)};
    for (size_t token = 0; token < tokens; token++)
        pieces.places[token] = UNPLACED;
    return pieces;
}

void pieces_cut(struct pieces *pieces, const struct batch *batch, struct cutting cutting)
{
    AUTO_FREE size_t *lengths = allocate(batch->count, sizeof *lengths),
                     *order = allocate(batch->count, sizeof *order),
                     *common = allocate(batch->count, sizeof *common);
    AUTO_FREE struct branch *branches = allocate(2 * batch->count, sizeof *branches),
                            *stack = allocate(batch->count, sizeof *stack);
    for (size_t i = 0; i < batch->count; i++) {
        lengths[i] = computed_length(batch, &batch->sequences[i], cutting.trims);
        order[i] = i;
    }
    *pieces = pieces_for(batch, cutting.longest);
    struct cutter self = {pieces, batch, cutting, lengths, order, common, branches, .stack = stack};
    add_sequences(&self, 0, batch->trained_count);
    pieces->trained_count = pieces->count;
    pieces->trained_tokens = pieces->tokens;
    add_sequences(&self, batch->trained_count, batch->count);
    if (batch->tokens && pieces_run(pieces, 0, batch->tokens) < batch->tokens)
        pieces->digest = XXH3_64bits(pieces->places, batch->tokens * sizeof *pieces->places);
}

void pieces_free(struct pieces *pieces)
{
    free(pieces->items);
    free(pieces->ids);
    free(pieces->targets);
    free(pieces->adapters);
    free(pieces->prunings);
    free(pieces->label_counts);
    free(pieces->reaches_head);
    free(pieces->places);
    *pieces = (struct pieces){0};
}

size_t pieces_run(const struct pieces *pieces, size_t first, size_t most)
{
    const uint32_t *places = pieces->places + first;
    size_t count = 1;
    while (count < most && places[count] == places[0] + count)
        count++;
    return count;
}
