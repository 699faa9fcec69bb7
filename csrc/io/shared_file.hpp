// Lets many threads fill one file.
//
// Linux admits one write() to a file at a time, and that copy is a third of all staging. So a
// thread that finds a write under way copies through a mapping, whose page faults run side by side.
#pragma once

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#if defined(__linux__)
#include <sys/vfs.h>
#endif

#include <algorithm>
#include <cerrno>
#include <mutex>

#include "io/bytes.hpp"
#include "io/descriptor.hpp"

namespace graphbuild::io {

constexpr uint32_t kExt4 = 0xEF53, kXfs = 0x58465342, kTmpfs = 0x01021994, kOverlay = 0x794C7630;

inline uint32_t file_system([[maybe_unused]] int descriptor) {
#if defined(__linux__)
  if (struct statfs system; !fstatfs(descriptor, &system)) return uint32_t(system.f_type);
#endif
  return 0;
}

// On a network a mapped page would be written back whole, over another machine's bytes. Under
// copy-on-write a full disk could arrive as a signal.
inline bool writes_in_place(int descriptor) {
  const uint32_t kind = file_system(descriptor);
  return kind == kExt4 || kind == kXfs || kind == kTmpfs || kind == kOverlay;
}

// Claims the blocks at once, which is cheaper than one write at a time. Returns 0 or an errno.
inline int reserve([[maybe_unused]] int descriptor, [[maybe_unused]] uint64_t size) {
#if defined(__linux__)
  // On tmpfs it would clear every page, from this one thread.
  const bool cheap = writes_in_place(descriptor) && file_system(descriptor) != kTmpfs;
  if (cheap && fallocate(descriptor, 0, 0, off_t(size)) && (errno == ENOSPC || errno == EDQUOT))
    return errno;
#endif
  return 0;
}

class SharedFile {
 public:
  // The file has its final size. It is mapped only if it is open for reading too.
  explicit SharedFile(int descriptor) : descriptor_(descriptor) {
    struct stat status;
    if (!writes_in_place(descriptor) || fstat(descriptor, &status)) return;
    void* pages = mmap(nullptr, status.st_size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    if (pages == MAP_FAILED) return;
    pages_ = static_cast<char*>(pages), size_ = size_t(status.st_size);
    madvise(pages_, size_, kHugePages);
  }
  SharedFile(const SharedFile&) = delete;
  ~SharedFile() {
    if (pages_) munmap(pages_, size_);
  }

  bool local() const { return pages_; }

  // Returns 0 or an errno. With `busy` it acts as if another thread were writing.
  int write(uint64_t at, Bytes bytes, bool busy = false) {
    std::unique_lock turn(writing_, std::defer_lock);
    if ((busy || !turn.try_lock()) && copy(at, bytes)) return 0;
    while (!bytes.empty()) {
      const ssize_t done = pwrite(descriptor_, bytes.data(), bytes.size(), off_t(at));
      if (done < 0 && errno == EINTR) continue;
      if (done <= 0) return done ? errno : EIO;
      at += size_t(done), bytes.remove_prefix(size_t(done));
    }
    return 0;
  }

 private:
  static constexpr int kHugePages = 14, kPopulateWrite = 23;  // Older headers lack the names.
  static constexpr size_t kPage = 64 << 10, kHugePage = 2 << 20;

  // A piece at a time, because mapped pages count against the memory budget.
  bool copy(uint64_t at, Bytes bytes) {
    if (!pages_ || at + bytes.size() > size_) return false;
    while (!bytes.empty()) {
      const size_t piece = at - at % kHugePage;
      const size_t count = std::min<size_t>(bytes.size(), piece + kHugePage - at);
      // Populating reports a full disk, where a plain store would raise SIGBUS.
      const bool ready = !madvise(pages_ + at - at % kPage, at % kPage + count, kPopulateWrite);
      if (ready) std::memcpy(pages_ + at, bytes.data(), count);
      madvise(pages_ + piece, std::min(kHugePage, size_ - piece), MADV_DONTNEED);
      if (!ready) return false;
      at += count, bytes.remove_prefix(count);
    }
    return true;
  }

  const Descriptor descriptor_;
  char* pages_ = nullptr;
  size_t size_ = 0;
  std::mutex writing_;
};

}  // namespace graphbuild::io
