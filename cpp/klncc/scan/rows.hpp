// The scan's own passes over rows × 16 lanes.
#pragma once

#include "klncc/matrix/matrix.hpp"

namespace klncc::scanning {

// Owns rows × 16 lanes, which start uninitialised.
class LaneRows {
 public:
  explicit LaneRows(Index rows) : storage_(rows * kLanes), rows_(rows) {}
  operator RowValues() const { return {data(), rows_, kLanes}; }
  double* data() const { return storage_.data(); }

 private:
  Buffer<double> storage_;
  Index rows_;
};

// Sums over the rows of centred markers x.
struct MarkerSums {
  Lane gradient;  // of x · residual
  Lane squares;
  Lane largest;  // absolute value, which need be known only where the squares are zero

  bool complete() const { return exceeding(squares, -1.0).all(); }
};

// Subtracts each group's first row from the group, which makes a matched-on marker exactly zero.
// It writes the result to `x` and to `copy`. The sums are NaN in a lane with a missing value.
MarkerSums anchor(const RowOrder& order, const double* residual, RowValues x, RowValues copy);

// The same for markers with missing values. It subtracts each group's mean, puts zero for what is
// missing, and writes 1 or 0 in `present`.
MarkerSums centre_present(const RowOrder& order, const double* residual, RowValues x,
                          RowValues copy, RowValues present);

// The standard deviation of the values that are not missing.
Lane standard_deviation(RowValues x);

Lane largest_size(RowValues a);
Lane total(RowValues a);
Lane dot(RowValues a, RowValues b);

// out = a · s + b · t. It may be one of the two.
void combine(RowValues a, const Lane& s, RowValues b, const Lane& t, RowValues out);

// a = (a − b) / divisor.
void divide_difference(RowValues a, RowValues b, const Lane& divisor);

// lp += base + x · t, with one value of `base` for each row. It is written to `copy` too.
void add_marker(const double* base, RowValues x, const Lane& t, RowValues lp, RowValues copy);

// a *= b.
void multiply(RowValues a, RowValues b);

// Adds each row of `values` to its unit's row of `totals`.
void add_by_unit(const Indices& units, RowValues values, RowValues totals);

}  // namespace klncc::scanning
