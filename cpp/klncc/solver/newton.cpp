// A proximal Newton method on a working set, for up to 16 points at once. Each iteration:
//
// 1. Evaluates the trial points, as precisely and on as many columns as the schedule asks.
// 2. Accepts each one, or picks a shorter step (line_search.hpp).
// 3. With a penalty, closes the lanes whose KKT conditions hold on every column in double
//    precision, and corrects the working set.
// 4. Takes a new Hessian if one is due, and minimises the quadratic model plus the penalty.
// 5. Without a penalty, closes the lanes whose step is negligible or shows separation.
// 6. Proposes the next trial points.
//
// A lane is open until it is closed as converged, separated or not converged. An open lane is
// moving if its last trial was accepted, and otherwise backtracking along the same step.
//
// A batch starts fast. Its lanes share one approximate Hessian, taken at one of them and often in
// single precision, and subspace acceleration makes up the difference. If it is slow to finish, or
// shows signs of separation, it is safeguarded from then on: plain Newton in double precision, with
// the Hessian of one lane, the focus, until that lane closes and the next takes its place.
// Under Firth's penalty every step is in double precision, and secants make up the difference.

#include "klncc/solver/newton.hpp"

#include <utility>

#include "klncc/simd/vectorised.hpp"
#include "klncc/solver/damping.hpp"
#include "klncc/solver/secants.hpp"
#include "klncc/solver/separation.hpp"

namespace klncc {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr int kMostBacktracks = 20;  // then the step is given up, and the model is asked again
// A start is the answer as it stands only with this share of the target residual, or less.
constexpr double kSolvedAtStart = 1e-3;
// No subproblem is solved beyond this share of the target residual.
constexpr double kSubproblemTarget = 0.5;

// Fast iterations allowed, beyond the cost of a Hessian. A working set takes a while to settle.
constexpr int kMostFastUnpenalised = 15, kMostFastPenalised = 60, kMostFastPatient = 300;
constexpr double kLagging = 0.1;       // of the worst lane's residual
constexpr int kMostSafeguarded = 150;  // for one lane
constexpr int kCertifyEvery = 4;       // safeguarded iterations, so that a stalled lane can close
constexpr double kSafeguardedReduction = 1e-3;  // of a subproblem's residual
// A bounded objective has nearly always got below this kkt in so many iterations.
constexpr double kUnboundedKkt = 1e-2;
constexpr int kLeastBeforeLookingOut = 4;

// Relative KKT violations: the active columns are plain, or may yet change wholesale.
constexpr double kSettledViolation = 0.03, kUnsettledViolation = 0.3;
constexpr int kMostUnsettled = 4;  // iterations; after them, slow descent may be the cause
// Gradients still move, so the working set also holds the columns within a margin of their bound.
constexpr double kMarginPerViolation = 0.4, kLeastMargin = 0.02, kMostMargin = 0.05;
// Pruning repays its disruption only for more columns, and more iterations to go, than these.
constexpr Index kPrunedSize = 100;
constexpr double kPrunedIterations = 2;

class Newton {
 public:
  Newton(const Batch& batch, SolverState& state)
      : batch_(batch),
        state_(state),
        schedule_(state.schedule),
        open_(batch.lanes()),
        residual_(residuals(state.current)) {
    schedule_.begin_batch(batch.count);
    // Firth's penalty takes nearly all the time, whatever the precision of the products.
    if (state.smooth.self_penalised()) schedule_.give_up_single_precision();
  }

  std::array<Solution, kLanes> run() {
    if (!batch_.unpenalised) close_solved_lanes();
    while (open_.any()) {
      evaluate_trial();
      LaneMask moved = search_line();
      if (!batch_.unpenalised) update_working_set(moved);
      close_hopeless_lanes();
      if (open_.none()) break;
      update_curvature(moved);
      const Lanes x = newton_step(open_ & moved);
      if (batch_.unpenalised) moved &= ~judge_steps(x, open_ & moved);
      propose(x, moved);
    }
    return solutions_;
  }

