/* What a run goes on from. Parts: whether to mend the checksums; run.json; adapter_config.json; the
   adapter's header and data; optimizer.state. */
#include "optim/store/checkpoint.h"
#include "proto/formats/adapter_seal.h"
#include "proto/run/job.h"
#include "tests/fuzz/harness/harness.h"

#include <xxhash.h>

enum { RUN = 1, CONFIG, HEADER, DATA, STATE };
enum { STEP = 2, DATA_BYTES = 1 << 15, HEADER_WORDS = 5 };

/* Gives the state's header the frame hash and the checksum that docs/formats.md asks for. */
static void put_sealed_state(struct part state, uint64_t frame_hash)
{
    uint64_t header[HEADER_WORDS];
    AUTO_FREE uint8_t *bytes = allocate(size_max(state.size, sizeof header), 1);
    memcpy(bytes, state.data, state.size);
    memcpy(header, bytes, sizeof header);
    header[3] = frame_hash;
    header[4] = XXH3_64bits(header, 4 * sizeof *header);
    memcpy(bytes, header, sizeof header);
    put_file("optimizer.state", (struct part){bytes, state.size});
}

/* Any adapter that is accepted can be saved, and the checkpoint then opens and is sound. */
static void save_again(struct adapter_file *file)
{
    static float values[BLOCK_FLOATS], moments[2 * BLOCK_FLOATS];
    const struct adapter *adapter = &file->adapter;
    AUTO_CHECKPOINT struct adapter_checkpoint written = {0}, read = {0};
    MUST(checkpoint_create(&written, "saved", adapter, &ADAMW, STEP, NULL));
    for (struct adapter_block block = block_first(adapter, 0, 0); block.count;
         block_next(adapter, &block)) {
        if (!accepted(adapter_file_read(file, &block, values)))
            return;
        MUST(checkpoint_write(&written, &block, values, moments));
    }
    MUST(checkpoint_finish(&written, "saved"));
    MUST(checkpoint_open(&read, "saved", adapter, &ADAMW, STEP));
    MUST(checkpoint_verify(&read));
}

static void open_checkpoint(const struct parts *input, const struct job *job)
{
    put_file(ADAPTER_CONFIG_NAME, input->at[CONFIG]);
    put_safetensors(ADAPTER_MODEL_NAME, input->at[HEADER], input->at[DATA], DATA_BYTES);
    accepted(adapter_seal_verify("."));
    AUTO_ADAPTER struct adapter_file file = {0};
    if (!accepted(adapter_file_open(&file, ".", &job->shape)))
        return;
    if (!input->at[STATE].size || !job->adapter_count) {
        save_again(&file);
        return;
    }
    if (choice(input, 0, 4) < 3)
        put_sealed_state(input->at[STATE], file.frame_hash);
    else
        put_file("optimizer.state", input->at[STATE]);
    struct adapter adapter = {.shape = &job->shape, .spec = job->adapters[0].spec};
    adapter_count_blocks(&adapter);
    AUTO_CHECKPOINT struct adapter_checkpoint checkpoint = {0};
    if (accepted(checkpoint_open(&checkpoint, ".", &adapter, &ADAMW, STEP)) &&
        accepted(checkpoint_verify(&checkpoint)))
        REQUIRE(checkpoint_matches(&checkpoint, "."));
}

void fuzz(const struct parts *input)
{
    put_file("run.json", input->at[RUN]);
    struct job job;
    if (accepted(job_open(".", &job)) && job_is_surveyed(&job))
        open_checkpoint(input, &job);
    job_close(&job);
}
