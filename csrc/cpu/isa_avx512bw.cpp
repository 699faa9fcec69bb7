// AVX-512 without VNNI, as on Skylake: AVX2's 16-bit sums on vectors twice as wide.
#include <immintrin.h>

#include "kernels.hpp"

namespace graphbuild {
namespace {

#include "avx512.hpp"

constexpr bool HALVES = true;

inline Int dot(Int sum, Int columns, Int row) {
  Int products;
  asm("vpmaddubsw %3, %2, %1; vpaddw %1, %0, %0" : "+v"(sum), "=&v"(products) : "v"(columns), "v"(row));
  return sum;
}
inline Int total(Int sum) { return Int(_mm512_madd_epi16(__m512i(sum), _mm512_set1_epi16(1))); }
inline Int squared(Int bytes) { return total(Int(_mm512_maddubs_epi16(__m512i(bytes), __m512i(bytes)))); }

#include "code_kernels.hpp"
#include "key_kernels.hpp"
#include "block_kernels.hpp"
#include "type_kernels.hpp"
#include "row_kernels.hpp"

}  // namespace

const Kernels avx512bw_kernels = kernels("avx512bw");

}  // namespace graphbuild
