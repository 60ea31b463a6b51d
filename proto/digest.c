#include "proto/digest.h"

#include "proto/base.h"
#include "proto/files.h"

#include <fcntl.h>
#include <openssl/evp.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

enum { BLOCK_BYTES = 1 << 18 };

int digest_file(const char *path, struct digest *digest)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct stat facts;
    if (fd < 0 || fstat(fd, &facts) != 0)
        return REFUSE("cannot open %s: %m; check the path", path);
    if (!S_ISREG(facts.st_mode))
        return REFUSE("%s is not a regular file; check the path", path);
    AUTO_FREE uint8_t *block = allocate(BLOCK_BYTES, 1);
    EVP_MD_CTX *hash = EVP_MD_CTX_new();
    bool sound = hash && EVP_DigestInit_ex(hash, EVP_sha256(), NULL);
    for (ssize_t got; sound && (got = read(fd, block, BLOCK_BYTES)) != 0;)
        sound = got > 0 && EVP_DigestUpdate(hash, block, (size_t)got);
    sound = sound && EVP_DigestFinal_ex(hash, block, NULL);
    EVP_MD_CTX_free(hash);
    for (size_t i = 0; i < sizeof digest->hex / 2; i++)
        snprintf(digest->hex + 2 * i, 3, "%02x", block[i]);
    return sound ? STATUS_OK : FAIL("cannot read %s: %m", path);
}
