#define LANES 8
#define LANES_TABLE lanes_avx2
#include "compute/kernels/lanes/table.h"
