// Vectorised functions of whole arrays. exp and log work in place, and are accurate to about two
// units in the last place.
#pragma once

#include "klncc/base/lanes.hpp"

namespace klncc {

// For values up to 700. Those below -700 give zero.
void exponentiate(double* values, Index count);
// For values up to 80. Those below -80 give zero.
void exponentiate(float* values, Index count);

void convert(const float* values, Index count, double* out);
void convert(const double* values, Index count, float* out);

// For positive, normal values.
void take_logarithms(double* values, Index count);

// Σ weight · log(value) in each lane, for up to 16,000 such values in all, which it may write over.
// Without `weights`, which are by row, that is one logarithm of their product.
Lane sum_of_logarithms(RowValues values, const double* weights);

// Whether no value is infinite or NaN.
bool all_finite(const double* values, Index count);

Lane sum_of_magnitudes(RowValues values);

// An interval in each lane.
struct Range {
  Lane top, bottom;

  void include(const Range& other) {
    top = max(top, other.top), bottom = min(bottom, other.bottom);
  }
};

Range range_of(RowValues values);

}  // namespace klncc
