#include "tracer/run/journal.h"

#include "proto/util/alloc.h"
#include "proto/util/fields.h"
#include "proto/util/files.h"
#include "proto/util/folders.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <unistd.h>

/* *damage becomes the place of the first line that is passed over. */
static int visit_lines(const char *folder, enum run_part part, journal_visitor *visit,
                       void *context, uint64_t *damage)
{
    AUTO_FREE char *path = run_path(folder, part);
    FILE *file = fopen(path, "re");
    if (!file)
        return errno == ENOENT ? STATUS_OK : FAIL("cannot open %s: %m", path);
    AUTO_FREE char *text = NULL;
    size_t capacity = 0;
    uint64_t end = 0;
    for (ssize_t length; (length = getline(&text, &capacity, file)) > 0;) {
        end += (uint64_t)length;
        json_auto_t *line = json_loadb(text, (size_t)length, 0, NULL);
        if (text[length - 1] == '\n' && json_is_integer(json_object_get(line, "step")))
            visit(line, end, context);
        else
            *damage = size_min(*damage, end - (uint64_t)length);
    }
    const int status = ferror(file) ? FAIL("cannot read %s: %m", path) : STATUS_OK;
    fclose(file);
    return status;
}

int journal_visit(const char *folder, enum run_part part, journal_visitor *visit, void *context)
{
    return visit_lines(folder, part, visit, context, &(uint64_t){0});
}

static void collect(json_t *line, uint64_t end, void *lines)
{
    (void)end;
    json_array_append(lines, line);
}

int journal_load(const char *folder, enum run_part part, json_t **lines)
{
    *lines = json_array();
    return journal_visit(folder, part, collect, *lines);
}

struct cut {
    size_t last_step;
    uint64_t offset;
};

static void move_cut(json_t *line, uint64_t end, void *context)
{
    struct cut *cut = context;
    if (field_size(line, "step") <= cut->last_step)
        cut->offset = end;
}

static int open_at_cut(struct journal *journal, const char *folder, enum run_part part,
                       size_t last_step, uint64_t *damage)
{
    struct cut cut = {last_step, 0};
    TRY(visit_lines(folder, part, move_cut, &cut, damage));
    *journal = (struct journal){.path = run_path(folder, part), .bytes = cut.offset};
    journal->fd = open(journal->path, O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
    if (journal->fd < 0 || ftruncate(journal->fd, (off_t)cut.offset) != 0)
        return file_cannot_write(journal->path);
    return STATUS_OK;
}

/* A power cut can leave zeros between whole lines, which other programs would stumble over. */
int journal_open(struct journal *journal, const char *folder, enum run_part part, size_t last_step)
{
    uint64_t damage = UINT64_MAX;
    AUTO_FREE char *path = run_path(folder, part);
    const char *parent = dirname(path);
    TRY(folder_create(parent));
    TRY(open_at_cut(journal, folder, part, last_step, &damage));
    json_auto_t *nothing = json_object();
    if (damage < journal->bytes)
        return journal_amend(journal, folder, part, 0, nothing);
    /* A run that was killed may have left lines, or the file's name, in memory only. */
    journal->unsynced = journal->bytes > 0;
    TRY(journal_sync(journal));
    return folder_sync(parent);
}

int journal_append(struct journal *journal, json_t *line)
{
    AUTO_FREE char *body = json_dumps(line, JSON_REAL_PRECISION(15));
    json_decref(line);
    if (!body)
        return FAIL("cannot encode a line of %s", journal->path);
    AUTO_FREE char *text = text_printf("%s\n", body);
    TRY(file_write_at(journal->fd, text, strlen(text), journal->bytes, journal->path));
    journal->bytes += strlen(text);
    journal->unsynced = true;
    return STATUS_OK;
}

int journal_amend(struct journal *journal, const char *folder, enum run_part part, size_t step,
                  json_t *fields)
{
    json_auto_t *lines = NULL;
    TRY(journal_load(folder, part, &lines));
    struct staged_file staged;
    TRY(staged_open(&staged, journal->path));
    struct journal copy = {.path = journal->path, .fd = staged.fd};
    int status = STATUS_OK;
    for (size_t i = 0; status == STATUS_OK && i < json_array_size(lines); i++) {
        json_t *line = json_array_get(lines, i);
        if (field_size(line, "step") == step)
            json_object_update(line, fields);
        status = journal_append(&copy, json_incref(line));
    }
    TRY(staged_finish(&staged, status));
    journal_close(journal);
    return open_at_cut(journal, folder, part, SIZE_MAX, &(uint64_t){0});
}

int journal_sync(struct journal *journal)
{
    if (journal->unsynced && fdatasync(journal->fd) != 0)
        return file_cannot_write(journal->path);
    journal->unsynced = false;
    return STATUS_OK;
}

void journal_close(struct journal *journal)
{
    if (journal->path)
        file_close_at(&journal->fd);
    free(journal->path);
    *journal = (struct journal){0};
}
