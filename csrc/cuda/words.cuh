// From the filter's words to candidates, a thread per word. `order` sorts the words by row, and a
// row's words were appended in order. So candidates come in one order on every run, and in long
// ascending runs, which compress well.
#pragma once
#include "filter.cuh"

// Adds each word's candidates to the count of its left position, less `first`.
KERNEL count_by_row(const Word* words, i64 count, i64 first, int* counts) {
  i64 i = thread_index();
  if (i < count) atomicAdd(&counts[words[i].left - first], __popc(words[i].bits));
}

KERNEL count_by_word(const Word* words, const int* order, i64 count, int* counts) {
  i64 i = thread_index();
  if (i < count) counts[i] = __popc(words[order[i]].bits);
}

// Lists the candidates numbered from `skipped` on, as many as there is room for.
KERNEL expand(Word* words, const int* order, const int* starts, i64 count, const int* lists,
              i64 skipped, Candidates candidates) {
  i64 i = thread_index();
  if (i >= count) return;
  if (!skipped) words[order[i]].first = starts[i];
  i64 place = starts[i] - skipped;
  if (place <= -WORD_BITS || place >= candidates.count) return;
  Word word = words[order[i]];
  for (; word.bits && place < candidates.count; word.bits &= word.bits - 1, ++place) {
    if (place < 0) continue;
    candidates.pairs[place] = {word.left, position(lists, word.right + __ffs(word.bits) - 1)};
    candidates.weights[place] = PENDING;
  }
}
