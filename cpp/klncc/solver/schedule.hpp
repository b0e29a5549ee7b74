// How much work each Newton iteration does: which precision and which columns its evaluation needs,
// and when the Hessian is due. The rules decide how long a fit takes, and never what counts as an
// answer. Their constants were set by counting multiply-adds over many shapes of problem.
#pragma once

#include "klncc/solver/smooth_part.hpp"

namespace klncc {

// How much an evaluation establishes.
struct EvaluationLevel {
  bool in_double = false;
  bool outside = false;      // it looks outside the working set too
  bool only_nearby = false;  // but only at the columns that are near their bound

  bool certifies() const { return in_double && outside && !only_nearby; }
};
constexpr EvaluationLevel kCertifying{true, true};

// The worst of the lanes that are still open.
struct Progress {
  double kkt;
  double excess;  // the residual over its target
};

class Schedule {
 public:
  // `entries` is the number of values in the problem's matrices, and `rows` that of their dense
  // rows. The path has so many `points`.
  Schedule(double entries, Index rows, Index points);

  void begin_batch(int lanes);
  int iteration() const { return iteration_; }

  // `outside` is the number of coefficients that a certifying evaluation adds; none is needed
  // without a penalty. `inside` is the rest of an iteration's work, in the same units.
  EvaluationLevel begin_iteration(Progress now, Index inside, Index outside);
  void observe(Progress before, Progress after, EvaluationLevel level);

  // A KKT sweep checks the optimality conditions outside the working set, in order to correct it.
  bool kkt_sweep_due() const { return iteration_ == next_kkt_sweep_; }
  void sweep_kkt_again();
  void note_new_columns() { columns_came_ = iteration_; }

  // `cost` is that of a new Hessian, in iterations.
  bool hessian_due(double cost, Progress now, bool one_lane_left) const;
  bool hessian_due_for_new_batch(double cost) const;
  void note_new_hessian() { refreshed_ = iteration_, refreshed_kkt_ = kkt_, wasted_ = 0; }

  double iterations_to_go(Progress now) const { return std::log(now.excess) / -std::log(rate_); }
  // The share of its first residual at which a subproblem is solved well enough.
  double subproblem_reduction() const;

  void give_up_single_precision() { double_only_ = true; }
  Precision hessian_precision() const {
    return double_only_ ? Precision::kDouble : Precision::kSingle;
  }

  // The uncertainty of a comparison between a new evaluation and the current one, which had single
  // precision in some lanes: in the value, relative, and in kkt.
  Lane value_noise(EvaluationLevel level, LaneMask in_single) const;
  Lane kkt_noise(EvaluationLevel level, LaneMask in_single) const;
  bool at_change_of_precision(Progress now) const;

 private:
  // These last from one batch to the next.
  bool double_only_;
  double single_floor_;  // the kkt below which single precision is too noisy to make progress
  double rate_;          // by which an iteration has lately cut the residual
  int wasted_ = 0;       // iterations that a newer Hessian would have saved

  // The current iteration, and those at which things happen.
  int lanes_ = 1, iteration_ = 0, refreshed_ = 0, last_single_ = 0, columns_came_ = 0,
      next_kkt_sweep_ = 1;
  double kkt_ = 1, refreshed_kkt_ = 1;
};

}  // namespace klncc
