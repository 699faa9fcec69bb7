// A meeting is some rows of a left group against some rows of a right group. The filter takes it
// in strips of TILE left rows.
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
DEVICE int strips_in(int rows) { return (rows + TILE - 1) / TILE; }

// Pairs of groups. Of each right group only the rows from `begin` to `end` take part.
struct Schedule {
  const Pair* groups;
  i64 count, begin, end, directed;
};

DEVICE Meeting whole_meeting(Block left, Block right, Schedule schedule, i64 i) {
  Pair groups = schedule.groups[i];
  int top = left.starts[groups.left], edge = right.starts[groups.right];
  int columns = least(right.starts[groups.right + 1] - edge, int(schedule.end)) - int(schedule.begin);
  int rows = columns > 0 ? left.starts[groups.left + 1] - top : 0;
  bool triangle = !schedule.directed && left.nodes[top] == right.nodes[edge];
  return {top, rows, edge + int(schedule.begin), columns, triangle};
}

// With no cell bound, a thread per pair of groups, which is one meeting.
KERNEL meet(Block left, Block right, Schedule schedule, Meetings meetings) {
  i64 i = thread_index();
  if (i >= schedule.count) return;
  meetings.each[i] = whole_meeting(left, right, schedule, i);
  meetings.strips[i] = strips_in(meetings.each[i].rows);
}

// No pair whose codes have a squared distance above the limit of its left row is an edge.
struct Limits {
  const int* each;  // By left position; null if all rows have the `common` one.
  i64 common;
};

DEVICE int limit_of(Limits limits, int row) {
  return limits.each ? limits.each[row] : int(limits.common);
}

// Lists the positions of the rows whose terms are above `low` and at most `high`, and returns
// their number. The list may take the place of the terms.
DEVICE int list_rows(int* list, const int* terms, int first, int count, int low, int high) {
  int listed = 0;
  for (int base = 0; base < count; base += 32) {
    int r = base + lane();
    bool kept = r < count && terms[r] > low && terms[r] <= high;
    unsigned lanes = __ballot_sync(ALL_LANES, kept);
    __syncwarp();
    if (kept) list[listed + rank_among(lanes)] = first + r;
    listed += __popc(lanes);
  }
  return listed;
}

// The cell bound, a warp per pair of groups. A pair's gap times |A - B| is the sum of a term for
// each row (see CellRule). So a left row has only so much room for a right row's term, if the gap's
// square is to be within `share` of its limit. The left rows with much room make one meeting and
// those with little another, each with the right rows that fit. Each has `stride` places for lists.
KERNEL trim(Block left, Block right, Schedule schedule, Meetings meetings, i64 pieces,
            const Piece* centroids, Limits limits, double share, i64 stride) {
  constexpr int FAR = 1 << 30;
  i64 i = warp_index();
  if (i >= schedule.count) return;
  Meeting whole = whole_meeting(left, right, schedule, i);
  int* rooms = meetings.lists + (2 * i + 1) * stride;
  int *terms = rooms + whole.rows, lowest = FAR, highest = -FAR;
  if (whole.rows) {
    const Piece* a = centroids + left.cells[whole.left] * pieces;
    const Piece* b = centroids + right.cells[whole.right] * pieces;
    for (int r = lane(); r < whole.columns; r += 32) {
      terms[r] = along(right.codes + (whole.right + r) * pieces, b, a, int(pieces));
      lowest = least(lowest, terms[r]);
    }
    // Both roundings up are more than float32 can lose, and can only keep more rows.
    float unit = float(share * separation(a, b, int(pieces))) * 1.00001f;
    for (int r = lane(); r < whole.rows; r += 32) {
      rooms[r] = int(sqrtf(unit * float(limit_of(limits, whole.left + r)))) + 1 -
                 along(left.codes + (whole.left + r) * pieces, a, b, int(pieces));
      highest = greatest(highest, rooms[r]);
    }
  }
  lowest = -team_max(-lowest), highest = team_max(highest);

  // In a triangle every term is 0 and every room the same, so the first meeting has all the rows.
  int ends[] = {highest, (highest + lowest) >> 1, lowest - 1};
#pragma unroll
  for (int band = 0; band < 2; ++band) {
    int first = int((2 * i + band) * stride);
    Meeting kept = {first, 0, first + whole.rows, 0, whole.triangle};
    if (highest >= lowest) {
      kept.rows = list_rows(meetings.lists + kept.left, rooms, whole.left, whole.rows, ends[band + 1], ends[band]);
      kept.columns = list_rows(meetings.lists + kept.right, terms, whole.right, whole.columns, -FAR, ends[band]);
    }
    if (lane() == 0) meetings.each[2 * i + band] = kept, meetings.strips[2 * i + band] = strips_in(kept.rows);
  }
}
