// With H = LL' and Z = X L'⁻¹, the gradient of log det H in lp is Σ_a ∇³A[z_a, z_a], over the
// columns z_a of Z.

#include "klncc/inference/firth.hpp"

#include "klncc/inference/queries.hpp"
#include "klncc/simd/vectorised.hpp"
#include "klncc/solver/information.hpp"

namespace klncc {
namespace {

// The share of a column's typical information that the earlier columns leave unexplained.
constexpr double kNearlyCollinear = 1e-3;

// A change of basis adds only a constant to the penalty. Nearly collinear columns would leave its
// gradient too few digits, so they are swapped for uncorrelated ones that span the same space.
void improve_basis(Study& study, Indices& columns, Runtime& runtime) {
  const Index size = length(columns), width = study.matrix().columns();
  const FactoredInformation flat(study, Doubles(study.rows()).data(), columns, runtime);
  if (flat.singular()) return;
  const Cholesky& cholesky = flat.cholesky();
  const auto collinear = [&](Index k) {
    const double typical = study.row_curvature() * study.matrix().summaries()[columns[k]].squares;
    return cholesky.pivot(k) * cholesky.pivot(k) < kNearlyCollinear * typical;
  };
  const Indices places = all_of(size);
  if (std::none_of(places.begin(), places.end(), collinear)) return;
  Doubles basis((size + 1) * width), values((size + 1) * study.rows());
  for (Index k : places) {
    const Doubles coef = flat.whitening(k);
    for (Index j : places) basis[k * width + columns[j]] = coef[j];
  }
  // The last vector is zero, and gives the offset that the others must shed.
  evaluate(study, {basis.data(), size + 1}, {nullptr, values.data()}, runtime);
  for (Index i = 0; i < size * study.rows(); ++i)
    values[i] -= values[size * study.rows() + i % study.rows()];
  study = study.with_matrix({values.data(), size, 1, study.rows()}, runtime);
  columns = places;
}

class Firth : public Likelihood {
 public:
  Firth(Study study, Indices columns, Runtime& runtime)
      : study_(std::move(study)), columns_(std::move(columns)) {
    improve_basis(study_, columns_, runtime);
  }

  std::shared_ptr<const Likelihood> unpenalised() const override {
    return study_.shared_likelihood();
  }

  double penalty(const double* lp, Runtime& runtime) const override {
    return penalty_of(FactoredInformation(study_, lp, columns_, runtime));
  }

  Lane evaluate(RowValues lp, Runtime& runtime) const override {
    Lane loss;
    Doubles single(lp.rows);
    for (int lane = 0; lane < lp.width; ++lane) {
      for (Index i = 0; i < lp.rows; ++i) single[i] = lp[i][lane];
      loss[lane] = evaluate_one(single, runtime);
      for (Index i = 0; i < lp.rows; ++i) lp[i][lane] = single[i];
    }
    return loss;
  }

  // The solver's line search and secants make up for the penalty's own curvature.
  std::unique_ptr<Curvature> curvature(const double* lp, Runtime& runtime) const override {
    return study_.likelihood().curvature(lp, runtime);
  }

 private:
  double penalty_of(const FactoredInformation& information) const {
    if (information.singular()) return std::numeric_limits<double>::infinity();
    double sum = 0;
    for (Index j = 0; j < length(columns_); ++j) sum -= std::log(information.cholesky().pivot(j));
    return sum;
  }

  double evaluate_one(Doubles& values, Runtime& runtime) const {
    const FactoredInformation information(study_, values.data(), columns_, runtime);
    const double loss =
        study_.likelihood().evaluate({values.data(), length(values), 1}, runtime)[0];
    if (!information.singular()) {
      information.for_whitened_columns([&](RowValues z) {
        information.curvature().differentiate(z, runtime);
        with_width(z.width, [&](auto width) {
          vectorised([&] {
            for (Index i = 0; i < z.rows; ++i) values[i] -= sum_by_halves<width.value>(z[i]) / 2;
          });
        });
      });
    }
    return loss + penalty_of(information);
  }

  Study study_;
  Indices columns_;
};

}  // namespace

Study with_firth_penalty(const Study& study, const Indices& columns, Runtime& runtime) {
  return study.with_likelihood(std::make_shared<Firth>(study, columns, runtime));
}

}  // namespace klncc
