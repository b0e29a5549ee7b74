// Under ridge, the coefficients are a combination of the rows and of the linear terms. So a problem
// with far more columns than rows has the same solutions as a square one.
//
// Scale the penalised columns to Z, with coefficients z whose penalty is ½ ridge ‖z‖², and factor
// ZZ' = LL'. The small problem has the columns of L, with coefficients u, and the unpenalised
// columns as they are. A linear term b'z becomes c'u, with c = L⁻¹Zb, and then
//
//     z = Z'L'⁻¹(u − c/ridge) + b/ridge.
//
// ZZ' has half the digits of Z, so these are only guesses, for the solver to check and improve.
#pragma once

#include "klncc/base/cholesky.hpp"
#include "klncc/solver/problem.hpp"

namespace klncc {

class RowSpace {
 public:
  // Null unless the path is a ridge one, and long and wide enough to repay the factorisation. The
  // result refers to its arguments.
  static std::unique_ptr<RowSpace> of(const Problem& whole, const std::vector<Point>& points,
                                      Runtime& runtime);
  RowSpace(const Problem& whole, Runtime& runtime);

  const Problem& small() const { return small_; }
  // From the small problem's β at up to 16 points to the whole one's. Both are points ×
  // coefficients.
  void expand(const Point* points, int count, const double* small_coef, double* coef) const;

 private:
  const Study& study() const { return whole_.blocks[0].study; }
  Index rank() const { return length(rows_); }
  Doubles times_columns(const Doubles& values) const;
  bool factor();
  void build_small();

  const Problem& whole_;
  Runtime& runtime_;
  Indices penalised_, unpenalised_;  // coefficients
  Indices columns_;                  // of the penalised ones
  Doubles variance_;                 // for each of those, the square of β where z is 1
  std::unique_ptr<Columns> x_;
  Indices rows_;  // those that are not zero in the products
  Cholesky cholesky_;
  Problem small_;
};

}  // namespace klncc
