#include <vector>

#include "kernels.hpp"

#if defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

namespace graphbuild {

const Kernels* const* available_kernels() {
  static const std::vector<const Kernels*> found = [] {
    std::vector<const Kernels*> all;
#if defined(__x86_64__)
    const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                      __builtin_cpu_supports("bmi");
    const bool avx512 = avx2 && __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
                        __builtin_cpu_supports("avx512vl");
    if (avx512 && __builtin_cpu_supports("avx512vnni")) all.push_back(&avx512_kernels);
    if (avx512) all.push_back(&avx512bw_kernels);
    if (avx2) all.push_back(&avx2_kernels);
#elif defined(__aarch64__) && defined(__linux__)
    if (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) all.push_back(&neon_kernels);
#elif defined(__aarch64__) && defined(__APPLE__)
    all.push_back(&neon_kernels);
#endif
    all.push_back(&portable_kernels);
    all.push_back(nullptr);
    return all;
  }();
  return found.data();
}

}  // namespace graphbuild
