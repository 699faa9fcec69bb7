// The K best neighbours of each of some nodes: highest float64 score, then lowest node.
// Float32 weights rank them, except where two lie within their errors of each other.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "metric.hpp"

namespace graphbuild {

class Best {
 public:
#pragma pack(push, 4)
  struct Neighbor {
    int64_t node;
    float weight;
  };
#pragma pack(pop)

  Best(const Metric& metric, size_t lists, size_t k) : metric_(metric), k_(k), lists_(lists) {}

  // `score(node)` gives the float64 score of the list's owner with a node.
  template <class Score>
  void offer(size_t list, Neighbor neighbor, Score score) {
    std::vector<Neighbor>& entries = lists_[list];
    if (entries.empty()) entries.reserve(std::min<size_t>(room(), 16));
    if (entries.size() == entries.capacity()) entries.reserve(std::min(room(), 3 * entries.size()));
    entries.push_back(neighbor), ++held;
    if (entries.size() == room()) rank(list, k_ - 1, score);
  }

  // Cuts a list to its K best, which are in order from entry `first` on.
  template <class Score>
  const std::vector<Neighbor>& rank(size_t list, size_t first, Score score) {
    std::vector<Neighbor>& entries = lists_[list];
    std::sort(entries.begin(), entries.end(), [](const Neighbor& a, const Neighbor& b) { return a.weight > b.weight; });
    const size_t kept = std::min(k_, entries.size());
    for (size_t begin = 0, end; begin < kept; begin = end) {
      for (end = begin + 1; end < entries.size() && close(entries[end - 1], entries[end]);) ++end;
      if (end - begin > 1 && end > first) settle(&entries[begin], end - begin, score);
    }
    held -= entries.size() - kept;
    entries.resize(kept);
    return entries;
  }

  size_t held = 0;  // Entries on all lists.

 private:
  size_t room() const { return 3 * k_ + 3; }

  bool close(const Neighbor& a, const Neighbor& b) const {
    return double(a.weight) - b.weight <= metric_.error(a.weight) + metric_.error(b.weight);
  }

  template <class Score>
  void settle(Neighbor* run, size_t size, Score score) {
    exact_.clear();
    for (size_t i = 0; i < size; ++i) exact_.emplace_back(-score(run[i].node), int64_t(run[i].node));
    std::sort(exact_.begin(), exact_.end());
    for (size_t i = 0; i < size; ++i) run[i] = {exact_[i].second, float(-exact_[i].first)};
  }

  Metric metric_;
  size_t k_;
  std::vector<std::vector<Neighbor>> lists_;
  std::vector<std::pair<double, int64_t>> exact_;
};

}  // namespace graphbuild
