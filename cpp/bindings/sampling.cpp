#include "bindings/common.hpp"
#include "klncc/sampling/eligibility.hpp"
#include "klncc/sampling/incidence_density.hpp"
#include "klncc/sampling/redraws.hpp"

namespace klncc::bindings {
namespace {

using sampling::Row;
using Entry = std::optional<Array<double>>;
using Calipers = std::vector<std::pair<Array<double>, double>>;

sampling::FollowUp read_follow_up(const Array<double>& time, const Entry& entry,
                                  const Array<std::uint8_t>& event, const Array<Row>& stratum,
                                  const Calipers& calipers) {
  sampling::FollowUp follow_up{to_vector(time), {}, to_vector(event), to_vector(stratum), {}};
  if (entry) follow_up.entry = to_vector(*entry);
  for (const auto& [values, half_width] : calipers) {
    follow_up.calipers.push_back({to_vector(values), half_width});
  }
  return follow_up;
}

py::tuple sample_risk_sets(const Array<double>& time, const Entry& entry,
                           const Array<std::uint8_t>& event, const Array<Row>& stratum,
                           const Calipers& calipers, Row cases, Row controls, std::uint64_t seed) {
  const sampling::FollowUp follow_up = read_follow_up(time, entry, event, stratum, calipers);
  const sampling::Sample sample = without_gil(1, [&](Runtime& runtime) {
    return sampling::sample_incidence_density(follow_up, {cases, controls, seed}, runtime);
  });
  return py::make_tuple(to_array(sample.rows), to_array(sample.sizes), to_array(sample.at_risk));
}

class RiskSets {
 public:
  RiskSets(const Array<double>& time, const Entry& entry, const Array<std::uint8_t>& event,
           const Array<Row>& stratum, const Calipers& calipers, const Array<Row>& start,
           const Array<Row>& cases)
      : follow_up_(read_follow_up(time, entry, event, stratum, calipers)),
        sets_{to_vector(start), to_vector(cases)} {
    require(start.size() > 0, "need the start of each set, and the end of the last");
  }

  py::array_t<double> sum_over_rows(const Array<double>& by_row) const {
    return product(sampling::sum_over_rows, by_row, rows(), sets_.count());
  }

  py::array_t<double> sum_over_sets(const Array<double>& by_set) const {
    return product(sampling::sum_over_sets, by_set, sets_.count(), rows());
  }

  py::tuple redraw(const Array<double>& risk, const Array<double>& values,
                   const Array<Row>& controls, Row effort, std::uint64_t seed) const {
    require(risk.ndim() == 1 && risk.size() == rows(), "need a risk for each row");
    const Index width = width_of(values, rows()), sets = sets_.count();
    const sampling::Redraws given{risk.data(),         values.data(), std::size_t(width),
                                  to_vector(controls), effort,        seed};
    const sampling::Expectations found = without_gil(
        1, [&](Runtime& runtime) { return sampling::redraw(follow_up_, sets_, given, runtime); });
    return py::make_tuple(to_array(found.means.data(), {sets, width}),
                          to_array(found.influence.data(), {rows(), width}),
                          to_array(found.unshared.data(), {width, width}));
  }

 private:
  Index rows() const { return length(follow_up_.time); }

  static Index width_of(const Array<double>& values, Index rows) {
    require(values.ndim() == 2 && values.shape(0) == rows, "the values have the wrong shape");
    return values.shape(1);
  }

  template <class Function>
  py::array_t<double> product(Function function, const Array<double>& given, Index from,
                              Index to) const {
    const Index width = width_of(given, from);
    const double* values = given.data();
    const std::vector<double> result = without_gil(
        1, [&](Runtime& runtime) { return function(follow_up_, sets_, values, width, runtime); });
    return to_array(result.data(), {to, width});
  }

  sampling::FollowUp follow_up_;
  sampling::Sets sets_;
};

}  // namespace

void bind_sampling(py::module_& module) {
  module.def("sample_risk_sets", &sample_risk_sets, py::arg("time"), py::arg("entry"),
             py::arg("event"), py::arg("stratum"), py::arg("calipers"), py::arg("cases"),
             py::arg("controls"), py::arg("seed"),
             "The sampled rows, set by set, and each set's size and number at risk.");
  py::class_<RiskSets>(module, "RiskSets")
      .def(py::init<Array<double>, Entry, Array<std::uint8_t>, Array<Row>, Calipers, Array<Row>,
                    Array<Row>>())
      .def("sum_over_rows", &RiskSets::sum_over_rows)
      .def("sum_over_sets", &RiskSets::sum_over_sets)
      .def("redraw", &RiskSets::redraw);
}

}  // namespace klncc::bindings
