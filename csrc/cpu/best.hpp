// The K best neighbours of each of some nodes: highest float64 cosine, then lowest node.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace graphbuild {

class Best {
 public:
  struct Neighbor {
    double cosine;
    int64_t node;
  };

  Best(size_t lists, size_t k) : k_(k), heaps_(lists * k), sizes_(lists) {}

  // Whether a pair of this float32 weight could enter the list.
  bool tempts(size_t list, float weight) const {
    return sizes_[list] < k_ || weight + 1e-6 >= heaps_[list * k_].cosine;
  }

  void offer(size_t list, Neighbor neighbor) {
    Neighbor* heap = &heaps_[list * k_];  // The worst is on top.
    size_t& size = sizes_[list];
    if (size == k_) {
      if (!better(neighbor, heap[0])) return;
      std::pop_heap(heap, heap + size--, better);
    }
    heap[size++] = neighbor;
    std::push_heap(heap, heap + size, better);
  }

  // Writes each list best first into a row of K.
  void read(int64_t* sizes, int64_t* nodes, double* cosines) const {
    std::vector<Neighbor> sorted;
    for (size_t list = 0; list < sizes_.size(); ++list) {
      sorted.assign(&heaps_[list * k_], &heaps_[list * k_] + sizes_[list]);
      std::sort(sorted.begin(), sorted.end(), better);
      sizes[list] = int64_t(sorted.size());
      for (size_t i = 0; i < sorted.size(); ++i)
        nodes[list * k_ + i] = sorted[i].node, cosines[list * k_ + i] = sorted[i].cosine;
    }
  }

  size_t lists() const { return sizes_.size(); }
  size_t k() const { return k_; }

 private:
  static bool better(const Neighbor& a, const Neighbor& b) {
    return a.cosine > b.cosine || (a.cosine == b.cosine && a.node < b.node);
  }

  size_t k_;
  std::vector<Neighbor> heaps_;
  std::vector<size_t> sizes_;
};

}  // namespace graphbuild
