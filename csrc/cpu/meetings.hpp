// Leaves and local joins: the members of a tile are compared by their codes, all with all, and
// each one's shortlist takes the best. A shortlist ends as the best of all that it was ever
// offered, so neither the order of the tiles nor the number of threads changes it.
#pragma once

#include <vector>

#include "buffer.hpp"
#include "kernels.hpp"

namespace graphbuild {

// A member of a tile is a node's position, and then its roles. Two members meet if one is FRESH.
enum Role : uint32_t { FRESH = 1, LISTED = 2, ASKS = 4 };
constexpr int ROLE_BITS = 3;

// The codes and shortlists of all positions, or of those that have a slot.
struct Members {
  const int8_t* codes;
  int64_t* lists;
  int width, size;
  const int32_t* slots = nullptr;
  // Under the inner product: each position's length, and the squared distance of a right angle.
  const float* lengths = nullptr;
  float right_angle = 0;
  // A code's value at `rest` is the length that it leaves out, which adds so much to its distances.
  int rest = 0, rest_weight = 0;
  uint32_t stamp = 0;

  size_t slot(uint32_t member) const { return slots ? slots[member >> ROLE_BITS] : member >> ROLE_BITS; }
  const int8_t* code(uint32_t member) const { return codes + slot(member) * width; }
  int64_t* list(uint32_t member) const { return lists + slot(member) * size; }
};

class Blocks {
 public:
  void hold(int codes, int width);
  Block operator[](int block) const { return {&values_[block * bytes_], &squares_[block * BLOCK], &starts_[block * BLOCK]}; }
  // Packs `code(i)` for i below `count`, which is at most BLOCK.
  template <class Code>
  void pack(const Kernels& kernels, int block, int count, Code code) const {
    const int8_t* codes[BLOCK];
    for (int i = 0; i < BLOCK; ++i) codes[i] = code(i < count ? i : 0);
    kernels.pack_block(codes, width_, (*this)[block]);
    for (int i = count; i < BLOCK; ++i) squares_[block * BLOCK + i] = FAR;
  }

 private:
  int width_;
  size_t bytes_;
  Buffer<int8_t> values_;
  Buffer<int32_t> squares_, starts_;
};

// Finds the nearest of some leaders, for a block of codes at a time.
class Router {
 public:
  static constexpr int MOST_LEADERS = 1 << LEADER_BITS;

  explicit Router(const Kernels& kernels) : kernels_(kernels) {}
  void lead(const std::vector<const int8_t*>& leaders, int width);
  // Leads by k-means over a sample in random order.
  void fit(const std::vector<const int8_t*>& sample, int count, int width);
  // Writes the numbers of each code's `fan` nearest, the nearest first.
  void route(const std::vector<const int8_t*>& codes, int fan, uint16_t* out);

 private:
  const Kernels& kernels_;
  int count_, width_;
  Blocks leaders_, codes_;
  Buffer<int32_t> nearest_;
};

class Meetings {
 public:
  static constexpr int MOST_LISTED = 1024;  // That are packed at once.

  // With a `leaf`, a larger tile is split among leaders into leaves of about so many listed members.
  // Each member is then in `fan` leaves.
  Meetings(const Kernels& kernels, const Members& all, int leaf, int fan)
      : kernels_(kernels), all_(all), leaf_(leaf), fan_(fan), router_(kernels) {}

  void run(const uint32_t* members, const int64_t* starts, size_t tiles) { each(members, starts, tiles, 0); }

  int64_t pairs = 0;

 private:
  void each(const uint32_t* members, const int64_t* starts, size_t tiles, int depth);
  void split(const uint32_t* members, size_t count, size_t listed, int depth);
  void deal(const uint32_t* members, size_t count, size_t leaves);
  void meet(const uint32_t* members, size_t count);

  // Listed members, which are packed from `place` on. The first `fresh` count as fresh.
  struct Columns {
    const uint32_t* members;
    int place, count, fresh;
    bool ask;
  };
  Columns load(int place, const uint32_t* members, int count);
  void among(const Columns&);
  void across(const Columns& first, const Columns& second);
  void from_rows(const Columns&, const uint32_t* rows, size_t count);

  void compare(int a, int b, int32_t* out, int32_t* mirror, size_t stride);
  void pack(int block, const uint32_t* members, int count);
  // Offers a member the columns from `place` on, which lie so far `apart` from it.
  void offer(uint32_t member, int32_t* apart, int place, int count);
  void fetch(uint32_t member) const;
  uint32_t entry_of(uint32_t member) const { return (member >> ROLE_BITS) * (STAMPS + 1) + all_.stamp; }

  const Kernels& kernels_;
  const Members all_;
  const int leaf_, fan_;
  Router router_;
  Blocks blocks_;
  std::vector<uint32_t> sorted_;
  Buffer<int32_t> apart_;
  uint32_t entries_[MOST_LISTED] = {};  // The low half of each column's key.
  float lengths_[MOST_LISTED];
  const uint32_t *coming_ = nullptr, *last_ = nullptr;  // The members to fetch for the next tile.
};

}  // namespace graphbuild
