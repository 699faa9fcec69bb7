// Byte ranges, and loads and stores at any alignment.
#pragma once

#include <cstdint>
#include <cstring>
#include <string_view>
#include <vector>

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "TFRecord and protobuf are little-endian");

namespace graphbuild::io {

using Bytes = std::string_view;
using Buffer = std::vector<char>;

template <class T>
T load(const char* at) {
  T value;
  std::memcpy(&value, at, sizeof value);
  return value;
}

inline void append(Buffer& out, Bytes bytes) { out.insert(out.end(), bytes.begin(), bytes.end()); }

template <class T>
void append_value(Buffer& out, T value) {
  append(out, Bytes(reinterpret_cast<const char*>(&value), sizeof value));
}

inline Bytes view(const Buffer& buffer) { return Bytes(buffer.data(), buffer.size()); }

}  // namespace graphbuild::io
