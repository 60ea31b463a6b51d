#include "tracer/report/verdicts.h"

#include "proto/util/alloc.h"
#include "proto/util/fields.h"
#include "proto/util/files.h"
#include "tracer/run/journal.h"

#include <dirent.h>

/* NULL unless the file is an evaluation by this protocol. */
static json_t *judgement_in(const char *path, const char *sha256)
{
    json_auto_t *record = NULL;
    if (file_load_json(path, &record) != STATUS_OK ||
        !text_equal(field_text(record, "protocol_sha256"), sha256))
        return NULL;
    const json_t *files = json_object_get(record, "files");
    json_t *verdicts = json_array();
    for (size_t i = 0; i < json_array_size(files); i++)
        json_array_extend(verdicts, json_object_get(json_array_get(files, i), "verdicts"));
    return json_pack("{s:s?, s:s?, s:o}", "time", field_text(record, "time"), "adapter_path",
                     field_text(json_array_get(files, 0), "adapter_path"), "verdicts", verdicts);
}

static void note_time(json_t *line, uint64_t end, void *latest)
{
    (void)end;
    *(time_t *)latest = (time_t)field_real(line, "time");
}

/* Spelled as an evaluation's time, so that the two compare as text. */
static json_t *time_of_last_update(const struct job *job)
{
    time_t latest = 0;
    char date[32] = "";
    struct tm parts;
    if (journal_visit(job->folder, RUN_TIMELINE_LOG, note_time, &latest) == STATUS_OK &&
        gmtime_r(&latest, &parts))
        strftime(date, sizeof date, "%Y%m%dT%H%M%SZ", &parts);
    return json_string(date);
}

json_t *verdicts_of_run(const struct job *job)
{
    const struct job_protocol *protocol = &job->protocol;
    if (!protocol->sha256)
        return NULL;
    json_t *criteria = json_array(), *judgements = json_array();
    for (size_t i = 0; i < protocol->criterion_count; i++)
        json_array_append_new(criteria, protocol_criterion_to_json(&protocol->criteria[i]));
    AUTO_FREE char *folder = run_path(job->folder, RUN_EVALUATIONS);
    AUTO_FREE struct dirent **entries = NULL;
    const int count = scandir(folder, &entries, NULL, alphasort);
    for (int i = 0; i < count; i++) {
        AUTO_FREE char *path = text_printf("%s/%s", folder, entries[i]->d_name);
        json_array_append_new(judgements, judgement_in(path, protocol->sha256));
        free(entries[i]);
    }
    return json_pack("{s:s, s:o, s:o, s:o}", "sha256", protocol->sha256, "trained",
                     time_of_last_update(job), "criteria", criteria, "judgements", judgements);
}
