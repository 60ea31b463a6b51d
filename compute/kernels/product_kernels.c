/* Choosing the product kernels, and measuring what their instructions can do at best. */
#include "compute/kernels/product_kernels.h"

#include <math.h>

#include "compute/kernels/team.h"
#include "proto/base.h"

enum { ROUNDS_BETWEEN_CLOCKS = 1 << 16 };

const struct product_kernels *product_kernels_for(enum dtype dtype, unsigned options)
{
#ifdef __x86_64__
    const bool exact_in_bf16 = dtype == DTYPE_BF16 || dtype == DTYPE_MXFP4;
    if (options & PRODUCT_BF16 && exact_in_bf16 && isa_has_bf16(kernels_isa()))
        return &PRODUCT_AVX512_BF16;
    if (kernels_isa() == ISA_AVX512)
        return &PRODUCT_AVX512;
    if (kernels_isa() == ISA_AVX2)
        return &PRODUCT_AVX2;
#else
    (void)dtype, (void)options;
#endif
    return &PRODUCT_PORTABLE;
}

struct race {
    const struct product_kernels *kernels;
    double deadline, operations[TEAM_LIMIT];
};

static void spin_until_deadline(void *context, size_t index, size_t worker)
{
    (void)worker;
    struct race *race = context;
    double operations = 0;
    do
        operations += race->kernels->spin(ROUNDS_BETWEEN_CLOCKS);
    while (clock_now() < race->deadline);
    race->operations[index] = operations;
}

static double race_flops(double seconds)
{
    const double start = clock_now();
    struct race race = {.kernels = product_kernels_for(DTYPE_F32, 0), .deadline = start + seconds};
    team_run(team_size(), spin_until_deadline, &race);
    const double elapsed = clock_now() - start;
    double operations = 0;
    for (size_t index = 0; index < team_size(); index++)
        operations += race.operations[index];
    return operations / elapsed;
}

/* The best of several races: anything else that runs can only lower one. */
double product_peak_flops(double seconds)
{
    enum { RACES = 8 };
    double best = 0;
    for (int race = 0; race < RACES; race++)
        best = fmax(best, race_flops(seconds / RACES));
    return best;
}
