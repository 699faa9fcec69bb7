// A stored file's blocks, each of which is compared with its checksum when it is first read.
#pragma once

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <cstdint>
#include <memory>
#include <stdexcept>
#include <string>
#include <system_error>

namespace graphbuild {

inline void read_at(int file, uint8_t* out, size_t size, size_t offset) {
  for (size_t done = 0; done < size;) {
    const ssize_t got = pread(file, out + done, size - done, off_t(offset + done));
    if (got < 0 && errno == EINTR) continue;
    if (got <= 0) throw std::system_error(got ? errno : EIO, std::generic_category(), "reading a scratch file or an index");
    done += got;
  }
}

struct Damaged : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct Checks {
  static constexpr size_t BYTES = 4096;  // Part of the index format.

  uint32_t (*checksum)(const uint8_t*, size_t);
  const uint32_t* sums;
  size_t size;  // Of all the blocks. The last may be short.
  std::string message;
  std::unique_ptr<std::atomic<bool>[]> sound;

  // Throws unless these bytes are as they were written. They are in `pages`, or else in `file`.
  void check(const uint8_t* pages, int file, size_t offset, size_t length) const {
    constexpr size_t TOGETHER = 16;
    uint8_t spare[TOGETHER * BYTES];
    for (size_t block = offset / BYTES, end = (offset + length + BYTES - 1) / BYTES; block < end;) {
      if (sound[block].load(std::memory_order_relaxed) && ++block) continue;
      const size_t first = block * BYTES, stop = std::min(size, std::min(end, block + TOGETHER) * BYTES);
      if (!pages) read_at(file, spare, stop - first, first);
      for (size_t at = first; at < stop; at += BYTES, ++block) {
        if (checksum(pages ? pages + at : spare + (at - first), std::min(BYTES, stop - at)) != sums[block]) throw Damaged(message);
        sound[block].store(true, std::memory_order_relaxed);
      }
    }
  }
};

}  // namespace graphbuild
