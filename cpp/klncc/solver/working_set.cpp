#include "klncc/solver/working_set.hpp"

#include <utility>

#include "klncc/simd/vectorised.hpp"

namespace klncc {
namespace {

// Correlated columns pass their bound together, and most fall back once a few are in. So one round
// admits only this many groups, and this share of those already inside.
constexpr double kAdmitted = 50, kAdmittedShare = 0.3;
// Few more can stay in a crowded lasso, and each would cost a long row of the Gram matrix.
constexpr double kLeastAdmittedShare = 0.05;
// Sparse columns overlap little, and a spare one costs little. That ends when they number this
// share of what the data can tell apart.
constexpr double kSparseGenerosity = 3, kRoomy = 0.8;
constexpr double kFarPastBound = 1e3;  // as under ridge, where they will all be needed
constexpr double kNearBound = 0.75;    // the share of it from which a group is watched
constexpr double kMostKept = 0.9;      // dropping fewer saves less than the disruption costs

// The share of its lasso bound that a group's gradient reaches, in each of some lanes.
struct BoundRatio {
  const Penalty& penalty;
  const Lane* gradient;
  Lane per_bound;

  BoundRatio(const Penalty& all, const Iterate& at, const Strength& strength, LaneMask lanes)
      : penalty(all),
        gradient(at.gradient.data()),
        per_bound(indicator(lanes) / max(strength.lasso, kLeastLasso)) {}

