// One pass through a cohort in order of time, which stops at the risk set of each matched set.
#pragma once

#include <vector>

#include "klncc/base/runtime.hpp"
#include "klncc/sampling/follow_up.hpp"
#include "klncc/sampling/risk_set.hpp"

namespace klncc::sampling {

// The cases of each set. They are distinct rows that share a stratum and a time, and calipers are
// centred on the first.
struct Sets {
  std::vector<Row> start{0};  // One more entry than there are sets.
  std::vector<Row> cases;

  Row count() const { return start.size() - 1; }
  const Row* begin(Row set) const { return cases.data() + start[set]; }
  const Row* end(Row set) const { return begin(set + 1); }
};

class Visitor {
 public:
  virtual ~Visitor() = default;

  virtual void start_stratum(const RiskSet&) {}

  // A position joins the risk set (+1) or leaves it (−1). All have left when the stratum ends.
  virtual void move(const RiskSet&, Row /*position*/, int /*sign*/) {}

  // The risk set's last match holds the `eligible` controls of the set, and none of its cases.
  virtual void visit(const RiskSet&, Row set, Row eligible) = 0;
};

// Visits the sets by stratum, then time, then number. Each row joins its risk set once and leaves
// it once. Throws std::invalid_argument for an unusable input.
void sweep(const FollowUp& follow_up, const Sets& sets, Visitor& visitor, Runtime& runtime);

// Both throw std::invalid_argument.
void validate(const FollowUp& follow_up);
void require(bool holds, const char* message);

}  // namespace klncc::sampling
