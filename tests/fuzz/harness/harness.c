#include "tests/fuzz/harness/harness.h"

#include "proto/util/files.h"
#include "proto/util/folders.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

/* Both limits count processor time, so a busy or suspended machine changes nothing. */
enum { HANG_SECONDS = 20 };
static double run_seconds;

static char *repository, *work_folder;
static int report_fd; /* libFuzzer closes standard error, to silence the parsers' warnings */

void violated(const char *condition, const char *file, int line)
{
    dprintf(report_fd, "%s:%d: %s does not hold; the last message was '%s'\n", file, line,
            condition, error_message());
    abort();
}

bool accepted(int status)
{
    REQUIRE(status == STATUS_OK || error_message()[0]);
    return status == STATUS_OK;
}

struct parts parts_of(const uint8_t *data, size_t size)
{
    struct parts parts = {0};
    const uint8_t *end = data + size;
    for (size_t i = 0; i < PART_LIMIT; i++)
        parts.at[i].data = end;
    for (const uint8_t *mark = data; mark && parts.count < PART_LIMIT;) {
        mark = memmem(data, (size_t)(end - data), PART_MARK, strlen(PART_MARK));
        parts.at[parts.count++] = (struct part){data, (size_t)((mark ? mark : end) - data)};
        data = mark ? mark + strlen(PART_MARK) : end;
    }
    return parts;
}

size_t choice(const struct parts *input, size_t position, size_t count)
{
    return position < input->at[0].size ? (uint8_t)(input->at[0].data[position] - '0') % count : 0;
}

char *repository_path(const char *path)
{
    return text_printf("%s/%s", repository, path);
}

char *text_of(struct part part)
{
    return strndup((const char *)part.data, part.size);
}

static int create(const char *path)
{
    const int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    REQUIRE(fd >= 0);
    return fd;
}

void put_file(const char *path, struct part content)
{
    if (!content.size)
        return;
    AUTO_CLOSE int fd = create(path);
    MUST(file_write_at(fd, content.data, content.size, 0, path));
}

void put_safetensors(const char *path, struct part header, struct part data,
                     size_t least_data_bytes)
{
    AUTO_CLOSE int fd = create(path);
    const uint64_t length = header.size, start = sizeof length + length;
    MUST(file_write_at(fd, &length, sizeof length, 0, path));
    MUST(file_write_at(fd, header.data, header.size, sizeof length, path));
    MUST(file_write_at(fd, data.data, data.size, start, path));
    REQUIRE(ftruncate(fd, (off_t)(start + size_max(data.size, least_data_bytes))) == 0);
}

static void report_hang(int signal_number)
{
    (void)signal_number;
    static const char text[] = "one input has taken too much processor time\n";
    if (write(report_fd, text, sizeof text - 1) >= 0)
        abort();
}

static void limit_input_seconds(time_t seconds)
{
    setitimer(ITIMER_PROF, &(struct itimerval){.it_value.tv_sec = seconds}, NULL);
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    (void)argc, (void)argv;
    const char *seconds = getenv("FUZZ_SECONDS"), *temporary = getenv("TMPDIR");
    run_seconds = seconds ? strtod(seconds, NULL) : 0;
    report_fd = dup(STDERR_FILENO);
    repository = path_absolute(".");
    work_folder = text_printf("%s/lazylora-fuzz-%d", temporary ? temporary : "/tmp", getpid());
    signal(SIGPROF, report_hang);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const struct parts input = parts_of(data, size);
    MUST(folder_create(work_folder));
    REQUIRE(chdir(work_folder) == 0);
    error_set("%s", "");
    limit_input_seconds(HANG_SECONDS);
    fuzz(&input);
    limit_input_seconds(0);
    REQUIRE(chdir(repository) == 0);
    MUST(folder_remove(work_folder));
    if (run_seconds > 0 && (double)clock() / CLOCKS_PER_SEC >= run_seconds)
        raise(SIGUSR1); /* libFuzzer prints its totals and ends */
    return 0;
}
