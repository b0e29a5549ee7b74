// Passes along a timeline. `nodes` holds W lanes for each node.

#include "klncc/likelihood/risk_set_terms.inl"

template <int W, class T>
KLNCC_INLINE void add_to(T* place, const Pack<T, W>& value) {
  (Pack<T, W>::load(place) + value).store(place);
}

// A sum of floats along a whole cohort would lose the digits that a gradient needs. So only a short
// run is added in their own precision, on top of the earlier runs' total.
template <class T, int W>
struct RunningSum {
  static constexpr Index kRun = std::is_same_v<T, float> ? 32 : Index{1} << 40;
  Pack<double, W> earlier;
  Pack<T, W> base, run;

  KLNCC_INLINE RunningSum() : earlier(0), base(0), run(0) {}
  KLNCC_INLINE Pack<T, W> add(const Pack<T, W>& value) {
    run += value;
    return std::is_same_v<T, float> ? base + run : run;
  }
  KLNCC_INLINE void end_run() {
    earlier += run.template as<double>();
    base = earlier.template as<T>(), run = 0;
  }
};

KLNCC_INLINE double weight_of(const Timeline& timeline, Index row) {
  return timeline.row_weight ? timeline.row_weight[row] : 1;
}

// Adds each row, times its weight and any `risk`, where it leaves, and subtracts it where it
// enters.
template <int W, class T>
void add_changes(const Timeline& timeline, const double* risk, RowsOf<T> rows,
                 T* __restrict nodes) {
  const Timeline::Node *exit = timeline.exit.data(), *entry = timeline.entry.data();
  const bool late = !timeline.entry.empty();
  for (Index k = 0, i = rows.first; k < rows.rows; ++k, ++i) {
    const auto value =
        Pack<T, W>::load(rows.data + k * W) * (weight_of(timeline, i) * (risk ? risk[i] : 1));
    add_to<W>(nodes + Index{exit[i]} * W, value);
    if (late) add_to<W>(nodes + Index{entry[i]} * W, value * -1);
  }
}

// Replaces each node by the sum of itself and the later nodes of its stratum.
template <int W, class T>
void sum_backwards(const Timeline& timeline, T* nodes) {
  for (Index s = 0; s + 1 < length(timeline.first_node); ++s) {
    Pack<T, W> sum = 0;
    for (Index k = timeline.first_node[s + 1] - 1, first = timeline.first_node[s]; k > first; --k)
      (sum = sum + Pack<T, W>::load(nodes + k * W)).store(nodes + k * W);
  }
}

// Gives each node the total of the rows at risk there, times their weights and any `risk`.
template <int W, class T>
void sum_at_risk(const Timeline& timeline, const double* risk, T* rows, T* __restrict nodes) {
  using Row = Pack<T, W>;
  if (!timeline.entry.empty()) {
    std::fill_n(nodes, timeline.nodes() * W, 0.0);
    add_changes<W>(timeline, risk, {rows, timeline.rows(), W}, nodes);
    return sum_backwards<W>(timeline, nodes);
  }
  // The sum stays in a register, and the last row to store it in a node has the whole of it.
  const Timeline::Node* exit = timeline.exit.data();
  const double* weight = timeline.row_weight;
  for (Index s = 0; s + 1 < length(timeline.first_node); ++s) {
    RunningSum<T, W> sum;
    for (Index i = timeline.first_row[s + 1] - 1, first = timeline.first_row[s]; i >= first;
         sum.end_run()) {
      for (const Index last = std::max(first, i - sum.kRun); i >= last; --i) {
        Row value = Row::load(rows + i * W);
        if (weight || risk) value = value * ((weight ? weight[i] : 1) * (risk ? risk[i] : 1));
        sum.add(value).store(nodes + Index{exit[i]} * W);
      }
    }
    Row(0).store(nodes + timeline.first_node[s] * W);
  }
  Row(0).store(nodes + timeline.first_node.back() * W);
  for (const Timeline::Tie& tie : timeline.ties) {
    T* next = nodes + (Index{tie.node} + 1) * W;
    if (tie.none_censored) Row::load(next + W).store(next);
  }
}

