/* Every path in a run, or in another job's folder. The caller frees each. */
#pragma once

#include <stddef.h>

enum run_part {
    /* At the top: training writes, replaces or removes each of these. */
    RUN_RECORD,      /* run.json */
    RUN_ADAPTER,     /* adapter/; this and the next two are in each adapter's home */
    RUN_BEST,        /* best/ */
    RUN_METRICS,     /* metrics.jsonl */
    RUN_HELD_OUT,    /* eval.jsonl */
    RUN_CACHE,       /* cache/ */
    RUN_CHECKPOINTS, /* checkpoints/ */
    RUN_DATA,        /* data/ */
    RUN_DRAFT,       /* draft/ */
    RUN_FINISHED,    /* finished */
    RUN_EVALUATIONS, /* evaluations/ */
    RUN_LOCK,        /* lock */
    RUN_LOGS,        /* logs/ */
    RUN_SCRATCH,     /* scratch/ */
    RUN_STATUS,      /* status.json */
    RUN_SOCKETS,     /* sockets, a file that names their folder */
    RUN_SPOOL,       /* routing.spool */
    RUN_TRACES,      /* traces/ */
    RUN_TENSORBOARD, /* tensorboard/ */
    RUN_VARIANTS,    /* variants/ */
    RUN_TOP_PART_COUNT,

    RUN_RANKS = RUN_TOP_PART_COUNT, /* ranks/ */
    RUN_CONFIG,                     /* config.yaml, unless a user has one there */
    RUN_BEST_RECORD,                /* best/best.json */
    RUN_TEXTS,                      /* data/0.texts */
    RUN_PROTOCOL_TOKENS,            /* data/protocol.tokens */
    RUN_MODEL_SUMS,                 /* data/model.sums */
    RUN_FAILURE,                    /* logs/failure.txt: why the last start ended */
    RUN_FAILURES,                   /* logs/failures.log */
    RUN_STOPPED,                    /* logs/stopped, left by a clean stop */
    RUN_STOP_WANTED,                /* logs/stop-wanted, left by `lazylora stop` */
    RUN_STALLED,                    /* logs/stalled: --patience has ended the run */
    RUN_NOTIFY_LOG,                 /* logs/notify.log */
    RUN_GRADIENTS_LOG,              /* logs/gradients.jsonl */
    RUN_TIMELINE_LOG,               /* logs/timeline.jsonl */
    RUN_NOTICES_LOG,                /* logs/notices.jsonl */
    RUN_FILL_LOG,                   /* logs/fill.jsonl: the timeline of filling the cache */

    /* What compute leaves for the script of another job. */
    RUN_MEASURES,     /* measures.json */
    RUN_BENCH_RESULT, /* bench.json */
    RUN_AGREED,       /* agreed */

    /* In the job's scratch folder, wherever that is. */
    SCRATCH_SWEEP,
    SCRATCH_FILL,
    SCRATCH_GRADIENTS,
    SCRATCH_OWN_GRADIENTS, /* own/: this rank's, before they are summed */
    SCRATCH_RECALL,
    SCRATCH_REFERENCE,
    SCRATCH_OUTCOMES,
    SCRATCH_EXACT_GRADIENT,
};

/* Relative to the folder, such as "logs/stopped". Static text. */
const char *run_part_name(enum run_part part);
char *run_path(const char *folder, enum run_part part);
/* A file in a part that is a folder. */
char *run_file_path(const char *folder, enum run_part part, const char *name);

#define RUN_STEP_PREFIX "step-"
char *run_checkpoint_path(const char *run, size_t step);      /* checkpoints/step-000012 */
char *run_trace_path(const char *run, size_t step);           /* traces/step-000012 */
char *run_dataset_path(const char *folder, size_t index);     /* data/0.tokens */
char *run_gradient_path(const char *scratch, size_t adapter); /* gradients/0 */
/* Where an adapter's metrics, adapter/ and best/ are: variants/NAME, or with NULL the run. */
char *run_variant_path(const char *run, const char *name);
/* Where a rank keeps its copy of the run: ranks/N, or for rank 0 the run. */
char *run_rank_path(const char *run, size_t rank);
