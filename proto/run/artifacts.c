#include "proto/run/artifacts.h"
#include "proto/run/paths.h"

#include "proto/util/alloc.h"
#include "proto/util/fields.h"
#include "proto/util/files.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#define DIGITS "+([0-9])"
#define FOUR_HEX "[0-9a-f][0-9a-f][0-9a-f][0-9a-f]"
#define JOB_ID FOUR_HEX FOUR_HEX FOUR_HEX FOUR_HEX
#define THREE_ALNUM "[[:alnum:]][[:alnum:]][[:alnum:]]"

enum { HEAD_BYTES = 1024, SAFETENSORS_LENGTH_BYTES = 8 };

static bool matches(const char *pattern, const char *text)
{
    return fnmatch(pattern, text, FNM_EXTMATCH) == 0;
}

static const char *name_of(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

/* Whether the file, from `offset` to at most a kilobyte further, matches the pattern. */
static bool head_matches(const char *path, off_t offset, const char *pattern)
{
    AUTO_CLOSE int fd = -1;
    size_t bytes = 0;
    char head[HEAD_BYTES + 1] = "";
    return file_open_regular(path, &fd, &bytes) == STATUS_OK &&
           pread(fd, head, HEAD_BYTES, offset) > 0 && matches(pattern, head);
}

/* Somebody's note below our lines makes the file theirs. A kill may have cut the last line, and a
 * power cut have left zeros in it. */
static bool every_line_matches(const char *path, const char *pattern)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return false;
    AUTO_FREE char *line = NULL;
    bool all = true;
    size_t room = 0;
    for (ssize_t length; all && (length = getline(&line, &room, file)) > 0;)
        all = matches(pattern, line) || (strlen(line) < (size_t)length && getc(file) == EOF);
    fclose(file);
    return all;
}

static bool every_entry(const char *path, bool (*accepts)(const char *entry))
{
    DIR *folder = opendir(path);
    if (!folder)
        return false;
    bool all = true;
    for (const struct dirent *entry; all && (entry = readdir(folder));) {
        AUTO_FREE char *below = text_printf("%s/%s", path, entry->d_name);
        all = matches("@(.|..)", entry->d_name) || accepts(below);
    }
    closedir(folder);
    return all;
}

/* What a power cut leaves of a short file that was not synced. */
static bool is_blank(const char *path)
{
    static const char zeros[HEAD_BYTES];
    AUTO_FREE char *content = NULL;
    size_t bytes = 0;
    return file_load(path, HEAD_BYTES, &content, &bytes) == STATUS_OK &&
           memcmp(content, zeros, bytes) == 0;
}

static bool is_dump(const char *path)
{
    return head_matches(path, SAFETENSORS_LENGTH_BYTES, "{\"__metadata__\":{*\"lazylora_dump\":*");
}

static bool is_trunk(const char *path)
{
    return head_matches(path, SAFETENSORS_LENGTH_BYTES, "{\"__metadata__\":{\"lazylora_trunk\":*");
}

static bool is_generation_log(const char *path)
{
    static const char line[] = "{\"sweep\":" DIGITS ",\"ids\":\\[*";
    return head_matches(path, 0, line) && every_line_matches(path, line);
}

static bool is_table_of_differences(const char *path)
{
    return head_matches(path, 0, "@(layer  variable  |{\"layer\":*\"variable\":)*") &&
           every_line_matches(path, "@(layer  variable  *|@(all|" DIGITS ")  *e[-+]*e[-+]*|"
                                    "@(Passed|FAILED): * checks agree *|"
                                    "{\"layer\":*\"agrees\":*|{\"passed\":*)");
}

static bool is_table_of_cosines(const char *path)
{
    return head_matches(path, 0, "@(layer    cosine  length |{\"layer\":*\"length_ratio\":)*") &&
           every_line_matches(path, "@(layer    cosine  *|" DIGITS "+([-+. 0-9naif])\n|"
                                    "@(Passed|FAILED): the whole gradient's cosine *|"
                                    "{\"layer\":*\"cosine\":*|{\"passed\":*)");
}

static bool is_gradcheck_table(const char *path)
{
    return is_table_of_differences(path) || is_table_of_cosines(path);
}

static bool is_report(const char *path)
{
    return head_matches(path, 0,
                        "<!doctype html>*Content-Security-Policy*<title>lazylora report</title>*");
}

/* Too large to parse at times. The original LazyLora's have no format, and are not ours. */
static bool is_trace_manifest(const char *path)
{
    static const char *const keys[] = {
        "\"format\":", "\"version\":", "\"n_tokens\":", "\"top_k\":"};
    AUTO_CLOSE int fd = -1;
    size_t bytes = 0;
    if (file_open_regular(path, &fd, &bytes) != STATUS_OK)
        return false;
    void *text = mmap(NULL, bytes, PROT_READ, MAP_PRIVATE, fd, 0);
    if (text == MAP_FAILED)
        return false;
    bool all = true;
    for (size_t i = 0; all && i < COUNT_OF(keys); i++)
        all = memmem(text, bytes, keys[i], strlen(keys[i]));
    munmap(text, bytes);
    return all;
}

