// The work of one join. graphbuild/backends/protocol.py says what each field means.
#pragma once

#include "kernels.hpp"
#include "metric.hpp"
#include "table.hpp"

namespace graphbuild {

// How codes stand to points: their scale, and the furthest that rounding has moved one.
struct Rounding {
  double scale = 0, error = 0;
};

struct Groups {
  const int64_t *nodes = nullptr, *starts = nullptr;
  const int32_t* cells = nullptr;
  int64_t count = 0;
  Table codes, rows, fine;

  int size(int64_t group) const { return int(starts[group + 1] - starts[group]); }
};

struct Tiles {
  Table rows, codes;
  Groups left, right;
  const int64_t *first = nullptr, *last = nullptr;
  int64_t step = 1;
  bool directed = false, scored = true;
  double threshold = 0;
  int32_t limit = 0;  // For two usual rows.
  size_t best = 0;
  Rounding rounding;  // Needed with `best` or `shortness`.

  const int8_t* centroids = nullptr;  // Null without a cell rule.
  int64_t low = -1, high = 0;
  bool nearest = false;

  Table keys;
  int key_words = 0, round = 0;  // Round 0 owns every pair.
  Table early_keys;

  Table fine;  // Used if the right groups have their copy of it.
  int32_t fine_limit = 0;
  Rounding fine_rounding;

  Metric metric;
  const float* floors = nullptr;
  size_t shortlist = 0;
  const uint8_t* shortness = nullptr;  // Of each node, as in graphbuild/metrics/dot.py,
  const uint8_t* kinds = nullptr;      // and so is this.
  enum Kind : uint8_t { USUAL, LONG, ZERO };
  Kind kind_of(int64_t node) const { return kinds ? Kind(kinds[node]) : USUAL; }

  // As in graphbuild/vectors/labels.py.
  Table labels;
  bool within = false, across = false;
  bool allows(const uint64_t* a, const uint64_t* b) const {
    const auto equal = [&](int at) { return !((a[at] ^ b[at]) | (a[at + 1] ^ b[at + 1])); };
    return (!within || equal(0)) && !(across && equal(2 * within));
  }

  bool holds_rows() const { return scored && !shortlist; }
  // The pairs that give a row its first bar. One may be the row itself.
  size_t seeds() const { return std::max(best, shortlist) + 1; }
};

// One tile's candidates, a bit for each pair. All zero between tiles.
struct Candidates {
  static constexpr int WORDS = GROUP_ROWS / 64;
  uint64_t bits[GROUP_ROWS * WORDS];
  uint64_t rows[WORDS];  // The rows that may have a bit set.
  int words;             // In each row of this tile.

  uint64_t* row(int r) { return bits + r * words; }
  uint64_t* marked(unsigned r) { return rows[r / 64] |= uint64_t(1) << r % 64, row(r); }
  void add(unsigned r, unsigned column) { marked(r)[column / 64] |= uint64_t(1) << column % 64; }
};

template <class Visit>
inline void each_bit(const uint64_t* words, int count, Visit visit) {
  for (int word = 0; word < count; ++word)
    for (uint64_t bits = words[word]; bits; bits &= bits - 1) visit(word * 64 + __builtin_ctzll(bits));
}

}  // namespace graphbuild
