// The first half of a tile: from two groups' codes to the candidates that the tile owns.
#pragma once

#include <vector>

#include "buffer.hpp"
#include "shortlists.hpp"
#include "tiles.hpp"

namespace graphbuild {

// One group's codes, laid out for the kernels.
struct CodeBlock {
  const int64_t* nodes;
  int size, cell;
  int cells_end;  // The cells from `cell` to here exist, and are likely to be met next.
  const int8_t* codes;
  int32_t centroid_start, centroid_square;
  bool loaded, seeded;
  // The group's part of the Bars, if there are any.
  const int32_t *limits = nullptr, *fine_limits = nullptr;
  const float* reaches = nullptr;
  Bars* bars = nullptr;
  Shortlists* shortlists = nullptr;  // If set, they take the group's candidates,
  size_t offset = 0;                 // from this row on.
  std::vector<uint16_t> long_rows, zero_rows;  // The filter's limits do not suit these.
  Buffer<int8_t> gathered, panels;
  Buffer<int32_t> squares, starts, toward_centroid;

  // Opening reads no code, so a group that the cell bound rules out costs nothing.
  void open(const Kernels&, const Tiles&, const Groups&, int64_t group);
  void load(const Kernels&, const Tiles&, const Groups&);
  // The group's fine codes, which are read when first asked for.
  const int8_t* fine(const Tiles&, const Groups&);
  // The same for the keys of its labels.
  const uint64_t* labels(const Tiles&);

  // Writes each row's term of its gaps to the rows of another group's cell. Returns the least.
  int32_t gaps_to(const Kernels&, const Tiles&, const CodeBlock& other, int32_t* out);

 private:
  // Cells are mostly met in order, so the terms for the next few are made together.
  int last_cell_, batch_begin_, batch_end_;
  int32_t batch_least_[GAP_BATCH];
  Buffer<int32_t> batch_;
  const int8_t* fine_;
  Buffer<uint8_t> fine_store_;
  bool has_labels_;
  Buffer<uint64_t> labels_;
};

// The squared distance between two cells' centroids, and at least 1.
int32_t cells_apart(const Tiles&, int a, int b);

class Filter {
 public:
  explicit Filter(const Kernels& kernels) : kernels_(kernels) {}

  // Returns whether there may be any candidate. Loads `b` if it is needed.
  bool run(const Tiles&, CodeBlock& a, CodeBlock& b, Candidates&);
  // For each row of `a` that has many candidates in `b`, just over K of them with the nearest codes.
  // Returns as `run` does. The next `run`, of the same tile, leaves these pairs out.
  bool seed(const Tiles&, CodeBlock& a, CodeBlock& b, Candidates&);
  // How many other rows of `b` each row of `a` would make a candidate with.
  void crowding(const Tiles&, CodeBlock& a, CodeBlock& b, int32_t* counts);

  int64_t pairs = 0;  // Tested so far.

 private:
  // One side of a staircase: the rows near enough to the other cell, nearest first.
  struct Side {
    static constexpr int LEVELS = 64;
    int32_t gaps[GROUP_ROWS + PANEL_PAD], least;
    uint16_t order[GROUP_ROWS], through[LEVELS];
    int count;

    void sort(const Kernels&, int size, int32_t span, int shift);
  };

  bool pass(const Tiles&, CodeBlock& a, CodeBlock& b, Candidates&);
  bool within_limit(const Tiles&, CodeBlock& a, CodeBlock& b, Candidates&);
  bool outliers(const Tiles&, CodeBlock& a, CodeBlock& b, Candidates&);
  size_t rectangle(const Tiles&, const CodeBlock& a, const CodeBlock& b, bool triangle);
  size_t staircase(const Tiles&, CodeBlock& a, CodeBlock& b, int32_t reach, float distance);
  size_t test(const Tiles&, int rows, int columns, const int8_t* panels);
  bool is_dense(const Tiles&, const CodeBlock& a, const CodeBlock& b, size_t hits) const;
  // Drops the hits that the labels do not allow. Returns how many are left.
  size_t allowed(const Tiles&, CodeBlock& a, CodeBlock& b, size_t hits);
  // Calls `visit(row, column)` for the hits that the cell rule owns, or that are above the diagonal.
  template <class Visit>
  void each_pair(size_t hits, Visit visit) const;
  // `each` calls its argument with each row and column to compare by fine codes.
  template <class Each>
  bool refine(const Tiles&, CodeBlock& a, CodeBlock& b, Each each, Candidates&);
  void disown(const Table& keys, int words, int rounds, const CodeBlock& a, const CodeBlock& b, Candidates&);

  const Kernels& kernels_;
  // What the last tile's hits refer to.
  enum { RECTANGLE, TRIANGLE, STAIRCASE, BAND } shape_;
  int32_t past_, reach_;  // A BAND is a staircase whose owned gaps lie between these.
  Side near_a_, near_b_;
  FilterRow rows_[GROUP_ROWS];
  int32_t biases_[GROUP_ROWS + PANEL_PAD], fine_limits_[GROUP_ROWS];
  const uint32_t* column_keys_[GROUP_ROWS];
  Buffer<int8_t> panels_;
  Buffer<Hit> hits_;
  Buffer<int32_t> apart_;
  Buffer<uint8_t> keys_;
  std::vector<Pair> seeds_;
};

}  // namespace graphbuild
