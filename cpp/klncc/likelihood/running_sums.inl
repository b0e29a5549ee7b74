// Passes along a timeline. `nodes` holds W lanes for each node.

template <int W>
KLNCC_INLINE void add_to(double* place, const Pack<double, W>& value) {
  (Pack<double, W>::load(place) + value).store(place);
}

KLNCC_INLINE double weight_of(const Timeline& timeline, Index row) {
  return timeline.row_weight ? timeline.row_weight[row] : 1;
}

// Adds each row, times its weight and any `risk`, where it leaves, and subtracts it where it
// enters.
template <int W>
void add_changes(const Timeline& timeline, const double* risk, RowValues rows,
                 double* __restrict nodes) {
  const Timeline::Node *exit = timeline.exit.data(), *entry = timeline.entry.data();
  const bool late = !timeline.entry.empty();
  for (Index k = 0, i = rows.first; k < rows.rows; ++k, ++i) {
    const auto value =
        Pack<double, W>::load(rows.data + k * W) * (weight_of(timeline, i) * (risk ? risk[i] : 1));
    add_to<W>(nodes + Index{exit[i]} * W, value);
    if (late) add_to<W>(nodes + Index{entry[i]} * W, value * -1);
  }
}

// Replaces each node by the sum of itself and the later nodes of its stratum.
template <int W>
void sum_backwards(const Timeline& timeline, double* nodes) {
  for (Index s = 0; s + 1 < length(timeline.first_node); ++s) {
    Pack<double, W> sum = 0;
    for (Index k = timeline.first_node[s + 1] - 1, first = timeline.first_node[s]; k > first; --k)
      (sum = sum + Pack<double, W>::load(nodes + k * W)).store(nodes + k * W);
  }
}

// The same with the earlier nodes.
template <int W>
void sum_forwards(const Timeline& timeline, double* nodes) {
  for (Index s = 0; s + 1 < length(timeline.first_node); ++s) {
    Pack<double, W> sum = 0;
    for (Index k = timeline.first_node[s], end = timeline.first_node[s + 1]; k < end; ++k)
      (sum = sum + Pack<double, W>::load(nodes + k * W)).store(nodes + k * W);
  }
}

// The rise of a cumulative sum while a row is at risk.
template <int W>
KLNCC_INLINE Pack<double, W> while_at_risk(const Timeline& timeline, const double* nodes, Index i) {
  const auto at_exit = Pack<double, W>::load(nodes + Index{timeline.exit[i]} * W);
  if (timeline.entry.empty()) return at_exit;
  return at_exit - Pack<double, W>::load(nodes + Index{timeline.entry[i]} * W);
}

// A total that subtraction has wiped out stays positive, and then fails keeps_digits().
template <int W>
KLNCC_INLINE Pack<double, W> total_of(const Timeline::Term& term, const double* totals) {
  using Row = Pack<double, W>;
  const double* own = totals + term.node * W;
  return max(Row::load(own) * term.share + Row::load(own + W) * (1 - term.share), kLeastTotal);
}

// Shares out an amount for a term between its two nodes.
template <int W>
KLNCC_INLINE void add_to_nodes(const Timeline::Term& term, const Pack<double, W>& amount,
                               double* nodes) {
  add_to<W>(nodes + term.node * W, amount * term.share);
  if (term.share < 1) add_to<W>(nodes + (term.node + 1) * W, amount * (1 - term.share));
}

// Σ risk · hazard at exit is the sum over the events of (all the risk that the running sum has
// held) / (what it holds now), which is the factor by which subtraction has magnified rounding.
template <int W>
bool keeps_digits(const Timeline& timeline, const double* risk, const double* hazard) {
  using Row = Pack<double, W>;
  if (timeline.entry.empty()) return true;
  Row sum = 0;
  for (Index i = 0; i < timeline.rows(); ++i) {
    sum += Row::load(risk + i * W) * weight_of(timeline, i) *
           Row::load(hazard + Index{timeline.exit[i]} * W);
  }
  return sum.largest() <= kMostMagnification * timeline.weighted_events;
}

