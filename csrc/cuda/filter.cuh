// From groups to candidates. A meeting is a left group against a right group; a strip is
// STRIP_ROWS left rows of a meeting; a tile is a strip's TILE_COLUMNS consecutive right rows.
#pragma once
#include "block.cuh"
#include "ptx.cuh"

constexpr int STRIP_ROWS = 64;
constexpr int TILE_COLUMNS = 32;  // So a group of 2,048 rows has 64 tiles, a bit of a u64 each.

// Left group groups[i] meets right groups firsts[i], firsts[i] + step, ..., and those meetings
// are numbered from starts[i].
struct Schedule {
  const int* groups;
  const int* firsts;
  const i64* starts;
  i64 count, step;
};

struct alignas(16) Strip {
  int left, right;  // The positions of its first rows.
  u64 tiles;        // Which tiles' masks were written; the others are empty.
};

// Whether every pair of the two groups has a squared gap above `reach` (see CellRule).
DEVICE bool out_of_reach(Block left, Block right, int pieces, Pair groups, const Piece* centroids,
                         i64 reach) {
  int left_begin = left.starts[groups.left], left_end = left.starts[groups.left + 1];
  int right_begin = right.starts[groups.right], right_end = right.starts[groups.right + 1];
  const Piece* a = centroids + i64(left.cells[left_begin]) * pieces;
  const Piece* b = centroids + i64(right.cells[right_begin]) * pieces;
  int toward_b = -(1 << 30), toward_a = -(1 << 30);
  for (int p = left_begin + lane(); p < left_end; p += 32)
    toward_b = greatest(toward_b, along(left.codes + i64(p) * pieces, b, a, pieces));
  for (int p = right_begin + lane(); p < right_end; p += 32)
    toward_a = greatest(toward_a, along(right.codes + i64(p) * pieces, a, b, pieces));
  i64 gap = -i64(team_max(toward_b)) - team_max(toward_a);
  return gap > 0 && gap * gap > reach * separation(a, b, pieces);
}

// A warp per meeting: names its groups and counts its strips, none if the cell bound excludes it.
KERNEL meet(Block left, Block right, i64 pieces, Schedule schedule, i64 first, i64 count,
            const Piece* centroids, i64 reach, Pair* meetings, int* strips) {
  i64 meeting = warp_index();
  if (meeting >= count) return;
  int i = range_of(schedule.starts, int(schedule.count), first + meeting);
  i64 turn = first + meeting - schedule.starts[i];
  Pair groups = {schedule.groups[i], int(schedule.firsts[i] + turn * schedule.step)};
  int rows = left.starts[groups.left + 1] - left.starts[groups.left];
  if (centroids && out_of_reach(left, right, int(pieces), groups, centroids, reach)) rows = 0;
  if (lane() == 0) {
    meetings[meeting] = groups;
    strips[meeting] = (rows + STRIP_ROWS - 1) / STRIP_ROWS;
  }
}

// Adds one chunk's dot products of 16 left rows with 8 right rows. Lane 4g + t gives piece t of
// left rows g (`upper`) and g + 8 (`lower`) and of right row g, and gets those left rows' products
// with right rows 2t and 2t + 1. The hardware numbers a chunk's values in another order, but in
// the same one on both sides.
DEVICE void multiply(int* upper_sums, int* lower_sums, Piece upper, Piece lower, Piece right) {
#if __CUDA_ARCH__ >= 800
  mma_m16n8k32(upper_sums[0], upper_sums[1], lower_sums[0], lower_sums[1], upper.low, lower.low,
               upper.high, lower.high, right.low, right.high);
#else
  mma_m8n8k16(upper_sums[0], upper_sums[1], upper.low, right.low);
  mma_m8n8k16(lower_sums[0], lower_sums[1], lower.low, right.low);
  mma_m8n8k16(upper_sums[0], upper_sums[1], upper.high, right.high);
  mma_m8n8k16(lower_sums[0], lower_sums[1], lower.high, right.high);
#endif
}

// Adds a tile's dot products to sums[k][c], which in lane 4g + t is left row 8k + g with right row
// 8t + c. Rows past the end repeat the last one.
DEVICE void multiply_tile(int (&sums)[8][8], const Piece* left, int rows, const Piece* right,
                          int columns, int pieces) {
  int g = lane() / 4, t = lane() % 4;
#pragma unroll 1
  for (int chunk = 0; chunk < pieces; chunk += 4) {
    Piece a[8], b[4];
#pragma unroll
    for (int k = 0; k < 8; ++k) a[k] = left[least(8 * k + g, rows - 1) * pieces + chunk + t];
#pragma unroll
    for (int j = 0; j < 4; ++j)
      b[j] = right[least(8 * (g / 2) + 2 * j + g % 2, columns - 1) * pieces + chunk + t];
#pragma unroll
    for (int k = 0; k < 8; k += 2) {
      if (8 * k >= rows) continue;
#pragma unroll
      for (int j = 0; j < 4; ++j)
        multiply(&sums[k][2 * j], &sums[k + 1][2 * j], a[k], a[k + 1], b[j]);
    }
  }
}

