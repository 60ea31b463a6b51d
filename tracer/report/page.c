#include "tracer/report/page.h"

#include "proto/util/alloc.h"
#include "proto/util/embed.h"
#include "proto/util/files.h"

#include <stdio.h>

EMBED(PAGE_HTML, "tracer/report/page/page.html");
EMBED(PAGE_CSS, "tracer/report/page/page.css");
EMBED(CHARTS_JS, "tracer/report/page/charts.js");
EMBED(RUNS_JS, "tracer/report/page/runs.js");
EMBED(TRACES_JS, "tracer/report/page/traces.js");
EMBED(GROUPS_JS, "tracer/report/page/groups.js");
EMBED(PASSAGES_JS, "tracer/report/page/passages.js");
EMBED(PAGE_JS, "tracer/report/page/page.js");

/* With no '<' in it, nothing in the data can end its script element. */
static int write_escaped(const char *json, size_t bytes, void *page)
{
    for (size_t i = 0; i < bytes; i++)
        if (json[i] == '<')
            fputs("\\u003c", page);
        else
            fputc(json[i], page);
    return 0;
}

/* Copies up to the mark, and returns what follows it. */
static const char *copy_until(FILE *page, const char *html, const char *mark)
{
    const char *found = strstr(html, mark);
    fwrite(html, 1, (size_t)(found - html), page);
    return found + strlen(mark);
}

int page_write(const char *path, const json_t *data)
{
    AUTO_FREE char *text = NULL;
    size_t bytes = 0;
    FILE *page = open_memstream(&text, &bytes);
    if (!page)
        return FAIL("cannot assemble %s: %m", path);
    const char *html = copy_until(page, PAGE_HTML, "/* style */");
    fputs(PAGE_CSS, page);
    html = copy_until(page, html, "/* data */");
    const int problem =
        json_dump_callback(data, write_escaped, page, JSON_COMPACT | JSON_REAL_PRECISION(7));
    html = copy_until(page, html, "/* scripts */");
    fprintf(page, "%s%s%s%s%s%s%s", CHARTS_JS, RUNS_JS, TRACES_JS, GROUPS_JS, PASSAGES_JS, PAGE_JS,
            html);
    if (fclose(page) != 0 || problem)
        return FAIL("cannot assemble %s", path);
    return file_publish(path, text, bytes);
}
