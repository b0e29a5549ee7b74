// Fills in √W and its inverse, and returns the total of W.
double take_roots(double* bound, double least, double weight, WeightedColumns& x) {
  const Index rows = length(x.root);
  float* __restrict root = x.root.data(), * __restrict inverse = x.inverse_root.data();
  for (Index i = 0; i < rows; ++i) {
    bound[i] = root[i] =
        std::sqrt(static_cast<float>((bound[i] > least ? bound[i] : least) * weight));
    inverse[i] = 1 / root[i];
  }
  return weighted_sum<1>(bound, bound, rows).sum();
}

void weigh_entries(NonZeros given, double unit, WeightedColumns& x,
                   WeightedColumns::Column& column) {
  WeightedColumns::Entry* entry = x.entries.data() + x.used;
  const float* roots = x.root.data();
  double sum = 0, squares = 0;
  for (Index k = 0; k < given.count; ++k) {
    const double root = roots[given.row[k]], value = given.value[k] * unit * root;
    entry[k] = {given.row[k], static_cast<float>(value)};
    sum += value * root, squares += value * value;
  }
  std::fill_n(entry + given.count, kAhead, WeightedColumns::Entry{0, 0});
  column.begin = x.used, column.end = x.used += given.count;
  column.sum = sum, column.mean = sum / x.total;
  column.curvature =
      std::max(squares - sum * sum / x.total, kLeastCurvatureShare * squares + kLeastCurvature);
}

// Works on the step d = x − θ, so that single precision is relative to the step and not to θ.
template <int W>
class Sweeps {
 public:
  Sweeps(const WeightedColumns& x, const Indices& members, const Subproblem& subproblem,
         Runtime& runtime)
      : x_(x),
        members_(members),
        rows_(length(x.root)),
        coordinates_(runtime, length(members) * kArrays * W),
        by_row_(runtime, 3 * rows_ * W) {
    const Penalty& penalty = subproblem.penalty;
    for (Index i = 0; i < length(members); ++i) {
      const Wide bound = wide(subproblem.strength.lasso) * penalty.lasso_weight[i];
      const Wide ridge = wide(subproblem.strength.ridge) * penalty.ridge_weight[i];
      const Wide theta = wide(subproblem.theta[i]),
                 slope = wide(subproblem.gradient[i]) + ridge * theta;
      (slope + bound).store(at(i, kSlopeIfPositive));
      (slope - bound).store(at(i, kSlopeIfNegative));
      (theta * -1).store(at(i, kStepToZero));
      (ridge + x.columns[members[i]].curvature).store(at(i, kCurvature));
      Row(0).store(at(i, kStep)), Row(0).store(at(i, kLastStep));
    }
    std::fill_n(response(), rows_ * W, 0.0f);
  }

  // Moves on by the momentum, and gives the rows the true model's gradient there.
  void restart_rows(const Curvature& curvature, double weight, Runtime& runtime) {
    momentum_ = Row::load(min(max(streak_ - 1.0, 0.0) / (streak_ + 2.0), kMostMomentum).value);
    const Scratch<float> lanes(runtime, rows_ * W);
    float *__restrict response = this->response(), *__restrict base = response + rows_ * W,
          *__restrict last = base + rows_ * W, *__restrict moved_rows = lanes.data();
    const float* inverse_root = x_.inverse_root.data();
    const Row momentum = momentum_;
    const bool first = !std::exchange(restarted_, true);
    for (Index i = 0; i < rows_; ++i) {
      Row reached = Row::load(response + i * W), moved = reached;
      if (!first) {
        reached += Row::load(base + i * W);
        moved = reached + (reached - Row::load(last + i * W)) * momentum;
      }
      reached.store(last + i * W), moved.store(base + i * W);
      (moved * inverse_root[i]).store(moved_rows + i * W);
    }
    curvature.apply_to_floats({moved_rows, rows_, W}, runtime);
    for (Index i = 0; i < rows_; ++i) {
      const Row exact =
          Row::load(moved_rows + i * W) * (static_cast<float>(weight) * inverse_root[i]);
      exact.store(response + i * W);
      (Row::load(base + i * W) - exact).store(base + i * W);
    }
  }

