/* Tiles whose every lane holds two bf16 values. The instruction counts subnormals as zero. */
#include "compute/kernels/avx512/decode_avx512.h"

#ifdef __x86_64__
#include <immintrin.h>

typedef __m512 lanes;
#define lanes_splat _mm512_set1_ps
#define lanes_step(sum, x, weights) _mm512_dpbf16_ps(sum, (__m512bh)(x), (__m512bh)(weights))
enum { WHOLE_ROWS = 12, HALF_ROWS = 8 };

#include "compute/kernels/tile_loop.h"

const struct product_kernels PRODUCT_AVX512_BF16 = {
    .paired = true,
    .whole = {WHOLE_ROWS, tile_whole},
    .half = {HALF_ROWS, tile_half},
    .plain = {[DTYPE_BF16] = pair_bf16_avx512, [DTYPE_MXFP4] = pair_mxfp4_avx512},
    .transposed =
        {[DTYPE_BF16] = pair_bf16_transposed_avx512, [DTYPE_MXFP4] = pair_mxfp4_transposed_avx512},
};
#endif
