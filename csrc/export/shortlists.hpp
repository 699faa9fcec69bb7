// Each seed's best neighbours out of a stream of links, in NSL's order: by weight, then by ID,
// both descending. Of two links to one neighbour the heavier counts.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <stdexcept>
#include <utility>
#include <vector>

namespace graphbuild::exports {

class Shortlists {
 public:
#pragma pack(push, 4)
  struct Link {
    double weight;
    int32_t rank;  // The neighbour's place in the order of IDs.
  };
#pragma pack(pop)

  // A seed's room holds either all its links or more than `limit`, so that a trim frees some.
  Shortlists(size_t first_seed, const int64_t* room, size_t seeds, size_t limit)
      : first_seed_(first_seed), limit_(limit), lists_(seeds) {
    size_t total = 0;
    for (size_t seed = 0; seed < seeds; total += room[seed++])
      lists_[seed] = {total, 0, size_t(room[seed]), false};
    links_.resize(total);
  }

  bool holds(size_t seed) const { return seed - first_seed_ < lists_.size(); }

  void offer(size_t seed, Link link) {
    List& list = lists_[seed - first_seed_];
    if (limit_ == 0) return;
    if (list.full && !before(link, links_[list.start + limit_ - 1])) return;
    if (list.size == list.room) trim(list);
    if (list.size == list.room) throw std::out_of_range("the links differ from those counted");
    links_[list.start + list.size++] = link;
  }

  // The seed's final list, as a pointer and a length.
  std::pair<const Link*, size_t> best(size_t seed) {
    List& list = lists_[seed - first_seed_];
    trim(list);
    return {links_.data() + list.start, list.size};
  }

 private:
  struct List {
    size_t start, size, room;
    bool full;  // The first `limit` links are sorted, and nothing below them can matter.
  };

  static bool before(const Link& a, const Link& b) {
    return a.weight != b.weight ? a.weight > b.weight : a.rank > b.rank;
  }

  void trim(List& list) {
    Link *first = links_.data() + list.start, *last = first + list.size;
    std::sort(first, last, [](const Link& a, const Link& b) {
      return a.rank != b.rank ? a.rank < b.rank : a.weight > b.weight;
    });
    last = std::unique(first, last, [](const Link& a, const Link& b) { return a.rank == b.rank; });
    std::sort(first, last, before);
    list.size = std::min<size_t>(last - first, limit_);
    list.full = list.size == limit_;
  }

  size_t first_seed_, limit_;
  std::vector<List> lists_;
  std::vector<Link> links_;
};

}  // namespace graphbuild::exports
