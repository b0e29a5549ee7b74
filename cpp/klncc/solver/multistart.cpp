// Firth's penalty, −½ log det H, is not convex. An outlying row holds much of the information while
// its contrast (rays.hpp) is near zero, and none once it is fitted well. Each state can have its
// own optimum, so k outliers can make 2^k. The search is:
//
// 1. Descend from the caller's start, or from zero, where every row holds information.
// 2. Find the rays at that optimum. If there are none, it is the answer.
// 3. Descend from zero too. If a row is an outlier, also descend from the ordinary estimate, which
//    the penalty has not held back.
// 4. Scan each ray both ways, and descend from every dip. Also descend from the furthest plausible
//    point, unless the objective rose as a parabola would: a curved valley shows no dip on a line.
// 5. Go back to 2 with each new optimum that is nearly as low as the lowest.

#include "klncc/solver/multistart.hpp"

#include <utility>

#include "klncc/solver/rays.hpp"

namespace klncc {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
// A point is plausible within this of the lowest value. A 99.9% profile interval reaches 5.4.
constexpr double kMargin = 6;
// The ordinary estimate has the better likelihood, so a poor value is less against it.
constexpr double kOrdinaryMargin = 3 * kMargin;
// Under separation it lies where H is singular, and is drawn in by halves.
constexpr int kMostHalvings = 8;
constexpr int kMostOptimaExplored = 16;
// Where the penalty's curvature nearly cancels the likelihood's, Newton's method is slow.
constexpr int kMostResumptions = 8;
// Two optima are one if no coefficient's difference moves a linear predictor by this much.
constexpr double kSamePlace = 0.1;
// The objective is unlike a parabola where it has risen by less than this share of one.
constexpr double kHeavyTail = 0.5;
// A fall of the convex part that is too small to lead anywhere.
constexpr double kNegligibleFall = 1e-6;
// A scan ends by then even if the objective has not risen.
constexpr double kLargestContrast = 1e12;

// The first of ..., −4, −2, 0, 2, 4, ... that is at least one past `contrast`. A row's share of the
// information changes within a few units of zero, and other rows' further out.
double next_on_grid(double contrast) {
  const double least = contrast + 1;
  if (least > 0) return std::max(2.0, std::exp2(std::ceil(std::log2(least))));
  return least > -2 ? 0 : -std::exp2(std::floor(std::log2(-least)));
}

Problem without_own_penalty(Problem problem) {
  Study& study = problem.blocks[0].study;
  study = study.with_likelihood(study.likelihood().unpenalised());
  return problem;
}

// An aliased coefficient is NaN, and counts as zero.
Doubles without_nan(Doubles coef) {
  std::replace_if(coef.begin(), coef.end(), [](double x) { return std::isnan(x); }, 0.0);
  return coef;
}

class Multistart {
 public:
  Multistart(const Problem& problem, const Point& point, const LocalSolver& solve_from,
             Runtime& runtime)
      : problem_(problem),
        target_(problem.blocks[0]),
        convex_problem_(without_own_penalty(problem)),
        convex_(convex_problem_, runtime),
        solve_from_(solve_from),
        runtime_(runtime) {
    convex_.set_linear_weights(Lanes(point.linear_weights.begin(), point.linear_weights.end()));
  }

  std::vector<LocalOptimum> run(const Doubles& start) {
    descend_from(start);
    if (!start.empty() && found_[0].solution.status != Status::kConverged) descend_from({});
    for (Index j = 0; j < problem_.size(); ++j) {
      if (target_.column[j] < 0 || std::isnan(found_[0].coef[j])) continue;
      free_.push_back(j), columns_.push_back(target_.column[j]);
    }
    const auto lower = [](const auto& a, const auto& b) { return a.value < b.value; };
    // The first `explored` optima have been explored, and the lowest of the rest is next.
    for (Index explored = 0; explored < std::min<Index>(length(found_), kMostOptimaExplored);
         ++explored) {
      const auto next = found_.begin() + explored;
      std::iter_swap(next, std::min_element(next, found_.end(), lower));
      if (!plausible(next->value)) break;
      explore(without_nan(next->coef), next->value);
    }
    std::stable_sort(found_.begin(), found_.end(), lower);
    LocalOptimum& best = found_[0];
    for (int count = 0; count < kMostResumptions && best.solution.status != Status::kConverged;
         ++count)
      best = descend(without_nan(best.coef));
    return std::move(found_);
  }

 private:
  bool plausible(double value) const { return value < lowest_ + kMargin; }

  void explore(const Doubles& coef, double value) {
    const std::vector<Ray> rays =
        find_rays(convex_problem_.blocks[0].study, linear_predictor(coef), columns_, runtime_);
    if (rays.empty()) return;
    if (!tried_zero_) descend_from({});
    if (rays[0].outlier && !std::exchange(tried_ordinary_, true)) descend_from_ordinary(coef);
    for (const Ray& ray : rays) {
      for (int sign : {-1, 1}) {
        for (double move : scan(coef, value, ray, sign)) descend_from(along(coef, ray, move));
      }
    }
  }

