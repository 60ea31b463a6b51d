#include "compute/plan/summary.h"

#include "compute/plan/data_summary.h"
#include "compute/plan/division.h"
#include "compute/plan/machine_summary.h"
#include "compute/sweep/engine.h"
#include "proto/run/recipe.h"
#include "proto/util/alloc.h"
#include "proto/util/fields.h"
#include "proto/util/output.h"
#include "proto/util/quantity.h"

#include <math.h>
#include <time.h>

static struct quantity finish_date(const struct plan *plan)
{
    const time_t when = time(NULL) + (time_t)plan_total_seconds(plan);
    struct quantity date = {"never"};
    struct tm parts;
    if (localtime_r(&when, &parts))
        strftime(date.text, sizeof date.text, "%Y-%m-%d %H:%M", &parts);
    return date;
}

static const double WORTH_TELLING = 0.95;

static double computed_tokens(const struct plan *plan)
{
    return round(plan->work.computed.filling * plan->work.computed.tokens *
                 (double)size_min(plan->layout.batch_tokens, plan->data_tokens));
}

static size_t redone_layers(const struct plan *plan)
{
    return layout_redone_layers(&plan->layout, plan->work.shape.layers - plan->work.lowest_layer);
}

/* In a short job, the one reading of a model that then stays in memory can be most of the time. */
static bool loading_limits(const struct plan *plan)
{
    return plan->time.bytes_read == 0 && plan->time.loading > plan_total_seconds(plan) / 2;
}

static bool disk_limits(const struct plan *plan)
{
    return plan->time.reading > plan->time.arithmetic || loading_limits(plan);
}

static const char *best_help(const struct plan *plan)
{
    const struct time_bill *time = &plan->time;
    if (!disk_limits(plan))
        return time->seconds - time->other_stages > 1.2 * time->arithmetic
                   ? "more --memory, to read further ahead"
                   : "more cores, or fewer --layers";
    if (loading_limits(plan))
        return "a faster disk";
    if (time->dense_reading > 0.3 * time->reading)
        return "a --trunk on a fast disk, or a larger batch";
    return time->reading > 2 * time->arithmetic && !plan->work.measures_steps
               ? "a larger batch, which costs little more time, or a faster disk"
               : "a faster disk, or a copy of the model on a second one";
}

static void print_export(const json_t *export, const char *heading, FILE *out)
{
    const char *format = field_text(export, "format"), *engine = field_text(export, "engine"),
               *obstacle = field_text(export, "obstacle");
    const double bytes = field_real(export, "bytes");
    fprintf(out, "  %-10s %-10s ", heading, engine ? engine : format);
    if (obstacle)
        fprintf(out, "no: %s\n", obstacle);
    else
        fprintf(out, "yes: export --format %s writes %s\n", format,
                bytes > 0 ? quantity_bytes(bytes).text : "each shard that changes");
}

static void print_adapter(const struct job *job, size_t index, FILE *out)
{
    const struct job_adapter *adapter = &job->adapters[index];
    const char *name = adapter->name, *target = NULL;
    fprintf(out, "  %-10s %s%srank %zu, %zu values; modules:", "adapter", name ? name : "",
            name ? ": " : "", job->adapters[index].spec.rank,
            adapter_total_floats(&job->adapters[index].spec, &job->shape));
    const json_t *count = NULL;
    json_object_foreach (adapter->matches, target, count)
        fprintf(out, " %s (%lld)", target, json_integer_value(count));
    fputc('\n', out);
    AUTO_FREE char *lr = layout_measures_steps(&job->layout) && !adapter->has_lr
                             ? text_printf("measured")
                             : text_printf("%g", adapter->lr);
    if (job->adapter_count > 1)
        output_printf(out, "  %-10s lr %s, %zu steps on %s\n", "", lr, adapter->steps,
                      job->datasets[adapter->dataset].paths.at[0]);
    const enum loss_kind loss = loss_named(job->datasets[adapter->dataset].loss);
    if (loss != LOSS_SFT)
        fprintf(out, "  %-10s %s, beta %g, lr %s%s\n", "loss", loss_name(loss), adapter->beta, lr,
                !loss_has_reference(loss) ? ""
                : adapter->source         ? "; the reference is the adapter that it starts from"
                                          : "; the reference is the base model");
    if (index && json_equal(adapter->exports, job->adapters[index - 1].exports))
        return;
    for (size_t i = 0; i < json_array_size(adapter->exports); i++)
        print_export(json_array_get(adapter->exports, i), i ? "" : "served by", out);
}

