#include "klncc/solver/quadratic_model.hpp"

namespace klncc {
namespace {

// Costs, in cycles. For each row, a pass through the likelihood with all the lanes or with one:
constexpr double kPassCycles = 40, kOneLanePassCycles = 10;
// The entries that a cycle gets through in one lane, and in the triangle of a Gram matrix. An
// evaluation of all the lanes takes a cycle for each.
constexpr double kOneLaneEntries = 3, kGramEntries = 4;
constexpr double kSweepsPerStep = 5;      // of coordinate descent, at a cycle for each Gram entry
constexpr double kUpdateCycles = 700;     // for each coefficient, in a step without a Gram matrix
constexpr double kCoordinateCycles = 50;  // for each coefficient in a sweep, beyond its Gram row
constexpr double kCurvatureCost = 0.5;    // in evaluations, of a refresh with no Gram matrix
constexpr double kOneLaneWeighingCost =
    1;                                // the same with the non-zeros to weigh, against one lane
constexpr double kNonZeroCycles = 4;  // for each non-zero, in a sweep of them
constexpr double kFactorSpeed = 50;   // a Cholesky factor takes size³ over this
// One Gram matrix serves about so many sweeps. A lone lane takes a new one far more often.
constexpr double kSweepsPerGram = 20, kSweepsPerLoneGram = 5;

// A Gram matrix pays while its entries number no more than a multiple of one Hessian-vector
// product's cycles. Ridge needs few products, as a rule. Strongly correlated columns turn out to
// need many, and then the multiple is one for every kProductsPerMultiple that a step has taken.
constexpr double kRidgeMultiple = 0.3, kLassoMultiple = 1.5, kProductsPerMultiple = 8;
constexpr double kMostlyRidgeMultiple = 0.8, kMostlyRidge = 5;  // times the lasso
constexpr double kLargestGram = 5000;                           // coefficients: 100 MB of floats

// With more columns than the data can tell apart, most directions have no curvature. Descent may
// then be slow to settle, and gives way to the methods that use products with the Hessian.
constexpr double kColumnsPerContrast = 1.2;
constexpr int kSlowSweeps = 40;

struct SparseCosts {
  double sweep, gram_sweep, building, factoring;

