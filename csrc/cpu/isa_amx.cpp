// The filter on Intel's matrix unit. It reads the panels of the AVX-512 kernels, and finds their hits.
#include <immintrin.h>

#include "kernels.hpp"

namespace graphbuild {
namespace {

constexpr int SIDE = 32;   // Rows and columns of a block of sums: four tiles.
constexpr int DEPTH = 64;   // Values of a code in one tile.
constexpr int WIDEST = 2048;
constexpr int TOGETHER = 8;  // Rows that share their first one's `end`, as in the AVX-512 filter.

struct alignas(64) Shapes {
  uint8_t palette = 1, unused[15] = {};
  uint16_t bytes[16] = {64, 64, 64, 64, 64, 64, 64, 64};
  uint8_t rows[16] = {16, 16, 16, 16, 16, 16, 16, 16};
};
constexpr Shapes SHAPES;

using Codes = int8_t[SIDE][DEPTH];
using Sums = int32_t[SIDE][SIDE];

// The last tile ends where a code ends, so it overlaps the one before; those values are zeroed.
inline int offset_of(int step, int width) { return (step + 1) * DEPTH < width ? step * DEPTH : width - DEPTH; }

inline void multiply(const Codes* codes, const int8_t* panel, int width, bool both_halves, Sums& sums) {
  _tile_zero(0); _tile_zero(1); _tile_zero(2); _tile_zero(3);
  for (int step = 0; step * DEPTH < width; ++step) {
    const int8_t* columns = panel + offset_of(step, width) * SIDE;
    _tile_loadd(4, codes[step][0], DEPTH);
    _tile_loadd(6, columns, 4 * SIDE);
    _tile_dpbsud(0, 4, 6);
    _tile_loadd(7, columns + 64, 4 * SIDE);
    _tile_dpbsud(1, 4, 7);
    if (!both_halves) continue;
    _tile_loadd(5, codes[step][16], DEPTH);
    _tile_dpbsud(2, 5, 6);
    _tile_dpbsud(3, 5, 7);
  }
  _tile_stored(0, &sums[0][0], 4 * SIDE);
  _tile_stored(1, &sums[0][16], 4 * SIDE);
  if (!both_halves) return;
  _tile_stored(2, &sums[16][0], 4 * SIDE);
  _tile_stored(3, &sums[16][16], 4 * SIDE);
}

struct Corner {
  int first, rows, column;
};

inline Hit* find_hits(const Sums& sums, Corner block, const int32_t* bars, const int32_t* biases, Hit* next) {
  const __m512i low = _mm512_loadu_si512(biases + block.column), high = _mm512_loadu_si512(biases + block.column + 16);
  for (int eight = 0; eight < block.rows; eight += TOGETHER)
#pragma GCC unroll 8
    for (int r = eight; r < eight + TOGETHER; ++r) {
      const __m512i bar = _mm512_set1_epi32(bars[r]);
      const uint32_t mask = _mm512_kunpackw(_mm512_cmple_epi32_mask(_mm512_add_epi32(bar, high), _mm512_load_si512(sums[r] + 16)),
                                            _mm512_cmple_epi32_mask(_mm512_add_epi32(bar, low), _mm512_load_si512(sums[r])));
      const uint64_t hit = uint64_t(mask) << 32 | uint32_t(block.first + r + (block.column << 16));
      __builtin_memcpy(next, &hit, sizeof hit);
      next += mask != 0;
    }
  return next;
}

}  // namespace

size_t amx_filter(const FilterRow* rows, int n, const int8_t* panels, const int32_t* biases, int width, Hit* hits) {
  if (width < DEPTH || width > WIDEST || n <= TOGETHER) return avx512_kernels.filter(rows, n, panels, biases, width, hits);
  alignas(64) Codes codes[WIDEST / DEPTH];
  alignas(64) Sums sums[2];
  int32_t bars[SIDE];
  Hit* next = hits;
  _tile_loadconfig(&SHAPES);
  for (int first = 0; first < n; first += SIDE) {
    for (int r = 0; r < SIDE; ++r) {
      const FilterRow& row = rows[first + r < n ? first + r : first];
      bars[r] = (first + r < n ? row.bias : FAR) - row.start;
      for (int step = 0; step * DEPTH < width; ++step) {
        const int offset = offset_of(step, width);
        _mm512_store_si512(codes[step][r], _mm512_maskz_loadu_epi8(~0ull << (step * DEPTH - offset), row.code + offset));
      }
    }
    asm volatile("" : : "r"(codes), "r"(sums) : "memory");  // GCC does not know what tiles read and write.
    // One block's sums are searched while the next one's are made.
    Corner block{first, n - first < SIDE ? (n - first + TOGETHER - 1) / TOGETHER * TOGETHER : SIDE, 0}, before{};
    int turn = 0;
    for (block.column = rows[first].begin / SIDE * SIDE; block.column < rows[first].end; block.column += SIDE) {
      while (rows[first + block.rows - TOGETHER].end <= block.column) block.rows -= TOGETHER;
      multiply(codes, panels + size_t(block.column) * width, width, block.rows > 16, sums[turn]);
      asm volatile("" : : : "memory");
      next = find_hits(sums[turn ^= 1], before, bars, biases, next), before = block;
    }
    next = find_hits(sums[turn ^ 1], before, bars, biases, next);
  }
  _tile_release();
  return next - hits;
}

}  // namespace graphbuild
