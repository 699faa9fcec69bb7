// Walks the tiles of one task, and can pause between any two strips of a tile.
#pragma once

#include <vector>

#include "filter.hpp"
#include "postings.hpp"
#include "scorer.hpp"

namespace graphbuild {

class Join {
 public:
  explicit Join(const Kernels& kernels)
      : filter(kernels), scorer(kernels), kernels_(kernels), candidates_(new Candidates()) {}

  // The arrays and tables in `tiles` must outlive the walk. A join that has ended can start again.
  void start(const Tiles& tiles);

  enum State { ENDED, FULL, PAUSED };
  // Adds edges until `out` lacks room for another strip, or for about a tenth of a second.
  State advance(EdgeBuffer& out);
  // The share of the tiles' area that lies behind.
  double done() const { return area_ ? walked_ / area_ : 1; }

  Filter filter;
  Scorer scorer;
  double filter_seconds = 0, score_seconds = 0;

 private:
  bool next_tile();
  bool next_block();
  void choose_passes();
  void score_shortlists(EdgeBuffer&);
  // Whether the tile has one group on both sides, as most of LSH's do. It is then loaded once.
  bool with_itself() const { return left_codes_[left_ - block_begin_].nodes == right_codes_.nodes; }
  size_t place(int64_t left, int64_t right) const {
    return (left - block_begin_) * (tiles_.last[block_begin_] - first_right_) + right - first_right_;
  }
  bool meets(int64_t left, int64_t right) const {
    if (!passes_.empty() && passes_[place(left, right)] != pass_) return false;
    return right >= tiles_.first[left] && (right - tiles_.first[left]) % tiles_.step == 0;
  }

  const Kernels& kernels_;
  Tiles tiles_;
  // A block is some left groups that stay in cache while their right groups pass once.
  int64_t block_begin_, block_end_, left_, right_, first_right_, loaded_right_;
  std::vector<CodeBlock> left_codes_;
  CodeBlock right_codes_;
  Rows left_units_, right_units_;
  Shortlists shortlists_;
  std::unique_ptr<Postings> postings_;  // The filter for sparse rows, once there have been any.
  std::unique_ptr<Candidates> candidates_;
  // Near cells raise a row's bar the most. So with bars a block walks its right groups in three
  // passes: each left group's nearest, its next few, and the rest.
  enum Pass : uint8_t { NEAREST, NEAR, REST } pass_;
  std::vector<Pass> passes_;  // For each left group of the block, and each right group.
  bool scoring_, seeding_;
  double area_, walked_;
};

}  // namespace graphbuild
