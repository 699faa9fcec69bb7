// The warp is the unit of work, except in the kernels that multiply tiles of codes (tile.cuh).
// Within a launch, blocks share only counters and shortlists, which they change atomically.
//
// Every kernel parameter is eight bytes wide, or a struct of such fields (device.py packs them).
#pragma once

using i64 = long long;
using u64 = unsigned long long;

// The second bound is the blocks that must fit on a multiprocessor. Left to itself, the compiler
// spills registers to fit in more. A kernel that holds a tile may take nearly all 255.
#define KERNEL extern "C" __global__ void __launch_bounds__(128, 4)
#define TILE_KERNEL extern "C" __global__ void __launch_bounds__(128, 2)
#ifdef __CUDA_ARCH_FEAT_SM90_ALL  // Here a tile's codes need no registers.
#define FILTER_KERNEL extern "C" __global__ void __launch_bounds__(128, 3)
#else
#define FILTER_KERNEL TILE_KERNEL
#endif
#define DEVICE __device__ __forceinline__

constexpr unsigned ALL_LANES = 0xffffffffu;

DEVICE int lane() { return threadIdx.x & 31; }
DEVICE i64 thread_index() { return i64(blockIdx.x) * blockDim.x + threadIdx.x; }
DEVICE i64 warp_index() { return thread_index() >> 5; }

template <class T>
DEVICE T least(T a, T b) { return a < b ? a : b; }

template <class T>
DEVICE T greatest(T a, T b) { return a < b ? b : a; }

// How many of the lanes in `lanes` come before this one.
DEVICE int rank_among(unsigned lanes) { return __popc(lanes & ((1u << lane()) - 1)); }

// The sum over each aligned team of `size` lanes, the same in all of them.
template <int size = 32, class T>
DEVICE T team_sum(T value) {
#pragma unroll
  for (int step = 1; step < size; step *= 2) value += __shfl_xor_sync(ALL_LANES, value, step);
  return value;
}

template <int size = 32, class T>
DEVICE T team_max(T value) {
#pragma unroll
  for (int step = 1; step < size; step *= 2)
    value = greatest(value, __shfl_xor_sync(ALL_LANES, value, step));
  return value;
}

// Gives each lane `count` consecutive places, in lane order, from `next`, which moves past them.
DEVICE int take_places(int count, int& next) {
  int through = count;
#pragma unroll
  for (int step = 1; step < 32; step *= 2) {
    int before = __shfl_up_sync(ALL_LANES, through, step);
    if (lane() >= step) through += before;
  }
  int first = next + through - count;
  next += __shfl_sync(ALL_LANES, through, 31);
  return first;
}

// Gives each lane that `wants` one a place, in lane order, from a counter that all warps share.
DEVICE u64 append(u64* counter, bool wants) {
  unsigned lanes = __ballot_sync(ALL_LANES, wants);
  u64 first = 0, count = __popc(lanes);
  if (lane() == 0 && count) first = atomicAdd(counter, count);
  return __shfl_sync(ALL_LANES, first, 0) + rank_among(lanes);
}

// The last i below `count` with starts[i] <= value: the range that holds the value.
template <class T>
DEVICE int range_of(const T* starts, int count, T value) {
  int low = 0, high = count;
  while (high - low > 1) {
    int middle = low + (high - low) / 2;
    if (starts[middle] <= value) low = middle;
    else high = middle;
  }
  return low;
}
