/* The sections of run.json, typed. A line in one of these lists is all that a new field needs.
   Texts, lists and JSON must outlive the job: intern them (proto/util/intern.h). */
#pragma once

#include "proto/formats/thinking_mode.h"
#include "proto/model/adapter_spec.h"
#include "proto/run/losses.h"
#include "proto/run/settings.h"

// clang-format off
#define JOB_MODEL_FIELDS(ALWAYS, IF_SET) \
    ALWAYS(const char *, fingerprint)      /* hexadecimal; it knows nothing of paths */ \
    ALWAYS(const char *, stamp)            /* of the shards, which the fingerprint only samples */ \
    ALWAYS(const char *, tokenizer_folder) \
    ALWAYS(struct size_list, eos_token_ids) \
    IF_SET(size_t, context_length)         /* the longest sequence that it was made for */ \
    ALWAYS(double, read_rate)              /* bytes a second, for experts */ \
    ALWAYS(double, dense_read_rate)        /* and for the other units */ \
    IF_SET(size_t, download_bytes)         /* only in a plan that was made without the weights */ \
    ALWAYS(size_t, bytes)                  /* room in the arena for all units */

#define JOB_UNIT_BYTES_FIELDS(ALWAYS, IF_SET) \
    ALWAYS(struct size_list, attention) /* by layer */ \
    ALWAYS(struct size_list, feed)      /* likewise */ \
    ALWAYS(size_t, expert)              /* the largest */ \
    ALWAYS(size_t, final) \
    ALWAYS(size_t, head) \
    ALWAYS(size_t, embedding)

#define JOB_ADAPTER_FIELDS(ALWAYS, IF_SET) \
    ALWAYS(const char *, name)        /* of the variant; NULL in a run without --variant */ \
    ALWAYS(struct text_list, data)    /* the variant's own */ \
    ALWAYS(const char *, source)      /* the folder that it is read from, if any */ \
    ALWAYS(const char *, fingerprint) /* of that */ \
    ALWAYS(json_t *, matches)         /* for the summary: each target, to how many modules it names */ \
    ALWAYS(json_t *, exports)         /* likewise: each format's size, or why it is refused */ \
    ALWAYS(double, lr) \
    IF_SET(bool, has_lr)              /* it was given */ \
    ALWAYS(double, weight_decay) \
    ALWAYS(double, clip) \
    ALWAYS(double, alpha) \
    IF_SET(double, beta) \
    ALWAYS(const char *, reference)   /* in eval: the adapter that its run began from, if any */ \
    ALWAYS(size_t, seed) \
    ALWAYS(size_t, dataset)           /* its index */ \
    ALWAYS(size_t, parameters) \
    ALWAYS(size_t, checkpoint_bytes) \
    ALWAYS(size_t, gradient_bytes) \
    IF_SET(size_t, steps)             /* a variant with less data may end before the run does */ \
    IF_SET(size_t, warmup)

#define JOB_DATASET_FIELDS(ALWAYS, IF_SET) \
    ALWAYS(struct text_list, paths) \
    ALWAYS(const char *, fingerprint) \
    ALWAYS(size_t, rows) \
    ALWAYS(size_t, tokens) \
    ALWAYS(size_t, label_tokens) \
    ALWAYS(size_t, label_bytes) \
    ALWAYS(size_t, shortest) \
    ALWAYS(size_t, median_length) \
    ALWAYS(size_t, p90_length) \
    ALWAYS(size_t, longest) \
    ALWAYS(size_t, duplicates) \
    ALWAYS(size_t, rows_cut) \
    ALWAYS(size_t, rows_dropped) \
    ALWAYS(size_t, rows_without_labels) \
    ALWAYS(size_t, rows_skipped) \
    ALWAYS(size_t, rows_unwanted) \
    ALWAYS(size_t, rows_empty) \
    ALWAYS(size_t, rows_with_surrogates) \
    IF_SET(size_t, rows_weighted) \
    IF_SET(bool, is_set_aside)        /* it is rows of the training data */ \
    /* Of preferences. A pair is two rows, but has one length. */ \
    ALWAYS(const char *, loss)        /* NULL for sft */ \
    IF_SET(size_t, pairs) \
    IF_SET(size_t, pairs_alike)       /* left out */ \
    IF_SET(size_t, bad_rows) \
    ALWAYS(bool, reached_max_tokens) \
    ALWAYS(struct optional_real, share_in_training) \
    /* For the summary of training data. */ \
    ALWAYS(const char *, skip_reasons) \
    ALWAYS(const char *, example) \
    ALWAYS(json_t *, metadata)        /* each field that is not trained, to a sample of it */ \
    /* Of generate's prompts. */ \
    ALWAYS(json_t *, prompts)         /* as they were given */ \
    ALWAYS(json_t *, references)      /* the answers that --data has */ \
    ALWAYS(struct size_list, end_token_ids) \
    IF_SET(bool, tokenizer)           /* whether the model has one */

