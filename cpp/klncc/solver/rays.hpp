// The directions in which Firth's objective may have another optimum.
//
// A row's contrast is its linear predictor less the mean of the others in its set or stratum. With
// x the same difference of the covariates, the contrast has variance q = x'H⁻¹x. Firth's penalty
// can outweigh the likelihood's curvature only through rows whose q is large: for matched pairs,
// the objective is convex wherever every q is under 2.
#pragma once

#include "klncc/solver/information.hpp"

namespace klncc {

// The line along which one row's contrast changes at the least cost in likelihood.
struct Ray {
  Doubles covariates;  // x
  Doubles direction;   // H⁻¹x / q, which raises the contrast by one
  double contrast, variance;
  // Whether its q stands out. With many columns for few events, all rows have a large one.
  bool outlier;
};

// The rays at `lp` of the rows with the largest q, in that order, over the listed columns. Most
// studies have none.
std::vector<Ray> find_rays(const Study& study, const Doubles& lp, const Indices& columns,
                           Runtime& runtime);

}  // namespace klncc
