// Parquet's DELTA_BINARY_PACKED, in the smallest blocks it allows: four miniblocks of 32 values.
#pragma once

#include <algorithm>
#include <array>
#include <type_traits>
#include <utility>

#include "graph/output.hpp"

namespace graphbuild::graph {

constexpr size_t kMiniblock = 32, kMiniblocks = 4, kBlock = kMiniblock * kMiniblocks;

// fastparquet unpacks a wider miniblock into wrong values, and raises no error.
constexpr int kWidest = 28;

// Packs 32 values of `Width` bits, low bits first, into 4 * Width bytes.
template <typename U, size_t Width>
void pack(const U* __restrict values, uint8_t* __restrict out) {
  uint64_t word = 0;
#pragma GCC unroll 32
  for (size_t i = 0; i < kMiniblock; ++i) {
    const size_t used = i * Width % 64;
    word |= uint64_t(values[i]) << used;
    if (used + Width >= 64) {
      out = put(out, word, 8);
      word = uint64_t(values[i]) >> 1 >> (63 - used);
    }
  }
  if (Width % 2) put(out, word, 4);
}

template <typename U, size_t... Widths>
constexpr auto packers(std::index_sequence<Widths...>) {
  return std::array{&pack<U, Widths>...};
}

// Writes the first `used` miniblocks of a block of differences; null if one is too wide.
template <typename T, typename U = std::make_unsigned_t<T>>
GRAPHBUILD_INLINE uint8_t* put_block(U* deltas, size_t used, uint8_t* out) {
  static constexpr auto kPackers = packers<U>(std::make_index_sequence<kWidest + 1>());
  T base = T(deltas[0]), high[kMiniblocks];
  for (size_t m = 0; m < kMiniblocks; ++m) {
    const U* mini = deltas + m * kMiniblock;
    T least = T(mini[0]), most = least;
#pragma GCC unroll 1  // Unrolled first, the loop is no longer seen as a vector reduction.
    for (size_t i = 0; i < kMiniblock; ++i) {
      least = std::min(least, T(mini[i]));
      most = std::max(most, T(mini[i]));
    }
    base = std::min(base, least), high[m] = most;
  }

  out = put_zigzag(out, base);
  uint8_t* widths = out;
  out = put(out, 0, kMiniblocks);
  for (size_t i = 0; i < kBlock; ++i) deltas[i] -= U(base);
  for (size_t m = 0; m < used; ++m) {
    const int width = bit_width(U(high[m]) - U(base));
    if (width > kWidest) return nullptr;
    widths[m] = uint8_t(width);
    kPackers[width](deltas + m * kMiniblock, out);
    out += width * kMiniblock / 8;
  }
  return out;
}

// A whole block takes fewer bytes than its values; the header and a padded last block may add this.
constexpr size_t kDeltaSlack = 32 + 10 + kMiniblocks + kMiniblock * kWidest / 8;

// Encodes at least one value. Returns null if the values lie too far apart for this encoding.
template <typename T, typename U = std::make_unsigned_t<T>>
GRAPHBUILD_INLINE uint8_t* put_deltas(const T* values, size_t count, uint8_t* out) {
  out = put_varint(put_varint(put_varint(out, kBlock), kMiniblocks), count);
  out = put_zigzag(out, values[0]);
  alignas(32) U deltas[kBlock];
  size_t left = count - 1;
  for (; out && left >= kBlock; left -= kBlock, values += kBlock) {
    read_ahead(values, kBlock);
    for (size_t i = 0; i < kBlock; ++i) deltas[i] = U(values[i + 1]) - U(values[i]);
    out = put_block<T>(deltas, kMiniblocks, out);
  }
  if (!out || !left) return out;
  for (size_t i = 0; i < left; ++i) deltas[i] = U(values[i + 1]) - U(values[i]);
  std::fill(deltas + left, deltas + kBlock, deltas[left - 1]);
  return put_block<T>(deltas, (left + kMiniblock - 1) / kMiniblock, out);
}

}  // namespace graphbuild::graph
