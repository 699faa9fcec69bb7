// An object's own copy of a file descriptor, which stays open whatever the caller does with theirs.
#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

namespace graphbuild::io {

class Descriptor {
 public:
  explicit Descriptor(int original) : number_(fcntl(original, F_DUPFD_CLOEXEC, 0)) {
    if (number_ < 0) throw std::system_error(errno, std::generic_category(), "opening a scratch file");
  }
  Descriptor(const Descriptor&) = delete;
  ~Descriptor() { close(number_); }
  operator int() const { return number_; }

 private:
  const int number_;
};

}  // namespace graphbuild::io
