// The kernels of approximate lists, on blocks of BLOCK codes. A block is as large on every
// instruction set, so all give the same lists. Include it after code_kernels.hpp.

constexpr int ACROSS = BLOCK / LANES;            // The vectors in one row of a block.
constexpr int DOWN = LANES == BLOCK ? BLOCK : 4;  // The rows of the register tile.

typedef uint16_t Halves __attribute__((vector_size(sizeof(Int))));
inline Int plus(Int a, Int b) { return HALVES ? Int(Halves(a) + Halves(b)) : a + b; }
inline Int negated(Int sum) { return HALVES ? Int(-Halves(sum)) : -sum; }

void pack_block(const int8_t* const* codes, int width, Block block) {
  for (int first = 0; first < BLOCK; first += LANES) {
    Int squares[4] = {}, sums[4] = {};
    // The last vector ends where a code ends, so it skips what the one before has had.
    const auto some = [&](int at, int skipped, auto fetch) __attribute__((always_inline)) {
      Int rows[LANES];
#pragma GCC unroll 16
      for (int r = 0; r < LANES; ++r) rows[r] = fetch(codes[first + r] + at);
      transpose(rows);
#pragma GCC unroll 16
      for (int quad = 0; quad < LANES; ++quad) {
        if (4 * quad < skipped) continue;
        store(block.values + (at + 4 * quad) * BLOCK + 4 * first, rows[quad]);
        squares[quad % 4] = dot(squares[quad % 4], rows[quad] ^ SHIFT, rows[quad]);
        if (UNSIGNED) sums[quad % 4] = dot(sums[quad % 4], splat(SHIFT), rows[quad]);
      }
    };
    constexpr int SIZE = sizeof(Int);
    const auto whole = [](const int8_t* from) { return load<Int>(from); };
    const auto narrow = [&](const int8_t* from) {
      Int values = {};
      __builtin_memcpy(&values, from, width);
      return values;
    };
    for (int at = 0; at + SIZE <= width; at += SIZE) some(at, 0, whole);
    if (width < SIZE) some(0, 0, narrow);
    else if (width % SIZE) some(width - SIZE, SIZE - width % SIZE, whole);
    const Int start = negated(plus(plus(sums[0], sums[1]), plus(sums[2], sums[3])));
    store(block.starts + first, start);
    store(block.squares + first, total(plus(start, plus(plus(squares[0], squares[1]), plus(squares[2], squares[3])))));
  }
}

// Calls `take(row, vector, distances)` with the squared distances from each of a's codes to b's.
template <class Take>
__attribute__((always_inline)) inline void each_distance(Block a, Block b, int width, Take take) {
  for (int first = 0; first < BLOCK; first += DOWN) {
    Int sums[DOWN][ACROSS];
#pragma GCC unroll 16
    for (int r = 0; r < DOWN; ++r)
      for (int v = 0; v < ACROSS; ++v) sums[r][v] = splat(a.starts[first + r]);
    const int8_t *rows = a.values + 4 * first, *columns = b.values, *end = columns + width * BLOCK;
    do {
      Int shifted[ACROSS];
      for (int v = 0; v < ACROSS; ++v) shifted[v] = load<Int>(columns + v * sizeof(Int)) ^ SHIFT;
#pragma GCC unroll 16
      for (int r = 0; r < DOWN; ++r) {
        const Int row = splat(load<int32_t>(rows + 4 * r));
        for (int v = 0; v < ACROSS; ++v) sums[r][v] = dot(sums[r][v], shifted[v], row);
      }
      rows += 4 * BLOCK;
    } while ((columns += 4 * BLOCK) < end);
#pragma GCC unroll 16
    for (int r = 0; r < DOWN; ++r)
      for (int v = 0; v < ACROSS; ++v)
        take(first + r, v, load<Int>(b.squares + v * LANES) + a.squares[first + r] - 2 * total(sums[r][v]));
  }
}

