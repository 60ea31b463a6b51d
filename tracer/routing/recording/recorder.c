#include "tracer/routing/recording/recorder.h"

#include "proto/util/alloc.h"
#include "proto/util/fields.h"
#include "proto/util/files.h"
#include "proto/util/folders.h"
#include "proto/util/quantity.h"
#include "tracer/routing/format/manifest.h"
#include "tracer/routing/recording/existing_traces.h"
#include "tracer/run/results.h"

#include <math.h>

bool job_is_recorded(const struct job *job)
{
    return job_trains(job) ? job->settings.trace : job->kind == JOB_TRACE;
}

static char *processor_name(void)
{
    char name[128] = "";
    FILE *file = fopen("/proc/cpuinfo", "re");
    for (char line[256]; file && !name[0] && fgets(line, sizeof line, file);)
        sscanf(line, "model name : %127[^\n]", name);
    if (file)
        fclose(file);
    return text_printf("%s", name);
}

/* The traces take about as much as the spool, which stays until they are all written. */
static int check_room(const struct recorder *recorder)
{
    const struct job *job = recorder->job;
    const uint64_t bytes = spool_bytes(&recorder->spool);
    const uint64_t unspooled = bytes - size_min(bytes, folder_used_bytes(recorder->spool.path));
    const char *const places[] = {job->settings.out, job->folder};
    const uint64_t wanted[] = {bytes + (folders_share_disk(places[0], places[1]) ? unspooled : 0),
                               unspooled};
    for (size_t i = 0; i < COUNT_OF(places); i++)
        if (folder_free_bytes(places[i]) < wanted[i])
            return REFUSE("the routing needs %s on the disk of %s, which has %s free; make room, "
                          "give another --%s, or give --max-tokens",
                          quantity_bytes((double)wanted[i]).text, places[i],
                          quantity_bytes((double)folder_free_bytes(places[i])).text,
                          i ? "scratch" : "out");
    return STATUS_OK;
}

int recorder_open(struct recorder *recorder, const struct job *job,
                  const uint64_t *peak_memory_bytes)
{
    *recorder = (struct recorder){
        .job = job, .peak_memory_bytes = peak_memory_bytes, .processor = processor_name()};
    if (job_trains(job))
        return spool_open(&recorder->spool, job->folder, &job->shape, 0);
    TRY(sources_open(&recorder->sources, job));
    TRY(spool_open(&recorder->spool, job->keeps_work ? job->scratch : job->folder, &job->shape,
                   recorder->sources.data.totals.tokens));
    TRY(check_room(recorder));
    return existing_traces_check(&recorder->sources);
}

int recorder_sync(struct recorder *recorder)
{
    return recorder->job ? spool_sync(&recorder->spool) : STATUS_OK;
}

void recorder_close(struct recorder *recorder, bool finished)
{
    spool_close(&recorder->spool, finished && recorder->job && !recorder->job->keeps_work);
    sources_close(&recorder->sources);
    free(recorder->processor);
    free(recorder->places);
}

static json_t *describe_job(const struct recorder *recorder, size_t tokens)
{
    const struct job *job = recorder->job;
    json_t *manifest = manifest_create(tokens, job->shape.experts, job->shape.top_k);
    json_object_update_new(manifest,
                           json_pack("{s:s?, s:s?, s:s?, s:s}", "compute_dtype",
                                     job->layout.precision, "model_dir",
                                     job->settings.model.count ? job->settings.model.at[0] : NULL,
                                     "adapter", job->settings.adapter, "cpu", recorder->processor));
    json_object_update_new(manifest, trace_origin(job));
    field_set_size(manifest, "threads", job->layout.threads);
    field_set_size(manifest, "layers_requested", job->shape.layers);
    field_set_real(manifest, "peak_rss_gb",
                   round((double)*recorder->peak_memory_bytes / 1e7) / 100);
    return manifest;
}

/* Those whose rows all come before `end`. */
static int write_groups(struct recorder *recorder, size_t end)
{
    struct sources *sources = &recorder->sources;
    for (size_t group = 0; group < sources->group_count; group++) {
        if (sources->groups[group].is_written || sources->groups[group].last_row >= end)
            continue;
        AUTO_EXCERPT struct excerpt excerpt = {0};
        TRY(sources_excerpt(sources, group, &excerpt));
        AUTO_FREE char *folder = sources_folder(sources, group);
        json_auto_t *manifest = describe_job(recorder, excerpt.tokens);
        sources_describe(sources, group, &excerpt, manifest);
        TRY(excerpt_write(&excerpt, &recorder->spool, folder, manifest));
        sources->groups[group].is_written = true;
    }
    return STATUS_OK;
}

/* Of the sequences [first, end), which have one adapter. */
static int write_variant(const struct recorder *recorder, size_t first, size_t end)
{
    const struct job *job = recorder->job;
    const Lazylora__Sweep *sweep = recorder->sweep;
    const size_t adapter = (size_t)sweep->adapters[first], place = recorder->places[first];
    const char *variant = job->adapters[adapter].name;
    AUTO_FREE char *step = run_trace_path(job->folder, sweep->step);
    AUTO_FREE char *folder = text_printf("%s/%s", step, variant ? variant : "");
    AUTO_FREE char *adapter_home = job_adapter_home(job, adapter);

    AUTO_EXCERPT struct excerpt excerpt =
        excerpt_allocate(end - first, recorder->places[end] - place);
    for (size_t i = first; i < end; i++)
        excerpt.rows[i - first] = (struct excerpt_row){recorder->places[i], sweep->lengths[i]};
    for (size_t token = 0; token < excerpt.tokens; token++) {
        excerpt.ids[token] = sweep->token_ids[place + token];
        excerpt.trained[token] = sweep->n_labelled && sweep->labelled[place + token] ? 1 : 0;
    }
    json_auto_t *manifest = describe_job(recorder, excerpt.tokens);
    json_object_set_new(manifest, "tag", json_sprintf("step %u", sweep->step));
    json_object_set_new(manifest, "adapter", json_sprintf("%s/adapter", adapter_home));
    field_set_size(manifest, "step", sweep->step);
    return excerpt_write(&excerpt, &recorder->spool, folder, manifest);
}

