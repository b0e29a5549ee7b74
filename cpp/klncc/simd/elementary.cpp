#include "klncc/simd/elementary.hpp"

#define KLNCC_KERNELS "klncc/simd/elementary.inl"
#include "klncc/simd/each_target.hpp"

namespace klncc {

void exponentiate(double* values, Index count) { KLNCC_DISPATCH(exp_in_place)(values, count); }
void exponentiate(float* values, Index count) { KLNCC_DISPATCH(exp_of_floats)(values, count); }

void convert(const float* values, Index count, double* out) {
  KLNCC_DISPATCH(convert<float, double>)(values, count, out);
}
void convert(const double* values, Index count, float* out) {
  KLNCC_DISPATCH(convert<double, float>)(values, count, out);
}

void take_logarithms(double* values, Index count) { KLNCC_DISPATCH(log_in_place)(values, count); }

Lane sum_of_logarithms(RowValues values, const double* weights) {
  return with_width(values.width, [&](auto width) {
    return KLNCC_DISPATCH(sum_logs<width.value>)(values.data, values.rows, weights);
  });
}

bool all_finite(const double* values, Index count) {
  return KLNCC_DISPATCH(are_finite)(values, count);
}

Lane sum_of_magnitudes(RowValues values) {
  return with_width(values.width, [&](auto width) {
    return KLNCC_DISPATCH(add_magnitudes<width.value>)(values);
  });
}

Range range_of(RowValues values) {
  return with_width(values.width,
                    [&](auto width) { return KLNCC_DISPATCH(range_by_lane<width.value>)(values); });
}

}  // namespace klncc
