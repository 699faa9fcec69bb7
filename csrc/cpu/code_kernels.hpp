// The integer kernels, written once over an instruction set's few primitives:
//
//   Int             a vector of int32, one lane to a column
//   ROWS, VECTORS   the shape of the register tile
//   UNSIGNED        whether the multiply wants its columns unsigned, and so shifted by 128
//   HALVES          whether a lane is two 16-bit sums; `quantise` keeps those exact
//   dot(sum, columns, row), total(sum), signs(vector)
//   squared(bytes)  each lane's sum of squares, for bytes below 128
//
// Include it inside an unnamed namespace, so that no code for one processor is shared with another.

constexpr int LANES = sizeof(Int) / 4;
constexpr int PANEL = LANES * VECTORS;
constexpr uint32_t ALL_LANES = (1u << LANES) - 1;

template <class T>
inline T load(const void* from) {
  T value;
  __builtin_memcpy(&value, from, sizeof value);
  return value;
}

inline Int splat(int32_t value) { return Int{} + value; }

constexpr int32_t SHIFT = UNSIGNED ? int32_t(0x80808080u) : 0;

template <class T>
inline void store(void* to, T value) { __builtin_memcpy(to, &value, sizeof value); }

// Lane i of the result is lane `pick(i)` of a and b laid end to end.
template <class Vector, class Pick, size_t... LANE>
inline Vector mix(Vector a, Vector b, Pick, std::index_sequence<LANE...>) {
#ifdef __clang__
  return __builtin_shufflevector(a, b, Pick::of(LANE)...);
#else
  return __builtin_shuffle(a, b, decltype(a < b){Pick::of(LANE)...});
#endif
}

template <int SIZE, int HALF>
struct Butterfly {
  static constexpr int of(int lane) { return (lane & SIZE ? LANES + lane - SIZE : lane) + HALF * SIZE; }
};

template <int SIZE = LANES / 2>
__attribute__((always_inline)) inline void transpose(Int (&rows)[LANES]) {
#pragma GCC unroll 16
  for (int r = 0; r < LANES; ++r) {
    if (r & SIZE) continue;
    const Int a = rows[r], b = rows[r + SIZE];
    rows[r] = mix(a, b, Butterfly<SIZE, 0>{}, std::make_index_sequence<LANES>{});
    rows[r + SIZE] = mix(a, b, Butterfly<SIZE, 1>{}, std::make_index_sequence<LANES>{});
  }
  if constexpr (SIZE > 1) transpose<SIZE / 2>(rows);
}

typedef uint32_t Quads __attribute__((vector_size(16)));

template <int... LANE>
inline Quads shuffle(Quads a, Quads b) {
#ifdef __clang__
  return __builtin_shufflevector(a, b, LANE...);
#else
  return __builtin_shuffle(a, b, Quads{LANE...});
#endif
}

// Transposes a vector's worth of codes at a time, in units of four bytes. The last vector of a code
// ends where it ends.
inline void pack_wide(const int8_t* codes, const uint16_t* pick, int n, int width, int8_t* panels) {
  for (int i = 0; i < (n + PANEL - 1) / PANEL * PANEL; i += LANES) {
    const int8_t* some[LANES];
    for (int c = 0; c < LANES; ++c) {
      const int row = i + c < n ? i + c : n - 1;
      some[c] = codes + size_t(pick ? pick[row] : row) * width;
    }
    int8_t* column = panels + size_t(i / PANEL) * PANEL * width + i % PANEL * 4;
    for (int next = 0; next < width; next += sizeof(Int)) {
      const int at = next + int(sizeof(Int)) < width ? next : width - int(sizeof(Int));
      Int rows[LANES];
#pragma GCC unroll 16
      for (int r = 0; r < LANES; ++r) rows[r] = load<Int>(some[r] + at);
      transpose(rows);
#pragma GCC unroll 16
      for (int quad = 0; quad < LANES; ++quad) store(column + (at + 4 * quad) * PANEL, rows[quad] ^ SHIFT);
    }
  }
}

