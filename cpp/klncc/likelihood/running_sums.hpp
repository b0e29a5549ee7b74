// The risk-set totals of a cohort, as one running sum back through time for each stratum.
//
// This is the quick way, and it serves nearly all data. But a late entrant has to be subtracted
// again, and a huge risk would take the others' digits with it. So each call measures that loss,
// and declines if it matters. The risk graph then takes over.
#pragma once

#include <mutex>

#include "klncc/likelihood/likelihood.hpp"
#include "klncc/likelihood/risk_graph.hpp"

namespace klncc {

// A stratum has a node for the time before its first event, and one for each risk set. Under
// Efron's rule, a risk set with tied events is followed by a node for the same set without them. A
// row counts in the nodes after its `entry` node, up to and including its `exit` node.
struct Timeline {
  using Node = std::uint32_t;
  // Efron's terms of A, weight · log(share · the node's total + (1 − share) · the next node's), for
  // the shares 1/count, 2/count, ..., 1.
  struct Tie {
    Node node, count;
    double weight;
    bool none_censored;  // before the next event, so that no row leaves at the next node
  };

  // By row. `exit` never falls, and there is no `entry` without late entrants.
  std::vector<Node, AlignedAllocator<Node>> exit, entry;
  Indices first_node{0}, first_row;  // by stratum, and one more
  // By node: the weight of its term log(total) of A. It is zero for a tie, and where there is none.
  std::vector<double, AlignedAllocator<double>> events;
  std::vector<Tie> ties;
  bool unweighted = true;    // every term has a weight of 1
  bool unweighted_rows;      // so has every row and stratum
  const double* row_weight;  // the strata's own, or null
  double weighted_events = 0;

  explicit Timeline(const Strata& strata);
  // A float has no digits to spare for subtraction, and weights may lie outside its range.
  bool suits_floats() const { return entry.empty() && unweighted_rows; }
  Index rows() const { return length(exit); }
  Index nodes() const { return first_node.back() + 1; }  // The last is spare, and stays zero.
};

// These two need each stratum's lp to have a top of zero and at most this spread, so that
// squared totals stay normal.
constexpr double kWidestRunningSpread = 300, kWidestFloatSpread = 30;

// As Likelihood::evaluate(), given ξ. If it declines, it leaves `lp` as it was, up to rounding.
// It squares no total, so floats may have twice their spread.
template <class T>
bool evaluate_by_running_sums(const Timeline& timeline, const double* observed, RowsOf<T> lp,
                              Lane& loss, Runtime& runtime);

// ∇²A v = risk · (hazard · v − C (risk · v)), where C sums back through time, weighs each node and
// its neighbour, and sums forwards again. It refers to the timeline.
class RunningCurvature : public Curvature, public CurvatureSteps {
 public:
  RunningCurvature(const Timeline& timeline, Buffer<double> lp, double spread, Runtime& runtime);

  // If not, nothing else may be asked.
  bool accurate() const { return accurate_; }

  void apply(RowValues values, Runtime& runtime) const override;
  void apply_to_floats(RowFloats values, Runtime& runtime) const override;
  bool takes_floats() const override { return takes_floats_; }
  bool diagonal_bound(double* diagonal) const override;
  bool running_terms(RunningTerm* terms) const override;
  const CurvatureSteps* steps() const override { return this; }

  Index nodes() const override { return timeline_.nodes(); }
  void gather(RowValues values, double* nodes) const override;
  void couple(double* nodes, int lanes) const override;
  void finish(RowValues values, const double* nodes) const override;
  bool one_sided() const override { return timeline_.entry.empty(); }
  void apply_one_side(RowValues values, Carried& carried) const override;

 protected:
  Doubles linear_predictor() const;

 private:
  RowValues own_rows(RowValues values) const;
  template <class T>
  void apply_to(RowsOf<T> values, Runtime& runtime) const;

  const Timeline& timeline_;
  Buffer<double> risk_;                      // by row, without its weight
  Buffer<double> hazard_, own_, with_next_;  // by node; the hazard is cumulative
  bool accurate_, takes_floats_;
  mutable std::once_flag paired_;
  mutable Buffer<double> pair_weight_;  // by node: the entry of C for two rows that leave there
};

}  // namespace klncc
