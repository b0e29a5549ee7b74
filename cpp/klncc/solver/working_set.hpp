#pragma once

#include "klncc/solver/smooth_part.hpp"
#include "klncc/solver/subspace.hpp"

namespace klncc {

// The groups that the solver may move, in order of arrival. All others are held at zero.
class WorkingSet {
 public:
  WorkingSet(const Penalty& penalty, const SmoothPart& smooth);

  const Indices& groups() const { return groups_; }
  const Indices& coefficients() const { return coefficients_; }
  // The penalty of these groups alone, with coefficients numbered by their place in this set.
  const Penalty& penalty() const { return own_; }
  bool outside(Index group) const { return state_[group] == kOutside; }
  bool barred(Index group) const { return state_[group] == kBarred; }

  Linearisation linearisation(const Iterate& at) const;

  // Most of a wide matrix's columns are far from their lasso bound, and the methods below look
  // outside the set only at the others. This finds the groups that may be near it, in some of
  // `lanes` of either iterate: `anew` among all, or else among those that were.
  void watch(const Iterate& at, const Iterate& guess, const Strength& strength, LaneMask lanes,
             bool anew);
  // The coefficients inside, and then the watched ones or all the others.
  Indices neighbourhood(bool all) const;
  // The watched coefficients whose gradient is too coarse to show that they are within the bound.
  Indices doubtful(const Iterate& at, const Strength& strength, LaneMask lanes) const;
  // The most by which a gradient outside the set exceeds its lasso bound.
  Lane violation_outside(const Iterate& at, const Strength& strength) const;

  // At 1 it has half as many columns as the data could tell apart.
  double crowding() const { return 2.0 * length(coefficients_) / std::max<Index>(contrasts_, 1); }

  void add(Index group);
  // Removes groups for good.
  void bar(const Indices& groups);

  // A group passes screening if its gradient exceeds `threshold` times its lasso bound in one of
  // `lanes`. These add the groups that pass, the strongest first, and drop those that neither pass
  // nor are in use. They return whether the set has changed.
  bool admit(const Iterate& at, const Strength& strength, LaneMask lanes, double threshold);
  bool prune(const Iterate& at, const Strength& strength, LaneMask lanes, double threshold);

 private:
  enum State : char { kOutside, kInside, kBarred };
  template <class Predicate>
  void keep_if(Predicate keep);
  double admitted_at_once(bool ridge) const;

  const Penalty* all_;
  bool sparse_;
  Index contrasts_;
  std::vector<State> state_;
  Indices groups_, coefficients_, watched_;
  Doubles largest_stored_;  // by group: the sum of its coefficients'
  Penalty own_;
};

}  // namespace klncc
