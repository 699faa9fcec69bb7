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

#include "intrinsics.hpp"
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
