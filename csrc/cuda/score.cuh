// Scoring: gives each pending candidate its weight, or drops it. A Euclidean distance is negated,
// so that higher is better. Only the cosine is tried in the rows' own precision first.
#pragma once
#include "filter.cuh"
#include "products.cuh"

enum Metric { COSINE, EUCLIDEAN, DOT };
constexpr double TIE = 1e-12;

template <Metric METRIC, class T> struct Precision { using Sum = double; };
template <class T> struct Precision<COSINE, T> { using Sum = T; };

// What a row gives to `judge`: the cosine divides by its length, and a product's tie grows with it.
template <Metric METRIC, class T>
DEVICE double factor(Rows<T> rows, i64 row) {
  return METRIC == COSINE ? rsqrt(rows.squares[row]) : METRIC == DOT ? sqrt(rows.squares[row]) : 1;
}

// The weight of a pair with this sum, or DROPPED; or PENDING if a float32 sum cannot tell.
template <Metric METRIC, class Sum>
DEVICE int judge(double sum, double factors, double threshold) {
  double value = METRIC == COSINE ? sum * factors : METRIC == DOT ? sum : -sqrt(sum);
  double bar = threshold - TIE * (METRIC == COSINE ? 1 : METRIC == DOT ? factors : -threshold);
  if (sizeof(Sum) < sizeof(double) && fabs(value - bar) <= MARGIN) return PENDING;
  if (!(value >= bar)) return DROPPED;
  return __float_as_int(METRIC == COSINE ? greatest(-1.0f, least(float(value), 1.0f)) : float(value));
}

// A thread per candidate.
template <Metric METRIC, class T>
DEVICE void score_pairs(Block left, Block right, Candidates candidates, Sides<T> rows, double threshold,
                        const Pair* slots) {
  using Sum = typename Precision<METRIC, T>::Sum;
  i64 i = thread_index();
  bool live = is_pending(candidates, i);
  Place place = {0, 0};
  double factors = 1;
  if (live) {
    place = place_of(candidates.pairs[i], i, slots, left, right);
    factors = factor<METRIC>(rows.left, place.left) * factor<METRIC>(rows.right, place.right);
  }
  int weight = judge<METRIC, Sum>(dots<Sum, METRIC == EUCLIDEAN>(rows, place, live), factors, threshold);
  if constexpr (sizeof(Sum) < sizeof(double)) {
    double precise = dots<double>(rows, place, live && weight == PENDING);
    if (weight == PENDING) weight = judge<METRIC, double>(precise, factors, threshold);
  }
  if (live) candidates.weights[i] = weight;
}

// The dense patches, for the candidates numbered from `skipped` on.
struct Dense {
  const Word* words;
  const int* firsts;
  i64 count;
  const int* lists;
  i64 skipped;
};

// A warp per dense patch. It leaves to `score_pairs` one of which few candidates are pending.
template <Metric METRIC, class T>
DEVICE void score_blocks(Block left, Block right, Candidates candidates, Sides<T> rows, double threshold,
                         Dense dense) {
  using Sum = typename Precision<METRIC, T>::Sum;
  if (warp_index() >= dense.count) return;
  Word word = dense.words[dense.firsts[warp_index()] + lane()];
  int first = word.first - int(dense.skipped);
  if (!__any_sync(ALL_LANES, first > -WORD_BITS && first < candidates.count)) return;
  unsigned pending = 0;
  for (unsigned bits = word.bits, i = first; bits; bits &= bits - 1, ++i)
    if (is_pending(candidates, i)) pending |= bits & -bits;  // A negative number has become too large.
  if (team_sum(__popc(pending)) < DENSE) return;

  int last = 31 - __clz(team_max(word.bits));  // The meeting may have no right row after this one.
  Place place = {left.nodes[word.left], right.nodes[position(dense.lists, word.right + least(lane(), last))]};
  Sum sums[4][8];
  block_dots<Sum, METRIC == EUCLIDEAN>(sums, rows.left.values, rows.right.values, place, rows.left.quads);

  double row_factor = factor<METRIC>(rows.left, place.left), column_factor = factor<METRIC>(rows.right, place.right);
  double factors[8];
#pragma unroll
  for (int c = 0; c < 8; ++c) factors[c] = __shfl_sync(ALL_LANES, column_factor, 8 * (lane() % 4) + c);
#pragma unroll
  for (int k = 0; k < 4; ++k) {
    int row = 8 * k + lane() / 4, start = __shfl_sync(ALL_LANES, first, row);
    unsigned bits = __shfl_sync(ALL_LANES, word.bits, row), wanted = __shfl_sync(ALL_LANES, pending, row);
    double own = __shfl_sync(ALL_LANES, row_factor, row);
    __syncwarp();
#pragma unroll
    for (int c = 0; c < 8; ++c)
      if (int column = 8 * (lane() % 4) + c; wanted >> column & 1)
        candidates.weights[start + __popc(bits & low_bits(column))] =
            judge<METRIC, Sum>(sums[k][c], own * factors[c], threshold);
  }
}

#define PAIRS(METRIC, T)                                                                                 \
  (Block left, Block right, Candidates candidates, Sides<T> rows, double threshold, const Pair* slots) { \
    score_pairs<METRIC>(left, right, candidates, rows, threshold, slots);                                \
  }
#define BLOCKS(METRIC, T)                                                                          \
  (Block left, Block right, Candidates candidates, Sides<T> rows, double threshold, Dense dense) { \
    score_blocks<METRIC>(left, right, candidates, rows, threshold, dense);                         \
  }

KERNEL cosine_pairs_float32 PAIRS(COSINE, float)
KERNEL cosine_pairs_float64 PAIRS(COSINE, double)
KERNEL euclidean_pairs_float32 PAIRS(EUCLIDEAN, float)
KERNEL euclidean_pairs_float64 PAIRS(EUCLIDEAN, double)
KERNEL dot_pairs_float32 PAIRS(DOT, float)
KERNEL dot_pairs_float64 PAIRS(DOT, double)
TILE_KERNEL cosine_blocks_float32 BLOCKS(COSINE, float)
TILE_KERNEL cosine_blocks_float64 BLOCKS(COSINE, double)
TILE_KERNEL euclidean_blocks_float32 BLOCKS(EUCLIDEAN, float)
TILE_KERNEL euclidean_blocks_float64 BLOCKS(EUCLIDEAN, double)
TILE_KERNEL dot_blocks_float32 BLOCKS(DOT, float)
TILE_KERNEL dot_blocks_float64 BLOCKS(DOT, double)
