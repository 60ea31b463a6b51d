/* One sweep over a whole file, with everything that another engine could be compared on. */
#include "compute/jobs/jobs.h"
#include "compute/model/ffn/router.h"
#include "compute/peers/announce.h"
#include "compute/peers/intake.h"
#include "compute/sweep/aids.h"
#include "compute/sweep/sweep.h"
#include "proto/formats/safetensors.h"
#include "proto/formats/versions.h"
#include "proto/util/alloc.h"

enum { COPY_ROWS = 64 };

struct dump_writer {
    struct engine *engine;
    struct staged_file file;
    struct tensor_table table;
    /* Indices in the table. A layer's hidden state is followed by its routing, and its
       adapter's factors lie in role order. */
    size_t loss, token_loss, hidden[LAYER_LIMIT], factors[LAYER_LIMIT];
};

static size_t declare(struct dump_writer *self, char *name, enum dtype dtype, size_t axis_count,
                      const size_t *axes)
{
    const size_t index = tensor_table_add(&self->table, name, dtype, axis_count, axes);
    free(name);
    return index;
}

static void declare_factors(struct dump_writer *self, const struct adapter_spec *spec, size_t layer)
{
    const struct shape *shape = &self->engine->shape;
    self->factors[layer] = self->table.count;
    for (enum role role = 0; role < ROLE_COUNT; role++) {
        if (!adapter_targets(spec, layer, role))
            continue;
        AUTO_FREE char *module = module_name(shape, layer, role);
        const struct extent extent = role_extent(shape, layer, role);
        const size_t axes[2][3] = {{spec->groups, spec->rank, extent.columns},
                                   {spec->groups, extent.rows, spec->rank}};
        const size_t skipped = !role_is_expert(role);
        for (int factor = 0; factor < 2; factor++)
            declare(self,
                    text_printf("grad.base_model.model.%s.lora_%c.weight", module, 'A' + factor),
                    DTYPE_F32, 3 - skipped, axes[factor] + skipped);
    }
}

static void declare_all(struct dump_writer *self)
{
    const struct engine *engine = self->engine;
    const size_t tokens = engine->batch.tokens, picks[] = {tokens, engine->shape.top_k};
    self->table.metadata =
        json_pack("{s:s, s:o}", "format", "pt", "lazylora_dump", json_sprintf("%d", DUMP_FORMAT));
    self->loss = tensor_table_add(&self->table, "loss", DTYPE_F32, 1, (size_t[]){1});
    self->token_loss = tensor_table_add(&self->table, "token_loss", DTYPE_F32, 1, &tokens);
    for (size_t layer = 0; layer < engine->shape.layers; layer++) {
        self->hidden[layer] = declare(self, text_printf("hidden.%zu", layer), DTYPE_F32, 2,
                                      (size_t[]){tokens, engine->shape.hidden});
        if (shape_has_experts(&engine->shape, layer)) {
            declare(self, text_printf("routing.%zu.ids", layer), DTYPE_I32, 2, picks);
            declare(self, text_printf("routing.%zu.weights", layer), DTYPE_F32, 2, picks);
        }
        if (engine->job->adapter_count)
            declare_factors(self, &engine->job->adapters[0].spec, layer);
    }
}

/* Every value in a dump has four bytes. */
static int put(const struct dump_writer *self, size_t tensor, size_t first, const void *values,
               size_t count)
{
    return file_write_at(self->file.fd, values, 4 * count,
                         self->table.entries[tensor].offset + 4 * first, self->file.path);
}

static int put_routing(const struct dump_writer *self, size_t layer)
{
    const struct engine *engine = self->engine;
    const size_t count = engine->batch.tokens * engine->shape.top_k;
    AUTO_FREE uint32_t *ids = allocate(count, sizeof *ids);
    AUTO_FREE float *weights = allocate(count, sizeof *weights);
    for (size_t token = 0, at = 0; token < engine->batch.tokens; token++, at += engine->shape.top_k)
        routes_unpack(&engine->shape, rows_range(engine->routes, engine->pieces.places[token], 1),
                      ids + at, weights + at);
    TRY(put(self, self->hidden[layer] + 1, 0, ids, count));
    return put(self, self->hidden[layer] + 2, 0, weights, count);
}

static int put_layer(void *context, size_t layer)
{
    const struct dump_writer *self = context;
    struct engine *engine = self->engine;
    const size_t width = engine->shape.hidden;
    AUTO_FREE float *values = allocate(COPY_ROWS * width, sizeof *values);
    for (size_t first = 0, count = 0; first < engine->batch.tokens; first += count) {
        count =
            pieces_run(&engine->pieces, first, size_min(COPY_ROWS, engine->batch.tokens - first));
        TRY(scratch_read(&engine->scratch, SHEET_STREAM, 2 * layer + 2,
                         engine->pieces.places[first], rows_of(values, count, width)));
        TRY(put(self, self->hidden[layer], first * width, values, count * width));
    }
    return shape_has_experts(&engine->shape, layer) ? put_routing(self, layer) : STATUS_OK;
}

static int put_gradient(void *context, size_t adapter, size_t layer, size_t part, float *values)
{
    const struct dump_writer *self = context;
    const struct adapter_spec *spec = &self->engine->job->adapters[adapter].spec;
    size_t tensor = self->factors[layer];
    for (enum role role = 0; role < ROLE_COUNT; role++) {
        for (int factor = 0; factor < 2 && adapter_targets(spec, layer, role); factor++, tensor++) {
            if (role_is_expert(role) != (part > 0))
                continue;
            const size_t count =
                tensor_values(&self->table.entries[tensor]) / (part ? spec->groups : 1);
            TRY(put(self, tensor, part ? (part - 1) * count : 0, values, count));
            values += count;
        }
    }
    return STATUS_OK;
}

static int put_losses(const struct dump_writer *self)
{
    const struct batch *batch = &self->engine->batch;
    /* A loss stands at its label, one after the token that predicts it. */
    TRY(put(self, self->token_loss, 1, batch->losses, batch->tokens - 1));
    struct tally tally = {0};
    for (size_t i = 0; i < batch->count && !batch->sequences[i].is_aid; i++)
        tally_add(&tally, &batch->sequences[i]);
    return put(self, self->loss, 0, &(float){(float)tally_loss(&tally)}, 1);
}

static int fill(struct dump_writer *self)
{
    struct engine *engine = self->engine;
    AUTO_MESSAGE message_t *rows = NULL;
    TRY(intake_request(&engine->reader, &engine->shape,
                       (struct row_request){.max_tokens = engine->layout.sweep_tokens}, &rows));
    intake_add_rows(&engine->batch, rows, sole_adapter(engine));
    if (engine->job->adapter_count)
        batch_train_all(&engine->batch);
    aids_add(engine, false);
    declare_all(self);
    TRY(safetensors_write_table(self->file.fd, self->file.path, &self->table));

    engine->after_forward = put_layer;
    engine->exchange.on_gradient = put_gradient;
    engine->context = engine->exchange.context = self;
    TRY(announce_start(engine->stage, 0, 1));
    TRY(sweep_once(engine, 1));
    return put_losses(self);
}

int dump_job(struct engine *engine)
{
    struct dump_writer self = {.engine = engine};
    TRY(staged_open(&self.file, engine->job->settings.out));
    const int status = staged_finish(&self.file, fill(&self));
    tensor_table_free(&self.table);
    return status;
}
