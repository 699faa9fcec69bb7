// The kernels of LSH, which make keys and compare them. Include it after code_kernels.hpp.

// The codes are the columns here, so the largest product is found without crossing lanes.
void digits(const int8_t* panels, int n, int width, const int8_t* directions, const int32_t* starts,
            int count, uint32_t* keys) {
  for (int column = 0; column < n; column += PANEL) {
    Int highest[VECTORS], lowest[VECTORS];
    for (int v = 0; v < VECTORS; ++v) highest[v] = splat(INT32_MIN), lowest[v] = splat(INT32_MAX);
    for (int first = 0; first < count; first += ROWS) {
      int32_t numbers[ROWS];
      Int sums[ROWS][VECTORS];
      tile_from(directions, starts, first, count, panels + size_t(column) * width, width, numbers, sums);
#pragma GCC unroll 8
      for (int r = 0; r < ROWS; ++r)
        for (int v = 0; v < VECTORS; ++v) {
          const Int tagged = total(sums[r][v]) * (1 << DIGIT_BITS) + numbers[r];
          highest[v] = tagged > highest[v] ? tagged : highest[v];
          lowest[v] = tagged < lowest[v] ? tagged : lowest[v];
        }
    }
    for (int v = 0; v < VECTORS; ++v) {
      const Int largest = highest[v] > ~lowest[v] ? highest[v] : ~lowest[v];
      uint32_t* at = keys + column + v * LANES;
      const Int longer = load<Int>(at) * (1 << DIGIT_BITS) + (largest & ((1 << DIGIT_BITS) - 1));
      __builtin_memcpy(at, &longer, sizeof longer);
    }
  }
}

inline bool collided(const uint32_t* a, const uint32_t* b, int rounds, int words) {
  int round = 0;
  if (words == 1 && rounds >= LANES) {
    Int equal = load<Int>(a + rounds - LANES) == load<Int>(b + rounds - LANES);
    for (; round + LANES < rounds; round += LANES) equal |= load<Int>(a + round) == load<Int>(b + round);
    return signs(equal);
  }
  bool any = false;
  for (; round < rounds; ++round, a += words, b += words) {
    uint32_t difference = a[0] ^ b[0];
    for (int word = 1; word < words; ++word) difference |= a[word] ^ b[word];
    any |= !difference;
  }
  return any;
}

template <class Collided>
inline void clear_bits(uint64_t* mask, int mask_words, Collided collided) {
  for (int word = 0; word < mask_words; ++word) {
    uint64_t lost = 0;
    for (uint64_t bits = mask[word]; bits; bits &= bits - 1) {
      const int bit = __builtin_ctzll(bits);
      lost |= uint64_t(collided(word * 64 + bit)) << bit;
    }
    mask[word] ^= lost;
  }
}

void disown(uint64_t* mask, int mask_words, const uint32_t* keys, const uint32_t* const* column_keys,
            int rounds, int key_words, int width) {
  constexpr int LINE = 16;  // The usual case: one-word keys, with all that count in one cache line.
  if (key_words == 1 && width == LINE / 2) {
    typedef uint64_t Halves __attribute__((vector_size(16)));
    const Quads own[2] = {load<Quads>(keys), load<Quads>(keys + 4)}, lanes = {0, 1, 2, 3};
    const Quads counts[2] = {Quads(lanes < uint32_t(rounds)), Quads(lanes + 4 < uint32_t(rounds))};
    return clear_bits(mask, mask_words, [&](int c) {
      const auto half = [&](int h) { return Quads(own[h] == load<Quads>(column_keys[c] + 4 * h)) & counts[h]; };
      const Halves equal = Halves(half(0) | half(1));
      return (equal[0] | equal[1]) != 0;
    });
  }
  if (key_words > 1 || rounds > LINE || width < LINE)
    return clear_bits(mask, mask_words, [&](int c) { return collided(keys, column_keys[c], rounds, key_words); });
  Int own[LINE / LANES];
  __builtin_memcpy(own, keys, sizeof own);
  clear_bits(mask, mask_words, [&](int c) {
    uint32_t equal = 0;
    for (int v = 0; v < LINE / LANES; ++v) equal |= signs(own[v] == load<Int>(column_keys[c] + v * LANES)) << v * LANES;
    return (equal & ((1u << rounds) - 1)) != 0;
  });
}
