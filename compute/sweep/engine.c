#include "compute/sweep/engine.h"

#include "compute/model/attention/block.h"
#include "proto/util/alloc.h"
#include "proto/util/clock.h"

int layout_check(const struct job_layout *layout)
{
    if (!layout->chunk_tokens || !layout->head_tokens || !layout->threads || !layout->longest ||
        !layout->attention_tokens || layout->sweep_tokens < layout->trained_tokens)
        return REFUSE("the layout in run.json is not valid; restore the file, or start a new run");
    return STATUS_OK;
}

/* A shared beginning is a call of its own, and where layers have states it leaves one in scratch.
   It must save as much as those cost, but a pair's prompt is always worth the call. */
struct cutting layout_cutting(const struct job_layout *layout, const struct shape *shape,
                              bool is_traced)
{
    enum { CALL_TOKENS = 64 };
    const size_t stream_bytes = 2 * shape->hidden * sizeof(uint16_t);
    const size_t least =
        size_max(layout->has_pairs ? 1 : size_min(CALL_TOKENS, layout->attention_tokens),
                 attention_state_floats(shape) * sizeof(float) / stream_bytes);
    return (struct cutting){layout->attention_tokens, layout->shares ? least : 0,
                            layout->trims && !is_traced};
}

void engine_cut_batch(struct engine *engine)
{
    pieces_free(&engine->pieces);
    pieces_cut(&engine->pieces, &engine->batch,
               layout_cutting(&engine->layout, &engine->shape, engine->resume_point.is_traced));
}

static int open_scratch(struct engine *engine)
{
    /* A step that is small beside memory is better left in the page cache. */
    static const size_t CACHED_BYTES = 256 << 20;
    const struct job *job = engine->job;
    TRY(scratch_open(&engine->scratch, job->scratch,
                     run_part_name(engine->fills_cache ? SCRATCH_FILL : SCRATCH_SWEEP)));
    engine->scratch.bf16_activations = text_equal(job->layout.activations, "bf16");
    if (job->layout.scratch_bytes > CACHED_BYTES)
        engine->scratch.lookahead_rows = engine->layout.attention_tokens;
    TRY(scratch_open(&engine->outcomes, job->scratch, run_part_name(SCRATCH_OUTCOMES)));
    cache_open(&engine->cache, &job->layout.cache, &job->shape, engine->scratch.bf16_activations);
    engine->cache.files.lookahead_rows = engine->scratch.lookahead_rows;
    if (job_trains(job) && job_has_loss(job, loss_has_reference))
        TRY(references_open(&engine->references, job));
    return layout_has_pasts(&engine->layout)
               ? scratch_open(&engine->recall, job->scratch, run_part_name(SCRATCH_RECALL))
               : STATUS_OK;
}

/* The device passed its test as the job was prepared, so its absence now is no bad input. Another
   device in its place would give other bits. */
static int reach_backend(const struct job *job, const struct backend **backend)
{
    if (backend_open(job, backend) != STATUS_OK)
        return FAIL(DEVICE_IS_AWAY ": %s", error_message());
    const char *planned = job->device.name, *found = (*backend)->usage().device;
    if (planned && found && !text_equal(found, planned))
        return FAIL(DEVICE_IS_AWAY ": OpenCL now offers %s in place of %s; bring that back, or "
                                   "run the command again to go on with this one",
                    found, planned);
    return STATUS_OK;
}

