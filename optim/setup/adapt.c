#include "optim/setup/adapt.h"

#include "optim/adapter/export_formats.h"
#include "optim/adapter/keys.h"
#include "optim/adapter/provenance.h"
#include "optim/export/encoding.h"
#include "optim/setup/targets.h"
#include "optim/store/checkpoint.h"
#include "optim/store/gradients.h"
#include "optim/store/history.h"
#include "proto/run/variant.h"
#include "proto/util/alloc.h"
#include "proto/util/fields.h"
#include "proto/util/folders.h"

#include <strings.h>

static int choose_new(const struct settings *settings, struct adapter *adapter,
                      struct job_adapter *record)
{
    const struct shape *shape = adapter->shape;
    struct adapter_spec *spec = &adapter->spec;
    spec->rank = settings->rank;
    spec->groups = settings->expert_groups;
    adapter->alpha = settings->alpha;
    if (!spec->rank || !spec->groups)
        return REFUSE("run.json gives no rank or expert_groups; run lazylora-configure first");
    spec->scale = adapter->alpha / (double)spec->rank;

    struct range range;
    TRY(layers_parse(settings->layers, shape, &range));
    json_auto_t *matches = json_object();
    TRY(targets_select(settings->targets, settings->engine, shape, range, spec->targets, matches));
    record->matches = intern_json(matches);
    if (shape->experts && spec->groups > shape->experts)
        return REFUSE("--expert-groups is %zu, but a layer has only %zu experts; lower it",
                      spec->groups, shape->experts);
    if (spec->groups > 1 && !(adapter_roles(adapter) & EXPERT_ROLES)) {
        warning("--expert-groups does nothing here: no routed expert is a target");
        spec->groups = 1;
    }
    adapter_count_blocks(adapter);
    return STATUS_OK;
}

static int contradicts(const char *flag, const char *folder, const char *what)
{
    return REFUSE("--%s contradicts the adapter %s, which has %s; leave the flag out, since the "
                  "adapter's file decides",
                  flag, folder, what);
}

static int check_typed_number(const struct settings *settings, const char *flag, bool is_given,
                              double typed, double found)
{
    if (!is_given || typed == found)
        return STATUS_OK;
    AUTO_FREE char *what = text_printf("%.15g", found);
    return contradicts(flag, settings->adapter, what);
}

static int check_typed_targets(const struct settings *settings, const struct adapter *adapter)
{
    const struct shape *shape = adapter->shape;
    const bool has_layers = settings->given.layers && settings->layers;
    const bool has_targets = settings->given.targets;
    struct range range;
    TRY(layers_parse(settings->layers, shape, &range));
    uint64_t typed[LAYER_LIMIT] = {0};
    json_auto_t *matches = json_object();
    if (has_targets)
        TRY(targets_select(settings->targets, settings->engine, shape, range, typed, matches));

    const uint64_t roles = adapter_roles(adapter);
    for (size_t layer = 0; layer < shape->layers; layer++) {
        const uint64_t found = adapter->spec.targets[layer];
        const bool in_range = layer >= range.first && layer <= range.last;
        const bool expected = in_range && (roles & linear_roles(shape, layer));
        const bool other_layers = has_layers && expected != (found != 0);
        const bool other_targets = has_targets && (found || has_layers) && found != typed[layer];
        if (other_layers || other_targets) {
            AUTO_FREE char *what =
                text_printf("%s modules in layer %zu", found ? "other" : "no", layer);
            return contradicts(other_layers ? "layers" : "targets", settings->adapter, what);
        }
    }
    return STATUS_OK;
}

static json_t *matches_of(const struct adapter *adapter)
{
    json_t *matches = json_object();
    for (size_t layer = 0; layer < adapter->shape->layers; layer++)
        for (enum role role = 0; role < ROLE_COUNT; role++)
            if (adapter_targets(&adapter->spec, layer, role))
                field_set_size(matches, role_path(adapter->shape, role),
                               field_size(matches, role_path(adapter->shape, role)) + 1);
    return matches;
}

