#include "klncc/solver/sparse_descent.hpp"

namespace klncc {
namespace {

constexpr double kMostMomentum = 0.9;
constexpr double kLeastWeight = 1e-12;  // of the mean, since rows are divided by √W
// A column with no curvature must not take an infinite step.
constexpr double kLeastCurvatureShare = 1e-6, kLeastCurvature = 1e-30;
constexpr Index kAhead = 16;  // entries, by which a sweep reads ahead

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
  for (Index i = 0; i < rows; ++i)
    x_.root[i] = std::sqrt(std::max(bound.data()[i], least) * smooth_.lone_block()->weight);
  x_.total = 0;
  for (double root : x_.root) x_.total += root * root;
  x_.entries.reserve(smooth_.entries(all_of(smooth_.size())) + kAhead);
  x_.columns.resize(smooth_.size());
  x_.used = 0;
  return true;
}

void SparseDescent::weigh_column(Index j) {
  const Block& block = *smooth_.lone_block();
  const NonZeros given =
      block.column[j] < 0 ? NonZeros{} : block.study.matrix().non_zeros(block.column[j]);
  WeightedColumns::Entry* entry = x_.entries.data() + x_.used;
  const double unit = smooth_.unit(j);
  double sum = 0, squares = 0;
  for (Index k = 0; k < given.count; ++k) {
    const double root = x_.root[given.row[k]], value = given.value[k] * unit * root;
    entry[k] = {given.row[k], static_cast<float>(value)};
    sum += value * root, squares += value * value;
  }
  std::fill_n(entry + given.count, kAhead, WeightedColumns::Entry{0, 0});
  WeightedColumns::Column& column = x_.columns[j];
  column.begin = x_.used, column.end = x_.used += given.count;
  column.sum = sum, column.mean = sum / x_.total;
  column.curvature =
      std::max(squares - sum * sum / x_.total, kLeastCurvatureShare * squares + kLeastCurvature);
}

SparseDescent::Result SparseDescent::minimise(const Curvature& curvature, const Indices& members,
                                              const Subproblem& subproblem, Lanes& x) {
  if (x_.columns.empty() && !weigh_rows(curvature)) return Result::kNoBound;
  for (Index j : members) {
    if (x_.columns[j].begin < 0) weigh_column(j);
  }
  last_sweeps_ = with_width(subproblem.width(), [&](auto width) {
    return KLNCC_DISPATCH(descend<width.value>)(x_, curvature, smooth_.lone_block()->weight,
                                                members, subproblem, x, smooth_.runtime());
  });
  return last_sweeps_ < kMostSweeps ? Result::kSolved : Result::kOutOfSweeps;
}

}  // namespace klncc
