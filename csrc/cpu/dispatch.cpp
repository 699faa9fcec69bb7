#include <vector>

#include "kernels.hpp"

#if defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

#ifdef GRAPHBUILD_AMX
#include <cpuid.h>
#include <sys/syscall.h>
#include <unistd.h>
#endif

namespace graphbuild {

#ifdef GRAPHBUILD_AMX
// Linux lets a process use the matrix unit once it has asked, and refuses where it cannot.
static bool may_use_amx() {
  constexpr int REQUEST_PERMISSION = 0x1023, TILE_DATA = 18, INT8 = 1 << 25;
  unsigned a, b, c, features;
  return __get_cpuid_count(7, 0, &a, &b, &c, &features) && features & INT8 &&
         syscall(SYS_arch_prctl, REQUEST_PERMISSION, TILE_DATA) == 0;
}
#endif

const Kernels* const* available_kernels() {
  static const std::vector<const Kernels*> found = [] {
    std::vector<const Kernels*> all;
#if defined(__x86_64__)
    const bool avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
                      __builtin_cpu_supports("bmi");
    const bool avx512 = avx2 && __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
                        __builtin_cpu_supports("avx512vl");
    const bool vnni = avx512 && __builtin_cpu_supports("avx512vnni");
#ifdef GRAPHBUILD_AMX
    static Kernels amx = avx512_kernels;
    amx.name = "amx", amx.filter = amx_filter;
    if (vnni && may_use_amx()) all.push_back(&amx);
#endif
    if (vnni) all.push_back(&avx512_kernels);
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
