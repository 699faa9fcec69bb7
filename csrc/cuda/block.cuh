// Consecutive groups on the device, and pairs of their rows.
#pragma once
#include "ptx.cuh"

// A code is padded with zeros to whole chunks of 32 values. A piece is a quarter of a chunk.
struct alignas(8) Piece { int low, high; };

// Everything but `starts` is indexed by a row's position in the block.
struct Block {
  const i64* nodes;
  const int* starts;
  const int* cells;  // Null unless the groups have cells.
  const Piece* codes;
  const int* squares;  // Each code's squared length.
};

// Two groups, positions or slots. A candidate is dropped by setting `left` to DROPPED.
struct alignas(8) Pair { int left, right; };
constexpr int DROPPED = -1;

// Where a candidate's rows (or keys) are. If the whole table is on the device, `slots` is null
// and they are at its nodes; otherwise the host has fetched them to the given slots.
struct Place { i64 left, right; };

DEVICE Place place_of(Pair pair, i64 candidate, const Pair* slots, Block left, Block right) {
  if (slots) return {slots[candidate].left, slots[candidate].right};
  return {left.nodes[pair.left], right.nodes[pair.right]};
}

DEVICE int dot(Piece a, Piece b) { return dp4a(a.low, b.low, dp4a(a.high, b.high, 0)); }

// code . (a - b)
DEVICE int along(const Piece* code, const Piece* a, const Piece* b, int pieces) {
  int sum = 0;
#pragma unroll 4
  for (int p = 0; p < pieces; ++p) sum += dot(code[p], a[p]) - dot(code[p], b[p]);
  return sum;
}

// max(1, |a - b|^2)
DEVICE i64 separation(const Piece* a, const Piece* b, int pieces) {
  return greatest(1, along(a, a, b, pieces) - along(b, a, b, pieces));
}

KERNEL square_codes(const Piece* codes, i64 count, i64 pieces, int* squares) {
  i64 row = thread_index();
  if (row >= count) return;
  int sum = 0;
  for (int p = 0; p < pieces; ++p) sum += dot(codes[row * pieces + p], codes[row * pieces + p]);
  squares[row] = sum;
}
