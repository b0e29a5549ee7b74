// Passes over the risk graph. `nodes` holds W lanes for each node. Sums go up from the rows into
// nodes and then along the links, and their transposes come down the same way.

// A weight is one number for all the lanes, or a Lane with one for each.
KLNCC_INLINE double load_weight(double weight) { return weight; }
KLNCC_INLINE Pack<double, kLanes> load_weight(const Lane& weight) {
  return Pack<double, kLanes>::load(weight.value);
}

template <int W, class Weight>
KLNCC_INLINE void add_multiple(const double* from, const Weight& weight, double* to) {
  (Pack<double, W>::load(to) + Pack<double, W>::load(from) * load_weight(weight)).store(to);
}

template <int W>
void add_rows(const RiskGraph& graph, const EdgeWeights& weights, RowValues rows, double* nodes) {
  const Index *start = graph.uses.start.data() + rows.first, *node = graph.uses.value.data();
  const double* weight = weights.uses.data();
  for (Index i = 0; i < rows.rows; ++i) {
    for (Index e = start[i], end = start[i + 1]; e < end; ++e)
      add_multiple<W>(rows.data + i * W, weight[e], nodes + node[e] * W);
  }
}

template <int W, class Weight>
void climb(const RiskGraph& graph, const Weight* weight, double* nodes) {
  for (const Link link : graph.links)
    add_multiple<W>(nodes + link.from * W, *weight++, nodes + link.to * W);
}

template <int W, class Weight>
void descend(const RiskGraph& graph, const Weight* weight, double* nodes) {
  const Link* link = graph.links.data();
  for (Index e = length(graph.links) - 1; e >= 0; --e)
    add_multiple<W>(nodes + link[e].to * W, weight[e], nodes + link[e].from * W);
}

// Replaces each of `rows` by finish(its number, its lanes, what reaches it from the nodes).
template <int W, class Finish>
KLNCC_INLINE void finish_rows(const RiskGraph& graph, const EdgeWeights& weights,
                              const double* nodes, RowValues rows, Finish finish) {
  using Row = Pack<double, W>;
  const Index *start = graph.uses.start.data() + rows.first, *node = graph.uses.value.data();
  const double* weight = weights.uses.data();
  for (Index i = 0; i < rows.rows; ++i) {
    Row sum = 0;
    for (Index e = start[i]; e < start[i + 1]; ++e)
      sum += Row::load(nodes + node[e] * W) * weight[e];
    finish(rows.first + i, Row::load(rows.data + i * W), sum).store(rows.data + i * W);
  }
}

// Ways to finish. They are not lambdas, which not every compiler builds for the instruction set of
// the code around them.
template <class Weight>
struct RiskTimesHazardLessObserved {
  const Weight* observed;
  template <class Row>
  KLNCC_INLINE Row operator()(Index i, const Row& risk, const Row& hazard) const {
    return risk * hazard - load_weight(observed[i]);
  }
};

struct ValueTimesExpectedLessMeans {
  const double* expected;
  template <class Row>
  KLNCC_INLINE Row operator()(Index i, const Row& value, const Row& means) const {
    return value * expected[i] - means;
  }
};

struct WhatArrives {
  template <class Row>
  KLNCC_INLINE Row operator()(Index, const Row&, const Row& arrived) const {
    return arrived;
  }
};

// Makes each stratum's largest lp zero, and returns the widest spread within a stratum.
template <int W, class T>
double shift_strata(const Indices& start, T* lp) {
  using Row = Pack<T, W>;
  Row spread = 0;
  for (Index s = 0; s + 1 < length(start); ++s) {
    const Index begin = start[s], end = start[s + 1];
    const auto [top, bottom] = Extremes<W, T>(lp + begin * W, end - begin);
    for (Index i = begin; i < end; ++i) (Row::load(lp + i * W) - top).store(lp + i * W);
    spread = max(spread, top - bottom);
  }
  return spread.largest();
}

// A row's expected events are its risk times the sum of events / total over its risk sets.
template <int W, class Weight>
Lane evaluate_shifted(const RiskGraph& graph, const Weight* links, const Weight* node_events,
                      const Weight* observed, double* lp, double* nodes) {
  using Row = Pack<double, W>;
  constexpr Index kBatch = 2048 / W;  // rows or nodes that stay in cache between two passes
  const RowValues rows{lp, graph.rows(), W};
  std::fill_n(nodes, graph.nodes * W, 0.0);
  Row loss = 0;
  for (Index first = 0; first < graph.rows(); first += kBatch) {
    const Index last = std::min(first + kBatch, graph.rows());
    for (Index i = first; i < last; ++i)
      loss = loss - Row::load(lp + i * W) * load_weight(observed[i]);
    exponentiate(lp + first * W, (last - first) * W);
    add_rows<W>(graph, graph.weights, rows.slice(first, last - first), nodes);
  }
  climb<W>(graph, links, nodes);
  for (Index first = 0; first < graph.nodes; first += kBatch) {
    const Index last = std::min(first + kBatch, graph.nodes);
    alignas(64) double logs[kBatch * W];
    std::copy(nodes + first * W, nodes + last * W, logs);
    take_logarithms(logs, (last - first) * W);
    for (Index k = first; k < last; ++k) {
      loss += Row::load(logs + (k - first) * W) * load_weight(node_events[k]);
      (Row(load_weight(node_events[k])) / Row::load(nodes + k * W)).store(nodes + k * W);
    }
  }
  descend<W>(graph, links, nodes);
  finish_rows<W>(graph, graph.weights, nodes, rows, RiskTimesHazardLessObserved<Weight>{observed});
  return loss.to_lane();
}

