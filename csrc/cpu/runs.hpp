// Unpacks the edges that a GPU has downloaded as runs (csrc/cuda/edges.cuh).
#pragma once

#include <algorithm>
#include <cstdint>
#include <stdexcept>

namespace graphbuild {

struct Run {
  uint32_t left, right, first;
};

// The nodes at one side's positions.
struct Positions {
  const int64_t* nodes;
  size_t count;

  int64_t operator[](size_t position) const {
    if (position >= count) throw std::out_of_range("the GPU gave an edge between rows that do not exist");
    return nodes[position];
  }
};

template <class Node>
void unpack_runs(const Run* runs, size_t run_count, const uint8_t* lows, size_t count, Positions left,
                 Positions right, bool directed, Node* src, Node* dst) {
  for (size_t r = 0, i = 0; r < run_count; ++r) {
    const size_t end = r + 1 < run_count ? std::min<size_t>(runs[r + 1].first, count) : count;
    const size_t base = runs[r].right;
    for (const int64_t a = left[runs[r].left]; i < end; ++i) {
      const int64_t b = right[base + lows[i]];
      src[i] = Node(directed ? a : std::min(a, b)), dst[i] = Node(directed ? b : std::max(a, b));
    }
  }
}

}  // namespace graphbuild