#define JOB_LAYOUT_FIELDS(ALWAYS, IF_SET) \
    ALWAYS(const char *, precision)   /* never auto */ \
    ALWAYS(const char *, activations) \
    ALWAYS(size_t, batch_tokens)      /* of one adapter */ \
    ALWAYS(size_t, trained_tokens)    /* of all together */ \
    ALWAYS(size_t, sweep_tokens)      /* those and all that ride along */ \
    ALWAYS(size_t, longest)           /* sequence, with its past in generation */ \
    ALWAYS(size_t, chunk_tokens)      /* at once, where tokens are independent */ \
    ALWAYS(size_t, attention_tokens)  /* at once; longer sequences go in pieces */ \
    ALWAYS(size_t, head_tokens)       /* labelled tokens in one pass over the head */ \
    ALWAYS(size_t, head_rows) \
    ALWAYS(size_t, state_sequences)   /* generation: those whose state is in memory at once */ \
    ALWAYS(size_t, rank)              /* the largest */ \
    ALWAYS(size_t, threads) \
    ALWAYS(size_t, workspace_bytes) \
    ALWAYS(bool, backward) \
    ALWAYS(size_t, steps) \
    ALWAYS(size_t, warmup) \
    ALWAYS(size_t, exchange_bytes) \
    ALWAYS(size_t, pool_bytes) \
    ALWAYS(size_t, memory_bytes) \
    ALWAYS(size_t, scratch_bytes) \
    ALWAYS(double, seconds_per_step) \
    IF_SET(size_t, probe_tokens)      /* only if steps are measured: see recipe.h */ \
    IF_SET(size_t, expert_tokens)     /* in one pass of the experts, if that is not all */ \
    IF_SET(size_t, kept_layers)       /* in scratch at once, if that is not all */ \
    IF_SET(bool, shares)              /* sequences share their beginnings */ \
    IF_SET(bool, has_pairs)           /* which share even a short one */ \
    IF_SET(bool, trims)               /* what no label depends on is not computed */ \
    IF_SET(bool, pool_forgets)        /* released weights are read again, as in a benchmark */ \
    IF_SET(size_t, steps_done)        /* of a fill: the run's, whose rows it leaves out */

#define JOB_CACHE_FIELDS(ALWAYS, IF_SET) \
    ALWAYS(const char *, folder) /* NULL if there is no cache */ \
    ALWAYS(size_t, layer) \
    ALWAYS(bool, read_only)

#define JOB_DEVICE_FIELDS(ALWAYS, IF_SET) \
    ALWAYS(const char *, name) /* NULL on the processor */ \
    ALWAYS(bool, is_gpu) \
    ALWAYS(size_t, memory_bytes)

#define JOB_RANKS_FIELDS(ALWAYS, IF_SET) \
    ALWAYS(struct real_list, shares) /* each rank's fraction of the work; empty on one machine */ \
    ALWAYS(json_t *, layouts)        /* each rank's job_layout_to_json(), for one that loses its folder */ \
    ALWAYS(const char *, division)   /* a name that changes whenever these do */

#define PROTOCOL_TEXT_FIELDS(ALWAYS, IF_SET) \
    ALWAYS(const char *, name) \
    ALWAYS(const char *, path) \
    ALWAYS(const char *, sha256) \
    IF_SET(bool, needs_text) \
    ALWAYS(struct optional_real, share_in_training)

