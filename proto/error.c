#include "proto/error.h"

#include "proto/output.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum { MESSAGE_BYTES = 8192 };

static _Thread_local char message[MESSAGE_BYTES];

/* Messages quote users' files, whose control characters must not drive the terminal. */
static void print_line(const char *prefix, const char *text)
{
    char line[MESSAGE_BYTES];
    size_t length = 0;
    for (; text[length] && length + 1 < sizeof line; length++) {
        line[length] = text[length];
        if ((unsigned char)text[length] < ' ' && text[length] != '\n')
            line[length] = '?';
    }
    line[length] = '\0';
    fprintf(stderr, "lazylora: %s%s\n", prefix, line);
}

void error_set(const char *format, ...)
{
    char text[MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    memcpy(message, text, strlen(text) + 1);
}

const char *error_message(void)
{
    return message;
}

int error_finish(int status)
{
    if (status == STATUS_OK)
        status = output_flush();
    else
        fflush(stdout);
    if (status != STATUS_OK && status != STATUS_PEER_LOST && message[0])
        print_line("", message);
    return status;
}

void warning(const char *format, ...)
{
    char text[MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    print_line("warning: ", text);
}
