// The nearest centroid of each code, the first if several tie. A warp takes a strip of codes.
#pragma once
#include "tile.cuh"

TILE_KERNEL nearest_centroids(const Piece* codes, i64 count, i64 pieces, const Piece* centroids,
                         const int* squares, i64 cell_count, int* cells) {
  i64 top = warp_index() * STRIP_ROWS;
  if (top >= count) return;
  int rows = int(least(i64(STRIP_ROWS), count - top)), size = int(cell_count);
  int closeness[8], nearest[8] = {};
#pragma unroll
  for (int k = 0; k < 8; ++k) closeness[k] = -(1 << 30);
#pragma unroll 1
  for (int edge = 0; edge < size; edge += TILE_COLUMNS) {
    int sums[8][8] = {};
    multiply_runs(sums, codes + top * pieces, rows, centroids + edge * pieces, size - edge,
                  int(pieces));
#pragma unroll
    for (int c = 0; c < 8; ++c) {
      int cell = least(edge + 8 * (lane() % 4) + c, size - 1), square = squares[cell];
#pragma unroll
      for (int k = 0; k < 8; ++k)
        if (int close = 2 * sums[k][c] - square; close > closeness[k])
          closeness[k] = close, nearest[k] = cell;
    }
  }
#pragma unroll
  for (int k = 0; k < 8; ++k) {
    bool tied = closeness[k] == team_max<4>(closeness[k]);
    int cell = -team_max<4>(tied ? -nearest[k] : -size);
    if (lane() % 4 == 0 && left_row(k) < rows) cells[top + left_row(k)] = cell;
  }
}
