#include "klncc/solver/path.hpp"

#include <optional>

#include "klncc/solver/line_search.hpp"
#include "klncc/solver/newton.hpp"
#include "klncc/solver/predictor.hpp"
#include "klncc/solver/row_space.hpp"
#include "klncc/solver/separation.hpp"

namespace klncc {
namespace {

// A Hessian in single precision can only show that the columns are this far from collinear.
constexpr double kClearlyIndependent = 1e-3;
// A lone fit's coefficients get read, and two more digits cost it little.
constexpr double kLoneFitTightening = 1e-2, kTightestTolerance = 1e-12;
// A penalty weaker than the tolerance would go unnoticed, so the residual must also be under this
// share of its strength, down to that share of the gradient's scale.
constexpr double kShareOfPenalty = 1e-2, kTightestForPenalty = 1e-9;
constexpr double kAttainable = 2e-15;          // of the gradient's scale: ten roundings
constexpr double kSteppingStoneTarget = 0.05;  // of its lasso strength: enough to find its columns
constexpr double kGuessReduction = 0.1;        // a guessed gradient repays no more accuracy
constexpr double kRowSpaceTightening = 0.2;    // since the gradient's scale is larger there
constexpr double kSaturatedDeviance = 0.01;    // of the deviance at zero

// The Hessian changes faster towards weaker penalties, so it is taken just past a batch's middle.
int hessian_lane(const Batch& batch) { return batch.count * 3 / 5; }

// β at a batch's leading points. The last one stands in for any that follow.
struct Guesses {
  const double* coef = nullptr;
  Index count = 0;
};

class PathSolver {
 public:
  PathSolver(const Problem& problem, const Penalty& penalty, Index points, Runtime& runtime)
      : problem_(problem), smooth_(problem, runtime), state_(smooth_, penalty, points) {}

  // Brings in the coefficients that escape the penalty, at `beta` or at zero.
  void start(const Doubles& linear_weights, const Doubles& beta) {
    origin_ = {0, 0, linear_weights};
    predictor_.start_at(origin_);
    set_linear_weights({{origin_}});
    smooth_.evaluate_origin(state_.current);
    null_loss_ = state_.current.loss[0];
    for (Index g = 0; g < state_.penalty.groups(); ++g) {
      if (state_.penalty.lasso_weight[g] == 0) state_.set.add(g);
    }
    if (members().empty()) return;
    move_to(beta);
    if (state_.model.independence(state_.set) > kClearlyIndependent) return;
    drop_aliased();
    // A start can cause a small pivot, and zero is then safer. But under Firth's penalty the start
    // decides which optimum is reached.
    move_to(smooth_.self_penalised() ? beta : Doubles());
  }

  // Fits those coefficients alone, and returns the lasso strength that holds the rest at zero.
  double fit_null_model() {
    if (!members().empty()) {
      null_fit_ = advance({{origin_}}, 1)[0];
      smooth_.evaluate(state_.current, members(), all_of(problem_.size()), {1, Precision::kDouble});
    }
    const Penalty& penalty = state_.penalty;
    for (Index g = 0; g < penalty.groups(); ++g) {
      if (!state_.set.outside(g)) continue;
      const double needed =
          penalty.norm(g, state_.current.gradient.data())[0] / penalty.lasso_weight[g];
      origin_.lasso = std::max(origin_.lasso, needed);
    }
    predictor_.start_at(origin_);
    return origin_.lasso;
  }

