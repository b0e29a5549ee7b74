// Functions of plain arrays, for which NumPy would take many calls or several passes.

#include "bindings/common.hpp"
#include "klncc/base/inverse.hpp"
#include "klncc/simd/elementary.hpp"
#include "klncc/study/labels.hpp"

namespace klncc::bindings {
namespace {

bool are_all_finite(const Array<double>& values) {
  const double* data = values.data();
  const Index count = values.size();
  return without_gil(1, [&](Runtime&) { return all_finite(data, count); });
}

py::tuple numbered(const Array<Index>& values) {
  require(values.ndim() == 1, "expected a one-dimensional array");
  py::array_t<Index> codes(values.size());
  const Indices distinct = number_by_counting(values.data(), values.size(), codes.mutable_data());
  return py::make_tuple(codes, to_array(distinct));
}

py::array_t<double> inverted(const Array<double>& matrix) {
  require(matrix.ndim() == 2 && matrix.shape(0) == matrix.shape(1), "expected a square matrix");
  const Index size = matrix.shape(0);
  py::array_t<double> inverse({size, size});
  const double* given = matrix.data();
  double* out = inverse.mutable_data();
  without_gil(1, [&](Runtime& runtime) { invert_symmetric(given, size, out, runtime.lapack()); });
  return inverse;
}

}  // namespace

void bind_arrays(py::module_& module) {
  module.def("all_finite", &are_all_finite);
  module.def("number_by_counting", &numbered);
  module.def("invert", &inverted);
}

}  // namespace klncc::bindings
