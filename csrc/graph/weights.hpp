// Floats as Parquet's BYTE_STREAM_SPLIT, inside a Zstandard frame (RFC 8878).
//
// Of a weight's four bytes the two low ones are noise, the third spans a narrow range and the top
// one is nearly always 0x3F. So no search for matches is needed: each plane of bytes is one block,
// stored as it is, in fewer bits, or as one repeated byte.
#pragma once

#include <algorithm>

#include "graph/output.hpp"

namespace graphbuild::graph {

constexpr size_t kMaxPlane = size_t(1) << 17;  // The largest block.

constexpr size_t weights_bound(size_t count) { return 32 + 4 * count; }

// One Huffman stream of `bits`-bit codes, where byte b has code b - low. It is read backwards from
// a closing 1 bit, so the last byte goes first. May scribble on the 8 bytes after its end.
GRAPHBUILD_INLINE uint8_t* put_stream(const uint8_t* bytes, size_t count, int low, int bits,
                                      uint8_t* out) {
  for (; count >= 8; count -= 8, out += bits) {
    uint64_t word;
    std::memcpy(&word, bytes + count - 8, 8);
    word = __builtin_bswap64(word) - low * 0x0101010101010101ull;
    word = (word & 0x00FF00FF00FF00FF) | (word & 0xFF00FF00FF00FF00) >> (8 - bits);
    word = (word & 0x0000FFFF0000FFFF) | (word & 0xFFFF0000FFFF0000) >> (16 - 2 * bits);
    word = (word & 0x00000000FFFFFFFF) | (word & 0xFFFFFFFF00000000) >> (32 - 4 * bits);
    put(out, word, 8);
  }
  uint64_t word = 1;
  for (size_t i = 0; i < count; ++i) word = word << bits | uint64_t(bytes[i] - low);
  return put(out, word, count * bits / 8 + 1);
}

// The body of a compressed block: literals whose Huffman codes are equally long, and no sequences.
GRAPHBUILD_INLINE uint8_t* put_narrow(const uint8_t* bytes, size_t count, int high, int bits,
                                      uint8_t* out) {
  const int low = std::max(0, high + 1 - (1 << bits)), last = low + (1 << bits) - 1;
  uint8_t* const header = out;
  out += 5;

  // The code: a 4-bit weight for each byte value below the last, whose own is implied.
  *out++ = uint8_t(127 + last);
  for (int b = 0; b < last; b += 2) *out++ = uint8_t((b >= low) << 4 | (b + 1 >= low && b + 1 < last));

  // Four streams, after the sizes of the first three.
  uint8_t* const sizes = out;
  out += 6;
  const size_t quarter = (count + 3) / 4;
  for (size_t s = 0; s < 4; ++s) {
    const uint8_t* start = out;
    out = put_stream(bytes + s * quarter, std::min(quarter, count - s * quarter), low, bits, out);
    if (s < 3) put(sizes + 2 * s, out - start, 2);
  }
  constexpr uint64_t kHuffman = 2, kSizesOf18Bits = 3 << 2;
  put(header, kHuffman | kSizesOf18Bits | count << 4 | uint64_t(out - header - 5) << 22, 5);
  return put(out, 0, 1);
}

GRAPHBUILD_INLINE uint8_t* put_plane(const uint8_t* bytes, size_t count, bool last, uint8_t* out) {
  enum Kind { kRaw, kRepeated, kCompressed };
  auto put_header = [&](Kind kind, size_t size) { return put(out, last | kind << 1 | size << 3, 3); };
  uint8_t low = 255, high = 0;
  for (size_t i = 0; i < count; ++i) low = std::min(low, bytes[i]), high = std::max(high, bytes[i]);
  if (low == high) return put(put_header(kRepeated, count), low, 1);

  // Weights can be listed plainly only for bytes up to 128, which covers all of [0.5, 1].
  const int bits = bit_width(high - low);
  if (high <= 128 && bits < 8 && count >= 1024) {
    uint8_t* const end = put_narrow(bytes, count, high, bits, out + 3);
    put_header(kCompressed, end - out - 3);
    return end;
  }
  return std::copy_n(bytes, count, put_header(kRaw, count));
}

// Encodes 1 to kMaxPlane values, in at most weights_bound(count) bytes. `planes` is 4 * count bytes.
GRAPHBUILD_INLINE uint8_t* put_weights(const float* values, size_t count,
                                       uint8_t* __restrict planes, uint8_t* out) {
  const auto* __restrict bytes = reinterpret_cast<const uint8_t*>(values);
  constexpr size_t kStep = 128;
  for (size_t first = 0; first < count; first += kStep) {
    read_ahead(values + first, kStep);
    for (size_t i = first, end = std::min(count, first + kStep); i < end; ++i)
      for (size_t p = 0; p < 4; ++p) planes[p * count + i] = bytes[4 * i + p];
  }
  constexpr uint32_t kMagic = 0xFD2FB528, kOneSegmentOfKnownSize = 0xA0;
  out = put(put(put(out, kMagic, 4), kOneSegmentOfKnownSize, 1), 4 * count, 4);
  for (size_t p = 0; p < 4; ++p) out = put_plane(planes + p * count, count, p == 3, out);
  return out;
}

}  // namespace graphbuild::graph
