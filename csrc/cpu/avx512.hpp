// What the two AVX-512 instruction sets share. Include it inside their unnamed namespace.

typedef int32_t Int __attribute__((vector_size(64)));
typedef float Float __attribute__((vector_size(64)));
constexpr int ROWS = 8, VECTORS = 2;
constexpr bool UNSIGNED = true;

inline uint32_t signs(Int lanes) { return _mm512_movepi32_mask(__m512i(lanes)); }

inline __m128 sum4(const Float (&v)[4]) {
  const __m512 ab = _mm512_unpacklo_ps(v[0], v[1]) + _mm512_unpackhi_ps(v[0], v[1]);
  const __m512 cd = _mm512_unpacklo_ps(v[2], v[3]) + _mm512_unpackhi_ps(v[2], v[3]);
  const __m512 all = __m512(_mm512_unpacklo_pd(__m512d(ab), __m512d(cd))) +
                     __m512(_mm512_unpackhi_pd(__m512d(ab), __m512d(cd)));
  return (_mm512_extractf32x4_ps(all, 0) + _mm512_extractf32x4_ps(all, 1)) +
         (_mm512_extractf32x4_ps(all, 2) + _mm512_extractf32x4_ps(all, 3));
}
