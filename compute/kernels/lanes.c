#include "compute/kernels/lanes.h"

static const struct lanes *substitute;

const struct lanes *lanes_chosen(void)
{
    static const struct lanes *const by_isa[ISA_COUNT] = {
        [ISA_PORTABLE] = &lanes_portable, [ISA_AVX2] = &lanes_avx2, [ISA_AVX512] = &lanes_avx512};
    return substitute ? substitute : by_isa[kernels_isa()];
}

void lanes_substitute(const struct lanes *lanes)
{
    substitute = lanes;
}