#define PROTOCOL_CRITERION_FIELDS(ALWAYS, IF_SET) \
    ALWAYS(const char *, name) \
    ALWAYS(const char *, metric) \
    ALWAYS(bool, secondary) \
    ALWAYS(const char *, rule) \
    ALWAYS(bool, percent) \
    ALWAYS(double, amount) \
    ALWAYS(struct optional_real, in_training_at_most) /* in per cent */ \
    ALWAYS(size_t, text)                              /* its index */
// clang-format on

struct job_unit_bytes {
    STRUCT_MEMBERS(JOB_UNIT_BYTES_FIELDS)
};

struct job_model {
    STRUCT_MEMBERS(JOB_MODEL_FIELDS)
    struct job_unit_bytes unit_bytes; /* room in the arena for one */
};

struct job_adapter {
    STRUCT_MEMBERS(JOB_ADAPTER_FIELDS)
    bool has_warmup; /* before the budget, only a variant that gave its own */
    struct thinking_mode serving;
    struct adapter_spec spec;
};

enum dataset_purpose { PURPOSE_TRAIN, PURPOSE_HELD_OUT, PURPOSE_INPUT };

struct job_dataset {
    enum dataset_purpose purpose;
    STRUCT_MEMBERS(JOB_DATASET_FIELDS)
    struct thinking_mode serving;
};

struct job_cache {
    STRUCT_MEMBERS(JOB_CACHE_FIELDS)
};

/* How the work is cut to fit the memory. A run keeps it, because the size of a chunk decides the
   order of some sums. */
struct job_layout {
    STRUCT_MEMBERS(JOB_LAYOUT_FIELDS)
    struct job_cache cache;
};

struct job_device {
    STRUCT_MEMBERS(JOB_DEVICE_FIELDS)
};

struct job_ranks {
    STRUCT_MEMBERS(JOB_RANKS_FIELDS)
};

struct protocol_text {
    STRUCT_MEMBERS(PROTOCOL_TEXT_FIELDS)
};

struct protocol_criterion {
    STRUCT_MEMBERS(PROTOCOL_CRITERION_FIELDS)
};

enum { PROTOCOL_CRITERION_LIMIT = 64 };

/* Criteria that were fixed before training (docs/evaluation.md). */
struct job_protocol {
    const char *path, *sha256; /* of the user's file; NULL if the job has no protocol */
    struct settings settings;  /* how the texts are read */
    size_t text_count, criterion_count;
    struct protocol_text texts[PROTOCOL_CRITERION_LIMIT];
    struct protocol_criterion criteria[PROTOCOL_CRITERION_LIMIT];
};

/* Each as run.json has it, which is also how --json prints it. The caller releases the object,
   which is NULL for a section that is blank. */
json_t *job_model_to_json(const struct job_model *model, const struct shape *shape);
json_t *job_adapter_to_json(const struct job_adapter *adapter, const struct shape *shape);
json_t *job_dataset_to_json(const struct job_dataset *dataset);
json_t *job_layout_to_json(const struct job_layout *layout);
json_t *job_device_to_json(const struct job_device *device);
json_t *job_ranks_to_json(const struct job_ranks *ranks);
json_t *job_protocol_to_json(const struct job_protocol *protocol);
json_t *protocol_criterion_to_json(const struct protocol_criterion *criterion);

/* NULL gives a blank section. */
int job_model_from_json(const json_t *object, struct job_model *model, struct shape *shape);
int job_adapter_from_json(const json_t *object, const struct shape *shape,
                          struct job_adapter *adapter);
int job_dataset_from_json(const json_t *object, struct job_dataset *dataset);
int job_layout_from_json(const json_t *object, struct job_layout *layout);
int job_device_from_json(const json_t *object, struct job_device *device);
int job_ranks_from_json(const json_t *object, struct job_ranks *ranks);
int job_protocol_from_json(const json_t *object, struct job_protocol *protocol);

bool job_ranks_are_same(const struct job_ranks *a, const struct job_ranks *b);
bool job_layout_is_blank(const struct job_layout *layout);
