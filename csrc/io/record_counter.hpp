// Counts the records of an uncompressed TFRecord file, so that every task knows where its rows go.
// Each range of a file is counted alone. The caller checks that the answers join end to end.
#pragma once

#include <algorithm>

#include "io/file.hpp"
#include "io/tfrecord.hpp"

namespace graphbuild::io {

// The whole records whose headers start in a range, up to the first damaged header.
struct Records {
  uint64_t start = 0, stop = 0, count = 0;
};

class RecordCounter {
 public:
  RecordCounter(const Range& range, uint64_t size)
      : file_(range.path), range_(range), size_(size) {}

  Records count() {
    const uint64_t first = probe(0);
    if (!first) return {};
    if (const Records even = count_even(first); even.count) return even;

    window_.resize(first > 8192 ? 4096 : 65536);
    Records found{range_.start};
    while (found.start < range_.stop && !walk(found.start)) ++found.start;
    for (found.stop = found.start; found.stop < range_.stop; ++found.count) {
      const uint64_t bytes = walk(found.stop);
      if (!bytes) break;
      found.stop += bytes;
    }
    return found;
  }

 private:
  // Most files have records of one size, and three more headers show it without a walk.
  // A wrong count costs the caller a copy, and no record.
  Records count_even(uint64_t each) const {
    const uint64_t first = (range_.start + each - 1) / each, last = (range_.stop - 1) / each;
    if (size_ % each || first > last) return {};
    for (uint64_t record : {first, (first + last) / 2, last})
      if (record && probe(record * each) != each) return {};
    return {first * each, (last + 1) * each, last + 1 - first};
  }

  // The size, with its framing, of the record that starts here; 0 if no whole one does.
  uint64_t record_bytes(Bytes head, uint64_t at) const {
    if (head.size() < kHeaderBytes || !is_usable_header(head.data())) return 0;
    const uint64_t bytes = load<uint64_t>(head.data()) + kFrameBytes;
    return at + bytes <= size_ ? bytes : 0;
  }

  uint64_t probe(uint64_t at) const {
    char head[kHeaderBytes];
    return record_bytes(file_.read(head, sizeof head, at), at);
  }

  // The same through a window, for positions that never fall.
  uint64_t walk(uint64_t at) {
    if (at + kHeaderBytes > held_start_ + held_.size())
      held_ = file_.read(window_.data(), window_.size(), held_start_ = at);
    return record_bytes(held_.substr(at - held_start_), at);
  }

  const File file_;
  const Range& range_;
  const uint64_t size_;
  Buffer window_;
  Bytes held_;
  uint64_t held_start_ = 0;
};

}  // namespace graphbuild::io
