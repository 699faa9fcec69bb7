// Cross-polytope keys (see Polytopes). A warp makes one round's keys for a strip of codes.
#pragma once
#include "tile.cuh"

// `blocks` holds each block's number of directions in a byte, the first block lowest.
TILE_KERNEL hash_codes(const Piece* codes, i64 count, i64 pieces, const Piece* directions, i64 rounds,
                  i64 round_size, i64 blocks, unsigned* keys) {
  i64 round = warp_index() % rounds, top = warp_index() / rounds * STRIP_ROWS;
  if (top >= count) return;
  int rows = int(least(i64(STRIP_ROWS), count - top)), g = lane() / 4, t = lane() % 4;
  directions += round * round_size * pieces;
  unsigned key[8] = {};
#pragma unroll 1
  for (; blocks; blocks >>= 8) {
    int size = int(blocks & 255), largest[8] = {};
#pragma unroll 1
    for (int edge = 0; edge < size; edge += TILE_COLUMNS) {
      int sums[8][8] = {};
      multiply_runs(sums, codes + top * pieces, rows, directions + edge * pieces, size - edge,
                    int(pieces));
#pragma unroll
      for (int c = 0; c < 8; ++c) {
        int number = least(edge + 8 * t + c, size - 1);  // As the tile repeats the last direction.
#pragma unroll
        for (int k = 0; k < 8; ++k) {
          int tagged = sums[k][c] * 128 + number;
          largest[k] = greatest(largest[k], greatest(tagged, ~tagged));
        }
      }
    }
#pragma unroll
    for (int k = 0; k < 8; ++k) key[k] = key[k] << 7 | (team_max<4>(largest[k]) & 127);
    directions += size * pieces;
  }
#pragma unroll
  for (int k = 0; k < 8; ++k)
    if (t == 0 && 8 * k + g < rows) keys[(top + 8 * k + g) * rounds + round] = key[k];
}
