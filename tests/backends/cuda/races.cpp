// Finds data races in emulated kernels, whichever way their warps and lanes took turns.
//
// The kernels are compiled with -fsanitize=thread, which makes each load and store call a hook here
// in place of ThreadSanitizer's. Two accesses to one place race if they are not both reads or both
// atomic, and come from different warps of a launch, or from different lanes with no __syncwarp
// between them.
#include <cstdint>
#include <cstdlib>
#include <vector>

namespace {

enum Kind { READ, WRITE, ATOMIC };

struct Access {
  unsigned warp;  // From 1; 0 for none.
  uint16_t barriers;
  uint8_t lane;
};
constexpr unsigned SEVERAL_WARPS = ~0u;
constexpr uint8_t SEVERAL_LANES = 255;

struct Watched {
  uintptr_t begin, nbytes;
  Access (*last)[3];  // For each byte and kind.
};

thread_local std::vector<Watched> watched;
thread_local Access now;
thread_local bool raced;

bool unordered(Access earlier) {
  return earlier.warp && (earlier.warp != now.warp || (earlier.barriers == now.barriers && earlier.lane != now.lane));
}

void touch(const void* address, size_t nbytes, Kind kind) {
  for (const Watched& buffer : watched) {
    const uintptr_t offset = uintptr_t(address) - buffer.begin;
    if (offset >= buffer.nbytes) continue;
    for (size_t at = offset; at < offset + nbytes; at += 4) {  // A word's first byte stands for it.
      Access* last = buffer.last[at];
      for (int other : {READ, WRITE, ATOMIC}) raced |= (other != kind || kind == WRITE) && unordered(last[other]);
      if (!unordered(last[kind])) last[kind] = now;
      else if (last[kind].warp != now.warp) last[kind].warp = SEVERAL_WARPS;
      else last[kind].lane = SEVERAL_LANES;
    }
    return;
  }
}

}  // namespace

extern "C" {

void watch(void* address, size_t nbytes) {
  watched.push_back({uintptr_t(address), nbytes, static_cast<Access(*)[3]>(calloc(nbytes + 16, sizeof(Access[3])))});
}

// Whether the launch that has just run had a race.
bool end_watch() {
  for (const Watched& buffer : watched) free(buffer.last);
  watched.clear();
  const bool found = raced;
  raced = false;
  return found;
}

void now_running(unsigned warp, unsigned barriers, int lane) { now = {warp + 1, uint16_t(barriers), uint8_t(lane)}; }
void atomic_access(void* address, size_t nbytes) { touch(address, nbytes, ATOMIC); }

void __tsan_init() {}
void __tsan_read_range(void* address, size_t nbytes) { touch(address, nbytes, READ); }
void __tsan_write_range(void* address, size_t nbytes) { touch(address, nbytes, WRITE); }
#define HOOKS(n)                                                    \
  void __tsan_read##n(void* address) { touch(address, n, READ); } \
  void __tsan_write##n(void* address) { touch(address, n, WRITE); }
HOOKS(1) HOOKS(2) HOOKS(4) HOOKS(8) HOOKS(16)
}