// Replaces each node by the sum of itself and the earlier nodes of its stratum.
template <int W, class T>
void sum_forwards(const Timeline& timeline, T* nodes) {
  for (Index s = 0; s + 1 < length(timeline.first_node); ++s) {
    RunningSum<T, W> sum;
    for (Index k = timeline.first_node[s], end = timeline.first_node[s + 1]; k < end;
         sum.end_run()) {
      for (const Index last = std::min(end, k + sum.kRun); k < last; ++k)
        sum.add(Pack<T, W>::load(nodes + k * W)).store(nodes + k * W);
    }
  }
}

// The rise of a cumulative sum while a row is at risk.
template <int W, class T>
KLNCC_INLINE Pack<T, W> while_at_risk(const Timeline& timeline, const T* nodes, Index i) {
  const auto at_exit = Pack<T, W>::load(nodes + Index{timeline.exit[i]} * W);
  if (timeline.entry.empty()) return at_exit;
  return at_exit - Pack<T, W>::load(nodes + Index{timeline.entry[i]} * W);
}

// Σ risk · hazard at exit is the sum over the events of (all the risk that the running sum has
// held) / (what it holds now), which is the factor by which subtraction has magnified rounding.
template <int W, class T>
bool keeps_digits(const Timeline& timeline, const T* risk, const T* hazard) {
  using Row = Pack<T, W>;
  if (timeline.entry.empty()) return true;
  Row sum = 0;
  for (Index i = 0; i < timeline.rows(); ++i) {
    sum += Row::load(risk + i * W) * weight_of(timeline, i) *
           Row::load(hazard + Index{timeline.exit[i]} * W);
  }
  return sum.largest() <= kMostMagnification * timeline.weighted_events;
}

// Writes each node's step of the hazard, and returns A.
template <int W, class T>
Lane step_hazard(const Timeline& timeline, const T* __restrict totals, T* __restrict hazard) {
  using Row = Pack<T, W>;
  LogTotals<W> logs(timeline.unweighted);
  const double* events = timeline.events.data();
  for (Index first = 0; first < timeline.nodes(); first += logs.kBatch) {
    const Index count = std::min(logs.kBatch, timeline.nodes() - first);
    const auto [kept, weights] = logs.next(count);
    std::copy_n(events + first, count, weights);
    for (Index k = 0; k < count; ++k) {
      const Row total = max(Row::load(totals + (first + k) * W), kLeastTotal<T>);
      (Row(events[first + k]) / total).store(hazard + (first + k) * W);
      const double counts = events[first + k] > 0 ? 1 : 0;
      (total * counts + (1 - counts)).store(kept + k * W);
    }
  }
  for (const Timeline::Tie& tie : timeline.ties) {
    TieHazard<W, W> terms(logs, tie.weight);
    TieHazard<W == 1 ? 8 : W, W> eights(logs, tie.weight);
    add_tie<W>(tie, totals, terms, eights);
    if (W == 1 && tie.count >= 8) terms.own += eights.own.sum(), terms.next += eights.next.sum();
    (terms.own * tie.weight).store(hazard + Index{tie.node} * W);
    (terms.next * tie.weight).store(hazard + (Index{tie.node} + 1) * W);
  }
  return logs.sum();
}

// On failure `lp` holds the risks.
template <int W, class T>
bool evaluate(const Timeline& timeline, const double* observed, T* __restrict lp, T* totals,
              T* hazard, Lane& result) {
  using Row = Pack<T, W>;
  constexpr Index kBatch = 2048 / W;  // rows that stay in cache between two passes
  const Index rows = timeline.rows();
  Pack<double, W> at_events = 0;
  for (Index first = 0; first < rows; first += kBatch) {
    const Index count = std::min(kBatch, rows - first);
    at_events += weighted_sum<W>(lp + first * W, observed + first, count);
    exponentiate(lp + first * W, count * W);
  }
  sum_at_risk<W>(timeline, nullptr, lp, totals);
  result = step_hazard<W>(timeline, totals, hazard) - at_events.to_lane();
  sum_forwards<W>(timeline, hazard);
  if (!keeps_digits<W>(timeline, lp, hazard)) return false;
  for (Index i = 0; i < rows; ++i) {
    const Row risk = Row::load(lp + i * W) * weight_of(timeline, i);
    (risk * while_at_risk<W>(timeline, hazard, i) - observed[i]).store(lp + i * W);
  }
  return true;
}

