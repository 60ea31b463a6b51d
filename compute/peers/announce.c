#include "compute/peers/announce.h"

#include "compute/model/ffn/router.h"
#include "proto/formats/tokens.h"
#include "proto/util/alloc.h"

enum { EVENT_TOKENS = 2048 };

int announce_start(struct stage *stage, size_t steps_done, size_t steps)
{
    Lazylora__Started started = LAZYLORA__STARTED__INIT;
    started.steps_done = (uint32_t)steps_done;
    started.steps = (uint32_t)steps;
    return bus_send(&stage->tracer, EVENT(STARTED, .started = &started));
}

static bool is_held_out(const struct stage *stage, const struct batch *batch, size_t sequence)
{
    return job_dataset_or_blank(&stage->job, batch->sequences[sequence].dataset).purpose ==
           PURPOSE_HELD_OUT;
}

int announce_sweep(struct stage *stage, size_t step, const struct batch *batch,
                   const struct pieces *pieces, bool resumed)
{
    AUTO_FREE uint32_t *lengths = allocate(batch->count, sizeof *lengths);
    AUTO_FREE uint64_t *rows = allocate(batch->count, sizeof *rows);
    AUTO_FREE int32_t *adapters = allocate(batch->count, sizeof *adapters);
    AUTO_FREE uint32_t *ids = allocate(batch->tokens, sizeof *ids);
    AUTO_FREE protobuf_c_boolean *held_out = allocate(batch->count, sizeof *held_out),
                                 *labelled = allocate(batch->tokens, sizeof *labelled);
    Lazylora__Sweep sweep = LAZYLORA__SWEEP__INIT;
    for (size_t i = 0; i < batch->count; i++) {
        const size_t first = batch->sequences[i].first, end = first + batch->sequences[i].count;
        for (size_t token = first; token < end && pieces->places[token] != UNPLACED; token++) {
            labelled[sweep.n_token_ids] =
                token > first && batch->targets[token - 1] != LABEL_MASKED;
            ids[sweep.n_token_ids++] = batch->ids[token];
            lengths[i]++;
        }
        held_out[i] = is_held_out(stage, batch, i);
        rows[i] = batch->sequences[i].row;
        adapters[i] = batch->sequences[i].adapter;
        if (adapters[i] > 0)
            adapters[i] %= (int32_t)stage->job.adapter_count;
        sweep.probe_sequences += batch->sequences[i].is_probe;
    }
    sweep.step = (uint32_t)step;
    sweep.n_lengths = sweep.n_rows = sweep.n_adapters = sweep.n_held_out = batch->count;
    sweep.held_out = held_out;
    sweep.n_labelled = sweep.n_token_ids;
    sweep.labelled = labelled;
    sweep.lengths = lengths;
    sweep.rows = rows;
    sweep.adapters = adapters;
    sweep.trained_sequences = (uint32_t)batch->trained_count;
    sweep.token_ids = ids;
    sweep.resumed = resumed;
    return bus_send(&stage->tracer, EVENT(SWEEP, .sweep = &sweep));
}

int announce_routing(struct stage *stage, size_t step, size_t layer, const struct batch *batch,
                     const struct pieces *pieces, struct rows routes, const float *norms)
{
    const struct shape *shape = &stage->job.shape;
    const size_t top_k = shape_has_experts(shape, layer) ? shape->top_k : 0;
    const size_t most = size_min(EVENT_TOKENS, batch->tokens);
    AUTO_FREE uint32_t *experts = allocate(most * top_k, sizeof *experts);
    AUTO_FREE float *weights = allocate(most * top_k, sizeof *weights),
                    *own_norms = allocate(most, sizeof *own_norms);
    AUTO_FREE protobuf_c_boolean *held_out = allocate(most, sizeof *held_out);
    Lazylora__Routing routing = LAZYLORA__ROUTING__INIT;
    routing.step = (uint32_t)step;
    routing.layer = (uint32_t)layer;
    routing.top_k = (uint32_t)top_k;
    routing.experts = experts;
    routing.weights = weights;
    routing.norms = own_norms;
    routing.held_out = held_out;
    for (size_t token = 0, count = 0, sequence = 0; token < batch->tokens; token++) {
        sequence += token == batch->sequences[sequence].first + batch->sequences[sequence].count;
        held_out[count] = is_held_out(stage, batch, sequence);
        const uint32_t place = pieces->places[token];
        if (place != UNPLACED && top_k)
            routes_unpack(shape, rows_range(routes, place, 1), experts + count * top_k,
                          weights + count * top_k);
        if (place != UNPLACED)
            own_norms[count++] = norms[place];
        if (!count || (count < most && token + 1 < batch->tokens))
            continue;
        routing.n_experts = routing.n_weights = count * top_k;
        routing.n_norms = routing.n_held_out = count;
        TRY(bus_send(&stage->tracer, EVENT(ROUTING, .routing = &routing)));
        routing.first_token += (uint32_t)count;
        count = 0;
    }
    return STATUS_OK;
}

int announce_flush(struct stage *stage)
{
    return bus_ask(&stage->tracer, SIGNAL(FLUSH, flush), BODY(DONE), NULL);
}
