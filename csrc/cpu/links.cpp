#include "links.hpp"

#include <algorithm>
#include <stdexcept>

namespace graphbuild {
namespace {

uint32_t position_of(int64_t key) { return uint32_t(key) / (STAMPS + 1); }

// Calls `take` with the places, among the keys, of the links that lead to the centres of a band.
template <class Take>
void each_batch(const Lists& lists, Centres centres, int64_t first, int64_t count, Take take) {
  constexpr int TOGETHER = 1024;
  if (lists.count * lists.size > UINT32_MAX) throw std::invalid_argument("too many lists at once");
  uint32_t links[TOGETHER + LONGEST_SHORTLIST];
  uint8_t wanted[LONGEST_SHORTLIST];
  for (int64_t row = 0; row < lists.count;) {
    int found = 0;
    for (; row < lists.count && found < TOGETHER; ++row) {
      const int64_t* list = lists.keys + row * lists.size;
      for (int i = 0; i < lists.used; ++i)
        wanted[i] = (position_of(list[i]) - uint32_t(first) < uint32_t(count)) & centres.has(position_of(list[i]));
      for (int i = 0; i < lists.used; ++i) links[found] = uint32_t(row * lists.size + i), found += wanted[i];
    }
    take(links, found);
  }
}

// `some` is padded to a multiple of 8.
bool is_among(uint32_t position, const uint32_t* some, int count) {
  typedef uint32_t Four __attribute__((vector_size(16)));
  typedef uint64_t Two __attribute__((vector_size(16)));
  Two equal = {};
  for (int i = 0; i < count; i += 8) {
    Four eight[2];
    __builtin_memcpy(eight, some + i, sizeof eight);
    equal |= Two((eight[0] == position) | (eight[1] == position));
  }
  return (equal[0] | equal[1]) != 0;
}

}  // namespace

void count_links(const Lists& lists, Centres centres, int32_t* counts, int64_t positions) {
  each_batch(lists, centres, 0, positions, [&](const uint32_t* links, int count) {
    for (int i = 0; i < count; ++i) ++counts[position_of(lists.keys[links[i]])];
  });
}

void reverse_links(const Lists& lists, Centres centres, int64_t first, int64_t count, uint32_t* ends, int64_t* reversed,
                   size_t room) {
  constexpr int AHEAD = 16;
  each_batch(lists, centres, first, count, [&](const uint32_t* links, int found) {
    const auto end = [&](int i) -> uint32_t& { return ends[position_of(lists.keys[links[i]]) - first]; };
    for (int i = 0; i < found; ++i) {
      if (i + 2 * AHEAD < found) __builtin_prefetch(&end(i + 2 * AHEAD), 1);
      if (i + AHEAD < found) __builtin_prefetch(reversed + end(i + AHEAD), 1);
      if (end(i) >= room) throw std::out_of_range("the links have changed");
      const int64_t source = lists.first + links[i] / uint32_t(lists.size);
      reversed[end(i)++] = (lists.keys[links[i]] & ~int64_t(UINT32_MAX - STAMPS)) | source * (STAMPS + 1);
    }
  });
}

size_t link_tiles(const Lists& band, Centres centres, const uint32_t* ends, int64_t* reversed, TileRule rule,
                  uint32_t* members, int64_t* tile_ends) {
  uint32_t* next = members;
  size_t tiles = 0;
  for (int64_t row = 0; row < band.count; ++row) {
    if (!centres.has(uint32_t(band.first + row))) continue;
    const int64_t* list = band.keys + row * band.size;
    int forward = 0;
    uint32_t own[LONGEST_SHORTLIST + 8];
    for (int i = 0; i < band.used; ++i) own[i] = position_of(list[i]), forward += list[i] != NO_ENTRY;
    std::fill_n(own + band.used, 8, UINT32_MAX);

    int64_t *begin = reversed + (row ? ends[row - 1] : 0), *end = begin;
    for (const int64_t *key = begin, *last = reversed + ends[row]; key < last; ++key) *end = *key, end += !is_among(position_of(*key), own, band.used);
    int64_t* unlisted = rule.first_listed ? std::partition(begin, end, [&](int64_t key) { return position_of(key) >= rule.first_listed; }) : end;
    if (const int room = rule.listed - forward; unlisted - begin > room) std::nth_element(begin, begin + room, unlisted), unlisted = begin + room;

    const int64_t* rows = unlisted;
    do {
      uint32_t *const tile = next, any = 0;
      const auto add = [&](const int64_t* key, const int64_t* last, uint32_t roles) {
        for (; key < last; ++key) any |= *next++ = position_of(*key) << ROLE_BITS | roles | (rule.fresh >> (*key & STAMPS) & FRESH);
      };
      const uint32_t roles = rows == unlisted ? LISTED | ASKS : LISTED;
      const int64_t* last = rows + std::min<int64_t>(end - rows, TileRule::MOST_ROWS);
      add(list, list + forward, roles), add(begin, unlisted, roles), add(rows, last, ASKS);
      if (any & FRESH) tile_ends[tiles++] = next - members;
      else next = tile;
      rows = last;
    } while (rows < end);
  }
  return tiles;
}

}  // namespace graphbuild
