#include "klncc/likelihood/cox.hpp"

#include "klncc/likelihood/missing_rows.hpp"
#include "klncc/simd/elementary.hpp"
#include "klncc/simd/vectorised.hpp"

#define KLNCC_KERNELS "klncc/likelihood/cox.inl"
#include "klncc/simd/each_target.hpp"

namespace klncc {

// One shift of lp serves a whole stratum up to this spread. Beyond it some risks would underflow.
constexpr double kWidestSpread = 500;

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
  apply_in_steps(values, runtime);
}

bool RiskShares::diagonal_bound(double* diagonal) const {
  std::copy(expected_.begin(), expected_.end(), diagonal);
  return true;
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
    KLNCC_DISPATCH(climb<width.value, double>)(graph_, shares_.links.data(), nodes.data());
  });
  for (const Denominator& term : graph_.denominators) {
    out = std::copy_n(nodes.data() + term.node * values.width, values.width, out);
  }
}

Doubles RiskShares::share_out(const Doubles& values) const {
  Doubles nodes = graph_.by_node(values), rows(graph_.rows());
  KLNCC_DISPATCH(distribute)(graph_, shares_, nodes.data(), rows.data());
  return rows;
}

namespace {

// Third derivatives come from the graph, which takes them about each risk set's own mean.
class CoxCurvature final : public RunningCurvature {
 public:
  CoxCurvature(const CoxLikelihood& cox, const Timeline& timeline, Buffer<double> lp, double spread,
               Runtime& runtime)
      : RunningCurvature(timeline, std::move(lp), spread, runtime), cox_(cox) {}

  void differentiate(RowValues values, Runtime& runtime) const override {
    std::call_once(shared_out_, [&] {
      shares_.emplace(cox_.graph(), linear_predictor().data(), cox_.weighted_events());
    });
    shares_->differentiate(values, runtime);
  }

 private:
  const CoxLikelihood& cox_;
  mutable std::once_flag shared_out_;
  mutable std::optional<RiskShares> shares_;
};

}  // namespace

CoxLikelihood::CoxLikelihood(Strata strata)
    : strata_(std::move(strata)), timeline_(strata_), observed_(timeline_.rows()) {
  for (Index s = 0; s < length(strata_.weight); ++s) {
    for (Index i = strata_.start[s]; i < strata_.start[s + 1]; ++i)
      observed_[i] = strata_.is_event[i] * strata_.weight_of(i) * strata_.weight[s];
  }
}

const RiskGraph& CoxLikelihood::graph() const {
  std::call_once(graph_built_, [&] { graph_.emplace(strata_); });
  return *graph_;
}

Lane CoxLikelihood::evaluate(RowValues lp, Runtime& runtime) const {
  return with_width(lp.width, [&](auto width) {
    const double spread = KLNCC_DISPATCH(shift_strata<width.value, double>)(strata_.start, lp.data);
    Lane loss;
    if (spread <= kWidestRunningSpread &&
        evaluate_by_running_sums(timeline_, observed_.data(), lp, loss, runtime))
      return loss;
    if (spread > kWidestSpread) return evaluate_by_shares(lp, runtime);
    const Scratch<double> nodes(runtime, graph().nodes * lp.width);
    const Doubles node_events = graph().by_node(weighted_events());
    return KLNCC_DISPATCH(evaluate_shifted<width.value, double>)(
        graph(), graph().weights.links.data(), node_events.data(), observed_.data(), lp.data,
        nodes.data());
  });
}

Lane CoxLikelihood::evaluate_floats(RowFloats lp, Runtime& runtime) const {
  const double spread = with_width(lp.width, [&](auto width) {
    return KLNCC_DISPATCH(shift_strata<width.value, float>)(strata_.start, lp.data);
  });
  if (!takes_floats() || !(spread <= 2 * kWidestFloatSpread))
    return Likelihood::evaluate_floats(lp, runtime);
  Lane loss;
  evaluate_by_running_sums(timeline_, observed_.data(), lp, loss, runtime);
  return loss;
}

Lane CoxLikelihood::evaluate_by_shares(RowValues lp, Runtime& runtime) const {
  Lane loss;
  Doubles single(lp.rows);
  for (int lane = 0; lane < lp.width; ++lane) {
    for (Index i = 0; i < lp.rows; ++i) single[i] = lp[i][lane];
    const RiskShares shares(graph(), single.data(), weighted_events());
    for (Index t = 0; t < length(graph().denominators); ++t) {
      loss[lane] += graph().denominators[t].weighted_events * shares.log_totals()[t];
    }
    for (Index i = 0; i < lp.rows; ++i) {
      loss[lane] -= observed_[i] * single[i];
      lp[i][lane] = shares.expected()[i] - observed_[i];
    }
    runtime.poll();
  }
  return loss;
}

// Each risk set's total is then the weight of its own events, which all have one risk.
double CoxLikelihood::saturated_loss() const {
  double sum = 0;
  auto tie = timeline_.ties.begin();
  for (Index s = 0; s < length(strata_.weight); ++s) {
    const double per_weight = 1 / strata_.weight[s];
    for (Index k = timeline_.first_node[s]; k < timeline_.first_node[s + 1]; ++k) {
      const double events = timeline_.events[k];
      if (events > 0 && events * per_weight != 1) sum += events * std::log(events * per_weight);
    }
    for (; tie != timeline_.ties.end() && tie->node < timeline_.first_node[s + 1]; ++tie) {
      for (Index left = tie->count; left > 0; --left)
        sum += tie->weight * std::log(left * tie->weight * per_weight);
    }
  }
  return sum;
}

Evaluator CoxLikelihood::on_rows(RowValues present) const {
  return [some = CoxOnRows(*this, present)](RowValues lp, Runtime& runtime) {
    return some.evaluate(lp, runtime);
  };
}

