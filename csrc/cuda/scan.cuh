// An exclusive prefix sum in place, in two launches of one warp per span.
#pragma once
#include "warp.cuh"

constexpr int SPAN = 1024;

// Only for the spans before the last, which are whole.
KERNEL sum_spans(const int* counts, i64 spans, int* sums) {
  i64 span = warp_index();
  if (span >= spans) return;
  int sum = 0;
#pragma unroll 8
  for (int i = lane(); i < SPAN; i += 32) sum += counts[span * SPAN + i];
  sum = team_sum(sum);
  if (lane() == 0) sums[span] = sum;
}

// Leaves the total in counts[count].
KERNEL scan_spans(int* counts, i64 count, const int* sums) {
  i64 span = warp_index(), begin = span * SPAN, end = least(begin + SPAN, count);
  if (begin >= count) return;
  int next = 0;
  for (i64 before = lane(); before < span; before += 32) next += sums[before];
  next = team_sum(next);
  for (i64 base = begin; base < end; base += 32) {
    i64 i = base + lane();
    int first = take_places(i < end ? counts[i] : 0, next);
    if (i < end) counts[i] = first;
  }
  if (end == count && lane() == 0) counts[count] = next;
}
