#include "klncc/scan/scan.hpp"

#include "bindings/number_array.hpp"

namespace klncc::bindings {
namespace {

// A number for each of the study's rows, from 0 to below `limit`.
Indices by_row(const Study& study, const Array<Index>& given, Index limit) {
  Indices values = to_vector(given);
  require(length(values) == study.rows(), "need one value for each row");
  for (Index value : values) require(value >= 0 && value < limit, "no such row or unit");
  return values;
}

py::tuple scan_markers(const Study& study, const Array<double>& coef,
                       const Array<double>& directions, const Array<double>& ray,
                       const std::optional<Array<Index>>& units, double mean_weight,
                       const py::array& markers, const Array<Index>& rows, int test, bool spread) {
  const Index columns = study.matrix().columns();
  require(coef.ndim() == 1 && coef.size() == columns && directions.ndim() == 2 &&
              directions.shape(1) == columns && (ray.size() == 0 || ray.size() == columns),
          "need an entry for each column");
  require(test >= 0 && test <= static_cast<int>(ScanTest::kScore), "no such test");
  ScanModel model{study, coef.data(), {}, to_vector(ray), {}, mean_weight};
  for (Index k = 0; k < directions.shape(0); ++k)
    model.directions.emplace_back(directions.data() + k * columns,
                                  directions.data() + (k + 1) * columns);
  if (units) model.units = by_row(study, *units, study.rows());
  const NumberArray array = number_array(markers);
  const Indices places = by_row(study, rows, markers.shape(0));
  const ScanResults found = without_gil(1, [&](Runtime& runtime) {
    return scan(model, array, places.data(), {static_cast<ScanTest>(test), spread}, runtime);
  });
  return py::make_tuple(to_array(found.estimate), to_array(found.variance),
                        to_array(found.statistic), to_array(found.spread), to_array(found.rows),
                        to_array(found.status));
}

}  // namespace

void bind_scan(py::module_& module) { module.def("scan", &scan_markers); }

}  // namespace klncc::bindings
