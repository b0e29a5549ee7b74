// Tables have a row for each row of the set, and a column k − 1 for k = 1..cases.

// A row this far above the d-th largest lp is surely a case, and one this far below surely not.
constexpr double kCertain = 300;
// Keeps chances that no longer matter out of the slow subnormal range.
constexpr double kTiny = 1e-120;
// A large set's curvature leaves out the counts that are less likely than this.
constexpr double kUnlikely = 1e-25;

// Writes lp, centred and clamped so that no ratio of risks overflows. Returns the part of −ℓ that
// is linear in lp.
template <int W>
Lane centre(const SetView& set, double* centred) {
  using Row = Pack<double, W>;
  auto [top, bottom] = Extremes<W>(set.values, set.rows, set.stride);
  if ((top - bottom).largest() > kCertain) {
    double pivots[W];
    Doubles sorted(set.rows);
    for (int lane = 0; lane < W; ++lane) {
      for (Index i = 0; i < set.rows; ++i) {
        const double lp = set.values[i * set.stride + lane];
        sorted[i] = std::isnan(lp) ? 0 : -lp;
      }
      std::nth_element(sorted.begin(), sorted.begin() + set.cases - 1, sorted.end());
      pivots[lane] = -sorted[set.cases - 1];
    }
    top = Row::load(pivots);
  }
  Row linear = 0;
  for (Index i = 0; i < set.rows; ++i) {
    const Row lp = Row::load(set.values + i * set.stride) - top;
    linear += max(lp - kCertain, 0) - lp * set.is_case[i];
    min(max(lp, -kCertain), kCertain).store(centred + i * W);
  }
  return linear.to_lane();
}

// Fills the table `take`, and leaves ρ_1..ρ_d in `ratio`. `skip` holds cases + 1 values.
template <int W>
KLNCC_INLINE void fill_takes(const SetView& set, const double* risk, double* __restrict take,
                             double* __restrict ratio, double* __restrict skip) {
  using Row = Pack<double, W>;
  std::fill_n(ratio, set.cases * W, 0.0);
  Row(1).store(skip);
  for (Index i = 0; i < set.rows; ++i, take += set.cases * W) {
    const Row r = Row::load(risk + i * W);
    const Index reachable = std::min(i + 1, set.cases);
    for (Index k = 0; k < reachable; ++k) {
      const Row rho = Row::load(ratio + k * W), inverse = Row(1) / (rho + r);
      (r * inverse).store(take + k * W);
      (rho * inverse).store(skip + (k + 1) * W);
    }
    for (Index k = 0; k < reachable; ++k) {
      ((Row::load(ratio + k * W) + r) * Row::load(skip + k * W)).store(ratio + k * W);
    }
  }
}

// The counts k − 1 that can be left for rows 0..i, on the way back from the last row.
KLNCC_INLINE std::pair<Index, Index> possible_counts(const SetView& set, Index i) {
  if (set.likely) return {set.likely[i].begin, set.likely[i].end};
  return {std::max<Index>(set.cases - (set.rows - i), 0), std::min(i + 1, set.cases)};
}

// Moves `flow[k]` from count k to count k − 1, and returns the total moved.
template <int W>
KLNCC_INLINE Pack<double, W> move_down(double* __restrict state, const double* __restrict flow,
                                       Index low, Index high) {
  using Row = Pack<double, W>;
  Row total = 0;
  for (Index k = low; k < high; ++k) total += Row::load(flow + k * W);
  for (Index k = low; k < high; ++k) {
    (Row::load(state + k * W) - Row::load(flow + k * W)).store(state + k * W);
  }
  for (Index k = std::max<Index>(low, 1); k < high; ++k) {
    (Row::load(state + (k - 1) * W) + Row::load(flow + k * W) + kTiny).store(state + (k - 1) * W);
  }
  return total;
}

