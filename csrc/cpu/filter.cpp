#include "filter.hpp"

#include <algorithm>
#include <cmath>
#include <stdexcept>
#include <utility>

namespace graphbuild {
namespace {

int32_t floor_sqrt(int64_t n) {
  int64_t root = int64_t(std::sqrt(double(n)));
  while (root * root > n) --root;
  while ((root + 1) * (root + 1) <= n) ++root;
  return int32_t(root);
}

// |a - b|^2 <= limit is a.b >= (|a|^2 - limit) / 2 + |b|^2 / 2. Both halves round down.
FilterRow filter_row(const Tiles& tiles, const CodeBlock& a, int row, int begin, int end) {
  const int32_t limit = a.limits ? a.limits[row] : tiles.limit;
  return {a.codes + row * tiles.codes.width, a.starts[row], (a.squares[row] - limit) >> 1,
          uint16_t(begin), uint16_t(end)};
}

// Adds to each row's term what its own reach lacks of the tile's. Returns the least term.
int32_t handicap(const CodeBlock& a, int32_t reach, float distance, int32_t* gaps) {
  int32_t least = FAR;
  for (int row = 0, rows = a.size; row < rows; ++row) {
    const int32_t own = int32_t(a.reaches[row] * distance) + 2;  // Float32 errs by less than 1 here.
    gaps[row] += std::max(0, reach - own), least = std::min(least, gaps[row]);
  }
  return least;
}

// Under the inner product a short column needs a smaller angle (docs/exactness.md). Returns what each
// step of its shortness takes off the limit of every row of `a`.
float toll_of(const Tiles& tiles, const CodeBlock& a) {
  if (!tiles.shortness) return 0;
  const int32_t limit = a.limits ? *std::max_element(a.limits, a.limits + a.size) : tiles.limit;
  if (limit >= 1 << 19 || limit < 0) return 0;  // Such a limit is capped, and tells no radius.
  const auto [scale, error] = tiles.rounding;
  const double reach = std::sqrt(limit + 1.0) - 2 * error;
  return float(std::clamp(0.999 * (2 * scale * scale - reach * reach) / 128, 0.0, 0x1p16));
}

int32_t column_bias(const Tiles& tiles, const CodeBlock& b, int column, float toll) {
  return (b.squares[column] + (toll ? int32_t(toll * tiles.shortness[b.nodes[column]]) : 0)) >> 1;
}

}  // namespace

int32_t cells_apart(const Tiles& tiles, int a, int b) {
  const int width = int(tiles.codes.width);
  const int8_t *from = tiles.centroids + size_t(a) * width, *to = tiles.centroids + size_t(b) * width;
  int32_t apart = 0;
  for (int at = 0; at < width; ++at) apart += int16_t(from[at] - to[at]) * int16_t(from[at] - to[at]);
  return std::max(apart, 1);
}

void CodeBlock::open(const Kernels& kernels, const Tiles& tiles, const Groups& groups, int64_t group) {
  nodes = groups.nodes + groups.starts[group], size = groups.size(group), loaded = seeded = has_labels_ = false, fine_ = nullptr;
  if (size < 1 || size > GROUP_ROWS) throw std::invalid_argument("a group is empty or too large");
  long_rows.clear(), zero_rows.clear();
  for (int row = 0; tiles.kinds && row < size; ++row)
    if (const Tiles::Kind kind = tiles.kind_of(nodes[row])) (kind == Tiles::LONG ? long_rows : zero_rows).push_back(uint16_t(row));
  if (!tiles.centroids) return;
  const int width = int(tiles.codes.width);
  cell = groups.cells[group], cells_end = cell + 1, last_cell_ = batch_begin_ = batch_end_ = -2;
  kernels.starts(tiles.centroids + size_t(cell) * width, 1, width, &centroid_start);
  kernels.squares(tiles.centroids + size_t(cell) * width, 1, width, &centroid_square);
}

void CodeBlock::load(const Kernels& kernels, const Tiles& tiles, const Groups& groups) {
  if (std::exchange(loaded, true)) return;
  const int width = int(tiles.codes.width);
  const int64_t position = nodes - groups.nodes;
  const size_t padded = round_up(size, PANEL_PAD);

  uint8_t* spare = reinterpret_cast<uint8_t*>(gathered.hold(padded * width));
  codes = gathered.data();
  if (groups.codes) {
    codes = reinterpret_cast<const int8_t*>(groups.codes.rows(position, size, spare));
  } else {
    tiles.codes.take(nodes, size, spare);
    // Tiny buckets would each wait for memory, so ask for the next rows now.
    const int64_t ahead = std::min(position + size + 16, groups.starts[groups.count]);
    for (int64_t p = std::max(position + size, ahead - size); p < ahead; ++p)
      tiles.codes.prefetch(groups.nodes[p], 128);
  }
  kernels.pack(codes, nullptr, size, width, panels.hold(padded * width));
  kernels.measure(panels.data(), size, width, squares.hold(padded), starts.hold(padded));
  if (!tiles.centroids) return;

  const int8_t* centroid = tiles.centroids + size_t(cell) * width;
  int32_t* toward = toward_centroid.hold(padded);
  std::fill_n(toward, padded, 0);
  kernels.gaps(panels.data(), size, width, centroid, centroid_start, toward, toward);
  for (int i = 0; i < size; ++i) toward[i] = -toward[i];
  std::fill(toward + size, toward + padded, FAR);
}

const int8_t* CodeBlock::fine(const Tiles& tiles, const Groups& groups) {
  if (fine_) return fine_;
  uint8_t* spare = fine_store_.hold(groups.fine.mapped ? 0 : size * tiles.fine.row_bytes());
  if (!groups.fine) tiles.fine.take(nodes, size, spare);
  return fine_ = reinterpret_cast<const int8_t*>(groups.fine ? groups.fine.rows(nodes - groups.nodes, size, spare) : spare);
}

const uint64_t* CodeBlock::labels(const Tiles& tiles) {
  if (!std::exchange(has_labels_, true))
    tiles.labels.take(nodes, size, reinterpret_cast<uint8_t*>(labels_.hold(size * tiles.labels.width)));
  return labels_.data();
}

int32_t CodeBlock::gaps_to(const Kernels& kernels, const Tiles& tiles, const CodeBlock& other, int32_t* out) {
  const int width = int(tiles.codes.width), before = std::exchange(last_cell_, other.cell);
  const int8_t* centroid = tiles.centroids + size_t(other.cell) * width;
  const size_t padded = round_up(size, PANEL_PAD);
  if (other.cell < batch_begin_ || other.cell >= batch_end_) {
    if (other.cell != before + 1)
      return kernels.gaps(panels.data(), size, width, centroid, other.centroid_start, toward_centroid.data(), out);
    batch_begin_ = other.cell, batch_end_ = std::min(other.cell + GAP_BATCH, other.cells_end);
    kernels.many_gaps(panels.data(), size, width, centroid, batch_end_ - batch_begin_, toward_centroid.data(),
                      batch_.hold(GAP_BATCH * padded), padded, batch_least_);
  }
  std::copy_n(batch_.data() + (other.cell - batch_begin_) * padded, padded, out);
  return batch_least_[other.cell - batch_begin_];
}

void Filter::Side::sort(const Kernels& kernels, int size, int32_t span, int shift) {
  uint16_t picked[GROUP_ROWS + PANEL_PAD];
  uint8_t levels[GROUP_ROWS];
  count = kernels.at_most(gaps, size, least + span, picked);
  uint16_t sizes[LEVELS] = {};
  for (int i = 0; i < count; ++i) ++sizes[levels[i] = uint8_t((gaps[picked[i]] - least) >> shift)];
  for (int level = 0, before = 0; level < LEVELS; before += sizes[level++]) through[level] = before;
  for (int i = 0; i < count; ++i) order[through[levels[i]]++] = picked[i];
}

size_t Filter::test(const Tiles& tiles, int rows, int columns, const int8_t* panels) {
  std::fill(biases_ + columns, biases_ + round_up(columns, PANEL_PAD), FAR);
  for (int r = 0; r < rows; ++r) pairs += rows_[r].end - rows_[r].begin;
  // A panel is at least 16 wide, and the kernel writes one hit past the last.
  Hit* hits = hits_.hold(GROUP_ROWS * GROUP_ROWS / 16 + 1);
  return kernels_.filter(rows_, rows, panels, biases_, int(tiles.codes.width), hits);
}

size_t Filter::rectangle(const Tiles& tiles, const CodeBlock& a, const CodeBlock& b, bool triangle) {
  for (int r = 0; r < a.size; ++r) rows_[r] = filter_row(tiles, a, r, triangle ? r + 1 : 0, b.size);
  const float toll = toll_of(tiles, a);
  for (int c = 0; c < b.size; ++c) biases_[c] = column_bias(tiles, b, c, toll);
  return test(tiles, a.size - triangle, b.size, b.panels.data());
}

// A pair's gap is the sum of a term for each row, so with both sides sorted by their terms the
// pairs within `reach` form a staircase. Given the centroids' `distance`, a row's own reach counts.
size_t Filter::staircase(const Tiles& tiles, CodeBlock& a, CodeBlock& b, int32_t reach, float distance) {
  const int width = int(tiles.codes.width);
  near_a_.least = a.gaps_to(kernels_, tiles, b, near_a_.gaps);
  if (distance) near_a_.least = handicap(a, reach, distance, near_a_.gaps);
  // A code that is nearest to its own centroid B has a term of at least (|B|^2 - |A|^2) / 2.
  if (tiles.nearest && 2 * (reach - near_a_.least) < b.centroid_square - a.centroid_square) return 0;
  b.load(kernels_, tiles, tiles.right);
  near_b_.least = b.gaps_to(kernels_, tiles, a, near_b_.gaps);
  const int32_t span = reach - near_a_.least - near_b_.least;
  if (span < 0) return 0;

  int shift = 0;
  while (span >> shift >= Side::LEVELS) ++shift;
  near_a_.sort(kernels_, a.size, span, shift);
  near_b_.sort(kernels_, b.size, span, shift);
  for (int r = 0; r < near_a_.count; ++r) {
    const int row = near_a_.order[r];
    const int32_t rest = span - (near_a_.gaps[row] - near_a_.least);
    // The row's whole level gets the reach of its nearest member, so that ends never rise.
    const int32_t level_rest = rest + ((span - rest) & ((1 << shift) - 1));
    rows_[r] = filter_row(tiles, a, row, 0, near_b_.through[level_rest >> shift]);
  }
  const float toll = toll_of(tiles, a);
  for (int c = 0; c < near_b_.count; ++c) biases_[c] = column_bias(tiles, b, near_b_.order[c], toll);
  int8_t* panels = panels_.hold(round_up(b.size, PANEL_PAD) * width);
  kernels_.pack(b.codes, near_b_.order, near_b_.count, width, panels);
  return test(tiles, near_a_.count, near_b_.count, panels);
}

// Whether testing the whole tile would cost less than finding the places of a staircase's hits in it.
bool Filter::is_dense(const Tiles& tiles, const CodeBlock& a, const CodeBlock& b, size_t hits) const {
  constexpr size_t EVERY = 13, BYTES_PER_PLACE = 300;  // So many bytes of codes are tested in that time.
  const size_t enough = size_t(a.size) * b.size * (tiles.codes.width + 8) / BYTES_PER_PLACE;
  size_t passed = 0;
  for (size_t h = 0; PANEL_PAD * hits > enough && h < hits; h += EVERY) passed += EVERY * __builtin_popcount(hits_[h].mask);
  return passed > enough;
}

size_t Filter::allowed(const Tiles& tiles, CodeBlock& a, CodeBlock& b, size_t hits) {
  if (!hits || !tiles.labels) return hits;
  const uint64_t *rows = a.labels(tiles), *columns = b.labels(tiles);
  const bool sorted = shape_ == STAIRCASE || shape_ == BAND;
  const size_t width = tiles.labels.width;
  size_t kept = 0;
  for (size_t h = 0; h < hits; ++h) {
    Hit hit = hits_[h];
    const uint64_t* own = rows + width * (sorted ? near_a_.order[hit.row] : hit.row);
    for (uint32_t bits = hit.mask; bits; bits &= bits - 1) {
      const int bit = __builtin_ctz(bits), column = hit.column + bit;
      hit.mask ^= uint32_t(!tiles.allows(own, columns + width * (sorted ? near_b_.order[column] : column))) << bit;
    }
    hits_[kept] = hit, kept += hit.mask != 0;
  }
  return kept;
}

template <class Visit>
void Filter::each_pair(size_t hits, Visit visit) const {
  const auto each = [&](auto pair) {
    for (const Hit *hit = hits_.data(), *end = hit + hits; hit < end; ++hit) {
      const int row = hit->row, first = hit->column;
      for (uint32_t mask = hit->mask; mask; mask &= mask - 1) pair(row, first + __builtin_ctz(mask));
    }
  };
  const uint16_t *rows = near_a_.order, *columns = near_b_.order;
  if (shape_ == RECTANGLE) each(visit);
  if (shape_ == STAIRCASE) each([&](int r, int c) { visit(rows[r], columns[c]); });
  if (shape_ == TRIANGLE)
    each([&](int row, int column) {
      if (row < column) visit(row, column);
    });
  if (shape_ == BAND)
    each([&](int r, int c) {
      const int32_t gap = near_a_.gaps[rows[r]] + near_b_.gaps[columns[c]];
      if (gap > past_ && gap <= reach_) visit(rows[r], columns[c]);
    });
}

template <class Each>
bool Filter::refine(const Tiles& tiles, CodeBlock& a, CodeBlock& b, Each each, Candidates& out) {
  constexpr int BATCH = 2048;
  const int8_t *rows = a.fine(tiles, tiles.left), *columns = b.fine(tiles, tiles.right);
  if (!a.fine_limits) std::fill_n(fine_limits_, a.size, tiles.fine_limit);
  const int32_t* limits = a.fine_limits ? a.fine_limits : fine_limits_;
  Pair pairs[BATCH];
  float squares[BATCH];
  int count = 0;
  bool any = false, cold = true;
  const auto flush = [&] {
    const int kept = kernels_.refine(pairs, count, rows, columns, int(tiles.fine.width), limits, cold, squares);
    for (int i = 0; i < kept; ++i) {
      const auto [row, column] = pairs[i];
      if (!a.shortlists) out.add(row, column), any = true;
      else if (!(out.row(row)[column / 64] >> column % 64 & 1)) a.shortlists->offer(a.offset + row, squares[i], b.nodes[column]);
    }
    count = 0, cold = false;
  };
  each([&](int row, int column) {
    pairs[count++] = {uint16_t(row), uint16_t(column)};
    if (count == BATCH) flush();
  });
  flush();
  return any;
}

bool Filter::run(const Tiles& tiles, CodeBlock& a, CodeBlock& b, Candidates& out) {
  const bool any = pass(tiles, a, b, out);
  for (const auto [row, column] : seeds_) out.row(row)[column / 64] &= ~(uint64_t(1) << column % 64);
  if (a.shortlists && !seeds_.empty()) std::fill_n(out.rows, Candidates::WORDS, 0);
  seeds_.clear();
  return any;
}

bool Filter::pass(const Tiles& tiles, CodeBlock& a, CodeBlock& b, Candidates& out) {
  out.words = (b.size + 63) / 64;
  const bool any = within_limit(tiles, a, b, out);
  if (!(tiles.kinds && outliers(tiles, a, b, out)) && !any) return false;
  if (tiles.round) {
    const int words = tiles.key_words, early = std::min(tiles.round, int(tiles.early_keys.width / words));
    if (early) disown(tiles.early_keys, words, early, a, b, out);
    if (early < tiles.round) disown(tiles.keys, words, tiles.round, a, b, out);
  }
  return true;
}

// Under the inner product a long row is a candidate with every row. A zero row's scores all tie, so
// its list takes the lowest nodes.
bool Filter::outliers(const Tiles& tiles, CodeBlock& a, CodeBlock& b, Candidates& out) {
  const int width = int(tiles.codes.width), words = int(tiles.labels.width);
  const bool triangle = !tiles.directed && a.nodes[0] == b.nodes[0], by_gap = tiles.centroids && !tiles.best;
  const int64_t apart = by_gap ? cells_apart(tiles, a.cell, b.cell) : 0;
  const auto pairs = [&](int row, int column) {
    if (a.nodes[row] == b.nodes[column] || (triangle && row > column)) return false;
    return !tiles.labels || tiles.allows(a.labels(tiles) + row * words, b.labels(tiles) + column * words);
  };
  const auto owns = [&](int row, int column) {
    b.load(kernels_, tiles, tiles.right);
    const int8_t *from = tiles.centroids + size_t(a.cell) * width, *to = tiles.centroids + size_t(b.cell) * width;
    int32_t along = 0;
    for (int at = 0; at < width; ++at) along += (a.codes[row * width + at] - b.codes[column * width + at]) * (from[at] - to[at]);
    const int64_t square = int64_t(std::max(along, 0)) * along;
    return tiles.low * apart < square && square <= tiles.high * apart;
  };
  bool any = false;
  const auto add = [&](int row, int column) {
    if (pairs(row, column) && (!by_gap || owns(row, column))) out.add(row, column), any = true;
  };
  for (const int row : a.long_rows)
    for (int column = 0; column < b.size; ++column) add(row, column);
  for (int row = 0; !b.long_rows.empty() && row < a.size; ++row)
    if (!tiles.best || tiles.kind_of(a.nodes[row]) != Tiles::ZERO)
      for (const int column : b.long_rows) add(row, column);
  for (const int row : a.zero_rows)
    for (int column = 0; tiles.best && tiles.metric.least(tiles.threshold) <= 0 && column < b.size; ++column) {
      if (!pairs(row, column)) continue;
      if (!a.bars->wins_tie(a.offset + row, b.nodes[column])) break;
      out.add(row, column), any = true;
    }
  return any;
}

bool Filter::within_limit(const Tiles& tiles, CodeBlock& a, CodeBlock& b, Candidates& out) {
  size_t hits;
  if (tiles.centroids && a.cell != b.cell) {
    const int32_t apart = cells_apart(tiles, a.cell, b.cell);
    reach_ = floor_sqrt(std::min<int64_t>(tiles.high, tiles.limit) * apart);
    past_ = tiles.low < 0 ? -FAR : floor_sqrt(tiles.low * apart);
    shape_ = tiles.low < 0 && (tiles.high >= tiles.limit || tiles.best) ? STAIRCASE : BAND;
    hits = staircase(tiles, a, b, reach_, shape_ == STAIRCASE && a.reaches ? std::sqrt(float(apart)) : 0);
    if (shape_ == STAIRCASE && tiles.high >= tiles.limit && !tiles.right.fine && is_dense(tiles, a, b, hits))
      shape_ = RECTANGLE, hits = rectangle(tiles, a, b, false);
  } else {
    if (tiles.centroids && tiles.low >= 0) return false;  // Inside a cell every gap is zero.
    b.load(kernels_, tiles, tiles.right);
    shape_ = !tiles.directed && a.nodes[0] == b.nodes[0] ? TRIANGLE : RECTANGLE;
    hits = rectangle(tiles, a, b, shape_ == TRIANGLE);
  }
  if (!(hits = allowed(tiles, a, b, hits))) return false;

  if (tiles.fine && tiles.right.fine) {
    if (!refine(tiles, a, b, [&](auto visit) { each_pair(hits, visit); }, out)) return false;
  } else if (shape_ == BAND) {
    each_pair(hits, [&](int row, int column) { out.add(row, column); });
  } else {
    for (size_t h = 0; h < hits; ++h) {
      const Hit hit = hits_[h];
      if (shape_ == STAIRCASE) {
        uint64_t* bits = out.marked(near_a_.order[hit.row]);
        const uint16_t* columns = near_b_.order + hit.column;
        for (uint32_t mask = hit.mask; mask; mask &= mask - 1) {
          const unsigned column = columns[__builtin_ctz(mask)];
          bits[column / 64] |= uint64_t(1) << column % 64;
        }
      } else {
        const int below = shape_ == TRIANGLE ? std::clamp(hit.row + 1 - hit.column, 0, 32) : 0;
        const uint64_t mask = uint64_t(hit.mask) >> below << below;
        if (mask) out.marked(hit.row)[hit.column / 64] |= mask << hit.column % 64;
      }
    }
  }
  return true;
}

bool Filter::seed(const Tiles& tiles, CodeBlock& a, CodeBlock& b, Candidates& out) {
  const int width = int(tiles.codes.width), wanted = int(tiles.seeds());
  const int classes = std::min<int>(b.size, round_up(3 * wanted, 16));
  b.load(kernels_, tiles, tiles.right);
  out.words = (b.size + 63) / 64;
  for (int c = 0; c < b.size; ++c) biases_[c] = b.squares[c] >> 1;
  std::fill(biases_ + b.size, biases_ + round_up(b.size, PANEL_PAD), FAR);
  const size_t padded = round_up(b.size, PANEL_PAD);
  int32_t *batch = apart_.hold(GAP_BATCH * padded), *least = near_b_.gaps;  // Half a squared distance, less a constant.
  uint16_t picked[GROUP_ROWS + PANEL_PAD];
  for (int r = 0; r < a.size; ++r) {
    if (r % GAP_BATCH == 0)
      kernels_.many_gaps(b.panels.data(), b.size, width, a.codes + r * width, std::min(GAP_BATCH, a.size - r), biases_, batch, padded, least);
    int32_t* apart = batch + r % GAP_BATCH * padded;
    if (tiles.labels) {
      const uint64_t *own = a.labels(tiles) + r * tiles.labels.width, *others = b.labels(tiles);
      for (int c = 0; c < b.size; ++c) apart[c] = tiles.allows(own, others + c * tiles.labels.width) ? apart[c] : FAR;
    }
    // The n-th lowest of the minima of some classes of columns is little above the n-th lowest of all.
    std::copy_n(apart, classes, least);
    for (int first = classes; first < b.size; first += classes)
      for (int c = 0, n = std::min(classes, b.size - first); c < n; ++c) least[c] = std::min(least[c], apart[first + c]);
    std::nth_element(least, least + wanted - 1, least + classes);
    if (a.limits[r] < 0 || least[wanted - 1] >= (a.limits[r] - a.squares[r]) / 2) continue;
    const int count = kernels_.at_most(apart, b.size, least[wanted - 1], picked);
    for (int i = 0; i < std::min(count, 2 * wanted); ++i) seeds_.push_back({uint16_t(r), picked[i]});
  }
  const auto each = [&](auto visit) {
    for (const auto [row, column] : seeds_) visit(row, column);
  };
  if (a.shortlists) refine(tiles, a, b, each, out);
  // With shortlists nothing else is in `out`, so there its bits mark the seeds for `run`.
  each([&](int row, int column) { out.add(row, column); });
  return !a.shortlists && !seeds_.empty();
}

void Filter::disown(const Table& table, int words, int rounds, const CodeBlock& a, const CodeBlock& b,
                    Candidates& out) {
  const int row_words = (a.size + 63) / 64;
  uint64_t columns[Candidates::WORDS] = {};
  each_bit(out.rows, row_words, [&](int row) {
    uint64_t any = 0;
    for (int word = 0; word < out.words; ++word) columns[word] |= out.row(row)[word], any |= out.row(row)[word];
    if (any) table.prefetch(a.nodes[row], rounds * words * 4);
    else out.rows[row / 64] ^= uint64_t(1) << row % 64;
  });
  const size_t size = table.row_bytes();
  uint8_t* spare = keys_.hold(table.mapped ? 0 : (b.size + 1) * size);
  const auto keys = [&](int64_t node, int slot) {
    uint8_t* into = table.mapped ? nullptr : spare + slot * size;
    return reinterpret_cast<const uint32_t*>(table.rows(node, 1, into));
  };
  each_bit(columns, out.words, [&](int column) {
    table.prefetch(b.nodes[column], rounds * words * 4);
    column_keys_[column] = keys(b.nodes[column], column);
  });
  each_bit(out.rows, row_words, [&](int row) {
    kernels_.disown(out.row(row), out.words, keys(a.nodes[row], b.size), column_keys_, rounds, words,
                    int(table.width));
  });
}

void Filter::crowding(const Tiles& tiles, CodeBlock& a, CodeBlock& b, int32_t* counts) {
  std::fill_n(counts, a.size, a.nodes[0] == b.nodes[0] && !tiles.across ? -1 : 0);  // A row passes with itself.
  shape_ = RECTANGLE;
  const size_t hits = allowed(tiles, a, b, rectangle(tiles, a, b, false));
  for (size_t h = 0; h < hits; ++h) counts[hits_[h].row] += __builtin_popcount(hits_[h].mask);
  for (int r = 0; r < a.size; ++r) counts[r] = std::max(0, counts[r]);  // Unless it is short.
}

}  // namespace graphbuild
