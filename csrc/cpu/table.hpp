// Rows of a scratch file: addressed where the file is mapped, read where it is not.
#pragma once

#include <unistd.h>

#include <cerrno>
#include <cstdint>
#include <cstring>
#include <system_error>

namespace graphbuild {

struct Table {
  const uint8_t* mapped = nullptr;
  int descriptor = -1;
  int64_t count = 0, width = 0, item_bytes = 0;

  explicit operator bool() const { return width > 0; }
  size_t row_bytes() const { return size_t(width * item_bytes); }

  // Rows [first, first + n), in place or in `spare`.
  const uint8_t* rows(int64_t first, size_t n, uint8_t* spare) const {
    if (mapped) return mapped + first * row_bytes();
    for (size_t done = 0, size = n * row_bytes(); done < size;) {
      ssize_t got = pread(descriptor, spare + done, size - done, first * row_bytes() + done);
      if (got < 0 && errno == EINTR) continue;
      if (got <= 0)
        throw std::system_error(got ? errno : EIO, std::generic_category(), "reading a scratch file");
      done += got;
    }
    return spare;
  }

  void prefetch(int64_t row, size_t most = 1024) const {
    if (!mapped) return;
    const uint8_t* start = mapped + row * row_bytes();
    const size_t size = row_bytes() < most ? row_bytes() : most;
    for (size_t at = 0, end = uintptr_t(start) % 64 + size; at < end; at += 64) __builtin_prefetch(start + at);
  }

  void take(const int64_t* indices, size_t n, uint8_t* out) const {
    const size_t size = row_bytes();
    if (mapped && size % 16 == 0 && size <= 256) return take_short(indices, n, out);
    for (size_t i = 0, run; i < n; i += run) {
      for (run = 1; i + run < n && indices[i + run] == indices[i] + int64_t(run);) ++run;
      if (i + 16 < n) prefetch(indices[i + 16], 128);
      const uint8_t* source = rows(indices[i], run, out + i * size);
      if (mapped) std::memcpy(out + i * size, source, run * size);
    }
  }

  // With no call in the loop, many rows are on their way from memory at once.
  void take_short(const int64_t* indices, size_t n, uint8_t* out) const {
    const size_t size = row_bytes();
    for (size_t i = 0; i < n; ++i, out += size) {
      if (i + 16 < n) prefetch(indices[i + 16]);
      const uint8_t* source = mapped + indices[i] * size;
      for (size_t at = 0; at < size; at += 16) std::memcpy(out + at, source + at, 16);
    }
  }

  // The reverse of `take`, through a descriptor that is open for writing.
  void put(int file, const int64_t* indices, size_t n, const uint8_t* in) const {
    const size_t size = row_bytes();
    for (size_t i = 0, run; i < n; i += run) {
      for (run = 1; i + run < n && indices[i + run] == indices[i] + int64_t(run);) ++run;
      for (size_t done = 0; done < run * size;) {
        ssize_t put = pwrite(file, in + i * size + done, run * size - done, indices[i] * size + done);
        if (put < 0 && errno == EINTR) continue;
        if (put < 0) throw std::system_error(errno, std::generic_category(), "writing a scratch file");
        done += put;
      }
    }
  }
};

}  // namespace graphbuild