// Adds the set's −ℓ to `loss`, and replaces lp by the gradient.
template <int W>
void evaluate_set(const SetView& set, double* scratch, double* loss) {
  using Row = Pack<double, W>;
  const Index d = set.cases;
  double *risk = scratch, *ratio = risk + set.rows * W, *flow = ratio + d * W;
  double* take = flow + (d + 1) * W;
  Row value = Row::load(centre<W>(set, risk).value);
  exponentiate(risk, set.rows * W);
  fill_takes<W>(set, risk, take, ratio, flow);
  take_logarithms(ratio, d * W);
  for (Index k = 0; k < d; ++k) value += Row::load(ratio + k * W);
  (Row::load(loss) + value * set.weight).store(loss);

  double* chance = ratio;  // that k cases remain for the rows up to i
  std::fill_n(chance, d * W, 0.0);
  Row(1).store(chance + (d - 1) * W);
  for (Index i = set.rows - 1; i >= 0; --i) {
    const auto [low, high] = possible_counts(set, i);
    for (Index k = low; k < high; ++k) {
      (Row::load(chance + k * W) * Row::load(take + (i * d + k) * W)).store(flow + k * W);
    }
    const Row expected = move_down<W>(chance, flow, low, high);
    ((expected - set.is_case[i]) * set.weight).store(set.values + i * set.stride);
  }
}

// Leaves in `scratch` what all the lanes of covary() share. In a large set the walk keeps within a
// few times √rows of its mean, so this also finds the `likely` counts at each row.
void prepare_walk(const SetView& set, const double* risk, double* scratch,
                  std::vector<Span>& likely) {
  const Index d = set.cases;
  double *chance = scratch, *flow = chance + d, *take = flow + d + 1;
  fill_takes<1>(set, risk, take, chance, flow);
  if (!set.large()) return;
  likely.resize(set.rows);
  std::fill_n(chance, d, 0.0);
  chance[d - 1] = 1;
  for (Index i = set.rows - 1, low = d, high = d; i >= 0; --i) {
    const auto [least, most] = possible_counts(set, i);
    high = std::min(high, most), low = std::min(std::max(low - 1, least), high);
    while (low < high && chance[low] < kUnlikely) ++low;
    while (low < high && chance[high - 1] < kUnlikely) --high;
    likely[i] = {low, high};
    for (Index k = low; k < high; ++k) flow[k] = chance[k] * take[i * d + k];
    move_down<1>(chance, flow, low, high);
  }
}

// v ← weight · Cov(ξ, ξ·v): the derivative of the walk above in the direction v.
template <int W>
void covary(const SetView& set, double* scratch) {
  using Row = Pack<double, W>;
  const Index d = set.cases;
  double *chance = scratch, *flow = chance + d, *take = flow + d + 1;
  double *mean = take + set.rows * d, *flow_change = mean + (d + 1) * W;
  double* take_change = flow_change + d * W;  // Its rows hold the possible counts alone.
  Index cells = 0;

  // mean[k] is the expected sum of v over the cases, given that k of the rows so far are cases.
  std::fill_n(mean, (d + 1) * W, 0.0);
  for (Index i = 0; i < set.rows; ++i) {
    const Row v = Row::load(set.values + i * set.stride);
    const auto [low, high] = possible_counts(set, i);
    const double* __restrict taken = take + i * d;
    double* __restrict gain = take_change + (cells - low) * W;
    cells += high - low;
    for (Index k = low; k < high; ++k) {
      ((v + Row::load(mean + k * W) - Row::load(mean + (k + 1) * W)) * taken[k])
          .store(gain + k * W);
    }
    for (Index k = low; k < high; ++k) {
      (Row::load(mean + (k + 1) * W) + Row::load(gain + k * W)).store(mean + (k + 1) * W);
      (Row::load(gain + k * W) * (1 - taken[k])).store(gain + k * W);
    }
  }

  double* chance_change = mean;
  std::fill_n(chance_change, d * W, 0.0);
  std::fill_n(chance, d, 0.0);
  chance[d - 1] = 1;
  for (Index i = set.rows - 1; i >= 0; --i) {
    const auto [low, high] = possible_counts(set, i);
    cells -= high - low;
    for (Index k = low; k < high; ++k) flow[k] = chance[k] * take[i * d + k];
    for (Index k = low; k < high; ++k) {
      (Row::load(chance_change + k * W) * take[i * d + k] +
       Row::load(take_change + (cells + k - low) * W) * chance[k])
          .store(flow_change + k * W);
    }
    move_down<1>(chance, flow, low, high);
    const Row change = move_down<W>(chance_change, flow_change, low, high);
    (change * set.weight).store(set.values + i * set.stride);
  }
}

