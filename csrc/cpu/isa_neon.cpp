#include <arm_neon.h>

#include "kernels.hpp"

namespace graphbuild {
namespace {

typedef int32_t Int __attribute__((vector_size(16)));
typedef float Float __attribute__((vector_size(16)));
constexpr int ROWS = 5, VECTORS = 4;
constexpr bool UNSIGNED = false, HALVES = false;

inline Int dot(Int sum, Int columns, Int row) {
  return Int(vdotq_s32(int32x4_t(sum), int8x16_t(columns), int8x16_t(row)));
}
inline Int total(Int sum) { return sum; }
inline Int squared(Int bytes) { return dot(Int{}, bytes, bytes); }
inline uint32_t signs(Int lanes) { return vaddvq_s32(int32x4_t((lanes >> 31) & Int{1, 2, 4, 8})); }

inline float32x4_t sum4(const Float (&v)[4]) {
  return vpaddq_f32(vpaddq_f32(v[0], v[1]), vpaddq_f32(v[2], v[3]));
}

#include "code_kernels.hpp"
#include "key_kernels.hpp"
#include "block_kernels.hpp"
#include "type_kernels.hpp"
#include "row_kernels.hpp"

}  // namespace

const Kernels neon_kernels = kernels("neon");

}  // namespace graphbuild
