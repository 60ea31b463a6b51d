#include "compute/kernels/avx2/decode_avx2.h"

#ifdef __x86_64__
#include <immintrin.h>

typedef __m256 lanes;
#define lanes_splat _mm256_set1_ps
#define lanes_step(sum, x, weights) _mm256_fmadd_ps(x, weights, sum)
enum { WHOLE_ROWS = 3, HALF_ROWS = 6 };

#include "compute/kernels/tile_loop.h"

const struct product_kernels PRODUCT_AVX2 = {
    .whole = {WHOLE_ROWS, tile_whole},
    .half = {HALF_ROWS, tile_half},
    .plain = {DENSE_DECODERS(decode_dense_avx2), [DTYPE_MXFP4] = decode_mxfp4_avx2},
    .transposed = {DENSE_DECODERS(decode_dense_transposed_avx2), [DTYPE_MXFP4] =
                                                                     decode_mxfp4_transposed_avx2},
    .spin = tile_spin,
};
#endif
