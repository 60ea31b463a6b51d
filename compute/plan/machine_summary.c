#include "compute/plan/machine_summary.h"

#include "proto/util/alloc.h"
#include "proto/util/fields.h"
#include "proto/util/folders.h"
#include "proto/util/output.h"
#include "proto/util/quantity.h"

#include <math.h>

/* Of the probe's time, what its threads may wait for a processor on a machine that counts as idle.
 */
static const double IDLE_WAITING = 0.15;
static const double LEAST_GAIN = 0.005;

static bool is_busy(const struct plan *plan)
{
    return plan->waiting_share > IDLE_WAITING;
}

void machine_summary_print_download(const struct plan *plan, FILE *out)
{
    const struct job *job = plan->work.job;
    if (!job->model.download_bytes)
        return;
    const char *folder = job->settings.model.at[0];
    const uint64_t room = folder_free_bytes(folder);
    output_printf(out, "  %-10s about %s: the weights are not here, so none was checked\n",
                  "download", quantity_bytes((double)job->model.download_bytes).text);
    output_printf(out, "  %-10s %s has %s free%s\n", "", folder, quantity_bytes((double)room).text,
                  room < job->model.download_bytes ? ", which is too little" : "");
}

static int decimals_for(double flops)
{
    return flops < 10e9 ? 1 : 0;
}

void machine_summary_print_speeds(const struct plan *plan, FILE *out)
{
    const struct job *job = plan->work.job;
    const struct settings *settings = &job->settings;
    const double forward = plan->speeds.forward.dense_flops,
                 backward = plan->speeds.backward.dense_flops;
    fprintf(out, "  %-10s products at %.*f GFLOP/s", "speeds", decimals_for(forward),
            forward / 1e9);
    if (backward != forward)
        fprintf(out, " forward and %.*f backward", decimals_for(backward), backward / 1e9);
    if (settings->gflops > 0)
        fputs(", as described\n", out);
    else
        fprintf(out, ", measured with %zu thread%s\n", settings->threads,
                settings->threads == 1 ? "" : "s");
    fprintf(out, "  %-10s the disk at %s/s", "", quantity_bytes(job->model.read_rate).text);
    if (settings->trunk)
        fprintf(out, " and the trunk at %s/s", quantity_bytes(job->model.dense_read_rate).text);
    fprintf(out, ", %s\n",
            settings->disk_rate             ? "as described"
            : settings->max_read_rate.count ? "within --max-read-rate"
                                            : "measured");
    if (is_busy(plan))
        fprintf(
            out,
            "  %-10s the measurement waited %.0f %% of its time for a processor, so these times "
            "are unsure;\n  %-10s plan again when the machine is idle, or with fewer --threads\n",
            "busy", 100 * plan->waiting_share, "");
}

void machine_summary_print_remedies(const struct plan *plan, FILE *out)
{
    for (size_t i = 0; i < plan->remedy_count; i++) {
        const struct remedy *remedy = &plan->remedies[i];
        const double gain = 1 - remedy->seconds / plan_total_seconds(plan);
        fprintf(out, "  %-10s %s: ", i ? "" : "what if", remedy->change);
        if (remedy->lack)
            fprintf(out, "too little %s\n", remedy->lack);
        else if (fabs(gain) < LEAST_GAIN)
            fputs("no gain\n", out);
        else
            fprintf(out, "%s, %.0f %% %s\n", quantity_seconds(remedy->seconds).text,
                    100 * fabs(gain), gain > 0 ? "less" : "more");
    }
}

void machine_summary_to_json(const struct plan *plan, json_t *report)
{
    const struct job_model *model = &plan->work.job->model;
    if (model->download_bytes)
        field_set_size(report, "download_bytes", model->download_bytes);
    json_t *speeds = json_pack("{s:b}", "busy", is_busy(plan)), *remedies = json_array();
    field_set_real(speeds, "waiting_share", plan->waiting_share);
    field_set_real(speeds, "forward_flops", plan->speeds.forward.dense_flops);
    field_set_real(speeds, "backward_flops", plan->speeds.backward.dense_flops);
    field_set_real(speeds, "read_rate", model->read_rate);
    field_set_real(speeds, "dense_read_rate", model->dense_read_rate);
    json_object_set_new(report, "speeds", speeds);
    for (size_t i = 0; i < plan->remedy_count; i++) {
        const struct remedy *remedy = &plan->remedies[i];
        json_t *entry = json_pack("{s:s, s:s, s:s*}", "name", remedy->name, "change",
                                  remedy->change, "lacks", remedy->lack);
        if (!remedy->lack)
            field_set_real(entry, "total_seconds", remedy->seconds);
        json_array_append_new(remedies, entry);
    }
    json_object_set_new(report, "remedies", remedies);
}
