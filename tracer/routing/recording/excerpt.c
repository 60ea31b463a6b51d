#include "tracer/routing/recording/excerpt.h"

#include "proto/model/units.h"
#include "tracer/routing/format/manifest.h"
#include "tracer/routing/format/writer.h"

#include <math.h>

struct excerpt excerpt_allocate(size_t rows, size_t tokens)
{
    return (struct excerpt){allocate(rows, sizeof(struct excerpt_row)), rows, tokens,
                            allocate(tokens, sizeof(uint32_t)), allocate(tokens, sizeof(float))};
}

void excerpt_free(struct excerpt *excerpt)
{
    free(excerpt->rows);
    free(excerpt->ids);
    free(excerpt->trained);
}

struct transfer {
    const struct excerpt *excerpt;
    const struct routing_spool *spool;
    json_t *manifest;
    struct trace_writer writer;
    struct spool_seal costs[LAYER_LIMIT + 1]; /* of each layer and the head, over its sweeps */
};

/* As JSON, a corpus's norms would be many times the rest of its manifest. */
static bool lists_norms(const struct transfer *self)
{
    return !self->spool->holds_job || self->excerpt->row_count == 1;
}

static int add_sweep(struct transfer *self, size_t step)
{
    const size_t layers = self->spool->shape->layers;
    for (size_t layer = 0; layer <= layers; layer++) {
        struct spool_seal seal, *sum = &self->costs[layer];
        TRY(spool_read_seal(self->spool, step, layer, &seal));
        if (seal.format) {
            sum->tokens += seal.tokens;
            sum->seconds += seal.seconds;
            sum->bytes_read += seal.bytes_read;
        } else if (layer < layers) {
            return FAIL("compute did not send all the routing of layer %zu", layer);
        }
    }
    return STATUS_OK;
}

static int add_costs(struct transfer *self)
{
    const struct excerpt *excerpt = self->excerpt;
    size_t row = 0, end = 0;
    for (size_t step = self->spool->holds_job ? 1 : self->spool->step; row < excerpt->row_count;
         step++) {
        struct spool_seal seal;
        TRY(spool_read_seal(self->spool, step, 0, &seal));
        if (!seal.format)
            return FAIL("compute did not send all the routing of sweep %zu", step);
        end += seal.tokens;
        if (excerpt->rows[row].place < end)
            TRY(add_sweep(self, step));
        while (row < excerpt->row_count && excerpt->rows[row].place < end)
            row++;
    }
    return STATUS_OK;
}

static double to_milliseconds(double seconds)
{
    return round(seconds * 1000) / 1000;
}

static void describe_whole(const struct transfer *self)
{
    const struct excerpt *excerpt = self->excerpt;
    json_t *ids = json_array(), *lengths = json_array();
    for (size_t token = 0; token < excerpt->tokens; token++)
        json_array_append_new(ids, json_integer(excerpt->ids[token]));
    for (size_t row = 0; row < excerpt->row_count; row++)
        json_array_append_new(lengths, json_integer((json_int_t)excerpt->rows[row].length));
    json_object_update_new(self->manifest,
                           json_pack("{s:o, s:o}", "ids", ids, "sequence_lengths", lengths));
    struct spool_seal total = {0};
    for (size_t layer = 0; layer <= self->spool->shape->layers; layer++) {
        total.seconds += self->costs[layer].seconds;
        total.bytes_read += self->costs[layer].bytes_read;
    }
    field_set_size(self->manifest, "sweep_tokens", self->costs->tokens);
    field_set_real(self->manifest, "total_seconds", to_milliseconds(total.seconds));
    field_set_size(self->manifest, "bytes_read", total.bytes_read);
}

