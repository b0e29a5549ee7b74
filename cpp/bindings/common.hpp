// What the bindings share. They check every argument, convert it, release the GIL and call.
#pragma once

#include <pybind11/native_enum.h>
#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <optional>

#include "klncc/base/runtime.hpp"

namespace py = pybind11;

namespace klncc::bindings {

template <class T>
using Array = py::array_t<T, py::array::c_style | py::array::forcecast>;

inline void require(bool condition, const char* message) {
  if (!condition) throw py::value_error(message);
}

template <class T>
std::vector<T> to_vector(const Array<T>& array) {
  require(array.ndim() == 1, "expected a one-dimensional array");
  return {array.data(), array.data() + array.size()};
}

template <class T>
py::array_t<T> to_array(const std::vector<T>& values) {
  return py::array_t<T>(length(values), values.data());
}

// A few times a second it answers Ctrl-C, and calls the function, if any, that the context variable
// `_core.interrupt_check` holds. Only the main thread gets signals, so others are stopped that way.
Runtime make_runtime(int threads);

void bind_study(py::module_& module);
void bind_solver(py::module_& module);
void bind_sampling(py::module_& module);

}  // namespace klncc::bindings
