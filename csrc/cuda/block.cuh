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
  const int* terms;  // Minus half of each code's squared length, rounded towards zero.
};

// Two groups, positions or slots.
struct alignas(8) Pair { int left, right; };

// A candidate's weight is PENDING until it is scored, and DROPPED once it is known to be no edge.
// Both are the bits of a NaN, which no score is.
constexpr int PENDING = -1, DROPPED = -2;

struct Candidates {
  Pair* pairs;   // Positions in the left and right blocks.
  int* weights;  // The bits of a float32.
  i64 count;
};

DEVICE bool is_pending(Candidates all, i64 i) { return i < all.count && all.weights[i] == PENDING; }
DEVICE bool is_kept(Candidates all, i64 i) { return i < all.count && all.weights[i] != DROPPED; }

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

// A thread per piece: copies the codes of some nodes from the table of all codes.
KERNEL gather_codes(const Piece* table, const i64* nodes, i64 count, i64 pieces, Piece* codes) {
  i64 i = thread_index();
  if (i < count * pieces) codes[i] = table[nodes[i / pieces] * pieces + i % pieces];
}

KERNEL shift_nodes(const i64* rows, i64 count, i64 first, i64* nodes) {
  if (i64 i = thread_index(); i < count) nodes[i] = first + rows[i];
}

// Each code's term: minus its squared length over `divisor`.
KERNEL square_codes(const Piece* codes, i64 count, i64 pieces, i64 divisor, int* terms) {
  i64 row = thread_index();
  if (row >= count) return;
  int sum = 0;
  for (int p = 0; p < pieces; ++p) sum += dot(codes[row * pieces + p], codes[row * pieces + p]);
  terms[row] = -(sum / int(divisor));
}
