// What a study says at given coefficients. Rows are in the caller's order, and arrays are
// row-major.
#pragma once

#include "klncc/study/study.hpp"

namespace klncc {

// Several coefficient vectors, each with an entry for every column of a study.
struct Coefficients {
  const double* data;
  Index count;
};

// Outputs that are not wanted are null.
struct Evaluation {
  double* loss = nullptr;      // −ℓ, by vector
  double* linear = nullptr;    // vectors × rows: lp, up to a constant in each group
  double* residual = nullptr;  // vectors × rows: ∇A − ξ, with the weights
  double* gradient = nullptr;  // vectors × columns
};
void evaluate(const Study& study, Coefficients coef, const Evaluation& out, Runtime& runtime);

// The matrix as the caller gave it, as columns × rows.
void read_columns(const Study& study, const Indices& columns, Indices rows, double* out);

// The same for a sparse matrix's entries, column after column, with their rows in any order.
void read_non_zeros(const Study& study, const Indices& columns, std::int32_t* rows, double* values);

// The linear predictor, in RowOrder.
Doubles ordered_linear(const Study& study, const double* coef, Runtime& runtime);

// Replaces each of the `count` vectors in `values` (vectors × rows) by ∇²A times it.
void apply_curvature(const Study& study, const Curvature& curvature, double* values, Index count,
                     Runtime& runtime);

// X' times each vector, as vectors × columns. Each vector must sum to zero in every group.
void correlate(const Study& study, const double* values, Index count, double* out,
               Runtime& runtime);

// The transpose of risk_set_means(), from vectors × denominators to vectors × rows.
void share_among_at_risk(const Study& study, const double* lp, const double* events, Index count,
                         double* out, Runtime& runtime);

// The mean of each vector in each denominator of a cohort, as vectors × denominators.
void risk_set_means(const Study& study, const RiskShares& shares, const double* values, Index count,
                    double* out, Runtime& runtime);

}  // namespace klncc