 private:
  const Indices& members() const { return state_.set.coefficients(); }
  int first_open() const { return __builtin_ctzll(open_.to_ullong()); }

  Lane residuals(const Iterate& at) const {
    return vectorised([&] {
      return state_.penalty.violation(state_.set.groups(), at.theta.data(), at.gradient.data(),
                                      batch_.strength);
    });
  }

  // The most that an open lane's residual exceeds `level`, as a ratio.
  double worst(const Lane& level) const { return largest(residual_ / level * indicator(open_)); }

  Progress progress() const { return {worst(batch_.scale), worst(batch_.target)}; }

  void evaluate_trial() {
    const Index size = state_.smooth.size(), inside = length(members());
    level_ =
        schedule_.begin_iteration(progress(), inside * state_.model.passes_per_step(state_.set),
                                  batch_.unpenalised ? 0 : size - inside);
    if (safeguarded_ && schedule_.iteration() % kCertifyEvery == 0) level_ = kCertifying;
    if (batch_.guess_is_solved && schedule_.iteration() == 1) level_ = kCertifying;
    // Differences across a change of precision are noise.
    if (schedule_.at_change_of_precision(progress())) subspace_.forget();
    const bool sweeps = level_.outside && !batch_.unpenalised;
    WorkingSet& set = state_.set;
    Iterate& trial = state_.trial;
    if (level_.only_nearby && schedule_.iteration() > 1)
      set.watch(state_.current, trial, batch_.strength, open_, /*anew=*/false);
    wanted_ = sweeps ? set.neighbourhood(/*all=*/!level_.only_nearby) : members();
    Request request{open_, level_.in_double ? Precision::kDouble : Precision::kSingle};
    request.screened = sweeps && level_.in_double && state_.smooth.screens();
    request.spread = batch_.unpenalised && level_.in_double;
    state_.smooth.evaluate(trial, members(), wanted_, request);
    state_.screened |= request.screened;
    if (!sweeps || level_.only_nearby) return;
    set.watch(trial, trial, batch_.strength, open_, /*anew=*/true);
    if (!request.screened || !level_.certifies()) return;
    request.screened = false;
    if (const Indices doubtful = set.doubtful(trial, batch_.strength, open_); !doubtful.empty())
      state_.smooth.evaluate(trial, members(), doubtful, request);
  }

  // Moves to the trial point in the lanes where it is better, and returns those.
  LaneMask search_line() {
    Iterate &current = state_.current, &trial = state_.trial;
    const StepReport report(current, trial, state_.set, state_.penalty, batch_.strength);
    const Lane residual = residuals(trial);
    const Lane noise = (abs(current.loss) + abs(current.value) + state_.smooth.weighted_events()) *
                       schedule_.value_noise(level_, in_single_);
    const Lane no_worse =
        max(max(residual_, batch_.target), batch_.scale * schedule_.kkt_noise(level_, in_single_));
    const bool crowded = !batch_.unpenalised && state_.set.crowding() > 1;
    LaneMask accepted;
    for (int lane = 0; lane < batch_.count; ++lane) {
      if (!open_[lane]) continue;
      const bool unmoved = step_size_[lane] == 0;
      step_size_[lane] =
          unmoved ? 1 : report.next_step_size(lane, noise[lane], residual[lane] < no_worse[lane]);
      accepted[lane] = step_size_[lane] == 1;
      if (accepted[lane] && backtracks_[lane] == 0) {
        damping_.after_full_step(lane);
      } else if (crowded && (accepted[lane] || step_size_[lane] == 0)) {
        damping_.after_poor_step(lane, report);
      }
      backtracks_[lane] = accepted[lane] ? 0 : backtracks_[lane] + 1;
      if (backtracks_[lane] > kMostBacktracks) step_size_[lane] = 0;
    }
    current.take(trial, accepted, members(), wanted_);
    in_single_ = level_.in_double ? in_single_ & ~accepted : in_single_ | accepted;
    const Progress before = progress();
    residual_ = where(indicator(accepted), residual, residual_);
    schedule_.observe(before, progress(), level_);
    return accepted;
  }

