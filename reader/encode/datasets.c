#include "reader/encode/datasets.h"

#include "proto/formats/tokens.h"
#include "proto/util/alloc.h"
#include "proto/util/files.h"
#include "proto/util/folders.h"
#include "proto/util/random.h"
#include "reader/dataset/prepare.h"
#include "reader/encode/date.h"
#include "reader/encode/overlap.h"
#include "reader/encode/prompts.h"
#include "reader/encode/set_aside.h"
#include "reader/encode/texts.h"
#include "reader/encode/thinking.h"

#include <sys/stat.h>
#include <unistd.h>

enum { LONGEST_WHOLE_ROW = 1 << 22 };

/* A pipe, such as /dev/stdin, would not give the same rows again. */
static bool can_read_again(struct text_list paths)
{
    for (size_t i = 0; i < paths.count; i++) {
        const char *path = paths.at[i];
        struct stat facts;
        if (access(path, R_OK) != 0 || stat(path, &facts) != 0 ||
            !(S_ISREG(facts.st_mode) || S_ISDIR(facts.st_mode)) || text_equal(path, "/dev/stdin"))
            return false;
    }
    return true;
}

/* What the run that goes on has for the dataset that is to be added next, or NULL. */
static const struct job_dataset *stored_facts(const struct job *job)
{
    const struct job *run = job->previous;
    return run && job->dataset_count < run->dataset_count ? &run->datasets[job->dataset_count]
                                                          : NULL;
}

/* Puts the run's own tokens at `path`. False if it has none. */
static bool take_stored(const struct job *job, const char *path, struct job_dataset *facts)
{
    AUTO_FREE char *stored =
        stored_facts(job) ? run_dataset_path(job->settings.run, job->dataset_count) : NULL;
    if (!stored || access(stored, R_OK) != 0)
        return false;
    unlink(path);
    if (link(stored, path) != 0)
        return false;
    *facts = *stored_facts(job);
    return true;
}

/* Examples are cut only where that was asked for, on the command line or in a protocol. */
static size_t whole_limit(const struct job *job, const struct settings *settings)
{
    const bool is_protocols =
        settings != &job->settings || (job->kind == JOB_EVAL && job->protocol.sha256);
    if (job->kind == JOB_GRADCHECK || job->kind == JOB_DUMP ||
        !(is_protocols ? settings->whole_rows : job->whole_rows))
        return 0;
    return settings->batch_tokens ? settings->batch_tokens : LONGEST_WHOLE_ROW;
}

/* A run's rows stay what they were, and what is measured beside training is read for its loss. */
static const char *loss_for(const struct job *job, const struct settings *settings,
                            enum data_purpose reading)
{
    if (settings != &job->settings || (job->kind == JOB_EVAL && job->protocol.sha256))
        return loss_name(LOSS_SFT);
    if (stored_facts(job))
        return loss_name(loss_named(stored_facts(job)->loss));
    if (reading == DATA_EVALUATE && job_would_train(job))
        return loss_name(loss_named(job->datasets[job->adapters[0].dataset].loss));
    return settings->dataset.loss;
}

static int encode(const struct job *job, struct text_list paths, const struct settings *settings,
                  enum data_purpose reading, const char *path, struct job_dataset *facts)
{
    json_auto_t *groups = json_object();
    const struct data_request request = {
        .paths = paths,
        .settings = &settings->dataset,
        .model_dir = job->model.tokenizer_folder,
        .date = job->chat_date,
        .purpose = reading,
        .loss = loss_for(job, settings, reading),
        .vocabulary = job->shape.vocabulary,
        .max_length = job->kind == JOB_GRADCHECK ? settings->max_tokens : settings->max_length,
        .whole_limit = whole_limit(job, settings),
        .context_length = job->previous ? 0 : job->model.context_length, /* a run goes on */
        .index_top_k = job->shape.index_top_k,
        .max_tokens = reading == DATA_TRAIN ? 0 : settings->max_tokens,
        .threads = job->settings.threads,
        .group_by = settings->group_by,
        .groups = groups,
    };
    TRY(data_prepare(&request, path, facts));
    return job->kind == JOB_TRACE ? texts_write(job, groups) : STATUS_OK;
}

static bool same_paths(struct text_list a, struct text_list b)
{
    bool same = a.count == b.count;
    for (size_t i = 0; same && i < a.count; i++)
        same = text_equal(a.at[i], b.at[i]);
    return same;
}

/* Whether a run from before the rules for fields now gets other tokens from its files, or none. */
static bool is_read_anew(const struct job *job, struct text_list paths,
                         const struct job_dataset *facts)
{
    const struct job_dataset *stored = stored_facts(job);
    return stored && !job->strict_fields && same_paths(paths, stored->paths) &&
           can_read_again(paths) && !text_equal(facts->fingerprint, stored->fingerprint);
}