  // Returns each lane's largest move, on the scale of the gradient.
  Lane sweep() {
    Row largest = 0, uphill = 0, total = 0;  // `total` is that of √W times the response
    float* rows = response();
    const bool uncached = W > 1 && rows_ * W > kCachedValues;
    for (Index i = 0; i < length(members_); ++i) {
      const WeightedColumns::Column column = x_.columns[members_[i]];
      const Entry *begin = x_.entries.data() + column.begin, *end = x_.entries.data() + column.end;
      const Row reached = get(i, kStep), curvature = get(i, kCurvature);
      const Row start = reached + (reached - get(i, kLastStep)) * momentum_;
      const Row product = uncached ? dot<true>(begin, end, rows) : dot<false>(begin, end, rows);
      const Row others = product - total * column.mean - start * column.curvature;
      const Row minus_inverse = Row(-1) / curvature;
      const Row step =
          min(max(get(i, kStepToZero), (get(i, kSlopeIfPositive) + others) * minus_inverse),
              (get(i, kSlopeIfNegative) + others) * minus_inverse);
      const Row move = step - start;
      reached.store(at(i, kLastStep)), step.store(at(i, kStep));
      largest = max(largest, abs(move * curvature));
      uphill += move * curvature * (reached - step);
      if (!move.any_nonzero()) continue;
      total += move * column.sum;
      for (const Entry* entry = begin; entry != end; ++entry) {
        float* row = rows + Index{entry->row} * W;
        (Row::load(row) + move * entry->value).store(row);
      }
    }
    streak_ = where(uphill.to_lane(), 0.0, streak_ + 1.0);
    return largest.to_lane();
  }

  void write(const Lanes& theta, Lanes& x) const {
    for (Index i = 0; i < length(members_); ++i) {
      const Lane off_zero = abs(get(i, kStep) - get(i, kStepToZero)).to_lane();
      x[i] = where(off_zero, theta[i] + get(i, kStep).to_lane(), 0.0);
    }
  }

 private:
  using Row = Pack<float, W>;
  using Wide = Pack<double, W>;
  using Entry = WeightedColumns::Entry;
  enum Array {
    kStep,
    kLastStep,
    kSlopeIfPositive,
    kSlopeIfNegative,
    kStepToZero,
    kCurvature,
    kArrays
  };

  KLNCC_INLINE float* at(Index i, Array array) const {
    return coordinates_.data() + (i * kArrays + array) * W;
  }
  KLNCC_INLINE Row get(Index i, Array array) const { return Row::load(at(i, array)); }
  KLNCC_INLINE static Wide wide(const Lane& lane) { return Wide::load(lane.value); }
  // The model's gradient in the rows, over √W. Two more arrays follow it: what must be added to it
  // to give √W X d, and √W X d after the sweep before.
  float* response() const { return by_row_.data(); }

  template <bool kFetches>
  KLNCC_INLINE static Row dot(const Entry* entry, const Entry* end, const float* rows) {
    Row sums[4] = {0, 0, 0, 0};
    for (; end - entry >= 4; entry += 4) {
      KLNCC_UNROLL for (int k = 0; k < 4; ++k) {
        if (kFetches) __builtin_prefetch(rows + Index{entry[kAhead - 4 + k].row} * W);
        sums[k] += Row::load(rows + Index{entry[k].row} * W) * entry[k].value;
      }
    }
    for (; entry != end; ++entry) sums[0] += Row::load(rows + Index{entry->row} * W) * entry->value;
    return (sums[0] + sums[1]) + (sums[2] + sums[3]);
  }

  const WeightedColumns& x_;
  const Indices& members_;
  Index rows_;
  Scratch<float> coordinates_, by_row_;
  Row momentum_ = 0;
  Lane streak_;  // sweeps since the momentum last pointed uphill
  bool restarted_ = false;
};

// Returns the number of sweeps.
template <int W>
int descend(const WeightedColumns& columns, const Curvature& curvature, double weight,
            const Indices& members, const Subproblem& subproblem, Lanes& x, Runtime& runtime) {
  Sweeps<W> sweeps(columns, members, subproblem, runtime);
  Lane last = sweeps.sweep();
  const Lane goal = last * min(subproblem.reduction, kLeastReduction);
  LaneMask open = subproblem.lanes & exceeding(goal, 0.0);
  int count = 1;
  for (; count < SparseDescent::kMostSweeps && open.any(); ++count) {
    sweeps.restart_rows(curvature, weight, runtime);
    // A move measures the residual before its sweep, which has since fallen as much again.
    const Lane move = sweeps.sweep();
    open &= exceeding(move * min(move / max(last, kLeastDivisor), 1.0), goal);
    last = move;
    runtime.poll();
  }
  sweeps.write(subproblem.theta, x);
  return count;
}
