#include "compute/sweep/pasts.h"

#include "compute/kernels/rowwise.h"
#include "proto/util/alloc.h"

enum { TRAINING_SLOTS = 4 };

struct pasts pasts_carve(struct workspace *workspace, const struct shape *shape,
                         const struct job_layout *layout, size_t layer)
{
    const struct attention_block *kind = attention_block_of(shape, layer);
    const size_t rows = layout->attention_tokens;
    struct pasts self = {.layer = layer};
    self.spans =
        (struct span *)workspace_floats(workspace, rows * sizeof(struct span) / sizeof(float));
    if (!layout_has_pasts(layout))
        return self;
    if (kind->state_floats) {
        const size_t slots = layout->state_sequences ? layout->state_sequences : TRAINING_SLOTS;
        self.states = workspace_rows(workspace, slots, kind->state_floats(shape));
        self.state_gradients =
            workspace_rows(workspace, layout->backward ? slots : 0, self.states.width);
    } else {
        self.spare_keys =
            workspace_rows(workspace, layout->backward ? rows : 0, kind->key_floats(shape));
    }
    return self;
}

static bool generates(const struct pasts *self)
{
    return self->engine->layout.state_sequences > 0;
}

static bool is_continued(const struct pasts *self, const struct piece *piece)
{
    return generates(self) || piece->carry != NO_PIECE;
}

static struct carry take_slot(struct pasts *self, bool backward)
{
    const size_t slot = self->slots_taken++;
    return (struct carry){row_at(self->states, slot),
                          backward ? row_at(self->state_gradients, slot) : NULL};
}

bool pasts_admit(struct pasts *self, bool backward)
{
    const struct piece *piece = &self->pieces[self->count];
    struct span span = {piece->first - self->pieces->first, piece->count, piece->past,
                        .shares_past = self->count && piece->parent != NO_PIECE &&
                                       piece->parent == piece[-1].parent};
    if (self->states.count) {
        const bool loads = piece->past && !span.shares_past,
                   saves_apart = is_continued(self, piece) && !(loads && generates(self));
        if (self->slots_taken + loads + saves_apart > self->states.count)
            return false;
        if (piece->past)
            span.before = loads ? take_slot(self, backward) : self->spans[self->count - 1].before;
        if (is_continued(self, piece))
            span.after = saves_apart ? take_slot(self, backward) : span.before;
    }
    self->spans[self->count++] = span;
    return true;
}

/* Before the piece, or after it. Under its position as the salt, a state that a power cut has left
   stale reads as lost. */
static size_t select_generated_state(struct engine *engine, const struct piece *piece,
                                     bool is_after)
{
    const struct sequence *sequence = &engine->batch.sequences[piece->sequence];
    const size_t position = piece->past + (is_after ? piece->count : 0);
    engine->recall.salt = position;
    return sequence->row * STATE_SLOTS +
           (position == sequence->past ? sequence->slots.from : sequence->slots.to);
}

/* The state after the piece, or its gradient. A file has a row for each head. */
static int move_state(const struct pasts *self, __typeof__(scratch_read) *move, enum sheet sheet,
                      const struct piece *piece, float *floats)
{
    struct engine *engine = self->engine;
    const size_t heads = engine->shape.kda_heads,
                 number = generates(self)
                              ? select_generated_state(engine, piece, move == scratch_write)
                              : piece->carry;
    return move(sheet == SHEET_STATE && !generates(self) ? &engine->scratch : &engine->recall,
                sheet, self->layer, number * heads,
                rows_of(floats, heads, self->states.width / heads));
}

static const struct piece *parent_of(const struct pasts *self, const struct piece *piece)
{
    return generates(self) ? piece : &self->engine->pieces.items[piece->parent];
}

int pasts_load(const struct pasts *self, bool backward)
{
    for (size_t i = 0; i < self->count; i++) {
        const struct span *span = &self->spans[i];
        const struct piece *piece = &self->pieces[i];
        if (span->after.gradient)
            TRY(move_state(self, scratch_read, SHEET_STATE_GRADIENT, piece, span->after.gradient));
        if (!span->before.state || span->shares_past)
            continue;
        TRY(move_state(self, scratch_read, SHEET_STATE, parent_of(self, piece),
                       span->before.state));
        if (backward)
            TRY(move_state(self, scratch_read, SHEET_STATE_GRADIENT, parent_of(self, piece),
                           span->before.gradient));
    }
    return STATUS_OK;
}

