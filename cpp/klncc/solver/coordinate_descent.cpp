// Coordinate descent on the Gram matrix, so that a step never touches the rows.
//
// Each sweep visits the coordinates in a new order, drawn from a fixed seed. In a fixed order,
// columns that share a factor take many times more sweeps. Nesterov's momentum carries over from
// sweep to sweep, and is restarted when it points uphill.

#include "klncc/solver/subproblem.hpp"

namespace klncc {
namespace {

// Knuth's linear congruential generator, whose high bits order the sweeps.
constexpr std::uint64_t kMultiplier = 6364136223846793005u, kIncrement = 1442695040888963407u;
constexpr double kMostMomentum = 0.8;  // more would amplify the noise of the random order
constexpr double kRestartGrowth = 3;   // of a sweep's squared move, over the smallest so far
constexpr double kNoSweep = 1e200;     // the smallest, before the first
// A column with no curvature must not take an infinite step, in single precision either.
constexpr double kLeastCurvatureShare = 1e-12, kLeastCurvature = 1e-30;
// A tile has at least this many coefficients, and leaves at most one register in so many idle.
constexpr Index kLeastTile = 6, kUsedPerIdle = 8;
// The longer descent has taken, the more error a small move can hide: one move for so many sweeps.
constexpr double kSweepsPerHiddenMove = 3;

}  // namespace
}  // namespace klncc

#define KLNCC_KERNELS "klncc/solver/coordinate_descent.inl"
#include "klncc/simd/each_target.hpp"

namespace klncc {

template <class T>
Descended coordinate_descent(Square<T> gram, const Subproblem& subproblem, Index sweeps_per_lane,
                             Lane& first_residual, Lanes& x, Runtime& runtime) {
  return KLNCC_DISPATCH(descend<T>)(gram, subproblem, sweeps_per_lane, first_residual, x, runtime);
}

template Descended coordinate_descent(Square<float>, const Subproblem&, Index, Lane&, Lanes&,
                                      Runtime&);
template Descended coordinate_descent(Square<double>, const Subproblem&, Index, Lane&, Lanes&,
                                      Runtime&);

}  // namespace klncc
