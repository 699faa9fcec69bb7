#include "codes.hpp"

#include <algorithm>
#include <numeric>
#include <stdexcept>

#include "filter.hpp"

namespace graphbuild {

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

void margins(const Kernels& kernels, const int8_t* codes, size_t n, const int8_t* centroids, int count, int own,
             int width, int32_t* least) {
  constexpr int TOGETHER = 256;
  const int8_t* centroid = centroids + size_t(own) * width;
  Buffer<int8_t> panels;
  int32_t start, toward[TOGETHER], gaps[GAP_BATCH * TOGETHER], lowest[GAP_BATCH];
  kernels.starts(centroid, 1, width, &start);
  std::fill_n(least, count, FAR);
  for (size_t first = 0; first < n; first += TOGETHER) {
    const int rows = int(std::min<size_t>(TOGETHER, n - first));
    kernels.pack(codes + first * width, nullptr, rows, width, panels.hold(TOGETHER * width));
    std::fill_n(toward, TOGETHER, 0);
    kernels.gaps(panels.data(), rows, width, centroid, start, toward, toward);
    for (int32_t& product : toward) product = -product;  // Unused columns repeat the last code.
    for (int other = 0; other < count; other += GAP_BATCH) {
      const int some = std::min(GAP_BATCH, count - other);
      kernels.many_gaps(panels.data(), rows, width, centroids + size_t(other) * width, some, toward, gaps, TOGETHER, lowest);
      for (int i = 0; i < some; ++i) least[other + i] = std::min(least[other + i], lowest[i]);
    }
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
      std::copy_n(key, count, keys + round * n + first);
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
