// Returns −ℓ, and replaces lp by weight · (softmax(lp) − observed · ξ). Sets go in batches that
// stay in cache, so that exp and log run over long arrays however small the sets are.
template <int W>
Lane softmax_by_set(const MatchedSets& sets, const Index* case_row, double observed, double* lp) {
  using Row = Pack<double, W>;
  constexpr Index kBatch = 512 / W;
  const Index* start = sets.start.data();
  const double* weight = sets.weight.data();
  Row loss = 0;
  for (Index first = 0; first < sets.count(); first += kBatch) {
    const Index last = std::min(first + kBatch, sets.count());
    Row batch_loss = 0;
    for (Index s = first; s < last; ++s) {
      Row top = Row::load(lp + start[s] * W);
      for (Index i = start[s] + 1; i < start[s + 1]; ++i) top = max(top, Row::load(lp + i * W));
      batch_loss += (top - Row::load(lp + case_row[s] * W)) * weight[s];
      for (Index i = start[s]; i < start[s + 1]; ++i)
        (Row::load(lp + i * W) - top).store(lp + i * W);
    }
    exponentiate(lp + start[first] * W, (start[last] - start[first]) * W);
    alignas(64) double totals[kBatch * W];
    for (Index s = first; s < last; ++s) {
      Row total = 0;
      for (Index i = start[s]; i < start[s + 1]; ++i) total += Row::load(lp + i * W);
      total.store(totals + (s - first) * W);
      const Row scale = Row(weight[s]) / total;
      for (Index i = start[s]; i < start[s + 1]; ++i)
        (Row::load(lp + i * W) * scale).store(lp + i * W);
      (Row::load(lp + case_row[s] * W) - observed * weight[s]).store(lp + case_row[s] * W);
    }
    take_logarithms(totals, (last - first) * W);
    for (Index s = first; s < last; ++s)
      batch_loss += Row::load(totals + (s - first) * W) * weight[s];
    loss += batch_loss;
  }
  return loss.to_lane();
}

// v ← weight · p · (v − Σ p v) in each set, where expected = weight · p.
template <int W>
void centre_and_weigh(const MatchedSets& sets, const double* expected, double* values) {
  using Row = Pack<double, W>;
  const Index* start = sets.start.data();
  for (Index s = 0, count = sets.count(); s < count; ++s) {
    Row mean = 0;
    for (Index i = start[s]; i < start[s + 1]; ++i) mean += Row::load(values + i * W) * expected[i];
    mean = mean * (1 / sets.weight[s]);
    for (Index i = start[s]; i < start[s + 1]; ++i) {
      ((Row::load(values + i * W) - mean) * expected[i]).store(values + i * W);
    }
  }
}

// v ← weight · p · (d² − Σ p d²) in each set, where d = v − Σ p v.
template <int W>
void third_cumulants(const MatchedSets& sets, const double* expected, double* values) {
  using Row = Pack<double, W>;
  const Index* start = sets.start.data();
  for (Index s = 0, count = sets.count(); s < count; ++s) {
    const double per_weight = 1 / sets.weight[s];
    Row mean = 0, variance = 0;
    for (Index i = start[s]; i < start[s + 1]; ++i)
      mean += Row::load(values + i * W) * (expected[i] * per_weight);
    for (Index i = start[s]; i < start[s + 1]; ++i) {
      const Row deviation = Row::load(values + i * W) - mean, square = deviation * deviation;
      variance += square * (expected[i] * per_weight);
      square.store(values + i * W);
    }
    for (Index i = start[s]; i < start[s + 1]; ++i)
      ((Row::load(values + i * W) - variance) * expected[i]).store(values + i * W);
  }
}
