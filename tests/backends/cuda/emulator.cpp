// Runs the CUDA kernels, unchanged, on the CPU. Build with -D__CUDA_ARCH__=750, 800 or 900, and with
// -DSOURCE naming a file that includes the kernels and lists them in KERNELS(X).
//
// A warp is 32 fibers that take turns, each running until its next warp-wide operation. A block's
// warps run one after another, each until the next barrier, and so do the blocks. A seed shuffles
// all three, so a kernel that counts on any order fails.
#include <sanitizer/asan_interface.h>
#include <ucontext.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <numeric>
#include <random>
#include <tuple>
#include <unordered_set>
#include <utility>
#include <vector>

#define PLAIN [[gnu::no_sanitize_thread]]
#ifdef __SANITIZE_THREAD__  // Then races.cpp is linked in.
extern "C" void now_running(unsigned warp, unsigned block_barriers, unsigned barriers, int lane);
extern "C" void watch_shared(void* address, size_t nbytes);
extern "C" void atomic_access(void* address, size_t nbytes);
#else
inline void now_running(unsigned, unsigned, unsigned, int) {}
inline void watch_shared(void*, size_t) {}
inline void atomic_access(void*, size_t) {}
#endif

// While `counting`, adds up what the kernels `load`. The lanes of a warp share a load of one place.
extern "C" {
bool counting;
int64_t loaded_bytes;
}

namespace emulator {

constexpr int LANES = 32, WARPS = 4;
constexpr size_t STACK_BYTES = (64 << 10) + 576;  // Not a power of two, so the stacks share no cache set.

struct Offer {
  int values[6];
};

// A copy to shared memory that its thread has not yet waited for.
struct Copy {
  void* to;
  const void* from;  // Null for zeros.
  unsigned nbytes, batch;
};

struct Warp {
  void* resume[LANES + 1][5];  // The last is the launcher's.
  int lane, place;             // The one that is running, and where it comes in `order`.
  int order[LANES];
  unsigned index, block_barriers, barriers;
  std::vector<Copy> copies[LANES];
  unsigned batches[LANES];
  void* shared;
  unsigned shared_bytes;
  int products[16 * 8];  // The first lane works them out, and all have read them before its next turn.
  // Lanes ahead write the next operation's offers while lanes behind still read this one's.
  Offer offers[2][LANES];
  int turn, operation;
  bool diverged;
  void (*body)(void**);
  void** parameters;
  std::unordered_set<const void*> loaded;  // Since the last warp-wide operation.
  std::unique_ptr<char[]> stacks;
};

// Only a pointer, as the quickest kind of thread-local storage has little room.
[[gnu::tls_model("initial-exec")]] thread_local Warp* current;
#define warp current[0]

PLAIN [[gnu::noinline, gnu::no_sanitize_address]] void jump(int lane) {
  warp.lane = lane;
  __builtin_longjmp(warp.resume[lane], 1);
}

// swapcontext makes a system call each time, so it only starts the fibers.
PLAIN [[gnu::noinline, gnu::no_sanitize_address]] void switch_to(int lane) {
  if (!__builtin_setjmp(warp.resume[warp.lane])) jump(lane);
}

enum Operation { EXIT, BARRIER, SYNC, SHUFFLE, BALLOT, MATCH, MMA };

// Returns every lane's offer. All 32 lanes must come to the same operation, as on the GPU.
template <class T>
PLAIN [[gnu::noinline]] const Offer* exchange(Operation operation, const T& offer, unsigned mask = ~0u) {
  static_assert(sizeof(T) <= sizeof(Offer));
  const int lane = warp.lane, place = warp.place;
  if (place == 0) warp.turn ^= 1, warp.operation = operation;
  if (operation != warp.operation || mask != ~0u) warp.diverged = true, jump(LANES);
  Offer* offers = warp.offers[warp.turn];
  std::memcpy(&offers[lane], &offer, sizeof offer);
  warp.place = (place + 1) % LANES;
  if (warp.place == 0) {
    warp.barriers += operation == SYNC;
    if (counting && !warp.loaded.empty()) warp.loaded = std::unordered_set<const void*>();
  }
  const int next = warp.place == 0 && operation <= BARRIER ? LANES : warp.order[warp.place];
  now_running(warp.index, warp.block_barriers, warp.barriers, next);
  switch_to(next);
  return offers;
}

void fiber() {
  switch_to(LANES);
  for (;;) {
    warp.body(warp.parameters);
    warp.diverged |= !warp.copies[warp.lane].empty();  // It would land in the next block's memory.
    exchange(EXIT, 0);
  }
}

[[gnu::noinline, gnu::no_sanitize_address]] void start_fiber(int lane, char* stack) {
  ucontext_t context;
  getcontext(&context);
  context.uc_stack = {stack, 0, STACK_BYTES};
  context.uc_link = nullptr;
  makecontext(&context, fiber, 0);
  warp.lane = lane;
  if (!__builtin_setjmp(warp.resume[LANES])) setcontext(&context);
}

// Runs a block's warps from one barrier to the next. Returns false if they do not all reach it.
bool run_block(Warp* warps, unsigned block, std::minstd_rand& random) {
  int order[WARPS];
  std::iota(order, order + WARPS, 0);
  for (unsigned barriers = 0;; ++barriers) {
    std::shuffle(order, order + WARPS, random);
    for (int turn : order) {
      current = warps + turn;
      std::shuffle(warp.order, warp.order + LANES, random);
      warp.index = WARPS * block + turn, warp.block_barriers = barriers, warp.place = warp.barriers = 0;
      now_running(warp.index, barriers, 0, warp.order[0]);
      switch_to(warp.order[0]);
      if (warp.diverged || warp.operation != warps[order[0]].operation) return false;
    }
    if (warp.operation == EXIT) return true;
  }
}

bool run(void (*body)(void**), void** parameters, unsigned count, unsigned shared_bytes, unsigned seed) {
  thread_local std::unique_ptr<Warp[]> warps;
  if (!warps) warps.reset(new Warp[WARPS]());
  void* shared = nullptr;
  if (posix_memalign(&shared, 1024, shared_bytes)) return false;
  for (int turn = 0; turn < WARPS; ++turn) {
    current = &warps[turn];
    if (!warp.stacks) {
      warp.stacks.reset(new char[LANES * STACK_BYTES]);
      for (int lane = 0; lane < LANES; ++lane) start_fiber(lane, &warp.stacks[lane * STACK_BYTES]);
    }
    warp.body = body, warp.parameters = parameters, warp.shared = shared, warp.shared_bytes = shared_bytes;
    std::iota(warp.order, warp.order + LANES, 0);
  }
  std::minstd_rand random(seed);
  std::vector<unsigned> blocks(count);
  std::iota(blocks.begin(), blocks.end(), 0), std::shuffle(blocks.begin(), blocks.end(), random);
  const bool sound = std::all_of(blocks.begin(), blocks.end(), [&](unsigned block) {
    std::memset(shared, 0xA5, shared_bytes);
    watch_shared(shared, shared_bytes);
    return run_block(warps.get(), block, random);
  });
  std::free(shared);
  if (!sound) warps.reset();  // Its fibers are left in the middle of a kernel.
  return sound;
}

struct Index {
  unsigned x;
};

template <class T>
T shuffle(unsigned mask, T value, int from) {
  std::memcpy(&value, &exchange(SHUFFLE, value, mask)[from & 31], sizeof value);
  return value;
}

template <class Test>
unsigned lanes_where(Operation operation, unsigned mask, int value, Test test) {
  const Offer* offers = exchange(operation, value, mask);
  unsigned lanes = 0;
  for (int lane = 0; lane < LANES; ++lane) lanes |= unsigned(test(offers[lane].values[0])) << lane;
  return lanes;
}

}  // namespace emulator

