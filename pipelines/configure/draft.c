#include "pipelines/configure/draft.h"

#include "pipelines/configure/agreement.h"
#include "pipelines/configure/continuity.h"
#include "pipelines/configure/job_flags.h"
#include "pipelines/configure/measuring.h"
#include "proto/base.h"
#include "proto/files.h"
#include "proto/folders.h"
#include "proto/formats.h"
#include "proto/job.h"
#include "proto/shares.h"

#include <sys/random.h>
#include <sys/stat.h>
#include <unistd.h>

static void settle_threads(json_t *settings)
{
    const size_t asked = field_size(settings, "threads"),
                 cores = size_min(usable_cores(), THREAD_LIMIT);
    const size_t fair =
        size_max(1, (size_t)sysconf(_SC_NPROCESSORS_ONLN) / ranks_on_this_machine());
    if (!asked)
        field_set_size(settings, "threads", size_min(cores, fair));
    if (ranks_count() > 1 && asked > cores && cores < (size_t)sysconf(_SC_NPROCESSORS_ONLN))
        warning("rank %zu is bound to %zu core%s but has %zu threads; give mpirun --bind-to none",
                ranks_own(), cores, cores == 1 ? "" : "s", asked);
}

/* A run may go on with fewer machines than its command has shares for. */
static int check_shares(const json_t *settings, bool goes_on)
{
    struct shares shares;
    if (!field_text(settings, "shares"))
        return STATUS_OK;
    TRY(shares_parse(field_text(settings, "shares"), &shares));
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

static int settle_lengths(const char *name, json_t *settings)
{
    const size_t batch = field_size(settings, "batch_tokens"),
                 length = field_size(settings, "max_length");
    if (field_size(settings, "steps") && field_size(settings, "epochs"))
        return REFUSE("--steps and --epochs both say how long to train; give one");
    if (batch && length > batch)
        return REFUSE(
            "--max-length %zu does not fit --batch-tokens %zu; lower the one or raise the other",
            length, batch);
    if (field_size(settings, "eval_every") && !json_object_get(settings, "eval_data"))
        return REFUSE("--eval-every has nothing to measure; add --eval-data FILE");
    if (!length && !text_equal(name, "dump"))
        field_set_size(settings, "max_length",
                       batch ? size_min(batch, DEFAULT_MAX_LENGTH) : DEFAULT_MAX_LENGTH);
    return STATUS_OK;
}

/* Forgetting --device gpu would cost days without a word. */
static int check_device(const json_t *typed, const json_t *settings)
{
    if (text_equal(field_text(settings, "device"), "cpu") &&
        (field_text(typed, "gpu") || field_size(typed, "gpu_memory")))
        return REFUSE("--gpu and --gpu-memory do nothing on the processor; add --device gpu");
    return STATUS_OK;
}

/* Whether the path is one of a flag's files, or is in one of its folders. */
static bool is_input(const char *path, const json_t *input)
{
    for (size_t i = 0; i < json_array_size(input); i++)
        if (is_input(path, json_array_get(input, i)))
            return true;
    return json_is_string(input) && path_lies_within(path, json_string_value(input));
}

/* The job will replace the file that this flag names. */
static int check_output_file(const json_t *settings, const char *flag)
{
    static const char *const inputs[] = {"data", "prompt_file", "adapter", "trunk"};
    const char *path = field_text(settings, flag);
    struct stat facts;
    if (!path || stat(path, &facts) != 0)
        return STATUS_OK;
    if (S_ISDIR(facts.st_mode))
        return REFUSE("--%s %s is a folder; name a file", flag, path);
    for (size_t i = 0; i < COUNT_OF(inputs); i++)
        if (is_input(path, json_object_get(settings, inputs[i])))
            return REFUSE("--%s %s is one of the inputs; name another file", flag, path);
    return STATUS_OK;
}

static int check_outputs(const json_t *settings)
{
    static const char *const outputs[] = {"run", "out", "log", "scratch", "cache"};
    const json_t *models = json_object_get(settings, "model");
    for (size_t i = 0; i < COUNT_OF(outputs); i++) {
        const char *path = field_text(settings, outputs[i]);
        if (!path)
            continue;
        TRY(path_check_outside_model(outputs[i], path, models));
        AUTO_FREE char *existing = path_nearest_existing(path);
        if (access(existing, W_OK) != 0)
            return REFUSE("--%s %s cannot be written: %m; choose another place", outputs[i], path);
    }
    return STATUS_OK;
}

/* A new run removes and replaces these, so they must not be somebody's files. */
static int check_run_is_free(const char *run)
{
    static const char *const ours[] = {
        "adapter",    "best",    "checkpoints", "data",   "draft",    "finished",   "metrics.jsonl",
        "eval.jsonl", "scratch", "sockets",     "traces", "variants", "evaluations"};
    AUTO_FREE char *lock = text_printf("%s/lock", run),
                   *checkpoints = text_printf("%s/checkpoints", run);
    const bool interrupted_while_preparing = file_exists(lock) && !file_exists(checkpoints);
    for (size_t i = 0; i < COUNT_OF(ours) && !interrupted_while_preparing; i++) {
        AUTO_FREE char *path = text_printf("%s/%s", run, ours[i]);
        if (file_exists(path))
            return REFUSE("%s has no run.json, but holds '%s', which a run would replace; choose "
                          "another --run",
                          run, ours[i]);
    }
    return STATUS_OK;
}

static int load_previous(const char *run, bool must_exist, json_t **previous)
{
    AUTO_FREE char *path = text_printf("%s/run.json", run);
    if (!must_exist && !file_exists(path))
        return check_run_is_free(run);
    struct job job;
    TRY(job_open(run, &job));
    const bool is_run = job_trains(&job) && job.layout && field_text(job.root, "id");
    *previous = json_incref(job.root);
    job_close(&job);
    return is_run ? STATUS_OK
                  : REFUSE("%s does not describe a training run; choose another folder", path);
}

/* The stored settings, with what was typed this time laid over them. */
static json_t *stored_settings(const json_t *previous, const json_t *typed, const char *run)
{
    json_t *settings = json_deep_copy(json_object_get(previous, "settings"));
    if (!flags_given(settings, "threads"))
        json_object_del(settings, "threads");
    if (flags_given(typed, "cache"))
        json_object_del(settings, "no_cache");
    const json_t *given = json_object_get(typed, "given");
    for (size_t i = 0; i < json_array_size(given); i++) {
        const char *key = json_string_value(json_array_get(given, i));
        if (json_object_set(settings, key, json_object_get(typed, key)) != 0)
            json_object_del(settings, key);
    }
    json_object_set_new(settings, "run", json_string(run));
    return settings;
}

static char *new_id(void)
{
    uint64_t bits = 0;
    if (getrandom(&bits, sizeof bits, 0) < 0)
        bits = (uint64_t)(clock_now() * 1e9);
    return text_printf("%016jx", (uintmax_t)bits);
}

/* Under mpirun, a rank that has no copy of the run may get one from another. */
static int find_run(const char *run, bool must_exist, const json_t *typed, json_t **previous,
                    char **id)
{
    TRY(load_previous(run, must_exist && ranks_count() == 1, previous));
    if (*previous) {
        free(*id);
        *id = text_printf("%s", field_text(*previous, "id"));
    }
    if (ranks_count() == 1)
        return STATUS_OK;
    TRY(agreement_meet(run, typed, previous, id));
    return must_exist && !*previous ? load_previous(run, true, previous) : STATUS_OK;
}

static json_t *assemble(const char *name, const char *id, json_t *settings, json_t *previous)
{
    AUTO_FREE char *rank = ranks_own() ? text_printf(".%zu", ranks_own()) : NULL;
    const char *fast = field_text(settings, "scratch"), *run = field_text(settings, "run");
    const char *temporary = getenv("TMPDIR") && getenv("TMPDIR")[0] ? getenv("TMPDIR") : "/var/tmp";
    AUTO_FREE char *parent = path_absolute(fast ? fast : temporary);
    /* The script's pid in the name lets a later job remove what a killed one left. */
    AUTO_FREE char *scratch =
        !text_equal(name, "train") ? text_printf("%s/lazylora-job.%d.%s", parent, getppid(), id)
        : fast                     ? text_printf("%s/lazylora-run.%s%s", fast, id, rank ? rank : "")
                                   : text_printf("%s/scratch", run);
    return json_pack("{s:i, s:s, s:s, s:s, s:s, s:O, s:O*}", "format", JOB_FORMAT, "version",
                     LAZYLORA_VERSION, "id", id, "command", name, "scratch", scratch, "settings",
                     settings, "previous", previous);
}

int draft_from_arguments(int argc, char **argv, json_t **draft)
{
    const struct command *command = job_command(argv[0]);
    if (!command)
        return REFUSE("there is no job '%s'", argv[0]);
    json_auto_t *typed = NULL, *previous = NULL;
    TRY(flags_parse(command, argc, argv, &typed));

    const bool from_folder = text_equal(argv[0], "resume");
    const char *name = from_folder ? "train" : argv[0];
    AUTO_FREE char *named = from_folder ? path_absolute(flags_operand(typed, 0)) : NULL;
    const char *asked = from_folder ? named : field_text(typed, "run");
    AUTO_FREE char *run = asked ? agreement_folder(asked) : NULL, *id = new_id();
    if (text_equal(name, "train"))
        TRY(run ? find_run(run, from_folder, typed, &previous, &id)
                : REFUSE("--run DIR is required; see 'lazylora train --help'"));
    json_auto_t *settings =
        from_folder ? stored_settings(previous, typed, run) : json_incref(typed);
    json_object_del(settings, "operands");
    if (ranks_own())
        json_object_set_new(settings, "run", json_string(run));
    settle_threads(settings);
    json_auto_t *protocol = NULL;
    if (text_equal(name, "gradcheck"))
        TRY(settle_gradcheck(settings));
    if (text_equal(name, "generate"))
        TRY(settle_generate(settings));
    TRY(text_equal(name, "eval") ? settle_eval(argc, argv, settings, &protocol)
                                 : settle_protocol(typed, previous, &protocol));
    TRY(settle_lengths(name, settings));
    TRY(check_device(typed, settings));
    TRY(check_shares(settings, previous || !text_equal(name, "train")));
    TRY(check_outputs(settings));
    TRY(check_output_file(settings, text_equal(name, "dump") ? "out" : "log"));
    if (previous)
        TRY(continuity_check_settings(previous, settings));
    *draft = assemble(name, id, settings, previous);
    if (!*draft)
        return REFUSE("TMPDIR is not UTF-8; give --scratch");
    if (protocol)
        json_object_set(*draft, "protocol", protocol);
    if (from_folder)
        json_object_set_new(*draft, "from_folder", json_true());
    return STATUS_OK;
}
