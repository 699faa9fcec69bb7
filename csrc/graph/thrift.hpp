// Writes Thrift's compact protocol, as far as Parquet's headers and footer need it.
#pragma once

#include <string_view>
#include <vector>

#include "graph/output.hpp"

namespace graphbuild::graph {

// Begins inside a struct, which the last `end` closes. Fields come in ascending order, at most 15
// apart. Field 0 stands for an item of a list, which has no header.
class Thrift {
 public:
  enum Type : uint8_t { kI32 = 5, kI64 = 6, kText = 8, kList = 9, kStruct = 12 };

  std::vector<uint8_t> bytes;

  Thrift& i32(int id, int64_t value) { return field(id, kI32).zigzag(value); }
  Thrift& i64(int id, int64_t value) { return field(id, kI64).zigzag(value); }

  Thrift& text(int id, std::string_view value) {
    field(id, kText).varint(value.size());
    bytes.insert(bytes.end(), value.begin(), value.end());
    return *this;
  }

  Thrift& list(int id, Type items, size_t count) {
    field(id, kList).bytes.push_back(uint8_t((count < 15 ? count : 15) << 4 | items));
    return count < 15 ? *this : varint(count);
  }

  Thrift& begin(int id) {
    field(id, kStruct).last_.push_back(0);
    return *this;
  }

  Thrift& end() {
    bytes.push_back(0);
    last_.pop_back();
    return *this;
  }

 private:
  Thrift& field(int id, Type type) {
    if (id) {
      bytes.push_back(uint8_t((id - last_.back()) << 4 | type));
      last_.back() = id;
    }
    return *this;
  }

  Thrift& varint(uint64_t value) {
    uint8_t buffer[10];
    bytes.insert(bytes.end(), buffer, put_varint(buffer, value));
    return *this;
  }

  Thrift& zigzag(int64_t value) { return varint(uint64_t(value) << 1 ^ uint64_t(value >> 63)); }

  std::vector<int> last_{0};  // The last field of each open struct.
};

}  // namespace graphbuild::graph
