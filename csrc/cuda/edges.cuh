// From scored candidates to the bytes that the host downloads, a thread per candidate or edge.
// Each step counts by warp, and after a scan of those counts writes in the same order.
#pragma once
#include "block.cuh"

DEVICE void count_lanes(bool counted, i64 threads, int* counts) {
  unsigned lanes = __ballot_sync(ALL_LANES, counted);
  if (lane() == 0 && thread_index() < threads) counts[warp_index()] = __popc(lanes);
}

KERNEL count_kept(Candidates candidates, int* counts) {
  count_lanes(is_kept(candidates, thread_index()), candidates.count, counts);
}

KERNEL gather_kept(Candidates candidates, const int* starts, Candidates edges) {
  i64 i = thread_index();
  int rank = rank_among(__ballot_sync(ALL_LANES, is_kept(candidates, i)));
  if (!is_kept(candidates, i)) return;
  int place = starts[warp_index()] + rank;
  edges.pairs[place] = candidates.pairs[i], edges.weights[place] = candidates.weights[i];
}

// Consecutive edges with one left position, whose right positions differ only in their low byte.
// csrc/cpu/runs.hpp turns them into nodes.
struct Run { int left, right, first; };

DEVICE bool starts_run(Candidates edges, i64 i) {
  if (i >= edges.count || i == 0) return i == 0;
  Pair pair = edges.pairs[i], before = edges.pairs[i - 1];
  return pair.left != before.left || pair.right >> 8 != before.right >> 8;
}

KERNEL count_runs(Candidates edges, int* counts) {
  count_lanes(starts_run(edges, thread_index()), edges.count, counts);
}

KERNEL pack_runs(Candidates edges, const int* starts, int* weights, Run* runs, unsigned char* lows) {
  i64 i = thread_index();
  int rank = rank_among(__ballot_sync(ALL_LANES, starts_run(edges, i)));
  if (i >= edges.count) return;
  Pair pair = edges.pairs[i];
  weights[i] = edges.weights[i], lows[i] = pair.right & 255;
  if (starts_run(edges, i)) runs[starts[warp_index()] + rank] = {pair.left, pair.right & ~255, int(i)};
}
