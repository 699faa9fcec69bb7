// The loops that decide which rows are kept. graphbuild/duplicates/greedy.py explains them.
// Rows are named by their rank in the order in which they are taken.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>

namespace graphbuild::exports {

// An undecided row is waiting once this pass has seen it linked to an undecided row before it.
enum Fate : uint8_t { kUndecided, kWaiting, kKept, kDropped };

// An edge as one number, which sorts by its later end.
inline uint64_t edge_key(uint32_t earlier, uint32_t later) { return uint64_t{later} << 32 | earlier; }
inline uint32_t earlier_end(uint64_t key) { return uint32_t(key); }
inline uint32_t later_end(uint64_t key) { return uint32_t(key >> 32); }

// Drops the rows that follow a kept neighbour. Of the edges between two undecided rows, it writes
// those below `cut` to `keys`, and returns their number.
inline size_t hold_undecided(uint8_t* fates, const int32_t* ranks, const int32_t* src,
                             const int32_t* dst, size_t count, uint64_t cut, uint64_t* keys) {
  size_t held = 0;
  for (size_t i = 0; i < count; ++i) {
    const auto [earlier, later] = std::minmax(ranks[src[i]], ranks[dst[i]]);
    if (fates[earlier] == kDropped || fates[later] == kDropped) continue;
    if (fates[earlier] == kKept) {
      fates[later] = kDropped;
      continue;
    }
    fates[later] = kWaiting;
    keys[held] = edge_key(earlier, later);
    held += keys[held] < cut;
  }
  return held;
}

// Removes the keys with a dropped end, and returns how many are left.
inline size_t discard_decided(const uint8_t* fates, uint64_t* keys, size_t count) {
  const auto decided = [fates](uint64_t key) {
    return fates[earlier_end(key)] == kDropped || fates[later_end(key)] == kDropped;
  };
  return std::remove_if(keys, keys + count, decided) - keys;
}

// Drops the later end of each edge whose earlier end is not dropped, from two ascending lists of keys.
// By the time an edge comes up, all edges that could drop its earlier end have come up.
inline void drop_followers(uint8_t* fates, const uint64_t* a, size_t a_count, const uint64_t* b, size_t b_count) {
  for (const uint64_t *a_end = a + a_count, *b_end = b + b_count; a < a_end || b < b_end;) {
    const uint64_t key = b == b_end || (a < a_end && *a < *b) ? *a++ : *b++;
    if (fates[earlier_end(key)] != kDropped) fates[later_end(key)] = kDropped;
  }
}

// Ends a pass, from its keys in ascending order. Returns the number of rows still undecided.
inline size_t decide(uint8_t* fates, size_t rows, const uint64_t* keys, size_t count, uint64_t cut) {
  drop_followers(fates, keys, count, nullptr, 0);
  size_t undecided = 0;
  for (size_t row = 0; row < rows; ++row) {
    if (fates[row] == kDropped) continue;
    const bool waits = fates[row] == kWaiting && row >= later_end(cut);
    fates[row] = waits ? kUndecided : kKept;
    undecided += waits;
  }
  return undecided;
}

}  // namespace graphbuild::exports
