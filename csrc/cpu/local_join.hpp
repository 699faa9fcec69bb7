// A local join: a node's candidates are its neighbours and theirs, ranked by their fine codes.
#pragma once

#include <algorithm>
#include <cstdint>
#include <stdexcept>
#include <vector>

#include "buffer.hpp"
#include "kernels.hpp"
#include "shortlists.hpp"
#include "table.hpp"

namespace graphbuild {

class LocalJoin {
 public:
  // A row of `links` holds some of a node's neighbours, each plus 1, and zeros.
  LocalJoin(const Kernels& kernels, const Table& links, const Table& fine)
      : kernels_(kernels), links_(links), fine_(fine), nodes_(2 + (links.width + 1) * links.width) {
    while (size_t(1) << bits_ < 4 * nodes_.size()) ++bits_;
    seen_.resize(size_t(1) << bits_);
  }

  // Writes the node's `count` nearest candidates in any order, padded with -1.
  void nearest(int64_t node, size_t count, int64_t* out) {
    nodes_[0] = node, found_ = 1;
    follow(node);
    const size_t linked = found_;
    for (size_t i = 1; i < linked; ++i) links_.prefetch(nodes_[i]);
    for (size_t i = 1; i < linked; ++i) follow(nodes_[i]);
    for (size_t i = 1; i < found_; ++i) seen_[slot_of(nodes_[i] + 1)] = 0;

    constexpr size_t READ_TOGETHER = 64;
    const size_t size = fine_.row_bytes(), step = fine_.mapped ? found_ : READ_TOGETHER;
    uint8_t* spare = spare_.hold((1 + READ_TOGETHER) * size);
    const int8_t** codes = codes_.hold(step);
    float* squares = squares_.hold(step);
    const auto code = [&](int64_t of, size_t place) {
      return reinterpret_cast<const int8_t*>(fine_.rows(of, 1, fine_.mapped ? nullptr : spare + place * size));
    };
    const int8_t* own = code(node, READ_TOGETHER);
    best_.assign(count, Shortlists::EMPTY);
    for (size_t first = 1; first < found_; first += step) {
      const size_t n = std::min(step, found_ - first);
      for (size_t i = 0; i < n; ++i) codes[i] = code(nodes_[first + i], i);
      kernels_.fine_squares(own, codes, int(n), int(size), squares);
      for (size_t i = 0; i < n; ++i) offer(Shortlists::key_of(squares[i], nodes_[first + i]));
    }
    for (size_t i = 0; i < count; ++i) out[i] = best_[i] == Shortlists::EMPTY ? -1 : Shortlists::node_of(best_[i]);
  }

 private:
  size_t slot_of(uint64_t link) const { return link * 0x9E3779B97F4A7C15u >> (64 - bits_); }

  void follow(int64_t node) {
    const uint8_t* row = links_.rows(node, 1, row_.hold(links_.row_bytes()));
    if (links_.item_bytes == 4) note(reinterpret_cast<const uint32_t*>(row));
    else note(reinterpret_cast<const uint64_t*>(row));
  }

  // With no branch, as about half the links are new. Of two that share a slot, one may come twice.
  template <class Link>
  void note(const Link* links) {
    const uint64_t own = nodes_[0] + 1;
    uint64_t highest = 0;
    size_t found = found_;
    for (int64_t i = 0, width = links_.width; i < width; ++i) {
      const uint64_t link = links[i];
      uint64_t& seen = seen_[slot_of(link)];
      const bool other = (link != 0) & (link != own);
      nodes_[found] = int64_t(link - 1), found += other & (seen != link);
      seen = link * other, highest = std::max(highest, link);
    }
    if (highest > uint64_t(fine_.count)) throw std::out_of_range("no such node");
    found_ = found;
  }

  void offer(uint64_t key) {
    if (key >= best_.back()) return;
    const auto place = std::lower_bound(best_.begin(), best_.end(), key);
    if (*place != key) std::copy_backward(place, best_.end() - 1, best_.end()), *place = key;
  }

  const Kernels& kernels_;
  const Table links_, fine_;
  std::vector<int64_t> nodes_;  // The node, and then its candidates,
  size_t found_ = 0;            // so many in all.
  int bits_ = 1;
  std::vector<uint64_t> seen_, best_;
  Buffer<const int8_t*> codes_;
  Buffer<float> squares_;
  Buffer<uint8_t> spare_, row_;
};

}  // namespace graphbuild
