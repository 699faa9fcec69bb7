// The filter for sparse rows: the right group becomes an inverted index, which each left row probes.
// A row skips the commonest columns, and bounds their share by its length in them.
// docs/exactness.md shows that no pair is lost.
#pragma once

#include <vector>

#include "bars.hpp"
#include "filter.hpp"
#include "sparse.hpp"

namespace graphbuild {

class Postings {
 public:
  explicit Postings(const Kernels& kernels) : kernels_(kernels) {}

  // A block's left groups are added in order, and then closed.
  void clear();
  void add_left(const Tiles&, const CodeBlock&);
  bool is_full() const;
  void close_left();

  // As `Filter::run`. `a.offset` is the place of its first row in the block.
  bool run(const Tiles&, CodeBlock& a, CodeBlock& b, const Bars&, Candidates&);

 private:
  // A column's tier is 0 if more than a quarter of the block's rows have it, 1 for an eighth, and so
  // on. A row that probes at depth d skips the tiers below d.
  static constexpr int TIERS = 8;

  struct Probe {
    uint32_t column;  // Its number in the vocabulary.
    float value;      // In the row of length 1.
  };

  struct Left {
    size_t first;           // In `probes_`, where the rarest tier comes first.
    uint32_t probes[TIERS];  // At each depth,
    float rests[TIERS];      // and the length of what that skips.
    double length;
  };

  void load_right(const Tiles&, const CodeBlock&);
  Bound bound_for(const Tiles&, const Left&, double bar) const;
  int depth_for(const Left&, const Bound&) const;
  int probe(const Left&, int depth, Bound);
  bool is_cheaper_in_full(const Left&, int depth, int found) const;
  int complete(const Left&, int depth, const Bound&, int found);
  float value_of(const Found&, const Bound&, float margin, float less) const;
  int best_of(const Tiles&, const Bound&, int found);

  const Kernels& kernels_;
  Vocabulary vocabulary_;
  std::vector<uint32_t> counts_;
  std::vector<uint8_t> tiers_;
  std::vector<Probe> probes_;
  std::vector<Left> left_;
  std::vector<float> spread_;  // One left row by column, and all zero between rows.

  // Column c's postings are those from `starts_[c]` to `starts_[c + 1]`. Each is a float32 value whose
  // lowest bits give way to its row.
  std::vector<uint32_t> starts_;
  Buffer<uint32_t> postings_;
  std::vector<std::pair<uint32_t, uint32_t>> unsorted_;  // Each with its column, row by row.
  uint32_t row_starts_[GROUP_ROWS + 1];
  int size_;
  alignas(64) float rests_[TIERS][GROUP_ROWS], lengths_[GROUP_ROWS], sums_[GROUP_ROWS];
  float usual_rests_[TIERS], usual_length_;
  double longest_, exact_lengths_[GROUP_ROWS];  // `lengths_` are shares of the longest.
  Found found_[GROUP_ROWS];

  // What a usual pair's skipped columns may add, as a share of the least cosine. More saves probes, and
  // leaves more sums to complete. Each tile moves it by the two costs.
  float skipped_;
  int64_t probing_, sum_cost_;
};

}  // namespace graphbuild
