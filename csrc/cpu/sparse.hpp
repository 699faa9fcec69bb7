// Sparse rows, as graphbuild/vectors/sparse.py lays them out, and their float64 scores.
#pragma once

#include <vector>

#include "buffer.hpp"
#include "metric.hpp"
#include "table.hpp"

namespace graphbuild {

#pragma pack(push, 4)
struct Entry {
  uint32_t column;  // Ascending within a row.
  double value;     // Never zero.
};
#pragma pack(pop)

struct Place {
  int64_t start, count;
  double scale, squares;  // A power of two that keeps squares in range, and the sum of the scaled ones.
};

struct SparseRow : Place {
  const Entry* entries;

  const Entry* begin() const { return entries; }
  const Entry* end() const { return entries + count; }
  double length() const { return std::sqrt(squares) / scale; }
  // What gives the row length 1, once it is scaled.
  double shrink() const { return count ? 1 / std::sqrt(squares) : 0; }
};

struct Sparse {
  Table places, entries;

  // It is valid until `spare` is used again.
  SparseRow row(int64_t node, Buffer<Entry>& spare) const {
    Place place;
    std::memmove(&place, places.rows(node, 1, reinterpret_cast<uint8_t*>(&place)), sizeof place);
    return {place, read(place.start, place.count, spare)};
  }

  void prefetch(int64_t node) const {
    if (places.mapped) entries.prefetch(reinterpret_cast<const Place*>(places.mapped)[node].start, 512);
  }

  // Calls `visit(i, row)` for each node. Rows that follow each other on disk are read together.
  template <class Visit>
  void each(const int64_t* nodes, size_t n, Visit visit) const {
    constexpr int64_t TOGETHER = 1 << 15;
    std::vector<Place> own(n);
    Buffer<Entry> spare;
    places.take(nodes, n, reinterpret_cast<uint8_t*>(own.data()));
    for (size_t i = 0, end; i < n;) {
      const int64_t start = own[i].start;
      int64_t stop = start + own[i].count;
      for (end = i + 1; end < n && own[end].start == stop && stop - start < TOGETHER; ++end) stop += own[end].count;
      for (const Entry* run = read(start, stop - start, spare); i < end; ++i) visit(i, SparseRow{own[i], run + (own[i].start - start)});
    }
  }

 private:
  const Entry* read(int64_t start, int64_t count, Buffer<Entry>& spare) const {
    uint8_t* room = reinterpret_cast<uint8_t*>(spare.hold(entries.mapped ? 0 : count));
    return reinterpret_cast<const Entry*>(entries.rows(start, count, room));
  }
};

// Kept out of line, so that a pair's score has the same bits whoever asks for it.
__attribute__((noinline)) inline double sparse_score(Metric::Kind kind, const SparseRow& a, const SparseRow& b) {
  const Entry *x = a.begin(), *y = b.begin();
  double shared = 0;
  if (kind == Metric::EUCLIDEAN) {
    double only_a = 0, only_b = 0;
    while (x < a.end() || y < b.end()) {
      if (y == b.end() || (x < a.end() && x->column < y->column)) only_a += x->value * x->value, ++x;
      else if (x == a.end() || y->column < x->column) only_b += y->value * y->value, ++y;
      else shared += (x->value - y->value) * (x->value - y->value), ++x, ++y;
    }
    return -std::sqrt((only_a + only_b) + shared);
  }
  const double scale_a = kind == Metric::DOT ? 1 : a.scale, scale_b = kind == Metric::DOT ? 1 : b.scale;
  while (x < a.end() && y < b.end()) {
    const uint32_t left = x->column, right = y->column;
    if (left == right) shared += (x->value * scale_a) * (y->value * scale_b);
    x += left <= right, y += right <= left;
  }
  return kind == Metric::DOT || !shared ? shared : std::clamp(shared / std::sqrt(a.squares * b.squares), -1.0, 1.0);
}

// Numbers the columns that some rows use, from 0.
class Vocabulary {
 public:
  static constexpr uint32_t NONE = UINT32_MAX;

  Vocabulary() { clear(); }
  void clear() { slots_.assign(256, {NONE, NONE}), shift_ = 24, size_ = 0; }
  uint32_t size() const { return size_; }
  uint32_t find(uint32_t column) const { return slots_[slot_of(column)].number; }

  uint32_t add(uint32_t column) {
    if (const uint32_t number = find(column); number != NONE) return number;
    if (3 * size_t(size_) > slots_.size()) {
      std::vector<Slot> old(2 * slots_.size(), {NONE, NONE});
      old.swap(slots_), --shift_;
      for (const Slot& slot : old)
        if (slot.number != NONE) slots_[slot_of(slot.column)] = slot;
    }
    slots_[slot_of(column)] = {column, size_};
    return size_++;
  }

 private:
  struct Slot {
    uint32_t column, number;
  };

  size_t slot_of(uint32_t column) const {
    size_t at = column * 0x9E3779B1u >> shift_;
    while (slots_[at].column != column && slots_[at].column != NONE) at = (at + 1) & (slots_.size() - 1);
    return at;
  }

  std::vector<Slot> slots_;
  int shift_;
  uint32_t size_;
};

}  // namespace graphbuild
