// Counts the records of an uncompressed TFRecord file, so that every task knows where its rows go.
#pragma once

#include <unistd.h>

#include <algorithm>
#include <utility>

#include "io/tfrecord.hpp"

namespace graphbuild::io {

// Walks the headers from `start` for about `span` bytes: (where it stopped, the records passed).
// It stops early at damage, which is the decoder's to report.
//
// If the rest of the file is one span whose first and last records are of a size that divides it,
// that gives the count. A wrong count only costs the caller a copy.
inline std::pair<uint64_t, uint64_t> survey(int file, uint64_t start, uint64_t size, uint64_t span) {
  auto read = [&](char* into, size_t count, uint64_t at) {
    return size_t(std::max<ssize_t>(0, pread(file, into, count, off_t(at))));
  };
  auto record_bytes_at = [&](uint64_t at) -> uint64_t {
    char header[kHeaderBytes];
    const bool sound = read(header, sizeof header, at) == sizeof header && is_usable_header(header);
    return sound ? load<uint64_t>(header) + kFrameBytes : 0;
  };
  const uint64_t first = record_bytes_at(start), rest = size - start;
  if (!first || first > rest) return {start, 0};
  if (rest <= span && rest % first == 0 && record_bytes_at(size - first) == first)
    return {size, rest / first};

  Buffer window(first > 8192 ? 4096 : 65536);
  uint64_t at = start, window_start = 0, window_stop = 0, records = 0;
  for (; at < size && at - start < span; ++records) {
    if (at + kHeaderBytes > window_stop)
      window_stop = (window_start = at) + read(window.data(), window.size(), at);
    const char* header = window.data() + (at - window_start);
    if (at + kHeaderBytes > window_stop || !is_usable_header(header)) break;
    const uint64_t next = at + load<uint64_t>(header) + kFrameBytes;
    if (next > size) break;
    at = next;
  }
  return {at, records};
}

}  // namespace graphbuild::io