  // At the top of a path the starting point is the answer, with its zeros exact.
  void close_solved_lanes() {
    if (state_.screened || residual_[0] > batch_.target[0]) return;
    const Lane residual =
        max(residual_, state_.set.violation_outside(state_.current, batch_.strength));
    for (int lane = 0; lane < batch_.count; ++lane) {
      if (residual[lane] > kSolvedAtStart * batch_.target[lane]) continue;
      residual_[lane] = residual[lane];
      close(lane, Status::kConverged);
    }
  }

  void update_working_set(LaneMask accepted) {
    if (level_.outside) check_all_columns(accepted);
    if (settled_ || open_.none() || relative_violation() > kSettledViolation) return;
    // Once the active columns are plain, a large set with far to go sheds the others.
    settled_ = true;
    if (length(members()) > kPrunedSize &&
        schedule_.iterations_to_go(progress()) > kPrunedIterations)
      prune(accepted);
  }

  // Closes the lanes that pass on every column, and brings in the columns that the others need.
  void check_all_columns(LaneMask accepted) {
    const Lane outside = where(indicator(accepted),
                               state_.set.violation_outside(state_.current, batch_.strength), 0.0);
    const Lane inside = std::exchange(residual_, max(residual_, outside));
    for (int lane = 0; lane < batch_.count && level_.certifies(); ++lane) {
      if (accepted[lane] && residual_[lane] <= batch_.target[lane]) close(lane, Status::kConverged);
    }
    const bool kkt_sweep = schedule_.kkt_sweep_due();
    const double violation = largest(outside / batch_.target * indicator(open_));
    if (open_.none() || (!kkt_sweep && violation <= 1)) return;
    if (kkt_sweep) prune(accepted);
    if (state_.set.admit(state_.current, batch_.strength, open_ & accepted,
                         screening_threshold())) {
      subspace_.forget();
      if (largest((outside - inside) * indicator(open_)) > 0) schedule_.note_new_columns();
    }
    if (relative_violation() > kUnsettledViolation || (open_ & ~accepted).any())
      schedule_.sweep_kkt_again();
  }

  // The residual as a share of the lasso's bound: about how far a gradient may still move.
  double relative_violation() const { return worst(max(batch_.strength.lasso, kLeastLasso)); }
  double screening_threshold() const {
    return 1 - std::clamp(kMarginPerViolation * relative_violation(), kLeastMargin, kMostMargin);
  }

  // Only while no lane is backtracking, which needs its whole step.
  void prune(LaneMask accepted) {
    if ((open_ & ~accepted).any()) return;
    if (state_.set.prune(state_.current, batch_.strength, open_, screening_threshold()))
      subspace_.forget();
  }

  // Returns the lanes that must start again.
  LaneMask judge_steps(const Lanes& x, LaneMask lanes) {
    const NewtonStep newton(state_.current, x, lanes, state_.set, state_.smooth);
    LaneMask restarted;
    for (int lane = 0; lane < batch_.count; ++lane) {
      safeguarded_ = safeguarded_ || (lanes[lane] && newton.suspicious(lane));
      if (!lanes[lane] || !level_.in_double) continue;
      const double last_gain =
          lane == focus_ ? std::exchange(last_gain_, newton.gain[lane]) : kInfinity;
      if (step_shows_separation(state_, newton, lane, last_gain)) {
        close(lane, Status::kSeparated, diverging_in_step(state_, newton, lane));
      } else if (newton.negligible(lane, last_gain) && residual_[lane] <= batch_.target[lane]) {
        restarted[lane] = !confirm_optimum(lane);
      } else if (batch_.is_known && !newton.is_long(lane) && batch_.is_known(beta(lane))) {
        close(lane, Status::kNotConverged);
      }
    }
    return restarted;
  }

