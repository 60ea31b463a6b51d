#include "tracer/evidence/scrub.h"

#include "proto/base.h"

/* `before` is the character ahead, or a blank. "nats/token" and "https://host" are no paths. */
static bool starts_path(const char *at, char before)
{
    return at[0] == '/' && at[1] && !strchr("/ \t\r\n\"'", at[1]) &&
           strchr(" \t\r\n\"'`=:,;([<>", before);
}

static size_t path_length(const char *path, char before, size_t home_length)
{
    const char closers[] = {before, '\n', '\0'};
    const bool is_quoted = before == '"' || before == '\'';
    const size_t length =
        home_length + strcspn(path + home_length, is_quoted ? closers : " \t\r\n\"'`,;:)]>");
    const char *next = memmem(path, length, " /", 2); /* a quoted message may name several */
    return next ? (size_t)(next - path) : length;
}

void scrub_paths(char *text, const char *home)
{
    char *out = text, before = ' ';
    for (const char *at = text; *at;) {
        if (starts_path(at, before)) {
            const size_t known = home && strncmp(at, home, strlen(home)) == 0 ? strlen(home) : 0;
            const char *end = at + path_length(at, before, known);
            while (end > at + 1 && end[-1] == '/')
                end--;
            const bool is_home = known > 1 && end <= at + known;
            if (is_home)
                *out++ = '~';
            at = is_home ? end : (const char *)memrchr(at, '/', (size_t)(end - at)) + 1;
            before = '/';
        } else {
            before = *out++ = *at++;
        }
    }
    *out = '\0';
}
