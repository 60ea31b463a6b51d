/* The memory and the scratch that a layout takes. */
#include "compute/model/attention/block.h"
#include "compute/model/residual/mix.h"
#include "compute/peers/exchange.h"
#include "compute/plan/demand.h"
#include "compute/sweep/bank.h"
#include "compute/sweep/sweep.h"
#include "proto/cluster/ranks.h"
#include "proto/util/alloc.h"

#include <math.h>

/* Measured sizes of what is neither arena nor workspace, each with some slack. */
enum {
    PROGRAM_BYTES = 42000000, /* five programs, their libraries and the script */
    RELAY_BYTES = 25000000,   /* lazylora-mpi */
    RANK_BYTES = 3000000,     /* a rank's slice of the gradient, there and in optim */
    THREAD_BYTES = 1000000,   /* a stack and a scratch buffer */
    UNIT_BYTES = 400,         /* the reader's catalogue and prefetch's slots */
    TOKEN_BYTES = 512,        /* the batch, its routes and their events */
    ROW_BYTES = 12,           /* the schedule */
    MATRIX_BYTES = 28,        /* of optim, for each value of a matrix that it updates whole */
    SLICE_BUFFERS = 8,        /* of optim, none larger than a layer's adapter */
    FILES_PER_LAYER = 12,     /* in scratch at once */
    GRADCHECK_STREAMS = 6,    /* a probe, an output, a gradient and a variable on its line */
    READ_AHEAD_EXPERTS = 16,
};

static size_t of_layer(struct size_list sizes, size_t layer)
{
    return layer < sizes.count ? sizes.at[layer] : 0;
}

size_t workload_attention_bytes(const struct workload *work, size_t layer)
{
    return of_layer(work->job->model.unit_bytes.attention, layer);
}

size_t workload_feed_bytes(const struct workload *work, size_t layer)
{
    return of_layer(work->job->model.unit_bytes.feed, layer);
}

static size_t largest_factor_floats(const struct job *job)
{
    size_t floats = 0;
    for (size_t i = 0; i < job->adapter_count; i++)
        for (size_t layer = 0; layer < job->shape.layers; layer++)
            for (enum role role = 0; role < ROLE_COUNT; role++) {
                const struct adapter_spec *spec = &job->adapters[i].spec;
                const struct extent extent = role_extent(&job->shape, layer, role);
                if (adapter_targets(spec, layer, role))
                    floats = size_max(floats, spec->rank * size_max(extent.rows, extent.columns));
            }
    return floats;
}

/* Compute spreads the scales of FP8 into a float for each group of a row. */
static size_t spread_scale_bytes(const struct workload *work)
{
    size_t largest = 0;
    for (size_t layer = 0; shape_allows_fp8(&work->shape) && layer < work->shape.layers; layer++)
        largest = size_max(largest, size_max(workload_attention_bytes(work, layer),
                                             workload_feed_bytes(work, layer) +
                                                 work->job->model.unit_bytes.expert));
    return largest / FP8_GROUP * sizeof(float);
}

static size_t program_bytes(const struct workload *work, const struct job_layout *layout)
{
    const struct job *job = work->job;
    size_t bytes = PROGRAM_BYTES + THREAD_BYTES * layout->threads + UNIT_BYTES * job->units.count +
                   TOKEN_BYTES * layout->sweep_tokens;
    bytes += work->device_host_bytes + spread_scale_bytes(work);
    bytes += ranks_count() > 1 ? RELAY_BYTES + RANK_BYTES * ranks_count() : 0;
    /* Panels are touched only as far as a product's operands reach. */
    bytes += size_min(product_memory_bytes(layout->threads), 2 * layout->workspace_bytes);
    bytes += size_min(SLICE_BUFFERS * exchange_bytes(job, layout), 32000000);
    bytes += layout_measures_steps(layout) ? MATRIX_BYTES * largest_factor_floats(job) : 0;
    for (size_t i = 0; i < job->dataset_count; i++)
        bytes += job->datasets[i].rows *
                 (ROW_BYTES + (loss_has_reference(loss_named(job->datasets[i].loss))
                                   ? REFERENCE_MEMORY_BYTES * job->adapter_count
                                   : 0));
    if (job->kind == JOB_GRADCHECK)
        bytes += 2 * exchange_bytes(job, layout) + layout->sweep_tokens * sizeof(float) *
                                                       (GRADCHECK_STREAMS * work->shape.hidden +
                                                        work->shape.layers * work->shape.top_k);
    if (layout->state_sequences)
        bytes += (work->generated_sequences + 4) * work->shape.vocabulary * sizeof(float);
    return bytes;
}