  Lane on(Index group) const {
    return where(per_bound,
                 penalty.norm(group, gradient) * per_bound * (1 / penalty.lasso_weight[group]),
                 0.0);
  }
  // The same times the group's lasso weight, which spares a division.
  Lane share(Index group, const Lane& error = 0.0) const {
    return (penalty.norm(group, gradient) + error) * per_bound;
  }
  bool exceeds(Index group, double threshold, const Lane& error = 0.0) const {
    return any_above(share(group, error), threshold * penalty.lasso_weight[group]);
  }
};

}  // namespace

WorkingSet::WorkingSet(const Penalty& penalty, const SmoothPart& smooth)
    : all_(&penalty),
      sparse_(smooth.sparse()),
      contrasts_(smooth.contrasts()),
      state_(penalty.groups(), kOutside),
      largest_stored_(penalty.groups()) {
  for (Index group = 0; group < penalty.groups(); ++group) {
    for (Index j = penalty.begin(group); j < penalty.end(group); ++j)
      largest_stored_[group] += smooth.largest_stored(j);
  }
}

void WorkingSet::add(Index group) {
  state_[group] = kInside;
  groups_.push_back(group);
  for (Index j = all_->begin(group); j < all_->end(group); ++j) coefficients_.push_back(j);
  own_.append(*all_, group);
}

template <class Predicate>
void WorkingSet::keep_if(Predicate keep) {
  const Indices candidates = std::exchange(groups_, {});
  coefficients_.clear();
  own_ = Penalty();
  for (Index group : candidates) {
    if (keep(group)) {
      add(group);
    } else if (state_[group] == kInside) {
      state_[group] = kOutside;
      watched_.push_back(group);
    }
  }
}

void WorkingSet::bar(const Indices& groups) {
  for (Index group : groups) state_[group] = kBarred;
  keep_if([&](Index group) { return !barred(group); });
}

Linearisation WorkingSet::linearisation(const Iterate& at) const {
  Linearisation own;
  own.theta.reserve(coefficients_.size());
  own.gradient.reserve(coefficients_.size());
  for (Index j : coefficients_) {
    own.theta.push_back(at.theta[j]);
    own.gradient.push_back(at.gradient[j]);
  }
  return own;
}

void WorkingSet::watch(const Iterate& at, const Iterate& guess, const Strength& strength,
                       LaneMask lanes, bool anew) {
  const BoundRatio known(*all_, at, strength, lanes), guessed(*all_, guess, strength, lanes);
  if (anew) watched_ = all_of(all_->groups());
  // Without a branch, since none could foresee which groups are near.
  watched_.resize(vectorised([&] {
    Index count = 0;
    for (Index group : watched_) {
      Lane share = known.share(group, at.coarseness * largest_stored_[group]);
      if (&guess != &at) share = max(guessed.share(group), share);
      watched_[count] = group;
      const bool close = any_above(share, kNearBound * all_->lasso_weight[group]);
      count += Index{outside(group)} & Index{close};
    }
    return count;
  }));
}

Indices WorkingSet::neighbourhood(bool all) const {
  Indices listed = coefficients_;
  for (Index k = 0; k < (all ? all_->groups() : length(watched_)); ++k) {
    const Index group = all ? k : watched_[k];
    if (state_[group] == kInside) continue;
    for (Index j = all_->begin(group); j < all_->end(group); ++j) listed.push_back(j);
  }
  return listed;
}

Indices WorkingSet::doubtful(const Iterate& at, const Strength& strength, LaneMask lanes) const {
  const BoundRatio ratio(*all_, at, strength, lanes);
  Indices listed;
  vectorised([&] {
    for (Index group : watched_) {
      if (!ratio.exceeds(group, 1, at.coarseness * largest_stored_[group])) continue;
      for (Index j = all_->begin(group); j < all_->end(group); ++j) listed.push_back(j);
    }
  });
  return listed;
}

Lane WorkingSet::violation_outside(const Iterate& at, const Strength& strength) const {
  return vectorised([&] {
    Lane violation;
    for (Index group : watched_) {
      violation = max(violation, all_->norm(group, at.gradient.data()) -
                                     strength.lasso * all_->lasso_weight[group]);
    }
    return violation;
  });
}

double WorkingSet::admitted_at_once(bool ridge) const {
  const auto at_share = [&](double share) { return kAdmitted + length(groups_) * share; };
  const double usual = at_share(kAdmittedShare) * (sparse_ ? kSparseGenerosity : 1);
  if (ridge) return usual;
  const double roomy = sparse_ ? kRoomy * contrasts_ - length(coefficients_)
                               : at_share(kAdmittedShare * (1 - crowding()));
  return std::clamp(roomy, at_share(kLeastAdmittedShare), usual);
}

bool WorkingSet::admit(const Iterate& at, const Strength& strength, LaneMask lanes,
                       double threshold) {
  const BoundRatio ratio(*all_, at, strength, lanes);
  std::vector<std::pair<double, Index>> candidates;
  vectorised([&] {
    for (Index group : watched_) {
      if (ratio.exceeds(group, threshold)) candidates.emplace_back(largest(ratio.on(group)), group);
    }
  });
  std::sort(candidates.rbegin(), candidates.rend());
  const Index room = admitted_at_once(any_nonzero(strength.ridge));
  for (Index k = 0; k < length(candidates) && (k < room || candidates[k].first > kFarPastBound);
       ++k)
    add(candidates[k].second);
  const auto inside = [&](Index group) { return !outside(group); };
  watched_.erase(std::remove_if(watched_.begin(), watched_.end(), inside), watched_.end());
  return !candidates.empty();
}

bool WorkingSet::prune(const Iterate& at, const Strength& strength, LaneMask lanes,
                       double threshold) {
  const BoundRatio ratio(*all_, at, strength, lanes);
  std::vector<char> needed(all_->groups());
  vectorised([&] {
    for (Index group : groups_) {
      needed[group] = all_->lasso_weight[group] == 0 ||
                      any_nonzero(all_->norm(group, at.theta.data())) ||
                      ratio.exceeds(group, threshold);
    }
  });
  if (std::count(needed.begin(), needed.end(), 1) >= kMostKept * length(groups_)) return false;
  keep_if([&](Index group) { return needed[group]; });
  return true;
}

}  // namespace klncc
