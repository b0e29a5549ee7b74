// The objective that the solver minimises, over θ = scale · β:
//
//     Σ_k weight_k · (−ℓ_k(β))  −  Σ_e linear_weight_e · linear_term_e·β  +  penalty(θ)
//
// Borrowing from an external model moves the response from ξ towards its pseudo-events ξ̃. The fit
// sees that only through X'(ξ̃ − ξ), so it enters here as a linear term.
#pragma once

#include "klncc/penalty/penalty.hpp"
#include "klncc/study/study.hpp"

namespace klncc {

struct Block {
  Study study;
  double weight;
  Indices column;  // the study's column that each coefficient multiplies, or −1
};

struct Problem {
  std::vector<Block> blocks;  // the target first
  Doubles scale;
  std::vector<Doubles> linear_terms;
  Penalty penalty;

  Index size() const { return length(scale); }
  // Whether the target has Firth's penalty. The objective is convex unless it has.
  bool self_penalised() const { return blocks[0].study.likelihood().unpenalised() != nullptr; }
};

// One point of a path.
struct Point {
  double lasso = 0, ridge = 0;
  Doubles linear_weights;

  bool penalised() const { return lasso > 0 || ridge > 0; }
};

enum class Status : int { kConverged, kSeparated, kNotConverged };

struct Solution {
  Status status = Status::kNotConverged;
  double kkt = 0;
  double target_loss = 0;  // −ℓ of the first block
  Indices diverging;       // under separation, the coefficients that run to infinity
  bool saturated = false;  // then it was given up, and is no part of the path
};

// Whether a β is as good as at an optimum that was found before, so that a descent may end there.
using IsKnown = std::function<bool(const Doubles& beta)>;

}  // namespace klncc
