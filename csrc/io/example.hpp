// The structure of tf.train.Example:
//   Example {1: Features {1: repeated Entry {1: name, 2: Feature {one Kind: List {1: values}}}}}
#pragma once

#include "io/wire.hpp"

namespace graphbuild::io {

enum Kind : uint32_t { kNoKind, kBytesList, kFloatList, kInt64List };

// Calls `visit(name, entry)` on each feature. Of two with one name, the later counts.
template <class Visit>
bool each_feature(Bytes example, Visit&& visit) {
  return each_child(example, 1, [&](Bytes features) {
    return each_child(features, 1, [&](Bytes entry) {
      Bytes name;
      if (!each_child(entry, 1, [&](Bytes key) { return name = key, true; })) return false;
      visit(name, entry);
      return true;
    });
  });
}

// Gives an entry's values to `sink`. As in protobuf, lists of one kind are joined, and a list of
// another kind replaces them: `sink.restart(kind)`.
template <class Sink>
bool read_values(Bytes entry, Sink& sink) {
  Kind kind = kNoKind;
  auto read_value = [&](const Field& f) {
    if (kind == kBytesList && f.tag == tag(1)) {
      sink.bytes(f.bytes);
    } else if (kind == kFloatList && (f.tag == tag(1) || f.tag == tag(1, kFixed32))) {
      if (f.bytes.size() % 4) return false;
      sink.floats(f.bytes);
    } else if (kind == kInt64List && f.tag == tag(1, kVarint)) {
      sink.integer(int64_t(f.number));
    } else if (kind == kInt64List && f.tag == tag(1)) {
      uint64_t value;
      for (Bytes rest = f.bytes; !rest.empty(); sink.integer(int64_t(value)))
        if (!take_varint(rest, value)) return false;
    }
    return true;
  };
  return each_child(entry, 2, [&](Bytes feature) {
    return each_field(feature, [&](const Field& list) {
      if ((list.tag & 7) != kSized || list.tag >> 3 > kInt64List) return true;
      if (list.tag >> 3 != kind) sink.restart(kind = Kind(list.tag >> 3));
      return each_field(list.bytes, read_value);
    });
  });
}

// Appends an entry whose list holds one string, or one packed run of numbers.
inline void append_feature(Buffer& features, Bytes name, Kind kind, Bytes values) {
  const size_t list = field_size(values.size()), feature = field_size(list);
  open_field(features, 1, field_size(name.size()) + field_size(feature));
  open_field(features, 1, name.size());
  append(features, name);
  open_field(features, 2, feature);
  open_field(features, kind, list);
  open_field(features, 1, values.size());
  append(features, values);
}

}  // namespace graphbuild::io
