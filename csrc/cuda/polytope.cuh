// Cross-polytope keys (see Polytopes). A block makes the keys of a tile of codes.
#pragma once
#include "tile.cuh"

constexpr int DIRECTIONS = 64;  // Of each digit. The host repeats the last one to make up so many.

// `numbers` has each direction's number among its digit's, and a key has so many `digits`.
TILE_KERNEL hash_codes(const Piece* codes, i64 count, i64 width, const Piece* directions, const int* numbers,
                       i64 rounds, i64 digits, unsigned* keys) {
  i64 top = i64(blockIdx.x) * TILE;
  int rows = int(least(i64(TILE), count - top)), size = int(rounds * digits) * DIRECTIONS;
  int round = 0, digit = 0;
  unsigned key[4] = {};
  auto visit = [&](int, Sums& sums, Terms tile_numbers) {
#pragma unroll
    for (int half = 0; half < TILE / DIRECTIONS; ++half) {
      int largest[4] = {};
#pragma unroll
      for (int part = 2 * half; part < 2 * half + 2; ++part) {
        int own[8];
        tile_numbers.load(own, part);
#pragma unroll
        for (int i = 0; i < 32; ++i) {
          int tagged = sums.at(part, i / 8, i % 8) * 128 + own[i % 8];
          largest[i / 8] = greatest(largest[i / 8], greatest(tagged, ~tagged));
        }
      }
      bool whole = ++digit == digits;
#pragma unroll
      for (int k = 0; k < 4; ++k) {
        key[k] = key[k] << 7 | (team_max<4>(largest[k]) & 127);
        if (whole && round < rounds && lane() % 4 == 0 && own_row(k) < rows) keys[(top + own_row(k)) * rounds + round] = key[k];
        if (whole) key[k] = 0;
      }
      if (whole) digit = 0, ++round;
    }
  };
  for_each_tile<ANY_WIDTH>(run_of(codes + top * width / 8, rows), run_of(directions, size), numbers, int(width), 0, size, visit);
}