static int read_source(const struct job *job, const struct settings *settings,
                       struct adapter *adapter, struct job_adapter *record)
{
    const char *folder = settings->adapter;
    AUTO_ADAPTER struct adapter_file file = {0};
    TRY(adapter_file_open(&file, folder, &job->shape));
    TRY(provenance_check(&file, job->model.download_bytes ? NULL : job->model.fingerprint,
                         &settings->waivers));
    *adapter = file.adapter;
    TRY(check_typed_number(settings, "alpha", settings->given.alpha, settings->alpha,
                           file.config.stated_alpha));
    char fingerprint[FINGERPRINT_BYTES];
    TRY(adapter_file_fingerprint(&file, fingerprint));
    record->fingerprint = intern_text(fingerprint);
    if (job_would_train(job) && file.config.dropout > 0)
        warning("%s was trained with lora_dropout %g; lazylora trains without dropout", folder,
                file.config.dropout);
    return STATUS_OK;
}

/* Once a run has saved a checkpoint, it no longer needs the folder that it began from. */
static bool source_is_saved(const struct job *job, const struct settings *settings,
                            const struct job_adapter *previous)
{
    const char *run = job->settings.run;
    AUTO_FREE size_t *steps = NULL;
    return run && previous && text_equal(previous->source, settings->adapter) &&
           history_list(run, &steps) > 0;
}

static int choose_from_source(const struct job *job, const struct settings *settings,
                              const struct job_adapter *previous, struct adapter *adapter,
                              struct job_adapter *record)
{
    record->source = settings->adapter;
    if (source_is_saved(job, settings, previous)) {
        adapter->spec = previous->spec;
        adapter->alpha = previous->alpha;
        adapter_count_blocks(adapter);
        record->fingerprint = previous->fingerprint;
    } else {
        TRY(read_source(job, settings, adapter, record));
    }
    const char *began_with = previous ? previous->fingerprint : NULL;
    if (began_with && !text_equal(began_with, record->fingerprint))
        return REFUSE("the adapter %s is not the one that this run began from; restore that one, "
                      "or give a new --run",
                      settings->adapter);
    TRY(check_typed_number(settings, "rank", settings->given.rank, (double)settings->rank,
                           (double)adapter->spec.rank));
    TRY(check_typed_number(settings, "expert-groups", settings->given.expert_groups,
                           (double)settings->expert_groups, (double)adapter->spec.groups));
    TRY(check_typed_targets(settings, adapter));
    json_auto_t *matches = matches_of(adapter);
    record->matches = intern_json(matches);
    return STATUS_OK;
}

static void describe(const struct adapter *adapter, const struct settings *settings,
                     struct job_adapter *record)
{
    json_auto_t *exports = encoding_outlook(adapter);
    record->lr = settings->lr;
    record->has_lr = settings->given.lr;
    record->weight_decay = settings->weight_decay;
    record->clip = settings->clip;
    record->beta = settings->beta;
    record->seed = settings->seed;
    record->alpha = adapter->alpha;
    record->parameters = adapter->total.floats;
    record->checkpoint_bytes = checkpoint_bytes(adapter, &ADAMW);
    record->gradient_bytes = gradients_bytes(adapter);
    record->serving = adapter->serving;
    record->exports = intern_json(exports);
    record->spec = adapter->spec;
}

/* What the stored run has for the adapter that is to be added next, or NULL. */
static const struct job_adapter *previous_record(const struct job *job)
{
    const struct job *run = job->previous;
    return run && job->adapter_count < run->adapter_count ? &run->adapters[job->adapter_count]
                                                          : NULL;
}

/* Each step multiplies the adapter by 1 - lr * decay. */
static int check_decay(const struct settings *settings)
{
    const double lr = settings->lr, decay = settings->weight_decay;
    if (lr * decay < 1)
        return STATUS_OK;
    return REFUSE("--weight-decay %g at --lr %g would take away the whole adapter in each step; "
                  "keep their product below 1",
                  decay, lr);
}

