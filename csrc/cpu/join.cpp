#include "join.hpp"

#include <algorithm>
#include <chrono>
#include <stdexcept>

namespace graphbuild {
namespace {

constexpr int64_t BLOCK_GROUPS = 64;
constexpr size_t NEAR_GROUPS = 12;
constexpr int64_t BLOCK_BYTES = 16 << 20;  // Of unit rows and codes, unless one group is larger.

double now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

}  // namespace

void Join::start(const Tiles& tiles) {
  tiles_ = tiles;
  block_begin_ = block_end_ = 0, scoring_ = seeding_ = false;
  area_ = walked_ = filter_seconds = score_seconds = 0;
  filter.pairs = scorer.pairs = 0;
  if (tiles.shortlist > GROUP_ROWS) throw std::invalid_argument("the shortlists are too long");
  left_codes_.resize(BLOCK_GROUPS);
  if (tiles.rows.sparse && !postings_) postings_ = std::make_unique<Postings>(kernels_);
  for (int64_t group = 0; group < tiles.left.count; ++group) {
    const int64_t first = tiles.first[group], last = tiles.last[group];
    if (first >= last) continue;
    if (first < 0 || last > tiles.right.count) throw std::invalid_argument("no such right group");
    area_ += double(tiles.left.size(group)) * (tiles.right.starts[last] - tiles.right.starts[first]) / tiles.step;
  }
}

bool Join::next_block() {
  const Groups& left = tiles_.left;
  const auto idle = [&](int64_t group) { return tiles_.first[group] >= tiles_.last[group]; };
  for (block_begin_ = block_end_; block_begin_ < left.count && idle(block_begin_);) ++block_begin_;
  block_end_ = block_begin_;
  if (block_begin_ == left.count) return false;

  const int64_t row_bytes = (tiles_.shortlist ? 8 * tiles_.shortlist : Rows::row_bytes(tiles_)) +
                            2 * tiles_.codes.width + tiles_.fine.width;
  Postings* postings = tiles_.rows.sparse ? postings_.get() : nullptr;
  if (postings) postings->clear();
  const auto fits = [&](int64_t group) {
    return group < left.count && group - block_begin_ < BLOCK_GROUPS && !idle(group) && !(postings && postings->is_full()) &&
           tiles_.last[group] == tiles_.last[block_begin_] &&
           (left.starts[group + 1] - left.starts[block_begin_]) * row_bytes <= BLOCK_BYTES;
  };
  right_ = tiles_.first[block_begin_];
  do {
    CodeBlock& codes = left_codes_[block_end_ - block_begin_];
    codes.open(kernels_, tiles_, left, block_end_);
    postings ? postings->add_left(tiles_, codes) : codes.load(kernels_, tiles_, left);
    right_ = std::min(right_, tiles_.first[block_end_]);
  } while (fits(++block_end_));
  if (postings) postings->close_left();
  const int64_t position = left.starts[block_begin_], rows = left.starts[block_end_] - position;
  left_units_.reset(tiles_, left, position, tiles_.holds_rows() ? rows : 0);
  scorer.bars.reset(tiles_, position, tiles_.best ? rows : 0);
  shortlists_.reset(tiles_, scorer.bars, position, rows);
  for (int64_t group = block_begin_; group < block_end_; ++group) {
    const int64_t offset = left.starts[group] - position;
    CodeBlock& codes = left_codes_[group - block_begin_];
    if (tiles_.centroids) codes.cells_end = std::max(codes.cell, left.cells[block_end_ - 1]) + 1;
    codes.shortlists = tiles_.shortlist ? &shortlists_ : nullptr, codes.offset = offset, codes.bars = &scorer.bars;
    codes.limits = tiles_.best ? &scorer.bars.limits[offset] : nullptr;
    codes.fine_limits = tiles_.best ? &scorer.bars.fine_limits[offset] : nullptr;
    codes.reaches = tiles_.best ? &scorer.bars.reaches[offset] : nullptr;
  }
  left_ = block_begin_ - 1, loaded_right_ = -1, first_right_ = right_;
  choose_passes();
  return true;
}

void Join::choose_passes() {
  const Groups& right = tiles_.right;
  passes_.clear(), pass_ = REST;
  if (!tiles_.best || !tiles_.centroids) return;
  passes_.resize(place(block_end_, first_right_), REST), pass_ = NEAREST;
  std::vector<std::pair<int32_t, int64_t>> order;
  for (int64_t left = block_begin_; left < block_end_; ++left) {
    order.clear();
    for (int64_t group = tiles_.first[left]; group < tiles_.last[left]; group += tiles_.step)
      order.emplace_back(cells_apart(tiles_, tiles_.left.cells[left], right.cells[group]), group);
    const size_t near = std::min(NEAR_GROUPS, order.size());
    std::partial_sort(order.begin(), order.begin() + near, order.end());
    for (size_t i = 0; i < near; ++i) passes_[place(left, order[i].second)] = i ? NEAR : NEAREST;
  }
}

bool Join::next_tile() {
  do {
    if (block_begin_ == block_end_ && (shortlists_.unscored() || !next_block())) return false;
    if (++left_ == block_end_) {
      left_ = block_begin_;
      if (++right_ == tiles_.last[left_]) {
        if (pass_ != REST) right_ = first_right_, pass_ = Pass(pass_ + 1);
        else block_begin_ = block_end_;
      }
    }
  } while (block_begin_ == block_end_ || !meets(left_, right_));

  if (loaded_right_ != right_) {
    right_codes_.open(kernels_, tiles_, tiles_.right, right_);
    if (tiles_.centroids) right_codes_.cells_end = std::max(right_codes_.cell, tiles_.right.cells[tiles_.last[left_] - 1]) + 1;
    right_units_.reset(tiles_, tiles_.right, tiles_.right.starts[right_], tiles_.holds_rows() ? right_codes_.size : 0);
    loaded_right_ = right_;
  }
  return true;
}

void Join::score_shortlists(EdgeBuffer& out) {
  const double least = tiles_.metric.least(tiles_.threshold);
  const auto put = [&](void* column, int64_t node) {
    if (out.wide) static_cast<int64_t*>(column)[out.count] = node;
    else static_cast<int32_t*>(column)[out.count] = int32_t(node);
  };
  for (int row = 0; row < Scorer::STRIP_ROWS && shortlists_.unscored(); ++row)
    shortlists_.score(kernels_, [&](int64_t node, int64_t other, double score) {
      put(out.src, node), put(out.dst, other), out.weight[out.count] = float(score);
      out.count += score >= least, ++scorer.pairs;
    });
}

Join::State Join::advance(EdgeBuffer& out) {
  const double began = now(), scored_before = score_seconds;
  const auto leave = [&](State state) {
    filter_seconds += now() - began - (score_seconds - scored_before);
    return state;
  };
  for (int64_t unclocked = 0;;) {
    if (!scoring_ && !seeding_ && !next_tile()) {
      if (!shortlists_.unscored()) return leave(ENDED);
      if (out.capacity - out.count <= Scorer::STRIP_PAIRS) return leave(FULL);
      const double before = now();
      score_shortlists(out);
      score_seconds += now() - before;
    } else if (!scoring_) {
      CodeBlock &left = left_codes_[left_ - block_begin_], &right = with_itself() ? left : right_codes_;
      // A group's first large tile is opened twice: its nearest codes set the bars for the rest.
      seeding_ = tiles_.best && !tiles_.rows.sparse && !tiles_.floors && !left.seeded && size_t(right.size) > 2 * tiles_.seeds();
      if (seeding_) left.seeded = true, seeding_ = filter.seed(tiles_, left, right, *candidates_);
      if ((scoring_ = seeding_)) continue;
      if (tiles_.rows.sparse) scoring_ = postings_->run(tiles_, left, right_codes_, scorer.bars, *candidates_);
      else scoring_ = filter.run(tiles_, left, right, *candidates_);
      walked_ += double(left.size) * right_codes_.size;
      // Tiny buckets are too many to read the clock for each.
      unclocked += 1024 + left.size * right_codes_.size;
      if (unclocked < 1 << 20) continue;
      unclocked = 0;
    } else {
      if (out.capacity - out.count <= Scorer::STRIP_PAIRS) return leave(FULL);
      const size_t offset = tiles_.left.starts[left_] - tiles_.left.starts[block_begin_];
      const double before = now();
      const Scorer::Side left{left_units_, offset, left_codes_[left_ - block_begin_].nodes};
      const Scorer::Side right{right_units_, 0, right_codes_.nodes};
      scoring_ = scorer.strip(tiles_, left, with_itself() ? left : right, *candidates_, out);
      score_seconds += now() - before;
      if (!scoring_) continue;
    }
    if (now() - began > 0.1) return leave(PAUSED);
  }
}

}  // namespace graphbuild
