// From candidates to edges. A warp takes 32 candidates, and a team of 8 lanes one dot product.
#pragma once
#include "block.cuh"
#include "rows.cuh"

enum Metric { COSINE, EUCLIDEAN, DOT };
constexpr double TIE = 1e-12;
constexpr int TEAM = 8;
constexpr int CHAIN = 8;

// In team_dot<float> a product is rounded at most CHAIN + 2 times before it reaches the float64
// total, whatever the dimension. The products' magnitudes add up to at most |a| |b|, so a cosine
// errs by under 10.01 * 2^-24 < 6e-7. Farther than this from the bar, it decides as float64 does.
constexpr double MARGIN = 1e-6;

template <class Sum, bool APART>
DEVICE Sum term(Sum a, Sum b) { return APART ? (a - b) * (a - b) : a * b; }

// With APART it sums the squares of the rows' differences in place of their products.
template <class Sum, bool APART, class T>
DEVICE double team_dot(const Quad<T>* a, const Quad<T>* b, int quads) {
  constexpr int LINKS = APART ? CHAIN / 2 : CHAIN;  // A whole chain of differences spills on sm_90.
  double total = 0;
#pragma unroll 1
  for (int base = lane() % TEAM; base < quads; base += TEAM * LINKS) {
    Sum x = 0, y = 0, z = 0, w = 0;
#pragma unroll
    for (int link = 0; link < LINKS; ++link) {
      int q = base + link * TEAM;
      Quad<T> u = {}, v = {};
      if (q < quads) u = a[q], v = b[q];
      x += term<Sum, APART>(u.x, v.x);
      y += term<Sum, APART>(u.y, v.y);
      z += term<Sum, APART>(u.z, v.z);
      w += term<Sum, APART>(u.w, v.w);
    }
    total += (x + y) + (z + w);
  }
  return team_sum<TEAM>(total);
}

// The dot product of the rows at `place`, for the lanes that want it, four of them at a time.
template <class Sum, bool APART = false, class T>
DEVICE double dots(Rows<T> rows, Place place, bool wanted) {
  unsigned waiting = __ballot_sync(ALL_LANES, wanted);
  int turn = rank_among(waiting);
  double result = 0;
  for (; waiting; turn -= 32 / TEAM) {
    int served = __ffs(waiting) - 1;  // A team with nobody left to serve repeats the first.
#pragma unroll
    for (int team = 0; team < 32 / TEAM; ++team) {
      if (waiting && team == lane() / TEAM) served = __ffs(waiting) - 1;
      waiting &= waiting - 1;
    }
    const Quad<T>* a = rows.values + __shfl_sync(ALL_LANES, place.left, served) * rows.quads;
    const Quad<T>* b = rows.values + __shfl_sync(ALL_LANES, place.right, served) * rows.quads;
    double sum = team_dot<Sum, APART>(a, b, int(rows.quads));
    sum = __shfl_sync(ALL_LANES, sum, (turn * TEAM) & 31);
    if (turn >= 0) result = sum;  // For the last time in this lane's own turn.
  }
  return result;
}

