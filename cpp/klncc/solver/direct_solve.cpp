#include "klncc/solver/direct_solve.hpp"

#include "klncc/simd/vectorised.hpp"

namespace klncc {
namespace {

constexpr double kShortestStep = 1e-6;  // then the direction counts as uphill
// Group damping eases after a full step. After a shortened one it grows by this factor over the
// step size, which is padded so that a failed step gives a finite factor.
constexpr double kDampingEase = 0.3, kDampingGrowth = 4, kStepPadding = 0.01,
                 kLeastGroupDamping = 1e-10;
// Damping of a singular matrix starts at this many roundings of its typical diagonal. It grows by
// a large factor, since each try is a factorisation, until it would swamp the matrix.
constexpr double kFirstRoundings = 30, kSingularGrowth = 100, kMostSingularDamping = 1e3;

// One lane of the subproblem, restricted to its active coefficients, where it is smooth.
struct Restriction {
  PenaltyCurvature added;
  Doubles x, descent;        // `descent` is minus the gradient
  std::vector<char> kinked;  // whether crossing zero would leave the smooth piece
  Doubles bound;             // of the lasso, for a coefficient in a group; zero for a lone one
};

// A group's norm is flat along the group's own direction, and a step that trusts this overshoots
// zero. So that direction keeps the share of curvature by which the data's gradient falls short of
// the bound, as in Chan, Golub and Mulet's method. A group that should vanish then lands on zero.
void flatten_group(Restriction& at, Index first, double bound, double norm, double damping) {
  double outward = 0;
  for (Index k = first; k < length(at.x); ++k) outward += at.descent[k] * at.x[k] / norm;
  const double flat = std::clamp(1 + outward / bound, 0.0, 1 - damping);
  for (Index k = first; k < length(at.x); ++k)
    at.added.radial[k] = std::sqrt(flat * bound / norm) * at.x[k] / norm;
}

template <class T>
Restriction restrict_to_active(Square<T> gram, const Subproblem& problem, int lane, const Lanes& x,
                               double damping) {
  Doubles step(problem.size());
  for (Index j = 0; j < problem.size(); ++j) step[j] = x[j][lane] - problem.theta[j][lane];
  Doubles product(problem.size());
  for (Index k = 0; k < problem.size(); ++k) {
    if (step[k] == 0) continue;
    const T* row = gram.row(k);
    for (Index j = 0; j < problem.size(); ++j) product[j] += step[k] * row[j];
  }
  const Penalty& penalty = problem.penalty;
  Restriction result;
  for (Index g = 0; g < penalty.groups(); ++g) {
    const double bound = problem.strength.lasso[lane] * penalty.lasso_weight[g];
    const double norm = bound > 0 ? penalty.norm(g, x.data())[lane] : 1;
    if (norm == 0) continue;
    const bool lone = penalty.size(g) == 1;
    const Index first = length(result.x);
    for (Index j = penalty.begin(g); j < penalty.end(g); ++j) {
      const double ridge = problem.strength.ridge[lane] * penalty.ridge_weight[j];
      result.x.push_back(x[j][lane]);
      result.descent.push_back(-problem.gradient[j][lane] - product[j] -
                               (ridge + bound / norm) * x[j][lane]);
      result.kinked.push_back(lone && bound > 0);
      result.bound.push_back(lone ? 0 : bound);
      result.added.active.push_back(j);
      result.added.diagonal.push_back(ridge + (lone ? 0 : bound / norm));
      result.added.radial.push_back(0);
      result.added.group_end.push_back(first + penalty.size(g));
    }
    if (!lone && bound > 0) flatten_group(result, first, bound, norm, damping);
  }
  return result;
}

// Follows the Newton direction. A coefficient that reaches zero is held there, and the direction
// is projected onto that constraint, which takes one more solve and no new factorisation.
Doubles follow(const Restriction& at, const Cholesky& cholesky, Runtime& runtime) {
  Doubles x = at.x, direction = at.descent;
  cholesky.solve(direction.data());
  const Index size = length(direction);
  std::vector<std::pair<Index, Doubles>> held;
  while (true) {
    Index blocking = -1;
    double distance = 1;
    for (Index j = 0; j < size; ++j) {
      if (at.kinked[j] && x[j] * (x[j] + distance * direction[j]) < 0) {
        blocking = j;
        distance = -x[j] / direction[j];
      }
    }
    for (Index j = 0; j < size; ++j) {
      x[j] += distance * direction[j];
      direction[j] *= 1 - distance;
    }
    if (blocking < 0) return x;
    x[blocking] = 0;
    Doubles response(size);
    response[blocking] = 1;
    cholesky.solve(response.data());
    const auto eliminate = [&](Doubles& vector, Index j, const Doubles& by) {
      const double multiple = vector[j] / by[j];
      for (Index k = 0; k < size; ++k) vector[k] -= multiple * by[k];
      vector[j] = 0;
    };
    for (const auto& [j, earlier] : held) eliminate(response, j, earlier);
    if (!(response[blocking] > 0)) return x;
    eliminate(direction, blocking, response);
    held.emplace_back(blocking, std::move(response));
    runtime.poll();
  }
}

// A step size at which the move from `at` to `goal` goes downhill. Only groups can make it less
// than 1.
template <class T>
double downhill_step_size(Square<T> gram, const Restriction& at, const Doubles& goal) {
  if (std::all_of(at.bound.begin(), at.bound.end(), [](double bound) { return bound == 0; }))
    return 1;
  const Indices& active = at.added.active;
  Doubles move(goal.size());
  std::transform(goal.begin(), goal.end(), at.x.begin(), move.begin(), std::minus<>());
  // With the diagonal curvature, the objective is a parabola less what each group's norm falls
  // short of its own parabola.
  double slope = 0, curvature = 0;
  for (Index j = 0; j < length(move); ++j) {
    double response = at.added.diagonal[j] * move[j];
    for (Index k = 0; k < length(move); ++k) response += gram.row(active[j])[active[k]] * move[k];
    slope -= at.descent[j] * move[j], curvature += response * move[j];
  }
  for (double step_size = 1; step_size > kShortestStep; step_size /= 2) {
    double change = step_size * (slope + step_size * curvature / 2);
    for (Index first = 0; first < length(move); first = at.added.group_end[first]) {
      if (at.bound[first] == 0) continue;
      double squares = 0, added = 0;
      for (Index k = first; k < at.added.group_end[first]; ++k)
        squares += at.x[k] * at.x[k],
            added += step_size * move[k] * (2 * at.x[k] + step_size * move[k]);
      const double norm = std::sqrt(squares),
                   growth = added / (norm + std::sqrt(std::max(squares + added, 0.0)));
      change -= at.bound[first] * growth * growth / (2 * norm);
    }
    if (change <= 0) return step_size;
  }
  return 0;
}

}  // namespace

template <class T>
void DirectSolver<T>::improve(Square<T> gram, const Subproblem& subproblem, int lane, Lanes& x,
                              Runtime& runtime) {
  const Restriction at = restrict_to_active(gram, subproblem, lane, x, group_damping_);
  if (at.x.empty() || !factor(gram, at.added, subproblem.typical_curvature)) return;
  const Doubles goal = follow(at, cholesky_, runtime);
  const double step_size = downhill_step_size(gram, at, goal);
  group_damping_ =
      std::clamp(group_damping_ *
                     (step_size == 1 ? kDampingEase : kDampingGrowth / (step_size + kStepPadding)),
                 kLeastGroupDamping, 1.0);
  for (Index i = 0; i < length(goal); ++i)
    x[at.added.active[i]][lane] = goal[i] + (1 - step_size) * (at.x[i] - goal[i]);
  runtime.poll();
}

template <class T>
void DirectSolver<T>::solve_unpenalised(Square<T> gram, const Subproblem& subproblem, Lanes& x) {
  if (!factor_alone(gram, subproblem.typical_curvature)) return;
  Lanes step = subproblem.gradient;
  cholesky_.solve(step);
  const Lane open = indicator(subproblem.lanes);
  vectorised([&] {
    for (Index j = 0; j < gram.size; ++j) x[j] = where(open, x[j] - step[j], x[j]);
  });
}

template <class T>
double DirectSolver<T>::independence(Square<T> gram, const Magnitudes& sizes) {
  return factor_alone(gram, sizes.typical) ? cholesky_.independence(sizes) : 0;
}

template <class T>
bool DirectSolver<T>::factor_alone(Square<T> gram, const Doubles& typical_curvature) {
  const Doubles zero(gram.size);
  return factor(gram, {all_of(gram.size), zero, zero, Indices(gram.size)}, typical_curvature);
}

template <class T>
bool DirectSolver<T>::factor(Square<T> gram, const PenaltyCurvature& added,
                             const Doubles& typical_curvature) {
  if (added == factored_) return true;
  const Indices& active = added.active;
  forget();
  const Index size = length(active);
  // A singular matrix is damped until it factors. That shortens the step and keeps it downhill.
  for (double damping = 0; damping < kMostSingularDamping;
       damping = std::max(damping * kSingularGrowth,
                          kFirstRoundings * std::numeric_limits<T>::epsilon())) {
    double* matrix = cholesky_.prepare(size);
    for (Index j = 0; j < size; ++j, matrix += size) {
      const T* row = gram.row(active[j]);
      for (Index i = j; i < size; ++i) matrix[i] = row[active[i]];
      for (Index i = j; i < added.group_end[j]; ++i) matrix[i] -= added.radial[i] * added.radial[j];
      matrix[j] += added.diagonal[j] + damping * typical_curvature[active[j]];
    }
    if (cholesky_.factor()) {
      factored_ = added;
      return true;
    }
  }
  return false;
}

template class DirectSolver<float>;
template class DirectSolver<double>;

}  // namespace klncc