static void describe_layer(const struct transfer *self, const struct routing_record *record)
{
    const struct shape *shape = self->spool->shape;
    const enum attention_kind attention = shape->attention[record->layer];
    json_t *entry = manifest_add_layer(self->manifest, record);
    field_set_real(entry, "seconds", to_milliseconds(self->costs[record->layer].seconds));
    field_set_size(entry, "bytes_read", self->costs[record->layer].bytes_read);
    json_object_set_new(entry, "is_kda",
                        json_boolean(attention == ATTENTION_KDA || attention == ATTENTION_DELTA));
    field_set_size(self->manifest, "expert_bytes", expert_stored_bytes(shape, record->layer));
}

static int write_layer(struct transfer *self, struct routing_record *record, float *norms)
{
    const struct excerpt *excerpt = self->excerpt;
    for (size_t row = 0, first = 0; row < excerpt->row_count;
         first += excerpt->rows[row++].length) {
        const size_t at = first * record->top_k;
        struct routing_record part = {record->layer, excerpt->rows[row].length, record->top_k,
                                      record->ids + at, record->weights + at};
        TRY(spool_read(self->spool, excerpt->rows[row].place, &part, norms + first));
    }
    AUTO_FREE char *name = text_printf("norms.%zu", record->layer);
    TRY(lists_norms(self)
            ? trace_writer_add_norms(&self->writer, record->layer, norms, record->tokens)
            : trace_writer_put(&self->writer, name, norms));
    if (!shape_has_experts(self->spool->shape, record->layer))
        return STATUS_OK;
    describe_layer(self, record);
    return trace_writer_add(&self->writer, record);
}

static int write_losses(struct transfer *self)
{
    const struct excerpt *excerpt = self->excerpt;
    AUTO_FREE float *losses = allocate(excerpt->tokens, sizeof *losses);
    double loss = 0, correct = 0, labels = 0;
    for (size_t row = 0, token = 0; row < excerpt->row_count; row++) {
        const struct excerpt_row *at = &excerpt->rows[row];
        float top1 = 0;
        TRY(spool_read_losses(self->spool, at->place, at->length, losses + token, &top1));
        double own_labels = 0;
        for (const size_t end = token + at->length; token < end; token++) {
            loss += losses[token];
            own_labels += excerpt->trained[token];
            losses[token] = excerpt->trained[token] > 0 ? losses[token] : NAN;
        }
        labels += own_labels;
        correct += round(top1 * own_labels);
    }
    if (labels > 0) {
        field_set_real(self->manifest, "loss", loss / labels);
        field_set_real(self->manifest, "perplexity", exp(loss / labels));
        field_set_real(self->manifest, "top1_acc", correct / labels);
        field_set_real(self->manifest, "loss_seconds",
                       to_milliseconds(self->costs[self->spool->shape->layers].seconds));
    }
    return trace_writer_put(&self->writer, "loss", losses);
}

static int write_files(struct transfer *self)
{
    const struct shape *shape = self->spool->shape;
    const size_t tokens = self->excerpt->tokens;
    for (size_t layer = 0; layer < shape->layers && !lists_norms(self); layer++) {
        AUTO_FREE char *name = text_printf("norms.%zu", layer);
        trace_writer_declare(&self->writer, name, tokens);
    }
    if (self->spool->holds_job)
        trace_writer_declare(&self->writer, "loss", tokens);
    trace_writer_declare(&self->writer, "trained", tokens);
    TRY(trace_writer_put(&self->writer, "trained", self->excerpt->trained));
    if (self->spool->holds_job)
        TRY(write_losses(self));
    AUTO_RECORD struct routing_record record = record_allocate(0, tokens, shape->top_k);
    AUTO_FREE float *norms = allocate(tokens, sizeof *norms);
    for (; record.layer < shape->layers; record.layer++)
        TRY(write_layer(self, &record, norms));
    return STATUS_OK;
}

int excerpt_write(const struct excerpt *excerpt, const struct routing_spool *spool,
                  const char *folder, json_t *manifest)
{
    struct transfer self = {excerpt, spool, .manifest = manifest};
    TRY(add_costs(&self));
    describe_whole(&self);
    int status = trace_writer_open(&self.writer, folder);
    if (status == STATUS_OK)
        status = write_files(&self);
    return trace_writer_finish(&self.writer, status, manifest);
}
