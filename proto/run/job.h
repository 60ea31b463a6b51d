/* A job's folder and its run.json, which the preparing programs fill in one after another:

     configure  kind, id, settings, scratch, protocol, previous
     survey     model and shape
     adapt      adapters
     encode     datasets, and the rules by which they were read
     budget     layout, fill, device, ranks
     commit     signature (pipelines/configure/trust.h) and checksum

   The five stages only read it. */
#pragma once

#include "proto/model/units.h"
#include "proto/run/paths.h"
#include "proto/run/sections.h"

// clang-format off
#define JOB_FIELDS(ALWAYS, IF_SET) \
    ALWAYS(const char *, version)         /* of the lazylora that prepared it */ \
    ALWAYS(const char *, id) \
    ALWAYS(const char *, scratch)         /* a folder of the job's own */ \
    ALWAYS(const char *, signature) \
    /* The rules that a run began with. */ \
    IF_SET(bool, whole_rows)              /* examples are not cut */ \
    IF_SET(bool, exact_epochs)            /* the last batch takes nothing of another epoch */ \
    IF_SET(bool, strict_fields) \
    ALWAYS(const char *, chat_date)       /* for chat templates, as YYYY-MM-DD */ \
    IF_SET(size_t, rows_set_aside)        /* of --data, as the held-out data */ \
    IF_SET(size_t, measure_every)         /* in place of --eval-every */ \
    /* Of a run that has been extended. */ \
    ALWAYS(struct size_list, extended_at)    /* the steps that were done each time */ \
    ALWAYS(struct size_list, earlier_steps)  /* [extensions, adapters]: where each was to end */ \
    ALWAYS(struct size_list, earlier_epochs) /* each --epochs that it has had */ \
    IF_SET(bool, keeps_work)              /* not a run, but its scratch outlives a stop */ \
    /* Only in a draft. */ \
    IF_SET(bool, extends) \
    IF_SET(bool, from_folder)             /* by `resume` */ \
    IF_SET(const char *, kept_work)       /* the scratch that it takes if it `keeps_work` */ \
    ALWAYS(const char *, earlier_scratch)
// clang-format on

struct job {
    char *folder;
    enum job_kind kind;
    STRUCT_MEMBERS(JOB_FIELDS)
    struct settings settings;
    struct job_protocol protocol;

    struct job_model model;
    struct shape shape;
    struct unit_map units;

    size_t adapter_count;
    size_t run_adapter_count; /* the same, but while filling it is not 0 */
    struct job_adapter *adapters;
    size_t dataset_count;
    struct job_dataset *datasets;

    struct job_layout layout;
    struct job_layout fill; /* blank unless there is a cache to fill */
    struct job_device device;
    struct job_ranks ranks;

    struct job *previous; /* in a draft: the stored run that goes on, or NULL */
    bool has_checksum;    /* job_open() then refuses the file if any value has changed */
};

#define AUTO_JOB __attribute__((cleanup(job_close)))

int job_open(const char *folder, struct job *job);
/* For a program whose whole command line is the job's folder. */
int job_open_from_arguments(const char *program, const char *summary, int argc, char **argv,
                            struct job *job);
/* The whole main() of such a program. */
int job_main(const char *program, const char *summary, int argc, char **argv,
             int (*body)(struct job *job));
void job_close(struct job *job);
int job_save(const struct job *job);
/* Nobody may be watching standard error: appends the message to RUN_FAILURE, if the job has logs.
 */
void job_log_failure(const struct job *job);

/* Each adds a copy, and may move the others. */
void job_add_adapter(struct job *job, const struct job_adapter *adapter);
void job_add_dataset(struct job *job, const struct job_dataset *dataset);

/* Blank past the last. */
struct job_dataset job_dataset_or_blank(const struct job *job, size_t index);

/* All of run.json. The caller releases it. */
json_t *job_to_json(const struct job *job);
/* Its layout, and within that its device, datasets and adapters. The caller releases it. */
json_t *job_plan_to_json(const struct job *job);
/* Gives a job with no folder, which the caller closes even after a failure. */
int job_from_json(const json_t *root, struct job *job);

/* "train", "eval", ... */
const char *job_kind_name(enum job_kind kind);
bool job_is_surveyed(const struct job *job);
/* Whether any folder of its model is still where the job found it. */
bool job_model_is_there(const struct job *job);
bool job_has_layout(const struct job *job);
bool job_trains(const struct job *job);
/* The same, or only plans to. */
bool job_would_train(const struct job *job);
/* A run with a `fill` starts its stages twice. The first time they see the job that this makes of
   it: that layout, no adapters, and the kind JOB_FILL. */
void job_turn_to_filling(struct job *job);
bool job_fills_cache(const struct job *job);
/* The lowest layer that any adapter covers, or the number of layers. */
size_t job_lowest_adapted_layer(const struct job *job);
/* The models that each sequence goes through: 1, or the base, each adapter and each pruning. */
size_t job_compared_models(const struct job *job);
/* Whether the loss of any of its datasets is of that sort. */
bool job_has_loss(const struct job *job, bool (*is_so)(enum loss_kind kind));
/* Whether the reference model of the adapter's losses is an adapter too, and not the base. */
bool job_has_reference_adapter(const struct job *job, size_t adapter);
/* Whether any has, so that the run keeps its step 0. */
bool job_keeps_start(const struct job *job);
/* For each token of a row, the most that a sweep holds, with the rows that its loss needs. */
size_t job_loss_copies(const struct job *job);
/* The examples to set aside where no number is given; 0 if the data cannot spare them. */
size_t job_usual_rows_aside(const struct job *job);
/* The steps between two measurements of held-out loss; 0 if there are only the first and last. */
size_t job_measures_every(const struct job *job);
/* The most that a conversation may reach. */
size_t job_context_tokens(const struct job *job);
/* Where an adapter's metrics, adapter/ and best/ are. The caller frees. */
char *job_adapter_home(const struct job *job, size_t index);
/* The token file (proto/formats/tokens.h) of datasets[index]. The caller frees. */
char *job_dataset_path(const struct job *job, size_t index);
