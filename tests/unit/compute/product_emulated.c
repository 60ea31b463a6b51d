/* The AVX-512 kernels, built with product_simde.h. */
#include "tests/unit/compute/product_cases.h"

#include <criterion/criterion.h>

#ifdef __x86_64__
extern const struct product_kernels PRODUCT_AVX512_EMULATED, PRODUCT_AVX512_BF16_EMULATED;

TestSuite(product_emulated, .timeout = 120);

static void for_emulated_kernels(void (*check)(const struct product_kernels *))
{
    if (!isa_available(ISA_AVX2))
        cr_skip_test("the emulation needs AVX2");
    check(&PRODUCT_AVX512_EMULATED);
    check(&PRODUCT_AVX512_BF16_EMULATED);
}

Test(product_emulated, matches_its_definition_at_odd_sizes)
{
    for_emulated_kernels(check_random_products);
}

Test(product_emulated, spans_blocks)
{
    for_emulated_kernels(check_large_products);
}

Test(product_emulated, keeps_rows_independent)
{
    for_emulated_kernels(check_rows_are_independent);
}

Test(product_emulated, decodes_every_scale)
{
    for_emulated_kernels(check_every_scale);
}

Test(product_emulated, decodes_released_weights)
{
    for_emulated_kernels(check_released_weights);
}
#endif