static void print_recipe(const struct plan *plan, FILE *out)
{
    fprintf(out, "  %-10s %s%s%s\n", "optimizer", layout_optimizer(&plan->layout),
            plan->recipe_reason ? ", because " : "",
            plan->recipe_reason ? plan->recipe_reason : "");
    if (plan->work.measures_steps)
        fprintf(out,
                "  %-10s %seach step is checked on %zu tokens, and cut back if the loss jumps\n",
                "", plan->search_time.seconds > 0 ? "the rate is measured; " : "",
                plan->layout.probe_tokens);
}

static void print_cache(const struct plan *plan, FILE *out)
{
    const struct cache_bill *cache = &plan->cache;
    if (cache->use == CACHE_TRACED)
        fprintf(out, "  %-10s none, because --trace records every layer\n", "cache");
    if (cache->use == CACHE_MISMATCHED)
        fprintf(out, "  %-10s none, because kto makes new sequences in every step\n", "cache");
    if (cache->use == CACHE_TOO_LARGE)
        fprintf(
            out,
            "  %-10s none: it would take %s more, and %s is free; --cache DIR puts it elsewhere\n",
            "cache", quantity_bytes(cache->missing_bytes).text,
            quantity_bytes(cache->free_bytes).text);
    if (cache->use != CACHE_USED)
        return;
    output_printf(out, "  %-10s %s for the layers below %zu, in %s\n", "cache",
                  quantity_bytes(cache->bytes).text, plan->work.cached_layers,
                  plan->work.job->layout.cache.folder);
    if (cache->fill_sweeps)
        fprintf(out, "  %-10s %s to fill first, in %zu sweep%s of up to %zu tokens: about %s\n", "",
                quantity_bytes(cache->missing_bytes).text, cache->fill_sweeps,
                cache->fill_sweeps == 1 ? "" : "s", cache->fill_tokens,
                quantity_seconds(cache->fill_seconds).text);
    fprintf(out, "  %-10s a step reads %s in place of %s, and takes %s in place of %s\n", "",
            quantity_bytes(plan->time.bytes_read).text,
            quantity_bytes(cache->time_without.bytes_read).text,
            quantity_seconds(plan->time.seconds).text,
            quantity_seconds(cache->time_without.seconds).text);
}

void summary_print(const struct plan *plan, FILE *out)
{
    const struct job *job = plan->work.job;
    const struct time_bill *time = &plan->time;
    const double steps = (double)plan->steps;
    fputs("Plan\n", out);
    machine_summary_print_download(plan, out);
    for (size_t i = 0; i < job->dataset_count; i++)
        data_summary_print(&job->datasets[i], out);
    for (size_t i = 0; i < job->adapter_count; i++)
        print_adapter(job, i, out);
    print_recipe(plan, out);
    fprintf(out, "  %-10s %zu tokens%s%s; %zu step%s\n", "batch", plan->layout.batch_tokens,
            plan->batch_reason ? ", because " : "", plan->batch_reason ? plan->batch_reason : "",
            plan->steps, plan->steps == 1 ? "" : "s");
    if (plan->work.computed.tokens < WORTH_TELLING)
        fprintf(out,
                "  %-10s about %.0f are computed: the others are shared, or follow a row's last "
                "label\n",
                "", computed_tokens(plan));
    division_print(job, out);
    fprintf(out, "  %-10s %s of %s: %s for weights, %s for activations\n", "memory",
            quantity_bytes((double)job->layout.memory_bytes).text,
            quantity_bytes((double)plan->memory).text,
            quantity_bytes((double)plan->pool_bytes).text,
            quantity_bytes((double)plan->layout.workspace_bytes).text);
    if (plan->layout.expert_tokens)
        fprintf(out, "  %-10s the experts serve %zu tokens at a time, which adds %s to a step\n",
                "", plan->layout.expert_tokens, quantity_seconds(plan->rounds_seconds).text);
    if (plan->memory_bill.files)
        fprintf(out, "  %-10s and %s for files on a RAM disk, which a reboot will lose\n", "",
                quantity_bytes((double)plan->memory_bill.files).text);
    if (job->device.name)
        fprintf(out, "  %-10s %s, with up to %s of its memory\n", "device", job->device.name,
                quantity_bytes((double)job->device.memory_bytes).text);
    fprintf(out, "  %-10s %s at once, %s written in all; checkpoints take up to %s\n", "scratch",
            quantity_bytes(plan->scratch.peak).text,
            quantity_bytes(plan->scratch.written * steps).text,
            quantity_bytes(demand_checkpoint_bytes(&plan->work)).text);
    if (redone_layers(plan))
        fprintf(out,
                "  %-10s it holds %zu layers, so the forward of %zu is done again, which adds %s "
                "to a step\n",
                "", plan->layout.kept_layers, redone_layers(plan),
                quantity_seconds(plan->redoing_seconds).text);
    print_cache(plan, out);
    machine_summary_print_speeds(plan, out);
    AUTO_FREE char *ending = job->settings.gflops > 0
                                 ? text_printf("a projection, for %g GFLOP/s", job->settings.gflops)
                             : job->model.download_bytes
                                 ? text_printf("once the weights are here")
                                 : text_printf("started now, it ends %s", finish_date(plan).text);
    fprintf(out, "  %-10s about %s a step, %s in all: %s\n", "time",
            quantity_seconds(plan_step_seconds(plan)).text,
            quantity_seconds(plan_total_seconds(plan)).text, ending);
    if (plan->work.measures_steps)
        fprintf(out, "  %-10s of which %s for the sweeps that only measure a step\n", "",
                quantity_seconds(plan->search_time.seconds + plan->check_time.seconds).text);
    if (time->loading > 0 && time->bytes_read == 0)
        fprintf(out, "  %-10s the model stays in memory, and reading it once takes %s of that\n",
                "", quantity_seconds(time->loading).text);
    AUTO_FREE char *reading =
        loading_limits(plan)
            ? text_printf(", once the model is read")
            : text_printf(" and reads %s in %s", quantity_bytes(time->bytes_read).text,
                          quantity_seconds(time->reading).text);
    fprintf(out, "  %-10s %s: a step computes for %s (%s)%s\n", "limited by",
            disk_limits(plan) ? "the disk" : "arithmetic", quantity_seconds(time->arithmetic).text,
            job->layout.precision, reading);
    fprintf(out, "  %-10s %s\n", "best help", best_help(plan));
    machine_summary_print_remedies(plan, out);
}

