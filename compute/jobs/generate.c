/* Answers go prompt by prompt, the base's first. */
#include "compute/jobs/answers.h"
#include "compute/jobs/jobs.h"
#include "compute/peers/announce.h"
#include "compute/peers/intake.h"
#include "proto/util/alloc.h"
#include "proto/util/random.h"

static void start_answers(struct generation *self, const Lazylora__Batch *prompts)
{
    const struct engine *engine = self->series.engine;
    const struct settings *settings = &engine->job->settings;
    const size_t copies = self->count / prompts->n_rows;
    uint64_t seeds = settings->seed;
    for (size_t row = 0, first = 0; row < prompts->n_rows; first += prompts->lengths[row++]) {
        /* The base and the adapter draw the same numbers, so only the model tells them apart. */
        const struct sampler sampler = {settings->temperature, settings->top_p,
                                        random_next(&seeds)};
        for (size_t copy = 0; copy < copies; copy++)
            self->answers[row * copies + copy] = (struct continuation){
                prompts->ids + first, prompts->lengths[row], .tokens_left = settings->max_tokens,
                .sampler = sampler,
                .adapter = copy + 1 < copies ? NO_ADAPTER : sole_adapter(engine)};
    }
}

static int answer_all(struct generation *self, const Lazylora__Batch *prompts)
{
    start_answers(self, prompts);
    for (bool have_ended = false; !have_ended;)
        TRY(answers_advance(self, &have_ended));
    return STATUS_OK;
}

int generate_job(struct engine *engine)
{
    const struct job *job = engine->job;
    if (job->settings.converses)
        return converse_job(engine);
    const struct job_dataset *facts = &job->datasets[0];
    AUTO_MESSAGE message_t *prompts = NULL;
    TRY(intake_request(&engine->reader, &engine->shape,
                       (struct row_request){.max_tokens = facts->tokens}, &prompts));
    if (!prompts->batch->n_rows || prompts->batch->n_rows != facts->rows)
        return bus_reject(&engine->reader, prompts);

    const size_t count = prompts->batch->n_rows * job_compared_models(job);
    AUTO_FREE struct continuation *answers = allocate(count, sizeof *answers);
    AUTO_FREE float *logits = allocate(count * engine->shape.vocabulary, sizeof *logits);
    engine->logits = rows_of(logits, count, engine->shape.vocabulary);
    struct generation self = {{.engine = engine, .may_start_over = true}, answers, .count = count};

    TRY(announce_start(engine->stage, 0, job->layout.steps));
    const int status = answer_all(&self, prompts->batch);
    if (status != STATUS_SCRATCH_LOST)
        return status;
    self.sweeps_printed = self.series.sweeps - 1;
    self.series = (struct series){.engine = engine};
    return answer_all(&self, prompts->batch);
}
