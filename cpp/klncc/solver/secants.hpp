#pragma once

#include <deque>

#include "klncc/solver/subspace.hpp"

namespace klncc {

// Makes up for a Hessian that lacks a term, as the information lacks the curvature of Firth's
// penalty. Near separation that term rivals the rest in many directions, which is more than a plane
// can learn. This is the limited-memory BFGS method, with the model's Hessian as its first guess.
class Secants {
 public:
  // Learns from the move to `at` in `lanes`, and returns the point that the next step leads to.
  // `newton_step` does the same with the model's Hessian alone.
  Lanes step(Linearisation at, LaneMask lanes,
             const std::function<Lanes(Linearisation)>& newton_step);

 private:
  struct Move {
    Lanes theta, gradient;   // the change in each
    Lane inverse_curvature;  // or zero in a lane where the move has nothing to teach
  };

  void learn(const Linearisation& at, LaneMask lanes);

  Linearisation last_;
  std::deque<Move> moves_;  // the latest first
};

}  // namespace klncc
