#pragma once

#include "compute/kernels/product_kernels.h"

panel_decoder decode_mxfp4_avx512, decode_mxfp4_transposed_avx512;

/* For paired kernels. */
panel_decoder pair_bf16_avx512, pair_bf16_transposed_avx512;
panel_decoder pair_mxfp4_avx512, pair_mxfp4_transposed_avx512;
