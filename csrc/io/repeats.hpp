// Finds repeated IDs: first their hashes, one slice of all hashes at a time, then the IDs.
#pragma once

#include <algorithm>
#include <string>
#include <unordered_map>
#include <utility>

#include "io/hash.hpp"

namespace graphbuild::io {

// An open-addressed set. The two low bits of a slot, which `hash_id` leaves clear, hold its state.
class SeenHashes {
 public:
  SeenHashes(uint64_t slice, uint64_t slices, size_t expected)
      : slice_(slice), slices_(slices), slots_(2 * expected + 16) {}

  void add(Bytes hashes) {
    // Picked without a branch and fetched ahead, since neither step can be predicted.
    uint64_t picked[256];
    while (hashes.size() >= 8) {
      size_t count = 0;
      for (; count < 256 && hashes.size() >= 8; hashes.remove_prefix(8))
        count += scale(picked[count] = load<uint64_t>(hashes.data()), slices_) == slice_;
      if (4 * (used_ + count) > 3 * slots_.size()) grow(count);
      for (size_t i = 0; i < count; ++i) __builtin_prefetch(&slots_[home(picked[i])]);
      for (size_t i = 0; i < count; ++i) {
        uint64_t& slot = find(picked[i]);
        used_ += !slot;
        slot = picked[i] | (slot ? kAgain : kOnce);
      }
    }
  }

  // Ascending. Nothing can be added afterwards.
  std::vector<uint64_t> take_repeated() {
    std::vector<uint64_t> found = std::exchange(slots_, {});
    size_t count = 0;
    for (uint64_t slot : found)
      if (slot & kAgain) found[count++] = slot ^ kAgain;
    found.resize(count);
    std::sort(found.begin(), found.end());
    used_ = 0;
    return found;
  }

 private:
  static constexpr uint64_t kOnce = 1, kAgain = 2;

  static uint64_t scale(uint64_t hash, uint64_t range) {
    return uint64_t(multiply(hash, range) >> 64);
  }
  size_t home(uint64_t hash) const { return scale(hash * slices_, slots_.size()); }

  uint64_t& find(uint64_t hash) {
    size_t at = home(hash);
    while (slots_[at] && (slots_[at] ^ hash) > 3) at = at + 1 < slots_.size() ? at + 1 : 0;
    return slots_[at];
  }

  void grow(size_t more) {
    for (uint64_t slot : std::exchange(slots_, std::vector<uint64_t>(2 * (used_ + more))))
      if (slot) find(slot & ~uint64_t(3)) = slot;
  }

  const uint64_t slice_, slices_;
  std::vector<uint64_t> slots_;
  size_t used_ = 0;
};

class SeenIds {
 public:
  // Where the ID was last seen, or -1.
  int64_t add(Bytes id, int64_t row) {
    return std::exchange(latest_.try_emplace(std::string(id), -1).first->second, row);
  }

 private:
  std::unordered_map<std::string, int64_t> latest_;
};

}  // namespace graphbuild::io