  void descend_from_ordinary(const Doubles& optimum) {
    Doubles coef = without_nan(solve_from_(convex_problem_, {}, nullptr).coef);
    for (int count = 0; count < kMostHalvings; ++count) {
      if (convex_part(coef) + penalty(coef) < lowest_ + kOrdinaryMargin) return descend_from(coef);
      for (Index j = 0; j < length(coef); ++j) coef[j] = (coef[j] + optimum[j]) / 2;
    }
  }

  // Returns the moves of the contrast that are worth a descent.
  Doubles scan(const Doubles& optimum, double optimal_value, const Ray& ray, int sign) {
    // About the most that the row can take off the penalty, by coming to hold information.
    const double most_gain = std::log1p(ray.variance) / 2;
    double last_convex = convex_part(optimum), last_value = optimal_value, furthest = 0;
    Doubles dips;
    bool falling = false;
    for (double at = next_on_grid(sign * ray.contrast); std::abs(at) < kLargestContrast;
         at = next_on_grid(at)) {
      const double move = sign * at - ray.contrast;
      const Doubles coef = along(optimum, ray, move);
      // The convex part is cheap, and once it rises it goes on rising.
      const double convex = convex_part(coef),
                   hoped = convex + (last_value - last_convex) - most_gain;
      if (!plausible(hoped) && !(convex < last_convex - kNegligibleFall)) break;
      const double value = convex + penalty(coef);
      if (!std::isfinite(value)) break;
      if (value < last_value) {
        if (falling) dips.pop_back();
        dips.push_back(move);
      }
      falling = value < last_value;
      const double parabola = move * move / (2 * ray.variance),
                   rise = std::max(value - optimal_value, 0.0);
      if (plausible(value) && (ray.outlier || 1 + rise < kHeavyTail * parabola)) furthest = move;
      last_convex = convex, last_value = value;
    }
    if (furthest != 0 && std::find(dips.begin(), dips.end(), furthest) == dips.end())
      dips.push_back(furthest);
    return dips;
  }

  Doubles along(Doubles coef, const Ray& ray, double move) const {
    for (Index k = 0; k < length(free_); ++k) coef[free_[k]] += move * ray.direction[k];
    return coef;
  }

  LocalOptimum descend(const Doubles& start, IsKnown is_known = nullptr) {
    LocalOptimum reached = solve_from_(problem_, start, std::move(is_known));
    const Doubles coef = without_nan(reached.coef);
    reached.value = convex_part(coef) + penalty(coef);
    if (!std::isfinite(reached.value))
      reached.value = kInfinity, reached.solution.status = Status::kNotConverged;
    return reached;
  }

  void descend_from(const Doubles& start) {
    tried_zero_ |= start.empty();
    // Most descents lead back to a known optimum, and most of their steps would only polish it.
    bool returned = false;
    LocalOptimum reached = descend(start, [&](const Doubles& coef) {
      return returned = std::any_of(found_.begin(), found_.end(), [&](const LocalOptimum& known) {
               return known.solution.status == Status::kConverged && same_place(known.coef, coef);
             });
    });
    if (returned) return;
    lowest_ = std::min(lowest_, reached.value);
    for (LocalOptimum& known : found_) {
      if (!same_place(known.coef, reached.coef)) continue;
      if (known.solution.status != Status::kConverged) known = std::move(reached);
      return;
    }
    found_.push_back(std::move(reached));
  }

  bool same_place(const Doubles& a, const Doubles& b) const {
    for (Index j = 0; j < length(a); ++j) {
      if (std::abs(a[j] - b[j]) * problem_.scale[j] * convex_.largest_value(j) > kSamePlace)
        return false;
    }
    return true;
  }

  // The objective's two parts.
  double convex_part(const Doubles& coef) {
    Iterate at(length(coef));
    for (Index j = 0; j < length(coef); ++j) at.theta[j] = coef[j] * problem_.scale[j];
    convex_.evaluate(at, all_of(length(coef)), {}, {1, Precision::kDouble});
    return at.value[0] / target_.weight;
  }
  double penalty(const Doubles& coef) const {
    return target_.study.likelihood().penalty(linear_predictor(coef).data(), runtime_);
  }

  Doubles linear_predictor(const Doubles& coef) const {
    const Study& study = target_.study;
    Indices columns;
    Lanes values;
    for (Index j = 0; j < length(coef); ++j) {
      if (target_.column[j] >= 0)
        columns.push_back(target_.column[j]), values.emplace_back(coef[j]);
    }
    Doubles lp(study.rows());
    const RowValues rows{lp.data(), study.rows(), 1};
    study.matrix().select(columns, runtime_)->multiply(values.data(), rows, runtime_);
    study.add_offset(rows);
    return lp;
  }

  const Problem& problem_;
  const Block& target_;
  const Problem convex_problem_;
  SmoothPart convex_;
  const LocalSolver& solve_from_;
  Runtime& runtime_;
  Indices free_, columns_;  // the coefficients that rays move, and their columns in the target
  std::vector<LocalOptimum> found_;
  double lowest_ = kInfinity;
  bool tried_zero_ = false, tried_ordinary_ = false;
};

}  // namespace

std::vector<LocalOptimum> multistart(const Problem& problem, const Point& point,
                                     const Doubles& start, const LocalSolver& solve_from,
                                     Runtime& runtime) {
  return Multistart(problem, point, solve_from, runtime).run(start);
}

}  // namespace klncc