  // The first `guessed` points have a guess in `coef`.
  PathResult follow(const std::vector<Point>& points, const PathOptions& options, double* coef,
                    Index guessed) {
    const double tolerance = std::max(
        options.tolerance * (points.size() == 1 ? kLoneFitTightening : 1), kTightestTolerance);
    is_known_ = options.is_known;
    if (options.stop_at_saturation) saturated_loss_ = smooth_.saturated_loss();
    PathResult result;
    for (const Stops& batch : make_batches(points, origin_.lasso, problem_, smooth_)) {
      const Index done = length(result.solutions);
      const Guesses guesses{coef + done * problem_.size(), guessed - done};
      auto solutions = advance(batch, tolerance, /*may_end=*/done > 0, guesses);
      for (int lane = 0; lane < length(batch); ++lane) {
        if (batch[lane].stepping_stone) continue;
        result.stopped = solutions[lane].saturated;
        if (result.stopped) return result;
        write(lane, coef + length(result.solutions) * problem_.size());
        Solution& solution = result.solutions.emplace_back(std::move(solutions[lane]));
        // The aim may have been tighter than what was asked for, or than Firth's gradient allows.
        if (solution.status == Status::kNotConverged && solution.kkt <= options.tolerance &&
            (points[0].penalised() || smooth_.self_penalised())) {
          solution.status = Status::kConverged;
        }
        if (!points[0].penalised()) continue;
        if (solution.status != Status::kConverged) return result;
        // Separation along unpenalised columns is the same under every penalty.
        if (null_fit_.status == Status::kSeparated)
          solution.status = null_fit_.status, solution.diverging = null_fit_.diverging;
        result.stopped = result.solutions.size() < points.size() && should_stop(options, lane);
        if (result.stopped) return result;
      }
    }
    return result;
  }

 private:
  const Indices& members() const { return state_.set.coefficients(); }

  // Stays at zero if `beta` is empty.
  void move_to(const Doubles& beta) {
    if (!beta.empty()) {
      for (Index j : members()) state_.current.theta[j] = beta[j] * problem_.scale[j];
    }
    if (!beta.empty() || smooth_.self_penalised())
      smooth_.evaluate(state_.current, members(), members(), {1, Precision::kDouble});
    state_.refresh(state_.current, 0);
  }

  void drop_aliased() {
    state_.schedule.give_up_single_precision();
    const Indices& starts = state_.penalty.group_start;
    Indices groups;
    for (Index j : aliased_ = aliased_among(members(), smooth_)) {
      groups.push_back(std::lower_bound(starts.begin(), starts.end(), j) - starts.begin());
    }
    state_.set.bar(groups);
    smooth_.evaluate_origin(state_.current);
  }

  void set_linear_weights(const Stops& stops) {
    Lanes weights(problem_.linear_terms.size());
    for (Index e = 0; e < length(weights); ++e) {
      for (int lane = 0; lane < kLanes; ++lane)
        weights[e][lane] = stop_in(stops, lane).point.linear_weights[e];
    }
    smooth_.set_linear_weights(std::move(weights));
  }

  Batch batch_for(const Stops& stops, double tolerance) const {
    Batch batch;
    batch.count = static_cast<int>(stops.size());
    batch.is_known = is_known_;
    batch.unpenalised = !stops[0].point.penalised();
    batch.scale = smooth_.gradient_scale(false);
    const Lane scale =
        problem_.blocks.size() == 1 ? batch.scale : min(batch.scale, smooth_.gradient_scale(true));
    for (int lane = 0; lane < kLanes; ++lane) {
      const auto& [point, loose] = stop_in(stops, lane);
      batch.strength.lasso[lane] = point.lasso;
      batch.strength.ridge[lane] = point.ridge;
      const double noticeable = std::max(kShareOfPenalty * (point.lasso + point.ridge),
                                         kTightestForPenalty * scale[lane]);
      const double wanted = std::min(tolerance * scale[lane], noticeable),
                   attainable = kAttainable * batch.scale[lane];
      batch.target[lane] =
          loose ? kSteppingStoneTarget * point.lasso : std::max(wanted, attainable);
    }
    return batch;
  }

