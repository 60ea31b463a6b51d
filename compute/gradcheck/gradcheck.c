/* One forward pass that stops at each chosen layer. There the objective is the layer's output
   times a random probe, so that a check needs only that layer's weights, which stay in the pool.
   When all layers are chosen, the real loss is then checked against the embeddings. */
#include "compute/gradcheck/gradcheck.h"
#include "compute/gradcheck/findings.h"
#include "compute/gradcheck/replay.h"
#include "compute/peers/intake.h"
#include "compute/sweep/bank.h"
#include "compute/sweep/read_plan.h"
#include "proto/formats/tokens.h"
#include "proto/util/alloc.h"
#include "proto/util/files.h"

#include <float.h>
#include <math.h>

/* A first step changes a stream by about this share of its length. */
static const double FIRST_CHANGE = 0.05;
enum { WHOLE_MODEL = -1, SPOILED_EVERY = 4 };
static const size_t NO_SUBLAYER = SIZE_MAX;

struct check {
    struct engine *engine;
    struct replay replay;
    struct findings *findings;
    uint64_t random;
    int layer;
    struct rows probe, output;
    double output_length;
    /* The stream that is being varied, if one is. */
    size_t varied_sublayer;
    struct rows varied, gradient;
};

static size_t floats_in(struct rows rows)
{
    return rows.count * rows.width;
}

static int read_output(const struct check *self)
{
    return scratch_read(&self->engine->scratch, SHEET_STREAM, 2 * (size_t)self->layer + 2, 0,
                        self->output);
}

static int store_varied(const struct check *self)
{
    return self->varied_sublayer == NO_SUBLAYER
               ? STATUS_OK
               : scratch_write(&self->engine->scratch, SHEET_STREAM, self->varied_sublayer, 0,
                               self->varied);
}

static int evaluate(void *context, double *value, size_t *flips)
{
    struct check *self = context;
    const struct engine *engine = self->engine;
    TRY(store_varied(self));
    self->replay.flips = 0;
    if (self->layer == WHOLE_MODEL) {
        TRY(replay_positions(&self->replay, 0, engine->shape.layers + 1));
        *value = batch_mean_loss(&engine->batch);
    } else {
        TRY(replay_positions(&self->replay, (size_t)self->layer, (size_t)self->layer + 1));
        TRY(read_output(self));
        *value = dot_of(self->probe.data, self->output.data, floats_in(self->output));
    }
    *flips = self->replay.flips;
    return STATUS_OK;
}

static int compare(struct check *self, const char *name, struct variable variable)
{
    const struct settings *settings = &self->engine->job->settings;
    for (size_t i = 0; settings->spoil && i < variable.count; i += SPOILED_EVERY)
        variable.gradient[i] *= 0.9F;
    struct derivatives comparison;
    TRY(difference_compare(variable, (struct objective){evaluate, self}, settings->tolerance,
                           &self->random, &comparison));
    return findings_add(self->findings, self->layer, name, &comparison);
}

/* Its gradient is in self->gradient. */
static int check_stream(struct check *self, const char *name, size_t sublayer)
{
    const size_t count = floats_in(self->varied);
    TRY(scratch_read(&self->engine->scratch, SHEET_STREAM, sublayer, 0, self->varied));
    const double length = length_of(self->varied.data, count);
    self->varied_sublayer = sublayer;
    TRY(compare(self, name,
                (struct variable){self->varied.data, self->gradient.data, count,
                                  FIRST_CHANGE * (length > 0 ? length : 1)}));
    TRY(store_varied(self));
    self->varied_sublayer = NO_SUBLAYER;
    return STATUS_OK;
}

static int check_module(struct check *self, enum role role)
{
    const struct job *job = self->engine->job;
    const struct adapter_spec *spec = &job->adapters[0].spec;
    const size_t layer = (size_t)self->layer, kind = role_is_expert(role);
    const struct extent extent = role_extent(&job->shape, layer, role);
    size_t offset = adapter_offset(spec, &job->shape, layer, role);
    for (int factor = 0; factor < 2; factor++) {
        const size_t count = spec->rank * (factor ? extent.rows : extent.columns);
        float *gradient = self->replay.gradients[kind] + offset;
        /* Under a random probe, this is how far a unit step moves the output. */
        const double gain = length_of(gradient, count) / sqrt((double)count);
        AUTO_FREE char *name =
            text_printf("%s.lora_%c", role_path(&job->shape, role), 'A' + factor);
        AUTO_FREE char *grouped = text_printf("%s[%zu]", name, self->replay.parts[kind] - kind);
        TRY(compare(self, kind && spec->groups > 1 ? grouped : name,
                    (struct variable){self->replay.values[kind] + offset, gradient, count,
                                      gain > 0 ? FIRST_CHANGE * self->output_length / gain : 1}));
        offset += count;
    }
    return STATUS_OK;
}

