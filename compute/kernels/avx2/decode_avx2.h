#pragma once

#include "compute/kernels/product_kernels.h"

#define DENSE_DECODERS(decoder) \
    [DTYPE_F32] = (decoder), [DTYPE_BF16] = (decoder), [DTYPE_F16] = (decoder)

panel_decoder decode_dense_avx2, decode_dense_transposed_avx2;
panel_decoder decode_mxfp4_avx2, decode_mxfp4_transposed_avx2;
