// The filter: a warp takes a strip against all of its meeting's right rows, a tile at a time, and
// appends the pairs whose codes are near to a list of words.
#pragma once
#include "meet.cuh"

constexpr int STRIP_TILES = 64;  // The most that a strip has, as a group has up to 2,048 rows.
constexpr int DENSE = 64;        // Candidates in half a tile, from which it is scored as a block.

// The candidates of one left row in one tile.
struct alignas(16) Word {
  int left;       // Its position.
  int right;      // Where the tile's right rows begin, as in a Meeting.
  unsigned bits;  // Which of them are near.
  int first;      // The number of its first candidate, once the words are sorted.
};

// The counters go on past `room`, so that the host can tell by how much to shorten the pass.
struct Words {
  Word* each;
  unsigned* rows;  // Each word's row among the pass's strips, by which they are sorted.
  int* dense;      // The first word of each dense half of a tile, which keeps all its 32 words.
  u64* counts;     // Of words, of dense halves, and of candidates.
  i64 room;
};

DEVICE unsigned low_bits(int count) { return count >= 32 ? ~0u : (1u << greatest(count, 0)) - 1; }

// Appends the words of half a tile, given one in each lane.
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

// The same value, which the compiler must now keep in a register of its own. It would otherwise
// work it out again for every tile.
DEVICE int held(int value) { return __shfl_sync(ALL_LANES, value, lane()); }

// A code of so many chunks is loaded in runs: two pieces if the width allows, and else one.
template <int CHUNKS>
constexpr unsigned RUNS = CHUNKS % 2 ? 4 * CHUNKS : 2 * CHUNKS;

// This lane's pieces of the code that begins with run `first`.
template <int CHUNKS, int ROWS>
DEVICE void load_code(Piece (&pieces)[CHUNKS][ROWS], int row, const Piece* codes, unsigned first) {
  constexpr int RUN = 4 * CHUNKS / RUNS<CHUNKS>;
  struct alignas(8 * RUN) Run { Piece pieces[RUN]; };
  const Run* runs = reinterpret_cast<const Run*>(codes) + (first + lane() % 4);
#pragma unroll
  for (int r = 0; r < CHUNKS / RUN; ++r) {
    Run run = runs[4 * r];
#pragma unroll
    for (int p = 0; p < RUN; ++p) pieces[RUN * r + p][row] = run.pieces[p];
  }
}

