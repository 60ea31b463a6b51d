#include "optim/serve/server.h"

#include "optim/serve/update.h"
#include "optim/store/best.h"
#include "proto/util/alloc.h"

struct optim_server {
    struct optimizer *optimizer;
    const struct job *job;
    struct bus *bus;
    const struct arena *arena;
};

/* NULL unless the slice names a part that exists, and lies in the exchange area. */
static float *floats_of(const struct optim_server *server, const Lazylora__Slice *slice)
{
    const struct job *job = server->job;
    if (slice->adapter >= job->adapter_count || slice->layer >= job->shape.layers)
        return NULL;
    const size_t floats = adapter_part_floats(&job->adapters[slice->adapter].spec, &job->shape,
                                              slice->layer, slice->part);
    if (!floats || slice->offset % sizeof(float) ||
        !range_within(slice->offset, floats * sizeof(float), 0, server->arena->pool_offset))
        return NULL;
    return (float *)(server->arena->base + slice->offset);
}

static bool is_next_step(const struct optim_server *server, size_t step)
{
    return job_trains(server->job) && step == server->optimizer->steps_done + 1 &&
           step <= server->job->layout.steps;
}

static int answer_state(const struct optim_server *server)
{
    Lazylora__OptimState state = LAZYLORA__OPTIM_STATE__INIT;
    state.steps_done = (uint32_t)server->optimizer->steps_done;
    uint32_t trials[ADAPTER_LIMIT];
    for (size_t i = 0; i < server->job->adapter_count; i++)
        trials[i] = (uint32_t)optimizer_trials(server->optimizer, i);
    state.n_trials = server->job->adapter_count;
    state.trials = trials;
    state.revision = state.n_trials ? server->optimizer->states->current.pace.revision : 0;
    return bus_send(server->bus, MESSAGE(STATE, .state = &state));
}

static int answer_fetch(const struct optim_server *server, const message_t *request)
{
    const Lazylora__Slice *slice = request->fetch;
    float *values = floats_of(server, slice);
    if (!values || (slice->trial == TRIAL_REFERENCE
                        ? !job_has_reference_adapter(server->job, slice->adapter)
                        : slice->trial != TRIAL_WHOLE &&
                              slice->trial >= optimizer_trials(server->optimizer, slice->adapter)))
        return bus_reject(server->bus, request);
    TRY(adapter_state_fetch(&server->optimizer->states[slice->adapter], slice->layer, slice->part,
                            slice->trial, values));
    return bus_send(server->bus, SIGNAL(DONE, done));
}

static int answer_gradient(const struct optim_server *server, const message_t *request)
{
    const Lazylora__Slice *slice = request->gradient;
    const float *values = floats_of(server, slice);
    if (!values || !is_next_step(server, slice->step))
        return bus_reject(server->bus, request);
    TRY(optimizer_store_gradient(server->optimizer, slice->adapter, slice->layer, slice->part,
                                 values));
    return bus_send(server->bus, SIGNAL(DONE, done));
}

static int answer_measure(const struct optim_server *server, const message_t *request)
{
    if (!is_next_step(server, request->measure->step))
        return bus_reject(server->bus, request);
    const size_t adapters = server->job->adapter_count, layers = server->job->shape.layers;
    double norms[ADAPTER_LIMIT], lrs[ADAPTER_LIMIT];
    AUTO_FREE double *layer_norms = allocate(adapters * layers, sizeof *layer_norms);
    TRY(optimizer_measure(server->optimizer, request->measure->without_rows, layer_norms));
    for (size_t i = 0; i < adapters; i++) {
        server->optimizer->states[i].tokens =
            i < request->measure->n_tokens ? request->measure->tokens[i] : 0;
        norms[i] = server->optimizer->states[i].gradient_norm;
        lrs[i] = update_next_lr(&server->optimizer->states[i]);
    }
    Lazylora__Measured measured = LAZYLORA__MEASURED__INIT;
    measured.complete = server->optimizer->measured;
    measured.n_grad_norms = measured.n_lrs = adapters;
    measured.n_layer_norms = adapters * layers;
    measured.grad_norms = norms;
    measured.lrs = lrs;
    measured.layer_norms = layer_norms;
    return bus_send(server->bus, MESSAGE(MEASURED, .measured = &measured));
}