  std::array<Solution, kLanes> advance(const Stops& stops, double tolerance, bool may_end = false,
                                       Guesses guesses = {}) {
    set_linear_weights(stops);
    Batch batch = batch_for(stops, tolerance);
    // No response that could be observed lets the smooth part beat a perfect fit. A linear term
    // can, and soon after that there is no optimum, which takes far longer to prove than any fit.
    if (may_end && saturated_loss_ && may_be_unbounded(batch, smooth_) &&
        !stops.back().stepping_stone)
      batch.least_value = *saturated_loss_;
    state_.model.begin_batch(batch.count);
    predictor_.predict(stops, smooth_, members(), state_.current, state_.trial);
    if (!batch.unpenalised) {
      state_.set.prune(state_.trial, batch.strength, batch.lanes(), 1.0);
      state_.set.watch(state_.current, state_.trial, batch.strength, batch.lanes(), /*anew=*/true);
      state_.set.admit(state_.trial, batch.strength, batch.lanes(), 1.0);
    }
    if (guesses.count > 0) take_guesses(guesses, batch);
    if (worth_refreshing(batch)) state_.refresh(state_.trial, hessian_lane(batch));
    if (guesses.count <= 0) correct_guess(batch);
    auto solutions = solve_batch(batch, state_);
    LaneMask converged;
    for (int lane = 0; lane < batch.count; ++lane)
      converged[lane] = solutions[lane].status == Status::kConverged;
    predictor_.remember(stops, converged);
    return solutions;
  }

  void take_guesses(Guesses guesses, Batch& batch) {
    batch.guess_is_solved = true;
    for (Index j : members()) {
      for (int lane = 0; lane < kLanes; ++lane) {
        const Index point = std::min<Index>({lane, batch.count - 1, guesses.count - 1});
        state_.trial.theta[j][lane] = guesses.coef[point * problem_.size() + j] * problem_.scale[j];
      }
    }
  }

  bool worth_refreshing(const Batch& batch) const {
    return !state_.model.ready() ||
           state_.schedule.hessian_due_for_new_batch(
               state_.model.refresh_cost(state_.set, width_for(batch.count)));
  }

  // A Newton step from the guess, with its guessed gradient, finds the columns that enter and leave
  // without a pass over the data.
  void correct_guess(const Batch& batch) {
    const Finish finish = may_be_unbounded(batch, smooth_) ? Finish::kEarly
                          : batch.count > 1                ? Finish::kAsItIs
                                                           : Finish::kDirectly;
    const Lanes x = state_.model.minimise(state_.set, state_.set.linearisation(state_.trial),
                                          batch.strength, kGuessReduction, batch.lanes(), finish);
    const Lane step_size = trusted_step_size(state_.trial.theta, x, state_.set, smooth_);
    for (Index i = 0; i < length(x); ++i) {
      Lane& theta = state_.trial.theta[members()[i]];
      theta = theta + (x[i] - theta) * step_size;
    }
  }

  bool should_stop(const PathOptions& options, int lane) const {
    if (saturated_loss_ && state_.current.loss[lane] - *saturated_loss_ <
                               kSaturatedDeviance * (null_loss_ - *saturated_loss_))
      return true;
    const auto active = [&](Index g) {
      return state_.penalty.lasso_weight[g] > 0 &&
             state_.penalty.norm(g, state_.current.theta.data())[lane] > 0;
    };
    const Indices& groups = state_.set.groups();
    return options.most_active >= 0 &&
           std::count_if(groups.begin(), groups.end(), active) > options.most_active;
  }

  void write(int lane, double* beta) const {
    std::fill_n(beta, problem_.size(), 0.0);
    // Adding zero turns −0 into 0.
    for (Index j : members()) beta[j] = state_.current.theta[j][lane] / problem_.scale[j] + 0.0;
    for (Index j : aliased_) beta[j] = std::numeric_limits<double>::quiet_NaN();
  }

