// A local join: a node's candidates are its neighbours and theirs, ranked by their fine codes.
#pragma once

#include <algorithm>
#include <cstdint>
#include <stdexcept>
#include <vector>

#include "buffer.hpp"
#include "kernels.hpp"
#include "table.hpp"

namespace graphbuild {

class LocalJoin {
 public:
  // A row of `links` holds some of a node's neighbours, each plus 1, and zeros.
  LocalJoin(const Kernels& kernels, const Table& links, const Table& fine) : kernels_(kernels), links_(links), fine_(fine) {
    while (size_t(1) << bits_ < size_t(4 * (links.width + 1) * links.width)) ++bits_;
    seen_.resize(size_t(1) << bits_);
  }

  // Writes the node's `count` nearest candidates in any order, padded with -1.
  void nearest(int64_t node, size_t count, int64_t* out) {
    constexpr size_t BATCH = 64;
    nodes_.clear(), keys_.clear();
    note(node), follow(node);
    const size_t linked = nodes_.size();
    for (size_t i = 1; i < linked; ++i) links_.prefetch(nodes_[i]);
    for (size_t i = 1; i < linked; ++i) follow(nodes_[i]);

    const size_t size = fine_.row_bytes();
    uint8_t* codes = codes_.hold((1 + BATCH) * size);
    fine_.take(&node, 1, codes);
    int32_t limit = INT32_MAX;
    for (size_t first = 1; first < nodes_.size(); first += BATCH) {
      const int n = int(std::min(BATCH, nodes_.size() - first));
      for (int i = 0; i < n; ++i) {
        if (first + i + 12 < nodes_.size()) fine_.prefetch(nodes_[first + i + 12]);
        uint8_t* place = codes + (1 + i) * size;
        if (const uint8_t* code = fine_.rows(nodes_[first + i], 1, place); code != place) std::memcpy(place, code, size);
      }
      Pair pairs[BATCH];
      float squares[BATCH];
      for (int i = 0; i < n; ++i) pairs[i] = {0, uint16_t(1 + i)};
      const int8_t* values = reinterpret_cast<const int8_t*>(codes);
      const int kept = kernels_.refine(pairs, n, values, values, int(size), &limit, false, squares);
      for (int i = 0; i < kept; ++i) keys_.emplace_back(int32_t(squares[i]), nodes_[first + pairs[i].column - 1]);
      if (keys_.size() >= 2 * count) limit = trim(count);
    }
    if (keys_.size() > count) trim(count);
    for (size_t i = 0; i < count; ++i) out[i] = i < keys_.size() ? keys_[i].second : -1;
    for (const size_t slot : slots_) seen_[slot] = 0;
    slots_.clear();
  }

 private:
  void note(int64_t node) {
    size_t slot = uint64_t(node) * 0x9E3779B97F4A7C15u >> (64 - bits_);
    for (; seen_[slot]; slot = (slot + 1) & (seen_.size() - 1))
      if (seen_[slot] == node + 1) return;
    if (uint64_t(node) >= uint64_t(fine_.count)) throw std::out_of_range("no such node");
    seen_[slot] = node + 1, slots_.push_back(slot), nodes_.push_back(node);
  }

  void follow(int64_t node) {
    const uint8_t* row = links_.rows(node, 1, row_.hold(links_.row_bytes()));
    for (int64_t i = 0; i < links_.width; ++i) {
      const int64_t link = links_.item_bytes == 4 ? int64_t(reinterpret_cast<const uint32_t*>(row)[i])
                                                  : reinterpret_cast<const int64_t*>(row)[i];
      if (link) note(link - 1);
    }
  }

  // Keeps the nearest, and returns the squared distance of the last of them.
  int32_t trim(size_t count) {
    std::nth_element(keys_.begin(), keys_.begin() + count - 1, keys_.end());
    keys_.resize(count);
    return keys_.back().first;
  }

  const Kernels& kernels_;
  const Table links_, fine_;
  int bits_ = 1;
  std::vector<int64_t> seen_, nodes_;  // A hash set of the candidates, each plus 1, and their list.
  std::vector<size_t> slots_;
  std::vector<std::pair<int32_t, int64_t>> keys_;
  Buffer<uint8_t> codes_, row_;
};

}  // namespace graphbuild
