#include "klncc/scan/rows.hpp"

#define KLNCC_KERNELS "klncc/scan/rows.inl"
#include "klncc/simd/each_target.hpp"

namespace klncc::scanning {

MarkerSums anchor(const RowOrder& order, const double* residual, RowValues x, RowValues copy) {
  return KLNCC_DISPATCH(anchor_groups)(order, residual, x.data, copy.data);
}

MarkerSums centre_present(const RowOrder& order, const double* residual, RowValues x,
                          RowValues copy, RowValues present) {
  return KLNCC_DISPATCH(centre_groups)(order, residual, x.data, copy.data, present.data);
}

Lane standard_deviation(RowValues x) { return sqrt(KLNCC_DISPATCH(variance_of)(x.data, x.rows)); }

Lane largest_size(RowValues a) { return KLNCC_DISPATCH(largest_of)(a.data, a.rows); }

Lane total(RowValues a) { return KLNCC_DISPATCH(total_of)(a.data, a.rows); }

Lane dot(RowValues a, RowValues b) { return KLNCC_DISPATCH(dot_rows)(a.data, b.data, a.rows); }

void combine(RowValues a, const Lane& s, RowValues b, const Lane& t, RowValues out) {
  KLNCC_DISPATCH(combine_rows)(a.data, s, b.data, t, out.data, out.rows);
}

void divide_difference(RowValues a, RowValues b, const Lane& divisor) {
  KLNCC_DISPATCH(scale_difference)(a.data, b.data, 1.0 / divisor, a.rows);
}

void add_marker(const double* base, RowValues x, const Lane& t, RowValues lp, RowValues copy) {
  KLNCC_DISPATCH(add_to_rows)(base, x.data, t, lp.data, copy.data, lp.rows);
}

void multiply(RowValues a, RowValues b) { KLNCC_DISPATCH(multiply_by)(a.data, b.data, a.rows); }

void add_by_unit(const Indices& units, RowValues values, RowValues totals) {
  KLNCC_DISPATCH(add_to_units)(units.data(), values.data, totals.data, values.rows);
}

}  // namespace klncc::scanning