static int answer_evaluated(const struct optim_server *server, const message_t *request)
{
    const Lazylora__Evaluation *evaluation = request->evaluated;
    if (!job_trains(server->job) || evaluation->adapter >= server->job->adapter_count ||
        evaluation->step != server->optimizer->steps_done)
        return bus_reject(server->bus, request);
    struct adapter_state *state = &server->optimizer->states[evaluation->adapter];
    TRY(publish_if_best(&state->current, state->home, evaluation->loss));
    return bus_send(server->bus, SIGNAL(DONE, done));
}

static Lazylora__Revision revision_of(const struct optimizer *optimizer, size_t adapter,
                                      const struct trial_loss *results)
{
    const struct adapter_state *state = &optimizer->states[adapter];
    const struct pace pace = pace_revised(state->current.pace, state->ruling);
    Lazylora__Revision revision = LAZYLORA__REVISION__INIT;
    revision.step = (uint32_t)optimizer->steps_done;
    revision.adapter = (uint32_t)adapter;
    revision.revisions = pace.revision;
    revision.lr = pace.lr;
    revision.jumped = state->ruling.kind == RULING_JUMPED;
    revision.loss_before = results[TRIAL_UNDONE].loss;
    revision.loss = revision.jumped ? results[TRIAL_WHOLE].loss : state->ruling.loss;
    return revision;
}

static int answer_judge(const struct optim_server *server, const message_t *request)
{
    const Lazylora__Trials *trials = request->judge;
    const size_t adapters = server->job->adapter_count;
    if (trials->step != server->optimizer->steps_done ||
        trials->n_losses != adapters * SEARCH_TRIALS || trials->n_errors != trials->n_losses)
        return bus_reject(server->bus, request);
    struct trial_loss results[VIEW_LIMIT] = {0};
    for (size_t i = 0; i < trials->n_losses; i++)
        results[i] = (struct trial_loss){trials->losses[i], trials->errors[i]};
    TRY(optimizer_judge(server->optimizer, results));
    Lazylora__Revision revisions[ADAPTER_LIMIT], *pointers[ADAPTER_LIMIT];
    Lazylora__Rulings rulings = LAZYLORA__RULINGS__INIT;
    rulings.revisions = pointers;
    for (size_t i = 0; i < adapters; i++) {
        if (server->optimizer->states[i].ruling.kind == RULING_STANDS)
            continue;
        revisions[i] = revision_of(server->optimizer, i, results + i * SEARCH_TRIALS);
        pointers[rulings.n_revisions++] = &revisions[i];
    }
    return bus_send(server->bus, MESSAGE(RULINGS, .rulings = &rulings));
}

static int answer(const struct optim_server *server, const message_t *request)
{
    switch (request->body_case) {
    case BODY(STATE_REQUEST):
        return answer_state(server);
    case BODY(FETCH):
        return answer_fetch(server, request);
    case BODY(GRADIENT):
        return answer_gradient(server, request);
    case BODY(FLUSH):
        TRY(optimizer_sync_gradients(server->optimizer));
        return bus_send(server->bus, SIGNAL(DONE, done));
    case BODY(MEASURE):
        return answer_measure(server, request);
    case BODY(APPLY):
        if (!is_next_step(server, request->apply->step) || !server->optimizer->measured)
            return bus_reject(server->bus, request);
        return optimizer_apply(server->optimizer);
    case BODY(JUDGE):
        return answer_judge(server, request);
    case BODY(REVISE):
        return server->optimizer->must_revise ? optimizer_revise(server->optimizer)
                                              : bus_reject(server->bus, request);
    case BODY(EVALUATED):
        return answer_evaluated(server, request);
    case BODY(FINISH):
        return bus_send(server->bus, SIGNAL(DONE, done));
    default:
        return bus_reject(server->bus, request);
    }
}

int optim_serve(struct optimizer *optimizer, struct bus *bus, const struct arena *arena)
{
    const struct optim_server server = {optimizer, optimizer->job, bus, arena};
    for (bool finished = false; !finished;) {
        AUTO_MESSAGE message_t *request = NULL;
        TRY(bus_receive(bus, &request));
        TRY(answer(&server, request));
        finished = request->body_case == BODY(FINISH);
    }
    return STATUS_OK;
}
