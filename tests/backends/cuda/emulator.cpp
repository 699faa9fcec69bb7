// Runs the CUDA kernels, unchanged, on the CPU. Build with -D__CUDA_ARCH__=750 or 800, and with
// -DSOURCE naming a file that includes the kernels and lists them in KERNELS(X).
//
// A warp is 32 fibers that take turns, each running until its next warp-wide operation. Warps run
// one after another, last first, so a kernel that counts on their order fails.
#include <sanitizer/asan_interface.h>
#include <ucontext.h>

#include <cmath>
#include <cstdint>
#include <cstring>
#include <memory>
#include <tuple>
#include <utility>

namespace emulator {

constexpr int LANES = 32;
constexpr size_t STACK_BYTES = 64 << 10;

struct Offer {
  int values[6];
};

struct Warp {
  void* resume[LANES + 1][5];  // The last is the launcher's.
  int lane;
  unsigned index, block_threads;
  // Lanes ahead write the next operation's offers while lanes behind still read this one's.
  Offer offers[2][LANES];
  int turn, operation;
  bool diverged;
  void (*body)(void**);
  void** parameters;
};

thread_local Warp warp;

[[gnu::noinline, gnu::no_sanitize_address]] void jump(int lane) {
  warp.lane = lane;
  __builtin_longjmp(warp.resume[lane], 1);
}

// swapcontext makes a system call each time, so it only starts the fibers.
[[gnu::noinline, gnu::no_sanitize_address]] void switch_to(int lane) {
  if (!__builtin_setjmp(warp.resume[warp.lane])) jump(lane);
}

enum Operation { EXIT, SYNC, SHUFFLE, BALLOT, MATCH, MMA };

// Returns every lane's offer. All 32 lanes must come to the same operation, as on the GPU.
template <class T>
const Offer* exchange(Operation operation, const T& offer, unsigned mask = ~0u) {
  static_assert(sizeof(T) <= sizeof(Offer));
  int lane = warp.lane;
  if (lane == 0) warp.turn ^= 1, warp.operation = operation;
  if (operation != warp.operation || mask != ~0u) warp.diverged = true, jump(LANES);
  Offer* offers = warp.offers[warp.turn];
  std::memcpy(&offers[lane], &offer, sizeof offer);
  switch_to(lane + 1 < LANES || operation == EXIT ? lane + 1 : 0);
  return offers;
}

void fiber() {
  switch_to(LANES);
  for (;;) {
    warp.body(warp.parameters);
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

bool run(void (*body)(void**), void** parameters, unsigned blocks, unsigned block_threads) {
  thread_local std::unique_ptr<char[]> stacks;
  if (!stacks || warp.diverged) {
    stacks.reset(new char[LANES * STACK_BYTES]);
    for (int lane = 0; lane < LANES; ++lane) start_fiber(lane, &stacks[lane * STACK_BYTES]);
  }
  warp.body = body, warp.parameters = parameters;
  warp.block_threads = block_threads, warp.diverged = false;
  for (warp.index = blocks * (block_threads / LANES); warp.index-- && !warp.diverged;) switch_to(0);
  return !warp.diverged;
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
#define __launch_bounds__(threads)
#define blockDim (emulator::Index{emulator::warp.block_threads})
#define blockIdx (emulator::Index{emulator::warp.index * 32 / blockDim.x})
#define threadIdx (emulator::Index{emulator::warp.index * 32 % blockDim.x + emulator::warp.lane})

using std::fabs, std::ilogb, std::ldexp, std::sqrt;
inline double rsqrt(double x) { return 1 / std::sqrt(x); }
inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __ffsll(long long x) { return __builtin_ffsll(x); }
inline int atomicAdd(int* to, int x) { return std::exchange(*to, *to + x); }

inline int dp4a(int a, int b, int sum) {
  for (int shift = 0; shift < 32; shift += 8) sum += int8_t(a >> shift) * int8_t(b >> shift);
  return sum;
}

inline void __syncwarp() { emulator::exchange(emulator::SYNC, 0); }

template <class T>
T __shfl_sync(unsigned mask, T value, int from) {
  return emulator::shuffle(mask, value, from);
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

// The fragments of the PTX manual. Lane 4g + t holds columns 4t to 4t + 3 of A's row g, the same
// rows of B's column g, and columns 2t and 2t + 1 of C's row g.
inline void mma_m8n8k16(int& c0, int& c1, int a, int b) {
  const emulator::Offer* lanes = emulator::exchange(emulator::MMA, emulator::Offer{a, b});
  int g = emulator::warp.lane / 4, t = emulator::warp.lane % 4;
  for (int k = 0; k < 4; ++k) {
    c0 = dp4a(lanes[4 * g + k].values[0], lanes[8 * t + k].values[1], c0);
    c1 = dp4a(lanes[4 * g + k].values[0], lanes[8 * t + 4 + k].values[1], c1);
  }
}

// As above, with a1, a3, c2 and c3 eight rows down, and a2, a3 and b1 sixteen values deeper.
inline void mma_m16n8k32(int& c0, int& c1, int& c2, int& c3, int a0, int a1, int a2, int a3,
                         int b0, int b1) {
  const auto* lanes = emulator::exchange(emulator::MMA, emulator::Offer{a0, a1, a2, a3, b0, b1});
  int g = emulator::warp.lane / 4, t = emulator::warp.lane % 4;
  int* c[2][2] = {{&c0, &c1}, {&c2, &c3}};
  for (int down = 0; down < 2; ++down)
    for (int across = 0; across < 2; ++across)
      for (int k = 0; k < 4; ++k)
        for (int deep = 0; deep < 2; ++deep)
          *c[down][across] = dp4a(lanes[4 * g + k].values[2 * deep + down],
                                  lanes[8 * t + 4 * across + k].values[4 + deep], *c[down][across]);
}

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

#define EXPORT(kernel)                                                                           \
  extern "C" int sizes_##kernel(int* sizes) { return emulator::parameter_sizes(kernel, sizes); } \
  extern "C" bool run_##kernel(void** parameters, unsigned blocks, unsigned threads) {           \
    return emulator::run([](void** p) { emulator::call(kernel, p); }, parameters, blocks, threads); \
  }
KERNELS(EXPORT)

// Under AddressSanitizer, makes touching these bytes an error, or allows it again.
extern "C" void fence([[maybe_unused]] void* address, [[maybe_unused]] size_t nbytes, bool closed) {
  if (closed) ASAN_POISON_MEMORY_REGION(address, nbytes);
  else ASAN_UNPOISON_MEMORY_REGION(address, nbytes);
}
