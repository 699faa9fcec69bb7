// The filter: a block takes a strip against all of its meeting's right rows, a tile at a time, and
// appends the pairs whose codes are near to a list of words.
#pragma once
#include "meet.cuh"

constexpr int STRIP_TILES = 16;  // The most that a strip has, as a group has up to 2,048 rows.
constexpr int WORD_BITS = 32;    // A warp's 32 rows against so many right rows are a patch.
constexpr int DENSE = 64;        // Candidates in a patch, from which it is scored as a whole.

// The candidates of one left row in one patch.
struct alignas(16) Word {
  int left;       // Its position.
  int right;      // Where the patch's right rows begin, as in a Meeting.
  unsigned bits;  // Which of them are near.
  int first;      // The number of its first candidate, once the words are sorted.
};

// The counters go on past `room`, so that the host can tell by how much to shorten the pass.
struct Words {
  Word* each;
  unsigned* rows;  // Each word's row among the pass's strips, by which they are sorted.
  int* dense;      // The first word of each dense patch, which keeps all its 32 words.
  u64* counts;     // Of words, of dense patches, and of candidates.
  i64 room;
};

DEVICE unsigned low_bits(int count) { return count >= 32 ? ~0u : (1u << greatest(count, 0)) - 1; }

// Appends the words of a patch, given one in each lane.
DEVICE void append_words(Words words, Word word, unsigned row) {
  int found = team_sum(__popc(word.bits));
  if (!found) return;
  bool dense = found >= DENSE, wanted = dense || word.bits;
  u64 place = append(&words.counts[0], wanted);
  if (wanted && place < words.room) words.each[place] = word, words.rows[place] = row;
  if (lane()) return;
  atomicAdd(&words.counts[2], u64(found));
  if (dense && place + 32 <= words.room) words.dense[atomicAdd(&words.counts[1], u64(1))] = int(place);
}

// Which of a part's right rows are near to left row r of the warp, in lane r.
DEVICE unsigned near_bits(Sums& sums, int part, const int (&terms)[8], const int (&bars)[4]) {
  unsigned bytes = 0, bits = 0;  // Byte k has this lane's eight bits of row 8k + g.
#pragma unroll
  for (int i = 0; i < 32; ++i) bytes |= unsigned(sums.at(part, i / 8, i % 8) + terms[i % 8] >= bars[i / 8]) << i;
#pragma unroll
  for (int t = 0; t < 4; ++t)
    bits |= (__shfl_sync(ALL_LANES, bytes, lane() % 8 * 4 + t) >> lane() / 8 * 8 & 255) << 8 * t;
  return bits;
}

DEVICE bool any_reaches(Sums& sums, const int (&bars)[4]) {
  bool reaches = false;
#pragma unroll
  for (int k = 0; k < 4; ++k) {
    int most = sums.at(0, k, 0);
#pragma unroll
    for (int i = 1; i < 32; ++i) most = greatest(most, sums.at(i / 8, k, i % 8));
    reaches |= most >= bars[k];
  }
  return reaches;
}

// A pass covers the tiles from `begin` to `end`, where each strip has STRIP_TILES numbers.
template <int WIDEST>
DEVICE void filter(Block left, Block right, i64 width, Meetings meetings, Limits limits, i64 begin, i64 end,
                   Words words) {
  i64 strip = begin / STRIP_TILES + blockIdx.x;
  int number = range_of(meetings.strips, int(meetings.count), int(strip));
  Meeting meeting = meetings.each[number];
  int top = (int(strip) - meetings.strips[number]) * TILE;
  int first = int(greatest(begin - strip * STRIP_TILES, i64(0))) * TILE;
  if (meeting.triangle) first = greatest(first, top);
  int stop = int(least((end - strip * STRIP_TILES) * TILE, i64(meeting.columns)));
  auto row_at = [&](int r) { return position(meetings.lists, meeting.left + least(top + r, meeting.rows - 1)); };
  auto column_at = [&](int c) { return position(meetings.lists, meeting.right + least(c, meeting.columns - 1)); };

  // With each code's term -floor(|a|^2 / 2), |a - b|^2 <= limit implies that a.b and both terms add
  // up to at least -floor(limit / 2).
  int bars[4];
#pragma unroll
  for (int k = 0; k < 4; ++k) {
    int row = row_at(own_row(k));
    bars[k] = top + own_row(k) < meeting.rows ? -left.terms[row] - (limit_of(limits, row) >> 1) : 1 << 30;
  }

  auto visit = [&](int edge, Sums& sums, Terms tile_terms) {
    if (tile_terms.added && !__any_sync(ALL_LANES, any_reaches(sums, bars))) return;
#pragma unroll
    for (int part = 0; part < 4; ++part, edge += WORD_BITS) {
      int terms[8];
      tile_terms.load(terms, part);
      bool near = false;
#pragma unroll
      for (int k = 0; k < 4; ++k) {
        int most = sums.at(part, k, 0) + terms[0];
#pragma unroll
        for (int c = 1; c < 8; ++c) most = greatest(most, sums.at(part, k, c) + terms[c]);
        near |= most >= bars[k];
      }
      if (!__any_sync(ALL_LANES, near)) continue;
      int r = threadIdx.x;
      unsigned bits = near_bits(sums, part, terms, bars) & low_bits(meeting.columns - edge);
      if (meeting.triangle) bits &= ~low_bits(top + r + 1 - edge);
      append_words(words, {row_at(r), meeting.right + edge, bits, 0}, unsigned(thread_index()));
    }
  };
  for_each_tile<WIDEST, true>(side(left.codes, row_at), side(right.codes, column_at), right.terms, int(width), first, stop, visit);
}

#define FILTER(WIDEST)                                                                                    \
  (Block left, Block right, i64 width, Meetings meetings, Limits limits, i64 begin, i64 end, Words words) { \
    filter<WIDEST>(left, right, width, meetings, limits, begin, end, words);                              \
  }

FILTER_KERNEL filter_32 FILTER(32)
FILTER_KERNEL filter_64 FILTER(64)
FILTER_KERNEL filter_128 FILTER(128)
TILE_KERNEL filter_wide FILTER(ANY_WIDTH)