DEVICE unsigned low_bits(int count) { return (1u << least(greatest(count, 0), 8)) - 1; }

// A warp per strip: counts the pairs whose codes are near, and writes their bits to
// masks[strip][tile][row], 32 bits each, with room for `stride` tiles a strip.
KERNEL filter(Block left, Block right, i64 pieces, const Pair* meetings, const int* strip_starts,
              i64 meeting_count, i64 first, i64 count, i64 limit, i64 directed, i64 stride,
              unsigned char* masks, Strip* strips, int* counts) {
  i64 strip = warp_index();
  if (strip >= count) return;
  int meeting = range_of(strip_starts, int(meeting_count), int(first + strip));
  Pair groups = meetings[meeting];
  int top = (int(first + strip) - strip_starts[meeting]) * STRIP_ROWS;
  int left_begin = left.starts[groups.left] + top, right_begin = right.starts[groups.right];
  int rows = least(STRIP_ROWS, left.starts[groups.left + 1] - left_begin);
  int columns = right.starts[groups.right + 1] - right_begin;
  bool triangle = !directed && left.nodes[left_begin - top] == right.nodes[right_begin];
  int g = lane() / 4, t = lane() % 4;

  // |a - b|^2 <= limit implies a.b - floor(|b|^2 / 2) >= ceil((|a|^2 - limit) / 2), the row's bar.
  int bars[8];
#pragma unroll
  for (int k = 0; k < 8; ++k)
    bars[k] = 8 * k + g < rows ? (left.squares[left_begin + 8 * k + g] - int(limit) + 1) >> 1
                               : 0x7fffffff;

  u64 written = 0;
  int found = 0;
  for (int edge = triangle ? top : 0; edge < columns; edge += TILE_COLUMNS) {
    int sums[8][8], column = edge + 8 * t;
#pragma unroll
    for (int c = 0; c < 8; ++c) {
      int half = right.squares[right_begin + least(column + c, columns - 1)] >> 1;
#pragma unroll
      for (int k = 0; k < 8; ++k) sums[k][c] = -half;
    }
    multiply_tile(sums, left.codes + left_begin * pieces, rows,
                  right.codes + (right_begin + edge) * pieces, columns - edge, int(pieces));

    bool near = false;
#pragma unroll
    for (int k = 0; k < 8; ++k) {
#pragma unroll
      for (int c = 0; c < 8; ++c) near |= sums[k][c] >= bars[k];
    }
    if (!__any_sync(ALL_LANES, near)) continue;

    int tile = edge / TILE_COLUMNS;
    written |= u64(1) << tile;
    unsigned char* mask = masks + (strip * stride + tile) * STRIP_ROWS * 4;
#pragma unroll
    for (int k = 0; k < 8; ++k) {
      unsigned bits = 0;
#pragma unroll
      for (int c = 0; c < 8; ++c) bits |= unsigned(sums[k][c] >= bars[k]) << c;
      bits &= low_bits(columns - column);
      if (triangle) bits &= ~low_bits(top + 8 * k + g + 1 - column);
      mask[32 * k + lane()] = bits;  // Byte t of row 8k + g.
      found += __popc(bits);
    }
  }
  found = team_sum(found);
  if (lane() == 0) {
    strips[strip] = {left_begin, right_begin, written};
    counts[strip] = found;
  }
}

// A warp per strip, a lane per row: lists the candidates numbered `first` to `first + count`.
// They go row by row, so that edges come in long ascending runs.
KERNEL expand(const unsigned* masks, i64 stride, const Strip* strips, const int* starts,
              i64 strip_count, i64 first, i64 count, Pair* pairs) {
  i64 index = warp_index();
  if (index >= strip_count) return;
  int next = starts[index] - int(first), end = starts[index + 1] - int(first);
  if (greatest(next, 0) >= least(end, int(count))) return;
  Strip strip = strips[index];
  for (int row = lane(); row < STRIP_ROWS; row += 32) {
    const unsigned* words = masks + index * stride * STRIP_ROWS + row;
    int found = 0;
    for (u64 tiles = strip.tiles; tiles; tiles &= tiles - 1)
      found += __popc(words[(__ffsll(tiles) - 1) * STRIP_ROWS]);
    int place = take_places(found, next);
    if (place + found <= 0) continue;
    for (u64 tiles = strip.tiles; tiles && place < count; tiles &= tiles - 1) {
      int tile = __ffsll(tiles) - 1;
      for (unsigned bits = words[tile * STRIP_ROWS]; bits; bits &= bits - 1, ++place)
        if (place >= 0 && place < count)
          pairs[place] = {strip.left + row, strip.right + tile * TILE_COLUMNS + __ffs(bits) - 1};
    }
  }
}
