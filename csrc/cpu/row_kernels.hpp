// The floating-point kernels. An instruction set gives `Float`, a vector of float32, and `sum4`,
// which adds up four of them by halves. Include it after code_kernels.hpp, in the same namespace.

typedef double Double __attribute__((vector_size(sizeof(Float))));
constexpr int DOUBLES = LANES / 2;
constexpr int CHAIN = 16;  // Partial sums are set aside this often, which bounds their error.

inline Double widen(const double* from) { return load<Double>(from); }
inline Double widen(const float* from) {
  Double wide;
  for (int lane = 0; lane < DOUBLES; ++lane) wide[lane] = from[lane];
  return wide;
}

inline double sum(Double lanes) {
  double total = 0;
  for (int lane = 0; lane < DOUBLES; ++lane) total += lanes[lane];
  return total;
}

template <class T>
double dot_product(const T* a, const T* b, int dim) {
  Double sums[4] = {};
  int at = 0;
  for (; at + 4 * DOUBLES <= dim; at += 4 * DOUBLES)
    for (int v = 0; v < 4; ++v) sums[v] += widen(a + at + v * DOUBLES) * widen(b + at + v * DOUBLES);
  double total = sum((sums[0] + sums[1]) + (sums[2] + sums[3]));
  for (; at < dim; ++at) total += double(a[at]) * b[at];
  return total;
}

// Whether a product of two such squares is safe in float64. Those of float32 rows always are.
inline bool ordinary(double square) { return square > 1e-140 && square < 1e140; }

template <class T>
int exponent_of(const T* row, int dim) {
  double largest = 0;
  for (int at = 0; at < dim; ++at) largest = __builtin_fmax(largest, __builtin_fabs(row[at]));
  int exponent;
  __builtin_frexp(largest, &exponent);
  return exponent;
}

template <class T>
double cosine_of(const T* a, const T* b, int dim) {
  double ab = dot_product(a, b, dim), aa = dot_product(a, a, dim), bb = dot_product(b, b, dim);
  if (!ordinary(aa) || !ordinary(bb)) {
    const int shift_a = -exponent_of(a, dim), shift_b = -exponent_of(b, dim);
    ab = aa = bb = 0;
    for (int at = 0; at < dim; ++at) {
      const double x = __builtin_ldexp(a[at], shift_a), y = __builtin_ldexp(b[at], shift_b);
      ab += x * y, aa += x * x, bb += y * y;
    }
  }
  const double cosine = ab / __builtin_sqrt(aa * bb);
  return cosine > 1 ? 1 : cosine < -1 ? -1 : cosine;
}

template <class T>
void unit_of(const T* row, int dim, float* out) {
  double square = dot_product(row, row, dim);
  if (ordinary(square)) {
    const double scale = 1 / __builtin_sqrt(square);
    for (int at = 0; at < dim; ++at) out[at] = float(row[at] * scale);
    return;
  }
  const int shift = -exponent_of(row, dim);
  const auto scaled = [&](int at) { return __builtin_ldexp(row[at], shift); };
  square = 0;
  for (int at = 0; at < dim; ++at) square += scaled(at) * scaled(at);
  for (int at = 0; at < dim; ++at) out[at] = square ? float(scaled(at) / __builtin_sqrt(square)) : 0;
}

double cosine(const void* a, const void* b, int dim, int item_bytes) {
  if (item_bytes == 4) return cosine_of((const float*)a, (const float*)b, dim);
  return cosine_of((const double*)a, (const double*)b, dim);
}

void unit(const void* row, int dim, int item_bytes, float* out) {
  item_bytes == 4 ? unit_of((const float*)row, dim, out) : unit_of((const double*)row, dim, out);
}

// Differences, not products: the error then shrinks as the cosine nears 1, where edges are.
void weigh(const float* a, const float* const* columns, const uint16_t* picked, int n, int dim,
           float* weights) {
  for (int first = 0; first < n; first += 4) {
    const float* b[4];
    for (int c = 0; c < 4; ++c) b[c] = columns[picked[first + c < n ? first + c : first]];
    Float totals[4] = {};
    for (int chain = 0; chain < dim; chain += CHAIN * LANES) {
      Float sums[4] = {};
      const int end = chain + CHAIN * LANES < dim ? chain + CHAIN * LANES : dim;
      for (int64_t at = chain; at < end; at += LANES) {
        const Float row = load<Float>(a + at);
        for (int c = 0; c < 4; ++c) {
          const Float difference = row - load<Float>(b[c] + at);
          sums[c] += difference * difference;
        }
      }
      for (int c = 0; c < 4; ++c) totals[c] += sums[c];
    }
    const auto four = 1.0f - 0.5f * sum4(totals);
    if (first + 4 <= n) __builtin_memcpy(weights + first, &four, sizeof four);
    else for (int c = 0; first + c < n; ++c) weights[first + c] = four[c];
  }
}

int roundings(int dim) {
  const int steps = dim / LANES;
  // The difference counts twice, as it is squared; the product once, where it is not fused.
  return 3 + (steps < CHAIN ? steps : CHAIN) + (steps - 1) / CHAIN + __builtin_ctz(LANES);
}

constexpr Kernels kernels(const char* name) {
  return {name,    pack,   squares, starts, filter, gaps,     at_most,
          nearest, disown, unit,    cosine, weigh,  roundings};
}
