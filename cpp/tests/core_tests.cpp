// The library without Python, on problems small enough to solve on paper.
#include <algorithm>
#include <cmath>
#include <cstdio>

#include "klncc/inference/concordance.hpp"
#include "klncc/inference/firth.hpp"
#include "klncc/inference/queries.hpp"
#include "klncc/sampling/incidence_density.hpp"
#include "klncc/solver/information.hpp"
#include "klncc/solver/path.hpp"
#include "klncc/solver/row_space.hpp"
#include "klncc/study/time_order.hpp"

// Only their addresses are taken.
extern "C" void dpotrf_();
extern "C" void dtrsv_();

namespace klncc {
namespace {

Runtime runtime({reinterpret_cast<void*>(dpotrf_), reinterpret_cast<void*>(dtrsv_)}, 2);
int failures = 0;

void expect(const char* what, bool holds) {
  std::printf("%s  %s\n", holds ? "ok    " : "FAILED", what);
  failures += !holds;
}

void expect_near(const char* what, double actual, double expected) {
  const bool near = std::abs(actual - expected) < 1e-8;
  expect(what, near);
  if (!near) std::printf("        %.12g, but expected %.12g\n", actual, expected);
}

// Rows with one covariate. They are matched sets unless they have times.
struct Table {
  Indices group;
  std::vector<char> is_event;
  Doubles x, time = {}, entry = {};
  Ties ties = Ties::kExact;

  template <class Use>
  auto with_outcome(Use use) const {
    const auto event = std::make_unique<bool[]>(x.size());
    std::copy(is_event.begin(), is_event.end(), event.get());
    Outcome outcome{length(x), group.data(), event.get()};
    outcome.ties = ties;
    Indices by_time(time.size());
    if (!time.empty()) {
      write_time_keys(time.data(), event.get(), outcome.rows, by_time.data());
      std::sort(by_time.begin(), by_time.end());
      rows_of_time_keys(time.data(), event.get(), outcome.rows, by_time.data());
      outcome.time = time.data(), outcome.by_time = by_time.data();
    }
    if (!entry.empty()) outcome.entry = entry.data();
    return use(outcome);
  }

