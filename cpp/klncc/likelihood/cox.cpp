#include "klncc/likelihood/cox.hpp"

#include "klncc/simd/elementary.hpp"

#define KLNCC_KERNELS "klncc/likelihood/cox.inl"
#include "klncc/simd/each_target.hpp"

namespace klncc {

RiskShares::RiskShares(const RiskGraph& graph, const double* lp, const Doubles& events)
    : graph_(graph),
      shares_{Doubles(graph.uses.value.size()), Doubles(graph.links.size())},
      node_events_(graph.by_node(events)) {
  const auto for_each_use = [&](auto visit) {
    for (Index i = 0; i < graph.rows(); ++i) {
      for (Index e = graph.uses.start[i]; e < graph.uses.start[i + 1]; ++e)
        visit(e, i, graph.uses.value[e]);
    }
  };
  const auto for_each_link = [&](auto visit) {
    for (Index e = 0; e < length(graph.links); ++e)
      visit(e, graph.links[e].from, graph.links[e].to);
  };
  // Each node is scaled by the largest lp that reaches it, so its total neither overflows nor
  // vanishes.
  Doubles top(graph.nodes, std::numeric_limits<double>::lowest()), total(graph.nodes);
  for_each_use([&](Index, Index row, Index to) { top[to] = std::max(top[to], lp[row]); });
  for_each_link([&](Index, Index from, Index to) { top[to] = std::max(top[to], top[from]); });
  for_each_use([&](Index e, Index row, Index to) { shares_.uses[e] = lp[row] - top[to]; });
  for_each_link([&](Index e, Index from, Index to) { shares_.links[e] = top[from] - top[to]; });
  exponentiate(shares_.uses.data(), length(shares_.uses));
  exponentiate(shares_.links.data(), length(shares_.links));
  for_each_use(
      [&](Index e, Index, Index to) { total[to] += shares_.uses[e] *= graph.weights.uses[e]; });
  for_each_link([&](Index e, Index from, Index to) {
    total[to] += shares_.links[e] *= graph.weights.links[e] * total[from];
  });
  for_each_use([&](Index e, Index, Index to) { shares_.uses[e] /= total[to]; });
  for_each_link([&](Index e, Index, Index to) { shares_.links[e] /= total[to]; });

  take_logarithms(total.data(), length(total));
  log_totals_.reserve(graph.denominators.size());
  for (const Denominator& term : graph.denominators)
    log_totals_.push_back(total[term.node] + top[term.node]);
  flow_ = std::move(total = node_events_);
  expected_.resize(graph.rows());
  KLNCC_DISPATCH(distribute)(graph, shares_, flow_.data(), expected_.data());
}

// Rows past the graph's own belong to strata with no event.
RowValues RiskShares::own_rows(RowValues values) const {
  return values.slice(0, std::clamp<Index>(graph_.rows() - values.first, 0, values.rows));
}

void RiskShares::gather(RowValues values, double* nodes) const {
  with_width(values.width, [&](auto width) {
    KLNCC_DISPATCH(add_rows<width.value>)(graph_, shares_, own_rows(values), nodes);
  });
}

void RiskShares::couple(double* nodes, int lanes) const {
  with_width(lanes, [&](auto width) {
    KLNCC_DISPATCH(weigh_means<width.value>)(graph_, shares_, node_events_.data(), nodes);
  });
}

void RiskShares::finish(RowValues values, const double* nodes) const {
  const RowValues own = own_rows(values);
  with_width(values.width, [&](auto width) {
    KLNCC_DISPATCH(covary<width.value>)(graph_, shares_, expected_.data(), nodes, own);
  });
  values.slice(own.rows, values.rows - own.rows).clear();
}

void RiskShares::apply(RowValues values, Runtime& runtime) const {
  values.first = 0;  // The graph numbers its own rows, wherever they lie in the study.
  const Scratch<double> nodes(runtime, graph_.nodes * values.width);
  std::fill_n(nodes.data(), graph_.nodes * values.width, 0.0);
  gather(values, nodes.data());
  couple(nodes.data(), values.width);
  finish(values, nodes.data());
}

void RiskShares::differentiate(RowValues values, Runtime& runtime) const {
  values.first = 0;
  const Scratch<double> nodes(runtime, 3 * graph_.nodes * values.width);
  std::fill_n(nodes.data(), 3 * graph_.nodes * values.width, 0.0);
  with_width(values.width, [&](auto width) {
    KLNCC_DISPATCH(third_cumulants<width.value>)(graph_, shares_, node_events_.data(), flow_.data(),
                                                 nodes.data(), values);
  });
}

void RiskShares::means(RowValues values, double* out, Runtime& runtime) const {
  const Scratch<double> nodes(runtime, graph_.nodes * values.width);
  std::fill_n(nodes.data(), graph_.nodes * values.width, 0.0);
  gather(values, nodes.data());
  with_width(values.width, [&](auto width) {
    KLNCC_DISPATCH(climb<width.value>)(graph_, shares_, nodes.data());
  });
  for (const Denominator& term : graph_.denominators) {
    out = std::copy_n(nodes.data() + term.node * values.width, values.width, out);
  }
}

CoxLikelihood::CoxLikelihood(const Strata& strata)
    : graph_(strata),
      stratum_start_(strata.start),
      node_events_(graph_.by_node(weighted_events())),
      observed_(strata.start.back()) {
  for (Index s = 0; s < length(strata.weight); ++s) {
    for (Index i = strata.start[s]; i < strata.start[s + 1]; ++i) {
      observed_[i] = strata.is_event[i] * strata.row_weight[i] * strata.weight[s];
    }
  }
}

Lane CoxLikelihood::evaluate(RowValues lp, Runtime& runtime) const {
  const Scratch<double> nodes(runtime, graph_.nodes * lp.width);
  return with_width(lp.width, [&](auto width) {
    // One shift for a whole stratum serves unless it would make some risks underflow.
    const double spread = KLNCC_DISPATCH(shift_strata<width.value>)(stratum_start_, lp.data);
    if (spread > 500) return evaluate_by_shares(lp, runtime);
    return KLNCC_DISPATCH(evaluate_shifted<width.value>)(graph_, node_events_.data(),
                                                         observed_.data(), lp.data, nodes.data());
  });
}

Lane CoxLikelihood::evaluate_by_shares(RowValues lp, Runtime& runtime) const {
  Lane loss;
  Doubles single(lp.rows);
  for (int lane = 0; lane < lp.width; ++lane) {
    for (Index i = 0; i < lp.rows; ++i) single[i] = lp[i][lane];
    const RiskShares shares(graph_, single.data(), weighted_events());
    for (Index t = 0; t < length(graph_.denominators); ++t) {
      loss[lane] += graph_.denominators[t].weighted_events * shares.log_totals()[t];
    }
    for (Index i = 0; i < lp.rows; ++i) {
      loss[lane] -= observed_[i] * single[i];
      lp[i][lane] = shares.expected()[i] - observed_[i];
    }
    runtime.poll();
  }
  return loss;
}

std::unique_ptr<Curvature> CoxLikelihood::curvature(const double* lp, Runtime&) const {
  return reweighted_curvature(lp, weighted_events());
}

std::unique_ptr<Curvature> CoxLikelihood::reweighted_curvature(const double* lp,
                                                               const Doubles& events) const {
  return std::make_unique<RiskShares>(graph_, lp, events);
}

Doubles CoxLikelihood::weighted_events() const {
  Doubles events;
  events.reserve(graph_.denominators.size());
  for (const Denominator& term : graph_.denominators) events.push_back(term.weighted_events);
  return events;
}

}  // namespace klncc
