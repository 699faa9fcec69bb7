// The protobuf wire format. No read leaves its range, whatever the bytes are.
#pragma once

#include "io/bytes.hpp"

namespace graphbuild::io {

constexpr int kMaxNesting = 100;  // Of groups in unknown fields; protobuf's own limit.

enum Wire : uint32_t { kVarint, kFixed64, kSized, kGroupStart, kGroupEnd, kFixed32 };

constexpr uint32_t tag(uint32_t number, Wire wire = kSized) { return number << 3 | wire; }

// Takes a varint off the front of `rest`.
inline bool take_varint(Bytes& rest, uint64_t& value) {
  if (!rest.empty() && !(rest[0] & 128)) {
    value = uint64_t(rest[0]);
    rest.remove_prefix(1);
    return true;
  }
  value = 0;
  for (size_t i = 0; i < rest.size() && i < 10; ++i) {
    value |= uint64_t(rest[i] & 127) << 7 * i;
    if (!(rest[i] & 128)) {
      rest.remove_prefix(i + 1);
      return true;
    }
  }
  return false;
}

struct Field {
  uint32_t tag = 0;
  uint64_t number = 0;  // A varint's value.
  Bytes bytes;          // Any other value.
};

inline size_t group_size(Bytes rest, uint64_t number, int depth);

inline bool take_field(Bytes& rest, Field& field, int depth = 0) {
  uint64_t key, size = 0;
  if (!take_varint(rest, key) || key < 8 || key > UINT32_MAX) return false;
  field.tag = uint32_t(key);
  if ((key & 7) == kSized) {
    if (!take_varint(rest, size)) return false;
  } else {
    switch (key & 7) {
      case kVarint: return take_varint(rest, field.number);
      case kFixed64: size = 8; break;
      case kFixed32: size = 4; break;
      case kGroupStart: size = group_size(rest, key >> 3, depth + 1); break;
      case kGroupEnd: return depth > 0;
      default: return false;
    }
  }
  if (size > rest.size()) return false;
  field.bytes = Bytes(rest.data(), size);
  rest.remove_prefix(size);
  return true;
}

// The bytes up to and with the group's end tag; SIZE_MAX if it has none.
inline size_t group_size(Bytes rest, uint64_t number, int depth) {
  const size_t size = rest.size();
  Field field;
  while (depth <= kMaxNesting && take_field(rest, field, depth))
    if ((field.tag & 7) == kGroupEnd)
      return field.tag >> 3 == number ? size - rest.size() : SIZE_MAX;
  return SIZE_MAX;
}

// Calls `visit` on each field. False if the message is malformed or `visit` returned false.
template <class Visit>
bool each_field(Bytes message, Visit&& visit) {
  Field field;
  while (!message.empty())
    if (!take_field(message, field) || !visit(field)) return false;
  return true;
}

// The same for the strings or submessages with one field number.
template <class Visit>
bool each_child(Bytes message, uint32_t number, Visit&& visit) {
  return each_field(message,
                    [&](const Field& f) { return f.tag != tag(number) || visit(f.bytes); });
}

inline void append_varint(Buffer& out, uint64_t value) {
  for (; value >= 128; value >>= 7) out.push_back(char(value | 128));
  out.push_back(char(value));
}

// The size of a field, numbered below 16, that holds `size` bytes.
inline size_t field_size(size_t size) {
  size_t total = size + 2;
  while (size >>= 7) ++total;
  return total;
}

inline void open_field(Buffer& out, uint32_t number, size_t size) {
  append_varint(out, tag(number));
  append_varint(out, size);
}

}  // namespace graphbuild::io
