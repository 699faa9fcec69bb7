// Lets an extension module raise std::system_error as the OSError with the same number.
#pragma once

#include <nanobind/nanobind.h>

#include <system_error>

namespace graphbuild::io {

inline void translate_os_errors() {
  nanobind::register_exception_translator([](const std::exception_ptr& thrown, void*) {
    try {
      std::rethrow_exception(thrown);
    } catch (const std::system_error& error) {
      PyErr_SetObject(PyExc_OSError, nanobind::make_tuple(error.code().value(), error.what()).ptr());
    }
  });
}

}  // namespace graphbuild::io