/* Of the piece's token at `position`, or in generation of any token of its sequence. */
static size_t key_row(const struct pasts *self, const struct piece *piece, size_t position)
{
    const struct engine *engine = self->engine;
    return generates(self)
               ? engine->batch.sequences[piece->sequence].row * engine->layout.longest + position
               : piece->first + position - piece->past;
}

int pasts_save(const struct pasts *self, struct rows keys)
{
    for (size_t i = 0; i < self->count; i++) {
        const struct span *span = &self->spans[i];
        const struct piece *piece = &self->pieces[i];
        if (span->after.state)
            TRY(move_state(self, scratch_write, SHEET_STATE, piece, span->after.state));
        else if (is_continued(self, piece))
            TRY(scratch_write(&self->engine->recall, SHEET_STATE, self->layer,
                              key_row(self, piece, piece->past),
                              rows_range(keys, span->first, span->count)));
    }
    return STATUS_OK;
}

int pasts_save_gradients(const struct pasts *self)
{
    for (size_t i = 0; i < self->count; i++)
        if (self->spans[i].before.gradient && !self->spans[i].shares_past)
            TRY(move_state(self, scratch_write, SHEET_STATE_GRADIENT,
                           parent_of(self, &self->pieces[i]), self->spans[i].before.gradient));
    return STATUS_OK;
}

int pasts_clear_gradient(const struct pasts *self)
{
    const struct piece *piece = self->pieces;
    const struct rows zeros =
        self->states.count ? top(self->state_gradients, 1) : top(self->spare_keys, piece->count);
    rows_clear(zeros);
    return self->states.count
               ? move_state(self, scratch_write, SHEET_STATE_GRADIENT, piece, zeros.data)
               : scratch_write(&self->engine->recall, SHEET_STATE_GRADIENT, self->layer,
                               piece->first, zeros);
}

/* Rows of a span's past from `position` on, which may lie in several pieces. */
static int move_keys(const struct pasts *self, __typeof__(scratch_read) *move, enum sheet sheet,
                     size_t span, size_t position, struct rows rows)
{
    const struct piece *piece = &self->pieces[span];
    for (size_t end = position + rows.count; end > position;) {
        piece = parent_of(self, piece);
        const size_t start = generates(self) ? position : size_max(position, piece->past);
        if (start >= end)
            continue;
        TRY(move(&self->engine->recall, sheet, self->layer, key_row(self, piece, start),
                 rows_range(rows, start - position, end - start)));
        end = start;
    }
    return STATUS_OK;
}

static int read_keys(void *context, size_t span, size_t position, struct rows keys)
{
    return move_keys(context, scratch_read, SHEET_STATE, span, position, keys);
}

static int add_gradient(void *context, size_t span, size_t position, struct rows gradient)
{
    const struct pasts *self = context;
    const struct rows sum = top(self->spare_keys, gradient.count);
    TRY(move_keys(self, scratch_read, SHEET_STATE_GRADIENT, span, position, sum));
    rows_add(sum, gradient);
    return move_keys(self, scratch_write, SHEET_STATE_GRADIENT, span, position, sum);
}

static int collect_gradient(void *context, struct rows gradient)
{
    const struct pasts *self = context;
    for (size_t i = 0; i < self->count; i++) {
        const struct piece *piece = &self->pieces[i];
        if (!is_continued(self, piece))
            continue;
        const struct rows left = top(self->spare_keys, piece->count);
        TRY(scratch_read(&self->engine->recall, SHEET_STATE_GRADIENT, self->layer, piece->first,
                         left));
        rows_add(rows_range(gradient, self->spans[i].first, piece->count), left);
    }
    return STATUS_OK;
}

struct key_store pasts_store(struct pasts *self)
{
    return (struct key_store){self, read_keys, add_gradient, collect_gradient};
}

int pasts_end(const struct pasts *self)
{
    struct scratch *recall = &self->engine->recall;
    recall->salt = 0;
    if (!recall->open.count || generates(self)) /* the layer's commit settles what is to last */
        return STATUS_OK;
    TRY(scratch_settle(recall, false));
    scratch_retire(recall, SHEET_STATE, self->layer);
    scratch_retire(recall, SHEET_STATE_GRADIENT, self->layer);
    scratch_purge(recall);
    return STATUS_OK;
}
