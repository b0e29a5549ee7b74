#pragma once

#include "klncc/likelihood/likelihood.hpp"
#include "klncc/likelihood/risk_graph.hpp"

namespace klncc {

// The risk graph at one linear predictor, with each edge weighted by its share of its node's total.
// Shares lie in [0, 1] whatever the range of lp. It refers to the graph that it was made from.
class RiskShares : public Curvature {
 public:
  // `mass` replaces the denominators' own. ∇²A is linear in it, so it may be negative.
  RiskShares(const RiskGraph& graph, const double* lp, const Doubles& mass);

  void apply(RowValues values, Runtime& runtime) const override;
  void differentiate(RowValues values, Runtime& runtime) const override;

  // apply() in three steps, for rows that come a run at a time: gather every run into `nodes`,
  // which start at zero; couple them; and finish each run.
  Index nodes() const { return graph_.nodes; }
  void gather(RowValues values, double* nodes) const;
  void couple(double* nodes, int lanes) const;
  void finish(RowValues values, const double* nodes) const;

  // The risk-weighted mean of `values` in each denominator, as denominators × width.
  void means(RowValues values, double* out, Runtime& runtime) const;

  const Doubles& expected() const { return expected_; }      // ∇A, by row
  const Doubles& log_totals() const { return log_totals_; }  // by denominator

 private:
  RowValues own_rows(RowValues values) const;

  const RiskGraph& graph_;
  EdgeWeights shares_;
  Doubles node_mass_, expected_, log_totals_;
  Doubles flow_;  // the mass that passes through each node
};

// Cox's partial likelihood: A = Σ mass · log(Σ weight · exp(lp) over the risk set).
class CoxLikelihood : public Likelihood {
 public:
  explicit CoxLikelihood(const Cohort& cohort);

  Lane evaluate(RowValues lp, Runtime& runtime) const override;
  std::unique_ptr<Curvature> curvature(const double* lp, Runtime& runtime) const override;
  std::unique_ptr<Curvature> reweighted_curvature(const double* lp, const Doubles& mass) const;

  const RiskGraph& graph() const { return graph_; }
  Doubles masses() const;

 private:
  Lane evaluate_by_shares(RowValues lp, Runtime& runtime) const;

  RiskGraph graph_;
  Indices stratum_start_;
  Doubles node_mass_;
  Doubles observed_;  // ξ, with its weights
};

}  // namespace klncc
