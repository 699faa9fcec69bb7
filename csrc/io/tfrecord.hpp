// TFRecord framing: length (8 bytes), its checksum (4), the data, its checksum (4).
#pragma once

#include "io/crc32c.hpp"

namespace graphbuild::io {

constexpr size_t kHeaderBytes = 12, kFrameBytes = 16;
constexpr uint64_t kMaxRecordBytes = 256 << 20;

inline uint32_t masked_crc(Bytes bytes) {
  const uint32_t crc = crc32c(bytes);
  return (crc >> 15 | crc << 17) + 0xA282EAD8u;
}

// Whether the four bytes after these `size` hold their checksum.
inline bool checksum_holds(const char* at, size_t size) {
  return masked_crc(Bytes(at, size)) == load<uint32_t>(at + size);
}

inline bool is_header(const char* at) { return checksum_holds(at, 8); }

inline bool is_usable_header(const char* at) {
  return load<uint64_t>(at) <= kMaxRecordBytes && is_header(at);
}

inline void append_record(Buffer& out, Bytes data) {
  append_value<uint64_t>(out, data.size());
  append_value(out, masked_crc(view(out).substr(out.size() - 8)));
  append(out, data);
  append_value(out, masked_crc(data));
}

}  // namespace graphbuild::io
