/* SHA-256, as `sha256sum` prints it. */
#pragma once

struct digest {
    char hex[65];
};

/* Refuses a file that is not there, or is not a regular one. */
int digest_file(const char *path, struct digest *digest);
