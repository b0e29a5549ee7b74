#pragma once

#include "klncc/penalty/penalty.hpp"

namespace klncc {

// A point and the smooth part's gradient there, by place in the working set.
struct Linearisation {
  Lanes theta, gradient;
};

// Makes up for a Hessian that was taken somewhere else. The last two steps reveal the true
// curvature in their plane, so each new step starts from the best point of that plane. Once the
// active set has settled, this is the preconditioned conjugate gradient method.
class SubspaceAcceleration {
 public:
  // Moves `at` in `lanes`. Other lanes forget their history.
  void improve(Linearisation& at, const Penalty& penalty, const Strength& strength, LaneMask lanes,
               const Lane& residual);

  void forget() { known_ = 0; }

 private:
  Linearisation start_;  // of the last step; becomes the last step itself while in use
  Linearisation move_;   // from the start before that one
  Lane known_;           // how many of those two each lane has
  Lane first_residual_;  // when its history began
};

}  // namespace klncc
