#pragma once

#include "bindings/common.hpp"
#include "klncc/matrix/number_array.hpp"

namespace klncc::bindings {

// A view of a matrix of booleans, integers, float32 or float64, in the machine's byte order.
inline NumberArray number_array(const py::array& x) {
  require(x.ndim() == 2, "expected a matrix");
  const std::pair<bool, Number> types[] = {
      {py::isinstance<py::array_t<bool>>(x), Number::kUint8},
      {py::isinstance<py::array_t<std::int8_t>>(x), Number::kInt8},
      {py::isinstance<py::array_t<std::uint8_t>>(x), Number::kUint8},
      {py::isinstance<py::array_t<std::int16_t>>(x), Number::kInt16},
      {py::isinstance<py::array_t<std::uint16_t>>(x), Number::kUint16},
      {py::isinstance<py::array_t<std::int32_t>>(x), Number::kInt32},
      {py::isinstance<py::array_t<std::uint32_t>>(x), Number::kUint32},
      {py::isinstance<py::array_t<std::int64_t>>(x), Number::kInt64},
      {py::isinstance<py::array_t<std::uint64_t>>(x), Number::kUint64},
      {py::isinstance<py::array_t<float>>(x), Number::kFloat},
      {py::isinstance<py::array_t<double>>(x), Number::kDouble}};
  for (const auto& [fits, type] : types) {
    if (fits)
      return {static_cast<const char*>(x.data()), type, x.shape(1), x.strides(0), x.strides(1)};
  }
  throw py::value_error("expected integers, float32 or float64, in the machine's byte order");
}

}  // namespace klncc::bindings
