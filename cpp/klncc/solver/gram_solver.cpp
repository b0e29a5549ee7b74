#include "klncc/solver/gram_solver.hpp"

#include "klncc/simd/vectorised.hpp"

namespace klncc {
namespace {

// One lane's factorisation costs about this many sweeps, and one more for so many coefficients.
constexpr Index kFactorSweeps = 8, kCoefficientsPerFactorSweep = 25;
// The same for an elimination, which serves all the lanes in single precision.
constexpr Index kEliminationSweeps = 2, kCoefficientsPerEliminationSweep = 150;
constexpr Index kSweepsIfUnbounded = 3;  // for each lane: enough to show where it is heading
constexpr int kMostPolishes = 4;         // what is left then is for the next Newton step

template <class T>
void solve_directly(Square<T> gram, DirectSolver<T>& direct, const Subproblem& subproblem,
                    LaneMask lanes, Lanes& x, Runtime& runtime) {
  for (int lane = 0; lane < kLanes; ++lane) {
    if (lanes[lane]) direct.improve(gram, subproblem, lane, x, runtime);
  }
}

// Descent may take as long as the factorisations that it tries to save. Returns its sweeps.
template <class T>
Index descend_and_polish(Square<T> gram, DirectSolver<T>& direct, const Subproblem& subproblem,
                         Lane first_residual, Lanes& x, Runtime& runtime) {
  const Index most = subproblem.finish == Finish::kEarly
                         ? kSweepsIfUnbounded
                         : kFactorSweeps + gram.size / kCoefficientsPerFactorSweep;
  auto [left, sweeps] = coordinate_descent(gram, subproblem, most, first_residual, x, runtime);
  if (subproblem.finish != Finish::kDirectly) return sweeps;
  for (int round = 0; round < kMostPolishes && left.any(); ++round) {
    solve_directly(gram, direct, subproblem, left, x, runtime);
    left &= coordinate_descent(gram, subproblem, 1, first_residual, x, runtime).left;
  }
  return sweeps;
}

}  // namespace

template <class T>
bool GramSolver<T>::prepare_elimination(Square<float> gram, const Subproblem& subproblem) {
  if (elimination_.serves(subproblem)) return true;
  remainder_.forget();
  // It has one ridge strength, so it saves only about half the sweeps of lanes that differ in it.
  const Lane& ridge = subproblem.strength.ridge;
  const Index cost = gram.size * (smallest(ridge) < largest(ridge) ? 2 : 1);
  return sweeps_ >= kEliminationSweeps + cost / kCoefficientsPerEliminationSweep &&
         elimination_.factor(gram, subproblem, runtime_);
}

template <class T>
void GramSolver<T>::minimise(Square<T> gram, Subproblem subproblem, Lanes& x) {
  const Strength& strength = subproblem.strength;
  if (!any_nonzero((strength.lasso + strength.ridge) * indicator(subproblem.lanes)))
    return whole_.solve_unpenalised(gram, subproblem, x);
  // Without a lasso term, one factorisation gives a lane its answer.
  if (subproblem.lanes.count() == 1 && !any_nonzero(strength.lasso * indicator(subproblem.lanes)))
    return solve_directly(gram, whole_, subproblem, subproblem.lanes, x, runtime_);
  // A matrix in double precision is tiny, or belongs to a batch that needs the plainest method.
  if constexpr (std::is_same_v<T, float>) {
    if (prepare_elimination(gram, subproblem)) {
      Subproblem rest = elimination_.reduce(subproblem);
      rest.finish = subproblem.finish;
      Lanes remaining = rest.theta;
      descend_and_polish(elimination_.remainder(), remainder_, rest, 0.0, remaining, runtime_);
      subproblem.lanes = elimination_.recover(subproblem, remaining, x);
      if (subproblem.lanes.none()) return;
      const Indices groups = all_of(subproblem.penalty.groups());
      const Lane first_residual = vectorised([&] {
        return subproblem.penalty.violation(groups, subproblem.theta.data(),
                                            subproblem.gradient.data(), subproblem.strength);
      });
      descend_and_polish(gram, whole_, subproblem, first_residual, x, runtime_);
      return;
    }
  }
  sweeps_ = descend_and_polish(gram, whole_, subproblem, 0.0, x, runtime_);
}

template class GramSolver<float>;
template class GramSolver<double>;

}  // namespace klncc
