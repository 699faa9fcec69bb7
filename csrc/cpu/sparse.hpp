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

// Calls `visit` with the two rows' values in each column that they share, by ascending column.
template <class Visit>
inline void each_shared(const SparseRow& a, const SparseRow& b, Visit visit) {
  const auto below = [](const Entry& entry, uint32_t column) { return entry.column < column; };
  const bool long_a = a.count > 32 * b.count, long_b = b.count > 32 * a.count;
  for (const Entry *x = a.begin(), *y = b.begin(); x < a.end() && y < b.end();) {
    if (long_a && (x = std::lower_bound(x, a.end(), y->column, below)) == a.end()) break;
    if (long_b && (y = std::lower_bound(y, b.end(), x->column, below)) == b.end()) break;
    const uint32_t left = x->column, right = y->column;
    if (left == right) visit(x->value, y->value);
    x += left <= right, y += right <= left;
  }
}

// A row's squares outside the other's columns, given those inside. Near rows would cancel in a difference.
inline double squares_apart(const SparseRow& row, const SparseRow& other, double inside) {
  const double all = row.squares / row.scale / row.scale;
  if (inside <= all / 2) return all - inside;
  double outside = 0;
  const Entry* next = other.begin();
  for (const Entry& entry : row) {
    while (next < other.end() && next->column < entry.column) ++next;
    if (next == other.end() || next->column != entry.column) outside += entry.value * entry.value;
  }
  return outside;
}

// Kept out of line, so that a pair's score has the same bits whoever asks for it.
__attribute__((noinline)) inline double sparse_score(Metric::Kind kind, const SparseRow& a, const SparseRow& b) {
  double sum = 0, of_a = 0, of_b = 0;
  if (kind == Metric::EUCLIDEAN) {
    each_shared(a, b, [&](double x, double y) { sum += (x - y) * (x - y), of_a += x * x, of_b += y * y; });
    return -std::sqrt((squares_apart(a, b, of_a) + squares_apart(b, a, of_b)) + sum);
  }
  const double scale_a = kind == Metric::DOT ? 1 : a.scale, scale_b = kind == Metric::DOT ? 1 : b.scale;
  each_shared(a, b, [&](double x, double y) { sum += (x * scale_a) * (y * scale_b); });
  return kind == Metric::DOT || !sum ? sum : std::clamp(sum / std::sqrt(a.squares * b.squares), -1.0, 1.0);
}

// Codes for the GPU's filter: a unit row's length in each of `width` buckets of columns, times `scale`.
inline void fold(const Sparse& rows, const int64_t* nodes, size_t count, double scale, size_t width, int8_t* codes) {
  std::vector<double> squares(width);
  std::fill_n(codes, count * width, 0);
  const auto bucket = [&](const Entry& entry) { return (entry.column * 0x9E3779B97F4A7C15 >> 32) * width >> 32; };
  rows.each(nodes, count, [&](size_t at, const SparseRow& row) {
    const double shrink = scale * row.shrink();
    for (const Entry& entry : row) squares[bucket(entry)] += std::pow(entry.value * row.scale * shrink, 2);
    for (const Entry& entry : row) codes[at * width + bucket(entry)] = int8_t(std::sqrt(squares[bucket(entry)]) + 0.5);
    for (const Entry& entry : row) squares[bucket(entry)] = 0;
  });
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