static int engine_open(struct engine *engine, struct stage *stage)
{
    const struct job *job = &stage->job;
    *engine = (struct engine){.stage = stage,
                              .job = job,
                              .shape = job->shape,
                              .layout = job->layout,
                              .lowest_layer = job_lowest_adapted_layer(job),
                              .fills_cache = job_fills_cache(job)};
    engine->meter.clock = clock_now();
    TRY(layout_check(&engine->layout));

    enum isa isa = ISA_PORTABLE;
    TRY(isa_choose(job->settings.isa, &isa));
    engine->precision =
        precision_named(job->layout.precision, isa, backend_wants_device(&job->settings));
    kernels_start(isa, engine->layout.threads);
    TRY(reach_backend(job, &engine->backend));

    const size_t tokens = engine->layout.sweep_tokens, route_width = 2 * job->shape.top_k;
    engine->routes = rows_of(allocate(tokens * route_width, sizeof(float)), tokens, route_width);
    engine->norms = allocate(tokens, sizeof *engine->norms);
    engine->usage = allocate(job->shape.layers, job->shape.experts);
    TRY(workspace_open(&engine->workspace, engine->layout.workspace_bytes));
    TRY(open_scratch(engine));
    TRY(arena_map(&stage->arena, false));
    TRY(stage_connect(stage, "reader", &engine->reader));
    TRY(supply_open(&engine->supply, stage, engine->backend));
    /* A job with no sweep could otherwise dismiss the stages that prefetch has yet to reach. */
    TRY(bus_ask(&engine->supply.prefetch, SIGNAL(FLUSH, flush), BODY(DONE), NULL));
    return exchange_open(&engine->exchange, stage);
}

static int engine_finish(struct engine *engine)
{
    struct bus *tracer = &engine->stage->tracer;
    TRY(supply_plan(&engine->supply, &(struct unit_list){0}, NULL));
    TRY(bus_ask(&engine->exchange.optim, SIGNAL(FINISH, finish), BODY(DONE), NULL));
    TRY(bus_ask(&engine->reader, SIGNAL(FINISH, finish), BODY(DONE), NULL));
    TRY(bus_send(tracer, EVENT(ENDED, .ended = &(Lazylora__Ended)LAZYLORA__ENDED__INIT)));
    return bus_ask(tracer, SIGNAL(FINISH, finish), BODY(DONE), NULL);
}

static void engine_close(struct engine *engine)
{
    engine->backend->close();
    kernels_stop();
    exchange_close(&engine->exchange);
    supply_close(&engine->supply);
    bus_close(&engine->reader);
    scratch_close(&engine->scratch);
    scratch_close(&engine->recall);
    scratch_close(&engine->outcomes);
    cache_close(&engine->cache);
    references_close(&engine->references);
    workspace_close(&engine->workspace);
    batch_free(&engine->batch);
    pieces_free(&engine->pieces);
    free(engine->routes.data);
    free(engine->norms);
    free(engine->usage);
}

int engine_serve(struct stage *stage, int (*job)(struct engine *engine))
{
    struct engine engine;
    TRY(engine_open(&engine, stage));
    TRY(job(&engine));
    TRY(engine_finish(&engine));
    engine_close(&engine);
    return STATUS_OK;
}

struct block_context engine_block(const struct engine *engine, size_t layer,
                                  const struct held_unit *holding, struct rows narrow, size_t first)
{
    return (struct block_context){
        .shape = &engine->shape,
        .layer = layer,
        .backend = engine->backend,
        .weights = &holding->weights,
        .rounding = engine->rounding,
        .adapters = engine->exchange.views,
        .row_adapters = engine->pieces.adapters + first,
        .narrow = narrow,
        .absent_experts = engine->absent_experts,
        .row_prunings = engine->pieces.prunings + first,
    };
}

bool engine_next_chunk(const struct engine *engine, size_t end, size_t most, struct chunk *chunk)
{
    chunk->first += chunk->count;
    if (chunk->first >= end)
        return false;
    const size_t trained = engine->pieces.trained_tokens;
    const size_t left = (chunk->first < trained ? size_min(trained, end) : end) - chunk->first;
    chunk->count = even_piece(left, most);
    return true;
}

bool engine_next_fed(const struct engine *engine, size_t layer, struct chunk chunk,
                     struct chunk *part)
{
    const bool *fed = engine_feeds(engine, layer);
    size_t first = part->first + part->count;
    while (fed && first < chunk.count && !fed[chunk.first + first])
        first++;
    size_t end = first;
    while (end < chunk.count && (!fed || fed[chunk.first + end]))
        end++;
    *part = (struct chunk){first, end - first};
    return part->count > 0;
}
