#include <immintrin.h>

#include "kernels.hpp"

namespace graphbuild {
namespace {

typedef int32_t Int __attribute__((vector_size(32)));
typedef float Float __attribute__((vector_size(32)));
constexpr int ROWS = 6, VECTORS = 2;
constexpr bool UNSIGNED = true, HALVES = true;

// Summing in 16 bits takes two instructions for 32 products, where 32 bits would take three.
// As intrinsics the compiler would pull the two apart, and the tile would spill registers.
inline Int dot(Int sum, Int columns, Int row) {
  Int products;
  asm("vpmaddubsw %3, %2, %1; vpaddw %1, %0, %0" : "+x"(sum), "=&x"(products) : "x"(columns), "x"(row));
  return sum;
}
inline Int total(Int sum) { return Int(_mm256_madd_epi16(__m256i(sum), _mm256_set1_epi16(1))); }
inline Int squared(Int bytes) { return total(Int(_mm256_maddubs_epi16(__m256i(bytes), __m256i(bytes)))); }
inline uint32_t signs(Int lanes) { return _mm256_movemask_ps(__m256(lanes)); }

inline __m128 sum4(const Float (&v)[4]) {
  const auto fold = [](__m256 x) { return _mm256_castps256_ps128(x) + _mm256_extractf128_ps(x, 1); };
  const __m256 ab = _mm256_unpacklo_ps(v[0], v[1]) + _mm256_unpackhi_ps(v[0], v[1]);
  const __m256 cd = _mm256_unpacklo_ps(v[2], v[3]) + _mm256_unpackhi_ps(v[2], v[3]);
  return fold(_mm256_shuffle_ps(ab, cd, 0x44) + _mm256_shuffle_ps(ab, cd, 0xEE));
}

#include "code_kernels.hpp"
#include "key_kernels.hpp"
#include "block_kernels.hpp"
#include "type_kernels.hpp"
#include "row_kernels.hpp"

}  // namespace

const Kernels avx2_kernels = kernels("avx2");

}  // namespace graphbuild
