#include "klncc/solver/schedule.hpp"

namespace klncc {
namespace {

// The rate at which the residual falls.
constexpr double kFirstRate = 0.2;  // assumed until one is seen
// One lucky step must not promise too much, and a rate of 1 would promise no end.
constexpr double kFastestRate = 1e-3, kSlowestRate = 0.99;
// A subproblem need not be solved much better than its model describes the objective, which the
// rate measures. But every step must make headway.
constexpr double kReductionPerRate = 1, kLoosestReduction = 0.3;

// Single precision.
constexpr double kLeastEntriesForSingle = 8'000;  // fewer don't repay the conversion
constexpr double kLeastColumnsForSingle = 5;      // with fewer, a step has little work to halve
constexpr double kFirstSingleFloor = 5e-7;        // a few roundings of a float
// Progress slower than this at a kkt under that is noise, and the floor is raised above it.
constexpr double kStalledRate = 0.7, kHighestStall = 2e-5, kFloorMargin = 2;
constexpr double kNearFloor = 10;  // times the floor, where noise shows in a difference
constexpr double kSingleValueNoise = 1e-6, kDoubleValueNoise = 1e-12;  // relative, of a long sum
// Times the floor. A residual in single precision can be small by luck, and none in double
// precision would then match it.
constexpr double kKktNoise = 2, kKktNoiseAcrossPrecisions = 20;

// Looking outside the working set.
constexpr Index kLikelihoodColumns = 50;  // the likelihood costs as much as this many columns
constexpr Index kCheapOutside = 2;        // columns outside for each inside, beyond those
// These multiply the rate in predicting whether the next evaluation ends the batch. A cheap one is
// tried early. A dear one waits until it is sure, and the longer the dearer it is.
constexpr double kCheapCaution = 0.4, kDearCaution = 1.5, kCautionPerCost = 0.05;
constexpr int kKktSweepGap = 2;  // iterations for new columns to settle

// The Hessian.
constexpr int kFreshIterations = 2;  // that a batch takes even with a new one
constexpr int kWastePerCost = 2;     // a new one saves about half of the wasted iterations
// A lane's own Hessian finishes it in about three iterations. Many lanes gain far less from one.
constexpr int kIterationsWithOwn = 3, kIterationsWithShared = 14;
constexpr int kLeastSharedAge = 3;  // iterations, beyond its cost, before a shared one is judged
constexpr int kDearHessian = 3;     // one that costs more iterations serves at least two
// A lone lane's is off by about this multiple of the kkt at which it was taken. If steps gain less
// than that allows, their subproblems hold them back, and a new one would not help.
constexpr double kErrorPerKkt = 5;

}  // namespace

Schedule::Schedule(double entries, Index rows, Index points)
    : double_only_(entries * std::min<Index>(points, kLanes) <
                   kLeastEntriesForSingle + kLeastColumnsForSingle * rows),
      single_floor_(kFirstSingleFloor),
      rate_(kFirstRate) {}

void Schedule::begin_batch(int lanes) {
  lanes_ = lanes;
  iteration_ = refreshed_ = last_single_ = columns_came_ = 0;
  next_kkt_sweep_ = 1, refreshed_kkt_ = kkt_ = 1;
}

// A pass over every column of a wide matrix is dear. One is made early, to correct the working set,
// and then only when it should end the batch.
EvaluationLevel Schedule::begin_iteration(Progress now, Index inside, Index outside) {
  wasted_ += ++iteration_ > refreshed_ + kFreshIterations;
  const bool cheap = outside <= kCheapOutside * inside + kLikelihoodColumns;
  const double caution =
      cheap ? kCheapCaution
            : kDearCaution + kCautionPerCost * outside / (inside + kLikelihoodColumns);
  const double expected_fall = iteration_ == 1 ? 1 : std::min(rate_ * caution, 1.0);
  if (now.excess * expected_fall <= 1) return kCertifying;
  const bool in_double = double_only_ || now.kkt * expected_fall < single_floor_;
  if (cheap && in_double && (double_only_ || outside == 0)) return kCertifying;
  const bool kkt_sweep = kkt_sweep_due() && outside > 0, only_nearby = kkt_sweep && !cheap;
  const EvaluationLevel level{in_double || only_nearby, kkt_sweep, only_nearby};
  if (!level.in_double) last_single_ = iteration_;
  return level;
}

void Schedule::observe(Progress before, Progress after, EvaluationLevel level) {
  kkt_ = after.kkt;
  const bool telling = iteration_ > columns_came_ + 1 && before.excess > 1 &&
                       after.kkt > (level.in_double ? 0 : single_floor_);
  if (!telling || (level.in_double && at_change_of_precision(before))) return;
  const double rate = std::clamp(after.excess / before.excess, kFastestRate, kSlowestRate);
  if (!level.in_double && rate > kStalledRate && after.kkt < kHighestStall)
    single_floor_ = kFloorMargin * after.kkt;
  // Accelerated steps gain unevenly, so their rate is smoothed.
  rate_ = iteration_ <= refreshed_ + 1 || lanes_ == 1 ? rate : std::sqrt(rate * rate_);
}

void Schedule::sweep_kkt_again() { next_kkt_sweep_ = iteration_ + kKktSweepGap; }

double Schedule::subproblem_reduction() const {
  return std::min(kReductionPerRate * rate_, kLoosestReduction);
}

Lane Schedule::value_noise(EvaluationLevel level, LaneMask in_single) const {
  if (!double_only_ || !level.in_double) return kSingleValueNoise;
  return where(indicator(in_single), kSingleValueNoise, kDoubleValueNoise);
}

Lane Schedule::kkt_noise(EvaluationLevel level, LaneMask in_single) const {
  if (!level.in_double) return kKktNoise * single_floor_;
  return indicator(in_single) * (kKktNoiseAcrossPrecisions * single_floor_);
}

bool Schedule::at_change_of_precision(Progress now) const {
  return last_single_ == iteration_ - 1 && now.kkt < kNearFloor * single_floor_;
}

bool Schedule::hessian_due(double cost, Progress now, bool one_lane_left) const {
  if (cost < 1 && (lanes_ == 1 || iteration_ == 1)) return true;
  const int age = iteration_ - refreshed_;
  if (lanes_ == 1 && rate_ < kLoosestReduction && kErrorPerKkt * refreshed_kkt_ < rate_)
    return false;
  if (one_lane_left)
    return age > (cost > kDearHessian ? 1 : 0) && iterations_to_go(now) > cost + kIterationsWithOwn;
  return age >= cost + kLeastSharedAge && iterations_to_go(now) > cost + kIterationsWithShared;
}

bool Schedule::hessian_due_for_new_batch(double cost) const {
  return wasted_ > kWastePerCost * cost;
}

}  // namespace klncc
