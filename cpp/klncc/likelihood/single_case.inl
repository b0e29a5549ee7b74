// Returns −ℓ, and replaces lp by weight · (softmax(lp) − observed · ξ). Sets go in batches that
// stay in cache, so that exp and log run over long arrays however small the sets are. Risks are
// relative to the case's, which then needs no exp. Without `kCases`, lp is already that: it has no
// row for a case. `kControls` is the number in every set, or 0 if they vary.
template <int W, int kControls, bool kCases, class T>
Lane softmax_by_set(const MatchedSets& sets, const Index* case_row, const double* unequal_weights,
                    double observed, T* lp, Runtime& runtime) {
  using Row = Pack<T, W>;
  constexpr Index kBatch = 1024 / W;
  const double* weight = sets.weight.data();
  const auto start = [starts = sets.start.data()](Index s) {
    return kControls ? s * (kControls + kCases) : starts[s];
  };
  const auto controls_of = [start](Index s) {
    return kControls ? kControls : start(s + 1) - start(s) - kCases;
  };
  Lane loss;
  alignas(64) double totals[kBatch * W];
  for (Index first = 0; first < sets.count(); first += kBatch) {
    const Index last = std::min(first + kBatch, sets.count());
    const Index controls = start(last) - start(first) - (last - first) * kCases;
    const Scratch<T> room(runtime, controls * W * kCases);
    T* const risk = kCases ? room.data() : lp + start(first) * W;
    const auto risks_of = [=](Index s) {
      return risk + (start(s) - start(first) - (s - first) * kCases) * W;
    };
    // A set's k-th control is in its row k, or in the next if that is not before the case.
    for (Index s = first; kCases && s < last; ++s) {
      const T* __restrict set = lp + start(s) * W;
      T* __restrict risks = risks_of(s);
      const Index own = case_row[s] - start(s);
      const Row base = Row::load(set + own * W);
      for (Index k = 0, count = controls_of(s); k < count; ++k)
        (Row::load(set + (k + (k >= own)) * W) - base).store(risks + k * W);
    }
    // Where a control's risk would overflow, all in its set are scaled down, the case's too.
    const bool scaled = !(Extremes<W, T>(risk, controls).top.largest() <= kLargestLogRisk<T>);
    for (Index s = first; scaled && s < last; ++s) {
      T* risks = risks_of(s);
      const Index count = controls_of(s);
      const Row excess = max(Extremes<W, T>(risks, count).top - kLargestLogRisk<T>, 0);
      for (Index k = 0; k < count; ++k) (Row::load(risks + k * W) - excess).store(risks + k * W);
      loss += excess.to_lane() * weight[s];
    }
    exponentiate(risk, controls * W);
    for (Index s = first; s < last; ++s) {
      T* set = lp + start(s) * W;
      const T* risks = kCases ? risks_of(s) : set;
      const Index count = controls_of(s), own = kCases ? case_row[s] - start(s) : count;
      Row others = Row::load(risks);
      for (Index k = 1; k < count; ++k) others += Row::load(risks + k * W);
      const Row total = others + 1, scale = Row(weight[s]) / total;
      total.store(totals + (s - first) * W);
      for (Index k = 0; k < count; ++k)
        (Row::load(risks + k * W) * scale).store(set + (k + (k >= own)) * W);
      if (kCases) ((Row(1 - observed) - others * observed) * scale).store(set + own * W);
    }
    const double* weights = unequal_weights ? unequal_weights + first : nullptr;
    loss += sum_of_logarithms({totals, last - first, W}, weights);
  }
  return loss;
}

// v ← weight · p · (v − Σ p v) in each set, where expected = weight · p.
template <int W, class T>
void centre_and_weigh(const MatchedSets& sets, const double* expected, T* values) {
  using Row = Pack<T, W>;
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
