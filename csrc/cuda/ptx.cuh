// The only inline PTX: int8 products, and the ways into and out of shared memory.
#pragma once
#include "warp.cuh"

#ifdef __CUDACC__

// Scoring reads its rows through this, so that the emulator can count the bytes.
template <class T>
DEVICE T load(const T* values) { return *values; }

// Reads a value that other threads are changing atomically.
DEVICE u64 peek(const u64* value) {
  u64 seen;
  asm volatile("ld.relaxed.gpu.u64 %0, [%1];" : "=l"(seen) : "l"(value) : "memory");
  return seen;
}

// NVRTC 12.1 declares __dp4a but does not define it.
DEVICE int dp4a(int a, int b, int c) {
  asm("dp4a.s32.s32 %0, %1, %2, %0;" : "+r"(c) : "r"(a), "r"(b));
  return c;
}

// The block's shared memory, and its size, which the launch gives.
DEVICE void* shared_memory() {
  extern __shared__ __align__(1024) char bytes[];
  return bytes;
}

DEVICE unsigned shared_bytes() {
  unsigned size;
  asm("mov.u32 %0, %%dynamic_smem_size;" : "=r"(size));
  return size;
}

using Address = unsigned;  // In shared memory.
DEVICE Address shared_address(const void* pointer) { return Address(__cvta_generic_to_shared(pointer)); }

template <class T>
DEVICE T* shared_at(Address address) { return static_cast<T*>(__cvta_shared_to_generic(address)); }

// The same value, which the compiler then keeps in a register, and does not work out again in a loop.
template <class T>
DEVICE T pinned(T value) { return __shfl_xor_sync(ALL_LANES, value, 0); }

#if __CUDA_ARCH__ >= 800
// Starts to copy 4 or 16 bytes to shared memory, or zeros if they are not `wanted`.
template <class T>
DEVICE void start_copy(Address address, const T* from, bool wanted) {
  unsigned size = wanted ? sizeof(T) : 0;
  if constexpr (sizeof(T) == 16)
    asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(address), "l"(from), "r"(size) : "memory");
  else
    asm volatile("cp.async.ca.shared.global [%0], [%1], 4, %2;" ::"r"(address), "l"(from), "r"(size) : "memory");
}

DEVICE void end_batch() { asm volatile("cp.async.commit_group;" ::: "memory"); }

// Waits for this thread's copies, except those of its `LATER` last batches.
template <int LATER>
DEVICE void await_copies() { asm volatile("cp.async.wait_group %0;" ::"n"(LATER) : "memory"); }
#endif

// Four matrices of 8 rows by 16 bytes. Lane 8m + r names row r of matrix m, and lane 4g + t gets
// bytes 4t to 4t + 3 of each one's row g.
DEVICE void load_matrices(int (&to)[4], Address row) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
               : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
               : "r"(row)
               : "memory");
}

// c += a b, with the registers in PTX's order.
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

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
// Hopper's tensor cores read shared memory by themselves, and see a thread's copies only after this.
DEVICE void publish_copies() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

DEVICE void begin_products() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }

// Starts c = a b, or with `add` c += a b, for the whole block: 64 by 128 rows, 32 bytes of each.
// The rows lie as in a slot (tile.cuh), and the operands begin `offset` bytes into theirs.
DEVICE void wgmma_m64n128k32(int (&c)[64], Address a, int a_offset, Address b, int b_offset, bool add) {
  // Swizzling by 128 bytes, and 1,024 bytes from each eight rows to the next.
  constexpr u64 LAYOUT = u64(1) << 62 | u64(1024 / 16) << 32 | 1 << 16;
  auto describe = [](Address rows, int offset) {
    return LAYOUT + (rows % (1 << 18) / 16 + offset / 16);
  };
#define FOUR(i) "+r"(c[i]), "+r"(c[i + 1]), "+r"(c[i + 2]), "+r"(c[i + 3])
#define SIXTEEN(i) FOUR(i), FOUR(i + 4), FOUR(i + 8), FOUR(i + 12)
  asm volatile(
      "{ .reg .pred add; setp.ne.b32 add, %66, 0; wgmma.mma_async.sync.aligned.m64n128k32.s32.s8.s8 {"
      "%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15,%16,%17,%18,%19,%20,%21,%22,"
      "%23,%24,%25,%26,%27,%28,%29,%30,%31,%32,%33,%34,%35,%36,%37,%38,%39,%40,%41,%42,%43,"
      "%44,%45,%46,%47,%48,%49,%50,%51,%52,%53,%54,%55,%56,%57,%58,%59,%60,%61,%62,%63"
      "}, %64, %65, add; }"
      : SIXTEEN(0), SIXTEEN(16), SIXTEEN(32), SIXTEEN(48)
      : "l"(describe(a, a_offset)), "l"(describe(b, b_offset)), "r"(int(add))
      : "memory");
}

// Naming the sums keeps the compiler from reading them before the wait.
DEVICE void await_products(int (&sums)[2][64]) {
  asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;" ::: "memory");
#pragma unroll
  for (int i = 0; i < 128; ++i) asm volatile("" : "+r"(sums[i / 64][i % 64])::"memory");
}
#endif

#endif

#if __CUDA_ARCH__ < 800  // Before Ampere a copy is done at once.
template <class T>
DEVICE void start_copy(Address to, const T* from, bool wanted) { *shared_at<T>(to) = wanted ? *from : T{}; }

DEVICE void end_batch() {}

template <int LATER>
DEVICE void await_copies() {}
#endif
