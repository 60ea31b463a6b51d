#include "reader/synth/synth.h"
#include "proto/error.h"
#include "proto/fields.h"
#include "proto/quantity.h"
#include "reader/synth/preset.h"

#include <signal.h>

static const struct command COMMAND = {
    "lazylora synth",
    "Writes a checkpoint of random weights with Kimi K3's names, types and shard layout.",
    "lazylora synth --out k3-4 --preset k3 --layers 4 --experts 64",
    .tables = {SYNTH_FLAGS},
};

static int run(int argc, char **argv)
{
    json_auto_t *flags = NULL, *result = NULL;
    TRY(flags_parse(&COMMAND, argc, argv, &flags));
    TRY(synth_write(flags, &result));
    if (field_true(flags, "json"))
        json_dumpf(result, stdout, 0);
    else
        printf("%s: %s of random weights in %zu shards, %s of it written",
               field_text(result, "out"), quantity_bytes(field_real(result, "bytes")).text,
               field_size(result, "shards"),
               quantity_bytes(field_real(result, "bytes_written")).text);
    putchar('\n');
    return STATUS_OK;
}

int main(int argc, char **argv)
{
    signal(SIGXFSZ, SIG_IGN);
    return error_finish(run(argc, argv));
}
