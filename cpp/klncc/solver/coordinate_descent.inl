// Works on the step d = x − θ, so that single precision is relative to the step and not to θ.
template <class T>
class Descent {
 public:
  Descent(Square<T> gram, const Subproblem& subproblem, const Lanes& x)
      : gram_(gram), problem_(subproblem), size_(gram.size), storage_(kArrays * size_ * kLanes) {
    lay_tiles();
    const Penalty& penalty = subproblem.penalty;
    for (Index g = 0; g < penalty.groups(); ++g) {
      const Wide bound = wide(subproblem.strength.lasso) * penalty.lasso_weight[g];
      for (Index j = penalty.begin(g); j < penalty.end(g); ++j) {
        const Wide ridge = wide(subproblem.strength.ridge) * penalty.ridge_weight[j];
        const Wide theta = wide(subproblem.theta[j]),
                   slope = wide(subproblem.gradient[j]) + ridge * theta;
        const Wide curvature = ridge + diagonal(j);
        (slope + bound).store(at(kSlopeIfPositive, j));
        (slope - bound).store(at(kSlopeIfNegative, j));
        (theta * -1).store(at(kStepToZero, j));
        (Wide(-1) / curvature).store(at(kMinusInverse, j));
        curvature.store(at(kCurvature, j));
        (wide(x[j]) - theta).store(at(kStep, j));
        get(kStep, j).store(at(kLastStep, j));
      }
    }
  }

  // Returns each lane's largest move, on the scale of the gradient.
  Lane sweep() {
    extrapolate();
    for (Index left = length(tiles_); left > 0; --left) {
      random_ = random_ * kMultiplier + kIncrement;
      std::swap(tiles_[left - 1], tiles_[(random_ >> 33) % left]);
      const Tile& tile = tiles_[left - 1];
      sum_off_tile(tile);
      update(tile, random_ >> 32 & 1);
    }
    Row largest = 0, uphill = 0, size = 0;
    for (Index j = 0; j < size_; ++j) {
      const Row move = (get(kStep, j) - get(kStart, j)) * get(kCurvature, j);
      largest = max(largest, abs(move));
      size += move * (get(kStep, j) - get(kStart, j));
      uphill += move * (get(kLastStep, j) - get(kStep, j));
    }
    // With a random order, momentum can also feed on its own noise, and the moves then grow.
    const Lane moved = size.to_lane(),
               restart = max(uphill.to_lane(), moved - smallest_ * kRestartGrowth);
    streak_ = where(restart, 0.0, streak_ + 1.0);
    smallest_ = where(restart, moved, min(smallest_, moved));
    return largest.to_lane();
  }

  void write(Lanes& x) const {
    for (Index j = 0; j < size_; ++j) {
      const Lane off_zero = abs(get(kStep, j) - get(kStepToZero, j)).to_lane();
      x[j] = where(off_zero, problem_.theta[j] + get(kStep, j).to_lane(), 0.0);
    }
  }

 private:
  using Row = Pack<T, kLanes>;
  using Wide = Pack<double, kLanes>;
  static constexpr int C = kTileColumns<T, kLanes>;
  // kOffTile holds Σ H_jk d_k over the coordinates k off j's tile.
  enum Array {
    kStep,
    kLastStep,
    kStart,
    kOffTile,
    kSlopeIfPositive,
    kSlopeIfNegative,
    kStepToZero,
    kMinusInverse,
    kCurvature,
    kArrays
  };

  // Neighbouring groups, whose products with all the others are taken together.
  struct Tile {
    Index begin, end, first_group, groups;
  };

  KLNCC_INLINE T* at(Array array, Index j) const {
    return storage_.data() + (array * size_ + j) * kLanes;
  }
  KLNCC_INLINE Row get(Array array, Index j) const { return Row::load(at(array, j)); }
  KLNCC_INLINE static Wide wide(const Lane& lane) { return Wide::load(lane.value); }
  double diagonal(Index j) const {
    return std::max<double>(gram_.row(j)[j],
                            kLeastCurvatureShare * problem_.typical_curvature[j] + kLeastCurvature);
  }

  // A tile is full once it nearly fills a whole number of register tiles.
  void lay_tiles() {
    const Penalty& penalty = problem_.penalty;
    bool full = true;
    for (Index g = 0; g < penalty.groups(); ++g) {
      if (full) tiles_.push_back({penalty.begin(g), 0, g, 0});
      tiles_.back().end = penalty.end(g), ++tiles_.back().groups;
      const Index size = penalty.end(g) - tiles_.back().begin;
      full = size >= kLeastTile && kUsedPerIdle * (round_up(size, C) - size) <= size;
      largest_eigenvalue_.push_back(penalty.size(g) == 1 ? 0 : gershgorin_bound(g));
    }
  }

