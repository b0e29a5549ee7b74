#include "klncc/scan/scan.hpp"

#include "klncc/scan/quasi_newton.hpp"

namespace klncc {
namespace {

using namespace scanning;

// How near the optimum a fit stops, in standard errors. The error of a log-likelihood, or of a
// variance from conjugate gradients, is the square of that, so those can stop sooner. Missing
// values can leave little information in some direction, which magnifies it.
constexpr double kFine = 2e-7, kForLikelihood = 3e-6, kForVariance = 2e-5,
                 kForVarianceIfMissing = 3e-6;
// With few rows or clusters, a variance moves many times faster than the estimate.
constexpr double kFiner = 2e-8, kFewRows = 50;
constexpr double kLeastSandwich = 1e-3;  // of the model's variance

struct Tests {
  Lane estimate, variance, statistic;
  LaneMask done;
};

Tests from_one_pass(const FirstPass& pass) {
  const Lane estimate = pass.gradient / pass.information * -1.0;
  return {estimate, 1.0 / pass.information, estimate * pass.gradient * -1.0, pass.usable};
}

Tests from_fits(MarkerModels& models, const FirstPass& pass, ScanTest test) {
  LaneMask done = pass.usable;
  Point point = models.start(pass);
  const bool score = test == ScanTest::kScore, ratio = test == ScanTest::kLikelihoodRatio;
  // Missing values give each marker a null fit of its own.
  if (score || (ratio && !models.complete())) {
    minimise(models, point, true, score ? kFine : kForLikelihood, done);
    // Far from the shared null fit, its information no longer tells how near the optimum is.
    done &= models.near_null_fit();
  }
  const Lane null_loss = point.loss;
  const bool few_units = models.robust() || largest(pass.rows) < kFewRows;
  if (!score) minimise(models, point, false, few_units ? kFiner : kFine, done);
  // A long move can bring back the rows that separation had taken out of the likelihood.
  if (!score) done &= models.flat_along_ray();

  const double tolerance = models.robust()     ? kFiner
                           : models.complete() ? kForVariance
                                               : kForVarianceIfMissing;
  const Lanes column = inverse_column(models, length(point.theta), tolerance, done);
  // One more Newton step is free. From the null fit, it is the score test's estimate.
  const Lane estimate = point.theta.back() - inner(column, point.gradient);
  const Lane variance = models.robust() ? models.robust_variance(column) : column.back();
  // A sandwich that all but vanishes has too few digits left, and may be truly zero.
  done &= exceeding(
      variance, models.robust() ? column.back() * (kLeastSandwich * models.mean_weight()) : 0.0);
  const Lane statistic =
      ratio ? max((null_loss - point.loss) * 2.0, 0.0) : estimate * estimate / variance;
  const Lane& scale = models.scale();
  return {estimate * scale, variance * scale * scale, statistic, done};
}

}  // namespace

ScanResults scan(const ScanModel& model, const NumberArray& markers, const Index* rows,
                 const ScanOptions& options, Runtime& runtime) {
  const Index count = markers.columns;
  const Doubles unknown(count, std::nan(""));
  ScanResults out{unknown, unknown, unknown, unknown, Indices(count), Indices(count)};
  MarkerModels models(model, rows, runtime);
  const bool one_pass = options.test == ScanTest::kScore && !models.robust();
  const std::optional<Streaming> streaming = one_pass ? models.streaming() : std::nullopt;
  std::vector<StreamedSums> panel;
  for (Index first = 0; first < count; first += kLanes) {
    if (streaming && first % kPanel == 0) panel = streaming->sum(markers, first);
    const Index strip = first % kPanel / kLanes;
    const bool streamed = streaming && panel[strip].sums.complete();
    const Lane spread = options.spread ? models.spread(markers, first) : Lane();
    const FirstPass pass = streamed ? models.first_pass(panel[strip]) : models.read(markers, first);
    const Tests tests = streamed || (one_pass && models.complete()) || pass.usable.none()
                            ? from_one_pass(pass)
                            : from_fits(models, pass, options.test);
    for (int lane = 0; lane < std::min<Index>(kLanes, count - first); ++lane) {
      const Index j = first + lane;
      out.rows[j] = static_cast<Index>(pass.rows[lane]), out.spread[j] = spread[lane];
      out.status[j] = static_cast<Index>(tests.done[lane]      ? ScanStatus::kDone
                                         : pass.constant[lane] ? ScanStatus::kConstant
                                                               : ScanStatus::kLeftForSolver);
      if (!tests.done[lane]) continue;
      out.estimate[j] = tests.estimate[lane], out.variance[j] = tests.variance[lane];
      out.statistic[j] = tests.statistic[lane];
    }
    runtime.poll();
  }
  return out;
}

}  // namespace klncc