  template <class Input>
  Study study(const Input& input) const {
    return with_outcome([&](const Outcome& outcome) { return Study(input, outcome, runtime); });
  }
  Study dense() const { return study(DenseInput<double>{x.data(), 1, 1, 1}); }
};

// Pairs whose (case x, control x) is (1, 0), and then pairs where it is (0, 1).
Table pairs(Index exposed_cases, Index exposed_controls) {
  Table table{};
  for (Index pair = 0; pair < exposed_cases + exposed_controls; ++pair) {
    const double x = pair < exposed_cases;
    table.group.insert(table.group.end(), {pair, pair});
    table.is_event.insert(table.is_event.end(), {1, 0});
    table.x.insert(table.x.end(), {x, 1 - x});
  }
  return table;
}

Problem problem_of(const Study& study) { return {{{study, 1, {0}}}, {1}, {}, Penalty::none(1)}; }

// NaN for a point that did not converge.
Doubles solve(const Problem& problem, const std::vector<Point>& points) {
  PathOptions options;
  options.tolerance = 1e-10;
  Doubles coef(points.size(), NAN);
  const PathResult result = solve_path(problem, points, options, coef.data(), runtime);
  for (Index k = 0; k < length(result.solutions); ++k) {
    if (result.solutions[k].status != Status::kConverged) coef[k] = NAN;
  }
  return coef;
}

double fit(const Study& study) { return solve(problem_of(study), {Point()})[0]; }

// With p = e^β/(1 + e^β), the score is 3 − 4p and the information 4p(1 − p).
void four_pairs() {
  const Table table = pairs(3, 1);
  const Study study = table.dense();
  const double beta = fit(study);
  expect_near("four pairs", beta, std::log(3));
  const Doubles lp = ordered_linear(study, &beta, runtime);
  expect_near("their information", information(study, lp.data(), {0}, runtime)[0], 0.75);

  const Indices start{0, 4};
  const std::vector<std::int32_t> rows{0, 2, 4, 7};
  const Doubles ones(4, 1);
  expect_near("as a sparse matrix",
              fit(table.study(SparseInput{1, start.data(), rows.data(), ones.data()})), beta);
  expect_near("many copies of them", fit(pairs(30003, 10001).dense()), beta);

  const auto [agreeing, all] = table.with_outcome(
      [&](const Outcome& outcome) { return Concordance(outcome).count(table.x.data()); });
  expect_near("their concordance", agreeing / all, 0.75);
}

// An external β of 0 expects two exposed cases, not three, so at η = 1 the score is 2.5 − 4p.
void borrowing() {
  Problem problem = problem_of(pairs(3, 1).dense());
  problem.linear_terms = {{2 - 3}};
  expect_near("borrowing", solve(problem, {{0, 0, {0.5}}})[0], std::log(2.5 / 1.5));
}

// The lasso solves 3 − 4p = λ, and β leaves zero at λ = 1.
void lasso_path() {
  Problem problem = problem_of(pairs(3, 1).dense());
  problem.penalty.lasso_weight = {1};
  expect_near("the largest λ", largest_lasso(problem, {}, runtime), 1);
  std::vector<Point> points;
  for (int k = 0; k < 19; ++k) points.push_back({std::pow(0.8, k), 0, {}});
  const Doubles coef = solve(problem, points);
  double error = 0;
  for (Index k = 0; k < length(points); ++k) {
    error += std::abs(coef[k] - std::log((3 - points[k].lasso) / (1 + points[k].lasso)));
  }
  expect_near("a lasso path", error, 0);
}

// Eight copies of a column share its β equally, so under ridge 3 − 4p = ridge · β/8.
void row_space() {
  const Table table = pairs(3, 1);
  Problem whole{{{table.study(DenseInput<double>{table.x.data(), 8, 1, 0}), 1, all_of(8)}},
                Doubles(8, 1.0),
                {},
                {all_of(9), Doubles(8, 1.0), Doubles(8, 1.0)}};
  const double beta = std::log(2);
  const std::vector<Point> points(8, {0, (3 - 4 * 2.0 / 3) * 8 / beta, {}});
  const auto space = RowSpace::of(whole, points, runtime);
  expect("four pairs span four columns", space && space->small().size() == 4);
  if (!space) return;
  PathOptions options;
  options.tolerance = 1e-10;
  double small[4], coef[8];
  solve_path(space->small(), {points[0]}, options, small, runtime);
  space->expand(points.data(), 1, small, coef);
  expect_near("ridge in the row space", coef[7], beta / 8);
}

void separation() {
  const Study study = pairs(3, 0).dense();
  double beta;
  const Solution solution =
      solve_path(problem_of(study), {Point()}, {}, &beta, runtime).solutions.at(0);
  expect("separation", solution.status == Status::kSeparated && solution.diverging == Indices{0});
}

// Firth's penalty adds half a pair to each kind. An outlying case makes a lower maximum near zero,
// and adds nothing at the higher one.
void firth() {
  const auto firth_fit = [](const Table& table) {
    return fit(with_firth_penalty(table.dense(), {0}, runtime));
  };
  expect_near("Firth's estimate under separation", firth_fit(pairs(3, 0)), std::log(3.5 / 0.5));
  Table table = pairs(19, 2);
  table.x[0] = 200;
  expect_near("Firth's estimate with an outlier", firth_fit(table), std::log(18.5 / 2.5));
}

// With r = e^β, the likelihood is r/(r² + 6r + 3) exactly, r/((2r + 3)(1.5r + 2.5)) by Efron's
// rule, and r/(2r + 3)² by Breslow's.
void several_cases() {
  Table table{{0, 0, 0, 0, 0}, {1, 1, 0, 0, 0}, {1, 0, 1, 0, 0}};
  expect_near("two cases, exact", fit(table.dense()), std::log(3) / 2);
  table.ties = Ties::kEfron;
  expect_near("two cases, Efron", fit(table.dense()), std::log(2.5) / 2);
  table.ties = Ties::kBreslow;
  expect_near("two cases, Breslow", fit(table.dense()), std::log(1.5));
}

// The likelihood is r/((2r + 1)(r + 1)). If the last row enters at the first event, it is r/(r +
// 1)².
void cohort() {
  Table table{{0, 0, 0}, {1, 1, 0}, {1, 0, 1}, {1, 2, 3}, {}, Ties::kEfron};
  expect_near("a cohort", fit(table.dense()), -std::log(2) / 2);
  table.entry = {0, 0, 1};
  expect_near("late entry", fit(table.dense()), 0);
}

// Two controls are wanted, so everyone at risk is drawn, whatever the seed.
void risk_set_sample() {
  const sampling::FollowUp rows{{1, 2, 3}, {}, {1, 1, 0}, {0, 0, 0}, {}};
  const sampling::Sample sample = sampling::sample_incidence_density(rows, {2, 2, 1}, runtime);
  expect("sampling", sample.rows == Indices{0, 1, 2, 1, 2} && sample.sizes == Indices{3, 2});
}

}  // namespace
}  // namespace klncc

int main() {
  using namespace klncc;
  for (auto test : {four_pairs, borrowing, lasso_path, row_space, separation, firth, several_cases,
                    cohort, risk_set_sample}) {
    test();
  }
  return failures > 0;
}
