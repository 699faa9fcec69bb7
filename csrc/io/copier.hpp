// The way of most input: from local files into the staged matrix, with no Python in between.
//
// It takes a range only if every record in it is ordinary, and stops at the first range that is
// not. graphbuild.sources.records.rules judges that one, so nothing is refused or dropped here.
#pragma once

#include <algorithm>

#include "io/decoder.hpp"
#include "io/file.hpp"
#include "io/hash.hpp"
#include "io/shared_file.hpp"

namespace graphbuild::io {

constexpr size_t kMaxIdBytes = 65536;

class Copier {
 public:
  std::vector<int64_t> counts;  // Of each range that was taken.
  std::vector<uint64_t> hashes;
  std::vector<int64_t> id_offsets = {0};
  Buffer id_bytes;  // An integer is its eight bytes.
  int failure = 0;  // Of a write, as an errno.

  // Float32 rows of `dim` values go to `file`, from row `first` on and at most `room` of them.
  Copier(SharedFile& file, size_t dim, uint64_t first, uint64_t room)
      : file_(file), dim_(dim), first_(first), room_(room) {}

  void copy_examples(const std::vector<Range>& ranges, Decoder decoder, bool integer_ids) {
    Buffer window(kWindowBytes);
    for (const Range& range : ranges) {
      decoder.expect(range.stop - range.start);
      if (!each_window(range, window, [&](Bytes chunk) { decoder.feed(chunk); })) return;
      decoder.finish();
      const std::vector<Batch> batches = decoder.take();
      if (batches.size() != 1 || !is_ordinary(batches[0], integer_ids)) return;
      if (!add_rows(view(batches[0].values.data))) return;
      add_ids(batches[0]);
      if (is_full()) return;
    }
  }

  // Each range holds rows as they are staged.
  void copy_rows(const std::vector<Range>& ranges) {
    Buffer rows;
    for (const Range& range : ranges) {
      rows.resize(range.stop - range.start);
      const Bytes held = File(range.path).read(rows.data(), rows.size(), range.start);
      if (held.size() < rows.size() || !add_rows(held) || is_full()) return;
    }
  }

 private:
  bool is_ordinary(const Batch& batch, bool integer_ids) const {
    if (batch.values.wide || batch.id_kind != (integer_ids ? kInt64List : kBytesList)) return false;
    for (size_t i = 0; i < batch.faults.size(); ++i) {
      const size_t id_size = size_t(batch.id_offsets[i + 1] - batch.id_offsets[i]);
      if (batch.faults[i] || size_t(batch.lengths[i]) != dim_ || id_size > kMaxIdBytes)
        return false;
    }
    return true;
  }

  bool add_rows(Bytes rows) {
    const size_t row_bytes = dim_ * sizeof(float), before = hashes.size();
    const size_t count = rows.size() / row_bytes;
    bool sound = before + count <= room_;
    for (size_t i = 0; sound && i < count; ++i)
      sound = hashes.emplace_back(hash_row<float>(&rows[i * row_bytes], dim_)) != kNotFiniteRow;
    if (sound && !(failure = file_.write((first_ + before) * row_bytes, rows))) {
      counts.push_back(int64_t(count));
      return true;
    }
    hashes.resize(before);
    return false;
  }

  void add_ids(const Batch& batch) {
    const bool integers = batch.id_kind == kInt64List;
    const int64_t start = id_offsets.back();
    for (size_t i = 1; i <= batch.faults.size(); ++i) {
      id_offsets.push_back(start + (integers ? int64_t(8 * i) : batch.id_offsets[i]));
      if (integers) append_value(id_bytes, batch.id_numbers[i - 1]);
    }
    append(id_bytes, view(batch.id_bytes));
  }

  // What is kept of the rows stays within a few megabytes.
  bool is_full() const { return id_bytes.size() + 32 * hashes.size() >= 2 << 20; }

  SharedFile& file_;
  const size_t dim_;
  const uint64_t first_, room_;
};

}  // namespace graphbuild::io