static int check_layer(struct check *self, size_t layer)
{
    struct engine *engine = self->engine;
    self->layer = (int)layer;
    TRY(read_output(self));
    self->output_length = length_of(self->output.data, floats_in(self->output));
    fill_randomly(self->probe.data, floats_in(self->probe), &self->random);
    TRY(replay_backward_alone(&self->replay, self->probe));

    TRY(scratch_read(&engine->scratch, SHEET_GRADIENT, 2 * layer, 0, self->gradient));
    TRY(check_stream(self, "input", 2 * layer));
    for (size_t entry = 0; entry < shape_bank_size(&engine->shape, layer); entry++) {
        AUTO_FREE char *name = text_printf("bank[%zu]", entry);
        TRY(replay_bank_gradient(&self->replay, entry, self->gradient));
        TRY(check_stream(self, name, bank_entry_sublayer(&engine->shape, entry)));
    }
    for (enum role role = 0; role < ROLE_COUNT; role++)
        if (adapter_targets(&engine->job->adapters[0].spec, layer, role))
            TRY(check_module(self, role));
    return replay_positions(&self->replay, layer, layer + 1); /* the true output again */
}

static int check_whole_model(struct check *self)
{
    struct engine *engine = self->engine;
    self->layer = WHOLE_MODEL;
    TRY(replay_positions(&self->replay, engine->shape.layers, read_plan_end(engine)));
    TRY(scratch_read(&engine->scratch, SHEET_GRADIENT, 0, 0, self->gradient));
    return check_stream(self, "embeddings, against the loss", 0);
}

/* One past the last layer to check. */
static int find_end(const struct engine *engine, size_t *end)
{
    const struct size_list chosen = engine->job->settings.checked_layers;
    const size_t layers = engine->shape.layers;
    *end = chosen.count ? chosen.at[chosen.count - 1] + 1 : layers;
    if (*end > layers)
        return REFUSE("--layers names layer %zu, but the model's are 0 to %zu; choose among those",
                      *end - 1, layers - 1);
    return STATUS_OK;
}

static int check_all(struct check *self, size_t end)
{
    const struct size_list chosen = self->engine->job->settings.checked_layers;
    for (size_t layer = 0; layer < end; layer++) {
        AUTO_FREE char *detail = text_printf("layer %zu", layer);
        progress_update(&self->findings->progress, (double)layer / (double)end, detail);
        TRY(replay_advance(&self->replay, layer));
        if (!chosen.count || size_list_has(chosen, layer))
            TRY(check_layer(self, layer));
    }
    return chosen.count ? STATUS_OK : check_whole_model(self);
}

static bool has_labels(const Lazylora__Batch *rows)
{
    for (size_t row = 0, first = 0; row < rows->n_rows; first += rows->lengths[row++])
        for (size_t i = 1; i < rows->lengths[row]; i++)
            if (rows->labels[first + i] != LABEL_MASKED)
                return true;
    return false;
}

/* Integers are judged on the data's own labels. For differences, every token but a row's first is
   one. */
static int fill_batch(struct engine *engine)
{
    AUTO_MESSAGE message_t *rows = NULL;
    TRY(intake_request(&engine->reader, &engine->shape,
                       (struct row_request){.max_tokens = engine->layout.sweep_tokens}, &rows));
    const bool keeps_labels = engine->precision.backward && has_labels(rows->batch);
    for (size_t i = 0; !keeps_labels && i < rows->batch->n_ids; i++)
        rows->batch->labels[i] = (int32_t)rows->batch->ids[i];
    intake_add_rows(&engine->batch, rows, 0);
    batch_train_all(&engine->batch);
    engine_cut_batch(engine);
    return engine->batch.tokens > engine->batch.count
               ? STATUS_OK
               : REFUSE("no row of --data has two tokens; give longer ones");
}

static int check_by_differences(struct engine *engine, struct findings *findings, size_t end)
{
    const struct job *job = engine->job;
    const size_t tokens = engine->batch.tokens;
    AUTO_FREE float *room = allocate(4 * tokens * engine->shape.hidden, sizeof *room);
    const struct rows all = rows_of(room, 4 * tokens, engine->shape.hidden);
    struct check self = {.engine = engine,
                         .findings = findings,
                         .random = job->settings.seed,
                         .probe = rows_range(all, 0, tokens),
                         .output = rows_range(all, tokens, tokens),
                         .varied_sublayer = NO_SUBLAYER,
                         .varied = rows_range(all, 2 * tokens, tokens),
                         .gradient = rows_range(all, 3 * tokens, tokens)};
    /* Differences that straddle a clamp's corner tell nothing of the slope on either side. */
    if (engine->shape.glu_limit != 0)
        engine->shape.glu_limit = FLT_MAX;
    TRY(findings_begin(findings));
    replay_open(&self.replay, engine);
    const int status = check_all(&self, end);
    replay_close(&self.replay);
    if (status == STATUS_SCRATCH_LOST)
        return FAIL("%s; check that disk and run the command again", error_message());
    return status == STATUS_OK ? findings_summarise(findings) : status;
}

int gradcheck_job(struct engine *engine)
{
    size_t end = 0;
    TRY(find_end(engine, &end));
    TRY(fill_batch(engine));
    struct findings findings;
    int status = findings_open(&findings, &engine->job->settings);
    if (status == STATUS_OK)
        status = engine->precision.backward ? rounding_check(engine, &findings)
                                            : check_by_differences(engine, &findings, end);
    status = findings_close(&findings, status);
    /* The stage has not failed if the gradient has: the script looks for this file. */
    AUTO_FREE char *agreed = run_path(engine->job->folder, RUN_AGREED);
    return status == STATUS_OK && !findings.failed ? file_publish(agreed, "", 0) : status;
}
