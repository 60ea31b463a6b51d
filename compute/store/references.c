#include "compute/store/references.h"

#include "proto/util/alloc.h"

#include <xxhash.h>

struct reference {
    uint64_t key, step;
    double score;
};

enum { REFERENCE_FLOATS = sizeof(struct reference) / sizeof(float) };

static void remember(struct references *references, const void *reference)
{
    g_hash_table_add(references->scores, g_memdup2(reference, sizeof(struct reference)));
}

/* The file only grows. A damaged row ends it, and what followed is computed again. */
int references_open(struct references *references, const struct job *job)
{
    references->scores = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
    TRY(scratch_open(&references->files, job->scratch, run_part_name(SCRATCH_REFERENCE)));
    AUTO_FREE char *maker = text_printf("%s %s %s", job->model.fingerprint, job->layout.precision,
                                        job->layout.activations);
    references->files.salt = XXH3_64bits(maker, strlen(maker));
    float row[REFERENCE_FLOATS];
    for (size_t index = 0; index == g_hash_table_size(references->scores) &&
                           scratch_read(&references->files, SHEET_REFERENCE, 0, index,
                                        rows_of(row, 1, REFERENCE_FLOATS)) == STATUS_OK;
         index++)
        remember(references, row);
    return scratch_settle(&references->files, false);
}

void references_close(struct references *references)
{
    scratch_close(&references->files);
    g_clear_pointer(&references->scores, g_hash_table_unref);
}

bool references_find(const struct references *references, uint64_t key, size_t step, double *score)
{
    const struct reference *found =
        references->scores ? g_hash_table_lookup(references->scores, &key) : NULL;
    if (!found || found->step >= step)
        return false;
    *score = found->score;
    return true;
}

int references_add(struct references *references, uint64_t key, size_t step, double score)
{
    if (g_hash_table_contains(references->scores, &key))
        return STATUS_OK;
    float row[REFERENCE_FLOATS];
    memcpy(row, &(struct reference){key, step, score}, sizeof row);
    TRY(scratch_write(&references->files, SHEET_REFERENCE, 0, g_hash_table_size(references->scores),
                      rows_of(row, 1, REFERENCE_FLOATS)));
    remember(references, row);
    return STATUS_OK;
}