// A pass covers the tiles from `begin` to `end`, where each strip has STRIP_TILES numbers.
// The left codes stay in registers if they have 1 to 4 CHUNKS; 0 stands for any wider ones.
template <int CHUNKS>
DEVICE void filter(Block left, Block right, i64 pieces, Meetings meetings, Limits limits, i64 begin,
                   i64 end, Words words) {
  i64 strip = begin / STRIP_TILES + warp_index();
  if (strip * STRIP_TILES >= end) return;
  int number = range_of(meetings.strips, int(meetings.count), int(strip));
  Meeting meeting = meetings.each[number];
  int top = (int(strip) - meetings.strips[number]) * STRIP_ROWS;
  int edge = int(greatest(begin - strip * STRIP_TILES, i64(0))) * TILE_COLUMNS;
  if (meeting.triangle) edge = greatest(edge, top);
  int stop = int(least((end - strip * STRIP_TILES) * TILE_COLUMNS, i64(meeting.columns)));
  auto row_at = [&](int r) { return position(meetings.lists, meeting.left + least(top + r, meeting.rows - 1)); };
  auto column_at = [&](int c) { return position(meetings.lists, meeting.right + least(c, meeting.columns - 1)); };

  // |a - b|^2 <= limit implies a.b - ceil((|a|^2 - limit) / 2) >= floor(|b|^2 / 2). Each sum starts
  // from its left row's part of that, which the tensor cores add at no cost.
  int rows[8], starts[8][2], sources[8];
  Piece a[CHUNKS ? CHUNKS : 1][8];
#pragma unroll
  for (int k = 0; k < 8; ++k) {
    rows[k] = row_at(left_row(k));
    int start = -((left.squares[rows[k]] - limit_of(limits, rows[k]) + 1) >> 1);
    if (top + left_row(k) >= meeting.rows) start = -(1 << 30);
    starts[k][0] = held(start), starts[k][1] = held(starts[k][0]), sources[k] = held(8 * (lane() % 4) + k);
    if constexpr (CHUNKS > 0) load_code(a, k, left.codes, rows[k] * RUNS<CHUNKS>);
  }

  int next = column_at(edge + lane());  // Each lane looks up one right row, a tile ahead.
#pragma unroll 1
  for (; edge < stop; edge += TILE_COLUMNS) {
    int columns[4], half = right.squares[next] >> 1, sums[8][8];
#pragma unroll
    for (int j = 0; j < 4; ++j) columns[j] = __shfl_sync(ALL_LANES, CHUNKS ? next * RUNS<CHUNKS> : next, right_row(j));
    next = column_at(edge + TILE_COLUMNS + lane());
#pragma unroll
    for (int i = 0; i < 64; ++i) sums[i / 8][i % 8] = starts[i / 8][i % 2];
    if constexpr (CHUNKS > 0) {
      Piece b[CHUNKS][4];
#pragma unroll
      for (int j = 0; j < 4; ++j) load_code(b, j, right.codes, columns[j]);
#pragma unroll
      for (int chunk = 0; chunk < CHUNKS; ++chunk) multiply(sums, a[chunk], b[chunk]);
    } else {
      multiply_codes(sums, left.codes, rows, right.codes, columns, int(pieces));
    }

    int halves[8];
    bool near = false;
#pragma unroll
    for (int c = 0; c < 8; ++c) {
      int most = sums[0][c];
#pragma unroll
      for (int k = 1; k < 8; ++k) most = greatest(most, sums[k][c]);
      halves[c] = __shfl_sync(ALL_LANES, half, sources[c]);
      near |= most >= halves[c];
    }
    if (!__any_sync(ALL_LANES, near)) continue;

#pragma unroll
    for (int k = 0; k < 8; k += 4) {
      unsigned bytes = 0;  // Byte i has this lane's eight bits of row 8 (k + i) + g.
#pragma unroll
      for (int i = 0; i < 32; ++i) bytes |= unsigned(sums[k + i / 8][i % 8] >= halves[i % 8]) << i;
      unsigned bits = 0;  // Lane r collects row 8 k + r.
#pragma unroll
      for (int t = 0; t < 4; ++t)
        bits |= (__shfl_sync(ALL_LANES, bytes, lane() % 8 * 4 + t) >> lane() / 8 * 8 & 255) << 8 * t;
      int r = 8 * k + lane();
      bits &= low_bits(meeting.columns - edge);
      if (meeting.triangle) bits &= ~low_bits(top + r + 1 - edge);
      append_words(words, {row_at(r), meeting.right + edge, bits, 0}, unsigned(warp_index()) * STRIP_ROWS + r);
    }
  }
}

#define FILTER_ARGUMENTS \
  Block left, Block right, i64 pieces, Meetings meetings, Limits limits, i64 begin, i64 end, Words words

TILE_KERNEL filter_32(FILTER_ARGUMENTS) { filter<1>(left, right, pieces, meetings, limits, begin, end, words); }
TILE_KERNEL filter_64(FILTER_ARGUMENTS) { filter<2>(left, right, pieces, meetings, limits, begin, end, words); }
TILE_KERNEL filter_96(FILTER_ARGUMENTS) { filter<3>(left, right, pieces, meetings, limits, begin, end, words); }
TILE_KERNEL filter_128(FILTER_ARGUMENTS) { filter<4>(left, right, pieces, meetings, limits, begin, end, words); }
TILE_KERNEL filter_wide(FILTER_ARGUMENTS) { filter<0>(left, right, pieces, meetings, limits, begin, end, words); }