// Fills in what RunningCurvature keeps by node.
bool weigh_nodes(const Timeline& timeline, double* risk, double* __restrict totals,
                 double* __restrict hazard, double* __restrict own, double* __restrict with_next) {
  sum_at_risk<1>(timeline, nullptr, risk, totals);
  const double* events = timeline.events.data();
  for (Index k = 0, nodes = timeline.nodes(); k < nodes; ++k) {
    const double inverse = 1 / std::max(totals[k], kLeastTotal<double>);
    hazard[k] = events[k] * inverse, own[k] = hazard[k] * inverse, with_next[k] = 0;
  }
  for (const Timeline::Tie& tie : timeline.ties) {
    TieCurvature<1> terms;
    TieCurvature<8> eights;
    add_tie<1>(tie, totals, terms, eights);
    terms.add_to(tie, hazard, own, with_next);
    if (tie.count >= 8) eights.add_to(tie, hazard, own, with_next);
  }
  sum_forwards<1>(timeline, hazard);
  return keeps_digits<1>(timeline, risk, hazard);
}

// Weighs each node's total and its neighbours', and sums them forwards.
template <int W, class T>
void weigh_and_sum(const Timeline& timeline, const double* own, const double* with_next, T* nodes) {
  using Row = Pack<T, W>;
  for (Index s = 0; s + 1 < length(timeline.first_node); ++s) {
    RunningSum<T, W> sum;
    Row from_last = 0;
    for (Index k = timeline.first_node[s], end = timeline.first_node[s + 1]; k < end;
         sum.end_run()) {
      for (const Index last = std::min(end, k + sum.kRun); k < last; ++k) {
        const Row total = Row::load(nodes + k * W), next = Row::load(nodes + (k + 1) * W);
        sum.add(total * own[k] + next * with_next[k] + from_last).store(nodes + k * W);
        from_last = total * with_next[k];
      }
    }
  }
}

template <int W, class T>
void finish_rows(const Timeline& timeline, const double* risk, const double* hazard, const T* nodes,
                 RowsOf<T> rows) {
  using Row = Pack<T, W>;
  for (Index k = 0, i = rows.first; k < rows.rows; ++k, ++i) {
    const Row own = Row::load(rows.data + k * W) * while_at_risk<1>(timeline, hazard, i).sum();
    ((own - while_at_risk<W>(timeline, nodes, i)) * (risk[i] * weight_of(timeline, i)))
        .store(rows.data + k * W);
  }
}

// C's entry for two rows is the pair weight of the one that leaves first. U gives that row the
// whole of their two entries, so it needs only the sum of the later rows. An event of a tie has
// `with_next` more with each row beyond the tie.
template <int W>
void one_side(const Timeline& timeline, const double* risk, const double* hazard,
              const double* pair_weight, const double* with_next, RowValues rows,
              CurvatureSteps::Carried& carried) {
  using Row = Pack<double, W>;
  const Indices& first_row = timeline.first_row;
  Row sum = Row::load(carried.sum.value), saved = Row::load(carried.saved.value);
  Index last = rows.first + rows.rows;
  auto stratum_end = std::lower_bound(first_row.begin(), first_row.end(), last);
  for (Index first; last > rows.first; last = first, --stratum_end) {
    if (last == *stratum_end) sum = 0;
    first = std::max(stratum_end[-1], rows.first);
    for (Index i = last - 1; i >= first; --i) {
      const Index node = timeline.exit[i];
      const double weight = risk[i] * weight_of(timeline, i);
      double* place = rows.data + (i - rows.first) * W;
      const Row value = Row::load(place) * weight;
      Row result = value * hazard[node] - (sum + sum + value) * (weight * pair_weight[node]);
      if (with_next[node] != 0) {
        if (std::exchange(carried.saved_node, node) != node) saved = sum;
        result = result - saved * (2 * weight * with_next[node]);
      }
      result.store(place);
      sum += value;
    }
  }
  sum.store(carried.sum.value), saved.store(carried.saved.value);
}
