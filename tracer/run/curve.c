#include "tracer/run/curve.h"

#include "proto/util/alloc.h"
#include "proto/util/fields.h"
#include "tracer/run/journal.h"

#include <math.h>
#include <stdio.h>

enum { CURVE_COLUMNS = 56, TALL_ROWS = 8, SHORT_ROWS = 4 };

/* Steps that share a column are shown by their mean. */
struct loss_curve {
    size_t adapter, steps;
    double sums[CURVE_COLUMNS], counts[CURVE_COLUMNS];
};

static void take_loss(struct loss_curve *curve, const json_t *line)
{
    const size_t step = field_size(line, "step");
    if (step > curve->steps || !json_is_number(json_object_get(line, "loss")))
        return;
    const size_t column = step * (CURVE_COLUMNS - 1) / curve->steps;
    curve->sums[column] += field_real(line, "loss");
    curve->counts[column]++;
}

static void take_step(json_t *line, uint64_t end, void *curve)
{
    (void)end;
    take_loss(curve, line);
}

static void take_evaluation(json_t *line, uint64_t end, void *curve)
{
    (void)end;
    if (field_size(line, "adapter") == ((struct loss_curve *)curve)->adapter)
        take_loss(curve, line);
}

static void note_last_step(json_t *line, uint64_t end, void *step)
{
    (void)end;
    *(size_t *)step = field_size(line, "step");
}

/* NaN in a column that has no step. */
static double mean_at(const struct loss_curve *curve, size_t column)
{
    return curve->sums[column] / curve->counts[column];
}

/* On the straight line between the nearest steps. */
static double joined_at(const struct loss_curve *curve, size_t column)
{
    size_t left = column, right = column;
    while (left > 0 && curve->counts[left] == 0)
        left--;
    while (right + 1 < CURVE_COLUMNS && curve->counts[right] == 0)
        right++;
    const double along = left == right ? 0 : (double)(column - left) / (double)(right - left);
    return (1 - along) * mean_at(curve, left) + along * mean_at(curve, right);
}

struct curve_frame {
    double least, most;
    size_t rows;
};

static bool lies_in(struct curve_frame frame, size_t row, double loss)
{
    const double depth =
        frame.most > frame.least ? (frame.most - loss) / (frame.most - frame.least) : 0;
    return isfinite(loss) && lround(depth * (double)(frame.rows - 1)) == (long)row;
}

static void print_row(struct curve_frame frame, size_t row, const struct loss_curve *trained,
                      const struct loss_curve *held_out)
{
    int blanks = 0;
    if (row == 0 || row + 1 == frame.rows)
        printf("%8.4f ┤", row ? frame.least : frame.most);
    else
        printf("%8s │", "");
    for (size_t column = 0; column < CURVE_COLUMNS; column++, blanks++) {
        const char *mark = lies_in(frame, row, mean_at(held_out, column))    ? "o"
                           : lies_in(frame, row, mean_at(trained, column))   ? "•"
                           : lies_in(frame, row, joined_at(trained, column)) ? "·"
                                                                             : NULL;
        if (!mark)
            continue;
        printf("%*s%s", blanks, "", mark);
        blanks = -1;
    }
    putchar('\n');
}

int curve_print(const struct job *job, size_t adapter, int indent)
{
    AUTO_FREE char *home = job_adapter_home(job, adapter);
    struct loss_curve trained = {.adapter = adapter};
    TRY(journal_visit(home, RUN_METRICS, note_last_step, &trained.steps));
    if (trained.steps < 2)
        return STATUS_OK;
    struct loss_curve held_out = trained;
    TRY(journal_visit(home, RUN_METRICS, take_step, &trained));
    TRY(journal_visit(job->folder, RUN_HELD_OUT, take_evaluation, &held_out));

    struct curve_frame frame = {INFINITY, -INFINITY,
                                job->adapter_count > 2 ? SHORT_ROWS : TALL_ROWS};
    bool has_held_out = false;
    for (size_t i = 0; i < CURVE_COLUMNS; i++) {
        frame.least = fmin(frame.least, fmin(mean_at(&trained, i), mean_at(&held_out, i)));
        frame.most = fmax(frame.most, fmax(mean_at(&trained, i), mean_at(&held_out, i)));
        has_held_out |= held_out.counts[i] > 0;
    }
    for (size_t row = 0; row < frame.rows; row++) {
        printf("%*s", indent, "");
        print_row(frame, row, &trained, &held_out);
    }
    AUTO_FREE char *last = text_printf("step %zu", trained.steps);
    printf("%*s%8s  0%12s%-24s%19s\n", indent, "", "", "",
           has_held_out ? "• training   o held out " : "• training              ", last);
    return STATUS_OK;
}
