// All that score tests need of complete markers, in one reading of them.
//
// Markers that are stored row by row come from memory several times faster in long stretches than
// 16 at a time. So a few rows go through a whole panel of markers, which each keep running sums.
#pragma once

#include "klncc/likelihood/likelihood.hpp"
#include "klncc/scan/rows.hpp"

namespace klncc::scanning {

constexpr Index kPanel = 64 * kLanes;

struct StreamedSums {
  MarkerSums sums;
  Lane information;  // x'∇²A x
  Lanes products;    // with each of the vectors
};

struct Streaming {
  const RowOrder& order;
  const Indices& rows;  // the markers' row for each in that order
  const Doubles& residual;
  std::vector<RunningTerm> terms;
  std::vector<Doubles> vectors;  // by row, summing to zero in each group
  bool saves = false;            // whether any term has a `with_saved`

  // For each 16 markers of the panel from `column` on. They are NaN where a value is missing.
  std::vector<StreamedSums> sum(const NumberArray& markers, Index column) const;
};

}  // namespace klncc::scanning
