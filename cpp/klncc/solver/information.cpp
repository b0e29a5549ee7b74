#include "klncc/solver/information.hpp"

#include "klncc/solver/gram.hpp"

namespace klncc {
namespace {

BlockCurvatures curvature_at(const Study& study, const double* lp, Runtime& runtime) {
  BlockCurvatures curvature;
  curvature.push_back(study.likelihood().curvature(lp, runtime));
  return curvature;
}

Doubles gram_matrix(const Study& study, const BlockCurvatures& curvature, const Indices& columns,
                    Runtime& runtime) {
  const Problem problem{{{study, 1, columns}}, Doubles(columns.size(), 1.0), {}, {}};
  SmoothPart smooth(problem, runtime);
  Gram<double> gram;
  gram.cover(all_of(problem.size()), smooth, curvature);
  return gram.copy();
}

}  // namespace

Doubles information(const Study& study, const double* lp, const Indices& columns,
                    Runtime& runtime) {
  return gram_matrix(study, curvature_at(study, lp, runtime), columns, runtime);
}

FactoredInformation::FactoredInformation(const Study& study, const double* lp,
                                         const Indices& columns, Runtime& runtime)
    : study_(study),
      columns_(columns),
      runtime_(runtime),
      curvature_(curvature_at(study, lp, runtime)),
      cholesky_(runtime.lapack()) {
  const Doubles matrix = gram_matrix(study, curvature_, columns, runtime);
  std::copy(matrix.begin(), matrix.end(), cholesky_.prepare(length(columns)));
  singular_ = !cholesky_.factor();
}

Doubles FactoredInformation::whitening(Index k) const {
  Doubles unit(columns_.size());
  unit[k] = 1;
  cholesky_.solve_upper(unit.data());
  return unit;
}

void FactoredInformation::for_whitened_columns(const std::function<void(RowValues)>& visit) const {
  const Index size = length(columns_);
  const Scratch<double> values(runtime_, study_.rows() * width_for(size));
  // L'⁻¹ is triangular, so a block needs no later columns of X. A short block goes first.
  for (Index first = 0, last; first < size; first = last) {
    last = first + (size - first - 1) % kLanes + 1;
    Lanes coef(last);
    for (Index k = first; k < last; ++k) {
      const Doubles column = whitening(k);
      for (Index j = 0; j <= k; ++j) coef[j][k - first] = column[j];
    }
    const Indices used(columns_.begin(), columns_.begin() + last);
    const RowValues z{values.data(), study_.rows(), width_for(last - first)};
    study_.matrix().select(used, runtime_)->multiply(coef.data(), z, runtime_);
    visit(z);
    runtime_.poll();
  }
}

}  // namespace klncc
