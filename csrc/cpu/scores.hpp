// Float64 scores of pairs of a table's rows.
#pragma once

#include <numeric>
#include <vector>

#include "bindings.hpp"
#include "buffer.hpp"
#include "metric.hpp"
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
    if (a != held_) row_ = rows.rows(held_ = a, 1, spare_.data());
    const uint8_t* other = rows.rows(b, 1, spare_.data() + rows.row_bytes());
    return metric_.score(fastest(), row_, other, int(rows.width), int(rows.item_bytes));
  }

  // For rows that are not mapped: holds the `src` of some runs of pairs, and sweeps over their `dst`.
  void in_sweeps(const Nodes& src, const Nodes& dst, double* out) {
    constexpr size_t HELD_BYTES = 32 << 20, MOST_PAIRS = 1 << 19;
    struct Wanted {
      int64_t node;
      uint32_t place, pair;
    };
    const size_t size = rows.row_bytes(), most = std::max<size_t>(1, HELD_BYTES / size);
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
        if (i + 4 < others.size()) prefetch_bytes(held + others[i + 4].place * size, std::min<size_t>(size, 1024));
        out[first + others[i].pair] = metric_.score(fastest(), held + others[i].place * size, row, int(rows.width), int(rows.item_bytes));
      });
    }
  }

  const Table rows;

 private:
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
  int64_t held_ = -1;
  const uint8_t* row_ = nullptr;
};

}  // namespace graphbuild
