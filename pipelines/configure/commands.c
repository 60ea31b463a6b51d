#include "pipelines/configure/commands.h"

#include "proto/cli/config_flags.h"
#include "proto/run/settings.h"
#include "proto/util/alloc.h"

static const struct job_command COMMANDS[] = {
    {JOB_TRAIN,
     {"lazylora train",
      "Fine-tunes a LoRA adapter. The same command again goes on where it stopped.",
      "lazylora train --model /mnt/usb/Kimi-K3 --data chats.jsonl --run my-run",
      .flags = settings_table, .bit = 1 << JOB_TRAIN, .take_file = config_flags_take}},
    {JOB_TRAIN,
     {"lazylora resume",
      "Goes on with a run, with the settings that it has stored, or makes it longer.",
      "lazylora resume my-run --threads 2", "RUN", .flags = settings_table, .bit = FOR_RESUME}},
    {JOB_PLAN,
     {"lazylora plan", "Prints the batch, memory, scratch and time of a run, and trains nothing.",
      "lazylora plan --model /mnt/usb/Kimi-K3 --data chats.jsonl --memory 6G",
      .flags = settings_table, .bit = FOR_PLAN, .take_file = config_flags_take}},
    {JOB_DUMP,
     {"lazylora dump",
      "Writes the losses, hidden states, routing and gradients of a file as one batch.",
      "lazylora dump --model tiny --data rows.jsonl --precision fp32 --out dump.safetensors",
      .flags = settings_table, .bit = FOR_DUMP}},
    {JOB_EVAL,
     {"lazylora eval",
      "Measures loss, perplexity, bits per byte and top-1, for the base and adapters in one "
      "sweep.",
      "lazylora eval --model /mnt/usb/Kimi-K3 --adapter my-run/adapter --data en.txt heldout.jsonl",
      .flags = settings_table, .bit = FOR_EVAL}},
    {JOB_GENERATE,
     {"lazylora generate",
      "Continues texts, answers messages or a dataset, or holds a conversation.",
      "lazylora generate --model tiny --adapter my-run/adapter --compare --chat --prompt 'Hello!'",
      .flags = settings_table, .bit = FOR_GENERATE}},
    {JOB_GRADCHECK,
     {"lazylora gradcheck",
      "Checks the backward pass against central differences, in fp32, on any checkpoint.",
      "lazylora gradcheck --model /mnt/usb/Kimi-K3 --layers 0,1,3,12 --out gradcheck.txt",
      .flags = settings_table, .bit = FOR_GRADCHECK}},
    {JOB_BENCH,
     {"lazylora bench",
      "Measures the processor's peak and the disk, and the kernels and a whole layer against them.",
      "lazylora bench --part layer --tokens 8192 --profile", .flags = settings_table,
      .bit = FOR_BENCH}},
    {JOB_TRACE,
     {"lazylora trace", "Records each token's experts at every layer. Texts share a sweep.",
      "lazylora trace --model /mnt/usb/Kimi-K3 --data en.txt tr.txt --out traces",
      .flags = settings_table, .bit = FOR_TRACE}},
};

const struct job_command *job_command(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(COMMANDS); i++)
        if (text_equal(strchr(COMMANDS[i].spec.name, ' ') + 1, name))
            return &COMMANDS[i];
    return NULL;
}
