#include "proto/util/files.h"

#include "proto/util/alloc.h"
#include "proto/util/folders.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

enum { JSON_LIMIT_BYTES = 64000000 };

int file_cannot_write(const char *path)
{
    if (errno == ENOSPC || errno == EDQUOT)
        return FAIL("cannot write %s: %m; free some space there and run the command again", path);
    if (errno == EACCES)
        return REFUSE("cannot write %s: %m; choose another place", path);
    return FAIL("cannot write %s: %m", path);
}

void file_close_at(const int *fd)
{
    if (*fd >= 0)
        close(*fd);
}

bool file_exists(const char *path)
{
    return access(path, F_OK) == 0;
}

int file_read_at(int fd, void *data, size_t bytes, uint64_t offset, const char *path)
{
    for (size_t done = 0; done < bytes;) {
        const ssize_t got = pread(fd, (char *)data + done, bytes - done, (off_t)(offset + done));
        if (got == 0)
            return FAIL("%s is cut short at byte %ju", path, (uintmax_t)(offset + done));
        if (got < 0 && errno != EINTR)
            return FAIL("cannot read %s at byte %ju: %m", path, (uintmax_t)(offset + done));
        done += got > 0 ? (size_t)got : 0;
    }
    return STATUS_OK;
}

int file_write_at(int fd, const void *data, size_t bytes, uint64_t offset, const char *path)
{
    for (size_t done = 0; done < bytes;) {
        const ssize_t put =
            pwrite(fd, (const char *)data + done, bytes - done, (off_t)(offset + done));
        if (put < 0 && errno != EINTR)
            return file_cannot_write(path);
        done += put > 0 ? (size_t)put : 0;
    }
    return STATUS_OK;
}

int file_push(FILE *file, const char *path)
{
    /* EINVAL: it is a pipe or a terminal. */
    return fflush(file) != 0 || ferror(file) || (fdatasync(fileno(file)) != 0 && errno != EINVAL)
               ? file_cannot_write(path)
               : STATUS_OK;
}

int file_open_regular(const char *path, int *fd, size_t *bytes)
{
    *fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct stat facts;
    if (*fd < 0 || fstat(*fd, &facts) != 0)
        return REFUSE("cannot open %s: %m; check the path", path);
    if (!S_ISREG(facts.st_mode))
        return REFUSE("%s is not a regular file; check the path", path);
    *bytes = (size_t)facts.st_size;
    return STATUS_OK;
}

int file_load(const char *path, size_t limit, char **data, size_t *bytes)
{
    AUTO_CLOSE int fd = -1;
    size_t size = 0;
    TRY(file_open_regular(path, &fd, &size));
    if (size > limit)
        return REFUSE("%s has %zu bytes, over the limit of %zu for such a file", path, size, limit);
    char *content = allocate(size + 1, 1);
    if (file_read_at(fd, content, size, 0, path) != STATUS_OK) {
        free(content);
        return STATUS_FAILED;
    }
    *data = content;
    *bytes = size;
    return STATUS_OK;
}

int file_load_json(const char *path, json_t **object)
{
    AUTO_FREE char *text = NULL;
    size_t bytes = 0;
    TRY(file_load(path, JSON_LIMIT_BYTES, &text, &bytes));
    const size_t mark = strncmp(text, "\xEF\xBB\xBF", 3) == 0 ? 3 : 0;
    json_error_t problem;
    json_auto_t *value = json_loadb(text + mark, bytes - mark, JSON_REJECT_DUPLICATES, &problem);
    if (!value)
        return REFUSE("%s, line %d, column %d: %s; mend or restore this JSON file (UTF-8)", path,
                      problem.line, problem.column, problem.text);
    if (!json_is_object(value))
        return REFUSE("%s does not hold a JSON object; mend or restore it", path);
    *object = json_incref(value);
    return STATUS_OK;
}

static char *folder_of(const char *path)
{
    AUTO_FREE char *copy = text_printf("%s", path);
    return text_printf("%s", dirname(copy));
}

static char *interim_path(const char *path)
{
    AUTO_FREE char *folder = folder_of(path), *copy = text_printf("%s", path);
    const char *name = basename(copy);
    return text_printf("%s/" PARTIAL_FILE_PREFIX "%016jx", folder,
                       (uintmax_t)XXH3_64bits(name, strlen(name)));
}

int staged_open(struct staged_file *file, const char *path)
{
    *file = (struct staged_file){.fd = -1};
    struct stat facts;
    if (stat(path, &facts) == 0 && !S_ISREG(facts.st_mode))
        return REFUSE("%s exists and is not a regular file; name a file to write", path);
    AUTO_FREE char *folder = folder_of(path), *interim = interim_path(path);
    int fd = open(folder, O_RDWR | O_TMPFILE | O_CLOEXEC, 0666);
    const bool is_nameless = fd >= 0;
    if (!is_nameless)
        fd = open(interim, O_RDWR | O_CREAT | O_TRUNC | O_NOFOLLOW | O_CLOEXEC, 0666);
    if (fd < 0)
        return file_cannot_write(path);
    *file = (struct staged_file){fd, text_printf("%s", path), text_printf("/proc/self/fd/%d", fd),
                                 is_nameless};
    return STATUS_OK;
}

static bool link_as(const struct staged_file *file, const char *path)
{
    return linkat(AT_FDCWD, file->partial_path, AT_FDCWD, path, AT_SYMLINK_FOLLOW) == 0;
}

/* Only rename() replaces a file in one step, and it needs a name to start from. */
static bool put_in_place(const struct staged_file *file, const char *interim)
{
    if (file->is_nameless) {
        unlink(interim);
        if (link_as(file, file->path))
            return true;
        if (!link_as(file, interim))
            return false;
    }
    return rename(interim, file->path) == 0;
}

int staged_finish(struct staged_file *file, int status)
{
    if (!file->path)
        return status;
    AUTO_FREE char *interim = interim_path(file->path);
    if (status == STATUS_OK && (fsync(file->fd) != 0 || !put_in_place(file, interim)))
        status = file_cannot_write(file->path);
    close(file->fd);
    if (status == STATUS_OK)
        status = folder_sync(dirname(file->path));
    else
        unlink(interim);
    free(file->path);
    free(file->partial_path);
    *file = (struct staged_file){.fd = -1};
    return status;
}

int file_publish(const char *path, const void *data, size_t bytes)
{
    struct staged_file file;
    TRY(staged_open(&file, path));
    return staged_finish(&file, file_write_at(file.fd, data, bytes, 0, path));
}

int file_publish_json(const char *path, const json_t *value)
{
    AUTO_FREE char *body = json_dumps(value, JSON_INDENT(2));
    if (!body)
        return FAIL("cannot encode %s as JSON", path);
    AUTO_FREE char *text = text_printf("%s\n", body);
    return file_publish(path, text, strlen(text));
}
