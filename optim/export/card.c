#include "optim/export/card.h"

#include "optim/export/gguf.h"
#include "proto/model/hub.h"
#include "proto/run/ownership.h"
#include "proto/run/recipe.h"
#include "proto/util/alloc.h"
#include "proto/util/fields.h"
#include "proto/util/folders.h"
#include "proto/util/output.h"

#include <glib.h>
#include <math.h>

/* A user's name as code, in which neither Markdown nor HTML has any effect. */
static void put_name(GString *text, const char *name)
{
    AUTO_FREE char *plain = text_printf("%s", name);
    output_make_printable(plain);
    g_string_append_printf(text, "`%s`", g_strdelimit(plain, "`|\n", '?'));
}

static const char *leaf_of(const char *path)
{
    return strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
}

static void put_front_matter(GString *text, enum export_format format, const char *repository)
{
    g_string_append(text, "---\n");
    if (repository)
        g_string_append_printf(text, "base_model: \"%s\"\nbase_model_relation: %s\n", repository,
                               format == FORMAT_MERGED ? "finetune" : "adapter");
    if (format != FORMAT_GGUF)
        g_string_append_printf(text, "library_name: %s\n",
                               format == FORMAT_MERGED ? "transformers" : "peft");
    g_string_append_printf(text, "pipeline_tag: text-generation\ntags: [lora, lazylora%s]\n---\n\n",
                           format == FORMAT_GGUF ? ", gguf" : "");
}

static void put_adapter(GString *text, const struct card *card, const char *repository)
{
    const struct adapter *adapter = &card->source->adapter;
    const struct shape *shape = adapter->shape;
    g_string_append_printf(text, "# %s ",
                           card->format == FORMAT_MERGED ? "A fine-tune of" : "A LoRA adapter for");
    put_name(text, repository ? repository : leaf_of(card->model));
    g_string_append_printf(text,
                           "\n\nExported by lazylora " LAZYLORA_VERSION " as `%s`.\n\n"
                           "| | |\n|---|---|\n| Base model | of the family `%s`",
                           format_name(card->format), shape->family->name);
    if (repository) {
        g_string_append(text, ", revision ");
        put_name(text, hub_revision_of(repository, card->model));
    }
    if (card->base_model) {
        g_string_append(text, ", fingerprint ");
        put_name(text, card->base_model);
    }
    g_string_append_printf(text,
                           " |\n| Adapter | rank %zu, alpha %g, %ju values, fingerprint `%s` |\n"
                           "| Targets |",
                           adapter->spec.rank, adapter->alpha, (uintmax_t)adapter->total.floats,
                           card->fingerprint);
    FOR_EACH_ROLE (role, adapter_roles(adapter))
        g_string_append_printf(text, " `%s`,", role_path(shape, role));
    size_t last = shape->layers - 1;
    while (last && !adapter->spec.targets[last])
        last--;
    g_string_append_printf(text, " in layers %zu-%zu |\n",
                           adapter_first_layer(&adapter->spec, shape), last);
    if (adapter_roles(adapter) & EXPERT_ROLES)
        g_string_append_printf(text, "| Expert groups | %zu, for a layer's %zu experts |\n",
                               adapter->spec.groups, shape->experts);
}

static void put_dataset(GString *text, const char *heading, const struct job_dataset *dataset)
{
    enum { MOST_NAMED = 8 };
    g_string_append_printf(text, "| %s | ", heading);
    for (size_t i = 0; i < size_min(dataset->paths.count, MOST_NAMED); i++) {
        put_name(text, leaf_of(dataset->paths.at[i]));
        g_string_append(text, ", ");
    }
    if (dataset->paths.count > MOST_NAMED)
        g_string_append_printf(text, "%zu more files, ", dataset->paths.count - MOST_NAMED);
    g_string_append_printf(text, "%zu rows, %zu tokens, fingerprint ", dataset->rows,
                           dataset->tokens);
    put_name(text, dataset->fingerprint ? dataset->fingerprint : "unknown");
    g_string_append(text, " |\n");
}

static void put_settings(GString *text, const struct job *run, const struct job_adapter *record)
{
    const bool measures = layout_measures_steps(&run->layout);
    g_string_append_printf(text, "| Settings | optimizer %s, lr ", layout_optimizer(&run->layout));
    if (measures && !record->has_lr)
        g_string_append(text, "measured");
    else
        g_string_append_printf(text, "%g", record->lr);
    g_string_append_printf(text,
                           ", %zu steps of %zu tokens, warm-up %zu, weight decay %g, clip %g, "
                           "seed %zu, precision ",
                           record->steps ? record->steps : run->layout.steps,
                           run->layout.batch_tokens, record->warmup, record->weight_decay,
                           record->clip, record->seed);
    put_name(text, run->layout.precision ? run->layout.precision : "unknown");
    const enum loss_kind loss = loss_named(run->datasets[record->dataset].loss);
    if (loss != LOSS_SFT)
        g_string_append_printf(text, ", loss %s, beta %g", loss_name(loss), record->beta);
    g_string_append_printf(text, "%s |\n", record->source ? "; it began from another adapter" : "");
}

/* NaN if the log has none. */
static double logged_loss(const struct job *run, size_t adapter, size_t step)
{
    AUTO_FREE char *path = run_path(run->folder, RUN_HELD_OUT), *text = NULL;
    FILE *log = fopen(path, "re");
    double loss = NAN;
    for (size_t room = 0; log && getline(&text, &room, log) > 0;) {
        json_auto_t *line = json_loads(text, 0, NULL);
        if (field_size(line, "adapter") == adapter && field_size(line, "step") == step &&
            json_is_number(json_object_get(line, "loss")))
            loss = field_real(line, "loss");
    }
    if (log)
        fclose(log);
    return loss;
}