// Narrow codes go four at a time.
void pack(const int8_t* codes, const uint16_t* pick, int n, int width, int8_t* panels) {
  if (width >= 128) return pack_wide(codes, pick, n, width, panels);
  for (int i = 0; i < (n + PANEL - 1) / PANEL * PANEL; i += 4) {
    const int8_t* four[4];
    for (int c = 0; c < 4; ++c) {
      const int row = i + c < n ? i + c : n - 1;  // Any real code will do in an unused column.
      four[c] = codes + size_t(pick ? pick[row] : row) * width;
    }
    int8_t* column = panels + size_t(i / PANEL) * PANEL * width + i % PANEL * 4;
    for (int at = 0; at < width; at += 16) {
      const Quads a = load<Quads>(four[0] + at), b = load<Quads>(four[1] + at);
      const Quads c = load<Quads>(four[2] + at), d = load<Quads>(four[3] + at);
      const Quads ab = shuffle<0, 4, 1, 5>(a, b), ab2 = shuffle<2, 6, 3, 7>(a, b);
      const Quads cd = shuffle<0, 4, 1, 5>(c, d), cd2 = shuffle<2, 6, 3, 7>(c, d);
      const Quads turned[4] = {shuffle<0, 1, 4, 5>(ab, cd), shuffle<2, 3, 6, 7>(ab, cd),
                               shuffle<0, 1, 4, 5>(ab2, cd2), shuffle<2, 3, 6, 7>(ab2, cd2)};
      for (int quad = 0; quad < 4; ++quad) {
        const Quads shifted = turned[quad] ^ uint32_t(SHIFT);
        __builtin_memcpy(column + (at + 4 * quad) * PANEL, &shifted, 16);
      }
    }
  }
}

typedef int16_t Pairs __attribute__((vector_size(16)));
typedef uint16_t PairSums __attribute__((vector_size(16)));

inline Pairs low_bytes(Pairs bytes) { return Pairs(PairSums(bytes) << 8) >> 8; }

void squares(const int8_t* codes, int n, int width, int32_t* out) {
  for (int i = 0; i < n; ++i, codes += width) {
    PairSums sums = {};  // A lane is part of one half's square, which is below 2^15.
    for (int at = 0; at < width; at += 16) {
      const Pairs bytes = load<Pairs>(codes + at), low = low_bytes(bytes), high = bytes >> 8;
      sums += PairSums(low * low + high * high);
    }
    const Quads quads = Quads(sums);
    const uint32_t halves = quads[0] + quads[1] + quads[2] + quads[3];
    out[i] = (halves & 0xFFFF) + (halves >> 16);
  }
}

// What a sum starts from, so that the columns' shift by 128 cancels.
void starts(const int8_t* codes, int n, int width, int32_t* out) {
  for (int i = 0; i < n; ++i, codes += width) {
    Pairs sums = {};
    for (int at = 0; UNSIGNED && at < width; at += 16) {
      const Pairs bytes = load<Pairs>(codes + at);
      sums += low_bytes(bytes) + (bytes >> 8);
    }
    const int32_t low = -128 * (sums[0] + sums[2] + sums[4] + sums[6]);
    const int32_t high = -128 * (sums[1] + sums[3] + sums[5] + sums[7]);
    out[i] = HALVES ? int32_t(uint16_t(low) | uint32_t(high) << 16) : low + high;
  }
}

typedef int8_t Bytes __attribute__((vector_size(sizeof(Int))));

