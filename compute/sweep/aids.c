#include "compute/sweep/aids.h"

#include "proto/util/alloc.h"

#include <xxhash.h>

static size_t adapter_of(const struct engine *engine, const struct sequence *sequence)
{
    return (size_t)sequence->adapter % engine->job->adapter_count;
}

static int reference_view(const struct engine *engine, const struct sequence *sequence)
{
    if (sequence->adapter == NO_ADAPTER ||
        !job_has_reference_adapter(engine->job, adapter_of(engine, sequence)))
        return NO_ADAPTER;
    return (int)exchange_view(&engine->exchange, adapter_of(engine, sequence), TRIAL_REFERENCE);
}

/* Names the sequence under its reference model. */
static uint64_t key_of(const struct engine *engine, const struct sequence *sequence)
{
    const struct batch *batch = &engine->batch;
    const char *model = reference_view(engine, sequence) == NO_ADAPTER
                            ? ""
                            : engine->job->adapters[adapter_of(engine, sequence)].fingerprint;
    uint64_t key = XXH3_64bits(model, strlen(model));
    key = XXH3_64bits_withSeed(batch->ids + sequence->first, sequence->count * sizeof *batch->ids,
                               key);
    return XXH3_64bits_withSeed(batch->targets + sequence->first,
                                sequence->count * sizeof *batch->targets, key);
}

static size_t prompt_length(const struct batch *batch, const struct sequence *sequence)
{
    size_t length = 1;
    while (length < sequence->count && !batch_has_label(batch, sequence->first + length - 1))
        length++;
    return length;
}

static void add_mismatch(struct engine *engine, size_t prompted, size_t answered)
{
    struct batch *batch = &engine->batch;
    const struct sequence own = batch->sequences[prompted], other = batch->sequences[answered];
    const size_t prompt = prompt_length(batch, &own), skipped = prompt_length(batch, &other),
                 count = size_min(prompt + other.count - skipped, engine->layout.longest);
    AUTO_FREE uint32_t *ids = allocate(count, sizeof *ids);
    AUTO_FREE int32_t *labels = allocate(count, sizeof *labels);
    for (size_t i = 0; i < count; i++) {
        const size_t token = i < prompt ? own.first + i : other.first + skipped + i - prompt;
        ids[i] = batch->ids[token];
        labels[i] = i < prompt ? LABEL_MASKED : batch->targets[token - 1];
    }
    batch->sequences[prompted].mismatch = batch->count;
    struct sequence *added = batch_add(batch, ids, labels, count, own.adapter);
    added->row = own.row;
    added->dataset = own.dataset;
    added->loss_kind = own.loss_kind;
    added->is_probe = own.is_probe;
    added->is_aid = true;
}

/* Each prompt takes the answer of the example before it, and the first that of the last. */
static void add_mismatches(struct engine *engine)
{
    const struct batch *batch = &engine->batch;
    for (size_t first = 0, end = 0, rows = batch->count; first < rows; first = end) {
        end = batch_set_end(batch, first);
        const struct sequence leader = batch->sequences[first];
        const size_t count = end - first, shift = side_rows(leader.marks.side);
        if (!loss_has_mismatches(leader.loss_kind) || leader.adapter == NO_ADAPTER ||
            count == shift)
            continue;
        for (size_t i = 0; i < count; i++)
            add_mismatch(engine, first + i, first + (i + count - shift) % count);
    }
}

static void add_references(struct engine *engine, bool is_at_start)
{
    struct batch *batch = &engine->batch;
    AUTO_FREE uint64_t *keys = allocate(batch->count, sizeof *keys);
    g_autoptr(GHashTable) present =
        g_hash_table_new(g_int64_hash, g_int64_equal); /* to one that has it */
    for (size_t i = 0, count = batch->count; i < count; i++) {
        struct sequence *own = &batch->sequences[i];
        if (!loss_has_reference(own->loss_kind))
            continue;
        keys[i] = key_of(engine, own);
        const uint64_t *twin = g_hash_table_lookup(present, &keys[i]);
        if (is_at_start || own->adapter == NO_ADAPTER) {
            own->reference = i;
        } else if (twin) {
            own->reference = batch->sequences[twin - keys].reference;
        } else if (references_find(&engine->references, keys[i], engine->resume_point.step,
                                   &own->reference_score)) {
            continue;
        } else {
            const size_t place = batch->count;
            batch_copy(batch, i, reference_view(engine, own))->is_aid = true;
            batch->sequences[i].reference = place;
            batch->aid_digest = XXH3_64bits_withSeed(&keys[i], sizeof *keys, batch->aid_digest);
        }
        g_hash_table_add(present, &keys[i]);
    }
}

void aids_add(struct engine *engine, bool is_at_start)
{
    if (!is_at_start)
        add_mismatches(engine);
    add_references(engine, is_at_start);
}

int aids_keep(struct engine *engine)
{
    const struct batch *batch = &engine->batch;
    if (!job_has_loss(engine->job, loss_has_reference))
        return STATUS_OK;
    for (const struct sequence *row = batch->sequences; row < batch->sequences + batch->count;
         row++)
        if (!row->is_aid && row->reference != NO_SEQUENCE)
            TRY(references_add(&engine->references, key_of(engine, row), engine->resume_point.step,
                               row->reference_score));
    return scratch_settle(&engine->references.files, true);
}