static int add_dataset(struct job *job, struct text_list paths, enum dataset_purpose purpose,
                       enum data_purpose reading)
{
    AUTO_FREE char *path = job_dataset_path(job, job->dataset_count);
    struct job_dataset facts = {0};
    /* `resume` does without files that have gone, or that were standard input. */
    const bool is_kept =
        job->from_folder && !can_read_again(paths) && take_stored(job, path, &facts);
    const int status =
        is_kept ? STATUS_OK : encode(job, paths, &job->settings, reading, path, &facts);
    if (is_read_anew(job, paths, &facts) && take_stored(job, path, &facts))
        warning("%s no longer reads as it did when the run began; the run goes on with its own "
                "tokens",
                paths.at[0]);
    else
        TRY(status);
    facts.purpose = purpose;
    facts.paths = paths;
    job_add_dataset(job, &facts);
    return STATUS_OK;
}

static int check_against_run(struct job *job, const char *folder)
{
    AUTO_JOB struct job run = {0};
    TRY(job_open(folder, &run));
    if (!text_equal(run.model.fingerprint, job->model.fingerprint))
        warning("the run %s trained on another model than --model holds", folder);
    for (size_t i = 0; i < size_min(job->dataset_count, job->settings.names.count); i++) {
        AUTO_FREE char *path = job_dataset_path(job, i);
        const struct optional_real in_other_runs = job->datasets[i].share_in_training;
        TRY(overlap_check(&run, path, job->settings.names.at[i], &job->datasets[i]));
        if (in_other_runs.value > job->datasets[i].share_in_training.value)
            job->datasets[i].share_in_training = in_other_runs;
    }
    return STATUS_OK;
}

static int add_runs_rows_aside(struct job *job)
{
    AUTO_JOB struct job run = {0};
    TRY(job_open(job->settings.adapter_run, &run));
    struct job_dataset facts = job_dataset_or_blank(&run, 1);
    AUTO_FREE char *stored = job_dataset_path(&run, 1), *path = job_dataset_path(job, 0);
    TRY(data_survey(stored, &facts));
    if (symlink(stored, path) != 0)
        return file_cannot_write(path);
    facts.purpose = PURPOSE_INPUT;
    job_add_dataset(job, &facts);
    return STATUS_OK;
}

/* Each file is a dataset of its own. */
static int add_evaluated(struct job *job, struct text_list paths)
{
    for (size_t i = 0; i < paths.count; i++)
        TRY(add_dataset(job, (struct text_list){1, &paths.at[i]}, PURPOSE_INPUT, DATA_EVALUATE));
    if (!paths.count)
        TRY(add_runs_rows_aside(job));
    for (size_t i = 0; i < job->settings.adapter_runs.count; i++)
        if (check_against_run(job, job->settings.adapter_runs.at[i]) != STATUS_OK)
            warning("the files were not compared with the training data: %s", error_message());
    return STATUS_OK;
}

static int add_prompts(struct job *job)
{
    AUTO_FREE char *path = job_dataset_path(job, 0);
    struct job_dataset facts;
    thinking_follow_adapter(job);
    TRY(prompts_prepare(job, path, &facts));
    job_add_dataset(job, &facts);
    return STATUS_OK;
}

static int add_random_row(struct job *job)
{
    const size_t count = job->settings.max_tokens;
    uint64_t random = job->settings.seed;
    AUTO_FREE int32_t *ids = allocate(count, sizeof *ids);
    for (size_t i = 0; i < count; i++)
        ids[i] = (int32_t)(random_next(&random) % job->shape.vocabulary);
    AUTO_FREE char *path = job_dataset_path(job, 0);
    struct token_writer *writer = NULL;
    TRY(token_writer_open(path, &writer));
    job_add_dataset(
        job, &(struct job_dataset){PURPOSE_INPUT, .rows = 1, .tokens = count, .longest = count});
    return token_writer_finish(writer, token_writer_add(writer, ids, ids, count, 0, 0, PLAIN_ROW),
                               NULL);
}

/* A protocol cannot be corrected once training has begun, so its texts are tried first. */
static int try_protocol(struct job *job)
{
    AUTO_FREE char *path = run_path(job->folder, RUN_PROTOCOL_TOKENS);
    for (size_t i = 0; i < job->protocol.text_count; i++) {
        struct protocol_text *text = &job->protocol.texts[i];
        struct job_dataset facts;
        TRY(encode(job, (struct text_list){1, &text->path}, &job->protocol.settings, DATA_EVALUATE,
                   path, &facts));
        if (text->needs_text && !facts.label_bytes)
            return REFUSE("%s has token ids and no text, so no bits per byte; name another metric "
                          "in the protocol",
                          text->path);
        TRY(overlap_check(job, path, text->name, &facts));
        text->share_in_training = facts.share_in_training;
    }
    return STATUS_OK;
}