std::unique_ptr<Curvature> CoxLikelihood::curvature(const double* lp, Runtime& runtime) const {
  Buffer<double> shifted(timeline_.rows());
  std::copy_n(lp, timeline_.rows(), shifted.data());
  const double spread = KLNCC_DISPATCH(shift_strata<1, double>)(strata_.start, shifted.data());
  if (spread <= kWidestRunningSpread) {
    auto quick =
        std::make_unique<CoxCurvature>(*this, timeline_, std::move(shifted), spread, runtime);
    if (quick->accurate()) return quick;
  }
  return reweighted_curvature(lp, weighted_events());
}

std::unique_ptr<Curvature> CoxLikelihood::reweighted_curvature(const double* lp,
                                                               const Doubles& events) const {
  return std::make_unique<RiskShares>(graph(), lp, events);
}

Doubles CoxLikelihood::weighted_events() const {
  Doubles events;
  events.reserve(graph().denominators.size());
  for (const Denominator& term : graph().denominators) events.push_back(term.weighted_events);
  return events;
}

// Calls visit(its denominators, rows that hold its events and no others, its tie or null).
template <class Visit>
void CoxOnRows::for_each_time(Visit visit) const {
  const std::vector<Denominator>& terms = graph_.denominators;
  auto next_tie = graph_.ties.begin();
  for (Index t = 0, end; t < length(terms); t = end) {
    const bool tied = next_tie != graph_.ties.end() && next_tie->first_denominator == t;
    const EfronTie* tie = tied ? &*next_tie++ : nullptr;
    end = t + (tie ? tie->events : 1);
    const Index last_row = end < length(terms) ? terms[end].event_row : graph_.rows();
    visit(Span{t, end}, Span{terms[t].event_row, last_row}, tie);
  }
}

CoxOnRows::CoxOnRows(const CoxLikelihood& cox, RowValues present)
    : cox_(cox),
      graph_(cox.graph()),
      present_(present.slice(0, graph_.rows())),
      observed_(graph_.rows()),
      events_(graph_.denominators.size()),
      links_(graph_.weights.links.begin(), graph_.weights.links.end()),
      node_events_(graph_.nodes) {
  const auto weigh = [&](Span terms, Span rows, const EfronTie* tie) {
    Lane count, events;
    for (Index i = rows.begin; i < rows.end; ++i) {
      if (cox.observed_[i] == 0) continue;
      Lane kept;
      std::copy_n(present[i], kLanes, kept.value);
      count += kept, events += observed_[i] = kept * cox.observed_[i];
    }
    for (Index t = terms.begin; t < terms.end; ++t) {
      // With m of the tied events present, the denominators after the m-th have no weight.
      const Lane left = count - static_cast<double>(t - terms.begin);
      events_[t] = tie ? where(left, events / count, 0.0) : events;
      if (tie)
        links_[tie->link + (t - terms.begin) * tie->link_step] = where(left, left / count, 1.0);
      node_events_[graph_.denominators[t].node] += events_[t];
    }
  };
  vectorised([&] { for_each_time(weigh); });
}

Lane CoxOnRows::evaluate(RowValues lp, Runtime& runtime) const {
  const Scratch<double> nodes(runtime, graph_.nodes * kLanes);
  send_away(present_, nullptr, lp.slice(0, graph_.rows()));
  Lane failed;
  if (KLNCC_DISPATCH(shift_strata<kLanes, double>)(cox_.strata_.start, lp.data) > kWidestSpread) {
    for (Index k = 0; k < graph_.rows() * kLanes; ++k) {
      if (lp.data[k] < -kWidestSpread) failed[k % kLanes] = std::nan("");
    }
  }
  return failed +
         KLNCC_DISPATCH(evaluate_shifted<kLanes, Lane>)(graph_, links_.data(), node_events_.data(),
                                                        observed_.data(), lp.data, nodes.data());
}

void CoxOnRows::schoenfeld_residuals(RowValues lp, RowValues values, Runtime& runtime) const {
  const Index count = graph_.rows() * kLanes;
  const Scratch<double> room(runtime, count);
  const RowValues risk{room.data(), graph_.rows(), kLanes};
  const auto by_node = [&] {
    Lanes sums(graph_.nodes);
    KLNCC_DISPATCH(add_rows<kLanes>)(graph_, graph_.weights, risk, sums[0].value);
    KLNCC_DISPATCH(climb<kLanes, Lane>)(graph_, links_.data(), sums[0].value);
    return sums;
  };
  std::copy_n(lp.data, count, risk.data);
  send_away(present_, nullptr, risk);
  KLNCC_DISPATCH(shift_strata<kLanes, double>)(cox_.strata_.start, risk.data);
  exponentiate(risk.data, count);
  const Lanes totals = by_node();
  std::transform(risk.data, risk.data + count, values.data, risk.data, std::multiplies<>());
  const Lanes moments = by_node();
  const auto subtract_mean = [&](Span terms, Span rows, const EfronTie*) {
    Lane sum, events;
    for (Index t = terms.begin; t < terms.end; ++t) {
      const Index node = graph_.denominators[t].node;
      sum += events_[t] * moments[node] / totals[node], events += events_[t];
    }
    const Lane mean = where(events, sum / events, 0.0);
    for (Index i = rows.begin; i < rows.end; ++i) {
      for (int lane = 0; lane < kLanes; ++lane)
        values[i][lane] = (values[i][lane] - mean[lane]) * observed_[i][lane];
    }
  };
  vectorised([&] { for_each_time(subtract_mean); });
  values.slice(0, graph_.denominators[0].event_row).clear();
  values.slice(graph_.rows(), values.rows - graph_.rows()).clear();
}

}  // namespace klncc
