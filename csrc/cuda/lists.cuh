// Each left row's K best edges. A row's bar is a weight below which a pair is beaten by K others,
// in float64 too. The host ranks what is left, and settles near ties.
#pragma once
#include "block.cuh"

// Sorting by the first two words puts each row's entries together, the best first.
struct alignas(16) Entry {
  unsigned left, falling;
  i64 node;
};

// Turns a float32's bits into a number that falls as the float rises, and back.
DEVICE unsigned falling(unsigned bits) { return bits >> 31 ? bits : bits ^ 0x7fffffffu; }
DEVICE double weight_of(Entry entry) { return __int_as_float(falling(entry.falling)); }

KERNEL drop_beaten(Candidates candidates, const double* bars) {
  i64 i = thread_index();
  if (is_kept(candidates, i) && __int_as_float(candidates.weights[i]) < bars[candidates.pairs[i].left])
    candidates.weights[i] = DROPPED;
}

KERNEL enter(Block right, Candidates edges, Entry* entries) {
  i64 i = thread_index();
  if (i >= edges.count) return;
  entries[i] = {unsigned(edges.pairs[i].left), falling(edges.weights[i]), right.nodes[edges.pairs[i].right]};
}

struct Ranked {
  const Entry* entries;
  const int* order;
  i64 count, k;
};

DEVICE Entry entry_at(Ranked ranked, i64 place) { return ranked.entries[ranked.order[place]]; }

// Whether at least `ahead` entries of the same row come before this place.
DEVICE bool follows(Ranked ranked, i64 place, i64 ahead) {
  return place >= ahead && entry_at(ranked, place - ahead).left == entry_at(ranked, place).left;
}

// The bar allows for the errors of both weights, each up to `absolute` + `relative` times itself.
KERNEL raise_bars(Ranked ranked, double absolute, double relative, double* bars) {
  i64 i = thread_index();
  if (i >= ranked.count || !follows(ranked, i, ranked.k - 1) || follows(ranked, i, ranked.k)) return;
  Entry kth = entry_at(ranked, i);
  double bar = weight_of(kth) - 3 * (absolute + relative * fabs(weight_of(kth)));
  bars[kth.left] = greatest(bars[kth.left], bar);
}

// Appends each row's first K entries from the front of `kept`, and the others that reach its bar
// from the back. `counts` gets the number of each.
KERNEL cut_lists(Ranked ranked, const double* bars, Entry* kept, u64* counts) {
  i64 i = least(thread_index(), ranked.count - 1);
  Entry entry = entry_at(ranked, i);
  bool live = i == thread_index() && weight_of(entry) >= bars[entry.left];
  bool tied = follows(ranked, i, ranked.k);
  u64 front = append(&counts[0], live && !tied), back = append(&counts[1], live && tied);
  if (live) kept[tied ? ranked.count - 1 - back : front] = entry;
}
