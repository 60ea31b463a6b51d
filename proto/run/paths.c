#include "proto/run/paths.h"

#include "proto/util/alloc.h"

static const char *const NAMES[] = {
    [RUN_RECORD] = "run.json",
    [RUN_ADAPTER] = "adapter",
    [RUN_BEST] = "best",
    [RUN_METRICS] = "metrics.jsonl",
    [RUN_HELD_OUT] = "eval.jsonl",
    [RUN_CACHE] = "cache",
    [RUN_CHECKPOINTS] = "checkpoints",
    [RUN_DATA] = "data",
    [RUN_DRAFT] = "draft",
    [RUN_FINISHED] = "finished",
    [RUN_EVALUATIONS] = "evaluations",
    [RUN_LOCK] = "lock",
    [RUN_LOGS] = "logs",
    [RUN_SCRATCH] = "scratch",
    [RUN_STATUS] = "status.json",
    [RUN_SOCKETS] = "sockets",
    [RUN_SPOOL] = "routing.spool",
    [RUN_TRACES] = "traces",
    [RUN_TENSORBOARD] = "tensorboard",
    [RUN_VARIANTS] = "variants",
    [RUN_RANKS] = "ranks",
    [RUN_CONFIG] = "config.yaml",
    [RUN_BEST_RECORD] = "best/best.json",
    [RUN_TEXTS] = "data/0.texts",
    [RUN_PROTOCOL_TOKENS] = "data/protocol.tokens",
    [RUN_MODEL_SUMS] = "data/model.sums",
    [RUN_FAILURE] = "logs/failure.txt",
    [RUN_FAILURES] = "logs/failures.log",
    [RUN_STOPPED] = "logs/stopped",
    [RUN_STOP_WANTED] = "logs/stop-wanted",
    [RUN_STALLED] = "logs/stalled",
    [RUN_NOTIFY_LOG] = "logs/notify.log",
    [RUN_GRADIENTS_LOG] = "logs/gradients.jsonl",
    [RUN_TIMELINE_LOG] = "logs/timeline.jsonl",
    [RUN_NOTICES_LOG] = "logs/notices.jsonl",
    [RUN_FILL_LOG] = "logs/fill.jsonl",
    [RUN_MEASURES] = "measures.json",
    [RUN_BENCH_RESULT] = "bench.json",
    [RUN_AGREED] = "agreed",
    [SCRATCH_SWEEP] = "sweep",
    [SCRATCH_FILL] = "fill",
    [SCRATCH_GRADIENTS] = "gradients",
    [SCRATCH_OWN_GRADIENTS] = "own",
    [SCRATCH_RECALL] = "recall",
    [SCRATCH_REFERENCE] = "reference",
    [SCRATCH_OUTCOMES] = "outcomes",
    [SCRATCH_EXACT_GRADIENT] = "exact-gradient",
};

const char *run_part_name(enum run_part part)
{
    return NAMES[part];
}

char *run_path(const char *folder, enum run_part part)
{
    return text_printf("%s/%s", folder, NAMES[part]);
}

char *run_file_path(const char *folder, enum run_part part, const char *name)
{
    return text_printf("%s/%s/%s", folder, NAMES[part], name);
}

char *run_checkpoint_path(const char *run, size_t step)
{
    return text_printf("%s/%s/" RUN_STEP_PREFIX "%06zu", run, NAMES[RUN_CHECKPOINTS], step);
}

char *run_trace_path(const char *run, size_t step)
{
    return text_printf("%s/%s/" RUN_STEP_PREFIX "%06zu", run, NAMES[RUN_TRACES], step);
}

char *run_dataset_path(const char *folder, size_t index)
{
    return text_printf("%s/%s/%zu.tokens", folder, NAMES[RUN_DATA], index);
}

char *run_gradient_path(const char *scratch, size_t adapter)
{
    return text_printf("%s/%s/%zu", scratch, NAMES[SCRATCH_GRADIENTS], adapter);
}

char *run_variant_path(const char *run, const char *name)
{
    return name ? text_printf("%s/%s/%s", run, NAMES[RUN_VARIANTS], name) : text_printf("%s", run);
}

char *run_rank_path(const char *run, size_t rank)
{
    return rank ? text_printf("%s/%s/%zu", run, NAMES[RUN_RANKS], rank) : text_printf("%s", run);
}
