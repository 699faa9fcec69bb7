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
  // For so many rows of the left groups, from `position` on.
  void reset(const Tiles& tiles, int64_t position, size_t rows) {
    tiles_ = &tiles;
    root_ = tiles.centroids && tiles.high < tiles.limit ? std::sqrt(float(tiles.high) / float(tiles.limit)) : 1;
    rows_.clear(), rows_.resize(tiles.shortlist && !tiles.floors ? 0 : rows);
    limits.assign(rows, tiles.limit), fine_limits.assign(rows, tiles.fine_limit);
    reaches.assign(rows, root_ * std::sqrt(float(tiles.limit)));
    for (size_t row = 0; tiles.kinds && row < rows; ++row)  // No code passes for a zero row.
      if (tiles.kind_of(tiles.left.nodes[position + row]) == Tiles::ZERO) limits[row] = -4, reaches[row] = 0;
    for (size_t row = 0; tiles.floors && row < rows; ++row) {
      if (tiles.floors[position + row] > -INFINITY) raise(row, tiles.metric.surely(tiles.floors[position + row]));
      tighten(row, [&] { return tiles.metric.usual; });
    }
  }

  double bar(size_t row) const { return rows_[row].bar; }

  // Notes that a new pair scores at least so much.
  void note(size_t row, double score) {
    if (keep(rows_[row].heap, score)) raise(row, rows_[row].heap[0]);
  }

  // Notes that K of the row's pairs do.
  void raise(size_t row, double score) {
    if (score > rows_[row].bar) rows_[row].bar = score, rows_[row].raised = true;
  }

  // For a row whose scores all tie: notes a node, and returns whether it is among the K lowest so far.
  bool wins_tie(size_t row, int64_t node) {
    std::vector<double>& heap = rows_[row].heap;
    if (heap.size() == tiles_->best && -double(node) < heap[0]) return false;
    return keep(heap, -double(node)), true;
  }

  // Brings the row's limits and reach down to its bar. `length` gives the row's length.
  template <class Length>
  void tighten(size_t row, Length length) {
    if (!rows_[row].raised || limits[row] < 0) return;
    rows_[row].raised = false;
    const double radius = tiles_->metric.radius(rows_[row].bar, length);
    const auto lower = [&](int32_t& limit, const Rounding& codes) {
      const double apart = codes.scale * radius + 2 * codes.error;
      if (apart * apart < std::min(limit, 1 << 24)) limit = int32_t(apart * apart);
    };
    lower(limits[row], tiles_->rounding), lower(fine_limits[row], tiles_->fine_rounding);
    reaches[row] = root_ * std::sqrt(float(limits[row]));
  }

  // In place of a bar: the row wants only fine codes within this squared distance.
  void narrow(size_t row, int32_t square) {
    const Rounding& codes = tiles_->rounding;
    const float apart = float(codes.scale / tiles_->fine_rounding.scale) * std::sqrt(float(square)) + float(2 * codes.error);
    fine_limits[row] = square;
    if (apart * apart < float(limits[row])) limits[row] = int32_t(apart * apart), reaches[row] = root_ * apart;
  }

  std::vector<int32_t> limits, fine_limits;  // Of each row, in place of the tiles' own,
  std::vector<float> reaches;                // and the widest gap that the row still looks across.

 private:
  struct Row {
    std::vector<double> heap;  // The K highest, the lowest on top.
    double bar = -0x1p128;     // Below every weight.
    bool raised = false;
  };

  // Returns whether the heap has changed and is full.
  bool keep(std::vector<double>& heap, double value) const {
    if (heap.size() == tiles_->best) {
      if (value <= heap[0]) return false;
      std::pop_heap(heap.begin(), heap.end(), std::greater<>()), heap.pop_back();
    } else if (heap.empty()) {
      heap.reserve(std::min<size_t>(tiles_->best, 32));
    }
    heap.push_back(value), std::push_heap(heap.begin(), heap.end(), std::greater<>());
    return heap.size() == tiles_->best;
  }

  const Tiles* tiles_ = nullptr;
  float root_ = 1;  // Of the share of its limit that the cell rule leaves a row.
  std::vector<Row> rows_;
};

}  // namespace graphbuild
