#include "optim/export/export.h"

#include "optim/adapter/provenance.h"
#include "optim/export/best_or_last.h"
#include "optim/export/card.h"
#include "optim/export/destination.h"
#include "optim/export/expand.h"
#include "optim/export/gguf.h"
#include "optim/export/merged_model.h"
#include "proto/util/alloc.h"
#include "proto/util/fields.h"
#include "proto/util/files.h"
#include "proto/util/output.h"
#include "proto/util/quantity.h"

#include <stdio.h>

#define ROUNDING_ERROR_LIMIT 0.25

static int check_targets(const struct export_flags *settings, enum export_format format,
                         const struct adapter *adapter)
{
    AUTO_FREE char *obstacle = format_obstacle(format, adapter);
    if (!obstacle)
        return STATUS_OK;
    const bool is_unproven = (format == FORMAT_SGLANG || format == FORMAT_VLLM) &&
                             format_suits_model(format, adapter->shape);
    if (is_unproven && settings->allow_unproven) {
        warning("%s; %scompare its output", obstacle,
                format == FORMAT_SGLANG ? "start it with --lora-strict-loading, and " : "");
        return STATUS_OK;
    }
    if (format == FORMAT_MERGED && shape_allows_fp8(adapter->shape))
        return REFUSE("%s cannot be merged into weights in FP8, where rounding would lose it; use "
                      "--format peft",
                      settings->adapter);
    const char *engine = format_engine(format);
    AUTO_FREE char *retraining =
        format_suits_model(format, adapter->shape)
            ? text_printf(", or train with %s%s", engine ? "--for " : "--targets portable",
                          engine ? engine : "")
            : NULL;
    AUTO_FREE char *merge_obstacle = format_obstacle(FORMAT_MERGED, adapter);
    return REFUSE("%s cannot be exported as %s: %s; %s%s", settings->adapter, format_name(format),
                  obstacle,
                  is_unproven                 ? "add --allow-unproven to try it regardless"
                  : engine && !merge_obstacle ? "use --format merged"
                                              : "choose another --format",
                  retraining ? retraining : "");
}

static int check_flags(const struct export_flags *settings, enum export_format format)
{
    if (settings->ollama_base && format != FORMAT_GGUF)
        return REFUSE("--ollama-base is only for --format gguf; leave it out");
    if (!text_equal(settings->container, "auto") &&
        (format == FORMAT_GGUF || format == FORMAT_MERGED))
        return REFUSE("--format %s has a container of its own; leave out --container",
                      format_name(format));
    if (format == FORMAT_MERGED && settings->dtype && !text_equal(settings->dtype, "fp32"))
        return REFUSE("a merged model keeps its weights' own types, or widens them; leave --dtype "
                      "out, or give fp32");
    return modelfile_check_base(settings->ollama_base);
}

/* The size comes first, so that it shows even when there is no room. */
static int begin(const struct export_flags *settings, uint64_t bytes, const char *detail,
                 struct staged_folder *destination)
{
    output_printf(settings->json ? stderr : stdout, "Writing %s to %s%s\n",
                  quantity_bytes((double)bytes).text, settings->out, detail);
    fflush(stdout);
    return destination_open(destination, settings->out, bytes);
}

static int write_adapter(const struct export_flags *settings, const struct expansion *expansion,
                         const char *folder)
{
    if (expansion->encoding.format != FORMAT_GGUF)
        return expansion_write(expansion, folder);
    TRY(gguf_write(expansion->source, &expansion->encoding, folder));
    return modelfile_write(settings->ollama_base, folder);
}

static int export_expanded(const struct export_flags *settings, const struct card *card,
                           struct adapter_file *source, json_t *result)
{
    AUTO_FREE char *trained_on = provenance_base_model(source);
    struct expansion expansion = {source, .model = card->model,
                                  .base_model = trained_on ? card->base_model : NULL};
    TRY(encoding_choose(&source->adapter, card->format, settings->dtype, settings->container,
                        &expansion.encoding));
    const uint64_t bytes = encoding_bytes(&source->adapter, &expansion.encoding);
    field_set_size(result, "bytes", bytes);
    struct staged_folder destination;
    TRY(begin(settings, bytes,
              expansion.encoding.pickled ? " (as a pickle, in which experts share tensors)" : "",
              &destination));
    int status = write_adapter(settings, &expansion, destination.partial_path);
    if (status == STATUS_OK)
        status = card_write(card, destination.partial_path);
    return staged_folder_finish(&destination, status);
}

