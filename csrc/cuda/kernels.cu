// The one translation unit that NVRTC compiles. It needs no header from the CUDA toolkit.
#include "filter.cuh"
#include "hash.cuh"
#include "own.cuh"
#include "polytope.cuh"
#include "rows.cuh"
#include "scan.cuh"
#include "score.cuh"
#include "sort.cuh"
