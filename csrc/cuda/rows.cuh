// Rows on the device: padded with zeros to whole quads, and for the cosine scaled so that no square
// overflows.
#pragma once
#include "warp.cuh"

template <class T>
struct alignas(16) Quad { T x, y, z, w; };

template <class T>
struct Rows {
  Quad<T>* values;
  double* squares;  // Each row's squared length, after scaling.
  i64 quads;
};

// The power of two of a row's largest value, found by a whole warp; 0 for a zero row.
template <class T>
DEVICE int largest_exponent(const T* values, i64 width) {
  T largest = 0;
  for (i64 i = lane(); i < width; i += 32) largest = greatest(largest, greatest(values[i], -values[i]));
  largest = team_max(largest);
  return largest > 0 ? ilogb(double(largest)) : 0;
}

// Finds each row's square. With `scaled` it first brings the row's largest value into [1, 2). A power
// of two changes no cosine and rounds nothing, but for values under 2^-126 of the largest, whose
// loss float64 could not see in a sum.
template <class T>
DEVICE void scale_rows(Rows<T> rows, i64 count, i64 scaled) {
  i64 row = warp_index(), width = 4 * rows.quads;
  if (row >= count) return;
  T* values = reinterpret_cast<T*>(rows.values + row * rows.quads);
  int exponent = scaled ? largest_exponent(values, width) : 0;
  double square = 0;
  for (i64 i = lane(); i < width; i += 32) {
    double value = ldexp(double(values[i]), -exponent);
    values[i] = T(value);
    square += value * value;
  }
  square = team_sum(square);
  if (lane() == 0) rows.squares[row] = square;
}

KERNEL scale_float32(Rows<float> rows, i64 count, i64 scaled) { scale_rows(rows, count, scaled); }
KERNEL scale_float64(Rows<double> rows, i64 count, i64 scaled) { scale_rows(rows, count, scaled); }
