#pragma once

#include "klncc/solver/smooth_part.hpp"
#include "klncc/solver/subspace.hpp"

namespace klncc {

// The groups that the solver may move, in order of arrival. All others are held at zero.
class WorkingSet {
 public:
  WorkingSet(const Penalty& penalty, bool sparse)
      : all_(&penalty), sparse_(sparse), state_(penalty.groups(), kOutside) {}

  const Indices& groups() const { return groups_; }
  const Indices& coefficients() const { return coefficients_; }
  // The penalty of these groups alone, with coefficients numbered by their place in this set.
  const Penalty& penalty() const { return own_; }
  bool outside(Index group) const { return state_[group] == kOutside; }
  bool barred(Index group) const { return state_[group] == kBarred; }

  Linearisation linearisation(const Iterate& at) const;
  // The most by which a gradient outside the set exceeds its lasso bound.
  Lane violation_outside(const Iterate& at, const Strength& strength) const;

  // The coefficients inside, and those that pass screening (see below) in either iterate.
  Indices neighbourhood(const Iterate& at, const Iterate& guess, const Strength& strength,
                        LaneMask lanes, double threshold) const;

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

  const Penalty* all_;
  bool sparse_;
  std::vector<State> state_;
  Indices groups_, coefficients_;
  Penalty own_;
};

}  // namespace klncc
