#include "klncc/solver/elimination.hpp"

#include "klncc/simd/vectorised.hpp"

namespace klncc {
namespace {

// Holds L and M below the diagonal, their transposes above it, the reciprocals of L's pivots on
// it, and S in the last corner. `eliminated` is a multiple of 16.
struct Factors {
  float* values;
  Index stride, size, eliminated;

  float* row(Index i) const { return values + i * stride; }
};

}  // namespace
}  // namespace klncc

#define KLNCC_KERNELS "klncc/solver/elimination.inl"
#include "klncc/simd/each_target.hpp"

namespace klncc {
namespace {

// Keeps rounding from making the matrix indefinite.
constexpr double kDamping = 1e-5;
// Of the coefficients that are not zero, the tenth that stand nearest may yet cross it.
constexpr Index kTenthsEliminated = 9;
constexpr double kLeastEliminated = 0.15;  // of all: fewer leave descent as slow as it was
constexpr double kNoKink = 1e100;          // the clearance of a coefficient that has none

// Positive in the lanes where a coefficient's penalty has a kink at zero that matters.
Lane kinked(const Subproblem& whole, const Lane& open, Index group) {
  return whole.strength.lasso * open * whole.penalty.lasso_weight[group];
}

// How far a lone coefficient stands from its kink, in each lane.
Lane clearance(const Subproblem& whole, const Lane& open, Index group) {
  return where(kinked(whole, open, group), abs(whole.theta[whole.penalty.begin(group)]), kNoKink);
}

}  // namespace

bool Elimination::serves(const Subproblem& whole) const {
  const Lane open = indicator(whole.lanes), &ridges = whole.strength.ridge;
  if (groups_.empty() || ridge_ < smallest(ridges) || ridge_ > largest(ridges)) return false;
  return vectorised([&] {
    Lane nearest = 1;
    for (Index g : groups_) nearest = min(nearest, clearance(whole, open, g));
    return smallest(nearest) > 0;
  });
}

void Elimination::choose(Square<float> gram, const Subproblem& whole) {
  const Penalty& all = whole.penalty;
  const Lane open = indicator(whole.lanes);
  std::vector<std::pair<double, Index>> clear;
  clear.reserve(all.groups());
  vectorised([&] {
    for (Index g = 0; g < all.groups(); ++g) {
      const Index j = all.begin(g);
      const double room = smallest(clearance(whole, open, g)) * std::sqrt(gram.row(j)[j]);
      if (all.size(g) == 1 && room > 0) clear.emplace_back(-room, g);
    }
  });
  eliminated_ = length(clear) * kTenthsEliminated / 10 / kLanes * kLanes;
  std::nth_element(clear.begin(), clear.begin() + eliminated_, clear.end());
  std::vector<char> chosen(all.groups());
  for (Index k = 0; k < eliminated_; ++k) chosen[clear[k].second] = true;
  order_.clear(), groups_.clear();
  penalty_ = Penalty();
  for (Index g = 0; g < all.groups(); ++g) {
    if (chosen[g]) groups_.push_back(g), order_.push_back(all.begin(g));
  }
  for (Index g = 0; g < all.groups(); ++g) {
    if (chosen[g]) continue;
    penalty_.append(all, g);
    for (Index j = all.begin(g); j < all.end(g); ++j) order_.push_back(j);
  }
}

bool Elimination::factor(Square<float> gram, const Subproblem& whole, Runtime& runtime) {
  choose(gram, whole);
  const Index size = gram.size;
  if (eliminated_ == 0 || eliminated_ < kLeastEliminated * size) {
    forget();
    return false;
  }
  const Lane& ridges = whole.strength.ridge;
  ridge_ =
      std::clamp(std::sqrt(largest(ridges) * smallest(ridges)), smallest(ridges), largest(ridges));
  stride_ = padded_stride(size);
  const Factors matrix{factors_.grow_to(size * stride_), stride_, size, eliminated_};
  float* y = lanes_.reserve(stride_ * kLanes);
  for (Index first = 0; first < size; first += kLanes) {
    const Index last = std::min(first + kLanes, size);
    Lane least;
    for (int lane = 0; lane < kLanes; ++lane) {
      const Index place = std::min(first + lane, size - 1), j = order_[place];
      const float* row = gram.row(j);
      for (Index k = 0; k < last; ++k) y[k * kLanes + lane] = row[order_[k]];
      least[lane] = kDamping * row[j];
      y[place * kLanes + lane] +=
          least[lane] + (place < eliminated_ ? ridge_ * whole.penalty.ridge_weight[j] : 0);
    }
    KLNCC_DISPATCH(extend_factors)(matrix, first, least, y);
    runtime.poll();
  }
  return true;
}

Square<float> Elimination::remainder() const {
  return {factors_.data() + eliminated_ * (stride_ + 1), stride_, length(order_) - eliminated_};
}

Subproblem Elimination::reduce(const Subproblem& whole) {
  const Index size = length(order_);
  float* y = lanes_.data();
  vectorised([&] {
    for (Index k = 0; k < eliminated_; ++k) {
      whole.penalty.slopes(groups_[k], whole.theta.data(), whole.gradient.data(), whole.strength,
                           [&](Index, const Lane& slope) {
                             for (int lane = 0; lane < kLanes; ++lane)
                               y[k * kLanes + lane] = -slope[lane];
                           });
    }
  });
  std::fill(y + eliminated_ * kLanes, y + size * kLanes, 0.0f);
  KLNCC_DISPATCH(eliminate)({factors_.data(), stride_, size, eliminated_}, y);
  const double shrinkage = static_cast<double>(size) / (size - eliminated_);
  Subproblem rest{
      penalty_,        whole.strength, {}, {},
      whole.reduction, whole.lanes,    {}, whole.sweeps_per_pass * shrinkage * shrinkage};
  rest.theta.reserve(size - eliminated_), rest.gradient.reserve(size - eliminated_);
  rest.typical_curvature.reserve(size - eliminated_);
  for (Index k = eliminated_; k < size; ++k) {
    rest.theta.push_back(whole.theta[order_[k]]);
    Lane& gradient = rest.gradient.emplace_back(whole.gradient[order_[k]]);
    for (int lane = 0; lane < kLanes; ++lane) gradient[lane] -= y[k * kLanes + lane];
    rest.typical_curvature.push_back(whole.typical_curvature[order_[k]]);
  }
  return rest;
}

LaneMask Elimination::recover(const Subproblem& whole, const Lanes& remaining, Lanes& x) {
  const Index size = length(order_);
  float* y = lanes_.data();
  for (Index k = eliminated_; k < size; ++k) {
    const Index j = order_[k];
    x[j] = remaining[k - eliminated_];
    for (int lane = 0; lane < kLanes; ++lane)
      y[k * kLanes + lane] = x[j][lane] - whole.theta[j][lane];
  }
  KLNCC_DISPATCH(substitute_back)({factors_.data(), stride_, size, eliminated_}, y);
  Lane unfinished = abs(whole.strength.ridge - ridge_);
  vectorised([&] {
    for (Index k = 0; k < eliminated_; ++k) {
      const Index j = order_[k];
      Lane moved = whole.theta[j];
      for (int lane = 0; lane < kLanes; ++lane) moved[lane] += y[k * kLanes + lane];
      const Lane crossed =
          where(kinked(whole, 1.0, groups_[k]), Lane() - moved * whole.theta[j], 0.0);
      x[j] = where(crossed, 0.0, moved);
      unfinished = max(unfinished, crossed);
    }
  });
  return whole.lanes & exceeding(unfinished, 0.0);
}

}  // namespace klncc
