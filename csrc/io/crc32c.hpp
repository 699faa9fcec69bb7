// CRC-32C, with the CPU's instruction where it has one (chosen at run time) and tables elsewhere.
#pragma once

#include "io/bytes.hpp"

#if defined(__x86_64__)
#include <nmmintrin.h>
#define GRAPHBUILD_CRC_TARGET __attribute__((target("sse4.2")))
#elif defined(__aarch64__)
#if defined(__linux__)
#include <sys/auxv.h>
#endif
#if defined(__clang__)
#define GRAPHBUILD_CRC_TARGET __attribute__((target("crc")))
#else
#define GRAPHBUILD_CRC_TARGET __attribute__((target("+crc")))
#endif
#endif

namespace graphbuild::io {
namespace crc {

constexpr size_t kLane = 256;

struct Tables {
  uint32_t slice[8][256];  // slice[k][b]: the state after byte b and k zero bytes.
  uint32_t shift[4][256];  // shift[k][b]: the state b << 8k after kLane zero bytes.

  Tables() {
    for (uint32_t b = 0; b < 256; ++b) {
      uint32_t state = b;
      for (int bit = 0; bit < 8; ++bit) state = (state >> 1) ^ (state & 1 ? 0x82F63B78u : 0);
      slice[0][b] = state;
    }
    for (int k = 1; k < 8; ++k)
      for (uint32_t b = 0; b < 256; ++b) slice[k][b] = after_zeros(slice[k - 1][b], 1);
    for (int k = 0; k < 4; ++k)
      for (uint32_t b = 0; b < 256; ++b)
        shift[k][b] = b & (b - 1) ? shift[k][b & (b - 1)] ^ shift[k][b & -b]  // It is linear.
                                  : after_zeros(b << 8 * k, kLane);
  }

  uint32_t after_zeros(uint32_t state, size_t count) const {
    while (count--) state = (state >> 8) ^ slice[0][state & 255];
    return state;
  }

  uint32_t after_lane(uint32_t state) const {
    return shift[0][state & 255] ^ shift[1][state >> 8 & 255] ^ shift[2][state >> 16 & 255] ^
           shift[3][state >> 24];
  }
};

inline const Tables tables;

inline uint32_t portable(uint32_t state, const char* at, size_t size) {
  for (; size >= 8; at += 8, size -= 8) {
    const uint64_t word = load<uint64_t>(at) ^ state;
    state = 0;
    for (int k = 0; k < 8; ++k) state ^= tables.slice[7 - k][word >> 8 * k & 255];
  }
  for (; size; ++at, --size) state = (state >> 8) ^ tables.slice[0][(state ^ uint8_t(*at)) & 255];
  return state;
}

#if defined(__x86_64__)
inline bool has_instruction() {
  __builtin_cpu_init();
  return __builtin_cpu_supports("sse4.2");
}
GRAPHBUILD_CRC_TARGET inline uint64_t add_word(uint64_t state, const char* at) {
  return _mm_crc32_u64(state, load<uint64_t>(at));
}
GRAPHBUILD_CRC_TARGET inline uint32_t add_byte(uint32_t state, uint8_t byte) {
  return _mm_crc32_u8(state, byte);
}
#elif defined(__aarch64__)
inline bool has_instruction() {
#if defined(__linux__)
  return getauxval(AT_HWCAP) & (1 << 7);  // HWCAP_CRC32
#elif defined(__ARM_FEATURE_CRC32)
  return true;
#else
  return false;
#endif
}
// Assembly, because some compilers declare the intrinsics only when the whole file may use them.
GRAPHBUILD_CRC_TARGET inline uint64_t add_word(uint64_t state, const char* at) {
  __asm__("crc32cx %w0, %w0, %x1" : "+r"(state) : "r"(load<uint64_t>(at)));
  return state;
}
GRAPHBUILD_CRC_TARGET inline uint32_t add_byte(uint32_t state, uint32_t byte) {
  __asm__("crc32cb %w0, %w0, %w1" : "+r"(state) : "r"(byte));
  return state;
}
#endif

using Update = uint32_t (*)(uint32_t, const char*, size_t);

#ifdef GRAPHBUILD_CRC_TARGET
GRAPHBUILD_CRC_TARGET inline uint32_t hardware(uint32_t state, const char* at, size_t size) {
  uint64_t a = state;
  // The instruction takes three cycles but can start every cycle, so three lanes run at once.
  for (; size >= 3 * kLane; at += 3 * kLane, size -= 3 * kLane) {
    uint64_t b = 0, c = 0;
    for (size_t i = 0; i < kLane; i += 8) {
      a = add_word(a, at + i);
      b = add_word(b, at + kLane + i);
      c = add_word(c, at + 2 * kLane + i);
    }
    a = tables.after_lane(tables.after_lane(uint32_t(a)) ^ uint32_t(b)) ^ c;
  }
  for (; size >= 8; at += 8, size -= 8) a = add_word(a, at);
  for (; size; ++at, --size) a = add_byte(uint32_t(a), uint8_t(*at));
  return uint32_t(a);
}

inline const Update update = has_instruction() ? hardware : portable;
#else
inline const Update update = portable;
#endif

}  // namespace crc

// `seed` is the checksum of what came before.
inline uint32_t crc32c(Bytes bytes, uint32_t seed = 0) {
  return ~crc::update(~seed, bytes.data(), bytes.size());
}

}  // namespace graphbuild::io
