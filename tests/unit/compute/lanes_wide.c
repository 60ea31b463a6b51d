/* The AVX-512 kernels' source at their own width, lowered by the compiler to what any processor
   has. */
#define LANES 16
#define LANES_TABLE lanes_wide
#include "compute/kernels/lanes/table.h"
