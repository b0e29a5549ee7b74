// The search for the lowest optimum of a problem whose first study has Firth's penalty.
#pragma once

#include "klncc/solver/problem.hpp"

namespace klncc {

struct LocalOptimum {
  Doubles coef;  // β
  Solution solution;
  double value = 0;  // of the objective, in units of the target's −ℓ
};

// Runs Newton's method from a β, or from zero if that is empty. It need not fill in `value`.
using LocalSolver = std::function<LocalOptimum(const Problem&, const Doubles& start, IsKnown)>;

// The distinct places where Newton's method ends at an unpenalised point, the lowest first.
std::vector<LocalOptimum> multistart(const Problem& problem, const Point& point,
                                     const Doubles& start, const LocalSolver& solve_from,
                                     Runtime& runtime);

}  // namespace klncc