// v ← weight · Cov(ξ, (S − E S)²), where S = ξ·v. Each step of the walk back changes what S is
// expected to be. The walk carries the first two moments of the change so far, for each count.
template <int W>
void third_cumulants(const SetView& set, const double* risk, double* scratch) {
  using Row = Pack<double, W>;
  const Index d = set.cases;
  double *chance = scratch, *take = chance + 2 * d + 1;
  double *mean = take + set.rows * d, *variance = mean + (d + 1) * W;
  double *gaps = variance + (d + 1) * W, *variances_before = gaps + set.rows * d * W;
  fill_takes<1>(set, risk, take, chance, chance + d);

  // The mean and variance of S over the rows so far, given that k of them are cases. The gap is
  // how much higher that mean is if row i is one of them than if it is not.
  std::fill_n(mean, 2 * (d + 1) * W, 0.0);
  for (Index i = 0; i < set.rows; ++i) {
    const Row v = Row::load(set.values + i * set.stride);
    const auto [low, high] = possible_counts(set, i);
    for (Index k = high - 1; k >= low; --k) {
      const double taken = take[i * d + k];
      const Row skipped = Row::load(mean + (k + 1) * W), before = Row::load(variance + k * W);
      const Row gap = v + Row::load(mean + k * W) - skipped;
      gap.store(gaps + (i * d + k) * W);
      before.store(variances_before + (i * d + k) * W);
      (skipped + gap * taken).store(mean + (k + 1) * W);
      ((Row::load(variance + (k + 1) * W) + gap * gap * taken) * (1 - taken) + before * taken)
          .store(variance + (k + 1) * W);
    }
  }

  const Row total_variance = Row::load(variance + d * W);
  double *first = mean, *second = variance;
  std::fill_n(first, 2 * (d + 1) * W, 0.0);
  std::fill_n(chance, d, 0.0);
  chance[d - 1] = 1;
  for (Index i = set.rows - 1; i >= 0; --i) {
    const auto [low, high] = possible_counts(set, i);
    Row cumulant = 0;
    for (Index k = low; k < high; ++k) {
      const double taken = take[i * d + k], here = chance[k];
      const Row gap = Row::load(gaps + (i * d + k) * W), up = gap * (1 - taken),
                down = gap * -taken;
      const Row a = Row::load(first + k * W), b = Row::load(second + k * W);
      const Row a_up = a + up * here, b_up = (b + (a + a_up) * up) * taken,
                a_down = a + down * here;
      cumulant +=
          b_up + (Row::load(variances_before + (i * d + k) * W) - total_variance) * (here * taken);
      chance[k] = here * (1 - taken);
      (a_down * (1 - taken)).store(first + k * W);
      ((b + (a + a_down) * down) * (1 - taken)).store(second + k * W);
      if (k == 0) continue;
      chance[k - 1] += here * taken + kTiny;
      (Row::load(first + (k - 1) * W) + a_up * taken + kTiny).store(first + (k - 1) * W);
      (Row::load(second + (k - 1) * W) + b_up + kTiny).store(second + (k - 1) * W);
    }
    (cumulant * set.weight).store(set.values + i * set.stride);
  }
}
