/* The device's kernels, over rows whose memory is a struct device_buffer. Each call only starts
   its kernel. */
#pragma once

#include "compute/backend/backend.h"
#include "compute/backend/opencl/device.h"

/* Compiles the kernels, in work-groups that the open device can run. */
int programs_build(void);

/* A product takes the tiling that suits its size, unless a test imposes one. */
enum { TILING_COUNT = 2, BEST_TILING = TILING_COUNT };
void programs_impose_tiling(size_t tiling);

/* With PRODUCT_TRANSPOSED: y = x' w, over the rows of both. */
enum { PRODUCT_X_TURNED = 1 << 8 };

/* As product(), with w of any type; scales follow their codes. PRODUCT_ADD carries the sums
   on from y, and `scale` multiplies what they come to. */
void launch_product(struct backend_rows y, struct backend_rows x, struct backend_rows w,
                    enum dtype dtype, unsigned options, float scale);

/* These take whole buffers: no offset and no gaps. */
void launch_glu_forward(struct backend_rows h, struct backend_rows gate, struct backend_rows up,
                        struct glu glu);
void launch_glu_backward(struct backend_rows gate, struct backend_rows up,
                         struct backend_rows h_gradient, struct glu glu);
void launch_row_dots(struct backend_rows dots, struct backend_rows a, struct backend_rows b);
