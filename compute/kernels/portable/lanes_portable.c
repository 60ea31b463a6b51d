#define LANES 4
#define LANES_TABLE lanes_portable
#include "compute/kernels/lanes/table.h"
