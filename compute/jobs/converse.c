/* One answer after another, to the turns that lazylora-converse sends to standard input. Each is a
   line of JSON: the "ids" of the whole conversation, the "most" tokens to add, and how many of the
   ids are "settled", so that the next turn will begin with them too.

   A turn computes only what follows the tokens that it shares with the last. Keys can be cut back
   to any token. A recurrent state cannot, so a copy of it stays at the settled position. */
#include "compute/jobs/answers.h"
#include "compute/jobs/jobs.h"
#include "compute/model/attention/block.h"
#include "compute/peers/announce.h"
#include "proto/util/alloc.h"
#include "proto/util/clock.h"
#include "proto/util/fields.h"
#include "proto/util/random.h"

#include <stdio.h>

static int refuse_turn(void)
{
    return FAIL("a line of compute's input is not a turn that fits this conversation");
}

/* `ids` has the answer's `seen` tokens, and takes the turn's. */
static int begin_turn(const struct engine *engine, const json_t *turn, uint32_t *ids,
                      struct continuation *answer)
{
    const json_t *sent = json_object_get(turn, "ids");
    const size_t count = json_array_size(sent), most = field_size(turn, "most");
    if (!count || !most || count + most > engine->layout.longest)
        return refuse_turn();
    size_t shared = size_min(answer->seen, count - 1);
    for (size_t i = 0; i < count; i++) {
        const size_t id = (size_t)json_integer_value(json_array_get(sent, i));
        if (id >= engine->shape.vocabulary)
            return refuse_turn();
        shared = i < shared && ids[i] != id ? i : shared;
        ids[i] = (uint32_t)id;
    }
    if (attention_state_floats(&engine->shape)) {
        if (shared < answer->seen) {
            shared = answer->anchor = answer->anchor <= shared ? answer->anchor : 0;
            answer->slot = 0;
        }
        const size_t settled = size_min(field_size(turn, "settled"), count);
        answer->anchor = settled > shared ? settled : answer->anchor;
    }
    answer->seen = shared;
    answer->unseen = ids + shared;
    answer->unseen_count = count - shared;
    answer->tokens_left = most;
    return STATUS_OK;
}

int converse_job(struct engine *engine)
{
    const struct settings *settings = &engine->job->settings;
    AUTO_FREE float *logits = allocate(engine->shape.vocabulary, sizeof *logits);
    engine->logits = rows_of(logits, 1, engine->shape.vocabulary);
    AUTO_FREE uint32_t *ids = allocate(engine->layout.longest, sizeof *ids);
    struct continuation answer = {.adapter = sole_adapter(engine),
                                  .sampler = {settings->temperature, settings->top_p,
                                              random_next(&(uint64_t){settings->seed})}};
    struct generation self = {{.engine = engine}, &answer, .count = 1};
    TRY(announce_start(engine->stage, 0, 1));
    AUTO_FREE char *line = NULL;
    for (size_t room = 0; getline(&line, &room, stdin) > 0;) {
        json_auto_t *turn = json_loads(line, 0, NULL);
        TRY(begin_turn(engine, turn, ids, &answer));
        engine->meter.clock = clock_now(); /* the wait for a person is no layer's */
        for (bool has_ended = false; !has_ended;) {
            if (answer.unseen == &answer.newest)
                ids[answer.seen] = answer.newest;
            TRY(answers_advance(&self, &has_ended));
        }
    }
    return STATUS_OK;
}
