#include "bindings/common.hpp"
#include "klncc/solver/path.hpp"

namespace klncc::bindings {
namespace {

// The members of `_core.Status`, by value. A cast would call the enum's class for every point.
py::handle status_members[3];

bool all_finite_from(const Doubles& values, double least) {
  return std::all_of(values.begin(), values.end(),
                     [&](double x) { return std::isfinite(x) && x >= least; });
}

void check_penalty(const Penalty& penalty, Index size) {
  const Indices& start = penalty.group_start;
  require(
      length(start) == penalty.groups() + 1 && start.front() == 0 && start.back() == size &&
          std::adjacent_find(start.begin(), start.end(), std::greater_equal<>()) == start.end() &&
          length(penalty.ridge_weight) == size,
      "groups must be consecutive runs that cover the coefficients");
  require(all_finite_from(penalty.lasso_weight, 0) && all_finite_from(penalty.ridge_weight, 0),
          "penalty weights must be finite and not negative");
  for (Index g = 0; g < penalty.groups(); ++g) {
    require(penalty.lasso_weight[g] > 0 ||
                (penalty.size(g) == 1 && penalty.ridge_weight[start[g]] == 0),
            "an unpenalised coefficient must stand alone");
  }
}

using BlockArguments = std::tuple<const Study&, double, Array<Index>>;

Problem make_problem(const std::vector<BlockArguments>& blocks, const Array<double>& scale,
                     const std::vector<Array<double>>& linear_terms,
                     const Array<Index>& group_start, const Array<double>& lasso_weight,
                     const Array<double>& ridge_weight) {
  Problem problem{{},
                  to_vector(scale),
                  {},
                  {to_vector(group_start), to_vector(lasso_weight), to_vector(ridge_weight)}};
  require(!blocks.empty() && all_finite_from(problem.scale, 1e-300),
          "need a block, and positive scales");
  check_penalty(problem.penalty, problem.size());
  for (const auto& term : linear_terms) {
    require(term.size() == problem.size(), "a linear term has the wrong length");
    problem.linear_terms.push_back(to_vector(term));
  }
  for (const auto& [study, weight, columns] : blocks) {
    problem.blocks.push_back({study, weight, to_vector(columns)});
    require(columns.size() == problem.size() && all_finite_from({weight}, 0),
            "a block does not fit");
    for (Index j : problem.blocks.back().column)
      require(j < study.matrix().columns(), "no such column");
  }
  return problem;
}

std::vector<Point> to_points(const Problem& problem, const std::vector<Doubles>& rows) {
  std::vector<Point> points;
  for (const Doubles& row : rows) {
    require(row.size() == 2 + problem.linear_terms.size(), "a point has the wrong length");
    require(all_finite_from(row, 0), "a point's values must be finite and not negative");
    points.push_back({row[0], row[1], Doubles(row.begin() + 2, row.end())});
    require(points.back().penalised() == points.front().penalised(), "penalise all points or none");
  }
  require(!points.empty(), "need at least one point");
  return points;
}

py::tuple solve(const Problem& problem, const std::vector<Doubles>& point_rows, double tolerance,
                bool stop_at_saturation, Index most_active,
                const std::optional<Array<double>>& start, int threads) {
  const std::vector<Point> points = to_points(problem, point_rows);
  const PathOptions options{tolerance, stop_at_saturation, most_active,
                            start ? to_vector(*start) : Doubles(), nullptr};
  require(tolerance > 0 && (!start || start->size() == problem.size()), "bad tolerance or start");
  py::array_t<double> coef({length(points), problem.size()});
  double* out = coef.mutable_data();
  const PathResult result = without_gil(threads, [&](Runtime& runtime) {
    return solve_path(problem, points, options, out, runtime);
  });
  const Index count = length(result.solutions);
  const py::tuple status(count), kkt(count), loglik(count), diverging(count);
  for (Index k = 0; k < count; ++k) {
    const Solution& s = result.solutions[k];
    status[k] = status_members[static_cast<int>(s.status)], kkt[k] = s.kkt;
    loglik[k] = -s.target_loss;
    diverging[k] = s.diverging.empty() ? py::tuple() : py::tuple(py::cast(s.diverging));
  }
  const py::object solved =
      count == length(points) ? py::object(coef) : coef[py::slice(0, count, 1)];
  return py::make_tuple(solved, status, kkt, loglik, diverging, result.stopped);
}

double largest_lasso_of(const Problem& problem, const Array<double>& linear_weights, int threads) {
  const Doubles weights = to_vector(linear_weights);
  require(weights.size() == problem.linear_terms.size(), "need a weight for each linear term");
  return without_gil(threads,
                     [&](Runtime& runtime) { return largest_lasso(problem, weights, runtime); });
}

py::list other_optima_of(const Problem& problem, double tolerance, int threads) {
  require(tolerance > 0 && problem.linear_terms.empty(),
          "need a positive tolerance, and no linear terms");
  const auto optima = without_gil(threads, [&](Runtime& runtime) {
    return other_optima(problem, Point(), tolerance, runtime);
  });
  py::list found;
  for (const LocalOptimum& each : optima)
    found.append(py::make_tuple(to_array(each.coef), -each.solution.target_loss));
  return found;
}

}  // namespace

void bind_solver(py::module_& module) {
  py::native_enum<Status>(module, "Status", "enum.IntEnum")
      .value("CONVERGED", Status::kConverged)
      .value("SEPARATED", Status::kSeparated)
      .value("NOT_CONVERGED", Status::kNotConverged)
      .finalize();
  for (py::handle member : module.attr("Status")) status_members[member.cast<int>()] = member;

  py::class_<Problem>(module, "Problem")
      .def(py::init(&make_problem))
      .def("solve", &solve)
      .def("other_optima", &other_optima_of)
      .def("largest_lasso", &largest_lasso_of);
}

}  // namespace klncc::bindings
