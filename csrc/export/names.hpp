// IDs as byte strings, numbered in the order they were added.
#pragma once

#include <algorithm>
#include <charconv>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <functional>
#include <memory>
#include <new>
#include <numeric>
#include <string>
#include <string_view>
#include <vector>

namespace graphbuild::exports {

// Bytes that grow by realloc, which moves a large block's pages and so never holds two copies.
class Text {
 public:
  const char* data() const { return data_.get(); }
  size_t size() const { return size_; }

  void append(std::string_view more) {
    if (size_ + more.size() >= room_) {
      const size_t room = 64 + size_ + size_ / 4 + more.size();
      char* grown = static_cast<char*>(std::realloc(data_.get(), room));
      if (!grown) throw std::bad_alloc();
      static_cast<void>(data_.release());
      data_.reset(grown), room_ = room;
    }
    size_ += more.copy(data_.get() + size_, more.size());
  }

 private:
  struct Free {
    void operator()(char* memory) const { std::free(memory); }
  };
  std::unique_ptr<char, Free> data_;
  size_t size_ = 0, room_ = 0;
};

class Names {
 public:
  Names() = default;
  Names(const Names&) = delete;

  size_t size() const { return ends_.size() - 1; }
  size_t longest() const { return longest_; }
  size_t shortest() const { return std::min(shortest_, longest_); }
  // At the most: a vector is copied when it grows.
  size_t bytes() const { return text_.size() + 2 * (8 * ends_.size() + 4 * slots_.size()); }

  std::string_view operator[](size_t i) const {
    return {text_.data() + ends_[i], size_t(ends_[i + 1] - ends_[i])};
  }

  void reserve(size_t count) { ends_.reserve(count + 1); }

  void append(std::string_view name) {
    text_.append(name);
    ends_.push_back(text_.size());
    longest_ = std::max(longest_, name.size());
    shortest_ = std::min(shortest_, name.size());
  }

  // The number of `name`, which is appended if it is new. Only these names can be found.
  int32_t intern(std::string_view name) {
    if (2 * (size() + 1) > slots_.size()) grow();
    int32_t& number = slots_[slot_of(name)];
    if (number < 0) {
      number = int32_t(size());
      append(name);
    }
    return number;
  }

  int32_t find(std::string_view name) const { return slots_.empty() ? -1 : slots_[slot_of(name)]; }

  // The numbers in byte order of their names, which for UTF-8 is also Python's order of strings.
  void order(int32_t* numbers) const {
    std::iota(numbers, numbers + size(), 0);
    std::sort(numbers, numbers + size(),
              [this](int32_t a, int32_t b) { return (*this)[a] < (*this)[b]; });
  }

  // How many of the names from `split` on also come before it.
  size_t count_shared(size_t split) const {
    std::vector<int32_t> before(split);
    std::iota(before.begin(), before.end(), 0);
    std::sort(before.begin(), before.end(), [this](int32_t a, int32_t b) { return (*this)[a] < (*this)[b]; });
    size_t shared = 0;
    for (size_t i = split; i < size(); ++i) {
      const auto at = std::lower_bound(before.begin(), before.end(), (*this)[i],
                                       [this](int32_t a, std::string_view name) { return (*this)[a] < name; });
      shared += at != before.end() && (*this)[*at] == (*this)[i];
    }
    return shared;
  }

 private:
  size_t slot_of(std::string_view name) const {
    const size_t mask = slots_.size() - 1;
    size_t slot = std::hash<std::string_view>{}(name) & mask;
    while (slots_[slot] >= 0 && (*this)[slots_[slot]] != name) slot = (slot + 1) & mask;
    return slot;
  }

  void grow() {
    size_t slots = 64;
    while (slots < 2 * (size() + 1)) slots *= 2;
    slots_.assign(slots, -1);
    for (size_t i = 0; i < size(); ++i) slots_[slot_of((*this)[i])] = int32_t(i);
  }

  Text text_;
  std::vector<uint64_t> ends_{0};
  std::vector<int32_t> slots_;  // Open addressing, at most half full.
  size_t shortest_ = SIZE_MAX, longest_ = 0;
};

// An integer ID is named by its decimal digits.
class Decimal {
 public:
  explicit Decimal(int64_t value) : size_(std::to_chars(text_, text_ + 20, value).ptr - text_) {}
  operator std::string_view() const { return {text_, size_}; }

 private:
  char text_[20];
  size_t size_;
};

}  // namespace graphbuild::exports