/* An adapter is measured as its run trained it: by that loss and beta, against that reference. */
static void follow_run(struct job *job, const char *folder, const char *adapter,
                       struct job_adapter *record)
{
    AUTO_JOB struct job run = {0};
    AUTO_FREE char *path = realpath(adapter, NULL);
    if (!path || !path_lies_within(path, folder) || job_open(folder, &run) != STATUS_OK)
        return; /* the check for overlap warns of it */
    for (size_t i = 0; i < run.adapter_count; i++) {
        const struct job_adapter *trained = &run.adapters[i];
        const char *loss = job_dataset_or_blank(&run, trained->dataset).loss;
        AUTO_FREE char *home = job_adapter_home(&run, i),
                       *start = run_checkpoint_path(run.folder, 0);
        AUTO_FREE char *own_start =
            trained->name ? text_printf("%s/%s", start, trained->name) : NULL;
        if (!loss || !(path_lies_within(path, home) || text_equal(basename(path), trained->name)))
            continue;
        if (text_equal(job->settings.dataset.loss, "auto"))
            job->settings.dataset.loss = loss;
        if (!job->settings.given.beta)
            job->settings.beta = record->beta = trained->beta;
        if (job_has_reference_adapter(&run, i))
            record->reference = intern_text(own_start ? own_start : start);
    }
}

static int check_engine_takes_model(const char *engine, const struct shape *shape)
{
    if (!engine || format_suits_model(format_named(engine), shape))
        return STATUS_OK;
    return REFUSE("%s is not known to take adapters for the family %s; choose another --for, or "
                  "train with --targets portable and export with --format merged",
                  engine, shape->family->name);
}

static int check_engine_applies(const struct settings *settings, const struct adapter *adapter)
{
    AUTO_FREE char *obstacle =
        settings->engine ? format_obstacle(format_named(settings->engine), adapter) : NULL;
    if (!obstacle)
        return STATUS_OK;
    return REFUSE("%s; %s, or leave out --for", obstacle,
                  settings->adapter ? "begin from another --adapter"
                                    : "take that out of --targets");
}

/* Completes `record`, and adds it to the job. */
static int add_adapter(struct job *job, const struct settings *settings, struct job_adapter *record)
{
    struct adapter adapter = {.shape = &job->shape};
    if (!previous_record(job))
        TRY(check_decay(settings));
    TRY(check_engine_takes_model(settings->engine, &job->shape));
    if (settings->adapter)
        TRY(choose_from_source(job, settings, previous_record(job), &adapter, record));
    else
        TRY(choose_new(settings, &adapter, record));
    TRY(check_engine_applies(settings, &adapter));
    describe(&adapter, settings, record);
    for (size_t i = 0; job->kind == JOB_EVAL && i < settings->adapter_runs.count; i++)
        follow_run(job, settings->adapter_runs.at[i], settings->adapter, record);
    job_add_adapter(job, record);
    return STATUS_OK;
}

static int add_variant(struct job *job, const char *text)
{
    struct settings settings;
    struct job_adapter record = {0};
    TRY(variant_settings(text, &job->settings, &record.name, &settings));
    /* Many USB disks have file systems that ignore case. */
    for (size_t i = 0; i < job->adapter_count; i++)
        if (strcasecmp(record.name, job->adapters[i].name) == 0)
            return REFUSE("two variants are named %s; rename one", record.name);
    const struct job_adapter *previous = previous_record(job);
    if (job->from_folder && previous) { /* its paths were typed in another working folder */
        settings.data = previous->data;
        settings.adapter = previous->source;
    }
    record.data = settings.data;
    record.has_warmup = settings.given.warmup;
    record.warmup = settings.warmup;
    const int status = add_adapter(job, &settings, &record);
    if (status != STATUS_OK)
        error_set("variant %s: %s", record.name, error_message());
    return status;
}

int adapt_job(struct job *job)
{
    if (!job_is_surveyed(job))
        return REFUSE("%s/run.json has no model; run lazylora-survey first", job->folder);
    const struct text_list variants = job->settings.variant;
    if (variants.count > ADAPTER_LIMIT)
        return REFUSE("there are %zu variants, over the limit of %d; divide them among runs",
                      variants.count, ADAPTER_LIMIT);
    job->adapter_count = job->run_adapter_count = 0;
    for (size_t i = 0; i < variants.count; i++)
        TRY(add_variant(job, variants.at[i]));
    for (size_t i = 0; i < job->settings.adapters.count; i++) {
        struct settings own = job->settings;
        own.adapter = own.adapters.at[i];
        TRY(add_adapter(job, &own, &(struct job_adapter){0}));
    }
    const bool needs_one =
        job_would_train(job) || job->kind == JOB_GRADCHECK || job->settings.adapter;
    return needs_one && !job->adapter_count
               ? add_adapter(job, &job->settings, &(struct job_adapter){0})
               : STATUS_OK;
}
