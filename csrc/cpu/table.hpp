// Rows of a scratch file: addressed where the file is mapped, read where it is not.
#pragma once

#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdint>
#include <cstring>
#include <memory>
#include <system_error>

#include "buffer.hpp"
#include "stack.hpp"

namespace graphbuild {

// A part of a file, mapped while this lives. `start` is null if the file has no such part.
struct Window {
  Window(int file, size_t offset, size_t size) : size(size) {
#ifndef MAP_POPULATE
    constexpr int MAP_POPULATE = 0;
#endif
    struct stat status;
    if (!size || fstat(file, &status) || size_t(status.st_size) < offset + size) return;
    void* pages = mmap(nullptr, size, PROT_READ, MAP_SHARED | MAP_POPULATE, file, off_t(offset));
    if (pages != MAP_FAILED) start = static_cast<const uint8_t*>(pages);
  }
  Window(const Window&) = delete;
  ~Window() {
    if (start) munmap(const_cast<uint8_t*>(start), size);
  }

  const uint8_t* start = nullptr;
  const size_t size;
};

struct Sparse;

struct Table {
  const uint8_t* mapped = nullptr;
  int descriptor = -1;
  int64_t count = 0, width = 0, item_bytes = 0;
  const Stack* stack = nullptr;  // If set, it has the rows in place of the file.
  const Sparse* sparse = nullptr;  // If set, it has the rows, and the table only their fingerprints.

  explicit operator bool() const { return width > 0; }
  size_t row_bytes() const { return size_t(width * item_bytes); }
  bool in_memory() const { return mapped || (stack && stack->in_memory); }

  // Rows [first, first + n), in place or in `spare`.
  const uint8_t* rows(int64_t first, size_t n, uint8_t* spare) const {
    if (mapped) return mapped + first * row_bytes();
    if (stack) return stack->rows(first, n, spare);
    read_at(descriptor, spare, n * row_bytes(), first * row_bytes());
    return spare;
  }

  void prefetch(int64_t row, size_t most = 1024) const {
    if (mapped) prefetch_bytes(mapped + row * row_bytes(), std::min(row_bytes(), most));
    else if (stack) stack->prefetch(row, most);
  }

  // Calls `visit(i, row)` for each of the ascending rows `index(i)`. Where many lie in one window of
  // a file that is not mapped, that window is mapped for a moment, in place of a read for each.
  template <class Index, class Visit>
  void sweep(size_t n, Index index, Visit visit) const {
    constexpr size_t WINDOW = 8 << 20, DENSE = 32 << 10, AHEAD = 6;
    const Piece* file = stack ? stack->whole_file() : nullptr;
    const size_t size = file ? file->row_bytes : row_bytes();
    const std::unique_ptr<uint8_t[]> spare(new uint8_t[row_bytes()]);
    const auto wide = [&](const uint8_t* row) -> const uint8_t* {
      if (!file || file->type == Stored::SAME) return row;
      return stack->widen(file->type, row, width, int(item_bytes), spare.get()), spare.get();
    };
    for (size_t i = 0, end; i < n; i = end) {
      const size_t offset = index(i) * size / WINDOW * WINDOW;
      for (end = i + 1; end < n && index(end) * size < offset + WINDOW;) ++end;
      const size_t length = (index(end - 1) + 1) * size - offset;
      const Window window(file ? file->descriptor : descriptor, offset, !mapped && (end - i) * DENSE >= WINDOW ? length : 0);
      const uint8_t* base = window.start ? window.start - offset : mapped;
      for (; i < end; ++i) {
        if (base && i + AHEAD < (mapped ? n : end) && index(i + AHEAD) != index(i + AHEAD - 1))
          prefetch_bytes(base + index(i + AHEAD) * size, std::min<size_t>(size, 4096));
        if (!base && i + AHEAD < n) prefetch(index(i + AHEAD));
        visit(i, base ? wide(base + index(i) * size) : rows(index(i), 1, spare.get()));
      }
    }
  }

  void take(const int64_t* indices, size_t n, uint8_t* out) const {
    const size_t size = row_bytes();
    if (!mapped && n >= 1024 && std::is_sorted(indices, indices + n) && indices[n - 1] - indices[0] >= int64_t(n))
      return sweep(n, [&](size_t i) { return indices[i]; }, [&](size_t i, const uint8_t* row) { std::memcpy(out + i * size, row, size); });
    if (mapped && size % 16 == 0 && size <= 256) return take_short(indices, n, out);
    for (size_t i = 0, run; i < n; i += run) {
      for (run = 1; i + run < n && indices[i + run] == indices[i] + int64_t(run);) ++run;
      if (i + 16 < n) prefetch(indices[i + 16], 128);
      const uint8_t* source = rows(indices[i], run, out + i * size);
      if (source != out + i * size) std::memcpy(out + i * size, source, run * size);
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
