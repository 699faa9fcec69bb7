// Turns columns into rows, as a frame with a column for each dimension needs. NumPy moves one value
// at a time, and waits for memory at each column.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstring>

namespace graphbuild::io {

// Column c is the `rows` values at `from + c * stride`. `to` gets whole rows.
template <class T>
void transpose(const T* from, ptrdiff_t stride, size_t rows, size_t columns, T* to) {
  constexpr size_t kLine = 64 / sizeof(T);  // Columns read side by side, to fill whole cache lines.
  constexpr size_t kBand = 256;             // Rows, whose part of `to` stays in cache.
  const auto at = [&](size_t row, size_t c) { return from + ptrdiff_t(c) * stride + row; };
  for (size_t band = 0; band < rows; band += kBand)
    for (size_t first = 0; first < columns; first += kLine) {
      const size_t end = std::min(rows, band + kBand), last = std::min(columns, first + kLine);
      size_t row = band;
      for (; last - first == kLine && row + kLine <= end; row += kLine) {
        T square[kLine][kLine];
        for (size_t c = 0; c < kLine; ++c) {
          if (last + c < columns) __builtin_prefetch(at(row, last + c));
          std::memcpy(square[c], at(row, first + c), sizeof square[c]);
        }
        for (size_t r = 0; r < kLine; ++r)
          for (size_t c = 0; c < kLine; ++c) to[(row + r) * columns + first + c] = square[c][r];
      }
      for (; row < end; ++row)
        for (size_t c = first; c < last; ++c) to[row * columns + c] = *at(row, c);
    }
}

}  // namespace graphbuild::io
