#include "klncc/solver/sparse_descent.hpp"

#include "klncc/solver/plane.hpp"

namespace klncc {
namespace {

constexpr double kOverRelaxation = 1.1;  // since the bound overstates every column's curvature
// The goal is loosened by this, since a Newton iteration costs little more than a sweep.
constexpr double kSlack = 1.5;
constexpr double kLeastWeight = 1e-12;  // of the mean, since rows are divided by √W
// A column with no curvature must not take an infinite step.
constexpr double kLeastCurvatureShare = 1e-6, kLeastCurvature = 1e-30;
constexpr Index kTogether = 4;            // entries; a column is padded to a multiple of them
constexpr Index kEntriesAhead = 256;      // by which a sweep asks ahead for them
constexpr Index kCachedValues = 100'000;  // of the rows: so few stay in the cache unasked

}  // namespace
}  // namespace klncc

#define KLNCC_KERNELS "klncc/solver/sparse_descent.inl"
#include "klncc/simd/each_target.hpp"

namespace klncc {

bool SparseDescent::weigh_rows(const Curvature& curvature) {
  const Index rows = smooth_.rows();
  const Scratch<double> bound(smooth_.runtime(), rows);
  if (!curvature.diagonal_bound(bound.data())) return false;
  const double least = kLeastWeight * smooth_.lone_block()->study.row_curvature();
  x_.root.resize(rows);
  x_.total = KLNCC_DISPATCH(take_roots)(bound.data(), least, smooth_.lone_block()->weight, x_);
  x_.values.reserve(smooth_.entries(all_of(smooth_.size())) + kTogether * (smooth_.size() + 1));
  x_.columns.resize(smooth_.size());
  x_.used = 0;
  return true;
}

void SparseDescent::weigh_column(Index j) {
  const Block& block = *smooth_.lone_block();
  const NonZeros given =
      block.column[j] < 0 ? NonZeros{} : block.study.matrix().non_zeros(block.column[j]);
  KLNCC_DISPATCH(weigh_entries)(given, smooth_.unit(j), x_, x_.columns[j]);
}

SparseDescent::Result SparseDescent::minimise(const Curvature& curvature, const Indices& members,
                                              const Subproblem& subproblem, Lanes& x) {
  if (x_.columns.empty() && !weigh_rows(curvature)) return Result::kNoBound;
  for (Index j : members) {
    if (!x_.columns[j].value) weigh_column(j);
  }
  last_sweeps_ = with_width(width_for(subproblem.leading_lanes()), [&](auto width) {
    return KLNCC_DISPATCH(descend<width.value>)(x_, curvature, smooth_.lone_block()->weight,
                                                members, subproblem, x, smooth_.runtime());
  });
  return last_sweeps_ < kMostSweeps ? Result::kSolved : Result::kOutOfSweeps;
}

}  // namespace klncc
