#include "meetings.hpp"

#include <algorithm>
#include <cstring>
#include <stdexcept>

#include "codes.hpp"

namespace graphbuild {
namespace {

constexpr int DEEPEST = 3;  // Members that so many splits have not parted are alike.
constexpr size_t SAMPLE_ROWS = 20, FITTING_ROUNDS = 2;  // For each leader of a split.
constexpr int PART = Meetings::MOST_LISTED / 2;

int blocks_of(size_t count) { return int((count + BLOCK - 1) / BLOCK); }

size_t stride_of(int columns) { return round_up(columns, 64) + BLOCK; }

uint32_t scrambled(uint32_t value) {
  value *= 0x9E3779B1, value ^= value >> 15;
  return value * 0x85EBCA77;
}

}  // namespace

void Blocks::hold(int codes, int width) {
  width_ = width, bytes_ = round_up(width, FINE_PAD) * BLOCK;
  values_.hold(blocks_of(codes) * bytes_), squares_.hold(round_up(codes, BLOCK)), starts_.hold(round_up(codes, BLOCK));
}

void Router::lead(const std::vector<const int8_t*>& leaders, int width) {
  if (leaders.empty() || leaders.size() > MOST_LEADERS) throw std::invalid_argument("too few or too many leaders");
  count_ = int(leaders.size()), width_ = width;
  leaders_.hold(count_, width), codes_.hold(BLOCK, width);
  for (int first = 0; first < count_; first += BLOCK)
    leaders_.pack(kernels_, first / BLOCK, std::min(BLOCK, count_ - first), [&](int i) { return leaders[first + i]; });
}

void Router::fit(const std::vector<const int8_t*>& sample, int count, int width) {
  std::vector<const int8_t*> leaders(sample.begin(), sample.begin() + count);
  std::vector<uint16_t> nearest(sample.size());
  std::vector<int32_t> sums, sizes;
  std::vector<int8_t> means(size_t(count) * width);
  lead(leaders, width);
  for (size_t round = 0; round < FITTING_ROUNDS; ++round) {
    route(sample, 1, nearest.data());
    sums.assign(means.size(), 0), sizes.assign(count, 0);
    for (size_t i = 0; i < sample.size(); ++i) {
      add_code(sample[i], width, &sums[size_t(nearest[i]) * width]), ++sizes[nearest[i]];
    }
    // Rounded towards zero, a mean stays in the set on which the kernels are exact.
    for (size_t leader = 0; leader < size_t(count); ++leader) {
      if (!sizes[leader]) continue;
      int8_t* __restrict mean = &means[leader * width];
      const int32_t* __restrict sum = &sums[leader * width];
      const float size = float(sizes[leader]);
      for (int at = 0; at < width; ++at) mean[at] = int8_t(float(sum[at]) / size);
      leaders[leader] = mean;
    }
    lead(leaders, width);
  }
}

void Router::route(const std::vector<const int8_t*>& codes, int fan, uint16_t* out) {
  if (fan < 1 || fan > count_) throw std::invalid_argument("there are too few leaders");
  int32_t* nearest = nearest_.hold(fan * BLOCK);
  for (size_t first = 0; first < codes.size(); first += BLOCK) {
    const int count = int(std::min<size_t>(BLOCK, codes.size() - first));
    codes_.pack(kernels_, 0, count, [&](int i) { return codes[first + i]; });
    for (size_t later = first + BLOCK; later < std::min(codes.size(), first + 2 * BLOCK); ++later) prefetch_bytes(codes[later], width_);
    std::fill_n(nearest, fan * BLOCK, INT32_MAX);
    for (int leader = 0; leader < count_; leader += BLOCK)
      kernels_.block_leaders(leaders_[leader / BLOCK], leader, codes_[0], width_, fan, nearest);
    for (int i = 0; i < count; ++i)
      for (int rank = 0; rank < fan; ++rank) *out++ = nearest[rank * BLOCK + i] & (MOST_LEADERS - 1);
  }
}

void Meetings::each(const uint32_t* members, const int64_t* starts, size_t tiles, int depth) {
  for (size_t tile = 0; tile < tiles; ++tile) {
    const uint32_t *begin = members + starts[tile], *end = members + starts[tile + 1];
    const size_t listed = leaf_ ? std::count_if(begin, end, [](uint32_t member) { return member & LISTED; }) : 0;
    if (listed <= size_t(leaf_) * (depth ? 4 : fan_ + 1)) {
      coming_ = end, last_ = std::min(members + starts[std::min(tile + 2, tiles)], end + MOST_LISTED);
      meet(begin, end - begin);
    } else if (depth < DEEPEST) {
      split(begin, end - begin, listed, depth);
    } else {
      deal(begin, end - begin, listed / (2 * leaf_));
    }
  }
}

// A crowd is dealt out into leaves in turn, which keeps its work linear.
void Meetings::deal(const uint32_t* members, size_t count, size_t leaves) {
  std::vector<uint32_t> some;
  for (size_t leaf = 0; leaf < leaves; ++leaf) {
    some.clear();
    for (size_t i = leaf; i < count; i += leaves) some.push_back(members[i]);
    meet(some.data(), some.size());
  }
}

// Only the first split overlaps, so that a crowd's work does not multiply.
void Meetings::split(const uint32_t* members, size_t count, size_t listed, int depth) {
  const int fan = depth ? 1 : fan_, leaves = int(std::min<size_t>(listed * fan / leaf_, Router::MOST_LEADERS));
  std::vector<const int8_t*> codes;
  std::vector<std::pair<uint32_t, uint32_t>> lots;
  const uint32_t salt = scrambled(uint32_t(count) + members[count / 2]);
  for (size_t i = 0; i < count; ++i) {
    codes.push_back(all_.code(members[i]));
    if (members[i] & LISTED) lots.emplace_back(scrambled(members[i] ^ salt), members[i]);
  }
  const size_t sampled = std::min<size_t>(listed, SAMPLE_ROWS * leaves);
  std::nth_element(lots.begin(), lots.begin() + sampled - 1, lots.end());
  std::partial_sort(lots.begin(), lots.begin() + leaves, lots.begin() + sampled);
  std::vector<const int8_t*> sample;
  for (size_t i = 0; i < sampled; ++i) sample.push_back(all_.code(lots[i].second));
  std::vector<uint16_t> nearest(count * fan);
  router_.fit(sample, leaves, all_.width), router_.route(codes, fan, nearest.data());

  std::vector<int64_t> starts(leaves + 2);
  std::vector<uint32_t> sorted(nearest.size());
  for (const int leaf : nearest) ++starts[leaf + 2];
  for (int leaf = 0; leaf < leaves; ++leaf) starts[leaf + 2] += starts[leaf + 1];
  for (size_t i = 0, at = 0; i < count; ++i)
    for (int rank = 0; rank < fan; ++rank) sorted[starts[nearest[at++] + 1]++] = members[i];
  each(sorted.data(), starts.data(), leaves, depth + 1);
}

// The listed members are the columns, and the others only rows. Of both, the fresh ones come first.
void Meetings::meet(const uint32_t* members, size_t count) {
  size_t ends[5] = {};
  for (size_t i = 0; i < count; ++i) ++ends[4 - (members[i] & (LISTED | FRESH))];
  const size_t listed = ends[1] + ends[2];
  for (int kind = 1; kind < 4; ++kind) ends[kind] += ends[kind - 1];
  sorted_.resize(count);
  for (size_t i = 0; i < count; ++i) sorted_[ends[3 - (members[i] & (LISTED | FRESH))]++] = members[i];
  const uint32_t* all = sorted_.data();
  blocks_.hold(MOST_LISTED + BLOCK, all_.width);
  for (size_t first = 0, step = listed > MOST_LISTED ? PART : MOST_LISTED; first < listed; first += step) {
    const int size = int(std::min(step, listed - first));
    if (!(all[first] & FRESH) && (count == listed || !(all[listed] & FRESH))) break;
    const Columns columns = load(0, all + first, size);
    among(columns), from_rows(columns, all + listed, count - listed);
    for (size_t later = first + size; columns.fresh && columns.ask && later < listed; later += PART)
      across(columns, load(PART, all + later, int(std::min<size_t>(PART, listed - later))));
  }
  while (coming_ < last_) fetch(*coming_++);
}

Meetings::Columns Meetings::load(int place, const uint32_t* members, int count) {
  Columns columns{members, place, count, 0, false};
  for (int c = 0; c < count; ++c) {
    entries_[place + c] = entry_of(members[c]);
    columns.fresh += members[c] & FRESH, columns.ask |= (members[c] & ASKS) != 0;
  }
  for (int c = 0; all_.lengths && c < count; ++c) lengths_[place + c] = all_.lengths[members[c] >> ROLE_BITS];
  for (int c = 0; c < count; c += BLOCK) pack((place + c) / BLOCK, members + c, std::min(BLOCK, count - c));
  columns.fresh = std::min<int>(count, round_up(columns.fresh, BLOCK));
  return columns;
}

// Each pair of blocks is compared once, and mirrored for the later one.
void Meetings::among(const Columns& columns) {
  if (!columns.ask || !columns.fresh) return;
  const size_t stride = stride_of(columns.count);
  int32_t* apart = apart_.hold(round_up(columns.count, BLOCK) * stride);
  for (int a = 0; a < columns.count; a += BLOCK) {
    for (int b = a; b < columns.count && a < columns.fresh; b += BLOCK)
      compare(a, b, apart + a * stride + b, b > a ? apart + b * stride + a : nullptr, stride);
    for (int c = a; c < std::min(columns.count, a + BLOCK); ++c)
      offer(columns.members[c], apart + c * stride, 0, a < columns.fresh ? columns.count : columns.fresh);
  }
}

void Meetings::across(const Columns& first, const Columns& second) {
  const size_t stride = stride_of(PART);
  int32_t *apart = apart_.hold((PART + BLOCK) * stride), *mirror = apart + BLOCK * stride;
  for (int a = 0; a < first.count; a += BLOCK) {
    for (int b = 0; b < second.count; b += BLOCK) compare(a, second.place + b, apart + b, mirror + b * stride + a, stride);
    for (int r = 0; r < std::min(BLOCK, first.count - a); ++r) offer(first.members[a + r], apart + r * stride, second.place, second.count);
  }
  for (int r = 0; r < second.count; ++r) offer(second.members[r], mirror + r * stride, 0, first.count);
}

void Meetings::from_rows(const Columns& columns, const uint32_t* rows, size_t count) {
  const size_t stride = stride_of(columns.count);
  int32_t* apart = apart_.hold(BLOCK * stride);
  for (size_t first = 0; first < count; first += BLOCK) {
    const int some = int(std::min<size_t>(BLOCK, count - first)), met = rows[first] & FRESH ? columns.count : columns.fresh;
    if (!met) break;
    pack(MOST_LISTED / BLOCK, rows + first, some);
    for (int b = 0; b < met; b += BLOCK) compare(MOST_LISTED, b, apart + b, nullptr, stride);
    for (int r = 0; r < some; ++r) {
      if (const size_t later = first + BLOCK + r; later >= MOST_LISTED / 2 && later < count) fetch(rows[later]);
      offer(rows[first + r], apart + r * stride, 0, met);
    }
  }
}

void Meetings::compare(int a, int b, int32_t* out, int32_t* mirror, size_t stride) {
  kernels_.block_distances(blocks_[a / BLOCK], blocks_[b / BLOCK], all_.width, out, mirror, stride);
  pairs += BLOCK * BLOCK;
}

void Meetings::pack(int block, const uint32_t* members, int count) {
  blocks_.pack(kernels_, block, count, [&](int i) { return all_.code(members[i]); });
  for (int i = 0; all_.rest_weight && i < count; ++i)
    blocks_[block].squares[i] += all_.rest_weight * (all_.code(members[i])[all_.rest] + 128);
}

void Meetings::offer(uint32_t member, int32_t* apart, int place, int count) {
  if (coming_ < last_) fetch(*coming_++);
  if (!(member & ASKS)) return;
  for (int c = 0; all_.lengths && c < count; ++c) {
    const float negated_product = (float(apart[c]) - all_.right_angle) * lengths_[place + c];
    int32_t bits;
    std::memcpy(&bits, &negated_product, sizeof bits);
    apart[c] = ((bits ^ (bits >> 31 & INT32_MAX)) >> 1) + (1 << 30);  // In the same order, and not negative.
  }
  kernels_.offer(apart, entries_ + place, count, entry_of(member), all_.list(member), all_.size);
}

void Meetings::fetch(uint32_t member) const {
  prefetch_bytes(all_.code(member), all_.width);
  if (member & ASKS) prefetch_bytes(all_.list(member), all_.size * sizeof(int64_t));
}

}  // namespace graphbuild
