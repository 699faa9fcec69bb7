// Dot products of full rows: a few at a time by teams of lanes, or a block of 32 x 32 at once.
// With APART they sum the squares of the rows' differences in place of their products.
#pragma once
#include "block.cuh"
#include "rows.cuh"

constexpr int TEAM = 8;
constexpr int CHAIN = 8;

// In float32 either way rounds a product about CHAIN + 2 times, whatever the dimension. The
// products' magnitudes add up to at most |a| |b|, so a cosine errs by under 7e-7 (docs/gpu.md).
// Farther than this from a threshold, it decides as float64 does.
constexpr double MARGIN = 1e-6;

template <class Sum, bool APART>
DEVICE Sum term(Sum a, Sum b) { return APART ? (a - b) * (a - b) : a * b; }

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
      if (q < quads) u = load(a + q), v = load(b + q);
      x += term<Sum, APART>(u.x, v.x);
      y += term<Sum, APART>(u.y, v.y);
      z += term<Sum, APART>(u.z, v.z);
      w += term<Sum, APART>(u.w, v.w);
    }
    total += (x + y) + (z + w);
  }
  return team_sum<TEAM>(total);
}

// The rows of each side of a pair. They are one table, except in a search of a kept index.
template <class T>
struct Sides {
  Rows<T> left, right;
};

// The dot product of the rows at `place`, for the lanes that want it, four of them at a time.
template <class Sum, bool APART = false, class T>
DEVICE double dots(Sides<T> rows, Place place, bool wanted) {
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
    const Quad<T>* a = rows.left.values + __shfl_sync(ALL_LANES, place.left, served) * rows.left.quads;
    const Quad<T>* b = rows.right.values + __shfl_sync(ALL_LANES, place.right, served) * rows.left.quads;
    double sum = team_dot<Sum, APART>(a, b, int(rows.left.quads));
    sum = __shfl_sync(ALL_LANES, sum, (turn * TEAM) & 31);
    if (turn >= 0) result = sum;  // For the last time in this lane's own turn.
  }
  return result;
}

// Lane r names left row r and right row r. In lane 4g + t, sums[k][c] gets the product of left row
// 8k + g with right row 8t + c. The lanes that share a row load it together, so it is read once.
template <class Sum, bool APART, class T>
DEVICE void block_dots(Sum (&sums)[4][8], const Quad<T>* left, const Quad<T>* right, Place place, i64 quads) {
  const Quad<T>*a[4], *b[8];
#pragma unroll
  for (int k = 0; k < 4; ++k) a[k] = left + __shfl_sync(ALL_LANES, place.left, 8 * k + lane() / 4) * quads;
#pragma unroll
  for (int c = 0; c < 8; ++c) b[c] = right + __shfl_sync(ALL_LANES, place.right, 8 * (lane() % 4) + c) * quads;

  // In float32 a short chain is moved to `sums`, and what that rounds away starts the next chain.
  constexpr bool CHAINED = sizeof(Sum) < sizeof(double);
  Sum chains[4][8] = {};
#pragma unroll
  for (int i = 0; i < 32; ++i) sums[i / 8][i % 8] = 0;
#pragma unroll 1
  for (int q = 0; q < int(quads); ++q) {
    Quad<T> u[4];
#pragma unroll
    for (int k = 0; k < 4; ++k) u[k] = load(a[k] + q);
#pragma unroll
    for (int c = 0; c < 8; ++c) {
      Quad<T> v = load(b[c] + q);
#pragma unroll
      for (int k = 0; k < 4; ++k) {
        Sum& sum = CHAINED ? chains[k][c] : sums[k][c];
        sum += term<Sum, APART>(u[k].x, v.x), sum += term<Sum, APART>(u[k].y, v.y);
        sum += term<Sum, APART>(u[k].z, v.z), sum += term<Sum, APART>(u[k].w, v.w);
      }
    }
    if ((q + 1) % (CHAIN / 4) && q + 1 < quads) continue;
#pragma unroll
    for (int i = 0; i < 32 * CHAINED; ++i) {
      Sum &sum = sums[i / 8][i % 8], &chain = chains[i / 8][i % 8], before = sum;
      sum += chain, chain -= sum - before;
    }
  }
}
