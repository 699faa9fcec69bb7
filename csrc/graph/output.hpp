// Writes little-endian numbers at a cursor. The caller has made room.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__);

#define GRAPHBUILD_INLINE inline __attribute__((always_inline))

namespace graphbuild::graph {

GRAPHBUILD_INLINE uint8_t* put(uint8_t* out, uint64_t value, size_t bytes) {
  std::memcpy(out, &value, bytes);
  return out + bytes;
}

GRAPHBUILD_INLINE uint8_t* put_varint(uint8_t* out, uint64_t value) {
  for (; value >= 128; value >>= 7) *out++ = uint8_t(value) | 128;
  *out++ = uint8_t(value);
  return out;
}

GRAPHBUILD_INLINE uint8_t* put_zigzag(uint8_t* out, int64_t value) {
  return put_varint(out, uint64_t(value) << 1 ^ uint64_t(value >> 63));
}

// Asks for the values that a loop over `count` of them will reach a few turns later.
template <typename T>
GRAPHBUILD_INLINE void read_ahead(const T* values, size_t count) {
  const auto ahead = reinterpret_cast<uintptr_t>(values) + 2048;
  for (size_t at = 0; at < count * sizeof(T); at += 64)
    __builtin_prefetch(reinterpret_cast<const void*>(ahead + at));
}

GRAPHBUILD_INLINE int bit_width(uint64_t value) { return value ? 64 - __builtin_clzll(value) : 0; }

}  // namespace graphbuild::graph