struct memory_bill demand_memory(const struct workload *work, const struct job_layout *layout)
{
    /* A held unit may lie in the middle of the pool, and one side must still fit what passes by. */
    const size_t expert = work->job->model.unit_bytes.expert;
    size_t least = work->job->model.unit_bytes.final + 2 * work->job->model.unit_bytes.head;
    least = size_max(least, work->job->model.unit_bytes.embedding);
    size_t comfortable = least;
    for (size_t layer = 0; layer < work->shape.layers; layer++) {
        const size_t attention = workload_attention_bytes(work, layer),
                     feed = workload_feed_bytes(work, layer);
        const bool moe = shape_has_experts(&work->shape, layer);
        least = size_max(least, size_max(attention, feed + (moe ? 2 * expert : 0)));
        comfortable =
            size_max(comfortable, moe ? attention + feed + READ_AHEAD_EXPERTS * expert : 0);
    }
    const double files = (work->scratch_in_memory ? demand_scratch(work, layout).peak : 0) +
                         (work->run_in_memory ? demand_checkpoint_bytes(work) : 0);
    return (struct memory_bill){program_bytes(work, layout),
                                layout->workspace_bytes,
                                exchange_bytes(work->job, layout),
                                (size_t)files,
                                least,
                                size_max(least, comfortable)};
}

static void store(struct scratch_bill *bill, double *held, double bytes)
{
    bill->written += bytes;
    *held += bytes;
    bill->peak = fmax(bill->peak, *held);
}

/* What attention keeps of the layer when rows go in pieces: states for the backward, or keys while
   it runs. Rows that share save more than they add. */
static double past_bytes(const struct workload *work, const struct job_layout *layout, size_t layer,
                         bool states)
{
    const struct shape *shape = &work->shape;
    const struct attention_block *kind = attention_block_of(shape, layer);
    if (layout->state_sequences || layout->longest <= layout->attention_tokens ||
        states != (kind->state_floats != NULL))
        return 0;
    const size_t floats = states ? layout->sweep_tokens / layout->attention_tokens *
                                       (kind->state_floats(shape) + 2 * shape->kda_heads)
                                 : layout->sweep_tokens * (kind->key_floats(shape) + 2);
    return (double)(floats * sizeof(float));
}

static double stream_bytes(const struct workload *work, const struct job_layout *layout)
{
    return (double)(layout->sweep_tokens *
                    scratch_row_bytes(SHEET_STREAM, work->shape.hidden, work->bf16_activations));
}

/* What the layer's backward reads, beside the routes. */
static double activation_bytes(const struct workload *work, const struct job_layout *layout,
                               size_t layer)
{
    const size_t sum =
        scratch_row_bytes(SHEET_ROUTED_SUM, work->shape.latent, work->bf16_activations);
    return 2 * stream_bytes(work, layout) + past_bytes(work, layout, layer, true) +
           (shape_has_experts(&work->shape, layer) ? (double)(layout->sweep_tokens * sum) : 0);
}

/* Of those, what goes at once after the layer's first forward. */
static double dropped_bytes(const struct workload *work, const struct job_layout *layout,
                            size_t layer)
{
    const size_t kept = layout->kept_layers, above = work->shape.layers - layer;
    const bool is_adapted = layer >= work->lowest_layer;
    if (is_adapted && (!kept || above <= kept))
        return 0;
    const bool keeps_input = shape_pushes(&work->shape, layer) ||
                             (is_adapted && (above % kept == 0 || layer == work->lowest_layer));
    return activation_bytes(work, layout, layer) - (keeps_input ? stream_bytes(work, layout) : 0);
}

/* The stretch of layers below `end`. */
static void store_again(struct scratch_bill *bill, double *held, const struct workload *work,
                        const struct job_layout *layout, size_t end)
{
    for (size_t layer = end - size_min(layout->kept_layers, end - work->lowest_layer); layer < end;
         layer++)
        store(bill, held, dropped_bytes(work, layout, layer));
    store(bill, held, stream_bytes(work, layout));
    *held -= stream_bytes(work, layout);
}

