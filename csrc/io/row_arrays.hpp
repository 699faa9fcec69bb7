// Joins NumPy vectors, as a pandas column holds them. np.concatenate takes several times as long,
// and holds the GIL.
#pragma once

#include <nanobind/nanobind.h>

#include "io/bytes.hpp"

namespace graphbuild::io {

// How every NumPy array starts. This is part of NumPy's ABI, so the build needs no NumPy headers.
struct NumpyArray {
  PyObject header;
  const char* data;
  int axes;
  Py_ssize_t *shape, *strides;
  PyObject *base, *dtype;
};

// False unless each row is a contiguous vector, of the class `ndarray` and of `dtype`.
inline bool join_rows(const nanobind::list& rows, nanobind::handle ndarray, nanobind::handle dtype,
                      Buffer& values, std::vector<int64_t>& lengths) {
  const auto item_size = nanobind::cast<Py_ssize_t>(dtype.attr("itemsize"));
  std::vector<Bytes> parts;
  size_t size = 0;
  for (nanobind::handle row : rows) {
    if (!row.type().is(ndarray)) return false;
    const auto& array = *reinterpret_cast<const NumpyArray*>(row.ptr());
    if (array.axes != 1 || array.strides[0] != item_size) return false;
    if (array.dtype != dtype.ptr() && !dtype.equal(nanobind::handle(array.dtype))) return false;
    lengths.push_back(array.shape[0]);
    size += parts.emplace_back(array.data, size_t(array.shape[0] * item_size)).size();
  }
  nanobind::gil_scoped_release released;  // The list keeps the arrays alive.
  values.reserve(size);
  for (Bytes part : parts) append(values, part);
  return true;
}

}  // namespace graphbuild::io
