// The steps of a counting sort of a graph's entries by (row, column). Entries are dealt to bands
// of consecutive rows, each small enough to be sorted in memory.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <stdexcept>
#include <vector>

namespace graphbuild::exports {

#pragma pack(push, 1)
struct Entry {
  uint16_t row;  // Counted from the band's first row.
  uint32_t column;
  uint32_t weight;  // The bits of a float.
};
#pragma pack(pop)

// Weights are summed as integers in this unit, so that no sum depends on the order of the edges.
constexpr double kStrengthUnit = 1.0 / (int64_t{1} << 31);

inline void count_nodes(int64_t* counts, const int32_t* nodes, size_t count) {
  for (size_t i = 0; i < count; ++i) ++counts[nodes[i]];
}

inline void sum_weights(int64_t* sums, const int32_t* nodes, const float* weight, size_t count) {
  for (size_t i = 0; i < count; ++i) sums[nodes[i]] += std::llrint(weight[i] / kStrengthUnit);
}

struct Hands {
  const int32_t* band_of;    // Per node.
  size_t nodes;
  const int64_t* first_row;  // Per band.
  Entry* entries;            // `capacity` per band.
  int64_t* held;             // Per band.
  int64_t capacity;
};

// Deals entries until a band's hand is full, and returns how many were dealt.
inline size_t deal(const Hands& hands, const int32_t* rows, const int32_t* columns,
                   const float* weight, size_t count) {
  for (size_t i = 0; i < count; ++i) {
    if (size_t(rows[i]) >= hands.nodes) throw std::out_of_range("no such row");
    const int32_t band = hands.band_of[rows[i]];
    if (hands.held[band] == hands.capacity) return i;
    uint32_t bits;
    std::memcpy(&bits, weight + i, 4);
    hands.entries[band * hands.capacity + hands.held[band]++] = {
        uint16_t(rows[i] - hands.first_row[band]), uint32_t(columns[i]), bits};
  }
  return count;
}

// Sorts keys by their upper halves, which have `bits` bits. Returns where the result lies.
inline const uint64_t* sort_row(uint64_t* keys, size_t count, int bits,
                                std::vector<uint64_t>& spare) {
  if (count < 48) {
    std::sort(keys, keys + count);
    return keys;
  }
  const int widest = count < 1024 ? 8 : 11;
  const int passes = (bits + widest - 1) / widest, width = (bits + passes - 1) / passes;
  const uint32_t digits = 1u << width;
  if (spare.size() < count) spare.resize(count);
  uint64_t *from = keys, *to = spare.data();
  uint32_t next[1 << 11];
  for (int pass = 0, shift = 32; pass < passes; ++pass, shift += width) {
    std::fill_n(next, digits, 0);
    for (size_t i = 0; i < count; ++i) ++next[(from[i] >> shift) & (digits - 1)];
    for (uint32_t digit = 0, sum = 0; digit < digits; ++digit) {
      const uint32_t size = next[digit];
      next[digit] = sum;
      sum += size;
    }
    for (size_t i = 0; i < count; ++i) to[next[(from[i] >> shift) & (digits - 1)]++] = from[i];
    std::swap(from, to);
  }
  return from;
}

struct Band {
  const int64_t* indptr;  // `rows` + 1 positions in the whole matrix.
  size_t rows, first_row, nodes;
  const double* scale;  // Per node, or null. An entry is multiplied by that of both its ends.
};

// `keys`, `columns` and `weights` have room for the band's entries.
inline void sort_band(const Band& band, const Entry* entries, uint64_t* keys, int32_t* columns,
                      float* weights) {
  const int64_t base = band.indptr[0], count = band.indptr[band.rows] - base;
  std::vector<int64_t> next(band.indptr, band.indptr + band.rows);
  for (int64_t i = 0; i < count; ++i) {
    const Entry entry = entries[i];
    if (entry.row >= band.rows || entry.column >= band.nodes ||
        next[entry.row] == band.indptr[entry.row + 1])
      throw std::out_of_range("the entries differ from those counted");
    keys[next[entry.row]++ - base] = uint64_t{entry.column} << 32 | entry.weight;
  }
  int bits = 1;
  while ((band.nodes - 1) >> bits) ++bits;
  std::vector<uint64_t> spare;
  for (size_t row = 0; row < band.rows; ++row) {
    const int64_t start = band.indptr[row] - base, size = band.indptr[row + 1] - band.indptr[row];
    const uint64_t* sorted = sort_row(keys + start, size, bits, spare);
    for (int64_t i = 0; i < size; ++i) {
      const uint32_t weight = uint32_t(sorted[i]);
      columns[start + i] = int32_t(sorted[i] >> 32);
      std::memcpy(weights + start + i, &weight, 4);
    }
    if (!band.scale) continue;
    // The scales are multiplied first, which keeps the matrix symmetric to the last bit.
    for (int64_t i = start; i < start + size; ++i)
      weights[i] = float(weights[i] * (band.scale[band.first_row + row] * band.scale[columns[i]]));
  }
}

}  // namespace graphbuild::exports