// `totals` and `hazard` start at zero. On failure `lp` holds the risks.
template <int W>
bool evaluate(const Timeline& timeline, const double* observed, double* lp, double* totals,
              double* hazard, Lane& result) {
  using Row = Pack<double, W>;
  constexpr Index kBatch = 2048 / W;  // rows or terms that stay in cache between two passes
  const RowValues rows{lp, timeline.rows(), W};
  Row loss = 0;
  for (Index first = 0; first < rows.rows; first += kBatch) {
    const Index count = std::min(kBatch, rows.rows - first);
    loss = loss - weighted_sum<W>(lp + first * W, observed + first, count);
    exponentiate(lp + first * W, count * W);
    add_changes<W>(timeline, nullptr, rows.slice(first, count), totals);
  }
  sum_backwards<W>(timeline, totals);
  for (Index first = 0; first < length(timeline.terms); first += kBatch) {
    const Index count = std::min(kBatch, length(timeline.terms) - first);
    alignas(64) double logs[kBatch * W], events[kBatch];
    for (Index t = 0; t < count; ++t) {
      const Timeline::Term term = timeline.terms[first + t];
      const Row total = total_of<W>(term, totals);
      total.store(logs + t * W);
      add_to_nodes<W>(term, Row(events[t] = term.weighted_events) / total, hazard);
    }
    take_logarithms(logs, count * W);
    loss += weighted_sum<W>(logs, events, count);
  }
  sum_forwards<W>(timeline, hazard);
  if (!keeps_digits<W>(timeline, lp, hazard)) return false;
  for (Index i = 0; i < rows.rows; ++i) {
    const Row risk = Row::load(lp + i * W) * weight_of(timeline, i);
    (risk * while_at_risk<W>(timeline, hazard, i) - observed[i]).store(lp + i * W);
  }
  result = loss.to_lane();
  return true;
}

// Fills in what RunningCurvature keeps by node. Those arrays, and `totals`, start at zero.
bool weigh_nodes(const Timeline& timeline, double* risk, double* totals, double* hazard,
                 double* own, double* with_next) {
  add_changes<1>(timeline, nullptr, {risk, timeline.rows(), 1}, totals);
  sum_backwards<1>(timeline, totals);
  for (const Timeline::Term& term : timeline.terms) {
    const double inverse = 1 / total_of<1>(term, totals).sum(), rest = 1 - term.share;
    const double jump = term.weighted_events * inverse, weight = jump * inverse;
    add_to_nodes<1>(term, jump, hazard);
    own[term.node] += weight * term.share * term.share;
    if (rest == 0) continue;
    own[term.node + 1] += weight * rest * rest;
    with_next[term.node] += weight * term.share * rest;
  }
  sum_forwards<1>(timeline, hazard);
  return keeps_digits<1>(timeline, risk, hazard);
}

template <int W>
void couple_nodes(const Timeline& timeline, const double* own, const double* with_next,
                  double* nodes) {
  using Row = Pack<double, W>;
  sum_backwards<W>(timeline, nodes);
  for (Index s = 0; s + 1 < length(timeline.first_node); ++s) {
    Row sum = 0, from_last = 0;
    for (Index k = timeline.first_node[s], end = timeline.first_node[s + 1]; k < end; ++k) {
      const Row total = Row::load(nodes + k * W);
      sum += total * own[k] + Row::load(nodes + (k + 1) * W) * with_next[k] + from_last;
      from_last = total * with_next[k];
      sum.store(nodes + k * W);
    }
  }
}

template <int W>
void finish_rows(const Timeline& timeline, const double* risk, const double* hazard,
                 const double* nodes, RowValues rows) {
  using Row = Pack<double, W>;
  for (Index k = 0, i = rows.first; k < rows.rows; ++k, ++i) {
    const Row own = Row::load(rows.data + k * W) * while_at_risk<1>(timeline, hazard, i).sum();
    ((own - while_at_risk<W>(timeline, nodes, i)) * (risk[i] * weight_of(timeline, i)))
        .store(rows.data + k * W);
  }
}