static void put_held_out(GString *text, const struct job *run, size_t adapter, size_t step)
{
    for (size_t i = 0; i < run->dataset_count; i++)
        if (run->datasets[i].purpose == PURPOSE_HELD_OUT)
            put_dataset(text, "Held-out data", &run->datasets[i]);
    const double before = logged_loss(run, adapter, 0), after = logged_loss(run, adapter, step);
    if (isnan(after)) {
        g_string_append(text, "| Held-out loss | not measured at this step |\n");
        return;
    }
    g_string_append_printf(text, "| Held-out loss | **%.4f**", after);
    if (!run->datasets[run->adapters[adapter].dataset].loss)
        g_string_append_printf(text, " (perplexity %.4g)", exp(after));
    if (!isnan(before))
        g_string_append_printf(text, "; %.4f before the run", before);
    g_string_append(text, " |\n");
}

static void put_training(GString *text, const struct card *card)
{
    const struct adapter_file *source = card->source;
    AUTO_FREE char *folder = ownership_run_of(source->folder);
    AUTO_JOB struct job run = {0};
    const bool has_run = folder && job_open(folder, &run) == STATUS_OK;
    for (size_t i = 0; has_run && i < run.adapter_count; i++) {
        const struct job_adapter *record = &run.adapters[i];
        AUTO_FREE char *home = run_variant_path(folder, record->name);
        if (!path_lies_within(source->folder, home) || record->dataset >= run.dataset_count ||
            !adapter_specs_equal(&record->spec, &source->adapter.spec))
            continue;
        put_dataset(text, "Training data", &run.datasets[record->dataset]);
        put_settings(text, &run, record);
        if (!card->is_as_measured) {
            g_string_append(text, "| Held-out loss | not known for this adapter and model |\n");
            return;
        }
        g_string_append_printf(text, "| Step | %zu |\n", adapter_seal_step(source->metadata));
        put_held_out(text, &run, i, adapter_seal_step(source->metadata));
        return;
    }
    g_string_append(text, "| Training | not known: it was exported from outside its run |\n");
}

static void put_python(GString *text, const struct card *card, const char *base)
{
    const bool is_merged = card->format == FORMAT_MERGED,
               has_own_code = card->format == FORMAT_PEFT_REMOTE_CODE ||
                              card->source->adapter.shape->family->needs_remote_code;
    g_string_append_printf(text,
                           "```python\n%sfrom transformers import AutoModelForCausalLM\n\n"
                           "model = AutoModelForCausalLM.from_pretrained(\"%s\"%s)\n%s```\n",
                           is_merged ? "" : "from peft import PeftModel\n", is_merged ? "." : base,
                           has_own_code ? ", trust_remote_code=True" : "",
                           is_merged ? "" : "model = PeftModel.from_pretrained(model, \".\")\n");
}

static void put_commands(GString *text, const struct card *card, const char *repository)
{
    /* vLLM takes only some ranks for its limit, and each power of two from 8 is one. */
    size_t rank_limit = 8;
    while (rank_limit < card->source->adapter.spec.rank)
        rank_limit *= 2;
    const char *base = repository ? repository : "BASE_MODEL";
    g_string_append_printf(text, "\n## Loading it\n\nIn this folder%s:\n\n",
                           repository || card->format == FORMAT_MERGED
                               ? ""
                               : ", with the base model's folder for `BASE_MODEL`");
    if (card->format == FORMAT_GGUF)
        g_string_append_printf(
            text,
            "```sh\nconvert_hf_to_gguf.py %s%s%s --outfile " GGUF_BASE_NAME "\n"
            "llama-cli --model " GGUF_BASE_NAME " --lora " GGUF_ADAPTER_NAME "\n"
            "ollama create tuned && ollama run tuned\n```\n\n"
            "The converter is llama.cpp's. A published GGUF of the same model will do as well.\n",
            repository ? "\"$(hf download --quiet " : "", base, repository ? ")\"" : "");
    else if (card->format == FORMAT_SGLANG)
        g_string_append_printf(text,
                               "```sh\npython -m sglang.launch_server --model-path %s "
                               "--enable-lora --lora-paths tuned=. --lora-strict-loading\n```\n",
                               base);
    else if (card->format == FORMAT_VLLM)
        g_string_append_printf(text,
                               "```sh\nvllm serve %s --enable-lora --max-lora-rank %zu "
                               "--lora-modules tuned=.\n```\n",
                               base, rank_limit);
    else
        put_python(text, card, base);
    AUTO_FREE char *advice = thinking_mode_advice(card->source->adapter.serving);
    if (advice)
        g_string_append_printf(text, "\nFor the chats that it was trained on, %s.\n", advice);
}

int card_write(const struct card *card, const char *folder)
{
    AUTO_FREE char *found = hub_repository_of(card->model);
    const char *repository = found && hub_is_repository_name(found) ? found : NULL;
    g_autoptr(GString) text = g_string_new(NULL);
    put_front_matter(text, card->format, repository);
    put_adapter(text, card, repository);
    put_training(text, card);
    put_commands(text, card, repository);
    AUTO_FREE char *path = text_printf("%s/" CARD_NAME, folder);
    return file_publish(path, text->str, text->len);
}
