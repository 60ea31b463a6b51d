/* The end of the model. Only tokens that predict a label meet the head, as many at once as fit. */
#include "compute/kernels/rowwise.h"
#include "compute/model/loss/loss.h"
#include "compute/model/loss/scores.h"
#include "compute/profile.h"
#include "compute/sweep/sublayer.h"
#include "proto/formats/tokens.h"
#include "proto/util/alloc.h"

#include <math.h>

struct token_result {
    double loss, gradient;
    bool is_correct;
};

struct head {
    struct engine *engine;
    struct held_unit final;
    struct sublayer sublayer;
    struct score_room scores;
    bool waits;                   /* no gradient is known before every score is */
    struct token_result *results; /* for each token */
};

static struct head carve(struct workspace *workspace, const struct shape *shape,
                         const struct job_layout *layout)
{
    struct head self = {.sublayer = sublayer_carve(workspace, shape, layout, 2 * shape->layers,
                                                   residual_tile_rows(layout))};
    self.scores =
        scores_carve(workspace, shape->hidden, layout->head_tokens, layout->chunk_tokens,
                     layout->head_rows, size_min(layout->head_tokens, layout->trained_tokens));
    return self;
}

void head_measure(struct workspace *workspace, const struct shape *shape,
                  const struct job_layout *layout)
{
    carve(workspace, shape, layout);
}

static bool is_labelled(const struct pieces *pieces, size_t token)
{
    return pieces->label_counts[token] > 0;
}

/* The tokens from `first` whose labels fill one pass. The last pass takes all that are left. */
static size_t pass_end(const struct head *self, size_t first)
{
    const struct pieces *pieces = &self->engine->pieces;
    size_t end = first;
    for (size_t labels = 0; end < pieces->tokens; end++) {
        labels += is_labelled(pieces, end);
        if (labels > self->engine->layout.head_tokens)
            break;
    }
    return end;
}

static int gather(struct head *self, size_t first, size_t end)
{
    const struct pieces *pieces = &self->engine->pieces;
    self->scores.count = self->scores.trained = 0;
    for (struct chunk tile = {first, 0};
         engine_next_chunk(self->engine, end, self->sublayer.x.count, &tile);) {
        TRY(residual_read(&self->sublayer.residual, tile.first, top(self->sublayer.x, tile.count),
                          NO_ROWS));
        for (size_t token = tile.first; token < tile.first + tile.count; token++)
            if (is_labelled(pieces, token))
                scores_add_token(&self->scores, row_at(self->sublayer.x, token - tile.first),
                                 (uint32_t)pieces->targets[token], token < pieces->trained_tokens);
    }
    return STATUS_OK;
}

/* With `logits`, fills those rows instead of adding to the loss. */
static int pass_slices(struct head *self, struct rows logits)
{
    struct engine *engine = self->engine;
    for (size_t first_id = 0; self->scores.count && first_id < engine->shape.vocabulary;
         first_id += engine->job->units.head_rows) {
        struct held_unit slice;
        TRY(supply_take(&engine->supply, &slice));
        const struct matrix *weight = &slice.weights.matrices[ROLE_HEAD];
        if (logits.data)
            backend_product(engine->backend, rows_columns(logits, first_id, weight->rows),
                            top(self->scores.x, logits.count), weight, engine->rounding);
        else
            scores_add_slice(&self->scores, weight, first_id, engine->backend, engine->precision);
        profile_charge(ACTIVITY_DENSE_PRODUCTS);
        TRY(supply_release(&engine->supply, &slice, STATUS_OK));
    }
    return STATUS_OK;
}

static int note_scores(struct head *self, size_t first, size_t end)
{
    const struct prediction *prediction = self->scores.predictions;
    for (size_t token = first; token < end; token++) {
        if (!is_labelled(&self->engine->pieces, token))
            continue;
        const double loss = -score_of(prediction);
        if (!isfinite(loss) && engine_must_be_finite(self->engine, token))
            return FAIL(
                "the loss is not finite though the last layer's output is, so lm_head or the "
                "final norm is damaged; nothing was updated. Run 'lazylora check --deep'");
        self->results[token].loss = loss;
        self->results[token].is_correct = prediction->likeliest == prediction->label;
        prediction++;
    }
    return STATUS_OK;
}

/* Where the scores' own gradients wait for the loss. */
static size_t waiting_sheet(const struct head *self)
{
    return 2 * self->engine->shape.layers + 1;
}

static int send_back(struct head *self, struct chunk tile)
{
    const struct rows stream_gradient = top(self->sublayer.stream, tile.count);
    rows_clear(stream_gradient);
    return residual_backward(&self->sublayer.residual, tile.first,
                             top(self->sublayer.dx, tile.count), stream_gradient);
}

static int scatter(struct head *self, size_t first, size_t end)
{
    struct engine *engine = self->engine;
    size_t index = 0;
    for (struct chunk tile = {first, 0};
         engine_next_chunk(engine, size_min(end, engine->pieces.trained_tokens),
                           self->sublayer.x.count, &tile);) {
        const struct rows dx = top(self->sublayer.dx, tile.count);
        rows_clear(dx);
        for (size_t token = tile.first; token < tile.first + tile.count; token++)
            if (is_labelled(&engine->pieces, token))
                scores_backward(&self->scores, index++,
                                self->waits ? 1 : (float)self->results[token].gradient,
                                row_at(dx, token - tile.first));
        TRY(self->waits ? scratch_write(&engine->scratch, SHEET_GRADIENT, waiting_sheet(self),
                                        tile.first, dx)
                        : send_back(self, tile));
    }
    return STATUS_OK;
}

