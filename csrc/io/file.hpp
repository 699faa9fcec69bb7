// A local file, read at any position. Errors read as a short file; the caller decides what to say.
#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <string>

#include "io/bytes.hpp"

namespace graphbuild::io {

constexpr size_t kWindowBytes = 128 << 10;

struct Range {
  std::string path;
  uint64_t start, stop;
};

class File {
 public:
  explicit File(const std::string& path) : descriptor_(open(path.c_str(), O_RDONLY | O_CLOEXEC)) {}
  File(const File&) = delete;
  ~File() {
    if (descriptor_ >= 0) close(descriptor_);
  }

  Bytes read(char* into, size_t count, uint64_t at) const {
    size_t done = 0;
    while (done < count) {
      const ssize_t got = pread(descriptor_, into + done, count - done, off_t(at + done));
      if (got < 0 && errno == EINTR) continue;
      if (got <= 0) break;
      done += size_t(got);
    }
    return Bytes(into, done);
  }

 private:
  const int descriptor_;
};

// Calls `visit` on the range's bytes, a window at a time. False unless all could be read.
template <class Visit>
bool each_window(const Range& range, Buffer& window, Visit&& visit) {
  const File file(range.path);
  for (uint64_t at = range.start; at < range.stop; at += window.size()) {
    const size_t count = range.stop - at < window.size() ? range.stop - at : window.size();
    if (file.read(window.data(), count, at).size() < count) return false;
    visit(Bytes(window.data(), count));
  }
  return true;
}

}  // namespace graphbuild::io
