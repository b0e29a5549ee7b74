// The Newton subproblem on the working set: in each lane, minimise over x
//
//     gradient·(x − θ) + ½ (x − θ)' H (x − θ) + penalty(x)
#pragma once

#include "klncc/solver/gram.hpp"

namespace klncc {

// What to do when descent is slow.
enum class Finish {
  kDirectly,  // solve the lanes that are left one by one
  kAsItIs,    // leave them, since the active columns will yet change
  kEarly,     // leave them after a few sweeps, since there may be no minimum
};

struct Subproblem {
  const Penalty& penalty;
  const Strength& strength;
  Lanes theta, gradient;
  Lane reduction;  // stop when the residual has fallen to this share of its first value
  LaneMask lanes;  // the others' results are ignored
  Doubles typical_curvature;
  double sweeps_per_pass;  // how many sweeps of the Gram matrix cost one pass over the data
  Finish finish = Finish::kDirectly;

  Index size() const { return length(theta); }
  // The number of lanes up to and including the last one in use.
  int leading_lanes() const { return 64 - __builtin_clzll(lanes.to_ullong()); }
};

struct Descended {
  LaneMask left;
  Index sweeps;
};

// Each of these improves `x`, which starts at θ or at an earlier result.

// Accelerated coordinate descent on all lanes at once. Gives up, and returns the lanes that are
// left, once it has spent `sweeps_per_lane` for each of them. It measures the residual by how far a
// sweep moves; `first_residual` is that at θ, or zero for the first sweep to fill in.
template <class T>
Descended coordinate_descent(Square<T> gram, const Subproblem& subproblem, Index sweeps_per_lane,
                             Lane& first_residual, Lanes& x, Runtime& runtime);

// The two methods below stop after this many products, and never before the residual has halved.
constexpr int kMostProducts = 300;
constexpr double kLeastReduction = 0.5;

// For working sets too large or too sparse for a Gram matrix: one method for a penalty with a lasso
// term, which returns the number of products that it took, and one for ridge alone.
using HessianProduct = std::function<void(const Lanes& in, Lanes& out)>;
int proximal_gradient(const HessianProduct& hessian_times, const Subproblem& subproblem, Lanes& x);
void conjugate_gradient(const HessianProduct& hessian_times, const Subproblem& subproblem,
                        Lanes& x);

}  // namespace klncc
