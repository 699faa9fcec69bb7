// Where only each left row's K best pairs are wanted, the bar that a pair must still clear.
// It rises as the row meets nearer ones. docs/exactness.md shows that it loses none of the K.
#pragma once

#include <algorithm>
#include <cmath>
#include <functional>
#include <vector>

#include "tiles.hpp"

namespace graphbuild {

class Bars {
 public:
  void reset(const Tiles& tiles, size_t rows) {
    k_ = tiles.best, scale_ = tiles.scale, error_ = tiles.error;
    heaps_.assign(rows * k_, NONE);
    limits.assign(rows, tiles.limit);
    radii.assign(rows, std::sqrt(float(tiles.limit)));
  }

  // Notes the weight of a new pair. Returns whether the pair may be among the row's best.
  bool admits(size_t row, float weight) {
    float* heap = &heaps_[row * k_];  // The K highest weights, the lowest on top.
    if (weight <= heap[0]) return weight >= heap[0] - SLACK;
    std::pop_heap(heap, heap + k_, std::greater<float>());
    heap[k_ - 1] = weight;
    std::push_heap(heap, heap + k_, std::greater<float>());
    return true;
  }

  // Brings the row's limit and radius down to its bar.
  void tighten(size_t row) {
    const double bar = double(heaps_[row * k_]) - SLACK;
    const double reach = scale_ * std::sqrt(std::max(0.0, 2 - 2 * bar)) + 2 * error_;
    if (reach * reach >= limits[row]) return;
    limits[row] = int32_t(reach * reach), radii[row] = std::sqrt(float(limits[row]));
  }

  std::vector<int32_t> limits;  // Of each row, in place of Tiles::limit,
  std::vector<float> radii;     // and their roots.

 private:
  static constexpr float NONE = -1.5f;   // Below every cosine.
  static constexpr float SLACK = 3e-6f;  // More than two weights can err by together.

  size_t k_ = 0;
  double scale_ = 0, error_ = 0;
  std::vector<float> heaps_;
};

}  // namespace graphbuild