  Doubles beta(int lane) const {
    Doubles coef(state_.smooth.size());
    for (Index j : members()) coef[j] = state_.current.theta[j][lane] * state_.smooth.unit(j);
    return coef;
  }

  // Fast steps can land far along a separating direction unawares, so a lane with little curvature
  // left starts again with safeguarded ones. Those get there only if columns are nearly collinear.
  bool confirm_optimum(int lane) {
    const CurvatureLeft left = curvature_left(state_, lane);
    if (left != CurvatureLeft::kEnough && !second_try_[lane]) {
      restart(lane);
      return false;
    }
    left == CurvatureLeft::kNone ? close_separated(lane) : close(lane, Status::kConverged);
    return true;
  }

  void restart(int lane) {
    for (Index j : members()) state_.current.theta[j][lane] = 0;
    safeguarded_ = second_try_[lane] = true;
    step_size_[lane] = 0;
    focus_ = -1;
  }

  bool looks_unbounded() const {
    return may_be_unbounded(batch_, state_.smooth) && progress().kkt > kUnboundedKkt;
  }

  void close_hopeless_lanes() {
    for (int lane = 0; lane < batch_.count; ++lane) {
      if (!open_[lane] || !(state_.current.value[lane] < batch_.least_value)) continue;
      give_up_after(lane - 1);
      solutions_[lane].saturated = true;
    }
    const bool suspect = looks_unbounded() && schedule_.iteration() >= kLeastBeforeLookingOut;
    const LaneMask endless = suspect ? unbounded_further_on(state_, batch_) : LaneMask();
    for (int lane = 0; lane < batch_.count; ++lane) {
      if (!open_[lane] || !(endless[lane] || unbounded(state_.current, lane, state_.smooth)))
        continue;
      close_separated(lane);
      give_up_after(lane);
    }
    if (focus_ < 0 || !open_[focus_] || !level_.certifies() ||
        schedule_.iteration() - focus_since_ < kMostSafeguarded)
      return;
    if (stall_shows_separation(state_, batch_, focus_, residual_[focus_]))
      return close_separated(focus_);
    if (!batch_.unpenalised) measure_all_columns();
    close(focus_, Status::kNotConverged);
    give_up_after(focus_);
  }

  // A lane that is given up still counts as converged if its kkt is within the caller's tolerance,
  // and its last step may have been judged on the working set alone.
  void measure_all_columns() {
    Iterate& current = state_.current;
    state_.smooth.evaluate(current, members(), state_.set.neighbourhood(/*all=*/true),
                           {open_, Precision::kDouble});
    state_.set.watch(current, current, batch_.strength, open_, /*anew=*/true);
    residual_ = max(residuals(current), state_.set.violation_outside(current, batch_.strength));
  }

  // A penalised path ends at its first failure, so the lanes after that are not needed.
  void give_up_after(int failed) {
    for (int lane = failed + 1; !batch_.unpenalised && lane < batch_.count; ++lane) {
      if (open_[lane]) close(lane, Status::kNotConverged);
    }
  }

  void close_separated(int lane) {
    close(lane, Status::kSeparated, diverging_at_point(state_, lane));
  }

  void close(int lane, Status status, Indices diverging = {}) {
    open_[lane] = false;
    solutions_[lane] = {status, residual_[lane] / batch_.scale[lane],
                        state_.current.target_loss[lane], std::move(diverging)};
  }

  // Without a penalty, a safeguarded batch can safely move only its focus.
  void update_curvature(LaneMask& moving) {
    const double cost = state_.model.refresh_cost(state_.set, width_for(batch_.count));
    const int most_fast = batch_.unpenalised                         ? kMostFastUnpenalised
                          : state_.model.repays_patience(state_.set) ? kMostFastPatient
                                                                     : kMostFastPenalised;
    safeguarded_ = safeguarded_ || schedule_.iteration() > most_fast + cost;
    if (!safeguarded_) {
      if (!schedule_.hessian_due(cost, progress(), open_.count() == 1)) return;
      state_.refresh(state_.current, middle_lagging());
      // A lane's own Hessian is better than what its last steps tell.
      if (open_.count() == 1) subspace_.forget();
      return;
    }
    schedule_.give_up_single_precision();
    if (focus_ != first_open()) {
      focus_ = first_open();
      focus_since_ = schedule_.iteration();
      last_gain_ = kInfinity;
    }
    if (moving[focus_]) state_.refresh(state_.current, focus_);
    for (int lane = focus_ + 1; batch_.unpenalised && lane < batch_.count; ++lane) {
      moving[lane] = false;
      step_size_[lane] = 0;
    }
  }

