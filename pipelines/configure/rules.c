#include "pipelines/configure/rules.h"

#include "pipelines/configure/from_run.h"
#include "pipelines/configure/snapshots.h"
#include "pipelines/evaluate/protocol.h"
#include "pipelines/evaluate/pruning.h"
#include "proto/cluster/shares.h"
#include "proto/run/job.h"
#include "proto/run/paths.h"
#include "proto/util/alloc.h"
#include "proto/util/cursor.h"
#include "proto/util/files.h"
#include "proto/util/folders.h"
#include "proto/util/resources.h"

#include <unistd.h>

enum {
    FILE_LIMIT = 4096,
    TOKENS_FOR_A_COSINE = 512,
    STAND_IN_RANK = 4,
    CONVERSATION_ANSWER_TOKENS = 1024,
};

static int check_against_run(const struct job *draft)
{
    const char *folder = draft->settings.adapter_run;
    if (!folder)
        return REFUSE("--protocol needs the run that recorded it; add --run DIR");
    AUTO_JOB struct job run = {0};
    TRY(job_open(folder, &run));
    return protocol_check_unchanged(&draft->protocol, &run.protocol, folder);
}

/* The settings take the protocol's files, and its way of reading them. */
static int follow_protocol(struct job *draft)
{
    struct settings *settings = &draft->settings;
    const struct job_protocol *protocol = &draft->protocol;
    const char *fixed = settings_first_given(settings, FOR_PROTOCOL);
    if (settings->given.data)
        return REFUSE("--protocol names the files to measure; leave out --data");
    if (fixed)
        return REFUSE("--protocol fixes how its texts are read; leave out --%s", fixed);
    TRY(check_against_run(draft));
    settings_overlay(&protocol->settings, settings);
    settings->max_length = protocol->settings.max_length;
    settings->whole_rows = protocol->settings.whole_rows;
    const char *paths[PROTOCOL_CRITERION_LIMIT], *names[PROTOCOL_CRITERION_LIMIT];
    for (size_t i = 0; i < protocol->text_count; i++) {
        paths[i] = protocol->texts[i].path;
        names[i] = protocol->texts[i].name;
    }
    settings->data = intern_texts(paths, protocol->text_count);
    settings->names = intern_texts(names, protocol->text_count);
    return STATUS_OK;
}

static int settle_eval(const struct command_line *line, struct job *draft)
{
    struct settings *settings = &draft->settings;
    TRY(from_run_take_adapters(line, settings));
    TRY(pruning_settle(settings));
    if (settings->protocol && settings->adapters.count > 1)
        return REFUSE(
            "a protocol judges one adapter, and there are %zu; choose one with --adapter, "
            "such as %s",
            settings->adapters.count, settings->adapter);
    if (settings->protocol) {
        TRY(protocol_load(settings->protocol, &draft->protocol));
        return follow_protocol(draft);
    }
    if (!settings->data.count)
        TRY(from_run_take_held_out(settings));
    const struct text_list paths = settings->data;
    if (!paths.count) {
        settings->names = intern_texts((const char *[]){"rows set aside"}, 1);
        return STATUS_OK;
    }
    if (paths.count > FILE_LIMIT)
        return REFUSE("there are over %d files; join some of them", FILE_LIMIT);
    AUTO_FREE const char **names = allocate(paths.count, sizeof *names);
    for (size_t i = 0; i < paths.count; i++)
        names[i] = path_as_typed(line, paths.at[i]);
    settings->names = intern_texts(names, paths.count);
    return STATUS_OK;
}

static int settle_prompts(struct settings *settings)
{
    const int sources = settings->given.prompt_ids + settings->given.prompt +
                        settings->given.prompt_file + settings->given.data;
    settings->converses = settings->chat && !sources;
    if (sources != 1 && !settings->converses)
        return REFUSE(
            "give one of --prompt, --prompt-ids, --prompt-file and --data, or --chat alone "
            "for a conversation; see 'lazylora generate --help'");
    if (settings->rows && !settings->given.data)
        return REFUSE("--rows counts the rows of a dataset; add --data FILE");
    if (settings->given.data && settings->given.system)
        return REFUSE("the rows of --data have their own system messages; leave out --system");
    settings->chat |= settings->given.data;
    if (!settings->converses)
        return settings->context
                   ? REFUSE("--context belongs to a conversation; give --chat and no prompt")
                   : STATUS_OK;
    if (settings->compare)
        return REFUSE(
            "a conversation goes on from one answer; leave out --compare, or give --prompt");
    if (!settings->given.max_tokens)
        settings->max_tokens = CONVERSATION_ANSWER_TOKENS;
    return STATUS_OK;
}

