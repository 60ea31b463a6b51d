#include "compute/kernels/heads.h"

#include "compute/kernels/lanes.h"
#include "compute/kernels/team.h"
#include "proto/base.h"

#ifdef __x86_64__
#include <pmmintrin.h>
#endif

struct carver carver_at(float *workspace, size_t skip)
{
    const size_t position = (uintptr_t)workspace / sizeof(float) + skip;
    return (struct carver){workspace + skip + (round_up(position, LINE_FLOATS) - position), 0};
}

size_t carver_floats(const struct carver *carver)
{
    return carver->used + LINE_FLOATS;
}

float *carve(struct carver *carver, size_t floats)
{
    float *start = carver->memory ? carver->memory + carver->used : NULL;
    carver->used += round_up(floats, LINE_FLOATS);
    return start;
}

struct rows carve_rows(struct carver *carver, size_t count, size_t width)
{
    const size_t stride = round_up(width, PANEL_LIMIT) + LINE_FLOATS;
    return (struct rows){carve(carver, count * stride), count, width, stride};
}

void head_copy(struct rows target, struct rows source)
{
    for (size_t row = 0; row < source.count; row++)
        memcpy(row_at(target, row), row_at(source, row), source.width * sizeof(float));
}

void head_transpose(struct rows target, struct rows source)
{
    for (size_t row = 0; row < source.count; row++)
        for (size_t column = 0; column < source.width; column++)
            row_at(target, column)[row] = row_at(source, row)[column];
}

void head_clear(struct rows buffer)
{
    memset(buffer.data, 0, buffer.count * buffer.stride * sizeof(float));
}

size_t spans_longest(struct spans spans, bool with_past)
{
    size_t longest = 0;
    for (size_t i = 0; i < spans.count; i++)
        longest = size_max(longest, spans.items[i].count + (with_past ? spans.items[i].past : 0));
    return longest;
}

struct round {
    struct spans spans;
    size_t heads;
    head_task *task;
    const void *context;
};

static void run_head(void *context, size_t index, size_t worker)
{
    const struct round *round = context;
    const size_t span = index / round->heads;
    if (round->spans.items[span].count == 0)
        return;
#ifdef __x86_64__
    const unsigned mode = _mm_getcsr();
    _mm_setcsr(mode | _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON);
#endif
    round->task(round->context, span, index % round->heads, worker);
#ifdef __x86_64__
    _mm_setcsr(mode);
#endif
}

void heads_run(struct spans spans, size_t heads, head_task *task, const void *context)
{
    team_run(spans.count * heads, run_head, &(struct round){spans, heads, task, context});
}
