// Coordinate descent on a sparse matrix's non-zeros, for a working set whose Gram matrix would cost
// more to build and to read than the data do.
//
// A coordinate's move can update only the rows that it touches, so a sweep needs a diagonal Hessian
// in the rows. It takes a diagonal W ≥ ∇²A, and centres the columns by their W-weighted means,
// which keeps it an upper bound. Each sweep starts from the true model's gradient, so the sweeps
// converge to the true model's minimum. That start is the true model's lowest point in the plane of
// the last two moves, much as in the conjugate gradient method.
#pragma once

#include "klncc/solver/subproblem.hpp"

namespace klncc {

// Columns of √W X on the θ scale, and what a move needs to know of each.
struct WeightedColumns {
  // Its rows are the matrix's own. Its values are padded with zeros, whose rows are any.
  struct Column {
    const std::uint32_t* row = nullptr;
    const float* value = nullptr;
    Index count = 0;
    float curvature = 0, mean = 0, sum = 0;  // `sum` is of √W times the entries
  };

  std::vector<float> root, inverse_root;  // √W, and 1/√W padded with zeros
  double total = 0;                       // of W
  Buffer<float> values;
  Index used = 0;
  std::vector<Column> columns;  // by coefficient, filled in on first use
};

class SparseDescent {
 public:
  explicit SparseDescent(SmoothPart& smooth) : smooth_(smooth) {}

  // Call this when the curvature has changed.
  void forget() { x_.columns.clear(); }

  int last_sweeps() const { return last_sweeps_; }

  static constexpr int kMostSweeps = 200;
  enum class Result { kSolved, kOutOfSweeps, kNoBound };
  // Improves `x`, which starts at θ, unless the likelihood has no diagonal bound. It needs a lone
  // sparse study, and a penalty without groups.
  Result minimise(const Curvature& curvature, const Indices& members, const Subproblem& subproblem,
                  Lanes& x);

 private:
  bool weigh_rows(const Curvature& curvature);
  void weigh_column(Index j);

  SmoothPart& smooth_;
  WeightedColumns x_;
  int last_sweeps_ = 0;
};

}  // namespace klncc