void measure(const int8_t* panels, int n, int width, int32_t* squares, int32_t* starts) {
  const Int shift = splat(SHIFT);
  for (int column = 0; column < n; column += LANES) {
    const int8_t* from = panels + size_t(column / PANEL) * PANEL * width + column % PANEL * 4;
    Int square = {}, start = {};
    for (int at = 0; at < width; at += 4) {
      const Int shifted = load<Int>(from + at * PANEL), values = shifted ^ shift;
      square = dot(square, shifted, values);
      if (!UNSIGNED) continue;
      const Int negated = Int(-Bytes(values));
      square = dot(square, shift, negated), start = dot(start, shift, negated);
    }
    square = total(square);
    __builtin_memcpy(squares + column, &square, sizeof square);
    __builtin_memcpy(starts + column, &start, sizeof start);
  }
}

// The dot products of ROWS codes with one panel, added to `from`.
__attribute__((always_inline)) inline void tile(const int8_t* const (&codes)[ROWS],
                                                const int32_t (&from)[ROWS], const int8_t* panel,
                                                int width, Int (&sums)[ROWS][VECTORS]) {
  for (int r = 0; r < ROWS; ++r)
    for (int v = 0; v < VECTORS; ++v) sums[r][v] = splat(from[r]);
  int64_t at = 0;
  do {
#pragma GCC unroll 4
    for (int quad = 0; quad < 16; quad += 4) {
      Int columns[VECTORS];
      for (int v = 0; v < VECTORS; ++v)
        columns[v] = load<Int>(panel + (at + quad) * PANEL + v * sizeof(Int));
#pragma GCC unroll 8
      for (int r = 0; r < ROWS; ++r) {
        const Int row = splat(load<int32_t>(codes[r] + at + quad));
        for (int v = 0; v < VECTORS; ++v) sums[r][v] = dot(sums[r][v], columns[v], row);
      }
    }
  } while ((at += 16) < width);
}

// The tile of ROWS of `count` codes, from `first` on, which is repeated past their end.
// Writes each row's number.
__attribute__((always_inline)) inline void tile_from(const int8_t* all_codes, const int32_t* starts, int first,
                                                     int count, const int8_t* panel, int width,
                                                     int32_t (&numbers)[ROWS], Int (&sums)[ROWS][VECTORS]) {
  const int8_t* codes[ROWS];
  int32_t from[ROWS];
  for (int r = 0; r < ROWS; ++r) {
    numbers[r] = first + r < count ? first + r : first;
    codes[r] = all_codes + size_t(numbers[r]) * width, from[r] = starts[numbers[r]];
  }
  tile(codes, from, panel, width, sums);
}

size_t filter(const FilterRow* rows, int n, const int8_t* panels, const int32_t* biases, int width,
              Hit* hits) {
  Hit* next = hits;
  for (int first = 0; first < n; first += ROWS) {
    const int8_t* codes[ROWS];
    int32_t from[ROWS], bias[ROWS];
    for (int r = 0; r < ROWS; ++r) {
      const FilterRow& row = rows[first + r < n ? first + r : first];
      codes[r] = row.code;
      bias[r] = first + r < n ? row.bias : FAR;
      from[r] = HALVES ? row.start : row.start - bias[r];
    }
    const int end = rows[first].end;
    for (int column = rows[first].begin / PANEL * PANEL; column < end; column += PANEL) {
      Int slack[ROWS][VECTORS], all = splat(-1);
      tile(codes, from, panels + size_t(column) * width, width, slack);
#pragma GCC unroll 8
      for (int r = 0; r < ROWS; ++r)
        for (int v = 0; v < VECTORS; ++v) {
          slack[r][v] = total(slack[r][v]) - load<Int>(biases + column + v * LANES);
          if (HALVES) slack[r][v] -= bias[r];
          all &= slack[r][v];
        }
      if (__builtin_expect(signs(all) == ALL_LANES, 1)) continue;
#pragma GCC unroll 8
      for (int r = 0; r < ROWS; ++r) {
        uint32_t mask = 0;
        for (int v = 0; v < VECTORS; ++v) mask |= (signs(slack[r][v]) ^ ALL_LANES) << v * LANES;
        *next = {uint16_t(first + r), uint16_t(column), mask};
        next += mask != 0;
      }
    }
  }
  return next - hits;
}

