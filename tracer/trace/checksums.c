#include "tracer/trace/checksums.h"

#include "proto/base.h"
#include "proto/files.h"
#include "tracer/trace/trace.h"

#include <fcntl.h>
#include <openssl/evp.h>
#include <stdio.h>
#include <unistd.h>

enum { DIGEST_BYTES = 32, BLOCK_BYTES = 1 << 18, CHECKSUMS_LIMIT_BYTES = 1 << 20 };

struct digest {
    char hex[2 * DIGEST_BYTES + 1];
};

static int digest_file(const char *folder, const char *name, struct digest *digest)
{
    AUTO_FREE char *path = text_printf("%s/%s", folder, name);
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return REFUSE("cannot open %s: %m; copy the trace again", path);
    AUTO_FREE uint8_t *block = allocate(BLOCK_BYTES, 1);
    EVP_MD_CTX *hash = EVP_MD_CTX_new();
    bool sound = hash && EVP_DigestInit_ex(hash, EVP_sha256(), NULL);
    for (ssize_t got; sound && (got = read(fd, block, BLOCK_BYTES)) != 0;)
        sound = got > 0 && EVP_DigestUpdate(hash, block, (size_t)got);
    sound = sound && EVP_DigestFinal_ex(hash, block, NULL);
    EVP_MD_CTX_free(hash);
    for (size_t i = 0; i < DIGEST_BYTES; i++)
        snprintf(digest->hex + 2 * i, 3, "%02x", block[i]);
    return sound ? STATUS_OK : FAIL("cannot read %s: %m", path);
}

int checksums_write(const char *folder)
{
    struct digest records, manifest;
    TRY(digest_file(folder, RECORDS_FILE, &records));
    TRY(digest_file(folder, MANIFEST_FILE, &manifest));
    AUTO_FREE char *path = text_printf("%s/" CHECKSUMS_FILE, folder);
    AUTO_FREE char *text =
        text_printf("%s  " RECORDS_FILE "\n%s  " MANIFEST_FILE "\n", records.hex, manifest.hex);
    return file_publish(path, text, strlen(text));
}

static int verify_file(const char *folder, const char *name, const char *sums)
{
    if (!strstr(sums, name))
        return STATUS_OK;
    struct digest digest;
    TRY(digest_file(folder, name, &digest));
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
    TRY(verify_file(folder, RECORDS_FILE, sums));
    return verify_file(folder, MANIFEST_FILE, sums);
}
