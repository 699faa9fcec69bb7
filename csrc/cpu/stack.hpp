// A table whose rows lie in several pieces, each in a file or in memory and of its own type.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <vector>

#include "checks.hpp"
#include "buffer.hpp"

namespace graphbuild {

// Numbered as in graphbuild/vectors/stack.py. SAME is the table's own type.
enum class Stored : int { SAME, INT8, UINT8, FLOAT16, BFLOAT16, FLOAT32 };

inline float from_bits(uint32_t bits) {
  float value;
  return std::memcpy(&value, &bits, 4), value;
}

// For finite values. It has no branch, and no operand that a flush-to-zero mode would change.
inline float from_half(uint16_t half) {
  const uint32_t size = half & 0x7fff, tiny = size < 0x400;
  const float sign = from_bits(0x3f800000 | uint32_t(half & 0x8000) << 16);
  return sign * (from_bits((size << 13) + ((112 + tiny) << 23)) - from_bits(-tiny & 113 << 23));
}

template <class Wide>
void widen(Stored type, const uint8_t* in, size_t count, Wide* __restrict out) {
  const auto each = [&](auto value, auto convert) {
    for (size_t i = 0; i < count; ++i) std::memcpy(&value, in + i * sizeof value, sizeof value), out[i] = convert(value);
  };
  const auto plain = [](auto value) { return float(value); };
  if (type == Stored::INT8) each(int8_t{}, plain);
  if (type == Stored::UINT8) each(uint8_t{}, plain);
  if (type == Stored::FLOAT16) each(uint16_t{}, [](uint16_t bits) { return from_half(bits); });
  if (type == Stored::BFLOAT16) each(uint16_t{}, [](uint16_t bits) { return from_bits(uint32_t(bits) << 16); });
  if (type == Stored::FLOAT32) each(float{}, plain);
}

struct Piece {
  const uint8_t* mapped;  // The whole file, or null if that is read from `descriptor`.
  int descriptor;
  size_t offset, row_bytes;
  Stored type;
  const int32_t* picked;  // The ascending rows that belong to the table; null for all.
  const Checks* checks;   // Null if it has no checksums.
  int64_t first, end;     // Its rows in the table.

  size_t at(int64_t place) const { return offset + place * row_bytes; }
  int64_t place(int64_t row) const { return picked ? picked[row - first] : row - first; }
};

struct Stack {
  std::vector<Piece> pieces;
  size_t width, item_bytes;
  bool in_memory;

  const Piece& piece_of(int64_t row) const {
    return *std::partition_point(pieces.begin(), pieces.end(), [&](const Piece& own) { return own.end <= row; });
  }

  void prefetch(int64_t row, size_t most) const {
    const Piece& piece = piece_of(row);
    if (piece.mapped) prefetch_bytes(piece.mapped + piece.at(piece.place(row)), std::min(piece.row_bytes, most));
  }

  // As `Table::rows`.
  const uint8_t* rows(int64_t first, size_t n, uint8_t* spare) const {
    for (size_t done = 0, run; done < n; done += run) {
      const int64_t row = first + int64_t(done);
      const Piece& piece = piece_of(row);
      const int64_t place = piece.place(row);
      run = std::min<size_t>(n - done, piece.end - row);
      if (piece.place(row + run - 1) != place + int64_t(run) - 1)
        for (run = 1; piece.place(row + run) == place + int64_t(run);) ++run;
      if (piece.checks) piece.checks->check(piece.mapped, piece.descriptor, piece.at(place), run * piece.row_bytes);
      if (run == n && piece.mapped && piece.type == Stored::SAME) return piece.mapped + piece.at(place);
      copy(piece, place, run, spare + done * width * item_bytes);
    }
    return spare;
  }

 private:
  void copy(const Piece& piece, int64_t place, size_t n, uint8_t* out) const {
    const size_t at = piece.at(place), size = n * piece.row_bytes, each = piece.row_bytes / width;
    if (piece.type == Stored::SAME) {
      if (piece.mapped) std::memcpy(out, piece.mapped + at, size);
      else read_at(piece.descriptor, out, size, at);
      return;
    }
    uint8_t chunk[32 << 10];
    for (size_t done = 0, step; done < size; done += step) {
      step = std::min(size - done, sizeof chunk);
      if (!piece.mapped) read_at(piece.descriptor, chunk, step, at + done);
      const uint8_t* in = piece.mapped ? piece.mapped + at + done : chunk;
      if (item_bytes == 4) widen(piece.type, in, step / each, reinterpret_cast<float*>(out) + done / each);
      else widen(piece.type, in, step / each, reinterpret_cast<double*>(out) + done / each);
    }
  }
};

}  // namespace graphbuild