// Fine values lie within 63 of zero, so the size of a difference is a byte without a sign bit.
__attribute__((always_inline)) inline auto four_squares(const int8_t* const (&a)[4], const int8_t* const (&b)[4], int width) {
  Int sums[4] = {};
  for (int64_t at = 0; at < width; at += sizeof(Int))
#pragma GCC unroll 4
    for (int p = 0; p < 4; ++p) {
      const Bytes difference = load<Bytes>(a[p] + at) - load<Bytes>(b[p] + at);
      sums[p] += squared(Int(difference < 0 ? -difference : difference));
    }
  // Whole numbers add up exactly in float32 while the sum is below 2^24, and every limit is.
  Float squares[4];
  for (int p = 0; p < 4; ++p) squares[p] = __builtin_convertvector(sums[p], Float);
  return sum4(squares);
}

int refine(Pair* pairs, int n, const int8_t* rows, const int8_t* columns, int width, const int32_t* limits,
           bool cold, float* kept_squares) {
  constexpr int AHEAD = 8;
  int kept = 0;
  for (int first = 0; first < n; first += 4) {
    Pair four[4];
    const int8_t *a[4], *b[4];
    for (int p = 0; p < 4; ++p) {
      four[p] = pairs[first + p < n ? first + p : first];
      a[p] = rows + size_t(four[p].row) * width, b[p] = columns + size_t(four[p].column) * width;
    }
    for (int later = first + AHEAD; cold && later < first + AHEAD + 4 && later < n; ++later)
      for (int line = 0; line < width; line += FINE_PAD) {
        __builtin_prefetch(rows + size_t(pairs[later].row) * width + line);
        __builtin_prefetch(columns + size_t(pairs[later].column) * width + line);
      }
    const auto totals = four_squares(a, b, width);
    for (int p = 0; p < 4 && first + p < n; ++p)
      pairs[kept] = four[p], kept_squares[kept] = totals[p], kept += totals[p] <= float(limits[four[p].row]);
  }
  return kept;
}

int32_t gaps(const int8_t* panels, int n, int width, const int8_t* code, int32_t start,
             const int32_t* from, int32_t* out) {
  Int least = splat(FAR);
  for (int column = 0; column < n; column += PANEL, panels += PANEL * width) {
    Int sums[VECTORS];
    for (int v = 0; v < VECTORS; ++v) sums[v] = splat(start);
    for (int at = 0; at < width; at += 16)
      for (int quad = at; quad < at + 16; quad += 4) {
        const Int row = splat(load<int32_t>(code + quad));
        for (int v = 0; v < VECTORS; ++v)
          sums[v] = dot(sums[v], load<Int>(panels + quad * PANEL + v * sizeof(Int)), row);
      }
    for (int v = 0; v < VECTORS; ++v) {
      const Int gap = load<Int>(from + column + v * LANES) - total(sums[v]);
      __builtin_memcpy(out + column + v * LANES, &gap, sizeof gap);
      least = gap < least ? gap : least;
    }
  }
  int32_t result = FAR;
  for (int lane = 0; lane < LANES; ++lane) result = least[lane] < result ? least[lane] : result;
  return result;
}

