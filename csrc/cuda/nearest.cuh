// The nearest centroid of each code, the first if several tie. A block takes a tile of codes.
#pragma once
#include "tile.cuh"

// A centroid's term is minus its squared length.
TILE_KERNEL nearest_centroids(const Piece* codes, i64 count, i64 width, const Piece* centroids,
                              const int* terms, i64 cell_count, int* cells) {
  i64 top = i64(blockIdx.x) * TILE;
  int rows = int(least(i64(TILE), count - top)), size = int(cell_count);
  int closeness[4], nearest[4] = {};
#pragma unroll
  for (int k = 0; k < 4; ++k) closeness[k] = -(1 << 30);
  auto visit = [&](int edge, Sums& sums, Terms tile_terms) {
#pragma unroll
    for (int part = 0; part < 4; ++part) {
      int own[8];
      tile_terms.load(own, part);
#pragma unroll
      for (int i = 0; i < 32; ++i)
        if (int k = i % 4, c = i / 4, close = 2 * sums.at(part, k, c) + own[c]; close > closeness[k])
          closeness[k] = close, nearest[k] = edge + 32 * part + c;
    }
  };
  for_each_tile<ANY_WIDTH>(run_of(codes + top * width / 8, rows), run_of(centroids, size), terms, int(width), 0, size, visit);
#pragma unroll
  for (int k = 0; k < 4; ++k) {
    bool tied = closeness[k] == team_max<4>(closeness[k]);
    int cell = -team_max<4>(tied ? -nearest[k] - 8 * (lane() % 4) : -size);
    if (lane() % 4 == 0 && own_row(k) < rows) cells[top + own_row(k)] = cell;
  }
}
