#ifndef SIMDE_ENABLE_NATIVE_ALIASES  // The tests run this file through SIMDe on other processors.
#include <immintrin.h>
#endif

#include "kernels.hpp"

namespace graphbuild {
namespace {

#include "avx512.hpp"

constexpr bool HALVES = false;

inline Int dot(Int sum, Int columns, Int row) {
  return Int(_mm512_dpbusd_epi32(__m512i(sum), __m512i(columns), __m512i(row)));
}
inline Int total(Int sum) { return sum; }
inline Int squared(Int bytes) { return dot(Int{}, bytes, bytes); }

#include "code_kernels.hpp"
#include "key_kernels.hpp"
#include "block_kernels.hpp"
#include "type_kernels.hpp"
#include "row_kernels.hpp"

}  // namespace

const Kernels avx512_kernels = kernels("avx512vnni");

}  // namespace graphbuild
