// A table whose rows lie in several pieces, each in a file or in memory and of its own type.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <vector>

#include "buffer.hpp"
#include "checks.hpp"
#include "kernels.hpp"

namespace graphbuild {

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
  decltype(Kernels::widen) widen;

  const Piece& piece_of(int64_t row) const {
    return *std::partition_point(pieces.begin(), pieces.end(), [&](const Piece& own) { return own.end <= row; });
  }

  void prefetch(int64_t row, size_t most) const {
    const Piece& piece = piece_of(row);
    if (piece.mapped) prefetch_bytes(piece.mapped + piece.at(piece.place(row)), std::min(piece.row_bytes, most));
  }

  // Its one piece, if that is the whole of a plain file.
  const Piece* whole_file() const {
    const bool whole = pieces.size() == 1 && !(pieces[0].mapped || pieces[0].offset || pieces[0].picked || pieces[0].checks);
    return whole ? &pieces[0] : nullptr;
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
      widen(piece.type, in, step / each, int(item_bytes), out + done / each * item_bytes);
    }
  }
};

}  // namespace graphbuild
