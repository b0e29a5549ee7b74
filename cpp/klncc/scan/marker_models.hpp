// Sixteen models, each the null model and one marker, as functions of their coefficients θ.
//
// θ has an entry for each of the null model's directions, and a last one for the marker. The marker
// is first adjusted for those directions and scaled, so at θ = 0, which is the null fit, the
// information is the identity. With missing values it is only near a multiple of it.
#pragma once

#include <optional>

#include "klncc/scan/scan.hpp"
#include "klncc/scan/streaming.hpp"

namespace klncc::scanning {

struct Point {
  Lanes theta, gradient;
  Lane loss;
};

// What one pass over 16 markers tells, in their own units.
struct FirstPass {
  Lane gradient, information;  // at the null fit, adjusted for its columns; for complete data
  Lane rows;
  LaneMask constant, usable;  // a marker that is neither is for the solver
};

class MarkerModels {
 public:
  MarkerModels(const ScanModel& model, const Index* rows, Runtime& runtime);

  // The standard deviations of the 16 markers from `column` on.
  Lane spread(const NumberArray& markers, Index column);
  // Null if the likelihood has no running terms, or the directions are too many to hold by row.
  std::optional<Streaming> streaming();
  FirstPass first_pass(const StreamedSums& streamed) const;

  // Takes up the 16 markers from `column` on.
  FirstPass read(const NumberArray& markers, Index column);
  bool complete() const { return complete_; }
  bool robust() const { return !units_.empty(); }
  double mean_weight() const { return model_.mean_weight; }

  // Readies the markers for all that follows, and returns the point θ = 0. A marker's coefficient
  // is scale() times its entry of θ.
  Point start(const FirstPass& pass);
  const Lane& scale() const { return scale_; }

  Point evaluate(Lanes theta);

  // These four are at the point that was last evaluated.
  // The lanes in which no row's linear predictor is far from the null fit's.
  LaneMask near_null_fit() const;
  // Those in which nothing is gained by going further along the null fit's ray of separation.
  LaneMask flat_along_ray();
  Lanes times_information(const Lanes& direction);
  // The sum over the units of their squared scores in a direction. It is NaN with too few units.
  Lane robust_variance(const Lanes& direction);

 private:
  Index size() const { return length(model_.directions) + 1; }
  void fill(const NumberArray& markers, Index column);
  Lanes correlate(RowValues values);
  void multiply(const Lanes& theta, RowValues out);
  void change_in_residuals(const Lanes& direction);

  const ScanModel& model_;
  const Study& study_;
  Runtime& runtime_;
  Indices rows_, units_;  // in RowOrder
  const Indices all_columns_;
  const std::unique_ptr<Columns> columns_;

  Doubles null_lp_, null_residual_, null_gradient_;
  double null_loss_;
  std::unique_ptr<Curvature> null_curvature_;

  LaneRows x_, present_, lp_, residual_, moved_, change_;
  bool complete_ = true;
  Lanes slopes_;  // of the markers on the directions
  Lane scale_;
  Evaluator likelihood_;
};

}  // namespace klncc::scanning
