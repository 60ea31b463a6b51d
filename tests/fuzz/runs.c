/* What status and report read. Parts: the files of a run, in the order below. A part alone is also
   a file that a command is about to replace. */
#include "proto/run/artifacts.h"
#include "proto/util/folders.h"
#include "tests/fuzz/harness/harness.h"
#include "tracer/report/gather.h"
#include "tracer/run/status.h"

static const char *const FILES[] = {"run/run.json",
                                    "run/status.json",
                                    "run/metrics.jsonl",
                                    "run/eval.jsonl",
                                    "run/best/best.json",
                                    "run/logs/gradients.jsonl",
                                    "run/logs/timeline.jsonl",
                                    "run/logs/notices.jsonl",
                                    "run/logs/failure.txt",
                                    "run/evaluations/1.json",
                                    "run/finished"};

void fuzz(const struct parts *input)
{
    MUST(folder_create("run/best"));
    MUST(folder_create("run/logs"));
    MUST(folder_create("run/evaluations"));
    for (size_t i = 0; i < COUNT_OF(FILES); i++)
        put_file(FILES[i], input->at[i]);
    for (enum artifact kind = 0; input->count == 1 && kind <= ARTIFACT_SOCKETS_NOTE; kind++)
        artifact_is_at(kind, FILES[0]);
    AUTO_JOB struct job job = {0};
    json_auto_t *status = NULL, *page = NULL;
    if (!accepted(job_open("run", &job)) || !accepted(status_gather(&job, &status)))
        return;
    accepted(status_print(&job, status));
    accepted(report_gather((struct text_list){1, (const char *[]){"run"}},
                           &(struct analysis_options){0}, &page));
}