void many_gaps(const int8_t* panels, int n, int width, const int8_t* all_codes, int count,
               const int32_t* from, int32_t* out, size_t stride, int32_t* least) {
  int32_t all_starts[GAP_BATCH];
  Int lowest[GAP_BATCH];
  starts(all_codes, count, width, all_starts);
  for (int code = 0; code < count; ++code) lowest[code] = splat(FAR);
  for (int column = 0; column < n; column += PANEL)
    for (int first = 0; first < count; first += ROWS) {
      int32_t numbers[ROWS];
      Int sums[ROWS][VECTORS];
      tile_from(all_codes, all_starts, first, count, panels + size_t(column) * width, width, numbers, sums);
#pragma GCC unroll 8
      for (int r = 0; r < ROWS; ++r)
        for (int v = 0; v < VECTORS; ++v) {
          const Int gap = load<Int>(from + column + v * LANES) - total(sums[r][v]);
          __builtin_memcpy(out + numbers[r] * stride + column + v * LANES, &gap, sizeof gap);
          lowest[numbers[r]] = gap < lowest[numbers[r]] ? gap : lowest[numbers[r]];
        }
    }
  for (int code = 0; code < count; ++code) {
    least[code] = FAR;
    for (int lane = 0; lane < LANES; ++lane) least[code] = lowest[code][lane] < least[code] ? lowest[code][lane] : least[code];
  }
}

int at_most(const int32_t* values, int n, int32_t bound, uint16_t* picked) {
  int count = 0;
  for (int first = 0; first < n; first += 64) {
    uint64_t mask = 0;
    for (int i = 0; i < 64 && first + i < n; i += LANES)
      mask |= uint64_t(signs(load<Int>(values + first + i) - (bound + 1))) << i;
    for (; mask; mask &= mask - 1) picked[count++] = uint16_t(first + __builtin_ctzll(mask));
  }
  return count;
}

// The places of the bits in each byte.
constexpr struct BitPlaces {
  uint16_t of[256][8] = {};
  constexpr BitPlaces() {
    for (int byte = 0; byte < 256; ++byte)
      for (int bit = 0, n = 0; bit < 8; ++bit)
        if (byte >> bit & 1) of[byte][n++] = uint16_t(bit);
  }
} BIT_PLACES;

int set_bits(const uint64_t* words, int count, uint16_t* picked) {
  uint16_t* next = picked;
  for (int word = 0; word < count; ++word) {
    uint64_t bits = words[word];
    if (!bits) continue;
    if (!(bits & (bits - 1))) {
      *next++ = uint16_t(64 * word + __builtin_ctzll(bits));
      continue;
    }
    PairSums first = PairSums{} + uint16_t(64 * word);
#pragma GCC unroll 8
    for (int byte = 0; byte < 8; ++byte, bits >>= 8, first += 8)
      store(next, load<PairSums>(BIT_PLACES.of[bits & 255]) + first), next += __builtin_popcount(bits & 255);
  }
  return int(next - picked);
}

void nearest(const int8_t* all_codes, const int32_t* starts, int n, const int8_t* panels,
             const int32_t* squares, int columns, int width, int32_t* out) {
  // |c|^2 - 2 row.c lies within 2^18 of zero, which leaves 12 bits for the vector's number.
  constexpr int BITS = 12;
  for (int first = 0; first < n; first += ROWS) {
    const int8_t* codes[ROWS];
    int32_t from[ROWS];
    Int best[ROWS];
    for (int r = 0; r < ROWS; ++r) {
      const int row = first + r < n ? first + r : first;
      codes[r] = all_codes + size_t(row) * width, from[r] = starts[row], best[r] = splat(INT32_MAX);
    }
    for (int column = 0; column < columns; column += PANEL) {
      Int sums[ROWS][VECTORS];
      tile(codes, from, panels + size_t(column) * width, width, sums);
      for (int v = 0; v < VECTORS; ++v) {
        const Int base = load<Int>(squares + column + v * LANES) * (1 << BITS) + (column / LANES + v);
#pragma GCC unroll 8
        for (int r = 0; r < ROWS; ++r) {
          const Int key = base - total(sums[r][v]) * (2 << BITS);
          best[r] = key < best[r] ? key : best[r];
        }
      }
    }
    for (int r = 0; r < ROWS && first + r < n; ++r) {
      int winner = 0;
      for (int lane = 1; lane < LANES; ++lane) winner = best[r][lane] < best[r][winner] ? lane : winner;
      out[first + r] = (best[r][winner] & ((1 << BITS) - 1)) * LANES + winner;
    }
  }
}
