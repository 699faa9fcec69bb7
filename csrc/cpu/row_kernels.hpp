// The floating-point kernels. An instruction set gives `Float`, a vector of float32, and `sum4`,
// which adds up four of them by halves. Include it after block_kernels.hpp, in the same namespace.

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

// The float64 sum of term(x, y) over two rows' values. It is kept out of line, so that a pair's
// score has the same bits whoever asks for it.
template <class T, class Term>
__attribute__((noinline)) double sum_of(const T* a, const T* b, int dim, Term term) {
  Double sums[4] = {};
  int at = 0;
  for (; at + 4 * DOUBLES <= dim; at += 4 * DOUBLES)
    for (int v = 0; v < 4; ++v) sums[v] += term(widen(a + at + v * DOUBLES), widen(b + at + v * DOUBLES));
  for (; at + DOUBLES <= dim; at += DOUBLES) sums[0] += term(widen(a + at), widen(b + at));
  double total = sum((sums[0] + sums[1]) + (sums[2] + sums[3]));
  for (; at < dim; ++at) total += term(double(a[at]), double(b[at]));
  return total;
}

template <class T>
double dot_product(const T* a, const T* b, int dim) {
  return sum_of(a, b, dim, [](auto x, auto y) { return x * y; });
}

double product(const void* a, const void* b, int dim, int item_bytes) {
  if (item_bytes == 4) return dot_product((const float*)a, (const float*)b, dim);
  return dot_product((const double*)a, (const double*)b, dim);
}

