// Joins a list of NumPy vectors, as a pandas column holds them. np.concatenate takes several times
// as long, with the GIL held throughout.
#pragma once

#include <nanobind/nanobind.h>

#include "io/bytes.hpp"

namespace graphbuild::io {

// What an array's `__array_struct__` points to, by NumPy's array interface protocol.
struct ArrayInterface {
  int two, axes;
  char kind;
  int item_size, flags;
  Py_intptr_t *shape, *strides;
  const char* data;

  static constexpr int kContiguous = 0x1, kNotSwapped = 0x200;

  bool is_vector_of(char wanted_kind, int wanted_size) const {
    return axes == 1 && kind == wanted_kind && item_size == wanted_size && flags & kContiguous &&
           flags & kNotSwapped;
  }
};

// False unless each row is a contiguous vector of the first one's class, and of this type.
inline bool join_rows(const nanobind::list& rows, char kind, int item_size, Buffer& values,
                      std::vector<int64_t>& lengths) {
  namespace nb = nanobind;
  const nb::str attribute = nb::steal<nb::str>(PyUnicode_InternFromString("__array_struct__"));
  std::vector<Bytes> parts;
  size_t size = 0;
  for (nb::handle row : rows) {
    if (!row.type().is(nb::object(rows[0]).type())) return false;
    const nb::capsule capsule = nb::borrow<nb::capsule>(nb::getattr(row, attribute));
    const auto& array = *static_cast<const ArrayInterface*>(capsule.data());
    if (!array.is_vector_of(kind, item_size)) return false;
    lengths.push_back(array.shape[0]);
    size += parts.emplace_back(array.data, size_t(array.shape[0]) * size_t(item_size)).size();
  }
  nb::gil_scoped_release released;  // The list keeps the arrays alive.
  values.reserve(size);
  for (Bytes part : parts) append(values, part);
  return true;
}

}  // namespace graphbuild::io