/* Follows a sweep's files as sweep.c writes and retires them. */
struct scratch_bill demand_scratch(const struct workload *work, const struct job_layout *layout)
{
    const struct shape *shape = &work->shape;
    const double all = (double)layout->sweep_tokens, trained = (double)layout->trained_tokens;
    const double stream = stream_bytes(work, layout);
    const double routes = all * (double)scratch_row_bytes(SHEET_ROUTES, 2 * shape->top_k, false);
    const double gradient =
        trained * (double)scratch_row_bytes(SHEET_GRADIENT, shape->hidden, false);
    const size_t first_wanted = shape->block_size ? work->lowest_layer / shape->block_size + 1 : 0;
    struct scratch_bill bill = {0};
    double held = 0, waiting = 0, bank = 0, passing = 0;

    store(&bill, &held, stream);
    for (size_t layer = 0; layer < shape->layers; layer++) {
        const bool is_routed = shape_has_experts(shape, layer) && layer >= work->lowest_layer;
        store(&bill, &held, activation_bytes(work, layout, layer) + (is_routed ? routes : 0));
        held -= dropped_bytes(work, layout, layer);
        const struct attention_block *kind = attention_block_of(shape, layer);
        const size_t state = kind->state_floats
                                 ? STATE_SLOTS * (kind->state_floats(shape) + 2 * shape->kda_heads)
                                 : layout->longest * (kind->key_floats(shape) + 2);
        store(&bill, &held, (double)(work->generated_sequences * state * sizeof(float)));
        passing = fmax(passing, past_bytes(work, layout, layer, true) +
                                    2 * past_bytes(work, layout, layer, false));
    }
    for (size_t sublayer = 2 * shape->layers; layout->backward && sublayer > 2 * work->lowest_layer;
         sublayer--) {
        const size_t layer = sublayer / 2;
        const double mix =
            bank_size_at(shape, sublayer) > first_wanted ? trained / all * stream : 0;
        store(&bill, &held, gradient + mix);
        waiting += mix;
        if (sublayer % 2 && shape_pushes(shape, layer) &&
            layer / shape->block_size >= first_wanted) {
            const size_t entries = layer / shape->block_size + 1 - first_wanted;
            store(&bill, &held, (double)entries * gradient);
            held -= waiting + bank;
            waiting = 0;
            bank = (double)entries * gradient;
        }
        if (sublayer % 2 || layer == shape->layers)
            continue;
        held -= 2 * gradient + activation_bytes(work, layout, layer);
        if (layout->kept_layers && (shape->layers - layer) % layout->kept_layers == 0)
            store_again(&bill, &held, work, layout, layer);
    }
    bill.peak += passing;
    for (size_t i = 0; layout->backward && i < work->job->adapter_count; i++) {
        const double bytes = sizeof(float) * (double)adapter_total_floats(
                                                 &work->job->adapters[i].spec, &work->job->shape);
        const double copies = ranks_count() > 1 ? 2 : 1; /* the rank's own, and the sum */
        bill.peak += copies * bytes;
        bill.written += copies * bytes;
        if (layout->expert_tokens)
            bill.peak += (double)(work->job->adapters[i].spec.groups * sizeof(float) *
                                  (exchange_slice_floats(work->job, i, SLICE_EXPERTS) + 2));
    }
    /* Files take whole pages. */
    bill.peak += (double)(FILES_PER_LAYER * (shape->layers + 1) * PAGE_BYTES);
    return bill;
}

double demand_checkpoint_bytes(const struct workload *work)
{
    /* A checkpoint holds values and their state. Beside those kept there are the newest two and one
       being written; the published and the best adapter each have a copy being written too. */
    const struct job *job = work->job;
    const size_t steps = job->settings.steps;
    const size_t kept = size_min(job->settings.keep, steps ? steps : SIZE_MAX);
    const size_t checkpoints = job->settings.save_every > 1 ? kept + 3 : size_max(kept, 2) + 1;
    const size_t state = work->measures_steps ? MEASURED_STATE_FLOATS : ADAMW_STATE_FLOATS;
    double floats = 0;
    for (size_t i = 0; i < job->adapter_count; i++)
        floats += (double)adapter_total_floats(&job->adapters[i].spec, &job->shape);
    return floats * sizeof(float) *
           (double)((1 + state) * (checkpoints + job_keeps_start(job)) + 3);
}
