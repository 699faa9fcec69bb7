// For approximate lists: each left row's nearest by their fine codes. Only those are ever scored,
// which spares fetching the many rows that enter a list and are then pushed out of it.
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "bars.hpp"
#include "buffer.hpp"

namespace graphbuild {

class Shortlists {
 public:
  static constexpr int NODE_BITS = 37;  // The rest holds the squared distance of 4,096 fine values.
  static constexpr uint64_t EMPTY = ~uint64_t(0);
  static uint64_t key_of(float square, int64_t node) { return uint64_t(int32_t(square)) << NODE_BITS | uint64_t(node); }
  static int64_t node_of(uint64_t key) { return int64_t(key & ((uint64_t(1) << NODE_BITS) - 1)); }

  // For so many rows of the left groups, from `position` on. They lower the limits in `bars`.
  void reset(const Tiles& tiles, Bars& bars, int64_t position, size_t rows) {
    tiles_ = &tiles, bars_ = &bars, nodes_ = tiles.left.nodes + position, size_ = tiles.shortlist;
    rows_ = size_ ? rows : 0, scored_ = 0;
    heaps_.assign(rows_ * size_, EMPTY);
  }

  void offer(size_t row, float square, int64_t node) {
    uint64_t* heap = &heaps_[row * size_];  // The furthest is on top.
    const uint64_t key = key_of(square, node);
    if (key >= heap[0] || node == nodes_[row]) return;
    size_t at = 0;
    for (size_t child = 1; child < size_; at = child, child = 2 * at + 1) {
      child += child + 1 < size_ && heap[child + 1] > heap[child];
      if (heap[child] < key) break;
      heap[at] = heap[child];
    }
    heap[at] = key;
    if (heap[0] != EMPTY) bars_->narrow(row, int32_t(heap[0] >> NODE_BITS));
  }

  bool unscored() const { return scored_ < rows_; }

  // Scores the next row's shortlist. Calls `emit(node, other, score)` for each entry.
  template <class Emit>
  void score(const Kernels& kernels, Emit emit) {
    constexpr size_t AHEAD = 2, PAGES_AHEAD = 8;
    const Table& rows = tiles_->rows;
    uint8_t* spare = spare_.hold(2 * rows.row_bytes());
    const int64_t node = nodes_[scored_];
    const uint8_t* own = rows.rows(node, 1, spare);
    const auto prefetch = [&](size_t at, size_t bytes) {
      if (at < heaps_.size() && heaps_[at] != EMPTY) rows.prefetch(node_of(heaps_[at]), bytes);
    };
    if (++scored_ < rows_) rows.prefetch(nodes_[scored_], 4096);
    for (size_t at = (scored_ - 1) * size_; at < scored_ * size_; ++at) {
      prefetch(at + PAGES_AHEAD, 1), prefetch(at + AHEAD, 4096);
      if (heaps_[at] == EMPTY) continue;
      const uint8_t* other = rows.rows(node_of(heaps_[at]), 1, spare + rows.row_bytes());
      emit(node, node_of(heaps_[at]), tiles_->metric.score(kernels, own, other, int(rows.width), int(rows.item_bytes)));
    }
  }

 private:
  const Tiles* tiles_ = nullptr;
  Bars* bars_ = nullptr;
  const int64_t* nodes_ = nullptr;
  size_t size_ = 0, rows_ = 0, scored_ = 0;
  std::vector<uint64_t> heaps_;
  Buffer<uint8_t> spare_;
};

}  // namespace graphbuild
