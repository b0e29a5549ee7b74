// When an unpenalised fit is finished.
#pragma once

#include "klncc/solver/working_set.hpp"

namespace klncc {

// Without a penalty the size of the Newton step, not of the gradient, tells how far there is to go.
// Towards a finite optimum the gain that it promises collapses. Under separation the gain vanishes
// too, but only by a factor of about e a step, and the steps stay long.
struct NewtonStep {
  Lanes step;     // by place in the working set
  Lane gain;      // the promised fall in the objective, for each event
  Lane movement;  // how far it moves the linear predictors

  NewtonStep(const Iterate& from, Lanes to, LaneMask lanes, const WorkingSet& set,
             SmoothPart& smooth);

  bool is_long(int lane) const { return movement[lane] > kLongStep; }
  // `last_gain` is that of the step before if both had this lane's own Hessian, else infinite.
  bool stalled(int lane, double last_gain) const { return gain[lane] > kStalled * last_gain; }

  // Too early to tell separation, but time for safeguarded steps.
  bool suspicious(int lane) const { return is_long(lane) && gain[lane] < kSuspiciousGain; }
  bool negligible(int lane, double last_gain) const {
    return movement[lane] <= kLongStep &&
           gain[lane] < (stalled(lane, last_gain) ? kRoundingGain : kNegligibleGain);
  }

 private:
  static constexpr double kLongStep = 0.1;  // under separation a step is about 1
  static constexpr double kStalled = 0.1;   // under separation the ratio of gains is about 1/e
  static constexpr double kSuspiciousGain = 1e-7;  // single precision cannot see less
  // The gain is the square of the step, so this leaves ten digits.
  static constexpr double kNegligibleGain = 1e-20;
  // Rounding sets a floor on the gain when columns are nearly collinear.
  static constexpr double kRoundingGain = 1e-16;
};

}  // namespace klncc
