// What the bindings share. They check every argument, convert it, release the GIL and call.
#pragma once

#include <pybind11/native_enum.h>
#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <optional>

#include "bindings/gil.hpp"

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

// NumPy's own copy would let go of the GIL.
template <class T>
py::array_t<T> to_array(const T* values, py::array::ShapeContainer shape) {
  py::array_t<T> array(std::move(shape));
  std::copy_n(values, array.size(), array.mutable_data());
  return array;
}

template <class T>
py::array_t<T> to_array(const std::vector<T>& values) {
  return to_array(values.data(), {length(values)});
}

void bind_arrays(py::module_& module);
void bind_study(py::module_& module);
void bind_solver(py::module_& module);
void bind_scan(py::module_& module);
void bind_sampling(py::module_& module);

}  // namespace klncc::bindings

// NumPy lets go of the GIL while it converts an argument.
#define KLNCC_CONVERT_SAFELY(T)                                                                    \
  template <>                                                                                      \
  struct pybind11::detail::type_caster<klncc::bindings::Array<T>>                                  \
      : pyobject_caster<klncc::bindings::Array<T>> {                                               \
    bool load(handle source, bool convert) {                                                       \
      return klncc::bindings::exit_safely([&] { return pyobject_caster::load(source, convert); }); \
    }                                                                                              \
  }
KLNCC_CONVERT_SAFELY(bool);
KLNCC_CONVERT_SAFELY(double);
KLNCC_CONVERT_SAFELY(std::int32_t);
KLNCC_CONVERT_SAFELY(std::int64_t);
KLNCC_CONVERT_SAFELY(std::uint8_t);
KLNCC_CONVERT_SAFELY(std::uint32_t);
#undef KLNCC_CONVERT_SAFELY
