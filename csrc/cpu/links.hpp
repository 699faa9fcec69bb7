// The tiles of a local join: around each node, those that it lists and those that list it.
#pragma once

#include <vector>

#include "meetings.hpp"

namespace graphbuild {

// Some consecutive shortlists, of which the first `used` entries are links.
struct Lists {
  const int64_t* keys;
  int64_t first, count;
  int size, used;
};

// A join's centres are the positions whose lot lies in a range.
struct Centres {
  static constexpr uint32_t LOTS = 64;
  uint32_t begin, end;

  bool has(uint32_t position) const { return position % LOTS - begin < end - begin; }
};

// Adds to each centre's count the links that lead to it.
void count_links(const Lists&, Centres, int32_t* counts, int64_t positions);

// Copies the links that lead to a band's centres, reversed, to `ends[position - first]++`.
void reverse_links(const Lists&, Centres, int64_t first, int64_t count, uint32_t* ends, int64_t* reversed, size_t room);

struct TileRule {
  static constexpr int MOST_ROWS = 4096;  // A hub that has more is the centre of several tiles.
  int listed;            // The most members of a tile that are listed: the centre's nearest.
  int64_t first_listed;  // Under `against`, the first position of the second set.
  uint32_t fresh;        // A bit for each stamp that marks a link as fresh.
};

// Writes the members of the band's tiles, and where each tile ends. Returns the number of tiles.
size_t link_tiles(const Lists& band, Centres, const uint32_t* ends, int64_t* reversed, TileRule, uint32_t* members,
                  int64_t* tile_ends);

}  // namespace graphbuild