static int settle_generate(const struct command_line *line, struct settings *settings)
{
    TRY(from_run_take_adapters(line, settings));
    if (settings->adapters.count > 1)
        return REFUSE("%s has %zu variants; choose one, as in --adapter %s", settings->run,
                      settings->adapters.count, settings->adapter);
    TRY(settle_prompts(settings));
    const bool has_ids = settings->given.prompt_ids;
    if (settings->chat && has_ids)
        return REFUSE("--chat puts text into the chat format, and ids are used as they are; leave "
                      "it out, or give --prompt");
    if (!settings->chat && (settings->given.system || text_equal(settings->dataset.thinking, "on")))
        return REFUSE("--system and --thinking belong to a chat; add --chat");
    if (settings->compare && !settings->adapter)
        return REFUSE("--compare has nothing to set beside the base; add --adapter DIR");
    if (settings->given.top_p && settings->top_p < 1 && settings->temperature == 0)
        warning("--top-p does nothing without a --temperature above 0");
    return STATUS_OK;
}

static int choose_layers(const char *list, struct size_list *layers)
{
    bool chosen[LAYER_LIMIT] = {0};
    if (!choose_ranges(list, LAYER_LIMIT, chosen))
        return REFUSE("--layers takes a list of layers such as 0,3,12-13, not '%s'", list);
    size_t ascending[LAYER_LIMIT], count = 0;
    for (size_t layer = 0; layer < LAYER_LIMIT; layer++)
        if (chosen[layer])
            ascending[count++] = layer;
    *layers = intern_sizes(ascending, count);
    return STATUS_OK;
}

/* --layers chooses the layers to check, and leaves the adapter alone. */
static int settle_gradcheck(struct settings *settings)
{
    if (text_equal(settings->precision, "bf16") || text_equal(settings->activations, "bf16"))
        return REFUSE("bf16 rounds away the differences that gradcheck takes; leave it out");
    const bool in_integers = text_equal(settings->precision, "int8");
    if (in_integers && !settings->given.max_tokens)
        settings->max_tokens = TOKENS_FOR_A_COSINE;
    settings->precision = in_integers ? "int8" : "fp32";
    settings->activations = "fp32";
    settings->rank = STAND_IN_RANK;
    settings->alpha = 2.0 * STAND_IN_RANK;
    settings->expert_groups = 1;
    if (settings->layers)
        TRY(choose_layers(settings->layers, &settings->checked_layers));
    settings->layers = NULL;
    return STATUS_OK;
}

static int settle_bench(const struct settings *settings)
{
    const char *stray = settings_first_given(settings, FOR_TO_LOSS);
    if (!settings->to_loss)
        return stray ? REFUSE("--%s belongs to --to-loss; add that", stray) : STATUS_OK;
    if (settings->given.part || settings->given.tokens || settings->against || settings->profile)
        return REFUSE(
            "--to-loss times nothing; leave out --part, --tokens, --against and --profile");
    if (!settings->model.count || !settings->data.count)
        return REFUSE("--to-loss needs a --model and --data to train on, such as --model "
                      "HuggingFaceTB/SmolLM2-135M-Instruct --data dolly.jsonl");
    return STATUS_OK;
}

/* A run keeps the protocol that it began with. */
static int settle_protocol(const struct settings *typed, struct job *draft)
{
    if (typed->protocol)
        TRY(protocol_load(typed->protocol, &draft->protocol));
    if (typed->protocol && draft->previous)
        TRY(protocol_check_unchanged(&draft->protocol, &draft->previous->protocol, typed->run));
    if (draft->previous)
        draft->protocol = draft->previous->protocol;
    return STATUS_OK;
}

static void settle_threads(struct settings *settings)
{
    const size_t asked = settings->threads, cores = size_min(usable_cores(), THREADS_LIMIT);
    const size_t fair =
        size_max(1, (size_t)sysconf(_SC_NPROCESSORS_ONLN) / ranks_on_this_machine());
    if (!asked)
        settings->threads = size_min(cores, fair);
    if (ranks_count() > 1 && asked > cores && cores < (size_t)sysconf(_SC_NPROCESSORS_ONLN))
        warning("rank %zu is bound to %zu core%s but has %zu threads; give mpirun --bind-to none",
                ranks_own(), cores, cores == 1 ? "" : "s", asked);
}

/* A run may go on with fewer machines than its command has shares for. */
static int check_shares(const struct settings *settings, bool goes_on)
{
    struct shares shares;
    if (!settings->shares)
        return STATUS_OK;
    TRY(shares_parse(settings->shares, &shares));
    if (shares.count == ranks_count())
        return STATUS_OK;
    if (!goes_on)
        return REFUSE("--shares is for %zu ranks, not %zu; give one for each of mpirun's -np",
                      shares.count, ranks_count());
    if (ranks_count() > 1 && ranks_own() == 0)
        warning("--shares is for %zu ranks, not %zu, so it is left aside", shares.count,
                ranks_count());
    return STATUS_OK;
}

