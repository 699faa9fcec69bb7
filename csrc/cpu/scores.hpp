// Float64 scores of pairs of a table's rows.
#pragma once

#include <numeric>
#include <utility>
#include <vector>

#include "bindings.hpp"
#include "buffer.hpp"
#include "metric.hpp"
#include "sparse.hpp"
#include "table.hpp"

namespace graphbuild {

inline int64_t node_at(const Nodes& nodes, size_t i, int64_t count) {
  const int64_t node = nodes.itemsize() == 4 ? static_cast<const int32_t*>(nodes.data())[i]
                                             : static_cast<const int64_t*>(nodes.data())[i];
  if (node < 0 || node >= count) throw std::out_of_range("node " + std::to_string(node) + " does not exist");
  return node;
}

class Scores {
 public:
  Scores(const Metric& metric, const Table& rows) : rows(rows), metric_(metric) { spare_.hold(2 * rows.row_bytes()); }
  double operator()(int64_t a, int64_t b) {
    if (rows.sparse) return sparse_score(metric_.kind, rows.sparse->row(a, entries_[0]), rows.sparse->row(b, entries_[1]));
    if (a != held_) row_ = rows.rows(held_ = a, 1, spare_.data());
    const uint8_t* other = rows.rows(b, 1, spare_.data() + rows.row_bytes());
    return metric_.score(fastest(), row_, other, int(rows.width), int(rows.item_bytes));
  }

  // Many pairs are scored in sweeps if their rows are not mapped, or are long and come in runs.
  void of_pairs(const Nodes& src, const Nodes& dst, double* out) {
    const auto at = [&](const Nodes& nodes, size_t i) { return node_at(nodes, i, rows.count); };
    if (src.size() >= 4096 && !rows.sparse) {
      size_t runs = 0;
      for (size_t i = 1; i < 1024; ++i) runs += at(src, i) != at(src, i - 1);
      if (!rows.in_memory() || (rows.row_bytes() >= 1024 && runs < 128)) return in_sweeps(src, dst, out);
    }
    // Some 8 KB of rows are on their way from memory at any time.
    constexpr size_t CHUNK = 1024, MOST_AHEAD = 16;
    const size_t ahead = std::clamp<size_t>(8192 / std::max<size_t>(1, rows.row_bytes()), 2, MOST_AHEAD);
    int64_t a[CHUNK + MOST_AHEAD], b[CHUNK + MOST_AHEAD];
    for (size_t first = 0, count = src.size(); first < count; first += CHUNK) {
      const size_t known = std::min(CHUNK + ahead, count - first);
      for (size_t i = 0; i < known; ++i) a[i] = at(src, first + i), b[i] = at(dst, first + i);
      for (size_t i = 0, later = ahead; i < std::min(CHUNK, known); ++i, ++later) {
        if (later < known && a[later] != a[later - 1]) rows.prefetch(a[later], 4096);
        if (later < known) rows.prefetch(b[later], 4096);
        out[first + i] = (*this)(a[i], b[i]);
      }
    }
  }

  const Table rows;

 private:
  // Holds the `src` of some runs of pairs, and sweeps over their `dst`, so that each is fetched once.
  // Rows that are mapped are held in the CPU's cache, and others in memory.
  void in_sweeps(const Nodes& src, const Nodes& dst, double* out) {
    constexpr size_t CACHED_BYTES = 512 << 10, HELD_BYTES = 32 << 20, MOST_PAIRS = 1 << 19;
    struct Wanted {
      int64_t node;
      uint32_t place, pair;
    };
    const size_t size = rows.row_bytes(), most = std::max<size_t>(1, (rows.in_memory() ? CACHED_BYTES : HELD_BYTES) / size);
    std::vector<Wanted> owners, others;
    for (size_t first = 0; first < src.size(); first += others.size()) {
      owners.clear(), others.clear();
      for (size_t i = first; i < std::min(src.size(), first + MOST_PAIRS); ++i) {
        if (const int64_t node = node_at(src, i, rows.count); owners.empty() || node != owners.back().node) {
          if (owners.size() == most) break;
          owners.push_back({node, uint32_t(owners.size()), 0});
        }
        others.push_back({node_at(dst, i, rows.count), owners.back().place, uint32_t(i - first)});
      }
      uint8_t* held = held_rows_.hold(owners.size() * size);
      for (std::vector<Wanted>* wanted : {&owners, &others}) sort_by_node(*wanted);
      rows.sweep(owners.size(), [&](size_t i) { return owners[i].node; },
                 [&](size_t i, const uint8_t* row) { std::memcpy(held + owners[i].place * size, row, size); });
      rows.sweep(others.size(), [&](size_t i) { return others[i].node; }, [&](size_t i, const uint8_t* row) {
        if (!rows.mapped && i + 4 < others.size()) prefetch_bytes(held + others[i + 4].place * size, std::min<size_t>(size, 1024));
        out[first + others[i].pair] = metric_.score(fastest(), held + others[i].place * size, row, int(rows.width), int(rows.item_bytes));
      });
    }
  }

  template <class Item>
  void sort_by_node(std::vector<Item>& items) const {
    constexpr int BITS = 11;
    std::vector<Item> sorted(items.size());
    for (int shift = 0; rows.count >> shift; shift += BITS, items.swap(sorted)) {
      uint32_t starts[1 << BITS] = {};
      for (const Item& item : items) ++starts[item.node >> shift & ((1 << BITS) - 1)];
      std::exclusive_scan(starts, starts + (1 << BITS), starts, 0u);
      for (const Item& item : items) sorted[starts[item.node >> shift & ((1 << BITS) - 1)]++] = item;
    }
  }

  const Metric metric_;
  Buffer<uint8_t> spare_, held_rows_;
  Buffer<Entry> entries_[2];
  int64_t held_ = -1;
  const uint8_t* row_ = nullptr;
};

// The score of each of some sparse rows with each of many others, about as float32 would give it.
inline void rough_scores(const Metric& metric, const Sparse& rows, const In<int64_t>& some, const In<int64_t>& others, float* out) {
  Vocabulary columns;
  std::vector<std::vector<std::pair<size_t, double>>> postings;
  std::vector<double> lengths(some.size()), cosines(some.size());
  rows.each(some.data(), some.size(), [&](size_t i, const SparseRow& row) {
    lengths[i] = row.length();
    for (const Entry& entry : row) {
      const uint32_t column = columns.add(entry.column);
      postings.resize(columns.size()), postings[column].emplace_back(i, entry.value * row.scale * row.shrink());
    }
  });
  rows.each(others.data(), others.size(), [&](size_t, const SparseRow& row) {
    for (const Entry& entry : row)
      if (const uint32_t column = columns.find(entry.column); column != Vocabulary::NONE)
        for (const auto& [i, value] : postings[column]) cosines[i] += value * (entry.value * row.scale);
    const double shrink = row.shrink(), b = row.length();
    for (size_t i = 0; i < some.size(); ++i) {
      const double cosine = std::exchange(cosines[i], 0) * shrink, a = lengths[i];
      if (metric.kind != Metric::EUCLIDEAN) *out++ = float(metric.kind == Metric::DOT ? cosine * a * b : cosine);
      else *out++ = -float(std::sqrt(std::max(0.0, (a - b) * (a - b) + 2 * a * b * (1 - 1e-14 - cosine))));
    }
  });
}

}  // namespace graphbuild
