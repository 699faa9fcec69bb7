// From rows to codes, in float64 and in the steps of `Projection` (backends/codes.py).
#pragma once
#include "products.cuh"

// A warp per row: its metric's point less the centre, and the square of that. With an `origin` the
// point is Euclidean; without, it is the row at length 1, and a zero row stays zero.
template <class T>
DEVICE void centre_rows(Rows<T> rows, i64 count, const double* origin, double unit, const double* centre,
                        Rows<double> centred) {
  i64 row = warp_index(), width = 4 * rows.quads;
  if (row >= count) return;
  const T* values = reinterpret_cast<const T*>(rows.values + row * rows.quads);
  double* out = reinterpret_cast<double*>(centred.values + row * rows.quads);
  int exponent = origin ? 0 : largest_exponent(values, width);
  double square = 0;
  for (i64 i = lane(); i < width; i += 32) {
    out[i] = origin ? values[i] - origin[i] : ldexp(double(values[i]), -exponent);
    square += out[i] * out[i];
  }
  double length = sqrt(team_sum(square)), scale = 1 / (origin ? greatest(length, unit) : length);
  square = 0;
  for (i64 i = lane(); i < width && (origin || length > 0); i += 32) {
    out[i] = out[i] * scale - centre[i];
    square += out[i] * out[i];
  }
  square = team_sum(square);
  if (lane() == 0) centred.squares[row] = square;
}

KERNEL centre_float32(Rows<float> rows, i64 count, const double* origin, double unit,
                      const double* centre, Rows<double> centred) {
  centre_rows(rows, count, origin, unit, centre, centred);
}

KERNEL centre_float64(Rows<double> rows, i64 count, const double* origin, double unit,
                      const double* centre, Rows<double> centred) {
  centre_rows(rows, count, origin, unit, centre, centred);
}

// A warp per 32 rows and 32 axes: along[row][axis].
TILE_KERNEL project(Rows<double> centred, i64 count, const Quad<double>* axes, i64 axis_count, double* along) {
  i64 blocks = (axis_count + 31) / 32, top = warp_index() / blocks * 32, edge = warp_index() % blocks * 32;
  if (top >= count) return;
  double sums[4][8];
  Place place = {least(top + lane(), count - 1), least(edge + lane(), axis_count - 1)};
  block_dots<double, false>(sums, centred.values, axes, place, centred.quads);
#pragma unroll
  for (int i = 0; i < 32; ++i) {
    i64 row = top + 8 * (i / 8) + lane() / 4, axis = edge + 8 * (lane() % 4) + i % 8;
    if (row < count && axis < axis_count) along[row * axis_count + axis] = sums[i / 8][i % 8];
  }
}

struct Points {
  const double* along;
  const double* squares;  // Null if the axes leave no rest.
  i64 axis_count;
  double rest_mean, scale;
};

// As in csrc/cpu/row_kernels.hpp, whose kernels must be able to read these codes.
constexpr double PAIR_LENGTH = 110.25, HALF_LENGTH = 181;

// A warp per row, a lane per pair of values: its code, and the square of its rounding error.
KERNEL quantise(Points points, i64 count, i64 width, signed char* codes, double* errors) {
  i64 row = warp_index();
  if (row >= count) return;
  const double* along = points.along + row * points.axis_count;
  double rest = 0;
  if (points.squares) {
    for (i64 i = lane(); i < points.axis_count; i += 32) rest += along[i] * along[i];
    rest = sqrt(greatest(0.0, points.squares[row] - team_sum(rest))) - points.rest_mean;
  }
  auto value = [&](i64 i) {
    return points.scale * (i < points.axis_count ? along[i] : i == points.axis_count ? rest : 0);
  };
  auto square = [&](i64 i) { return value(i) * value(i) + value(i + 1) * value(i + 1); };
  auto shrink = [](double square, double most) { return square > most * most ? most / sqrt(square) : 1; };

  double half = 0;  // The square of all the even pairs, or all the odd ones, as this lane's are.
  for (i64 i = 2 * lane(); i < width; i += 64) half += least(square(i), PAIR_LENGTH * PAIR_LENGTH);
#pragma unroll
  for (int step = 2; step < 32; step *= 2) half += __shfl_xor_sync(ALL_LANES, half, step);
  double of_half = shrink(half, HALF_LENGTH - 0.5 * sqrt(width / 2.0)), error = 0;
  for (i64 i = 2 * lane(); i < width; i += 64) {
    double of_pair = shrink(square(i), PAIR_LENGTH);
    for (i64 at = i; at < i + 2; ++at) {
      double exact = value(at) * of_pair * of_half;
      int rounded = int(exact + 128.5) - 128;
      codes[row * width + at] = rounded, error += (exact - rounded) * (exact - rounded);
    }
  }
  error = team_sum(error);
  if (lane() == 0) errors[row] = error;
}