  double gershgorin_bound(Index group) const {
    const Index begin = problem_.penalty.begin(group), end = problem_.penalty.end(group);
    double bound = 0;
    for (Index j = begin; j < end; ++j) {
      double sum = diagonal(j);
      for (Index k = begin; k < end; ++k) sum += k == j ? 0 : std::abs(gram_.row(j)[k]);
      bound = std::max(bound, sum);
    }
    return bound;
  }

  void extrapolate() {
    const Row momentum =
        Row::load(min(max(streak_ - 2.0, 0.0) / (streak_ + 2.0), kMostMomentum).value);
    for (Index j = 0; j < size_; ++j) {
      const Row step = get(kStep, j), start = step + (step - get(kLastStep, j)) * momentum;
      start.store(at(kStep, j));
      start.store(at(kStart, j));
      step.store(at(kLastStep, j));
    }
  }

  KLNCC_INLINE void sum_off_tile(const Tile& tile) {
    multiply_rows<false>(gram_.values, gram_.stride, {tile.begin, tile.end}, at(kStep, 0),
                         at(kOffTile, 0), Span{0, tile.begin}, Span{tile.end, size_});
  }

  // Σ H_jk d_k over k ≠ j. The neighbours of j come last, since one of them has only just moved.
  KLNCC_INLINE Row from_others(const Tile& tile, Index j) const {
    const T* row = gram_.row(j);
    Row earlier = get(kOffTile, j), later = T{0};
    for (Index k = tile.begin; k < j; ++k) earlier += get(kStep, k) * row[k];
    for (Index k = tile.end - 1; k > j; --k) later += get(kStep, k) * row[k];
    return earlier + later;
  }

  // Always going the same way through a tile would unsettle the momentum.
  KLNCC_INLINE void update(const Tile& tile, bool forwards) {
    for (Index k = 0; k < tile.groups; ++k) {
      const Index g = tile.first_group + (forwards ? k : tile.groups - 1 - k);
      problem_.penalty.size(g) == 1 ? soft_threshold(tile, problem_.penalty.begin(g))
                                    : update_group(tile, g);
    }
  }

  KLNCC_INLINE void soft_threshold(const Tile& tile, Index j) {
    const Row others = from_others(tile, j), minus_inverse = get(kMinusInverse, j);
    const Row if_positive = (get(kSlopeIfPositive, j) + others) * minus_inverse;
    const Row if_negative = (get(kSlopeIfNegative, j) + others) * minus_inverse;
    min(max(get(kStepToZero, j), if_positive), if_negative).store(at(kStep, j));
  }

  // A proximal gradient step within the group, in double precision.
  void update_group(const Tile& tile, Index group) {
    const Index begin = problem_.penalty.begin(group), end = problem_.penalty.end(group);
    const double* ridge_weight = problem_.penalty.ridge_weight.data();
    const Wide ridge = wide(problem_.strength.ridge);
    const Wide curvature = ridge * *std::max_element(ridge_weight + begin, ridge_weight + end) +
                           largest_eigenvalue_[group];
    const Wide inverse = Wide(1) / curvature;
    moved_.resize(size_);
    for (Index j = begin; j < end; ++j) {
      const Wide x = wide(problem_.theta[j]) + Wide::load(at(kStep, j));
      const Row product = from_others(tile, j) + get(kStep, j) * static_cast<T>(diagonal(j));
      const Wide slope =
          wide(problem_.gradient[j]) + wide(product.to_lane()) + ridge * x * ridge_weight[j];
      (x - slope * inverse).store(moved_[j].value);
    }
    shrink(group, curvature.to_lane());
    for (Index j = begin; j < end; ++j)
      (wide(moved_[j]) - wide(problem_.theta[j])).store(at(kStep, j));
  }

  [[gnu::flatten]] void shrink(Index group, const Lane& curvature) {
    problem_.penalty.shrink(group, moved_.data(), curvature, problem_.strength);
  }

  Square<T> gram_;
  const Subproblem& problem_;
  Index size_;
  Buffer<T> storage_;
  std::vector<Tile> tiles_;
  Doubles largest_eigenvalue_;  // a bound on it, by group
  Lanes moved_;
  Lane streak_;               // sweeps since the last restart
  Lane smallest_ = kNoSweep;  // of the sweeps since then
  std::uint64_t random_ = 1;
};

template <class T>
Descended descend(Square<T> gram, const Subproblem& subproblem, Index sweeps_per_lane,
                  Lane& first_residual, Lanes& x, Runtime& runtime) {
  Descent<T> descent(gram, subproblem, x);
  LaneMask open = subproblem.lanes;
  Index sweeps = 0;
  while (sweeps < sweeps_per_lane * static_cast<Index>(open.count())) {
    ++sweeps;
    const Lane move = descent.sweep();
    first_residual = where(first_residual, first_residual, move);
    const double patience =
        std::max(1.0, std::min(sweeps / kSweepsPerHiddenMove, subproblem.sweeps_per_pass));
    open &= exceeding(move * patience, subproblem.reduction * first_residual);
    runtime.poll();
  }
  descent.write(x);
  return {open, sweeps};
}