void block_distances(Block a, Block b, int width, int32_t* out, int32_t* mirror, size_t stride) {
  each_distance(a, b, width, [&](int row, int v, Int apart) { store(out + row * stride + v * LANES, apart); });
  for (int down = 0; mirror && down < BLOCK; down += LANES)
    for (int across = 0; across < BLOCK; across += LANES) {
      Int rows[LANES];
#pragma GCC unroll 16
      for (int r = 0; r < LANES; ++r) rows[r] = load<Int>(out + (down + r) * stride + across);
      transpose(rows);
#pragma GCC unroll 16
      for (int r = 0; r < LANES; ++r) store(mirror + (across + r) * stride + down, rows[r]);
    }
}

// The codes lie across the lanes, so each one's leaders are sorted without leaving its lane.
void block_leaders(Block leaders, int number, Block codes, int width, int fan, int32_t* nearest) {
  Int keys[ACROSS][BLOCK];
  each_distance(leaders, codes, width, [&](int row, int v, Int apart) {
    apart = apart < FURTHEST ? apart : splat(FURTHEST);
    keys[v][row] = (apart - (FURTHEST + 1) / 2) * (1 << LEADER_BITS) + (number + row);
  });
  for (int v = 0; v < ACROSS; ++v)
    for (int rank = 0; rank < fan; ++rank) {
      Int held = load<Int>(nearest + rank * BLOCK + v * LANES);
#pragma GCC unroll 16
      for (Int& key : keys[v]) {
        const Int nearer = key < held ? key : held;
        key = key < held ? held : key, held = nearer;
      }
      store(nearest + rank * BLOCK + v * LANES, held);
    }
}

typedef int64_t Keys __attribute__((vector_size(sizeof(Int))));
constexpr int KEYS = LANES / 2;

typedef uint32_t Words __attribute__((vector_size(sizeof(Int))));
inline Words lower(Words a, Words b) { return a < b ? a : b; }

struct Shifted {
  static constexpr int of(int lane) { return KEYS - 1 + lane; }
};

inline void lock(int64_t* list) {
  while (__atomic_fetch_or(list, LOCKED, __ATOMIC_ACQUIRE) & LOCKED) {}
}

// Which of the next 64 ranks, or of `n`, reach the bar.
inline uint64_t hits_of(const int32_t* ranks, int n, int32_t bar) {
  uint64_t hits = 0;
#pragma GCC unroll 16
  for (int at = 0; at < 64; at += LANES) hits |= uint64_t(signs(load<Int>(ranks + at) - (bar + 1))) << at;
  return n < 64 ? hits & ((uint64_t(1) << n) - 1) : hits;
}

// Clears the hits, among COUNT vectors of members, that are `own` or on the list, with no branch.
template <int COUNT>
__attribute__((always_inline)) inline uint64_t without_known(uint64_t hits, const uint32_t* members, uint32_t own,
                                                             const Keys* list, int size) {
  Words some[COUNT], least[COUNT];
  for (int v = 0; v < COUNT; ++v) some[v] = load<Words>(members + v * LANES), least[v] = some[v] ^ own;
#pragma GCC unroll 8
  for (int i = 0; i < size; ++i) {
    const Words entry = Words{} + load<uint32_t>(reinterpret_cast<const char*>(list) + i * sizeof(int64_t));
    for (int v = 0; v < COUNT; ++v) least[v] = lower(least[v], some[v] ^ entry);
  }
  for (int v = 0; v < COUNT; ++v) hits &= ~(uint64_t(signs(Int(least[v]) - (STAMPS + 1))) << v * LANES);
  return hits;
}

// The same for a long list, where a hit's rank tells the run of 32 entries in which it would be.
inline uint64_t new_to_long(uint64_t hits, const int32_t* ranks, const uint32_t* members, uint32_t own, const Keys* list, int size) {
  const int64_t* keys = reinterpret_cast<const int64_t*>(list);
  for (uint64_t rest = hits; rest; rest &= rest - 1) {
    const int at = __builtin_ctzll(rest);
    const int64_t key = int64_t(uint64_t(ranks[at]) << 32 | (members[at] & ~STAMPS));
    int first = 0;
    for (int end = 32; end < size; end += 32) first += keys[end - 1] < key;
    const int64_t* run = keys + (32 * first + 32 < size ? 32 * first : size - 32);
    const Words member = Words{} + members[at];
    Words least = member ^ own;
    for (int v = 0; v < 32; v += KEYS) least = lower(least, load<Words>(run + v) ^ member);
    hits ^= uint64_t((signs(Int(least) - (STAMPS + 1)) & 0x5555) != 0) << at;
  }
  return hits;
}

