#include "codes.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <stdexcept>

#include "filter.hpp"

namespace graphbuild {
namespace {

// With columns shifted by 128, two products sum to at most P^2 + 128 sqrt(2) P for pairs of length
// P, which fits 16 bits up to P = 111. Rounding can add sqrt(2) / 2.
constexpr double PAIR_LENGTH = 110.25;
// A 16-bit lane sums every other pair, so each such half of a code must have a square below 2^15.
constexpr double HALF_LENGTH = 181;

double square_of(const double* values, int n) {
  double sums[8] = {};
  int at = 0;
  for (; at + 8 <= n; at += 8)
    for (int lane = 0; lane < 8; ++lane) sums[lane] += values[at + lane] * values[at + lane];
  for (; at < n; ++at) sums[0] += values[at] * values[at];
  return ((sums[0] + sums[1]) + (sums[2] + sums[3])) + ((sums[4] + sums[5]) + (sums[6] + sums[7]));
}

}  // namespace

template <class T>
double centred_unit(const T* row, int dim, const double* centre, double* out) {
  std::copy_n(row, dim, out);
  double square = square_of(out, dim);
  if (!(square > 1e-140 && square < 1e140)) {
    double largest = 0;
    for (int at = 0; at < dim; ++at) largest = std::max(largest, std::abs(out[at]));
    if (largest == 0) return 0;
    for (int at = 0; at < dim; ++at) out[at] /= largest;
    square = square_of(out, dim);
  }
  const double scale = 1 / std::sqrt(square);
  for (int at = 0; at < dim; ++at) out[at] = out[at] * scale - centre[at];
  return square_of(out, dim);
}
template double centred_unit(const float*, int, const double*, double*);
template double centred_unit(const double*, int, const double*, double*);

double quantise(double* point, int width, int8_t* code) {
  double halves[2] = {};
  for (int at = 0; at < width; at += 4)
    for (int half = 0; half < 2; ++half) {
      double* pair = point + at + 2 * half;
      double square = pair[0] * pair[0] + pair[1] * pair[1];
      if (square > PAIR_LENGTH * PAIR_LENGTH) {
        const double shrink = PAIR_LENGTH / std::sqrt(square);
        pair[0] *= shrink, pair[1] *= shrink, square = PAIR_LENGTH * PAIR_LENGTH;
      }
      halves[half] += square;
    }
  const double longest = HALF_LENGTH - 0.5 * std::sqrt(width / 2.0);
  double shrink[4], errors[4] = {};
  for (int lane = 0; lane < 4; ++lane)
    shrink[lane] = halves[lane / 2] > longest * longest ? longest / std::sqrt(halves[lane / 2]) : 1;
  for (int at = 0; at < width; at += 4)
    for (int lane = 0; lane < 4; ++lane) {
      const double value = point[at + lane] * shrink[lane];
      const int rounded = int(value + 128.5) - 128;
      code[at + lane] = int8_t(rounded), errors[lane] += (value - rounded) * (value - rounded);
    }
  return (errors[0] + errors[1]) + (errors[2] + errors[3]);
}

void nearest_centroids(const Kernels& kernels, const int8_t* codes, size_t n, const int8_t* centroids,
                       int count, int width, int32_t* cells) {
  if (count < 1 || count > 16384) throw std::invalid_argument("too few or too many centroids");
  const size_t padded = round_up(count, PANEL_PAD);
  Buffer<int8_t> panels;
  Buffer<int32_t> squares, starts;
  kernels.pack(centroids, nullptr, count, width, panels.hold(padded * width));
  kernels.squares(centroids, count, width, squares.hold(padded));
  // Unused columns repeat the last centroid, and lose every tie to it.
  std::fill(squares.data() + count, squares.data() + padded, squares[count - 1]);
  for (size_t first = 0; first < n; first += GROUP_ROWS) {
    const int rows = int(std::min<size_t>(GROUP_ROWS, n - first));
    kernels.starts(codes + first * width, rows, width, starts.hold(GROUP_ROWS));
    kernels.nearest(codes + first * width, starts.data(), rows, panels.data(), squares.data(), count,
                    width, cells + first);
  }
}

void polytope_keys(const Kernels& kernels, const int8_t* codes, size_t n, int width, const int8_t* directions,
                   int rounds, const std::vector<int>& blocks, uint32_t* keys) {
  constexpr int TOGETHER = 128;  // Codes whose panels stay in L1 while all the directions pass.
  const int total = rounds * std::accumulate(blocks.begin(), blocks.end(), 0);
  Buffer<int8_t> panels;
  Buffer<int32_t> starts;
  kernels.starts(directions, total, width, starts.hold(total));
  for (size_t first = 0; first < n; first += TOGETHER) {
    const int count = int(std::min<size_t>(TOGETHER, n - first));
    kernels.pack(codes + first * width, nullptr, count, width, panels.hold(TOGETHER * width));
    for (int round = 0, at = 0; round < rounds; ++round) {
      uint32_t key[TOGETHER] = {};
      for (const int size : blocks) {
        kernels.digits(panels.data(), count, width, directions + size_t(at) * width, &starts[at], size, key);
        at += size;
      }
      for (int i = 0; i < count; ++i) keys[(first + i) * rounds + round] = key[i];
    }
  }
}

void crowding(const Kernels& kernels, const Tiles& tiles, int32_t* counts) {
  const auto filter = std::make_unique<Filter>(kernels);
  CodeBlock a, b;
  for (int64_t group = 0; group < tiles.left.count; ++group) {
    if (tiles.first[group] >= tiles.last[group]) continue;
    a.open(kernels, tiles, tiles.left, group), b.open(kernels, tiles, tiles.right, tiles.first[group]);
    a.load(kernels, tiles, tiles.left), b.load(kernels, tiles, tiles.right);
    filter->crowding(tiles, a, b, counts + tiles.left.starts[group]);
  }
}

}  // namespace graphbuild