static int scatter_waiting(struct head *self)
{
    struct engine *engine = self->engine;
    for (struct chunk tile = {0, 0};
         engine_next_chunk(engine, engine->pieces.trained_tokens, self->sublayer.x.count, &tile);) {
        const struct rows dx = top(self->sublayer.dx, tile.count);
        TRY(scratch_read(&engine->scratch, SHEET_GRADIENT, waiting_sheet(self), tile.first, dx));
        for (size_t i = 0; i < tile.count; i++)
            vector_scale(row_at(dx, i), (float)self->results[tile.first + i].gradient,
                         row_at(dx, i), dx.width);
        TRY(send_back(self, tile));
    }
    scratch_retire(&engine->scratch, SHEET_GRADIENT, waiting_sheet(self));
    return STATUS_OK;
}

static void score_sequence(const struct head *self, struct sequence *sequence)
{
    const struct batch *batch = &self->engine->batch;
    sequence->loss = sequence->prompt_loss = 0;
    sequence->correct = 0;
    for (size_t token = sequence->first; token < sequence->first + sequence->count; token++) {
        if (batch->targets[token] == LABEL_MASKED)
            continue;
        const struct token_result *result = &self->results[self->engine->pieces.places[token]];
        if (batch->in_prompt[token]) {
            sequence->prompt_loss += result->loss;
            continue;
        }
        batch->losses[token] = (float)result->loss;
        sequence->loss += result->loss;
        sequence->correct += result->is_correct;
    }
}

static void judge(const struct head *self)
{
    const struct job *job = self->engine->job;
    double betas[ADAPTER_LIMIT] = {job->settings.beta};
    for (size_t i = 0; i < job->adapter_count; i++)
        betas[i] = job->adapters[i].beta;
    loss_judge_batch(&self->engine->batch, betas, job->adapter_count);
}

/* A token that sequences share has the gradients of them all. */
static void add_gradients(const struct head *self)
{
    const struct batch *batch = &self->engine->batch;
    for (const struct sequence *row = batch->sequences;
         row < batch->sequences + batch->trained_count; row++)
        for (size_t token = row->first; token < row->first + row->count; token++)
            if (batch->targets[token] != LABEL_MASKED)
                self->results[self->engine->pieces.places[token]].gradient +=
                    batch->in_prompt[token] ? row->judgement.prompt_gradient
                                            : row->judgement.gradient;
}

static void add_totals(struct resume_point *point, const struct batch *batch)
{
    for (size_t i = 0; i < batch->count; i++) {
        const struct sequence *row = &batch->sequences[i];
        if (row->adapter == NO_ADAPTER || row->is_probe || row->is_aid)
            continue;
        const bool is_trained = i < batch->trained_count;
        struct loss_total *total = &(is_trained ? point->trained : point->riding)[row->adapter];
        total->loss += row->marks.weight * row->loss;
        total->labels += row->label_count;
        total->correct += row->correct;
        if (row->loss_kind != LOSS_SFT)
            tally_add(&(is_trained ? point->trained_preferences
                                   : point->riding_preferences)[row->adapter],
                      row);
    }
}

static int find_losses(struct head *self)
{
    struct engine *engine = self->engine;
    struct batch *batch = &engine->batch;
    for (size_t i = 0; i < batch->trained_count; i++)
        self->waits |= !loss_of(batch->sequences[i].loss_kind)->is_linear;
    if (!self->waits) {
        judge(self);
        add_gradients(self);
    }
    for (size_t first = 0, end = 0; first < engine->pieces.tokens; first = end) {
        end = pass_end(self, first);
        TRY(gather(self, first, end));
        TRY(pass_slices(self, NO_ROWS));
        TRY(note_scores(self, first, end));
        TRY(scatter(self, first, end));
    }
    for (size_t i = 0; i < batch->count; i++)
        score_sequence(self, &batch->sequences[i]);
    judge(self);
    if (self->waits) {
        add_gradients(self);
        TRY(scatter_waiting(self));
    }
    add_totals(&engine->resume_point, batch);
    return STATUS_OK;
}

static int find_next_logits(struct head *self)
{
    const struct engine *engine = self->engine;
    for (size_t first = 0; first < engine->batch.count; first += self->scores.count) {
        self->scores.count = size_min(engine->layout.head_tokens, engine->batch.count - first);
        for (size_t i = 0; i < self->scores.count; i++) {
            const struct sequence *sequence = &engine->batch.sequences[first + i];
            TRY(residual_read(&self->sublayer.residual,
                              engine->pieces.places[sequence->first + sequence->count - 1],
                              rows_range(self->scores.x, i, 1), NO_ROWS));
        }
        TRY(pass_slices(self, rows_range(engine->logits, first, self->scores.count)));
    }
    return STATUS_OK;
}

int head_run(struct engine *engine)
{
    engine->workspace.used = 0;
    struct head self = carve(&engine->workspace, &engine->shape, &engine->layout);
    self.engine = engine;
    AUTO_FREE struct token_result *results = allocate(engine->pieces.tokens, sizeof *results);
    self.results = results;
    TRY(supply_take(&engine->supply, &self.final));
    residual_bind(&self.sublayer.residual, engine, &self.final);
    return supply_release(&engine->supply, &self.final,
                          engine->logits.data ? find_next_logits(&self) : find_losses(&self));
}
