// Finds data races in emulated kernels, whichever way their warps and lanes took turns.
//
// The kernels are compiled with -fsanitize=thread, which makes each load and store call a hook here
// in place of ThreadSanitizer's. Two accesses to one place race if they are not both reads or both
// atomic, and come from different blocks of a launch, from different warps with no __syncthreads
// between them, or from different lanes with no barrier of either kind between them.
#include <cstdint>
#include <cstdlib>
#include <vector>

namespace {

enum Kind { READ, WRITE, ATOMIC };

// Each of `block`, `warp` and `lane` may stand for several.
struct Access {
  unsigned block;  // From 1; 0 for none.
  uint16_t block_barriers, barriers;
  uint8_t warp, lane;
};
constexpr unsigned SEVERAL_BLOCKS = ~0u;
constexpr uint8_t SEVERAL = 255;

struct Watched {
  uintptr_t begin, nbytes;
  Access (*last)[3];  // For each byte and kind.
};

thread_local std::vector<Watched> watched;
thread_local Access now;
thread_local bool raced;

bool unordered(Access earlier) {
  if (earlier.block != now.block) return earlier.block;
  if (earlier.block_barriers != now.block_barriers) return false;
  return earlier.warp != now.warp || (earlier.barriers == now.barriers && earlier.lane != now.lane);
}

void touch(const void* address, size_t nbytes, Kind kind) {
  for (const Watched& buffer : watched) {
    const uintptr_t offset = uintptr_t(address) - buffer.begin;
    if (offset >= buffer.nbytes) continue;
    for (size_t at = offset; at < offset + nbytes; at += 4) {  // A word's first byte stands for it.
      Access* last = buffer.last[at];
      for (int other : {READ, WRITE, ATOMIC}) raced |= (other != kind || kind == WRITE) && unordered(last[other]);
      if (!unordered(last[kind])) last[kind] = now;
      else if (last[kind].block != now.block) last[kind].block = SEVERAL_BLOCKS;
      else if (last[kind].warp != now.warp) last[kind].warp = SEVERAL;
      else last[kind].lane = SEVERAL;
    }
    return;
  }
}

}  // namespace

extern "C" {

void watch(void* address, size_t nbytes) {
  watched.push_back({uintptr_t(address), nbytes, static_cast<Access(*)[3]>(calloc(nbytes + 16, sizeof(Access[3])))});
}

// A block begins, with shared memory that no earlier one has touched.
void watch_shared(void* address, size_t nbytes) {
  if (!nbytes) return;
  if (!watched.empty() && watched.back().begin == uintptr_t(address)) free(watched.back().last), watched.pop_back();
  watch(address, nbytes);
}

// Whether the launch that has just run had a race.
bool end_watch() {
  for (const Watched& buffer : watched) free(buffer.last);
  watched.clear();
  const bool found = raced;
  raced = false;
  return found;
}

void now_running(unsigned warp, unsigned block_barriers, unsigned barriers, int lane) {
  now = {warp / 4 + 1, uint16_t(block_barriers), uint16_t(barriers), uint8_t(warp % 4), uint8_t(lane)};
}

void atomic_access(void* address, size_t nbytes) { touch(address, nbytes, ATOMIC); }

void __tsan_init() {}
void __tsan_read_range(void* address, size_t nbytes) { touch(address, nbytes, READ); }
void __tsan_write_range(void* address, size_t nbytes) { touch(address, nbytes, WRITE); }
#define HOOKS(n)                                                    \
  void __tsan_read##n(void* address) { touch(address, n, READ); } \
  void __tsan_write##n(void* address) { touch(address, n, WRITE); }
HOOKS(1) HOOKS(2) HOOKS(4) HOOKS(8) HOOKS(16)
}
