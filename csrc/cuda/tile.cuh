// The products of STRIP_ROWS left codes with TILE_COLUMNS right codes, on the tensor cores.
// In lane 4g + t, sums[k][c] belongs to left row 8k + g and right row 8t + c.
#pragma once
#include "block.cuh"

constexpr int STRIP_ROWS = 64;
constexpr int TILE_COLUMNS = 32;

// The rows that this lane loads: eight left ones, and four right ones.
DEVICE int left_row(int k) { return 8 * k + lane() / 4; }
DEVICE int right_row(int j) { return lane() / 8 * 8 + 2 * j + lane() / 4 % 2; }

// Adds one chunk's products. Lane 4g + t gives piece t of the rows that it loads. The hardware
// numbers a chunk's values in another order, but in the same one on both sides.
DEVICE void multiply(int (&sums)[8][8], const Piece (&a)[8], const Piece (&b)[4]) {
#pragma unroll
  for (int j = 0; j < 4; ++j) {
#pragma unroll
    for (int k = 0; k < 8; k += 2) {
      int *upper = &sums[k][2 * j], *lower = &sums[k + 1][2 * j];
#if __CUDA_ARCH__ >= 800
      mma_m16n8k32(upper[0], upper[1], lower[0], lower[1], a[k].low, a[k + 1].low, a[k].high,
                   a[k + 1].high, b[j].low, b[j].high);
#else
      mma_m8n8k16(upper[0], upper[1], a[k].low, b[j].low);
      mma_m8n8k16(lower[0], lower[1], a[k + 1].low, b[j].low);
      mma_m8n8k16(upper[0], upper[1], a[k].high, b[j].high);
      mma_m8n8k16(lower[0], lower[1], a[k + 1].high, b[j].high);
#endif
    }
  }
}

// Adds the products of whole codes of any width, given where the rows that this lane loads are.
DEVICE void multiply_codes(int (&sums)[8][8], const Piece* left, const int (&rows)[8],
                           const Piece* right, const int (&columns)[4], int pieces) {
#pragma unroll 1
  for (int piece = lane() % 4; piece < pieces; piece += 4) {
    Piece a[8], b[4];
#pragma unroll
    for (int k = 0; k < 8; ++k) a[k] = left[i64(rows[k]) * pieces + piece];
#pragma unroll
    for (int j = 0; j < 4; ++j) b[j] = right[i64(columns[j]) * pieces + piece];
    multiply(sums, a, b);
  }
}

// The same for consecutive codes. Rows past the end repeat the last one.
DEVICE void multiply_runs(int (&sums)[8][8], const Piece* left, int row_count, const Piece* right,
                          int column_count, int pieces) {
  int rows[8], columns[4];
#pragma unroll
  for (int k = 0; k < 8; ++k) rows[k] = least(left_row(k), row_count - 1);
#pragma unroll
  for (int j = 0; j < 4; ++j) columns[j] = least(right_row(j), column_count - 1);
  multiply_codes(sums, left, rows, right, columns, pieces);
}