// The same for up to 64 members. Most hits are on the list already.
__attribute__((always_inline)) inline uint64_t new_hits(uint64_t hits, const int32_t* ranks, const uint32_t* members, int n,
                                                        uint32_t own, const Keys* list, int size) {
  if (size > 8 * LANES && size >= 32) return new_to_long(hits, ranks, members, own, list, size);
  if (LANES == 16 && __builtin_popcountll(hits) > 3) {
    if (n <= 32) return without_known<2>(hits, members, own, list, size);
    if (n <= 48) return without_known<3>(hits, members, own, list, size);
    return without_known<4>(hits, members, own, list, size);
  }
  for (uint64_t rest = hits; rest; rest &= rest - 1) {
    const Words member = Words{} + members[__builtin_ctzll(rest)];
    Words least = member ^ own;
    for (int v = 0; v < size / KEYS; ++v) least = lower(least, Words(list[v]) ^ member);
    hits ^= uint64_t((signs(Int(least) - (STAMPS + 1)) & 0x5555) != 0) << __builtin_ctzll(rest);
  }
  return hits;
}

// With SIZE above 0 the list has so many entries, and stays in registers. It is read without its
// lock until an entry seems to be new. A stale bar is only higher, and an entry that was seen on
// the list is either there still or beaten for good, so nothing is lost.
template <int SIZE>
inline void offer_to(const int32_t* ranks, const uint32_t* members, int n, uint32_t own, int64_t* list, int size) {
  const int vectors = (SIZE ? SIZE : size) / KEYS;
  Keys held[(SIZE ? SIZE : LONGEST_SHORTLIST) / KEYS];
  for (int v = 0; v < vectors; ++v) held[v] = load<Keys>(list + v * KEYS) & ~LOCKED;
  int32_t bar = int32_t(held[vectors - 1][KEYS - 1] >> 32);
  bool locked = false;
  for (int first = 0; first < n; first += 64) {
    uint64_t hits = new_hits(hits_of(ranks + first, n - first, bar), ranks + first, members + first, n - first, own,
                             held, vectors * KEYS);
    if (!hits) continue;
    if (!std::exchange(locked, true)) {
      lock(list);
      Keys changes = {};
      for (int v = 0; v < vectors; ++v) {
        const Keys now = load<Keys>(list + v * KEYS) & ~LOCKED;
        changes |= now ^ held[v], held[v] = now;
      }
      if (signs(Int(changes) != 0)) {
        first -= 64;  // Another thread came between, so these members are looked at again.
        continue;
      }
    }
    for (; hits; hits &= hits - 1) {
      const int at = first + __builtin_ctzll(hits);
      const Keys key = Keys{} + int64_t(uint64_t(ranks[at]) << 32 | members[at]);
      for (int v = vectors - 1; v >= 0; --v) {
        const Keys before = v ? held[v - 1] : Keys{} + INT64_MIN;
        const Keys shifted = mix(before, held[v], Shifted{}, std::make_index_sequence<KEYS>{});
        const Keys higher = key > shifted ? key : shifted;
        held[v] = higher < held[v] ? higher : held[v];
      }
    }
    bar = int32_t(held[vectors - 1][KEYS - 1] >> 32);
  }
  if (!locked) return;
  store(list, held[0] | Keys{LOCKED});
  for (int v = 1; v < vectors; ++v) store(list + v * KEYS, held[v]);
  __atomic_store_n(list, held[0][0], __ATOMIC_RELEASE);
}

void offer(const int32_t* ranks, const uint32_t* members, int n, uint32_t own, int64_t* list, int size) {
  if (size == 16) return offer_to<16>(ranks, members, n, own, list, size);
  if (size == 24) return offer_to<24>(ranks, members, n, own, list, size);
  if (size == 32) return offer_to<32>(ranks, members, n, own, list, size);
  offer_to<0>(ranks, members, n, own, list, size);
}
