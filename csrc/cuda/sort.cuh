// A stable radix sort of row numbers by their keys, a byte at a time from the least significant.
// A warp owns one span of the order, and column `span` of the table counts[digit][span].
#pragma once
#include "scan.cuh"

struct Keys {
  const unsigned* values;
  i64 count, words;
  const int* order;  // The order so far; null before the first pass.
};

DEVICE int row_at(Keys keys, i64 place) { return keys.order ? keys.order[place] : int(place); }

// Goes through the warp's span in order, advancing its digit's counter for each row.
// If `sorted` is given, the counter's old value is where the row goes.
DEVICE void deal(Keys keys, i64 word, i64 shift, int* counters, int* sorted) {
  i64 spans = (keys.count + SPAN - 1) / SPAN, span = warp_index();
  i64 end = least((span + 1) * SPAN, keys.count);
  for (i64 base = span * SPAN; base < end; base += 32) {
    bool live = base + lane() < end;
    int row = live ? row_at(keys, base + lane()) : 0;
    unsigned digit = live ? keys.values[row * keys.words + word] >> shift & 255 : 256;
    unsigned peers = __match_any_sync(ALL_LANES, digit);
    int rank = rank_among(peers), first = 0;
    if (live && rank == 0) first = atomicAdd(&counters[digit * spans + span], __popc(peers));
    first = __shfl_sync(ALL_LANES, first, __ffs(peers) - 1);
    if (live && sorted) sorted[first + rank] = row;
    __syncwarp();
  }
}

KERNEL count_digits(Keys keys, i64 word, i64 shift, int* counts) {
  i64 spans = (keys.count + SPAN - 1) / SPAN;
  if (warp_index() >= spans) return;
  for (int digit = lane(); digit < 256; digit += 32) counts[digit * spans + warp_index()] = 0;
  __syncwarp();
  deal(keys, word, shift, counts, nullptr);
}

KERNEL place_digits(Keys keys, i64 word, i64 shift, int* offsets, int* sorted) {
  deal(keys, word, shift, offsets, sorted);
}

// Marks the places in the order where a new key starts.
KERNEL mark_runs(Keys keys, int* marks) {
  i64 place = thread_index();
  if (place >= keys.count) return;
  bool differs = place == 0;
  if (!differs) {
    const unsigned* key = keys.values + row_at(keys, place) * keys.words;
    const unsigned* before = keys.values + row_at(keys, place - 1) * keys.words;
    for (i64 w = 0; w < keys.words; ++w) differs |= key[w] != before[w];
  }
  marks[place] = differs;
}

// `runs` is the prefix sum of the marks.
KERNEL list_runs(const int* runs, i64 count, int* starts) {
  i64 place = thread_index();
  if (place > count) return;
  if (place == count || runs[place + 1] > runs[place]) starts[runs[place]] = int(place);
}