/* The manifest is put in place first, and vouches for the files beside it. */
static bool is_trace_file(const char *path)
{
    AUTO_FREE char *manifest = text_printf("%.*strace.json", (int)(name_of(path) - path), path);
    return is_trace_manifest(manifest) &&
           (!text_equal(name_of(path), "SHA256SUMS") ||
            every_line_matches(path, "*  @(trace.bin|trace.json|tokens.safetensors)\n"));
}

static bool is_job_record(const char *path)
{
    json_auto_t *record = NULL;
    return file_load_json(path, &record) == STATUS_OK && field_size(record, "format") &&
           field_text(record, "id") && field_text(record, "command") &&
           json_is_array(json_object_get(json_object_get(record, "settings"), "given"));
}

static bool is_sockets_note(const char *path)
{
    static const char line[] = "/*lazylora-sockets." DIGITS ".*";
    return head_matches(path, 0, line) && every_line_matches(path, line);
}

static bool has_no_content(const char *path)
{
    struct stat facts;
    return lstat(path, &facts) == 0 &&
           (S_ISDIR(facts.st_mode) ? every_entry(path, has_no_content) : facts.st_size == 0);
}

static bool is_part_of_draft(const char *path)
{
    return matches("@(run.json?(.partial)|logs|data|" PARTIAL_FILE_PREFIX "*)", name_of(path));
}

static bool precedes_record(const char *path)
{
    return text_equal(name_of(path), "run.json.partial") || has_no_content(path);
}

static bool is_draft(const char *path)
{
    AUTO_FREE char *record = run_path(path, RUN_RECORD);
    return text_equal(name_of(path), "draft") && every_entry(path, is_part_of_draft) &&
           (is_job_record(record) || every_entry(path, precedes_record));
}

static bool is_token_file(const char *path)
{
    return matches(DIGITS ".tokens", name_of(path)) && head_matches(path, 0, "LZTOKENS*");
}

static bool is_tokens(const char *path)
{
    return every_entry(path, is_token_file);
}

static bool is_cache_of_one_key(const char *path)
{
    return matches("v" DIGITS ".+([0-9a-f]).layer-" DIGITS ".*", name_of(path));
}

static bool is_cache(const char *path)
{
    return every_entry(path, is_cache_of_one_key);
}

static bool is_scratch(const char *path)
{
    return matches("lazylora-run." JOB_ID "?(.+([0-9a-f]))", name_of(path));
}

static bool is_temporary(const char *path)
{
    return matches("lazylora-job." DIGITS "." JOB_ID, name_of(path)) ||
           matches("lazylora-@(eval|generate|trace)." JOB_ID, name_of(path)) ||
           matches("lazylora-sockets." DIGITS "." THREE_ALNUM THREE_ALNUM "*([[:alnum:]])",
                   name_of(path));
}

static const struct {
    const char *name;
    mode_t type;
    bool (*is_at)(const char *path);
    bool is_written_in_place;
} ARTIFACTS[] = {
    [ARTIFACT_DUMP] = {"a dump", S_IFREG, is_dump, false},
    [ARTIFACT_GENERATION_LOG] = {"a log of generate", S_IFREG, is_generation_log, true},
    [ARTIFACT_GRADCHECK_TABLE] = {"a table of gradcheck", S_IFREG, is_gradcheck_table, false},
    [ARTIFACT_REPORT] = {"a report", S_IFREG, is_report, false},
    [ARTIFACT_TRUNK] = {"a trunk", S_IFREG, is_trunk, false},
    [ARTIFACT_TRACE_FILE] = {"part of a trace", S_IFREG, is_trace_file, false},
    [ARTIFACT_JOB_RECORD] = {"a job's record", S_IFREG, is_job_record, false},
    [ARTIFACT_SOCKETS_NOTE] = {"a note of a job's sockets", S_IFREG, is_sockets_note, true},
    [ARTIFACT_DRAFT] = {"a run's draft", S_IFDIR, is_draft, false},
    [ARTIFACT_TOKENS] = {"a folder of token files", S_IFDIR, is_tokens, false},
    [ARTIFACT_CACHE] = {"a cache", S_IFDIR, is_cache, false},
    [ARTIFACT_SCRATCH] = {"a run's scratch", S_IFDIR, is_scratch, false},
    [ARTIFACT_TEMPORARY] = {"a temporary folder", S_IFDIR, is_temporary, false},
};

bool artifact_is_at(enum artifact artifact, const char *path)
{
    struct stat facts;
    if (lstat(path, &facts) != 0 || (facts.st_mode & S_IFMT) != ARTIFACTS[artifact].type)
        return false;
    errno = 0;
    if (ARTIFACTS[artifact].is_at(path) ||
        (ARTIFACTS[artifact].is_written_in_place && is_blank(path)))
        return true;
    if (errno == EIO) /* or the refusal that follows would blame the file */
        warning("cannot read %s: %s; check its disk, and run the command again", path,
                strerror(EIO));
    return false;
}

const char *artifact_name(enum artifact artifact)
{
    return ARTIFACTS[artifact].name;
}
