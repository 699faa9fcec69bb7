// What the files of bindings share. Every loop runs with the GIL released.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/string.h>

#include <stdexcept>
#include <string>

#include "kernels.hpp"
#include "table.hpp"

namespace graphbuild {

namespace nb = nanobind;

template <class T>
using In = nb::ndarray<const T, nb::c_contig, nb::device::cpu>;
using Nodes = nb::ndarray<nb::ro, nb::ndim<1>, nb::c_contig, nb::device::cpu>;  // int32 or int64
using Unlocked = nb::call_guard<nb::gil_scoped_release>;

// An output must be the caller's own array, never a converted copy.
template <class T>
auto output(nb::handle array, size_t size) {
  auto out = nb::cast<nb::ndarray<T, nb::c_contig, nb::device::cpu>>(array, false);
  if (out.size() < size) throw std::invalid_argument("an output array is too small");
  return out.data();
}

template <class T>
const T* input(nb::handle array) {
  return array.is_none() ? nullptr : nb::cast<In<T>>(array, false).data();
}

inline const Kernels& kernels_named(const std::string& name) {
  for (auto kernels = available_kernels(); *kernels; ++kernels)
    if (name == (*kernels)->name) return **kernels;
  throw std::invalid_argument("this processor cannot run " + name);
}

inline const Kernels& fastest() { return **available_kernels(); }

// Valid while the Python table lives.
Table table_of(nb::handle table);

void bind_table(nb::module_&);
void bind_shortlists(nb::module_&);

}  // namespace graphbuild
