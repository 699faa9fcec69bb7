// LSH keys. A warp makes one word of the keys of HASH_ROWS rows, each lane one bit of it.
#pragma once
#include "rows.cuh"

constexpr int HASH_ROWS = 8;

// The lane is the last index of every array. A lane with no plane has an infinite offset.
struct Planes {
  const Quad<float>* units;  // [word][quad][lane]: the normals, scaled to length 1.
  const double* unit_offsets;  // [word][lane]: the offsets, scaled likewise.
  const double* normals;  // [word][dimension][lane], as given.
  const double* offsets;
  i64 words;
};

template <class T>
DEVICE bool settled_bit(Rows<T> rows, i64 row, Planes planes, i64 word) {
  const T* values = reinterpret_cast<const T*>(rows.values + row * rows.quads);
  const double* normal = planes.normals + word * rows.quads * 4 * 32 + lane();
  double sum = 0;
  for (i64 i = 0; i < 4 * rows.quads; ++i) sum += double(values[i]) * normal[i * 32];
  return sum > sqrt(rows.squares[row]) * planes.offsets[word * 32 + lane()];
}

template <class T>
DEVICE void hash_rows(Rows<T> rows, i64 count, Planes planes, unsigned* keys) {
  i64 word = warp_index() % planes.words, first = warp_index() / planes.words * HASH_ROWS;
  if (first >= count) return;
  const Quad<float>* unit = planes.units + word * rows.quads * 32 + lane();
  T sums[HASH_ROWS] = {};
  for (i64 q = 0; q < rows.quads; ++q) {
    Quad<float> n = unit[q * 32];
#pragma unroll
    for (int r = 0; r < HASH_ROWS; ++r) {
      Quad<T> v = rows.values[least(first + r, count - 1) * rows.quads + q];
      sums[r] += v.x * n.x + v.y * n.y + v.z * n.z + v.w * n.w;
    }
  }
  // A product is rounded at most quads + 5 times, the unit normal included, each time by 2^-24 of
  // itself, and the products' magnitudes add up to at most the row's length. Twice that is safe.
  double margin = double(rows.quads + 5) / (1 << 23);
  double offset = planes.unit_offsets[word * 32 + lane()];
  unsigned above = 0, unsure = 0;
#pragma unroll
  for (int r = 0; r < HASH_ROWS; ++r) {
    double square = rows.squares[least(first + r, count - 1)];
    if (square == 0) continue;  // A zero row is above no plane.
    double height = double(sums[r]) * rsqrt(square) - offset;
    above |= unsigned(height > 0) << r;
    unsure |= unsigned(fabs(height) <= margin) << r;
  }
#pragma unroll 1
  for (int r = 0; r < HASH_ROWS && first + r < count; ++r) {
    bool bit = (unsure >> r & 1) ? settled_bit(rows, first + r, planes, word) : (above >> r & 1);
    unsigned key = __ballot_sync(ALL_LANES, bit);
    if (lane() == 0) keys[(first + r) * planes.words + word] = key;
  }
}

KERNEL hash_float32(Rows<float> rows, i64 count, Planes planes, unsigned* keys) {
  hash_rows(rows, count, planes, keys);
}

KERNEL hash_float64(Rows<double> rows, i64 count, Planes planes, unsigned* keys) {
  hash_rows(rows, count, planes, keys);
}
