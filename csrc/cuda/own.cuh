// Ownership, a thread per candidate: drops the pairs that belong to other tiles, or to none.
#pragma once
#include "block.cuh"

KERNEL drop_loops(Block left, Block right, Candidates candidates) {
  i64 i = thread_index();
  if (!is_pending(candidates, i)) return;
  Pair pair = candidates.pairs[i];
  if (left.nodes[pair.left] == right.nodes[pair.right]) candidates.weights[i] = DROPPED;
}

KERNEL own_by_gap(Block left, Block right, Candidates candidates, i64 pieces, const Piece* centroids,
                  i64 low, i64 high) {
  i64 i = thread_index();
  if (!is_pending(candidates, i)) return;
  Pair pair = candidates.pairs[i];
  const Piece* a = centroids + left.cells[pair.left] * pieces;
  const Piece* b = centroids + right.cells[pair.right] * pieces;
  i64 gap = greatest(0, along(left.codes + pair.left * pieces, a, b, int(pieces)) -
                            along(right.codes + pair.right * pieces, a, b, int(pieces)));
  i64 unit = separation(a, b, int(pieces));
  if (gap * gap <= low * unit || gap * gap > high * unit) candidates.weights[i] = DROPPED;
}

KERNEL own_by_keys(Block left, Block right, Candidates candidates, const Pair* slots,
                   const unsigned* keys, i64 width, i64 words, i64 rounds) {
  i64 i = thread_index();
  if (!is_pending(candidates, i)) return;
  Place place = place_of(candidates.pairs[i], i, slots, left, right);
  const unsigned* a = keys + place.left * width;
  const unsigned* b = keys + place.right * width;
  for (i64 round = 0; round < rounds; ++round, a += words, b += words) {
    unsigned difference = 0;
    for (i64 w = 0; w < words; ++w) difference |= a[w] ^ b[w];
    if (!difference) {
      candidates.weights[i] = DROPPED;
      return;
    }
  }
}

// A row of `keys` has two words for `within` if that applies, and then two for `across`.
KERNEL own_by_labels(Block left, Block right, Candidates candidates, const Pair* slots, const u64* keys,
                     i64 within, i64 across) {
  i64 i = thread_index(), width = 2 * (within + across);
  if (!is_pending(candidates, i)) return;
  Place place = place_of(candidates.pairs[i], i, slots, left, right);
  const u64 *a = keys + place.left * width, *b = keys + place.right * width;
  auto equal = [&](i64 at) { return a[at] == b[at] && a[at + 1] == b[at + 1]; };
  if ((within && !equal(0)) || (across && equal(width - 2))) candidates.weights[i] = DROPPED;
}