double squared_distance(const void* a, const void* b, int dim, int item_bytes) {
  const auto term = [](auto x, auto y) { return (x - y) * (x - y); };
  if (item_bytes == 4) return sum_of((const float*)a, (const float*)b, dim, term);
  return sum_of((const double*)a, (const double*)b, dim, term);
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

// The three sums share one pass and one order, so a row's cosine with its copy is exactly 1.
template <class T>
double cosine_of(const T* a, const T* b, int dim) {
  Double sums[3][2] = {};
  int at = 0;
  for (; at + 2 * DOUBLES <= dim; at += 2 * DOUBLES)
    for (int v = 0; v < 2; ++v) {
      const Double x = widen(a + at + v * DOUBLES), y = widen(b + at + v * DOUBLES);
      sums[0][v] += x * y, sums[1][v] += x * x, sums[2][v] += y * y;
    }
  double ab = sum(sums[0][0] + sums[0][1]), aa = sum(sums[1][0] + sums[1][1]), bb = sum(sums[2][0] + sums[2][1]);
  for (; at < dim; ++at) {
    const double x = a[at], y = b[at];
    ab += x * y, aa += x * x, bb += y * y;
  }
  if (!ordinary(aa) || !ordinary(bb)) {
    const int shift_a = -exponent_of(a, dim), shift_b = -exponent_of(b, dim);
    ab = aa = bb = 0;
    for (at = 0; at < dim; ++at) {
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

template <class T>
double centred_unit_of(const T* row, int dim, const double* centre, double* __restrict out) {
  if (const double square = dot_product(row, row, dim); ordinary(square)) {
    const double scale = 1 / __builtin_sqrt(square);
    for (int at = 0; at < dim; ++at) out[at] = row[at] * scale - centre[at];
  } else {
    const int shift = -exponent_of(row, dim);
    for (int at = 0; at < dim; ++at) out[at] = __builtin_ldexp(row[at], shift);
    const double length = __builtin_sqrt(dot_product(out, out, dim));
    for (int at = 0; length && at < dim; ++at) out[at] = out[at] / length - centre[at];
  }
  return dot_product(out, out, dim);
}

double centred_unit(const void* row, int dim, int item_bytes, const double* centre, double* out) {
  if (item_bytes == 4) return centred_unit_of((const float*)row, dim, centre, out);
  return centred_unit_of((const double*)row, dim, centre, out);
}

// With columns shifted by 128, two products sum to at most P^2 + 128 sqrt(2) P for pairs of length
// P, which fits 16 bits up to P = 111. Rounding can add sqrt(2) / 2.
constexpr double PAIR_LENGTH = 110.25;
// A 16-bit lane sums every other pair, so each such half of a code must have a square below 2^15.
constexpr double HALF_LENGTH = 181;

struct Partner {
  static constexpr int of(int lane) { return lane ^ 1; }
};

double quantise(const double* point, int width, double scale, int8_t* code) {
  typedef int32_t Whole __attribute__((vector_size(4 * DOUBLES)));
  typedef int8_t Narrow __attribute__((vector_size(DOUBLES)));
  constexpr int TOGETHER = DOUBLES < 4 ? 2 : 1;  // The vectors that hold an even and an odd pair.
  const Double most = Double{} + PAIR_LENGTH * PAIR_LENGTH;
  const auto pairs_of = [](Double values) { return values *= values, values + mix(values, values, Partner{}, std::make_index_sequence<DOUBLES>{}); };
  Double squares[TOGETHER] = {}, shrink[TOGETHER], largest = {}, errors = {};
  for (int at = 0; at < width; at += TOGETHER * DOUBLES)
    for (int v = 0; v < TOGETHER; ++v) {
      const Double pairs = pairs_of(widen(point + at + v * DOUBLES) * scale);
      squares[v] += pairs < most ? pairs : most, largest = pairs > largest ? pairs : largest;
    }
  double halves[2] = {};
  bool clips = false;
  for (int lane = 0; lane < TOGETHER * DOUBLES; lane += 2)
    halves[lane / 2 % 2] += squares[lane / DOUBLES][lane % DOUBLES], clips |= largest[lane % DOUBLES] > most[0];
  const double longest = HALF_LENGTH - 0.5 * __builtin_sqrt(width / 2.0);
  for (double& half : halves) half = half > longest * longest ? longest / __builtin_sqrt(half) : 1;
  for (int lane = 0; lane < TOGETHER * DOUBLES; ++lane) shrink[lane / DOUBLES][lane % DOUBLES] = halves[lane / 2 % 2];

  for (int at = 0; at < width; at += DOUBLES) {
    Double values = widen(point + at) * scale;
    if (clips) {
      const Double pairs = pairs_of(values);
      for (int lane = 0; lane < DOUBLES; ++lane)
        if (pairs[lane] > most[0]) values[lane] *= PAIR_LENGTH / __builtin_sqrt(pairs[lane]);
    }
    values *= shrink[at / DOUBLES % TOGETHER];
    const Whole rounded = __builtin_convertvector(values + 128.5, Whole) - 128;
    store(code + at, __builtin_convertvector(rounded, Narrow));
    values -= __builtin_convertvector(rounded, Double), errors += values * values;
  }
  return sum(errors);
}

double fine_code(const double* point, int dim, double scale, int8_t* code) {
  typedef int32_t Whole __attribute__((vector_size(4 * DOUBLES)));
  typedef int8_t Narrow __attribute__((vector_size(DOUBLES)));
  const Double most = Double{} + 63;
  Double errors = {};
  const auto some = [&](int at, int n) __attribute__((always_inline)) {
    Double values = {};
    __builtin_memcpy(&values, point + at, n * sizeof(double));
    values *= scale;
    values = values > most ? most : values, values = values < -most ? -most : values;
    const Whole rounded = __builtin_convertvector(values + 64.5, Whole) - 64;
    const Narrow bytes = __builtin_convertvector(rounded, Narrow);
    __builtin_memcpy(code + at, &bytes, n);
    values -= __builtin_convertvector(rounded, Double), errors += values * values;
  };
  for (int at = 0; at + DOUBLES <= dim; at += DOUBLES) some(at, DOUBLES);
  some(dim - dim % DOUBLES, dim % DOUBLES);
  return sum(errors);
}

// The drops of A rows with B rows, of which the first `n` are written for each of the A.
// Differences, not products: the error then shrinks as the cosine nears 1, where edges are.
// A pair's arithmetic is the same in any shape, so its drop does not depend on its neighbours.
template <int A, int B>
__attribute__((always_inline)) inline void weigh_tile(const float* (&a)[A], const float* (&b)[B], int n, int dim,
                                                      float* const (&weights)[A]) {
  Float totals[A][B], sums[A][B];
  const auto advance = [&](int steps) __attribute__((always_inline)) {
#pragma GCC unroll 4
    for (int at = 0; at < steps * LANES; at += LANES) {
      Float rows[A];
      for (int r = 0; r < A; ++r) rows[r] = load<Float>(a[r] + at);
#pragma GCC unroll 8
      for (int c = 0; c < B; ++c) {
        const Float column = load<Float>(b[c] + at);
        for (int r = 0; r < A; ++r) {
          const Float difference = rows[r] - column;
          sums[r][c] += difference * difference;
        }
      }
    }
    // Left to itself the compiler indexes, which costs x86 a third more.
    const auto move = [&](const float*& row) __attribute__((always_inline)) { row += steps * LANES; asm("" : "+r"(row)); };
    for (int r = 0; r < A; ++r) move(a[r]);
#pragma GCC unroll 8
    for (int c = 0; c < B; ++c) move(b[c]);
  };
  const auto each = [](auto visit) __attribute__((always_inline)) {
#pragma GCC unroll 16
    for (int at = 0; at < A * B; ++at) visit(at / B, at % B);
  };
  const auto chain = [&](int steps) __attribute__((always_inline)) {
    each([&](int r, int c) { sums[r][c] = Float{}; });
    for (steps = steps < CHAIN ? steps : CHAIN; A == 1 && steps >= 4; steps -= 4) advance(4);
    for (; steps; --steps) advance(1);
  };
  chain(dim / LANES);
  for (int left = dim / LANES - CHAIN; left > 0; left -= CHAIN) {
    each([&](int r, int c) { totals[r][c] = sums[r][c]; });
    chain(left);
    each([&](int r, int c) { sums[r][c] += totals[r][c]; });
  }
  each([&](int r, int first) __attribute__((always_inline)) {
    if (first % 4) return;
    const Float some[4] = {sums[r][first], sums[r][(first + 1) % B], sums[r][(first + 2) % B], sums[r][(first + 3) % B]};
    const auto four = 0.5f * sum4(some);
    if (first + 4 <= n) store(weights[r] + first, four);
    else for (int c = 0; first + c < n; ++c) weights[r][first + c] = four[c];
  });
}

template <int B>
__attribute__((always_inline)) inline void weigh_some(const float* row, const float* const* columns,
                                                      const uint16_t* picked, int n, int dim, float* weights) {
  const float *a[1] = {row}, *b[B];
  for (int c = 0; c < B; ++c) b[c] = columns[picked[c < n ? c : 0]];
  weigh_tile(a, b, n, dim, {weights});
}

void weigh(const float* a, const float* const* columns, const uint16_t* picked, int n, int dim,
           float* weights) {
  for (; n >= 8; n -= 8, picked += 8, weights += 8) weigh_some<8>(a, columns, picked, 8, dim, weights);
  for (; n > 2; n -= 4, picked += 4, weights += 4) weigh_some<4>(a, columns, picked, n < 4 ? n : 4, dim, weights);
  if (n > 0) weigh_some<2>(a, columns, picked, n, dim, weights);
}

void weigh_band(const float* const* rows, const float* const* columns, const uint16_t* picked, int n, int dim,
                float* weights) {
  constexpr int TOGETHER = ROWS * VECTORS >= 16 ? 4 : 2;  // As many as there are registers for.
  for (int first = 0; first < n; first += TOGETHER) {
    const float *a[TOGETHER], *b[BAND_ROWS];
    float* out[TOGETHER];
    for (int c = 0; c < TOGETHER; ++c) {
      const int column = picked[first + c < n ? first + c : first];
      a[c] = columns[column], out[c] = weights + BAND_ROWS * column;
    }
    for (int r = 0; r < BAND_ROWS; ++r) b[r] = rows[r];
    weigh_tile(a, b, BAND_ROWS, dim, out);
  }
}

int roundings(int dim) {
  const int steps = dim / LANES;
  // The difference counts twice, as it is squared; the product once, where it is not fused.
  return 3 + (steps < CHAIN ? steps : CHAIN) + (steps - 1) / CHAIN + __builtin_ctz(LANES);
}

template <bool LENGTHS>
int columns_within(float* sums, int n, const Bound bound, Found* found) {
  constexpr int STEP = 64;
  int count = 0;
  for (int first = 0; first < n; first += STEP) {
    Int fails[STEP / LANES], all = splat(-1);
    for (int v = 0, at = first; v < STEP / LANES; ++v, at += LANES) {
      const Float cosine = load<Float>(sums + at) + bound.rest * load<Float>(bound.rests + at);
      if constexpr (LENGTHS) {
        const Float length = load<Float>(bound.lengths + at);
        fails[v] = Int(length * ((cosine + bound.margin) * bound.times - length * bound.less) - bound.need);
      } else {
        fails[v] = Int(cosine - (bound.need - bound.margin));
      }
      all &= fails[v];
    }
    if (signs(all) != ALL_LANES) {
      uint64_t mask = 0;
      for (int v = 0; v < STEP / LANES; ++v) mask |= uint64_t(signs(fails[v]) ^ ALL_LANES) << v * LANES;
      for (int at; mask && (at = first + __builtin_ctzll(mask)) < n; mask &= mask - 1) found[count++] = {at, sums[at]};
    }
    for (int at = first; at < first + STEP; at += LANES) store(sums + at, splat(INT32_MIN));
  }
  return count;
}

int within_bound(float* sums, int n, const Bound& bound, Found* found) {
  return (bound.lengths ? columns_within<true> : columns_within<false>)(sums, n, bound, found);
}

constexpr Kernels kernels(const char* name) {
  return {name, pack, squares, starts, measure, filter, refine, gaps, many_gaps, at_most, set_bits, nearest, digits, disown,
          pack_block, block_distances, block_leaders, offer, centred_unit, quantise, fine_code,
          unit, cosine, product, squared_distance, weigh, weigh_band, roundings, within_bound,
          widen_values, narrow_values};
}
