/* The tracer's parts, fed with events as compute sends them. */
#include "proto/model/dtype.h"
#include "proto/run/stage.h"
#include "proto/util/files.h"
#include "tests/unit/tracer/trace_fixture.h"
#include "tracer/live/run_log.h"
#include "tracer/routing/recording/recorder.h"
#include "tracer/run/results.h"

static struct job job;
static struct job_adapter adapter;

static void open_job(void)
{
    fixture_set_up();
    job = (struct job){
        .folder = ".",
        .kind = JOB_TRAIN,
        .shape = {.vocabulary = 10, .layers = 3, .dense_layers = 1, .experts = 4, .top_k = 2},
        .adapter_count = 1,
        .adapters = &adapter};
}

TestSuite(events, .init = open_job, .fini = fixture_tear_down, .timeout = 20);

/* Two trained sequences of 2 and 1 tokens, and one that rides along. */
static Lazylora__Sweep sweep_of(uint32_t step)
{
    static uint32_t lengths[] = {2, 1, 1}, ids[] = {5, 6, 7, 8};
    static uint64_t rows[] = {0, 1, 0};
    static int32_t adapters[] = {0, 0, 0};
    Lazylora__Sweep sweep = LAZYLORA__SWEEP__INIT;
    sweep.step = step;
    sweep.n_lengths = sweep.n_rows = sweep.n_adapters = 3;
    sweep.lengths = lengths;
    sweep.rows = rows;
    sweep.adapters = adapters;
    sweep.trained_sequences = 2;
    sweep.n_token_ids = 4;
    sweep.token_ids = ids;
    return sweep;
}

/* Of two tokens. */
static Lazylora__Routing routing_of(uint32_t layer, uint32_t first_token, uint32_t *experts)
{
    static float weights[] = {0.25F, 0.75F, 0.5F, 0.5F}, norms[] = {1.5F, 2.5F};
    Lazylora__Routing routing = LAZYLORA__ROUTING__INIT;
    routing.step = 1;
    routing.layer = layer;
    routing.first_token = first_token;
    routing.top_k = layer ? 2 : 0;
    routing.n_experts = routing.n_weights = 2 * (size_t)routing.top_k;
    routing.experts = experts;
    routing.weights = weights;
    routing.n_norms = 2;
    routing.norms = norms;
    return routing;
}

static bool accepts(Lazylora__Routing routing, Lazylora__Sweep sweep)
{
    return event_is_valid(EVENT(SWEEP, .sweep = &sweep)->event, &job, NULL) &&
           event_is_valid(EVENT(ROUTING, .routing = &routing)->event, &job, &sweep);
}

Test(events, fields_out_of_range_are_refused)
{
    uint32_t sound[] = {0, 3, 1, 2}, absent[] = {0, 4, 1, 2}, twice[] = {0, 3, 2, 2};
    cr_expect(accepts(routing_of(2, 2, sound), sweep_of(1)));
    cr_expect_not(accepts(routing_of(3, 2, sound), sweep_of(1)));
    cr_expect_not(accepts(routing_of(2 * LAYER_LIMIT, 2, sound), sweep_of(1)));
    cr_expect_not(accepts(routing_of(2, 3, sound), sweep_of(1)));
    cr_expect_not(accepts(routing_of(2, UINT32_MAX, sound), sweep_of(1)));
    cr_expect_not(accepts(routing_of(2, 2, absent), sweep_of(1)));
    cr_expect_not(accepts(routing_of(2, 2, twice), sweep_of(1)));
    cr_expect_not(accepts(routing_of(2, 2, sound), sweep_of(2)));
    Lazylora__Sweep short_of_ids = sweep_of(1);
    short_of_ids.n_token_ids = 3;
    cr_expect_not(accepts(routing_of(2, 0, sound), short_of_ids));
    Lazylora__Sweep with_base = sweep_of(1);
    with_base.adapters = (int32_t[]){0, 0, -1};
    cr_expect(accepts(routing_of(2, 2, sound), with_base));
    with_base.trained_sequences = 3;
    cr_expect_not(accepts(routing_of(2, 2, sound), with_base));
    cr_expect_not(event_is_valid(&(event_t)LAZYLORA__EVENT__INIT, &job, NULL));
    job.adapter_count = 0;
    cr_expect_not(accepts(routing_of(2, 2, sound), sweep_of(1)));
}

static void log_steps(uint32_t steps_done, uint32_t last, double loss)
{
    struct run_log log;
    Lazylora__Started started = LAZYLORA__STARTED__INIT;
    Lazylora__StepDone done = LAZYLORA__STEP_DONE__INIT;
    Lazylora__Evaluation evaluation = LAZYLORA__EVALUATION__INIT;
    started.steps_done = steps_done;
    done.loss = evaluation.loss = loss;
    cr_assert_eq(run_log_open(&log, &job), STATUS_OK);
    cr_assert_eq(run_log_take(&log, EVENT(STARTED, .started = &started)->event, 0), STATUS_OK);
    for (done.step = steps_done + 1; done.step <= last; done.step++) {
        evaluation.step = done.step - 1;
        cr_assert_eq(run_log_take(&log, EVENT(EVALUATION, .evaluation = &evaluation)->event, 0), 0);
        cr_assert_eq(run_log_take(&log, EVENT(STEP, .step = &done)->event, 0), STATUS_OK);
    }
    done.step = last;
    cr_expect_eq(run_log_take(&log, EVENT(STEP, .step = &done)->event, 0), STATUS_FAILED);
    run_log_close(&log);
}

