#include "tracer/routing/format/checksums.h"

#include "proto/util/alloc.h"
#include "proto/util/digest.h"
#include "proto/util/files.h"
#include "tracer/routing/format/trace.h"

enum { CHECKSUMS_LIMIT_BYTES = 1 << 20 };

static const char *const SUMMED_FILES[] = {RECORDS_FILE, MANIFEST_FILE, TOKEN_VALUES_FILE};

int checksums_write(const char *folder)
{
    AUTO_FREE char *text = text_printf("%s", "");
    for (size_t i = 0; i < COUNT_OF(SUMMED_FILES); i++) {
        AUTO_FREE char *file = text_printf("%s/%s", folder, SUMMED_FILES[i]);
        struct digest digest;
        if (!file_exists(file))
            continue;
        TRY(digest_file(file, &digest));
        AUTO_FREE char *before = text;
        text = text_printf("%s%s  %s\n", before, digest.hex, SUMMED_FILES[i]);
    }
    AUTO_FREE char *path = text_printf("%s/" CHECKSUMS_FILE, folder);
    return file_publish(path, text, strlen(text));
}

static int verify_file(const char *folder, const char *name, const char *sums)
{
    if (!strstr(sums, name))
        return STATUS_OK;
    struct digest digest;
    AUTO_FREE char *path = text_printf("%s/%s", folder, name);
    TRY(digest_file(path, &digest));
    if (!strcasestr(sums, digest.hex))
        return REFUSE("%s/%s does not match " CHECKSUMS_FILE
                      "; copy the trace again, or delete " CHECKSUMS_FILE " if the change is yours",
                      folder, name);
    return STATUS_OK;
}

int checksums_verify(const char *folder)
{
    AUTO_FREE char *path = text_printf("%s/" CHECKSUMS_FILE, folder);
    if (!file_exists(path))
        return STATUS_OK;
    AUTO_FREE char *sums = NULL;
    size_t bytes = 0;
    TRY(file_load(path, CHECKSUMS_LIMIT_BYTES, &sums, &bytes));
    for (size_t i = 0; i < COUNT_OF(SUMMED_FILES); i++)
        TRY(verify_file(folder, SUMMED_FILES[i], sums));
    return STATUS_OK;
}
