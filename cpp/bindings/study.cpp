#include "bindings/number_array.hpp"
#include "bindings/outcome.hpp"
#include "klncc/inference/concordance.hpp"
#include "klncc/inference/firth.hpp"
#include "klncc/inference/queries.hpp"
#include "klncc/simd/vectorised.hpp"
#include "klncc/solver/information.hpp"

namespace klncc::bindings {
namespace {

template <class T>
Study dense_study(const py::array& x, const Outcome& outcome, int threads) {
  const auto size = static_cast<py::ssize_t>(sizeof(T));
  require(x.strides(0) % size == 0 && x.strides(1) % size == 0 &&
              reinterpret_cast<std::uintptr_t>(x.data()) % size == 0,
          "x must be aligned");
  const DenseInput<T> input{static_cast<const T*>(x.data()), x.shape(1), x.strides(0) / size,
                            x.strides(1) / size};
  return without_gil(threads, [&](Runtime& runtime) { return Study(input, outcome, runtime); });
}

Study from_dense(const py::array& x, const OutcomeArrays& outcome, int threads) {
  require(x.ndim() == 2 && x.shape(0) == outcome.view().rows, "x needs a row for each outcome");
  if (py::isinstance<py::array_t<float>>(x)) return dense_study<float>(x, outcome.view(), threads);
  if (py::isinstance<py::array_t<double>>(x))
    return dense_study<double>(x, outcome.view(), threads);
  const NumberArray input = number_array(x);
  return without_gil(threads,
                     [&](Runtime& runtime) { return Study(input, outcome.view(), runtime); });
}

Study on_rows(const Study& whole, const Array<Index>& rows, const OutcomeArrays& outcome,
              bool shared, int threads) {
  const Indices list = to_vector(rows);
  require(length(list) == outcome.view().rows, "need a row for each outcome");
  for (Index row : list) require(row >= 0 && row < whole.rows(), "no such row");
  const RowsInput input{whole.shared_matrix(), whole.order(), list.data(), shared};
  return without_gil(threads,
                     [&](Runtime& runtime) { return Study(input, outcome.view(), runtime); });
}

SparseInput sparse_input(const Array<Index>& start, const Array<std::int32_t>& row,
                         const Array<double>& value, Index rows) {
  require(rows <= INT32_MAX, "A sparse matrix can have at most 2,147,483,647 rows.");
  const bool inside = vectorised([rows, first = row.data(), count = row.size()] {
    std::uint32_t last = 0;
    for (Index k = 0; k < count; ++k) last = std::max<std::uint32_t>(last, first[k]);
    return count == 0 || last < rows;
  });
  require(start.size() >= 1 && start.data()[0] == 0 &&
              std::is_sorted(start.data(), start.data() + start.size()) &&
              start.data()[start.size() - 1] == row.size() && row.size() == value.size() && inside,
          "not a valid compressed-column matrix");
  return {start.size() - 1, start.data(), row.data(), value.data()};
}

Study from_sparse(const Array<Index>& start, const Array<std::int32_t>& row,
                  const Array<double>& value, const OutcomeArrays& outcome) {
  const SparseInput input = sparse_input(start, row, value, outcome.view().rows);
  return without_gil(1, [&](Runtime& runtime) { return Study(input, outcome.view(), runtime); });
}

Study least_squares(const Array<Index>& start, const Array<std::int32_t>& row,
                    const Array<double>& value, const Array<double>& target) {
  require(target.size() > 0, "need at least one row");
  const SparseInput input = sparse_input(start, row, value, target.size());
  const Doubles targets = to_vector(target);
  return without_gil(
      1, [&](Runtime& runtime) { return Study::least_squares(input, targets, runtime); });
}

Indices checked_columns(const Study& study, const Array<Index>& columns) {
  Indices list = to_vector(columns);
  for (Index j : list) require(j >= 0 && j < study.matrix().columns(), "no such column");
  return list;
}

// The number of vectors in an array of vectors × size.
Index vectors_of(const Array<double>& array, Index size) {
  require(array.ndim() == 2 && array.shape(1) == size, "expected an array of vectors × size");
  return array.shape(0);
}

const double* vector_of(const Array<double>& array, Index size) {
  require(array.ndim() == 1 && array.size() == size, "a vector has the wrong length");
  return array.data();
}

// One of the outputs of evaluate(), as vectors × size.
py::array_t<double> evaluated(const Study& study, const Array<double>& coef,
                              double* Evaluation::* output, Index size, int threads) {
  const Coefficients vectors{coef.data(), vectors_of(coef, study.matrix().columns())};
  py::array_t<double> result({vectors.count, size});
  Evaluation wanted;
  wanted.*output = result.mutable_data();
  without_gil(threads, [&](Runtime& runtime) { evaluate(study, vectors, wanted, runtime); });
  return result;
}

py::array_t<double> information_of(const Study& study, const Array<double>& coef,
                                   const Array<Index>& columns, int threads) {
  const Indices list = checked_columns(study, columns);
  const double* beta = vector_of(coef, study.matrix().columns());
  const Doubles matrix = without_gil(threads, [&](Runtime& runtime) {
    const Study& own = study.for_fitting();
    return information(own, ordered_linear(own, beta, runtime).data(), list, runtime);
  });
  return to_array(matrix.data(), {length(list), length(list)});
}

py::array_t<double> columns_of(const Study& study, const Array<Index>& columns,
                               const Array<Index>& rows) {
  const Indices list = checked_columns(study, columns), wanted = to_vector(rows);
  for (Index row : wanted) require(row >= 0 && row < study.rows(), "no such row");
  py::array_t<double> result({length(list), length(wanted)});
  double* out = result.mutable_data();
  without_gil(1, [&](Runtime&) { read_columns(study, list, wanted, out); });
  return result;
}

py::tuple non_zeros_of(const Study& study, const Array<Index>& columns) {
  require(study.matrix().sparse(), "the matrix is not sparse");
  const Indices list = checked_columns(study, columns);
  Indices start{0};
  for (Index j : list) start.push_back(start.back() + study.matrix().non_zeros(j).count);
  py::array_t<double> values(start.back());
  py::array_t<std::int32_t> rows(start.back());
  without_gil(1, [&, row = rows.mutable_data(), value = values.mutable_data()](Runtime&) {
    read_non_zeros(study, list, row, value);
  });
  return py::make_tuple(values, rows, to_array(start));
}

py::tuple summaries(const Study& study) {
  const auto& columns = study.matrix().summaries();
  const auto of_each = [&](auto measure) {
    py::array_t<decltype(measure(columns[0]))> values(length(columns));
    std::transform(columns.begin(), columns.end(), values.mutable_data(), measure);
    return values;
  };
  const auto varies = [](const ColumnSummary& column) { return column.largest_value > 0; };
  return py::make_tuple(
      of_each([](const auto& column) { return column.variance; }),
      of_each([](const auto& column) { return column.largest_value; }), of_each(varies),
      of_each([&](const auto& column) { return varies(column) ? std::sqrt(column.variance) : 1; }));
}

// The first column that varies and whose variance is not between the limits, or else −1.
Index first_outside(const Study& study, double least, double most) {
  const auto& columns = study.matrix().summaries();
  const auto found = std::find_if(columns.begin(), columns.end(), [&](const ColumnSummary& each) {
    return each.largest_value > 0 && !(each.variance > least && each.variance < most);
  });
  return found == columns.end() ? -1 : found - columns.begin();
}

py::array_t<double> times_curvature(const Study& study, const Array<double>& coef,
                                    const Array<double>& values,
                                    const std::optional<Array<double>>& events) {
  const double* beta = vector_of(coef, study.matrix().columns());
  const Index count = vectors_of(values, study.rows());
  py::array_t<double> result = to_array(values.data(), {count, study.rows()});
  double* out = result.mutable_data();
  const CoxLikelihood* cox = study.cox();
  require(!events || (cox && events->size() == length(cox->graph().denominators)),
          "need events for each denominator of a cohort");
  const Doubles given = events ? to_vector(*events) : Doubles();
  without_gil(1, [&](Runtime& runtime) {
    const Doubles lp = ordered_linear(study, beta, runtime);
    apply_curvature(study,
                    events ? *cox->reweighted_curvature(lp.data(), given)
                           : *study.likelihood().curvature(lp.data(), runtime),
                    out, count, runtime);
  });
  return result;
}

py::array_t<double> correlated(const Study& study, const Array<double>& values, int threads) {
  const Index count = vectors_of(values, study.rows());
  py::array_t<double> result({count, study.matrix().columns()});
  double* out = result.mutable_data();
  without_gil(threads,
              [&](Runtime& runtime) { correlate(study, values.data(), count, out, runtime); });
  return result;
}

py::array_t<double> shared_among_at_risk(const Study& study, const Array<double>& coef,
                                         const Array<double>& events) {
  require(study.cox(), "only a cohort has risk sets");
  const double* beta = vector_of(coef, study.matrix().columns());
  const Index count = vectors_of(events, length(study.cox()->graph().denominators));
  py::array_t<double> result({count, study.rows()});
  double* out = result.mutable_data();
  without_gil(1, [&](Runtime& runtime) {
    share_among_at_risk(study, ordered_linear(study, beta, runtime).data(), events.data(), count,
                        out, runtime);
  });
  return result;
}

py::tuple risk_sets(const Study& study, const Array<double>& linear, const Array<double>& values) {
  require(study.cox(), "only a cohort has risk sets");
  const RiskGraph& graph = study.cox()->graph();
  const Index count = vectors_of(values, study.rows());
  const double* given = vector_of(linear, study.rows());
  Doubles lp;
  for (Index row : study.order().source) lp.push_back(given[row]);
  Indices event_rows;
  for (const Denominator& term : graph.denominators)
    event_rows.push_back(study.order().source[term.event_row]);
  py::array_t<double> means({count, length(event_rows)});
  double* out = means.mutable_data();
  const Doubles log_totals = without_gil(1, [&](Runtime& runtime) {
    const RiskShares shares(graph, lp.data(), study.cox()->weighted_events());
    risk_set_means(study, shares, values.data(), count, out, runtime);
    return shares.log_totals();
  });
  return py::make_tuple(to_array(event_rows), to_array(study.cox()->weighted_events()),
                        to_array(log_totals), means);
}

py::array_t<double> concordance(const OutcomeArrays& outcome, const Array<double>& scores) {
  const Index rows = outcome.view().rows, count = vectors_of(scores, rows);
  py::array_t<double> result({count, Index{2}});
  double* out = result.mutable_data();
  without_gil(1, [&](Runtime& runtime) {
    const Concordance pairs(outcome.view());
    for (Index k = 0; k < count; ++k) {
      std::tie(out[2 * k], out[2 * k + 1]) = pairs.count(scores.data() + k * rows);
      runtime.poll();
    }
  });
  return result;
}

}  // namespace

void bind_study(py::module_& module) {
  py::native_enum<Ties>(module, "Ties", "enum.IntEnum")
      .value("EXACT", Ties::kExact)
      .value("EFRON", Ties::kEfron)
      .value("BRESLOW", Ties::kBreslow)
      .finalize();

  using Optional = OutcomeArrays::Optional;
  const py::handle rules = module.attr("Ties");
  py::class_<OutcomeArrays>(module, "Outcome")
      .def(py::init([rules](Array<Index> group, Array<bool> event, Optional time, Optional entry,
                            Optional weight, Optional offset, py::handle ties) {
        // pybind11 would read the member's value by Python code, which may let go of the GIL.
        if (!py::type::handle_of(ties).is(rules)) throw py::type_error("ties must be a Ties");
        return OutcomeArrays(group, event, time, entry, weight, offset,
                             static_cast<Ties>(ties.cast<int>()));
      }))
      .def("concordance", [](const OutcomeArrays& outcome, const Array<double>& scores) {
        return concordance(outcome, scores);
      });

  using Coef = const Array<double>&;
  py::class_<Study>(module, "Study")
      .def_static("dense", &from_dense)
      .def_static("sparse", &from_sparse)
      .def_static("on_rows", &on_rows)
      .def_static("least_squares", &least_squares)
      .def("with_added_offset",
           [](const Study& s, Coef extra) {
             return s.with_added_offset(vector_of(extra, s.rows()));
           })
      .def("with_linear_term",
           [](const Study& s, Coef slopes) {
             return s.with_linear_term(vector_of(slopes, s.rows()));
           })
      .def("with_firth_penalty",
           [](const Study& s, const Array<Index>& columns) {
             const Indices list = checked_columns(s, columns);
             return without_gil(
                 1, [&](Runtime& runtime) { return with_firth_penalty(s, list, runtime); });
           })
      .def("weighted_events", [](const Study& s) { return s.weighted_events(); })
      .def("contrasts", [](const Study& s) { return s.contrasts(); })
      .def("summaries", &summaries)
      .def("first_outside", &first_outside)
      .def("columns", &columns_of)
      .def("non_zeros", &non_zeros_of)
      .def("losses",
           [](const Study& s, Coef c, int t) { return evaluated(s, c, &Evaluation::loss, 1, t); })
      .def("linear", [](const Study& s, Coef c,
                        int t) { return evaluated(s, c, &Evaluation::linear, s.rows(), t); })
      .def("residuals", [](const Study& s, Coef c,
                           int t) { return evaluated(s, c, &Evaluation::residual, s.rows(), t); })
      .def("gradients",
           [](const Study& s, Coef c, int t) {
             return evaluated(s, c, &Evaluation::gradient, s.matrix().columns(), t);
           })
      .def("information", &information_of)
      .def("times_curvature", &times_curvature)
      .def("correlate", &correlated)
      .def("share_among_at_risk", &shared_among_at_risk)
      .def("risk_sets", &risk_sets);
}

}  // namespace klncc::bindings
