#include "proto/util/progress.h"

#include "proto/util/alloc.h"
#include "proto/util/clock.h"
#include "proto/util/output.h"
#include "proto/util/quantity.h"

#include <math.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum { BAR_CELLS = 20 };
static const double BAR_SECONDS = 0.1, LINE_SECONDS = 5;

struct progress progress_start(const char *title)
{
    const double now = clock_now();
    const bool on_terminal = isatty(STDERR_FILENO) && !text_equal(getenv("TERM"), "dumb");
    return (struct progress){title, on_terminal, false, now, now, -1, now};
}

static int terminal_columns(void)
{
    struct winsize size;
    return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

double progress_seconds_left(struct progress *progress, double fraction, double now)
{
    if (progress->first_fraction < 0)
        progress->first_fraction = fraction;
    const double gained = fraction - progress->first_fraction;
    if (gained > 0)
        return (now - progress->last_at_rest) * (1 - fraction) / gained;
    progress->last_at_rest = now;
    return -1;
}

void progress_update(struct progress *progress, double fraction, const char *detail)
{
    const double now = clock_now();
    fraction = fmin(fmax(fraction, 0), 1);
    const double seconds_left = progress_seconds_left(progress, fraction, now);
    const double pause = progress->on_terminal ? BAR_SECONDS : LINE_SECONDS;
    if (now - progress->shown < (progress->on_terminal && !progress->visible ? 0 : pause) ||
        now - progress->started < BAR_SECONDS)
        return;
    progress->shown = now;

    const struct quantity left = quantity_seconds(seconds_left);
    detail = detail ? detail : "";
    if (!progress->on_terminal) {
        output_printf(stderr, "%s: %.0f%%, %s left  %s\n", progress->title, 100 * fraction,
                      left.text, detail);
        return;
    }
    char bar[BAR_CELLS + 1] = {0};
    for (int cell = 0; cell < BAR_CELLS; cell++)
        bar[cell] = cell < fraction * BAR_CELLS ? '#' : '.';
    AUTO_FREE char *line = text_printf("%s [%s] %3.0f%%  %s left  %s", progress->title, bar,
                                       100 * fraction, left.text, detail);
    output_make_printable(line);
    fprintf(stderr, "\r%.*s\033[K", terminal_columns() - 1, line);
    progress->visible = true;
}

void progress_clear(struct progress *progress)
{
    if (progress->visible)
        fputs("\r\033[K", stderr);
    progress->visible = false;
}
