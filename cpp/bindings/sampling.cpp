#include "bindings/common.hpp"
#include "klncc/sampling/incidence_density.hpp"

namespace klncc::bindings {
namespace {

py::tuple sample_risk_sets(const Array<double>& time, const std::optional<Array<double>>& entry,
                           const Array<std::uint8_t>& event, const Array<sampling::Row>& stratum,
                           const std::vector<std::pair<Array<double>, double>>& calipers,
                           sampling::Row cases, sampling::Row controls, std::uint64_t seed) {
  sampling::FollowUp follow_up{to_vector(time), {}, to_vector(event), to_vector(stratum), {}};
  if (entry) follow_up.entry = to_vector(*entry);
  for (const auto& [values, half_width] : calipers) {
    follow_up.calipers.push_back({to_vector(values), half_width});
  }
  const sampling::Sample sample = without_gil(1, [&](Runtime& runtime) {
    return sampling::sample_incidence_density(follow_up, {cases, controls, seed}, runtime);
  });
  return py::make_tuple(to_array(sample.rows), to_array(sample.sizes), to_array(sample.at_risk));
}

}  // namespace

void bind_sampling(py::module_& module) {
  module.def("sample_risk_sets", &sample_risk_sets, py::arg("time"), py::arg("entry"),
             py::arg("event"), py::arg("stratum"), py::arg("calipers"), py::arg("cases"),
             py::arg("controls"), py::arg("seed"),
             "The sampled rows, set by set, and each set's size and number at risk.");
}

}  // namespace klncc::bindings