static void expect_losses(enum run_part part, size_t first_step, const double *losses, size_t count)
{
    AUTO_FREE char *text = NULL;
    size_t bytes = 0, line_ends = 0;
    cr_assert_eq(file_load(run_part_name(part), 1 << 20, &text, &bytes), STATUS_OK);
    for (size_t i = 0; i < bytes; i++)
        line_ends += text[i] == '\n';
    cr_expect_eq(line_ends, count);
    json_auto_t *lines = NULL;
    cr_assert_eq(journal_load(".", part, &lines), STATUS_OK);
    for (size_t i = 0; i < count; i++) {
        expect_number(lines, (double)(first_step + i), 0, "%zu/step", i);
        expect_number(lines, losses[i], 0, "%zu/loss", i);
    }
}

Test(events, a_restart_leaves_one_line_a_step)
{
    log_steps(0, 4, 1);
    log_steps(2, 3, 2);
    FILE *metrics = fopen(run_part_name(RUN_METRICS), "ae");
    cr_assert(metrics && fputs("{\"step\": 4, \"lo", metrics) >= 0 && fclose(metrics) == 0);
    log_steps(3, 4, 3);
    expect_losses(RUN_METRICS, 1, (double[]){1, 1, 2, 3}, 4);
    expect_losses(RUN_HELD_OUT, 0, (double[]){1, 1, 1, 3}, 4);
}

/* As one life of the tracer: layers [first, end), and the step's end if they reach it. */
static void record_layers(uint32_t first, uint32_t end, uint32_t *experts)
{
    struct recorder recorder;
    const uint64_t peak_memory_bytes = 0;
    Lazylora__Sweep sweep = sweep_of(1);
    Lazylora__LayerDone done = LAZYLORA__LAYER_DONE__INIT;
    sweep.resumed = first > 0;
    done.phase = LAZYLORA__PHASE__PHASE_FORWARD;
    done.bytes_read = 10;
    cr_assert_eq(recorder_open(&recorder, &job, &peak_memory_bytes), STATUS_OK);
    cr_assert_eq(recorder_take(&recorder, EVENT(SWEEP, .sweep = &sweep)->event), STATUS_OK);
    for (done.layer = first; done.layer < end; done.layer++) {
        for (uint32_t token = 0; token < 4; token += 2) {
            cr_expect_eq(recorder_take(&recorder, EVENT(LAYER, .layer = &done)->event),
                         STATUS_FAILED);
            Lazylora__Routing routing = routing_of(done.layer, token, experts);
            cr_assert_eq(recorder_take(&recorder, EVENT(ROUTING, .routing = &routing)->event), 0);
        }
        cr_assert_eq(recorder_take(&recorder, EVENT(LAYER, .layer = &done)->event), STATUS_OK);
    }
    if (end == job.shape.layers)
        cr_assert_eq(recorder_take(&recorder, EVENT(STEP, .step = NULL)->event), STATUS_OK);
    recorder_close(&recorder, false);
}

Test(events, a_step_is_traced_across_restarts)
{
    record_layers(0, 2, (uint32_t[]){0, 1, 0, 1});
    record_layers(1, 2, (uint32_t[]){0, 2, 1, 2});
    record_layers(2, 3, (uint32_t[]){2, 3, 0, 3});

    struct trace trace;
    AUTO_RECORD struct routing_record first = {0};
    AUTO_RECORD struct routing_record second = {0};
    cr_assert_eq(trace_open("traces/step-000001", 0, &trace), STATUS_OK, "%s", error_message());
    cr_assert(trace.layer_count == 2 && trace.tokens == 3);
    cr_assert(trace_read(&trace, 1, &first) == 0 && trace_read(&trace, 2, &second) == 0);
    cr_expect_arr_eq(first.ids, ((uint16_t[]){0, 2, 1, 2, 0, 2}), 12);
    cr_expect_arr_eq(second.ids, ((uint16_t[]){2, 3, 0, 3, 2, 3}), 12);
    cr_expect_eq(f16_to_float(second.weights[5]), 0.75);
    expect_number(trace.manifest, 2.5, 0, "token_norms/0/1");
    expect_number(trace.manifest, 7, 0, "ids/2");
    expect_number(trace.manifest, 30, 0, "bytes_read");
    trace_close(&trace);
}

Test(events, a_step_whose_first_layers_are_lost_has_no_trace)
{
    record_layers(2, 3, (uint32_t[]){2, 3, 0, 3});
    cr_expect_not(file_exists("traces"));
}
