#define LANES 16
#define LANES_TABLE lanes_avx512
#include "compute/kernels/lanes/table.h"
