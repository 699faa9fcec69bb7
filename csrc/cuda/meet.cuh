// A meeting is some rows of a left group against some rows of a right group. The filter takes it
// in strips of STRIP_ROWS left rows.
#pragma once
#include "tile.cuh"

// Each side is a range of `Meetings.lists`, or of the block's positions if there are no lists.
struct Meeting {
  int left, rows, right, columns;
  int triangle;  // Whether both sides are the same rows, and each pair is wanted once.
};

struct Meetings {
  Meeting* each;
  int* strips;  // How many each has; after a scan, the number of its first one.
  i64 count;
  int* lists;
};

DEVICE int position(const int* lists, int index) { return lists ? lists[index] : index; }
DEVICE int strips_in(int rows) { return (rows + STRIP_ROWS - 1) / STRIP_ROWS; }

// A thread per pair of groups. Of each right group only the rows from `begin` to `end` take part.
KERNEL meet(Block left, Block right, const Pair* groups, i64 begin, i64 end, i64 directed,
            Meetings meetings) {
  i64 i = thread_index();
  if (i >= meetings.count) return;
  int top = left.starts[groups[i].left], rows = left.starts[groups[i].left + 1] - top;
  int edge = right.starts[groups[i].right], size = right.starts[groups[i].right + 1] - edge;
  int columns = least(size, int(end)) - int(begin);
  bool triangle = !directed && left.nodes[top] == right.nodes[edge];
  meetings.each[i] = {top, rows, edge + int(begin), columns, triangle};
  meetings.strips[i] = columns > 0 ? strips_in(rows) : 0;
}

// No pair whose codes have a squared distance above the limit of its left row is an edge.
struct Limits {
  const int* each;  // By left position; null if all rows have the `common` one.
  i64 common;
};

DEVICE int limit_of(Limits limits, int row) {
  return limits.each ? limits.each[row] : int(limits.common);
}

// Lists the positions of the lanes that are `kept`, after the `count` that are there.
DEVICE void list_kept(int* list, int& count, int position, bool kept) {
  unsigned lanes = __ballot_sync(ALL_LANES, kept);
  if (kept) list[count + rank_among(lanes)] = position;
  count += __popc(lanes);
}

// The cell bound, a warp per meeting. A pair's gap times |A - B| is the sum of a term for each
// row (see CellRule), so a row stays only if its term and the other side's least leave a gap whose
// square is within `share` of the limit. Each meeting has `stride` places in the lists.
KERNEL trim(Block left, Block right, i64 pieces, const Piece* centroids, Limits limits, double share,
            i64 stride, Meetings meetings) {
  i64 i = warp_index();
  if (i >= meetings.count || meetings.each[i].columns <= 0) return;
  Meeting whole = meetings.each[i];
  const Piece* a = centroids + left.cells[whole.left] * pieces;
  const Piece* b = centroids + right.cells[whole.right] * pieces;
  Meeting kept = {int(i * stride), 0, int(i * stride) + whole.rows, 0, whole.triangle};
  int* terms = meetings.lists + kept.right;  // The right rows' positions will replace them.

  int lowest = 1 << 30;
  for (int r = lane(); r < whole.columns; r += 32) {
    terms[r] = along(right.codes + (whole.right + r) * pieces, b, a, int(pieces));
    lowest = least(lowest, terms[r]);
  }
  lowest = -team_max(-lowest);

  // Both roundings up are more than float32 can lose, and can only keep more rows.
  float unit = float(share * separation(a, b, int(pieces))) * 1.00001f;
  int highest = -(1 << 30);
  for (int base = 0; base < whole.rows; base += 32) {
    int row = whole.left + least(base + lane(), whole.rows - 1);
    int room = int(sqrtf(unit * float(limit_of(limits, row)))) + 1;
    room -= along(left.codes + row * pieces, a, b, int(pieces));
    highest = greatest(highest, room);
    list_kept(meetings.lists + kept.left, kept.rows, row, base + lane() < whole.rows && room >= lowest);
  }
  highest = team_max(highest);

  for (int base = 0; kept.rows && base < whole.columns; base += 32) {
    int r = base + lane();
    bool near = r < whole.columns && terms[r] <= highest;
    __syncwarp();
    list_kept(terms, kept.columns, whole.right + r, near);
  }
  __syncwarp();
  if (lane() == 0) meetings.each[i] = kept, meetings.strips[i] = strips_in(kept.rows);
}