static int add_variants_data(struct job *job)
{
    for (size_t i = 0; i < job->adapter_count; i++) {
        struct job_adapter *adapter = &job->adapters[i];
        if (!adapter->data.count)
            continue;
        adapter->dataset = job->dataset_count;
        TRY(add_dataset(job, adapter->data, PURPOSE_TRAIN, DATA_TRAIN));
    }
    return STATUS_OK;
}

/* Preferences need smaller steps: larger ones win the margin by making both answers unlikely. */
static int suit_adapters_to_losses(struct job *job)
{
    static const double PREFERENCE_LR_SHARE = 0.1;
    bool has_preferences = false;
    for (size_t i = 0; i < job->adapter_count; i++) {
        struct job_adapter *adapter = &job->adapters[i];
        const bool prefers = job->datasets[adapter->dataset].loss != NULL;
        adapter->lr *= prefers && !adapter->has_lr ? PREFERENCE_LR_SHARE : 1;
        has_preferences |= prefers;
    }
    if (job->settings.given.beta && job_would_train(job) && !has_preferences)
        return REFUSE("--beta is for preferences, and these rows are trained as --loss sft; leave "
                      "it out, or give rows with 'chosen' and 'rejected'");
    return STATUS_OK;
}

/* Without --data, each must have its own. */
static int check_variants_have_data(const struct job *job)
{
    for (size_t i = 0; i < job->adapter_count; i++)
        if (!job->adapters[i].data.count)
            return REFUSE("variant %s has no data; give it data=FILE, or give the run --data FILE",
                          job->adapters[i].name ? job->adapters[i].name : "1");
    return STATUS_OK;
}

static int add_held_out(struct job *job)
{
    const size_t index = job->dataset_count;
    TRY(add_dataset(job, job->settings.eval_data, PURPOSE_HELD_OUT, DATA_EVALUATE));
    if (job->previous)
        return STATUS_OK;
    AUTO_FREE char *path = job_dataset_path(job, index);
    struct job_dataset facts = job->datasets[index];
    if (!job->settings.allow_overlap)
        TRY(overlap_refuse_rows(job, path, &facts));
    return facts.label_tokens ? overlap_check(job, path, "--eval-data", &facts) : STATUS_OK;
}

static int add_rows_set_aside(struct job *job)
{
    const struct settings *settings = &job->settings;
    if (!job->previous && (settings->hold_out || settings->patience))
        job->rows_set_aside = settings->hold_out ? settings->hold_out : job_usual_rows_aside(job);
    else if (!job->rows_set_aside)
        return STATUS_OK;
    /* The run's own tokens, where they stand in for its files, are divided already. */
    AUTO_FREE char *path = job_dataset_path(job, job->dataset_count);
    struct job_dataset facts = {0};
    if (!job->previous ||
        !text_equal(job->datasets[0].fingerprint, job->previous->datasets[0].fingerprint) ||
        !take_stored(job, path, &facts))
        return set_aside_rows(job);
    job_add_dataset(job, &facts);
    return STATUS_OK;
}

static int add_datasets(struct job *job)
{
    const struct text_list data = job->settings.data;
    if (job->kind == JOB_TRACE)
        return add_dataset(job, data, PURPOSE_INPUT, DATA_TRACE);
    if (job->kind == JOB_EVAL)
        return add_evaluated(job, data);
    if (job->kind == JOB_GRADCHECK)
        return data.count ? add_dataset(job, data, PURPOSE_INPUT, DATA_TRACE) : add_random_row(job);
    if (job->kind == JOB_GENERATE)
        return add_prompts(job);
    if (data.count)
        TRY(add_dataset(job, data, job->kind == JOB_DUMP ? PURPOSE_INPUT : PURPOSE_TRAIN,
                        DATA_TRAIN));
    else
        TRY(check_variants_have_data(job));
    TRY(add_variants_data(job));
    TRY(suit_adapters_to_losses(job));
    thinking_record(job);
    if (!job->previous)
        TRY(try_protocol(job));
    return job->settings.eval_data.count ? add_held_out(job) : add_rows_set_aside(job);
}

int datasets_prepare(struct job *job)
{
    if (!job_is_surveyed(job))
        return REFUSE("%s has not been surveyed; run lazylora-survey on it first", job->folder);
    job->dataset_count = 0;
    AUTO_FREE char *folder = run_path(job->folder, RUN_DATA);
    TRY(folder_create(folder));
    /* A run goes on by the rules that it began with. */
    const struct job *run = job->previous;
    job->whole_rows = run ? run->whole_rows : !job->settings.given.max_length;
    job->exact_epochs = !run || run->exact_epochs;
    job->strict_fields = !run || run->strict_fields;
    TRY(date_settle(job));
    TRY(add_datasets(job));
    return job_save(job);
}