// What CUDA provides.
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

#include SOURCE

namespace emulator {

template <class... Args, size_t... i>
void call(void (*kernel)(Args...), void** parameters, std::index_sequence<i...>) {
  kernel(*static_cast<Args*>(parameters[i])...);
}

template <class... Args>
void call(void (*kernel)(Args...), void** parameters) {
  call(kernel, parameters, std::index_sequence_for<Args...>());
}

template <class... Args>
int parameter_sizes(void (*)(Args...), int* sizes) {
  ((*sizes++ = sizeof(Args)), ...);
  return sizeof...(Args);
}

}  // namespace emulator

#define EXPORT(kernel)                                                                                    \
  extern "C" int sizes_##kernel(int* sizes) { return emulator::parameter_sizes(kernel, sizes); }          \
  extern "C" bool run_##kernel(void** parameters, unsigned blocks, unsigned shared, unsigned seed) {      \
    return emulator::run([](void** p) { emulator::call(kernel, p); }, parameters, blocks, shared, seed);  \
  }
KERNELS(EXPORT)

// Under AddressSanitizer, makes touching these bytes an error, or allows it again.
extern "C" void fence([[maybe_unused]] void* address, [[maybe_unused]] size_t nbytes, bool closed) {
  if (closed) ASAN_POISON_MEMORY_REGION(address, nbytes);
  else ASAN_UNPOISON_MEMORY_REGION(address, nbytes);
}
