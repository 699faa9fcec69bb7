// Shortlists that stay on the device. Their keys and ranks are those of csrc/cpu/meetings.hpp, with
// no stamp. A list ends as the best of all that it was offered, in whatever order that was.
#pragma once
#include "filter.cuh"

constexpr u64 NO_ENTRY = 0x7ffffffe7fffffffull;

struct Shortlists {
  u64* keys;
  i64 size;
};

DEVICE int position_of(u64 key) { return int(unsigned(key) / 4); }

// Any number of threads may do this at once. Each place keeps the least key that comes to it, drops
// a repeat of that, and passes the others on. A place only ever falls, so a key may start beyond
// one that it has seen to be lower, however long ago.
DEVICE void insert(u64* list, int size, u64 key) {
  int place = 0;
  for (int high = size; place < high;) {
    int middle = (place + high) / 2;
    u64 held = peek(list + middle);
    if (held == key) return;
    if (held < key) place = middle + 1;
    else high = middle;
  }
  for (; place < size && key != NO_ENTRY; ++place) {
    u64 held = atomicMin(list + place, key);
    if (held == key) return;
    key = greatest(held, key);
  }
}

// Codes, and what each adds to its ranks.
struct Ranking {
  const Piece* codes;
  const int* squares;
};

// A code's squared length, and `weight` for each step of its value at `rest`.
KERNEL square_for_ranks(const Piece* codes, i64 count, i64 pieces, i64 rest, i64 weight, int* squares) {
  i64 row = thread_index();
  if (row >= count) return;
  const Piece* code = codes + row * pieces;
  int sum = int(weight) * (reinterpret_cast<const signed char*>(code)[rest] + 128);
  for (int p = 0; p < pieces; ++p) sum += dot(code[p], code[p]);
  squares[row] = sum;
}

// Under the inner product a rank has the order of the negated product, and is not negative.
DEVICE int by_product(int apart, float right_angle, float length) {
  int bits = __float_as_int((float(apart) - right_angle) * length);
  return ((bits ^ (bits >> 31 & 0x7fffffff)) >> 1) + (1 << 30);
}

// A block per strip of a meeting: offers its right rows to the lists of its left ones. If both sides
// have the same codes, no row is offered to itself.
TILE_KERNEL offer_tiles(Ranking left, Ranking right, i64 width, Meetings meetings, Shortlists lists,
                        const float* lengths, double right_angle) {
  int number = range_of(meetings.strips, int(meetings.count), int(blockIdx.x));
  Meeting meeting = meetings.each[number];
  int top = (int(blockIdx.x) - meetings.strips[number]) * TILE, size = int(lists.size);
  auto row_at = [&](int r) { return position(meetings.lists, meeting.left + least(top + r, meeting.rows - 1)); };
  auto column_at = [&](int c) { return position(meetings.lists, meeting.right + least(c, meeting.columns - 1)); };
  auto bar_of = [&](int row) { return int(peek(lists.keys + (row + i64(1)) * size - 1) >> 32); };

  int squares[4], bars[4];
#pragma unroll
  for (int k = 0; k < 4; ++k) {
    int row = row_at(own_row(k));
    squares[k] = left.squares[row], bars[k] = top + own_row(k) < meeting.rows ? bar_of(row) : -1;
  }

  auto visit = [&](int edge, Sums& sums, Terms tile_terms) {
    edge += 8 * (lane() % 4);
#pragma unroll
    for (int part = 0; part < 4; ++part, edge += WORD_BITS) {
      int terms[8], ranks[32];
      tile_terms.load(terms, part);
#pragma unroll
      for (int i = 0; i < 32; ++i) ranks[i] = squares[i / 8] + terms[i % 8] - 2 * sums.at(part, i / 8, i % 8);
      if (lengths) {
#pragma unroll
        for (int c = 0; c < 8; ++c) {
          float length = lengths[column_at(edge + c)];
#pragma unroll
          for (int i = c; i < 32; i += 8) ranks[i] = by_product(ranks[i], float(right_angle), length);
        }
      }
      unsigned hits = 0;
#pragma unroll
      for (int i = 0; i < 32; ++i) hits |= unsigned(ranks[i] <= bars[i / 8]) << i;
      for (hits &= (low_bits(meeting.columns - edge) & 255) * 0x01010101u; hits; hits &= hits - 1) {
        int hit = __ffs(hits) - 1, row = row_at(own_row(hit / 8)), column = column_at(edge + hit % 8), rank = 0;
#pragma unroll
        for (int i = 0; i < 32; ++i) rank = i == hit ? ranks[i] : rank;  // An index would leave the registers.
        if (row != column || left.codes != right.codes) insert(lists.keys + i64(row) * size, size, u64(rank) << 32 | 4u * column);
        int bar = bar_of(row);
#pragma unroll
        for (int k = 0; k < 4; ++k) bars[k] = k == hit / 8 ? bar : bars[k];
      }
      __syncwarp();
    }
  };
  for_each_tile<ANY_WIDTH>(side(left.codes, row_at), side(right.codes, column_at), right.squares, int(width), 0,
                           meeting.columns, visit);
}

// A thread per word: copies some 32-bit `words` of the lists at `positions`, or from `first` on.
KERNEL pick_words(Shortlists lists, const int* positions, i64 first, i64 count, const int* words, i64 width,
                  unsigned* picked) {
  i64 i = thread_index();
  if (i >= count * width) return;
  const u64* list = lists.keys + position(positions, int(first + i / width)) * lists.size;
  picked[i] = reinterpret_cast<const unsigned*>(list)[words[i % width]];
}
