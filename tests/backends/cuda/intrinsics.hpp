// What CUDA and ptx.cuh give a kernel, on the fibers of emulator.cpp, which includes this.
#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define blockDim (emulator::Index{emulator::WARPS * emulator::LANES})
#define blockIdx (emulator::Index{emulator::warp.index * 32 / blockDim.x})
#define threadIdx (emulator::Index{emulator::warp.index * 32 % blockDim.x + emulator::warp.lane})

using std::fabs, std::ilogb, std::ldexp, std::sqrt;
inline double rsqrt(double x) { return 1 / std::sqrt(x); }
inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __clz(unsigned x) { return x ? __builtin_clz(x) : 32; }
inline int __float_as_int(float x) { return __builtin_bit_cast(int, x); }
inline float __int_as_float(int x) { return __builtin_bit_cast(float, x); }

template <class T>
PLAIN [[gnu::noinline]] T atomicAdd(T* to, T x) {
  atomic_access(to, sizeof x);
  return (*to += x) - x;
}

// These two are really atomic, as the streams of several host threads share shortlists.
template <class T>
PLAIN [[gnu::noinline]] T atomicMin(T* to, T x) {
  atomic_access(to, sizeof x);
  T held = __atomic_load_n(to, __ATOMIC_RELAXED);
  while (x < held && !__atomic_compare_exchange_n(to, &held, x, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {}
  return held;
}

template <class T>
PLAIN [[gnu::noinline]] T peek(const T* value) {
  atomic_access(const_cast<T*>(value), sizeof(T));
  return __atomic_load_n(value, __ATOMIC_RELAXED);
}

[[gnu::noinline]] inline void count_load(const void* address, size_t nbytes) {
  loaded_bytes += nbytes * emulator::warp.loaded.insert(address).second;
}

template <class T>
T load(const T* values) {
  if (counting) count_load(values, sizeof(T));
  return *values;
}

inline int dp4a(int a, int b, int sum) {
  for (int shift = 0; shift < 32; shift += 8) sum += int8_t(a >> shift) * int8_t(b >> shift);
  return sum;
}

inline void __syncwarp() { emulator::exchange(emulator::SYNC, 0); }
inline void __syncthreads() { emulator::exchange(emulator::BARRIER, 0); }

inline void* shared_memory() { return emulator::warp.shared; }
inline unsigned shared_bytes() { return emulator::warp.shared_bytes; }

using Address = uintptr_t;
inline Address shared_address(const void* pointer) { return Address(pointer); }

template <class T>
T* shared_at(Address address) { return reinterpret_cast<T*>(address); }

template <class T>
T pinned(T value) { return value; }

#if __CUDA_ARCH__ >= 800
// A copy spoils its target at once, and fills it as late as it may.
template <class T>
void start_copy(Address address, const T* from, bool wanted) {
  emulator::Warp& own = emulator::warp;
  T garbage, *to = shared_at<T>(address);
  std::memset(&garbage, 0x5A, sizeof garbage);
  *to = garbage;
  own.copies[own.lane].push_back({to, wanted ? from : nullptr, sizeof(T), own.batches[own.lane]});
}

inline void end_batch() { ++emulator::warp.batches[emulator::warp.lane]; }

template <int LATER>
void await_copies() {
  emulator::Warp& own = emulator::warp;
  auto& copies = own.copies[own.lane];
  auto copy = copies.begin();
  for (; copy != copies.end() && own.batches[own.lane] - copy->batch > LATER; ++copy)
    for (unsigned i = 0; i < copy->nbytes / 4; ++i)
      static_cast<int*>(copy->to)[i] = copy->from ? static_cast<const int*>(copy->from)[i] : 0;
  copies.erase(copies.begin(), copy);
}
#endif

inline void load_matrices(int (&to)[4], Address row) {
  const emulator::Offer* rows = emulator::exchange(emulator::SHUFFLE, row);
  for (int m = 0, lane = emulator::warp.lane; m < 4; ++m) {
    const int* values;
    std::memcpy(&values, &rows[8 * m + lane / 4], sizeof values);
    to[m] = values[lane % 4];
  }
}

template <class T>
T __shfl_sync(unsigned mask, T value, int from, int width = 32) {
  return emulator::shuffle(mask, value, (emulator::warp.lane & -width) + (from & (width - 1)));
}

template <class T>
T __shfl_xor_sync(unsigned mask, T value, int bits) {
  return emulator::shuffle(mask, value, emulator::warp.lane ^ bits);
}

template <class T>
T __shfl_up_sync(unsigned mask, T value, int by) {
  int lane = emulator::warp.lane;
  return emulator::shuffle(mask, value, lane >= by ? lane - by : lane);
}

inline unsigned __ballot_sync(unsigned mask, int vote) {
  return emulator::lanes_where(emulator::BALLOT, mask, vote, [](int other) { return other != 0; });
}

inline int __any_sync(unsigned mask, int vote) { return __ballot_sync(mask, vote) != 0; }

inline unsigned __match_any_sync(unsigned mask, int value) {
  return emulator::lanes_where(emulator::MATCH, mask, value, [=](int x) { return x == value; });
}

namespace emulator {

// The fragments of the PTX manual. In each register, lane 4g + t holds columns 4t to 4t + 3 of a
// row g of A, or the same rows of B's column g. A's odd registers are eight rows down, and the later
// registers of both sixteen values deeper. Returns columns 2t and 2t + 1 of the product's row g.
template <int DOWN, int DEEP>
PLAIN const int* product(const Offer& offer) {
  const Offer* lanes = exchange(MMA, offer);
  if (warp.place == 0) {
    int16_t a[8 * DOWN][16 * DEEP], b[8][16 * DEEP];
    for (int lane = 0; lane < LANES; ++lane)
      for (int deep = 0; deep < DEEP; ++deep)
        for (int i = 0; i < 4; ++i) {
          const int* values = lanes[lane].values;
          const int g = lane / 4, at = 16 * deep + lane % 4 * 4 + i;
          for (int down = 0; down < DOWN; ++down) a[8 * down + g][at] = int8_t(values[DOWN * deep + down] >> 8 * i);
          b[g][at] = int8_t(values[DOWN * DEEP + deep] >> 8 * i);
        }
    for (int i = 0; i < 64 * DOWN; ++i) {
      int sum = 0;
      for (int at = 0; at < 16 * DEEP; ++at) sum += a[i / 8][at] * b[i % 8][at];
      warp.products[i] = sum;
    }
  }
  return &warp.products[2 * warp.lane];
}

}  // namespace emulator

inline void mma_m8n8k16(int& c0, int& c1, int a, int b) {
  const int* own = emulator::product<1, 1>({a, b});
  c0 += own[0], c1 += own[1];
}

inline void mma_m16n8k32(int& c0, int& c1, int& c2, int& c3, int a0, int a1, int a2, int a3,
                         int b0, int b1) {
  const int* own = emulator::product<2, 2>({a0, a1, a2, a3, b0, b1});
  c0 += own[0], c1 += own[1], c2 += own[64], c3 += own[65];
}

#if __CUDA_ARCH__ == 900
#define __CUDA_ARCH_FEAT_SM90_ALL

inline void publish_copies() {}
inline void begin_products() {}
inline void await_products(int (&)[2][64]) { emulator::exchange(emulator::MMA, 0); }

// Rows are 128 bytes apart, and bits 7 to 9 of an address flip its bits 4 to 6. Lane 4g + t of warp
// w has the sums of rows 16w + g and 16w + g + 8, with two of every eight columns from 2t on.
inline void wgmma_m64n128k32(int (&c)[64], Address a, int a_offset, Address b, int b_offset, bool add) {
  struct alignas(16) Unit { int8_t values[16]; };
  auto widen = [](int16_t (&to)[32], Address rows, int offset, int row) {
    for (int half = 0; half < 2; ++half) {
      const uintptr_t address = rows + offset + 128 * row + 16 * half;
      const Unit unit = *reinterpret_cast<const Unit*>(address ^ (address >> 3 & 0x70));
      for (int i = 0; i < 16; ++i) to[16 * half + i] = unit.values[i];
    }
  };
  const int lane = emulator::warp.lane, top = emulator::warp.index % 4 * 16 + lane / 4;
  int16_t left[2][32], right[32];
  for (int down = 0; down < 2; ++down) widen(left[down], a, a_offset, top + 8 * down);
  for (int i = 0; i < 32; ++i) {
    widen(right, b, b_offset, i / 2 * 8 + lane % 4 * 2 + i % 2);
    for (int down = 0; down < 2; ++down) {
      int sum = 0, &to = c[i / 2 * 4 + 2 * down + i % 2];
      for (int at = 0; at < 32; ++at) sum += left[down][at] * right[at];
      to = add ? to + sum : sum;
    }
  }
}
#endif
