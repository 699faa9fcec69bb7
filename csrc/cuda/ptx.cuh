// The only inline PTX: int8 products, c += a b, with registers in PTX's order.
#pragma once
#include "warp.cuh"

#ifdef __CUDACC__

// Scoring reads its rows through this, so that the emulator can count the bytes.
template <class T>
DEVICE T load(const T* values) { return *values; }

// NVRTC 12.1 declares __dp4a but does not define it.
DEVICE int dp4a(int a, int b, int c) {
  asm("dp4a.s32.s32 %0, %1, %2, %0;" : "+r"(c) : "r"(a), "r"(b));
  return c;
}

DEVICE void mma_m8n8k16(int& c0, int& c1, int a, int b) {
  asm volatile("mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%0,%1}, {%2}, {%3}, {%0,%1};"
               : "+r"(c0), "+r"(c1)
               : "r"(a), "r"(b));
}

#if __CUDA_ARCH__ >= 800
DEVICE void mma_m16n8k32(int& c0, int& c1, int& c2, int& c3, int a0, int a1, int a2, int a3,
                         int b0, int b1) {
  asm volatile(
      "mma.sync.aligned.m16n8k32.row.col.s32.s8.s8.s32 "
      "{%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
      : "+r"(c0), "+r"(c1), "+r"(c2), "+r"(c3)
      : "r"(a0), "r"(a1), "r"(a2), "r"(a3), "r"(b0), "r"(b1));
}
#endif

#endif
