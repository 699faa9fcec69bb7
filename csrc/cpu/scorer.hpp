// The second half of a tile: from candidates to weighed edges.
#pragma once

#include <vector>

#include "bars.hpp"
#include "buffer.hpp"
#include "sparse.hpp"
#include "tiles.hpp"

namespace graphbuild {

// Where edges go. Node numbers are int32 or, if `wide`, int64.
struct EdgeBuffer {
  void *src, *dst;
  float* weight;
  size_t capacity, count;
  bool wide;
};

// Consecutive positions of some Groups, each fetched when first needed. Under the cosine they are
// float32 unit rows, and else the rows as given.
class Rows {
 public:
  static size_t row_bytes(const Tiles&);
  void reset(const Tiles&, const Groups&, int64_t position, size_t count);
  // Makes the rows at `offset` + each of `wanted`, which ascends.
  void need(const Kernels&, size_t offset, const uint16_t* wanted, int n);
  // A row as given, in place or in `spare`.
  const uint8_t* given(size_t row, uint8_t* spare) const { return table_->rows(index(row), 1, spare); }

  std::vector<const float*> rows;
  std::vector<double> lengths;  // Of those rows, under the inner product.

 private:
  int64_t index(size_t row) const { return in_order_ ? position_ + int64_t(row) : nodes_[row]; }

  const Table* table_;
  const int64_t* nodes_;
  int64_t position_;
  bool in_order_, as_units_;
  size_t stride_;
  float* next_;
  Buffer<float> store_;
  Buffer<uint8_t> spare_;
};

class Scorer {
 public:
  static constexpr int STRIP_ROWS = 256;
  static constexpr size_t STRIP_PAIRS = STRIP_ROWS * GROUP_ROWS;

  struct Side {
    Rows& units;
    size_t offset;  // Of the group in `units`.
    const int64_t* nodes;
  };

  explicit Scorer(const Kernels& kernels) : kernels_(kernels) {}

  // Takes up to STRIP_ROWS rows out of the candidates. Returns whether any are left.
  bool strip(const Tiles&, const Side& a, const Side& b, Candidates&, EdgeBuffer&);

  int64_t pairs = 0;  // Weighed so far.
  Bars bars;          // Of the rows in the left side's `units`.

 private:
  // The columns that any of BAND_ROWS rows still has to be weighed with.
  struct Band {
    const uint16_t *next, *end;
  };

  bool list(Candidates&);
  int form_bands(Candidates&, uint8_t* order, Band*);
  void weigh(const Tiles&, const Side& a, const Side& b, Candidates&);
  void settle(const Tiles&, const Side& a, const Side& b);
  void score(const Tiles&, const Side& a, const Side& b);
  void score_sparse(const Tiles&, const Side& a, const Side& b);
  template <class Clearing, class Surely>
  void rank(const Tiles&, const Side& a, const Side& b, Clearing, Surely);
  void rank_by_drops(const Tiles&, const Side& a, const Side& b);
  template <class Node>
  void emit(const Tiles&, const Side& a, const Side& b, EdgeBuffer&);

  const Kernels& kernels_;
  int row_count_, column_count_;
  uint16_t rows_[STRIP_ROWS], used_columns_[GROUP_ROWS + 8];
  uint32_t starts_[STRIP_ROWS + 1];  // Of each row's candidates in `columns_` and `weights_`.
  Buffer<uint16_t> columns_, band_columns_;
  Buffer<float> weights_, band_weights_;
  Buffer<uint8_t> spare_;
  Buffer<Entry> entries_[2];
};

}  // namespace graphbuild
