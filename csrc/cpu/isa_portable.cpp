// The compiler's own 16-byte vectors, which any little-endian processor can run.
#include "kernels.hpp"

namespace graphbuild {
namespace {

typedef int32_t Int __attribute__((vector_size(16)));
typedef uint32_t Unsigned __attribute__((vector_size(16)));
typedef int16_t Short __attribute__((vector_size(16)));
typedef uint16_t UnsignedShort __attribute__((vector_size(16)));
typedef float Float __attribute__((vector_size(16)));
constexpr int ROWS = 2, VECTORS = 4;
constexpr bool UNSIGNED = false, HALVES = true;

inline Int dot(Int sum, Int columns, Int row) {
  const auto low = [](Int bytes) { return Short(UnsignedShort(bytes) << 8) >> 8; };
  const auto high = [](Int bytes) { return Short(bytes) >> 8; };
  return Int(Short(sum) + low(columns) * low(row) + high(columns) * high(row));
}
inline Int total(Int sum) { return (Int(Unsigned(sum) << 16) >> 16) + (sum >> 16); }
inline Int squared(Int bytes) { return total(dot(Int{}, bytes, bytes)); }
inline uint32_t signs(Int lanes) {
  const Int bits = (lanes >> 31) & Int{1, 2, 4, 8};
  return bits[0] | bits[1] | bits[2] | bits[3];
}

inline Float sum4(const Float (&v)[4]) {
  const auto add = [](Float x) { return (x[0] + x[1]) + (x[2] + x[3]); };
  return Float{add(v[0]), add(v[1]), add(v[2]), add(v[3])};
}

#include "code_kernels.hpp"
#include "key_kernels.hpp"
#include "block_kernels.hpp"
#include "type_kernels.hpp"
#include "row_kernels.hpp"

}  // namespace

const Kernels portable_kernels = kernels("portable");

}  // namespace graphbuild
