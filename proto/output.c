#include "proto/output.h"

#include "proto/error.h"

#include <stdio.h>

int output_flush(void)
{
    return fflush(stdout) != 0 || ferror(stdout) ? FAIL("cannot write to standard output: %m")
                                                 : STATUS_OK;
}

int output_json(const json_t *value, size_t style)
{
    json_dumpf(value, stdout, style);
    putchar('\n');
    return output_flush();
}