void summary_print_time(const struct plan *plan, FILE *out)
{
    struct workload work = plan->work;
    if (plan->cache.use == CACHE_TOO_LARGE)
        print_cache(plan, out);
    const size_t later = size_max(work.generated_tokens, 1) - 1, sweeps = plan->steps - later;
    const double first = plan->time.loading + plan->time.seconds * (double)sweeps;
    if (!work.generated_tokens) {
        fprintf(out, "%zu tokens take %zu sweep%s: about %s\n", plan->data_tokens, sweeps,
                sweeps == 1 ? "" : "s", quantity_seconds(first).text);
        return;
    }
    work.label_share = 1;
    work.past_length = work.typical_length + (double)later / 2;
    const struct time_bill token =
        demand_time(&work, &plan->speeds, (double)work.generated_sequences, plan->pool_bytes);
    fprintf(out, "The first token takes about %s and each further one %s: %s for %zu tokens\n",
            quantity_seconds(first).text, quantity_seconds(token.seconds).text,
            quantity_seconds(first + token.seconds * (double)later).text, work.generated_tokens);
}

void summary_print_json(const struct plan *plan, FILE *out)
{
    const struct job *job = plan->work.job;
    json_auto_t *report = job_plan_to_json(job);
    field_set_real(report, "scratch_bytes_written", plan->scratch.written * (double)plan->steps);
    field_set_real(report, "checkpoint_bytes", demand_checkpoint_bytes(&plan->work));
    field_set_real(report, "computed_tokens", computed_tokens(plan));
    field_set_real(report, "redoing_seconds", plan->redoing_seconds);
    field_set_real(report, "bytes_read_per_step", plan->time.bytes_read);
    if (plan->cache.use == CACHE_USED) {
        field_set_real(report, "cache_bytes", plan->cache.bytes);
        field_set_real(report, "fill_seconds", plan->cache.fill_seconds);
        field_set_real(report, "bytes_read_without_cache", plan->cache.time_without.bytes_read);
        field_set_real(report, "seconds_without_cache", plan->cache.time_without.seconds);
    }
    json_object_set_new(report, "optimizer", json_string(layout_optimizer(&plan->layout)));
    field_set_real(report, "total_seconds", plan_total_seconds(plan));
    field_set_real(report, "search_seconds", plan->search_time.seconds);
    field_set_real(report, "check_seconds", plan->check_time.seconds);
    field_set_real(report, "arithmetic_seconds", plan->time.arithmetic);
    field_set_real(report, "loading_seconds", plan->time.loading);
    field_set_real(report, "reading_seconds", plan->time.reading);
    json_object_set_new(report, "finish", json_string(finish_date(plan).text));
    json_object_set_new(report, "limited_by",
                        json_string(disk_limits(plan) ? "disk" : "arithmetic"));
    json_object_set_new(report, "best_help", json_string(best_help(plan)));
    machine_summary_to_json(plan, report);
    json_dumpf(report, out, JSON_COMPACT);
    fputc('\n', out);
}