static int check_spool(const struct recorder *recorder, bool *is_complete)
{
    *is_complete = true;
    for (size_t layer = 0; layer < recorder->job->shape.layers; layer++) {
        struct spool_seal seal;
        TRY(spool_read_seal(&recorder->spool, recorder->spool.step, layer, &seal));
        *is_complete &= seal.format != 0;
    }
    return STATUS_OK;
}

static int write_step(const struct recorder *recorder)
{
    const Lazylora__Sweep *sweep = recorder->sweep;
    bool is_complete = false;
    TRY(check_spool(recorder, &is_complete));
    /* Hours of training are not thrown away for their trace. */
    if (sweep->resumed && !is_complete) {
        AUTO_FREE char *folder = run_trace_path(recorder->job->folder, sweep->step);
        if (!file_exists(folder))
            warning("step %u has no trace: its first layers were not recorded", sweep->step);
        return STATUS_OK;
    }
    /* A run keeps each adapter's sequences together. */
    for (size_t first = 0, end = 0; first < sweep->trained_sequences; first = end) {
        while (end < sweep->trained_sequences && sweep->adapters[end] == sweep->adapters[first])
            end++;
        TRY(write_variant(recorder, first, end));
    }
    return STATUS_OK;
}

static int write_traces(struct recorder *recorder)
{
    const Lazylora__Sweep *sweep = recorder->sweep;
    if (!sweep)
        return STATUS_OK;
    TRY(job_trains(recorder->job) ? write_step(recorder)
                                  : write_groups(recorder, sweep->rows[0] + sweep->n_rows));
    recorder->sweep = NULL;
    return STATUS_OK;
}

/* A trace job's sweep has whole rows that follow each other in the dataset. */
static int find_first_place(const struct recorder *recorder, const Lazylora__Sweep *sweep,
                            size_t *place)
{
    const struct token_file *data = &recorder->sources.data;
    struct token_row row = {0};
    bool fits = sweep->n_rows > 0;
    for (size_t i = sweep->n_rows; fits && i-- > 0;)
        fits = sweep->rows[i] == sweep->rows[0] + i && sweep->rows[i] < data->totals.rows &&
               token_file_row(data, sweep->rows[i], &row) == STATUS_OK &&
               row.length == sweep->lengths[i];
    *place = row.offset;
    return fits ? STATUS_OK : FAIL("compute traced rows that the data does not have");
}

static int begin_sweep(struct recorder *recorder, const Lazylora__Sweep *sweep)
{
    const bool trains = job_trains(recorder->job);
    size_t first = 0;
    if (!trains) {
        const bool is_redone = recorder->sweep && recorder->spool.step == sweep->step;
        if (!is_redone)
            TRY(write_traces(recorder));
        TRY(find_first_place(recorder, sweep, &first));
    }
    recorder->sweep = trains && !sweep->trained_sequences ? NULL : sweep;
    recorder->places = reallocate(recorder->places, sweep->n_lengths + 1, sizeof *recorder->places);
    recorder->places[0] = first;
    for (size_t i = 0; i < sweep->n_lengths; i++)
        recorder->places[i + 1] = recorder->places[i] + sweep->lengths[i];
    recorder->layer_tokens = 0;
    return recorder->sweep ? spool_begin(&recorder->spool, sweep, first) : STATUS_OK;
}

static int take_routing(struct recorder *recorder, const Lazylora__Routing *routing)
{
    if (routing->layer != recorder->layer)
        recorder->layer_tokens = 0;
    recorder->layer = routing->layer;
    recorder->layer_tokens += routing->n_norms;
    return spool_write(&recorder->spool, routing);
}

static int take_layer(struct recorder *recorder, const Lazylora__LayerDone *done)
{
    if (done->phase == LAZYLORA__PHASE__PHASE_HEAD)
        return spool_seal(&recorder->spool, done);
    if (done->phase != LAZYLORA__PHASE__PHASE_FORWARD)
        return STATUS_OK;
    if (done->layer != recorder->layer || recorder->layer_tokens < recorder->spool.tokens)
        return FAIL("compute finished layer %u without sending all its routing", done->layer);
    recorder->layer_tokens = 0;
    return spool_seal(&recorder->spool, done);
}

int recorder_take(struct recorder *recorder, const event_t *event)
{
    if (event->body_case == KIND(SWEEP))
        return begin_sweep(recorder, event->sweep);
    if (!recorder->sweep)
        return STATUS_OK;
    switch (event->body_case) {
    case KIND(ROUTING):
        return take_routing(recorder, event->routing);
    case KIND(LAYER):
        return take_layer(recorder, event->layer);
    case KIND(SEQUENCE_LOSS):
        return spool_write_losses(&recorder->spool,
                                  recorder->places[event->sequence_loss->sequence],
                                  event->sequence_loss);
    case KIND(STEP):
    case KIND(ENDED):
        return write_traces(recorder);
    default:
        return STATUS_OK;
    }
}
