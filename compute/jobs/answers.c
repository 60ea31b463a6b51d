#include "compute/jobs/answers.h"

#include "compute/peers/announce.h"
#include "proto/util/alloc.h"
#include "proto/util/fields.h"
#include "proto/util/output.h"

#include <math.h>

/* Of one answer in one sweep. */
struct pick {
    uint64_t id, random;
};

struct token_picking {
    struct generation *generation;
    struct pick *picks; /* for each sequence */
};

/* A prompt that does not fit goes on in the next sweep. */
static void add_unseen(struct engine *engine, struct continuation *answer, size_t index)
{
    const bool is_before_anchor = answer->seen < answer->anchor;
    const size_t count =
        size_min(is_before_anchor ? answer->anchor - answer->seen : answer->unseen_count,
                 engine->layout.sweep_tokens - engine->batch.tokens);
    if (!count)
        return;
    struct sequence *sequence =
        batch_add(&engine->batch, answer->unseen, NULL, count, answer->adapter);
    sequence->row = index;
    sequence->past = answer->seen;
    sequence->slots.from = answer->slot;
    sequence->slots.to = answer->slot = answer->anchor ? !is_before_anchor : !answer->slot;
    answer->unseen += count;
    answer->unseen_count -= count;
    answer->seen += count;
}

static int pick_tokens(void *context)
{
    const struct token_picking *picking = context;
    const struct engine *engine = picking->generation->series.engine;
    const size_t vocabulary = engine->shape.vocabulary;
    for (size_t i = 0; i < engine->batch.count; i++) {
        struct continuation *answer = &picking->generation->answers[engine->batch.sequences[i].row];
        const float *logits = row_at(engine->logits, i);
        if (answer->unseen_count)
            continue;
        for (size_t id = 0; id < vocabulary; id++)
            if (!isfinite(logits[id]))
                return FAIL("the logit of token %zu is not finite, so lm_head or the final norm is "
                            "damaged; run 'lazylora check --deep'",
                            id);
        picking->picks[i].id = sampler_pick(&answer->sampler, logits, vocabulary);
        picking->picks[i].random = answer->sampler.random;
    }
    return STATUS_OK;
}

static void extend_all(struct generation *self, const struct pick *picks, json_t *ids)
{
    const struct engine *engine = self->series.engine;
    for (size_t i = 0; i < self->count; i++)
        json_array_append_new(ids, json_null());
    for (size_t i = 0; i < engine->batch.count; i++) {
        const size_t index = engine->batch.sequences[i].row;
        struct continuation *answer = &self->answers[index];
        if (answer->unseen_count)
            continue;
        answer->newest = (uint32_t)picks[i].id;
        answer->sampler.random = picks[i].random;
        answer->unseen = &answer->newest;
        answer->unseen_count =
            --answer->tokens_left &&
            !size_list_has(engine->job->datasets[0].end_token_ids, answer->newest);
        json_array_set_new(ids, index, json_integer(answer->newest));
    }
}

int answers_advance(struct generation *self, bool *have_ended)
{
    struct series *series = &self->series;
    struct engine *engine = series->engine;
    batch_free(&engine->batch);
    for (size_t i = 0; i < self->count; i++)
        add_unseen(engine, &self->answers[i], i);
    *have_ended = !engine->batch.count;
    if (*have_ended)
        return STATUS_OK;

    engine->another_follows =
        engine->job->settings.converses || series->sweeps + 1 < engine->layout.steps;
    AUTO_FREE struct pick *picks = allocate(engine->batch.count, sizeof *picks);
    struct token_picking picking = {self, picks};
    TRY(series_sweep(series, (struct sweep_outcome){picks, engine->batch.count * sizeof *picks,
                                                    pick_tokens, .context = &picking}));
    json_auto_t *line = json_pack("{s:I, s:[]}", "sweep", (json_int_t)series->sweeps, "ids");
    extend_all(self, picks, json_object_get(line, "ids"));
    field_set_size(line, "tokens", engine->batch.tokens);
    field_set_real(line, "seconds", series->latest.seconds);
    field_set_size(line, "bytes_read", series->latest.bytes_read);
    TRY(announce_flush(engine->stage));
    if (series->sweeps <= self->sweeps_printed)
        return STATUS_OK;
    return output_json(line, JSON_COMPACT | JSON_REAL_PRECISION(6));
}
