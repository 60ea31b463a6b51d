/* Runs the user's --notify command without ever waiting for it. */
#pragma once

#include <stddef.h>

struct notifier {
    const char *command; /* NULL: there is none */
    const char *folder;
    size_t running;
};

/* The command finds these in LAZYLORA_EVENT and LAZYLORA_MESSAGE, and the folder in LAZYLORA_RUN.
 */
void notifier_tell(struct notifier *notifier, const char *kind, const char *text);
void notifier_reap(struct notifier *notifier);
