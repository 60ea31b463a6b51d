#include "optim/serve/server.h"
#include "tests/unit/optim/job_fixture.h"

#include <zmq.h>

enum { EXCHANGE_BYTES = 4096, PART_BYTES = 4 * (10 + 14) };

static float memory[2 * EXCHANGE_BYTES / sizeof(float)];
static const struct arena ARENA = {-1, (uint8_t *)memory, EXCHANGE_BYTES, sizeof memory};
static void *context;
static struct bus server, client;

static void set_up(void)
{
    fixture_set_up();
    fixture_start("run", "--rank 1 --lr 0.5 --targets mlp.up_proj");
    context = zmq_ctx_new();
    SUCCEEDS(bus_serve(&server, context, "optim"));
    SUCCEEDS(bus_connect(&client, context, "optim", "compute", "optim"));
}

static void tear_down(void)
{
    bus_close(&client);
    bus_close(&server);
    zmq_ctx_term(context);
    fixture_tear_down();
}

TestSuite(serving, .init = set_up, .fini = tear_down, .timeout = 60);

#define BASE(type) PROTOBUF_C_MESSAGE_INIT(&lazylora__##type##__descriptor)
#define SLICE(...) (&(Lazylora__Slice){BASE(slice), __VA_ARGS__})
#define NUMBER(number) (&(Lazylora__StepNumber){BASE(step_number), .step = (number)})
#define EVALUATION(...) (&(Lazylora__Evaluation){BASE(evaluation), __VA_ARGS__})

static message_t *answer(Lazylora__Message__BodyCase body)
{
    message_t *reply = NULL;
    SUCCEEDS(bus_receive(&client, &reply));
    cr_assert_eq(reply->body_case, body);
    return reply;
}

Test(serving, a_step_is_served_in_order)
{
    memory[100] = 3, memory[123] = 4;
    const message_t *requests[] = {
        MESSAGE(MEASURE, .measure = NUMBER(1)),
        MESSAGE(GRADIENT, .gradient = SLICE(.step = 1, .offset = 400)),
        MESSAGE(MEASURE, .measure = NUMBER(1)),
        MESSAGE(APPLY, .apply = NUMBER(1)),
        MESSAGE(FETCH, .fetch = SLICE(.offset = EXCHANGE_BYTES - PART_BYTES)),
        SIGNAL(STATE_REQUEST, state_request),
        SIGNAL(FINISH, finish),
    };
    for (size_t i = 0; i < COUNT_OF(requests); i++)
        SUCCEEDS(bus_send(&client, requests[i]));
    SUCCEEDS(optim_serve(&fixture.optimizer, &server, &ARENA));

    AUTO_MESSAGE message_t *early = answer(BODY(MEASURED));
    cr_assert_not(early->measured->complete);
    AUTO_MESSAGE message_t *stored = answer(BODY(DONE));
    AUTO_MESSAGE message_t *reply = answer(BODY(MEASURED));
    const Lazylora__Measured *measured = reply->measured;
    cr_assert(measured->complete && measured->grad_norms[0] == 5 && measured->lrs[0] == 0.25);
    cr_assert(measured->n_layer_norms == 3 && measured->layer_norms[0] == 5);
    AUTO_MESSAGE message_t *fetched = answer(BODY(DONE));
    cr_assert_float_eq(memory[EXCHANGE_BYTES / sizeof(float) - 1], -0.25, 1e-6);
    AUTO_MESSAGE message_t *state = answer(BODY(STATE));
    cr_assert_eq(state->state->steps_done, 1);
    AUTO_MESSAGE message_t *finished = answer(BODY(DONE));
}

Test(serving, every_field_is_checked)
{
    const message_t *requests[] = {
        MESSAGE(FETCH, .fetch = SLICE(.adapter = 1)),
        MESSAGE(FETCH, .fetch = SLICE(.layer = 1)),
        MESSAGE(FETCH, .fetch = SLICE(.layer = UINT32_MAX)),
        MESSAGE(FETCH, .fetch = SLICE(.part = 1)),
        MESSAGE(FETCH, .fetch = SLICE(.offset = 2)),
        MESSAGE(FETCH, .fetch = SLICE(.offset = EXCHANGE_BYTES - PART_BYTES + 4)),
        MESSAGE(FETCH, .fetch = SLICE(.offset = UINT64_MAX - 3)),
        MESSAGE(GRADIENT, .gradient = SLICE(.step = 0)),
        MESSAGE(GRADIENT, .gradient = SLICE(.step = 2)),
        MESSAGE(MEASURE, .measure = NUMBER(2)),
        MESSAGE(APPLY, .apply = NUMBER(1)),
        MESSAGE(EVALUATED, .evaluated = EVALUATION(.step = 1)),
        MESSAGE(EVALUATED, .evaluated = EVALUATION(.adapter = 1)),
        SIGNAL(CATALOGUE_REQUEST, catalogue_request),
    };
    for (size_t i = 0; i < COUNT_OF(requests); i++) {
        SUCCEEDS(bus_send(&client, requests[i]));
        FAILS_SAYING(optim_serve(&fixture.optimizer, &server, &ARENA), STATUS_FAILED,
                     "out of range");
    }
}
