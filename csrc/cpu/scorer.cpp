#include "scorer.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>

namespace graphbuild {
namespace {

constexpr float REJECTED = -INFINITY;
constexpr double ROUNDING = 1.01 * 0x1p-24;
constexpr size_t CACHE_BYTES = 192 << 10;  // Of columns weighed together; half a small L2.
constexpr size_t READ_BYTES = 256 << 10;   // The longest read of neighbouring rows.
constexpr size_t SKIP_BYTES = 4 << 10;     // Reading this much in vain is cheaper than a call.
constexpr int PAGES_AHEAD = 12;
constexpr int BAND_COLUMNS = 8;  // The fewest that pay for forming a band.

}  // namespace

size_t Rows::row_bytes(const Tiles& tiles) {
  return round_up(tiles.rows.width, UNIT_PAD) * (tiles.metric.kind == Metric::COSINE ? 4 : tiles.rows.item_bytes);
}

void Rows::reset(const Tiles& tiles, const Groups& groups, int64_t position, size_t count) {
  in_order_ = bool(groups.rows);
  table_ = in_order_ ? &groups.rows : &tiles.rows;
  nodes_ = groups.nodes + position, position_ = position;
  as_units_ = tiles.metric.kind == Metric::COSINE, stride_ = row_bytes(tiles) / sizeof(float);
  next_ = store_.hold(count * stride_);
  rows.assign(count, nullptr);
  lengths.resize(tiles.metric.kind == Metric::DOT ? count : 0);
}

void Rows::need(const Kernels& kernels, size_t offset, const uint16_t* wanted, int n) {
  const Table& table = *table_;
  const size_t size = table.row_bytes();
  uint8_t* spare = spare_.hold(READ_BYTES + size);
  size_t missing[GROUP_ROWS];
  int count = 0;
  for (int i = 0; i < n; ++i) missing[count] = offset + wanted[i], count += !rows[offset + wanted[i]];
  // A row's first line is asked for early, as finding its page takes longer than reading the rest.
  for (int i = 0; i < std::min(count, PAGES_AHEAD); ++i) table.prefetch(index(missing[i]), 1);
  for (int i = 0; i < std::min(count, 2); ++i) table.prefetch(index(missing[i]));

  for (int first = 0, end; first < count; first = end) {
    const int64_t start = index(missing[first]);
    for (end = first + 1; !table.in_memory() && end < count; ++end) {
      const int64_t row = index(missing[end]);
      if ((row - index(missing[end - 1]) - 1) * size > SKIP_BYTES || (row - start) * size > READ_BYTES) break;
    }
    if (first + PAGES_AHEAD < count) table.prefetch(index(missing[first + PAGES_AHEAD]), 1);
    if (first + 2 < count) table.prefetch(index(missing[first + 2]), 4096);
    const uint8_t* run = table.rows(start, index(missing[end - 1]) - start + 1, spare);
    for (int i = first; i < end; ++i, next_ += stride_) {
      const uint8_t* row = run + (index(missing[i]) - start) * size;
      std::fill_n(next_ + stride_ - UNIT_PAD, UNIT_PAD, 0.0f);
      if (as_units_) kernels.unit(row, int(table.width), int(table.item_bytes), next_);
      else std::memcpy(next_, row, size);
      rows[missing[i]] = next_;
      if (!lengths.empty()) lengths[missing[i]] = std::sqrt(kernels.product(row, row, int(table.width), int(table.item_bytes)));
    }
  }
}

bool Scorer::strip(const Tiles& tiles, const Side& a, const Side& b, Candidates& candidates,
                   EdgeBuffer& out) {
  const bool more = list(candidates);
  if (!row_count_) return more;
  pairs += tiles.scored ? starts_[row_count_] : 0;
  const bool dense = tiles.scored && !tiles.rows.sparse, cosine = tiles.metric.kind == Metric::COSINE;
  // Most of a list's candidates fail its bar, which float32 shows at a fraction of the cost.
  const bool by_drops = dense && (cosine || (tiles.best && tiles.metric.kind == Metric::EUCLIDEAN && tiles.rows.item_bytes == 4));
  if (dense) a.units.need(kernels_, a.offset, rows_, row_count_), b.units.need(kernels_, b.offset, used_columns_, column_count_);
  if (by_drops) weigh(tiles, a, b, candidates);
  for (int r = 0; r < row_count_; ++r) std::fill_n(candidates.row(rows_[r]), candidates.words, 0);
  if (by_drops && tiles.best) rank_by_drops(tiles, a, b);

  if (dense) cosine ? settle(tiles, a, b) : score(tiles, a, b);
  else if (tiles.scored) score_sparse(tiles, a, b);
  else std::fill_n(weights_.hold(STRIP_PAIRS), starts_[row_count_], 0.0f);
  if (tiles.best && !by_drops)
    rank(tiles, a, b, [](double bar) { return [=](float weight) { return weight >= bar; }; },
         [&](float weight) { return tiles.metric.surely(weight); });
  out.wide ? emit<int64_t>(tiles, a, b, out) : emit<int32_t>(tiles, a, b, out);
  return more;
}

bool Scorer::list(Candidates& candidates) {
  uint16_t* columns = columns_.hold(STRIP_PAIRS + 8);
  uint64_t used[Candidates::WORDS] = {};
  uint32_t count = 0;
  row_count_ = 0, starts_[0] = 0;
  bool more = false;
  for (int word = 0; word < Candidates::WORDS && !more; ++word) {
    uint64_t& waiting = candidates.rows[word];
    for (; waiting && row_count_ < STRIP_ROWS; waiting &= waiting - 1) {
      const int row = word * 64 + __builtin_ctzll(waiting);
      const uint64_t* bits = candidates.row(row);
      count += kernels_.set_bits(bits, candidates.words, columns + count);
      for (int w = 0; w < candidates.words; ++w) used[w] |= bits[w];
      if (count > starts_[row_count_]) rows_[row_count_] = uint16_t(row), starts_[++row_count_] = count;
    }
    more = waiting;
  }
  column_count_ = kernels_.set_bits(used, candidates.words, used_columns_);
  return more;
}

// Rows with about as many candidates often have the same ones. Returns the bands that such rows
// form, and moves those rows to the front of `order`.
int Scorer::form_bands(Candidates& candidates, uint8_t* order, Band* bands) {
  const auto size = [&](int r) { return starts_[r + 1] - starts_[r]; };
  if (starts_[row_count_] < uint32_t(row_count_ * std::max(BAND_COLUMNS, column_count_ / 16))) return 0;
  uint32_t keys[STRIP_ROWS];
  for (int r = 0; r < row_count_; ++r) keys[r] = size(r) << 8 | r;
  std::sort(keys, keys + row_count_, std::greater<>());
  for (int r = 0; r < row_count_; ++r) order[r] = uint8_t(keys[r]);

  uint16_t* next = band_columns_.hold(STRIP_PAIRS / BAND_ROWS + 8);
  int count = 0;
  for (int first = 0; first + BAND_ROWS <= row_count_ && size(order[first]) >= BAND_COLUMNS; first += BAND_ROWS) {
    uint64_t any[Candidates::WORDS] = {};
    uint32_t wanted = 0;
    for (int r = first; r < first + BAND_ROWS; ++r) {
      const uint64_t* bits = candidates.row(rows_[order[r]]);
      for (int w = 0; w < candidates.words; ++w) any[w] |= bits[w];
      wanted += size(order[r]);
    }
    const uint32_t columns = kernels_.set_bits(any, candidates.words, next);
    if (2 * wanted < BAND_ROWS * columns) continue;  // A pair costs half as much in a band, at most.
    for (int r = 0; r < BAND_ROWS; ++r) std::swap(order[BAND_ROWS * count + r], order[first + r]);
    bands[count++] = {next, next + columns}, next += columns;
  }
  return count;
}

void Scorer::weigh(const Tiles& tiles, const Side& a, const Side& b, Candidates& candidates) {
  const int dim = int(round_up(tiles.rows.width, UNIT_PAD));
  const int together = std::max<int>(16, int(CACHE_BYTES / (dim * sizeof(float))));
  const uint16_t* columns = columns_.data();
  const float* const* others = b.units.rows.data() + b.offset;
  const auto row = [&](int r) { return a.units.rows[a.offset + rows_[r]]; };
  float *weights = weights_.hold(STRIP_PAIRS), *banded = band_weights_.hold(BAND_ROWS * GROUP_ROWS);
  uint8_t order[STRIP_ROWS];
  uint32_t done[STRIP_ROWS];
  Band bands[STRIP_ROWS / BAND_ROWS];
  std::iota(order, order + row_count_, 0), std::copy_n(starts_, row_count_, done);
  const int band_count = form_bands(candidates, order, bands);

  for (int next = together; next < column_count_ + together; next += together) {
    const int bound = next < column_count_ ? used_columns_[next] : GROUP_ROWS;
    const auto before = [&](const uint16_t* from, const uint16_t* end) {
      return int((bound == GROUP_ROWS ? end : std::lower_bound(from, end, bound)) - from);
    };
    for (int at = 0; at < row_count_; ++at) {
      const int r = order[at], band = at / BAND_ROWS, place = at % BAND_ROWS;
      const uint16_t* from = columns + done[r];
      const int n = before(from, columns + starts_[r + 1]);
      if (band >= band_count) {
        kernels_.weigh(row(r), others, from, n, dim, weights + done[r]);
      } else {
        if (!place) {
          const float* rows[BAND_ROWS];
          for (int i = 0; i < BAND_ROWS; ++i) rows[i] = row(order[at + i]);
          const int shared = before(bands[band].next, bands[band].end);
          kernels_.weigh_band(rows, others, bands[band].next, shared, dim, banded);
          bands[band].next += shared;
        }
        float* out = weights + done[r];
#pragma GCC unroll 4
        for (int i = 0; i < n; ++i) out[i] = banded[BAND_ROWS * from[i] + place];
      }
      done[r] += n;
    }
  }
}

// Turns drops into weights, and hands float64 the pairs whose weight could be on the wrong side of
// the threshold, or more than 1e-6 out. docs/exactness.md derives the bound.
void Scorer::settle(const Tiles& tiles, const Side& a, const Side& b) {
  const int dim = int(tiles.rows.width), roundings = kernels_.roundings(int(round_up(dim, UNIT_PAD)));
  const double threshold = tiles.threshold - TIE;
  const double drop = 1 - threshold + 1e-4;  // Covers every weight that could be mistaken.
  const double margin = ROUNDING * (roundings * drop + 2 * std::sqrt(2 * drop) + 2);
  // 2 sqrt(2 x) <= 2 x + 1 turns the same bound into a line, which is easy to solve.
  const double precise_from = 1 - (1e-6 / ROUNDING - 2) / (roundings + 2);
  const float reject_below = float(threshold - margin);
  const float accept_from = float(std::max(threshold + margin, precise_from));

  const size_t size = tiles.rows.row_bytes();
  uint8_t* spare = spare_.hold(2 * size);
  for (int r = 0; r < row_count_; ++r) {
    float *weights = weights_.data() + starts_[r];
    const int n = int(starts_[r + 1] - starts_[r]);
    int unsure = 0;
    for (int i = 0; i < n; ++i) {
      const float weight = 1 - weights[i];
      unsure += (weight >= reject_below) & (weight < accept_from);
      weights[i] = weight >= reject_below ? weight : REJECTED;
    }
    if (!unsure) continue;
    const uint8_t* row = a.units.given(a.offset + rows_[r], spare);
    for (int i = 0; i < n; ++i) {
      if ((weights[i] < reject_below) | (weights[i] >= accept_from)) continue;
      const uint8_t* column = b.units.given(b.offset + columns_[starts_[r] + i], spare + size);
      const double cosine = kernels_.cosine(row, column, dim, int(tiles.rows.item_bytes));
      weights[i] = cosine >= threshold ? float(cosine) : REJECTED;
    }
  }
}

// The other metrics go straight to float64, which no offset or length of the rows can upset.
void Scorer::score(const Tiles& tiles, const Side& a, const Side& b) {
  const int dim = int(tiles.rows.width), bytes = int(tiles.rows.item_bytes);
  const Metric& metric = tiles.metric;
  const bool dot = metric.kind == Metric::DOT;
  const double threshold = tiles.threshold, least = metric.least(threshold);
  float* weights = weights_.hold(STRIP_PAIRS);
  for (int r = 0; r < row_count_; ++r) {
    const size_t row = a.offset + rows_[r];
    const double bar = tiles.best ? std::max(least, bars.bar(row)) : least;
    for (uint32_t i = starts_[r]; i < starts_[r + 1]; ++i) {
      const size_t column = b.offset + columns_[i];
      const double lengths = dot ? a.units.lengths[row] * b.units.lengths[column] : 0;
      weights[i] = REJECTED;
      if (dot && 1.000001 * lengths + 1e-100 < bar) continue;
      const double score = metric.score(kernels_, a.units.rows[row], b.units.rows[column], dim, bytes);
      if (score >= (dot ? threshold - TIE * lengths : least)) weights[i] = float(score);
    }
  }
}

void Scorer::score_sparse(const Tiles& tiles, const Side& a, const Side& b) {
  const Sparse& rows = *tiles.rows.sparse;
  const double least = tiles.metric.least(tiles.threshold);
  float* weights = weights_.hold(STRIP_PAIRS);
  for (int r = 0; r < row_count_; ++r) {
    if (r + 1 < row_count_) rows.prefetch(a.nodes[rows_[r + 1]]);
    const SparseRow row = rows.row(a.nodes[rows_[r]], entries_[0]);
    for (uint32_t i = starts_[r]; i < starts_[r + 1]; ++i) {
      if (i + 1 < starts_[row_count_]) rows.prefetch(b.nodes[columns_[i + 1]]);
      const SparseRow other = rows.row(b.nodes[columns_[i]], entries_[1]);
      const double score = sparse_score(tiles.metric.kind, row, other);
      const bool dot = tiles.metric.kind == Metric::DOT;
      weights[i] = score >= (dot ? tiles.threshold - TIE * row.length() * other.length() : least) ? float(score) : REJECTED;
    }
  }
}

// Leaves only the pairs that may be among their rows' best, and raises the bars. `clearing(bar)` gives
// the test of a pair's value, and `surely(value)` a score that the pair reaches.
template <class Clearing, class Surely>
void Scorer::rank(const Tiles& tiles, const Side& a, const Side& b, Clearing clearing, Surely surely) {
  uint16_t* columns = columns_.data();
  float* values = weights_.data();
  uint32_t kept = 0;
  for (int r = 0; r < row_count_; ++r) {
    const size_t row = a.offset + rows_[r];
    const int64_t node = a.nodes[rows_[r]];
    const bool ties = tiles.kind_of(node) == Tiles::ZERO;  // The filter has picked its pairs.
    auto clears = std::optional(clearing(bars.bar(row)));
    for (uint32_t i = std::exchange(starts_[r], kept), end = starts_[r + 1]; i < end; ++i) {
      if (!(*clears)(values[i]) || b.nodes[columns[i]] == node) continue;
      if (!ties) bars.note(row, surely(values[i])), clears.emplace(clearing(bars.bar(row)));
      columns[kept] = columns[i], values[kept++] = values[i];
    }
    bars.tighten(row, [&] { return a.units.lengths[row]; });
  }
  starts_[row_count_] = kept;
}

// A drop bounds its pair's distance far more closely than a weight near 1 could, so near-copies too
// raise a bar. docs/exactness.md derives the bound.
void Scorer::rank_by_drops(const Tiles& tiles, const Side& a, const Side& b) {
  const bool cosine = tiles.metric.kind == Metric::COSINE;
  const double growth = 1 + ROUNDING * kernels_.roundings(int(round_up(tiles.rows.width, UNIT_PAD)));
  const double moved = cosine ? 2 * ROUNDING : 1e-18, noise = (tiles.rows.width + 8) * 0x1p-52;
  const auto clearing = [=](double bar) {
    const double distance = growth * ((cosine ? std::sqrt(std::max(0.0, 2 * (1 - bar + noise))) : -bar) + moved);
    const float most = distance < 1e18 ? float(distance * distance / 2 * growth) : INFINITY;
    return [=](float drop) { return drop <= most; };
  };
  rank(tiles, a, b, clearing, [=](float drop) {
    const double distance = growth * std::sqrt(2.0 * drop) + moved;
    return cosine ? 1 - distance * distance / 2 - noise : -distance;
  });
}

// Edges leave in runs with one end fixed, the other sweeping up and then down in turn, so that
// neighbouring values are close and Parquet's delta encoding needs few bits.
template <class Node>
void Scorer::emit(const Tiles& tiles, const Side& a, const Side& b, EdgeBuffer& out) {
  Node *src = static_cast<Node*>(out.src), *dst = static_cast<Node*>(out.dst);
  const uint16_t* columns = columns_.data();
  const float* weights = weights_.data();
  const int64_t* others = b.nodes;
  float* kept = out.weight;
  size_t count = out.count;
  const auto run = [&](Node* fixed, Node* swept, int r, uint32_t begin, uint32_t end) {
    const size_t first = count;
    const auto put = [&](size_t i) {
      const float weight = weights[i];
      swept[count] = Node(others[columns[i]]), kept[count] = weight;
      count += weight > REJECTED;
    };
#pragma GCC unroll 4
    for (size_t i = r % 2 ? end : begin; i < end; ++i) put(i);
#pragma GCC unroll 4
    for (size_t i = r % 2 ? end : begin; i > begin; --i) put(i - 1);
    std::fill(fixed + first, fixed + count, Node(a.nodes[rows_[r]]));
  };

  uint32_t lower_end[STRIP_ROWS];
  for (int r = 0; r < row_count_; ++r) {
    const int64_t node = a.nodes[rows_[r]];
    const auto lower = [&](uint16_t column) { return others[column] < node; };
    uint32_t split = uint32_t(std::partition_point(columns + starts_[r], columns + starts_[r + 1], lower) - columns);
    lower_end[r] = split;
    if (tiles.directed) run(src, dst, r, starts_[r], split);
    if (split < starts_[r + 1] && others[columns[split]] == node) ++split;
    run(src, dst, r, split, starts_[r + 1]);
  }
  for (int r = 0; r < row_count_ && !tiles.directed; ++r) run(dst, src, r, starts_[r], lower_end[r]);
  out.count = count;
}

}  // namespace graphbuild
