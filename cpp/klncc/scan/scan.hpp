// Adds each of many markers in turn to a fitted model, and tests it.
//
// Sixteen markers are fitted together, one in each lane. All start from the null fit, in
// coordinates where its information is the identity, so a few quasi-Newton steps reach the optimum
// and a few steps of conjugate gradients give the marker's variance there. A score test on complete
// data needs neither. A marker for which that is slow or inexact is left for the solver.
#pragma once

#include "klncc/matrix/number_array.hpp"
#include "klncc/study/study.hpp"

namespace klncc {

enum class ScanTest { kLikelihoodRatio, kWald, kScore };
enum class ScanStatus { kDone, kConstant, kLeftForSolver };

struct ScanModel {
  const Study& study;
  const double* coef;  // of the null fit
  // Directions × columns. They span what the null fit can estimate, and their information is the
  // identity.
  std::vector<Doubles> directions;
  Doubles ray;         // under separation, the part of `coef` that runs to infinity; or empty
  Indices units;       // for robust errors, each of the caller's rows' independent unit; or empty
  double mean_weight;  // of the events. The log-likelihood is in these units.
};

struct ScanOptions {
  ScanTest test;
  bool spread;  // whether standard deviations are wanted
};

// Each has an entry for each marker. The first three are NaN unless the status is kDone. For the
// score test, the estimate is one Newton step from zero.
struct ScanResults {
  Doubles estimate, variance, statistic;
  Doubles spread;  // the standard deviation, if it was wanted
  Indices rows, status;
};

// `rows` has the markers' row for each of the study's rows. NaN is a missing value.
ScanResults scan(const ScanModel& model, const NumberArray& markers, const Index* rows,
                 const ScanOptions& options, Runtime& runtime);

}  // namespace klncc