static int settle_lengths(enum job_kind kind, struct settings *settings)
{
    const size_t batch = settings->batch_tokens, length = settings->max_length;
    if (settings->steps && settings->epochs)
        return REFUSE("--steps and --epochs both say how long to train; give one");
    if (batch && length > batch)
        return REFUSE(
            "--max-length %zu does not fit --batch-tokens %zu; lower the one or raise the other",
            length, batch);
    if (settings->group_by && settings->each_row)
        return REFUSE("--group-by and --each-row both say what a trace holds; give one");
    if (!length && kind != JOB_DUMP)
        settings->max_length = batch ? size_min(batch, DEFAULT_MAX_LENGTH) : DEFAULT_MAX_LENGTH;
    return STATUS_OK;
}

/* Forgetting --device gpu would cost days without a word. */
static int check_device(const struct settings *typed, const struct settings *settings)
{
    if (text_equal(settings->device, "cpu") && (typed->gpu || typed->gpu_memory))
        return REFUSE("--gpu and --gpu-memory do nothing on the processor; add --device gpu");
    return STATUS_OK;
}

static int check_precision(enum job_kind kind, const struct settings *typed,
                           const struct settings *settings)
{
    if (!text_equal(typed->precision, "int8"))
        return STATUS_OK;
    if (kind == JOB_EVAL || kind == JOB_TRACE || kind == JOB_GENERATE)
        return REFUSE(
            "--precision int8 is for training, and %s runs the model as it is; leave it out",
            job_kind_name(kind));
    if (text_equal(settings->device, "gpu"))
        return REFUSE("--device gpu has no integer products; leave out --precision int8");
    return STATUS_OK;
}

static int check_training_data(const struct job *draft)
{
    if (!job_would_train(draft) || draft->settings.data.count || draft->settings.variant.count)
        return STATUS_OK;
    return REFUSE("--data FILE is required; see 'lazylora %s --help'", job_kind_name(draft->kind));
}

static int settle_model(struct settings *settings, const struct job *previous)
{
    if (previous)
        return snapshots_pin(settings, previous->settings.model);
    AUTO_FREE char *home = settings->repositories.count ? run_around(settings->adapter) : NULL;
    AUTO_JOB struct job maker = {0};
    if (home)
        TRY(job_open(home, &maker));
    return snapshots_pin(settings, maker.settings.model);
}

/* Leaving out a flag must not cost checkpoints, or days. */
static void keep_retention(const struct settings *stored, struct settings *settings)
{
    if (!settings->given.keep)
        settings->keep = stored->keep;
    if (!settings->given.save_every)
        settings->save_every = stored->save_every;
    if (!settings->given.patience)
        settings->patience = stored->patience;
}

static int settle_held_out(struct job *draft)
{
    const struct settings *settings = &draft->settings;
    const struct job *run = draft->previous;
    if (settings->hold_out && settings->eval_data.count)
        return REFUSE("--hold-out and --eval-data both say what to measure; give one");
    const bool may_have_rows = settings->eval_data.count || settings->hold_out ||
                               (settings->patience && !settings->given.hold_out);
    if (!run && !may_have_rows && (settings->eval_every || settings->patience))
        return REFUSE("--%s has nothing to measure; add --eval-data FILE or --hold-out N",
                      settings->eval_every ? "eval-every" : "patience");
    if (!run)
        return STATUS_OK;
    draft->rows_set_aside = run->rows_set_aside;
    draft->measure_every = run->measure_every;
    if (settings->patience && !job_measures_every(run))
        return REFUSE("--patience needs a held-out loss on the way, and this run began without "
                      "--eval-every; leave it out");
    return STATUS_OK;
}

int rules_apply(const struct command_line *line, struct job *draft)
{
    struct settings *settings = &draft->settings;
    settle_threads(settings);
    if (draft->previous)
        keep_retention(&draft->previous->settings, settings);
    TRY(check_training_data(draft));
    if (draft->kind == JOB_GRADCHECK)
        TRY(settle_gradcheck(settings));
    if (draft->kind == JOB_BENCH)
        TRY(settle_bench(settings));
    if (draft->kind == JOB_GENERATE)
        TRY(settle_generate(line, settings));
    TRY(draft->kind == JOB_EVAL ? settle_eval(line, draft) : settle_protocol(&line->typed, draft));
    TRY(settle_model(settings, draft->previous));
    TRY(settle_lengths(draft->kind, settings));
    TRY(settle_held_out(draft));
    TRY(check_device(&line->typed, settings));
    TRY(check_precision(draft->kind, &line->typed, settings));
    return check_shares(settings, draft->previous || !job_trains(draft));
}