// v_i ← Σ events · P(i | risk set) · (v_i − the risk set's mean of v). This turns the sums of the
// rows into each node's part of the means' term, and the next finishes some rows.
template <int W>
void weigh_means(const RiskGraph& graph, const EdgeWeights& shares, const double* node_events,
                 double* nodes) {
  climb<W>(graph, shares.links.data(), nodes);
  for (Index k = 0, count = graph.nodes; k < count; ++k)
    (Pack<double, W>::load(nodes + k * W) * node_events[k]).store(nodes + k * W);
  descend<W>(graph, shares.links.data(), nodes);
}

template <int W>
void covary(const RiskGraph& graph, const EdgeWeights& shares, const double* expected,
            const double* nodes, RowValues rows) {
  finish_rows<W>(graph, shares, nodes, rows, ValueTimesExpectedLessMeans{expected});
}

// Shares out each node's events among its rows.
void distribute(const RiskGraph& graph, const EdgeWeights& shares, double* node_events,
                double* rows) {
  descend<1>(graph, shares.links.data(), node_events);
  finish_rows<1>(graph, shares, node_events, {rows, graph.rows(), 1}, WhatArrives{});
}

// v_i ← Σ events · P(i | risk set) · ((v_i − the risk set's mean)² − its variance). Moments are
// taken about each node's own mean, so that an outlier costs no digits. `flow` holds the events
// that pass through each node. `nodes` has room for three arrays, and starts at zero.
template <int W>
void third_cumulants(const RiskGraph& graph, const EdgeWeights& shares, const double* node_events,
                     const double* flow, double* nodes, RowValues rows) {
  using Row = Pack<double, W>;
  double *mean = nodes, *first = mean + graph.nodes * W, *second = first + graph.nodes * W;
  const Index *start = graph.uses.start.data(), *node = graph.uses.value.data();
  add_rows<W>(graph, shares, rows, mean);
  climb<W>(graph, shares.links.data(), mean);
  // On the way up, `second` holds the variances.
  for (Index i = 0; i < rows.rows; ++i) {
    for (Index e = start[i]; e < start[i + 1]; ++e) {
      const Index to = node[e] * W;
      const Row gap = Row::load(rows[i]) - Row::load(mean + to);
      (Row::load(second + to) + gap * gap * shares.uses[e]).store(second + to);
    }
  }
  for (Index e = 0; e < length(graph.links); ++e) {
    const Index from = graph.links[e].from * W, to = graph.links[e].to * W;
    const Row gap = Row::load(mean + from) - Row::load(mean + to);
    (Row::load(second + to) + (Row::load(second + from) + gap * gap) * shares.links[e])
        .store(second + to);
  }
  // On the way down, with g = a node's mean less a risk set's, they hold the sums of events · g and
  // of events · (g² − variance) over the risk sets that the node is part of.
  for (Index k = 0; k < graph.nodes; ++k)
    (Row::load(second + k * W) * -node_events[k]).store(second + k * W);
  for (Index e = length(graph.links) - 1; e >= 0; --e) {
    const Index from = graph.links[e].from * W, to = graph.links[e].to * W;
    const Row gap = Row::load(mean + from) - Row::load(mean + to), above = Row::load(first + to);
    const Row moved = above + gap * flow[graph.links[e].to];
    (Row::load(first + from) + moved * shares.links[e]).store(first + from);
    (Row::load(second + from) + (Row::load(second + to) + (above + moved) * gap) * shares.links[e])
        .store(second + from);
  }
  for (Index i = 0; i < rows.rows; ++i) {
    Row sum = 0;
    for (Index e = start[i]; e < start[i + 1]; ++e) {
      const Index to = node[e] * W;
      const Row gap = Row::load(rows[i]) - Row::load(mean + to);
      sum += (Row::load(second + to) + (Row::load(first + to) * 2 + gap * flow[node[e]]) * gap) *
             shares.uses[e];
    }
    sum.store(rows[i]);
  }
}
