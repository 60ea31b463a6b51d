/* Before a run trains: the frozen layers, over every sequence that it will want and the cache
   lacks. No backward follows, so these sweeps have a layout of their own and are far larger. */
#include "compute/jobs/jobs.h"
#include "compute/peers/announce.h"
#include "compute/store/outcomes.h"
#include "compute/store/wanted.h"
#include "compute/sweep/sweep.h"
#include "proto/util/alloc.h"
#include "proto/util/random.h"

#include <glib.h>

struct cache_filling {
    struct engine *engine;
    size_t sweeps;
    uint64_t digest; /* of the batch's sequences */
    GArray *names;   /* in the cache: of those, in order */
    GArray *stopped; /* likewise, of a sweep that was under way at a stop */
    size_t recalled; /* how many of those have come up again */
};

/* Its first sequences may be in the cache by now, and its files are of no use without them. */
static void recall_stopped_sweep(struct cache_filling *self)
{
    struct engine *engine = self->engine;
    const struct resume_point *point = &engine->resume_point;
    struct outcome_place place = {.key = point->batch_digest};
    uint64_t count = 0;
    if (!point->position || point->position >= engine->cache.layer ||
        !outcome_read(&engine->outcomes, place, &count, sizeof count))
        return;
    place.first_row = outcome_rows(sizeof count);
    g_array_set_size(self->stopped, (guint)count);
    if (!outcome_read(&engine->outcomes, place, self->stopped->data, count * sizeof(uint64_t)))
        g_array_set_size(self->stopped, 0);
}

static int note_sequences(struct cache_filling *self)
{
    struct scratch *outcomes = &self->engine->outcomes;
    const uint64_t count = self->names->len;
    struct outcome_place place = {.key = self->digest};
    TRY(outcome_write(outcomes, place, &count, sizeof count));
    place.first_row = outcome_rows(sizeof count);
    TRY(outcome_write(outcomes, place, self->names->data, count * sizeof(uint64_t)));
    g_array_set_size(self->names, 0);
    return scratch_settle(outcomes, true);
}

static int run_sweep(struct cache_filling *self, bool another_follows)
{
    struct engine *engine = self->engine;
    if (engine->resume_point.batch_digest != self->digest ||
        engine->resume_point.position >= engine->cache.layer)
        engine->resume_point = (struct resume_point){.batch_digest = self->digest};
    engine->resume_point.step = ++self->sweeps;
    engine->another_follows = another_follows;
    TRY(note_sequences(self));
    int status = sweep_run(engine);
    if (status == STATUS_SCRATCH_LOST) {
        TRY(NOTIFY(engine->stage, WARNING, "%s; redoing the sweep", error_message()));
        engine->resume_point.position = 0;
        status = sweep_run(engine);
    }
    batch_free(&engine->batch);
    self->digest = 0;
    return status == STATUS_SCRATCH_LOST
               ? FAIL("%s again; resume with another --scratch", error_message())
               : status;
}

static int add_sequence(void *context, const uint32_t *ids, size_t count)
{
    struct cache_filling *self = context;
    struct engine *engine = self->engine;
    const struct cache_entry entry = cache_entry_of(&engine->cache, ids, count);
    const bool was_under_way = self->recalled < self->stopped->len &&
                               entry.name == g_array_index(self->stopped, uint64_t, self->recalled);
    self->recalled += was_under_way;
    if (engine->cache.read_only || (cache_has(&engine->cache, entry) && !was_under_way))
        return STATUS_OK;
    if (engine->batch.tokens + count > engine->layout.sweep_tokens)
        TRY(run_sweep(self, true));
    batch_add(&engine->batch, ids, NULL, count, NO_ADAPTER);
    self->digest = random_next(&self->digest) ^ entry.name;
    g_array_append_vals(self->names, &entry.name, 1);
    return STATUS_OK;
}

int fill_job(struct engine *engine)
{
    const struct job_layout *layout = &engine->layout;
    g_autoptr(GArray) names = g_array_new(false, false, sizeof(uint64_t)),
                      stopped = g_array_new(false, false, sizeof(uint64_t));
    struct cache_filling self = {.engine = engine, .names = names, .stopped = stopped};
    TRY(announce_start(engine->stage, 0, layout->steps));
    engine->resumable = true;
    resume_point_load(&engine->resume_point, &engine->scratch);
    recall_stopped_sweep(&self);
    TRY(wanted_visit(engine->job, layout->steps_done, add_sequence, &self));
    if (engine->batch.count && !engine->cache.read_only)
        TRY(run_sweep(&self, false));
    return scratch_clear(&engine->scratch);
}