  SparseCosts(const WorkingSet& set, const SmoothPart& smooth, bool one_lane) {
    const double size = length(set.coefficients()), rows = kPassCycles * smooth.rows();
    const double entries = kNonZeroCycles * smooth.entries(set.coefficients());
    // A sweep takes the rows to double precision and back, as well as through the curvature.
    sweep = entries + 2 * (one_lane ? kOneLanePassCycles * smooth.rows() : rows),
    gram_sweep = size * size;
    building = size / kLanes * (entries / 2 + rows), factoring = size * size * size / kFactorSpeed;
  }
};

// Dependent columns of a centred matrix cancel row by row, and their errors largely do too. Sparse
// ones may add up to a constant instead, which leaves only in long sums over the rows.
double combined_magnitude(const SmoothPart& smooth) {
  constexpr double kCentred = 1e-2, kRowsPerUncentred = 1e5;
  return smooth.centred() ? kCentred : std::max(1.0, smooth.rows() / kRowsPerUncentred);
}

bool all_unpenalised(const WorkingSet& set) {
  const Doubles& weights = set.penalty().lasso_weight;
  return std::all_of(weights.begin(), weights.end(), [](double weight) { return weight == 0; });
}

}  // namespace

QuadraticModel::QuadraticModel(SmoothPart& smooth)
    : smooth_(smooth),
      usual_multiple_(kLassoMultiple),
      single_{{}, GramSolver<float>(smooth.runtime())},
      double_{{}, GramSolver<double>(smooth.runtime())},
      sparse_(smooth),
      sparse_serves_(smooth.sparse()) {}

void QuadraticModel::refresh(const Lanes& theta, const Indices& support, int lane,
                             Precision precision) {
  curvatures_.clear();
  curvatures_ = smooth_.curvatures(theta, support, lane, precision);
  precision_ = precision;
  single_.gram.clear();
  double_.gram.clear();
  sparse_.forget();
}

double QuadraticModel::refresh_cost(const WorkingSet& set, int width) const {
  if (descends_on_non_zeros(set)) return width == 1 ? kOneLaneWeighingCost : kCurvatureCost;
  if (!worth_storing(set)) return kCurvatureCost;
  const double size = length(set.coefficients()), rows = smooth_.rows();
  const double entries = smooth_.entries(set.coefficients()) / rows;
  const double sweeps = all_unpenalised(set) ? 0 : kSweepsPerStep * size * size / rows;
  const double iteration = sweeps + (width == 1 ? entries / kOneLaneEntries + kOneLanePassCycles
                                                : entries + kPassCycles);
  // Entries of new columns have to be computed either way.
  const double known = std::min<double>(size, std::max(single_.gram.size(), double_.gram.size()));
  return std::ceil(known / kLanes) *
         (entries / kGramEntries * known / std::max(size, 1.0) + kPassCycles) / iteration;
}

// It does when a sweep of the non-zeros costs less than one of the Gram matrix, with that sweep's
// share of building the matrix.
bool QuadraticModel::descends_on_non_zeros(const WorkingSet& set) const {
  if (!sparse_serves_ || precision_ != Precision::kSingle || all_unpenalised(set) ||
      set.groups().size() < set.coefficients().size())
    return false;
  const SparseCosts costs(set, smooth_, one_lane_);
  return costs.sweep <
         costs.gram_sweep + costs.building / (one_lane_ ? kSweepsPerLoneGram : kSweepsPerGram);
}

// Slow descent gives way to the Gram matrix, unless that and its factor cost more than the sweeps.
bool QuadraticModel::gram_out_of_reach(const WorkingSet& set) const {
  const SparseCosts costs(set, smooth_, one_lane_);
  return costs.building + costs.factoring > SparseDescent::kMostSweeps * costs.sweep;
}

bool QuadraticModel::worth_storing(const WorkingSet& set) const {
  if (all_unpenalised(set)) return true;
  const double size = length(set.coefficients());
  const double product =
      smooth_.entries(set.coefficients()) + kPassCycles * smooth_.rows() + kUpdateCycles * size;
  const double multiple = std::max(products_per_step_ / kProductsPerMultiple, usual_multiple_);
  return size <= kLargestGram && size * size <= multiple * product;
}

template <class Function>
auto QuadraticModel::with_gram(const WorkingSet& set, Function function) {
  const auto call = [&](auto& stored) {
    if (stored.gram.members() != set.coefficients()) stored.solver.forget();
    stored.gram.cover(set.coefficients(), smooth_, curvatures_);
    return function(stored.gram.view(), stored.solver);
  };
  return precision_ == Precision::kSingle ? call(single_) : call(double_);
}

Doubles QuadraticModel::typical_curvatures(const WorkingSet& set) const {
  Doubles typical;
  typical.reserve(set.coefficients().size());
  for (Index j : set.coefficients())
    typical.push_back(std::max(smooth_.typical_curvature(j), kLeastDivisor));
  return typical;
}

Lanes QuadraticModel::minimise(const WorkingSet& set, Linearisation at, const Strength& strength,
                               const Lane& reduction, LaneMask lanes, Finish finish) {
  // Only the methods that pass over the rows gain from narrower lanes.
  const LaneExchange exchange(lanes);
  if (!exchange.needed() || (worth_storing(set) && !descends_on_non_zeros(set)))
    return minimise_leading(set, std::move(at), strength, reduction, lanes, finish);
  Strength moved = strength;
  Lane goal = reduction;
  for (Lane* values : {&moved.lasso, &moved.ridge, &goal}) exchange(*values);
  for (Index i = 0; i < length(at.theta); ++i) exchange(at.theta[i]), exchange(at.gradient[i]);
  Lanes x = minimise_leading(set, std::move(at), moved, goal, exchange.used(), finish);
  std::for_each(x.begin(), x.end(), exchange);
  return x;
}

Lanes QuadraticModel::minimise_leading(const WorkingSet& set, Linearisation at,
                                       const Strength& strength, const Lane& reduction,
                                       LaneMask lanes, Finish finish) {
  const Indices& members = set.coefficients();
  const double size = length(members);
  Subproblem subproblem{set.penalty(),
                        strength,
                        std::move(at.theta),
                        std::move(at.gradient),
                        reduction,
                        lanes,
                        typical_curvatures(set),
                        smooth_.entries(members) / (size * (size + kCoordinateCycles) + 1),
                        finish};
  const bool ridge_only = !any_nonzero(strength.lasso);
  usual_multiple_ = ridge_only                                             ? kRidgeMultiple
                    : strength.ridge[0] > kMostlyRidge * strength.lasso[0] ? kMostlyRidgeMultiple
                                                                           : kLassoMultiple;
  Lanes x = subproblem.theta;
  if (members.empty() || lanes.none()) return x;
  if (descends_on_non_zeros(set)) {
    using Result = SparseDescent::Result;
    const Result result = sparse_.minimise(*curvatures_[0], members, subproblem, x);
    if (size > kColumnsPerContrast * smooth_.lone_block()->study.contrasts() &&
        sparse_.last_sweeps() > kSlowSweeps)
      sparse_serves_ = false;
    if (result == Result::kSolved || (result == Result::kOutOfSweeps && gram_out_of_reach(set)))
      return x;
    sparse_serves_ = false;
    x = subproblem.theta;
  }
  if (worth_storing(set)) {
    with_gram(set,
              [&](auto gram, auto& solver) { solver.minimise(gram, std::move(subproblem), x); });
  } else {
    const int leading = subproblem.leading_lanes();
    const auto hessian_times = [&](const Lanes& in, Lanes& out) {
      std::fill(out.begin(), out.end(), Lane());
      smooth_.hessian_times(curvatures_, {{members, members, in.data(), out.data(), leading}},
                            precision_);
    };
    if (ridge_only) {
      conjugate_gradient(hessian_times, subproblem, x);
    } else {
      products_per_step_ =
          std::max(products_per_step_, proximal_gradient(hessian_times, subproblem, x));
    }
  }
  return x;
}

double QuadraticModel::independence(const WorkingSet& set) {
  return with_gram(set, [&](auto gram, auto& solver) {
    return solver.independence(gram, {typical_curvatures(set), combined_magnitude(smooth_)});
  });
}

Indices aliased_among(const Indices& coefficients, SmoothPart& smooth) {
  Gram<double> gram;
  gram.cover(coefficients, smooth, smooth.flat_curvatures());
  Doubles typical;
  for (Index j : coefficients) typical.push_back(smooth.typical_curvature(j));
  Indices aliased =
      dependent_columns(gram.copy(), {typical, combined_magnitude(smooth)}, smooth.runtime());
  for (Index& place : aliased) place = coefficients[place];
  return aliased;
}

}  // namespace klncc
