#pragma once

#include <mutex>
#include <optional>

#include "klncc/likelihood/running_sums.hpp"

namespace klncc {

// The risk graph at one linear predictor, with each edge weighted by its share of its node's total.
// Shares lie in [0, 1] whatever the range of lp. It refers to the graph that it was made from.
class RiskShares final : public Curvature, public CurvatureSteps {
 public:
  // `events` has a weight for each denominator, and replaces its own. ∇²A is linear in them, so
  // they may be negative.
  RiskShares(const RiskGraph& graph, const double* lp, const Doubles& events);

  void apply(RowValues values, Runtime& runtime) const override;
  void differentiate(RowValues values, Runtime& runtime) const override;
  bool diagonal_bound(double* diagonal) const override;
  const CurvatureSteps* steps() const override { return this; }

  Index nodes() const override { return graph_.nodes; }
  void gather(RowValues values, double* nodes) const override;
  void couple(double* nodes, int lanes) const override;
  void finish(RowValues values, const double* nodes) const override;

  // The risk-weighted mean of `values` in each denominator, as denominators × width.
  void means(RowValues values, double* out, Runtime& runtime) const;
  // Its transpose: each denominator's value is shared among its rows, by their risks.
  Doubles share_out(const Doubles& values) const;

  const Doubles& expected() const { return expected_; }      // ∇A, by row
  const Doubles& log_totals() const { return log_totals_; }  // by denominator

 private:
  RowValues own_rows(RowValues values) const;

  const RiskGraph& graph_;
  EdgeWeights shares_;
  Doubles node_events_, expected_, log_totals_;
  Doubles flow_;  // the weighted events that pass through each node
};

// Cox's partial likelihood: A = Σ events · log(Σ weight · exp(lp) over the risk set). It takes
// running sums where they are accurate, and otherwise the risk graph.
class CoxLikelihood : public Likelihood {
 public:
  explicit CoxLikelihood(Strata strata);

  Lane evaluate(RowValues lp, Runtime& runtime) const override;
  Lane evaluate_floats(RowFloats lp, Runtime& runtime) const override;
  bool takes_floats() const override { return timeline_.suits_floats(); }
  double saturated_loss() const override;
  Evaluator on_rows(RowValues present) const override;
  std::unique_ptr<Curvature> curvature(const double* lp, Runtime& runtime) const override;
  std::unique_ptr<Curvature> reweighted_curvature(const double* lp, const Doubles& events) const;

  const RiskGraph& graph() const;  // built on first use
  Doubles weighted_events() const;

 private:
  friend class CoxOnRows;
  Lane evaluate_by_shares(RowValues lp, Runtime& runtime) const;

  Strata strata_;
  Timeline timeline_;
  mutable std::once_flag graph_built_;
  mutable std::optional<RiskGraph> graph_;
  Doubles observed_;  // ξ, with its weights
};

// Cox's likelihood in 16 lanes that each have only some of the rows. A missing event takes its term
// with it, and changes Efron's fractions for the events that were tied with it. So the graph is the
// same, but its weights differ by lane. It refers to its arguments, which are as for on_rows().
class CoxOnRows {
 public:
  CoxOnRows(const CoxLikelihood& cox, RowValues present);

  // A lane whose risks are too far apart for one shift in each stratum gets a loss of NaN.
  Lane evaluate(RowValues lp, Runtime& runtime) const;
  // Replaces each event's value by its weight times its excess over the risk set's mean, and other
  // rows' by zero.
  void schoenfeld_residuals(RowValues lp, RowValues values, Runtime& runtime) const;

 private:
  template <class Visit>
  void for_each_time(Visit visit) const;

  const CoxLikelihood& cox_;
  const RiskGraph& graph_;
  RowValues present_;
  Lanes observed_, events_;  // by row, and by denominator
  Lanes links_, node_events_;
};

}  // namespace klncc