  const Problem& problem_;
  SmoothPart smooth_;
  SolverState state_;
  Predictor predictor_;
  Point origin_;  // where the path begins
  double null_loss_ = 0;
  std::optional<double> saturated_loss_;  // if the path should stop near it
  IsKnown is_known_;
  Solution null_fit_;
  Indices aliased_;
};

Problem for_fitting(Problem problem) {
  for (Block& block : problem.blocks) block.study = Study(block.study.for_fitting());
  return problem;
}

PathResult solve_locally(const Problem& given, const std::vector<Point>& points,
                         const PathOptions& options, double* coef, Runtime& runtime,
                         Index guessed = 0) {
  const Problem problem = for_fitting(given);
  const bool penalised = points[0].penalised();
  const Penalty none = Penalty::none(penalised ? 0 : problem.size());
  PathSolver solver(problem, penalised ? problem.penalty : none, length(points), runtime);
  solver.start(points[0].linear_weights, options.start);
  if (penalised) solver.fit_null_model();
  return solver.follow(points, options, coef, guessed);
}

// Writes guesses for the leading points of a wide ridge path, and returns how many.
Index guess_in_row_space(const Problem& problem, const std::vector<Point>& points,
                         PathOptions options, double* coef, Runtime& runtime) {
  const auto space = RowSpace::of(problem, points, runtime);
  if (!space) return 0;
  const Index size = space->small().size();
  Doubles small_coef(length(points) * size);
  options.tolerance *= kRowSpaceTightening, options.start.clear(), options.most_active = -1;
  const auto found =
      solve_locally(space->small(), points, options, small_coef.data(), runtime).solutions;
  const auto failed = [](const Solution& each) { return each.status != Status::kConverged; };
  const Index count = std::find_if(found.begin(), found.end(), failed) - found.begin();
  std::replace_if(small_coef.begin(), small_coef.end(), [](double x) { return std::isnan(x); }, 0);
  for (Index k = 0; k < count; k += kLanes) {
    space->expand(&points[k], std::min<Index>(kLanes, count - k), &small_coef[k * size],
                  coef + k * problem.size());
  }
  return count;
}

std::vector<LocalOptimum> local_optima(const Problem& problem, const Point& point,
                                       const PathOptions& options, Runtime& runtime) {
  const auto solve_from = [&](const Problem& which, const Doubles& start, IsKnown is_known) {
    PathOptions own = options;
    own.start = start, own.is_known = std::move(is_known);
    LocalOptimum reached{Doubles(problem.size()), {}};
    reached.solution =
        solve_locally(which, {point}, own, reached.coef.data(), runtime).solutions[0];
    return reached;
  };
  return multistart(problem, point, options.start, solve_from, runtime);
}

}  // namespace

PathResult solve_path(const Problem& problem, const std::vector<Point>& points,
                      const PathOptions& options, double* coef, Runtime& runtime) {
  if (!problem.self_penalised() || points[0].penalised()) {
    const Index guessed = guess_in_row_space(problem, points, options, coef, runtime);
    return solve_locally(problem, points, options, coef, runtime, guessed);
  }
  PathResult result;
  for (const Point& point : points) {
    const LocalOptimum lowest = local_optima(problem, point, options, runtime).front();
    coef = std::copy(lowest.coef.begin(), lowest.coef.end(), coef);
    result.solutions.push_back(lowest.solution);
  }
  return result;
}

std::vector<LocalOptimum> other_optima(const Problem& problem, const Point& point, double tolerance,
                                       Runtime& runtime) {
  if (!problem.self_penalised()) return {};
  PathOptions options;
  options.tolerance = tolerance;
  const std::vector<LocalOptimum> optima = local_optima(problem, point, options, runtime);
  return {optima.begin() + 1, optima.end()};
}

double largest_lasso(const Problem& given, const Doubles& linear_weights, Runtime& runtime) {
  const Problem problem = for_fitting(given);
  PathSolver solver(problem, problem.penalty, 1, runtime);
  solver.start(linear_weights, {});
  return solver.fit_null_model();
}

}  // namespace klncc
