// One core's peak, from loops that touch no memory: int8 products, then float32 products, a second.
// Compiled with -march=native by benchmarks/kernels.py, and never part of the package.
#include <chrono>
#include <cstdio>

#if defined(__AVX512VNNI__)
#include <immintrin.h>
typedef __m512i Int;
inline Int dot(Int sum, Int a) { return _mm512_dpbusd_epi32(sum, a, a); }
#elif defined(__AVX512BW__)
#include <immintrin.h>
typedef __m512i Int;
inline Int dot(Int sum, Int a) { return _mm512_add_epi16(sum, _mm512_maddubs_epi16(a, a)); }
#elif defined(__AVX2__)
#include <immintrin.h>
typedef __m256i Int;
inline Int dot(Int sum, Int a) { return _mm256_add_epi16(sum, _mm256_maddubs_epi16(a, a)); }
#else
#include <arm_neon.h>
typedef int32x4_t Int;
inline Int dot(Int sum, Int a) { return vdotq_s32(sum, int8x16_t(a), int8x16_t(a)); }
#endif
typedef float Float __attribute__((vector_size(sizeof(Int))));

#if defined(__aarch64__)
#define OPAQUE(value) asm volatile("" : "+w"(value))
#else
#define OPAQUE(value) asm volatile("" : "+v"(value))
#endif

template <class Vector, class Step>
double steps_per_second(Step step) {
  constexpr long SUMS = 12, TURNS = 50'000'000;
  Vector sums[SUMS] = {}, operand = {};
  const auto start = std::chrono::steady_clock::now();
  for (long turn = 0; turn < TURNS; ++turn)
#pragma GCC unroll 12
    for (int i = 0; i < SUMS; ++i) {
      OPAQUE(operand);
      sums[i] = step(sums[i], operand);
      OPAQUE(sums[i]);
    }
  return SUMS * TURNS / std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

int main() {
  const double integers = steps_per_second<Int>([](Int sum, Int a) { return dot(sum, a); });
  const double floats = steps_per_second<Float>([](Float sum, Float a) { return sum + a * a; });
  std::printf("%g %g\n", integers * sizeof(Int), floats * sizeof(Float) / 4);
}
