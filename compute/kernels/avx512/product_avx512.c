#include "compute/kernels/avx2/decode_avx2.h"
#include "compute/kernels/avx512/decode_avx512.h"

#ifdef __x86_64__
#include <immintrin.h>

typedef __m512 lanes;
#define lanes_splat _mm512_set1_ps
#define lanes_step(sum, x, weights) _mm512_fmadd_ps(x, weights, sum)
enum { WHOLE_ROWS = 12, HALF_ROWS = 8 };

#include "compute/kernels/tile_loop.h"

const struct product_kernels PRODUCT_AVX512 = {
    .whole = {WHOLE_ROWS, tile_whole},
    .half = {HALF_ROWS, tile_half},
    .plain = {DENSE_DECODERS(decode_dense_avx2), [DTYPE_MXFP4] = decode_mxfp4_avx512},
    .transposed =
        {DENSE_DECODERS(decode_dense_transposed_avx2), [DTYPE_MXFP4] =
                                                           decode_mxfp4_transposed_avx512},
    .spin = tile_spin,
};
#endif
