#include "postings.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <stdexcept>
#include <utility>

namespace graphbuild {
namespace {

float from_bits(uint32_t bits) {
  float value;
  return std::memcpy(&value, &bits, 4), value;
}

constexpr uint32_t ROW_BITS = GROUP_ROWS - 1;
constexpr size_t BLOCK_BYTES = 12 << 20, COLUMN_BYTES = 64;
constexpr int64_t PROBE_COST = 8, SUM_COST = 16;  // Counted in postings, as all costs here are.
constexpr float COMPLETING = 0.08f;               // The share of probing's cost that completing should have.
constexpr float SHORTER = 1 - 1e-5f;  // Allows for float32's error in a squared length.

uint32_t bits_of(float value) {
  uint32_t bits;
  return std::memcpy(&bits, &value, 4), bits;
}

// No product of two such values underflows, so a sum stays at minus zero only if nothing is added.
float unit_value(const SparseRow& row, double shrink, const Entry& entry) {
  const double value = entry.value * row.scale * shrink;
  return float(std::copysign(std::max(std::abs(value), 1e-15), value));
}

}  // namespace

void Postings::clear() {
  vocabulary_.clear(), counts_.clear(), probes_.clear(), left_.clear();
  skipped_ = 0.6f;
  std::fill_n(sums_, GROUP_ROWS, -0.0f);
}

void Postings::add_left(const Tiles& tiles, const CodeBlock& group) {
  tiles.rows.sparse->each(group.nodes, group.size, [&](size_t, const SparseRow& row) {
    left_.push_back({probes_.size(), {uint32_t(row.count)}, {}, row.length()});
    const double shrink = row.shrink();
    for (const Entry& entry : row) {
      const uint32_t column = vocabulary_.add(entry.column);
      if (column == counts_.size()) counts_.push_back(0);
      ++counts_[column], probes_.push_back({column, unit_value(row, shrink, entry)});
    }
  });
}

bool Postings::is_full() const {
  return probes_.size() * sizeof(Probe) + left_.size() * sizeof(Left) + counts_.size() * COLUMN_BYTES > BLOCK_BYTES;
}

void Postings::close_left() {
  tiers_.resize(counts_.size()), spread_.assign(counts_.size(), 0);
  for (size_t column = 0; column < counts_.size(); ++column) {
    int tier = counts_[column] > 2 ? 0 : TIERS - 1;
    while (tier < TIERS - 1 && size_t(counts_[column]) << (tier + 2) <= left_.size()) ++tier;
    tiers_[column] = uint8_t(tier);
  }
  std::vector<Probe> given;
  for (Left& row : left_) {
    Probe* probes = probes_.data() + row.first;
    given.assign(probes, probes + row.probes[0]);
    uint32_t sizes[TIERS] = {}, places[TIERS];
    double squares[TIERS] = {}, skipped = 0;
    for (const auto [column, value] : given) ++sizes[tiers_[column]], squares[tiers_[column]] += double(value) * value;
    for (uint32_t tier = 0, left = row.probes[0]; tier < TIERS; skipped += squares[tier++])
      row.probes[tier] = left, row.rests[tier] = float(std::sqrt(skipped)), places[tier] = left -= sizes[tier];
    for (const Probe& probe : given) probes[places[tiers_[probe.column]]++] = probe;
  }
}

void Postings::load_right(const Tiles& tiles, const CodeBlock& group) {
  size_ = group.size, row_starts_[0] = 0;
  unsorted_.clear(), starts_.assign(counts_.size() + 2, 0);
  double sums[TIERS] = {};
  tiles.rows.sparse->each(group.nodes, size_, [&](size_t at, const SparseRow& row) {
    const double shrink = row.shrink();
    double squares[TIERS] = {}, skipped = 0;
    for (const Entry& entry : row) {
      const uint32_t column = vocabulary_.find(entry.column);
      if (column == Vocabulary::NONE) continue;
      const float value = unit_value(row, shrink, entry);
      unsorted_.emplace_back(column, (bits_of(value) & ~ROW_BITS) | uint32_t(at));
      ++starts_[column + 2], squares[tiers_[column]] += double(value) * value;
    }
    for (int tier = 0; tier < TIERS; skipped += squares[tier++]) rests_[tier][at] = std::sqrt(float(skipped)), sums[tier] += skipped;
    row_starts_[at + 1] = uint32_t(unsorted_.size());
    exact_lengths_[at] = tiles.metric.kind == Metric::COSINE ? 1 : row.length();
  });
  std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
  uint32_t* postings = postings_.hold(unsorted_.size());
  for (const auto& [column, posting] : unsorted_) postings[starts_[column + 1]++] = posting;

  sum_cost_ = SUM_COST + int64_t(unsorted_.size()) / size_;
  longest_ = std::max(*std::max_element(exact_lengths_, exact_lengths_ + size_), 1e-300);
  for (int at = 0; at < size_; ++at) lengths_[at] = float(exact_lengths_[at] / longest_);
  usual_length_ = std::accumulate(lengths_, lengths_ + size_, 0.0f) / size_;
  for (int tier = 0; tier < TIERS; ++tier) {
    usual_rests_[tier] = float(std::sqrt(sums[tier] / size_));
    std::fill(rests_[tier] + size_, rests_[tier] + round_up(size_, 64), 0.0f);
  }
  std::fill(lengths_ + size_, lengths_ + round_up(size_, 64), 0.0f);
}

// An inner product is cosine |a||b|, and half a squared distance is (|a|^2 + |b|^2) / 2 less that.
Bound Postings::bound_for(const Tiles& tiles, const Left& row, double bar) const {
  const float margin = float(1.01 * 0x1p-12 + (row.probes[0] + 32) * 0x1p-23);
  if (tiles.metric.kind == Metric::COSINE) return {nullptr, nullptr, 0, margin, 1, 0, float(std::max(bar, -2.0))};
  const bool dot = tiles.metric.kind == Metric::DOT;
  const double times = row.length * longest_, less = dot ? 0 : SHORTER * longest_ * longest_ / 2;
  const double need = dot ? bar : (SHORTER * row.length * row.length - bar * bar) / 2, scale = std::max({times, less, 1e-300});
  const double scaled = std::clamp((need - 1e-290) / scale, -1e30, 1e30);
  return {nullptr, lengths_, 0, margin, float(times / scale), float(less / scale), float(scaled - 1e-6 * std::abs(scaled) - 1e-30)};
}

int Postings::depth_for(const Left& row, const Bound& bound) const {
  const float length = usual_length_, room = skipped_ * (bound.need + bound.less * length * length);
  int depth = TIERS - 1;
  while (depth && !(row.rests[depth] * usual_rests_[depth] * bound.times * length < room)) --depth;
  return row.probes[depth] == row.probes[0] ? 0 : depth;
}

int Postings::probe(const Left& row, int depth, Bound bound) {
  const uint32_t *starts = starts_.data(), *postings = postings_.data();
  int64_t cost = size_ / 16;
  for (const Probe *probe = probes_.data() + row.first, *last = probe + row.probes[depth]; probe < last; ++probe) {
    const float value = probe->value;
    const uint32_t *at = postings + starts[probe->column], *end = postings + starts[probe->column + 1];
    for (cost += PROBE_COST + (end - at); at < end; ++at) sums_[*at & ROW_BITS] += value * from_bits(*at);
  }
  probing_ += cost;
  bound.rest = row.rests[depth], bound.rests = rests_[depth];
  return kernels_.within_bound(sums_, size_, bound, found_);
}

// Whether probing again, with nothing skipped, costs less than completing so many sums.
bool Postings::is_cheaper_in_full(const Left& row, int depth, int found) const {
  if (!depth || found <= 8) return false;
  int64_t postings = 0;
  for (const Probe *probe = probes_.data() + row.first, *last = probe + row.probes[0]; probe < last; ++probe)
    postings += PROBE_COST + starts_[probe->column + 1] - starts_[probe->column];
  return found * sum_cost_ > postings;
}

// Adds the skipped columns to the sums that were found, and keeps those that still pass.
int Postings::complete(const Left& row, int depth, const Bound& bound, int count) {
  const Probe *first = probes_.data() + row.first + row.probes[depth], *last = probes_.data() + row.first + row.probes[0];
  float* spread = spread_.data();
  for (const Probe* probe = first; probe < last; ++probe) spread[probe->column] = probe->value;
  int kept = 0;
  for (int i = 0; i < count; ++i) {
    const auto *at = unsorted_.data() + row_starts_[found_[i].column], *end = unsorted_.data() + row_starts_[found_[i].column + 1];
    if (i + 1 < count) prefetch_bytes(unsorted_.data() + row_starts_[found_[i + 1].column], 256);
    const auto term = [&](int n) { return spread[at[n].first] * from_bits(at[n].second); };
    float sums[4] = {found_[i].sum};
    for (; at + 4 <= end; at += 4) sums[0] += term(0), sums[1] += term(1), sums[2] += term(2), sums[3] += term(3);
    for (; at < end; ++at) sums[1] += term(0);
    found_[kept] = {found_[i].column, (sums[0] + sums[1]) + (sums[2] + sums[3])};
    kept += value_of(found_[kept], bound, bound.margin, bound.less) >= bound.need;
  }
  for (const Probe* probe = first; probe < last; ++probe) spread[probe->column] = 0;
  return kept;
}

float Postings::value_of(const Found& own, const Bound& bound, float margin, float less) const {
  return lengths_[own.column] * ((own.sum + margin) * bound.times - less * lengths_[own.column]);
}

// Of complete sums, keeps those that may be among the best. One may be the row's own.
int Postings::best_of(const Tiles& tiles, const Bound& bound, int count) {
  const int wanted = int(std::min<size_t>(tiles.best + 1, GROUP_ROWS));
  if (count <= wanted) return count;
  float lows[GROUP_ROWS];
  for (int i = 0; i < count; ++i) lows[i] = value_of(found_[i], bound, -bound.margin, bound.less / (SHORTER * SHORTER * SHORTER));
  std::partial_sort(lows, lows + wanted, lows + count, std::greater<float>());
  const float least = lows[wanted - 1] - 1e-30f;
  Found* end = std::remove_if(found_, found_ + count, [&](const Found& own) { return value_of(own, bound, bound.margin, bound.less) < least; });

  // Rows that share no column with this one tie, or differ only by their lengths.
  Found* apart = std::partition(found_, end, [](const Found& own) { return bits_of(own.sum) != bits_of(-0.0f); });
  if (end - apart <= wanted) return int(end - found_);
  const bool by_length = tiles.metric.kind == Metric::EUCLIDEAN;
  const auto order = [&](const Found& own) { return std::pair(by_length ? exact_lengths_[own.column] : 0, own.column); };
  std::partial_sort(apart, apart + wanted, end, [&](const Found& a, const Found& b) { return order(a) < order(b); });
  return int(apart - found_) + wanted;
}

bool Postings::run(const Tiles& tiles, CodeBlock& a, CodeBlock& b, const Bars& bars, Candidates& out) {
  if (tiles.round || tiles.low >= 0 || tiles.shortlist) throw std::invalid_argument("sparse rows are only searched exactly");
  if (!std::exchange(b.loaded, true)) load_right(tiles, b);
  out.words = (b.size + 63) / 64;
  const bool triangle = !tiles.directed && a.nodes[0] == b.nodes[0];
  const uint64_t *own = tiles.labels ? a.labels(tiles) : nullptr, *others = tiles.labels ? b.labels(tiles) : nullptr;
  const size_t width = tiles.labels.width;
  const bool one_label = others && std::equal(others + width, others + b.size * width, others);
  const double least = tiles.metric.least(tiles.threshold);
  bool any = false;
  int64_t completing = probing_ = 0;
  for (int r = 0; r < a.size; ++r) {
    if (one_label && !tiles.allows(own + r * width, others)) continue;
    const Left& row = left_[a.offset + r];
    const Bound bound = bound_for(tiles, row, tiles.best ? std::max(least, bars.bar(a.offset + r)) : least);
    const auto allowed = [&](int count) {
      if (!triangle && !own) return count;
      const auto is_out = [&](const Found& found) {
        return (triangle && found.column <= r) || (own && !tiles.allows(own + r * width, others + found.column * width));
      };
      return int(std::remove_if(found_, found_ + count, is_out) - found_);
    };
    int depth = depth_for(row, bound), count = allowed(probe(row, depth, bound));
    completing += depth ? std::min(count, 32) * sum_cost_ : 0;
    if (is_cheaper_in_full(row, depth, count)) count = allowed(probe(row, depth = 0, bound));
    if (depth && count) count = complete(row, depth, bound, count);
    if (tiles.best) count = best_of(tiles, bound, count);
    for (int i = 0; i < count; ++i) out.add(r, found_[i].column), any = true;
  }
  skipped_ = std::clamp(skipped_ * (completing > COMPLETING * probing_ ? 0.94f : 1.06f), 0.1f, 0.95f);
  return any;
}

}  // namespace graphbuild
