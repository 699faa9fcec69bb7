// Scratch memory that is aligned, never initialised, and kept for the next use.
#pragma once

#include <cstdint>
#include <cstdlib>
#include <memory>
#include <new>

namespace graphbuild {

template <class T>
class Buffer {
 public:
  // Room for n values. Growing discards the old ones.
  T* hold(size_t n) {
    if (n > size_) {
      data_.reset(static_cast<T*>(std::aligned_alloc(64, (n * sizeof(T) + 63) / 64 * 64)));
      size_ = data_ ? n : 0;
      if (!data_) throw std::bad_alloc();
    }
    return data_.get();
  }
  T* data() const { return data_.get(); }
  T& operator[](size_t i) const { return data_.get()[i]; }

 private:
  struct Free {
    void operator()(T* memory) const { std::free(memory); }
  };
  std::unique_ptr<T, Free> data_;
  size_t size_ = 0;
};

inline void prefetch_bytes(const void* start, size_t size) {
  for (size_t at = 0, end = uintptr_t(start) % 64 + size; at < end; at += 64) __builtin_prefetch(static_cast<const char*>(start) + at);
  asm volatile("");  // Or GCC would find that a caller has no effect, and drop the call.
}

constexpr size_t round_up(size_t n, size_t step) { return (n + step - 1) / step * step; }

}  // namespace graphbuild