// Drops the candidates under `threshold`, weighs the others and counts them for each warp.
// A Euclidean distance is negated, so that higher is better, and only the cosine is tried in float32.
template <Metric METRIC, class T>
DEVICE void score(Block left, Block right, Pair* pairs, i64 count, const Pair* slots, Rows<T> rows,
                  double threshold, float* weights, int* counts) {
  i64 i = thread_index();
  if (i - lane() >= count) return;
  bool live = i < count && pairs[i].left != DROPPED;
  Place place = {0, 0};
  double lengths = 1;
  if (live) {
    place = place_of(pairs[i], i, slots, left, right);
    lengths = sqrt(rows.squares[place.left] * rows.squares[place.right]);
  }
  double value, bar = threshold - TIE * (METRIC == COSINE ? 1 : METRIC == DOT ? lengths : -threshold);
  if constexpr (METRIC == EUCLIDEAN) value = -sqrt(dots<double, true>(rows, place, live));
  if constexpr (METRIC == DOT) value = dots<double>(rows, place, live);
  if constexpr (METRIC == COSINE) {
    value = dots<T>(rows, place, live) / lengths;
    if constexpr (sizeof(T) < sizeof(double)) {
      bool unsure = live && fabs(value - bar) <= MARGIN;
      double precise = dots<double>(rows, place, unsure);
      if (unsure) value = precise / lengths;
    }
  }
  bool edge = live && value >= bar;
  if (edge) weights[i] = METRIC == COSINE ? greatest(-1.0f, least(float(value), 1.0f)) : float(value);
  else if (live) pairs[i].left = DROPPED;
  unsigned edges = __ballot_sync(ALL_LANES, edge);
  if (lane() == 0) counts[warp_index()] = __popc(edges);
}

KERNEL cosine_float32(Block left, Block right, Pair* pairs, i64 count, const Pair* slots,
                      Rows<float> rows, double threshold, float* weights, int* counts) {
  score<COSINE>(left, right, pairs, count, slots, rows, threshold, weights, counts);
}

KERNEL cosine_float64(Block left, Block right, Pair* pairs, i64 count, const Pair* slots,
                      Rows<double> rows, double threshold, float* weights, int* counts) {
  score<COSINE>(left, right, pairs, count, slots, rows, threshold, weights, counts);
}

KERNEL euclidean_float32(Block left, Block right, Pair* pairs, i64 count, const Pair* slots,
                         Rows<float> rows, double threshold, float* weights, int* counts) {
  score<EUCLIDEAN>(left, right, pairs, count, slots, rows, threshold, weights, counts);
}

KERNEL euclidean_float64(Block left, Block right, Pair* pairs, i64 count, const Pair* slots,
                         Rows<double> rows, double threshold, float* weights, int* counts) {
  score<EUCLIDEAN>(left, right, pairs, count, slots, rows, threshold, weights, counts);
}

KERNEL dot_float32(Block left, Block right, Pair* pairs, i64 count, const Pair* slots,
                   Rows<float> rows, double threshold, float* weights, int* counts) {
  score<DOT>(left, right, pairs, count, slots, rows, threshold, weights, counts);
}

KERNEL dot_float64(Block left, Block right, Pair* pairs, i64 count, const Pair* slots,
                   Rows<double> rows, double threshold, float* weights, int* counts) {
  score<DOT>(left, right, pairs, count, slots, rows, threshold, weights, counts);
}

template <class Node>
struct Edges {
  Node* src;
  Node* dst;
  float* weight;
};

// Packs what is left of each warp's candidates at its place in `starts`.
template <class Node>
DEVICE void emit(Block left, Block right, const Pair* pairs, i64 count, const float* weights,
                 const int* starts, i64 directed, Edges<Node> edges) {
  i64 i = thread_index();
  bool live = i < count && pairs[i].left != DROPPED;
  int rank = rank_among(__ballot_sync(ALL_LANES, live));
  if (!live) return;
  int place = starts[warp_index()] + rank;
  i64 a = left.nodes[pairs[i].left], b = right.nodes[pairs[i].right];
  edges.src[place] = Node(directed ? a : least(a, b));
  edges.dst[place] = Node(directed ? b : greatest(a, b));
  edges.weight[place] = weights[i];
}

KERNEL emit_int32(Block left, Block right, const Pair* pairs, i64 count, const float* weights,
                  const int* starts, i64 directed, Edges<int> edges) {
  emit(left, right, pairs, count, weights, starts, directed, edges);
}

KERNEL emit_int64(Block left, Block right, const Pair* pairs, i64 count, const float* weights,
                  const int* starts, i64 directed, Edges<i64> edges) {
  emit(left, right, pairs, count, weights, starts, directed, edges);
}