static int check_rounding(const struct export_flags *settings, const struct merge *merge)
{
    const double share = rounding_share(merge->rounding);
    if (share <= ROUNDING_ERROR_LIMIT || settings->allow_rounding)
        return STATUS_OK;
    return REFUSE(
        "the adapter is so slight that rounding the merged weights would be an error of "
        "%.0f %% of its change; use %s--format peft, or accept that with --allow-rounding",
        100 * share, merge->widens ? "" : "--dtype fp32 or ");
}

/* A merged model has no adapter_config.json to say it. */
static int write_serving(const json_t *result, const char *folder)
{
    const json_t *serving = json_object_get(result, "serving");
    AUTO_FREE char *path = text_printf("%s/serving.json", folder);
    return serving ? file_publish_json(path, serving) : STATUS_OK;
}

static int export_merged(const struct export_flags *settings, const struct card *card,
                         struct adapter_file *source, json_t *result)
{
    const struct merge merge = {source, card->fingerprint, .widens = settings->given.dtype};
    __attribute__((cleanup(merged_model_free))) struct merged_model model;
    TRY(merged_model_plan(&model, merge, settings->model));
    TRY(check_rounding(settings, &model.merge));
    AUTO_FREE char *detail =
        text_printf(" (shards: %zu rewritten, %zu linked)", model.rewritten, model.linked);
    struct staged_folder destination;
    TRY(begin(settings, model.bytes, detail, &destination));
    int status = merged_model_write(&model, destination.partial_path);
    if (status == STATUS_OK)
        status = check_rounding(settings, &model.merge);
    if (status == STATUS_OK)
        status = write_serving(result, destination.partial_path);
    if (status == STATUS_OK)
        status = card_write(card, destination.partial_path);
    TRY(staged_folder_finish(&destination, status));

    field_set_size(result, "bytes", model.bytes);
    field_set_size(result, "shards_rewritten", model.rewritten);
    field_set_size(result, "shards_linked", model.linked);
    field_set_real(result, "rounding_error", rounding_share(model.merge.rounding));
    return STATUS_OK;
}

int export_adapter(const struct export_flags *settings, const struct shape *shape,
                   const char *model_fingerprint)
{
    const enum export_format format = format_named(settings->format);
    TRY(check_flags(settings, format));
    const char *out = settings->out;
    AUTO_ADAPTER struct adapter_file source = {0};
    TRY(adapter_file_open(&source, settings->adapter, shape));
    TRY(provenance_check(&source, model_fingerprint, &settings->waivers));
    TRY(check_targets(settings, format, &source.adapter));
    TRY(destination_check(out, settings->model));
    char fingerprint[FINGERPRINT_BYTES];
    TRY(adapter_file_fingerprint(&source, fingerprint));
    TRY(check_step_is_meant(settings->adapter, &source, fingerprint));

    json_auto_t *result = json_pack("{s:s, s:s, s:s}", "format", format_name(format), "out", out,
                                    "adapter_fingerprint", fingerprint);
    json_object_set_new(result, "serving", thinking_mode_to_json(source.adapter.serving));
    AUTO_FREE char *trained_on = provenance_base_model(&source);
    const char *base_model = model_fingerprint ? model_fingerprint : trained_on;
    const struct card card = {&source,
                              format,
                              fingerprint,
                              settings->model.at[0],
                              base_model,
                              .is_as_measured = adapter_is_sealed(source.metadata) &&
                                                !settings->waivers.allow_edited_adapter &&
                                                text_equal(base_model, trained_on)};
    TRY((format == FORMAT_MERGED ? export_merged : export_expanded)(settings, &card, &source,
                                                                    result));
    if (settings->json)
        return output_json(result, JSON_COMPACT);
    AUTO_FREE char *advice = thinking_mode_advice(source.adapter.serving);
    output_printf(stdout, "Wrote %s, whose " CARD_NAME " says how to load it%s%s\n", out,
                  advice ? "; " : "", advice ? advice : "");
    return STATUS_OK;
}
