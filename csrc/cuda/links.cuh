// The tiles of a local join, as in csrc/cpu/links.hpp: around each centre, the nodes that it lists
// and those that list it. `links` is a copy of each shortlist's first entries.
#pragma once
#include "shortlists.cuh"

constexpr int LOTS = 64;

// Consecutive positions. The centres are those whose lot is from `begin` up to `end`.
struct Band {
  i64 first, count, begin, end;
};

DEVICE bool is_centre(Band band, int at) {
  return at >= band.first && at < band.first + band.count && at % LOTS >= band.begin && at % LOTS < band.end;
}

// A thread per link: counts those that lead to each centre. Given where each centre's start, it also
// lists them, with their sources in place of their targets.
KERNEL reverse_links(Shortlists links, i64 total, Band band, int* counts, const int* starts, u64* reversed) {
  i64 i = thread_index();
  if (i >= total) return;
  u64 key = links.keys[i];
  if (key == NO_ENTRY || !is_centre(band, position_of(key))) return;
  int centre = position_of(key) - int(band.first), place = atomicAdd(&counts[centre], 1);
  if (starts) reversed[starts[centre] + place] = key >> 32 << 32 | 4 * (i / links.size);
}

// Appends the positions of the wanted keys. A lane reads every 32nd key, from its own number on.
template <class Wanted>
DEVICE void add_members(int* members, int& count, const u64* keys, int size, Wanted wanted) {
  for (int i = lane(); i - lane() < size; i += 32) {
    bool added = i < size && keys[i] != NO_ENTRY && wanted(keys[i]);
    unsigned lanes = __ballot_sync(ALL_LANES, added);
    if (added) members[count + rank_among(lanes)] = position_of(keys[i]);
    count += __popc(lanes);
  }
}

// A warp per position of the band. All the members of its tile ask. Those that it lists come first,
// and then the nearest others from `first_listed` on, up to `listed` in all.
KERNEL link_tiles(Shortlists links, Band band, const int* starts, u64* reversed, i64 listed, i64 first_listed,
                  Meetings meetings) {
  int at = int(warp_index()), used = int(links.size);
  if (at >= band.count) return;
  const u64* own = links.keys + (band.first + at) * used;
  u64* others = reversed + starts[at];
  int degree = starts[at + 1] - starts[at], first = starts[at] + at * used, count = 0;
  int* members = meetings.lists + first;
  if (is_centre(band, int(band.first) + at)) add_members(members, count, own, used, [](u64) { return true; });
  for (int i = lane(); i < degree; i += 32) {
    bool is_own = false;
    for (int j = 0; j < count; ++j) is_own |= position_of(own[j]) == position_of(others[i]);
    if (is_own) others[i] = NO_ENTRY;
  }

  int room = int(listed) - count;
  u64 bar = degree > room ? 0 : NO_ENTRY;  // The others below it are listed.
  for (; room > 0 && bar < NO_ENTRY; --room) {
    u64 next = NO_ENTRY;
    for (int i = lane(); i < degree; i += 32)
      if (others[i] >= bar && position_of(others[i]) >= first_listed) next = least(next, others[i]);
    bar = ~team_max(~next) + 1;
  }
  auto is_listed = [&](u64 key) { return key < bar && position_of(key) >= first_listed; };
  add_members(members, count, others, degree, is_listed);
  int columns = count;
  add_members(members, count, others, degree, [&](u64 key) { return !is_listed(key); });
  if (lane() == 0) meetings.each[at] = {first, count, first, columns, 0}, meetings.strips[at] = columns ? strips_in(count) : 0;
}
