/* Progress on standard error: a bar with the time left on a terminal, plain lines otherwise. */
#pragma once

#include <stdbool.h>

struct progress {
    const char *title;
    bool on_terminal;
    bool visible;
    double started, shown; /* clock readings */
    double first_fraction; /* where a resumed job began; negative until the first update */
    double last_at_rest;   /* the last clock reading with no more than that done */
};

struct progress progress_start(const char *title);
/* Negative until there is a gain. Work before it, such as a held-out sweep, is not the pace. */
double progress_seconds_left(struct progress *progress, double fraction, double now);
/* Cheap enough to call often. Work that ends within a moment shows nothing. */
void progress_update(struct progress *progress, double fraction, const char *detail);
/* Takes the bar off the screen: before printing something else, and at the end. */
void progress_clear(struct progress *progress);
