// The terms weight · log(total) of a timeline, and the sums over those of one of Efron's ties.

// Adds up weight · log(total) over A's terms, a batch at a time.
template <int W>
class LogTotals {
 public:
  static constexpr Index kBatch = 2048 / W;

  explicit LogTotals(bool unweighted) : unweighted_(unweighted) {}

  // Room for `count` more totals and their weights.
  KLNCC_INLINE std::pair<double*, double*> next(Index count) {
    if (used_ + count > kBatch) sum();
    const Index first = std::exchange(used_, used_ + count);
    return {totals_ + first * W, weights_ + first};
  }
  const Lane& sum() {
    const RowValues totals{totals_, std::exchange(used_, 0), W};
    return sum_ += sum_of_logarithms(totals, unweighted_ ? nullptr : weights_);
  }

 private:
  bool unweighted_;
  Index used_ = 0;
  Lane sum_;
  alignas(64) double totals_[kBatch * W], weights_[kBatch];
};

// Calls terms.add(share, 1 − share, total) for each term of a tie. One lane alone would leave the
// registers idle, so it takes eight terms at once. A total that subtraction has wiped out stays
// positive, and then fails keeps_digits().
template <int W, class T, class Terms, class Eights>
KLNCC_INLINE void add_tie(const Timeline::Tie& tie, const T* totals, Terms& terms, Eights& eights) {
  using Row = Pack<double, W>;
  const Row own = Row::load(totals + Index{tie.node} * W),
            next = Row::load(totals + (Index{tie.node} + 1) * W);
  const double step = 1.0 / tie.count;
  Index k = 0;
  if constexpr (W == 1) {
    using Eight = Pack<double, 8>;
    constexpr double kPlaces[] = {0, 1, 2, 3, 4, 5, 6, 7};
    for (; k + 8 <= tie.count; k += 8) {
      const Eight rest = (Eight::load(kPlaces) + k) * step, share = Eight(1) - rest;
      eights.add(share, rest, max(share * own.sum() + rest * next.sum(), kLeastTotal<double>));
    }
  }
  for (; k < tie.count; ++k) {
    const double rest = k * step, share = 1 - rest;
    terms.add(Row(share), Row(rest), max(own * share + next * rest, kLeastTotal<double>));
  }
}

// A tie's steps of the hazard at its two nodes, over its weight. It takes N values at a time.
template <int N, int W>
struct TieHazard {
  using Values = Pack<double, N>;
  LogTotals<W>& logs;
  double weight;
  Values own = 0, next = 0;

  KLNCC_INLINE TieHazard(LogTotals<W>& into, double each) : logs(into), weight(each) {}
  KLNCC_INLINE void add(const Values& share, const Values& rest, const Values& total) {
    const Values inverse = Values(1) / total;
    own += share * inverse, next += rest * inverse;
    const auto [totals, weights] = logs.next(N / W);
    total.store(totals), std::fill_n(weights, N / W, weight);
  }
};

// The same, with the sums that the curvature needs in place of the logarithms.
template <int N>
struct TieCurvature {
  using Values = Pack<double, N>;
  Values own, next, own_own, own_next, next_next;

  KLNCC_INLINE TieCurvature() : own(0), next(0), own_own(0), own_next(0), next_next(0) {}
  KLNCC_INLINE void add(const Values& share, const Values& rest, const Values& total) {
    const Values inverse = Values(1) / total, a = share * inverse, b = rest * inverse;
    own += a, next += b, own_own += a * a, own_next += a * b, next_next += b * b;
  }
  KLNCC_INLINE void add_to(const Timeline::Tie& tie, double* hazard, double* squares,
                           double* with_next) const {
    hazard[tie.node] += tie.weight * own.sum(), hazard[tie.node + 1] += tie.weight * next.sum();
    squares[tie.node] += tie.weight * own_own.sum();
    squares[tie.node + 1] += tie.weight * next_next.sum();
    with_next[tie.node] += tie.weight * own_next.sum();
  }
};
