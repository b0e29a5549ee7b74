#pragma once

#include "klncc/base/lanes.hpp"
#include "klncc/base/runtime.hpp"

namespace klncc {

// How large the entries of a Gram matrix are, and so their rounding errors.
struct Magnitudes {
  Doubles typical;  // of the diagonal
  // A combination v of the columns has errors as if its own diagonal were this times Σ v² typical.
  double combined;
};

// The factor L of a symmetric matrix L L', through the host's LAPACK.
class Cholesky {
 public:
  explicit Cholesky(const Lapack& lapack) : lapack_(lapack) {}

  // Returns column-major storage, of which the caller fills the lower triangle before factor().
  double* prepare(Index size) { return matrix_.reserve((size_ = size) * size); }
  // False if the matrix is not positive definite.
  bool factor();

  double entry(Index i, Index j) const { return matrix_.data()[j * size_ + i]; }  // for i ≥ j
  double pivot(Index j) const { return entry(j, j); }
  // The smallest share of a column's magnitude that the earlier columns leave unexplained.
  double independence(const Magnitudes& sizes) const;
  void solve_lower(double* vector) const { solve_triangular('N', vector); }
  void solve_upper(double* vector) const { solve_triangular('T', vector); }
  void solve(double* vector) const {
    solve_lower(vector);
    solve_upper(vector);
  }
  void solve(Lanes& vectors) const;

 private:
  void solve_triangular(char transpose, double* vector) const;

  Lapack lapack_;
  Buffer<double> matrix_;
  Index size_ = 0;
};

// The columns of a positive semi-definite matrix for which that share is under 1e-12. Keeping the
// earlier of two copies is R's rule, which LAPACK's pivoting would not follow.
Indices dependent_columns(Doubles matrix, const Magnitudes& sizes, Runtime& runtime);

}  // namespace klncc