  // Of the open lanes that are furthest from done, since the others need no better Hessian.
  int middle_lagging() const {
    const Lane excess = residual_ / batch_.target;
    const LaneMask lagging = open_ & ~exceeding(kLagging * worst(batch_.target), excess);
    int lane = __builtin_ctzll(lagging.to_ullong());
    for (std::size_t passed = 0; passed < lagging.count() / 2;) passed += lagging[++lane];
    return lane;
  }

  Lanes newton_step(LaneMask lanes) {
    Linearisation at = state_.set.linearisation(state_.current);
    const Lane reduction = max(schedule_.subproblem_reduction(),
                               batch_.target * kSubproblemTarget / max(residual_, kLeastDivisor));
    const auto minimise = [&](Linearisation from) {
      const Strength strength = damping_.add_to(from, state_.set.penalty(), batch_.strength);
      return state_.model.minimise(state_.set, std::move(from), strength,
                                   safeguarded_ ? kSafeguardedReduction : reduction, lanes,
                                   finish());
    };
    if (batch_.unpenalised && state_.smooth.self_penalised())
      return secants_.step(std::move(at), lanes, minimise);
    if (!safeguarded_)
      subspace_.improve(at, state_.set.penalty(), batch_.strength, lanes, residual_);
    return minimise(std::move(at));
  }

  // Until the active columns settle, a wide problem can have more of them than the data can tell
  // apart, and solving for those directly takes as long as all the rest of a path.
  Finish finish() const {
    if (safeguarded_ || open_.count() == 1) return Finish::kDirectly;
    if (looks_unbounded()) return Finish::kEarly;
    return !settled_ && schedule_.iteration() <= kMostUnsettled ? Finish::kAsItIs
                                                                : Finish::kDirectly;
  }

  void propose(const Lanes& x, LaneMask accepted) {
    const Lanes& theta = state_.current.theta;
    const Lane fresh = indicator(accepted),
               trusted = trusted_step_size(theta, x, state_.set, state_.smooth);
    const Lane size = where(indicator(open_), where(fresh, trusted, step_size_), 0.0);
    vectorised([&] {
      for (Index i = 0; i < length(x); ++i) {
        const Index j = members()[i];
        const Lane goal = where(fresh, x[i], state_.trial.theta[j]);
        state_.trial.theta[j] = where(size, theta[j] + (goal - theta[j]) * size, theta[j]);
      }
    });
  }

  const Batch& batch_;
  SolverState& state_;
  Schedule& schedule_;
  LaneMask open_;
  LaneMask in_single_;  // the lanes whose current point was evaluated in single precision
  Lane residual_;
  Lane step_size_ =
      1;  // to try next, as a share of the last; zero to evaluate its current point again
  Lane backtracks_;
  EvaluationLevel level_;
  Indices wanted_;  // the coefficients whose gradient the last evaluation gave
  SubspaceAcceleration subspace_;
  Secants secants_;
  Damping damping_;
  bool settled_ = false;
  std::array<Solution, kLanes> solutions_;

  bool safeguarded_ = false;
  int focus_ = -1, focus_since_ = 0;  // the lane, and the iteration at which it became the focus
  double last_gain_ = kInfinity;      // of the focus
  LaneMask second_try_;               // the lanes that have started again
};

}  // namespace

std::array<Solution, kLanes> solve_batch(const Batch& batch, SolverState& state) {
  return Newton(batch, state).run();
}

}  // namespace klncc
