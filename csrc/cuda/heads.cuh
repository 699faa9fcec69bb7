// The heads of shortlists become candidates, and once those are scored, only each list's best stay.
#pragma once
#include "shortlists.cuh"

// A thread per candidate: the first `length` entries of each list from `first` on.
KERNEL pair_heads(Shortlists lists, i64 first, i64 length, Candidates candidates) {
  i64 i = thread_index(), row = first + i / length;
  if (i >= candidates.count) return;
  u64 key = lists.keys[row * lists.size + i % length];
  candidates.pairs[i] = {int(row), position_of(key)}, candidates.weights[i] = key == NO_ENTRY ? DROPPED : PENDING;
}

struct alignas(8) Head {
  int position, weight;
};

// Keeps each list's `k` best, where k < length. A list is `tied` if float64 might prefer the next
// entry to one of those, as in `raise_bars`.
KERNEL best_heads(Candidates candidates, i64 length, i64 k, double absolute, double relative, Head* best, int* tied) {
  i64 i = thread_index(), row = i / length;
  if (i >= candidates.count) return;
  const float none = __int_as_float(0xff800000);
  auto weight_at = [&](i64 at) { return is_kept(candidates, at) ? __int_as_float(candidates.weights[at]) : none; };
  float weight = weight_at(i), before = -none;
  int ahead = 0;
  for (i64 other = row * length; other < (row + 1) * length; ++other)
    if (float own = weight_at(other); own > weight || (own == weight && other < i)) ++ahead, before = least(before, own);
  if (ahead < k) best[row * k + ahead] = {candidates.pairs[i].right, __float_as_int(weight)};
  if (ahead == k) tied[row] = is_kept(candidates, i) && !(weight < before - 3 * (absolute + relative * fabs(double(before))));
}
