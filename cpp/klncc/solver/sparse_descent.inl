// Fills in √W and its inverse, and returns the total of W.
double take_roots(double* bound, double least, double weight, WeightedColumns& x) {
  const Index rows = length(x.root);
  x.inverse_root.resize(round_up(rows, kLanes));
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
  float* values = x.values.data() + x.used;
  const float* roots = x.root.data();
  // Several sums, so that an addition need not wait for the last.
  constexpr int kSums = 4;
  double sums[kSums] = {}, squared[kSums] = {};
  const auto weigh = [&](Index k, int s) {
    const double root = roots[given.row[k]], value = given[k] * unit * root;
    values[k] = value;
    sums[s] += value * root, squared[s] += value * value;
  };
  Index k = 0;
  for (; k + kSums <= given.count; k += kSums) {
    KLNCC_UNROLL for (int s = 0; s < kSums; ++s) weigh(k + s, s);
  }
  for (; k < given.count; ++k) weigh(k, 0);
  const double sum = std::accumulate(sums, sums + kSums, 0.0),
               squares = std::accumulate(squared, squared + kSums, 0.0);
  std::fill_n(values + given.count, kTogether, 0.0f);
  column.row = given.row, column.value = values;
  x.used += column.count = round_up(given.count, kTogether);
  column.sum = sum, column.mean = sum / x.total;
  column.curvature =
      std::max(squares - sum * sum / x.total, kLeastCurvatureShare * squares + kLeastCurvature) /
      kOverRelaxation;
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
        padded_(length(x.inverse_root)),
        coordinates_(runtime, length(members) * kArrays * W),
        current_(runtime, 2 * padded_ * W),
        earlier_(runtime, 2 * padded_ * W) {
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
      for (Array array : {kStep, kSweepMove, kMove}) Row(0).store(at(i, array));
    }
    std::fill_n(response(), padded_ * W, 0.0f);
  }

  // Picks the next start, and gives the rows the true model's gradient there.
  void restart(const Curvature& curvature, double weight, Runtime& runtime) {
    float* __restrict response = this->response();
    float* __restrict product = response + padded_ * W;
    float* __restrict start = earlier_.data();       // the response at the start of the sweep
    float* __restrict change = start + padded_ * W;  // of the response, along p
    if (!std::exchange(cleared_, true)) std::fill_n(start, 2 * padded_ * W, 0.0f);
    const float* inverse_root = x_.inverse_root.data();
    Block slope = 0, cross = 0, square = 0;
    for (Index i = 0, k = 0; i < rows_; i += kBlockRows, k = i * W) {
      const Block gradient = Block::load(start + k),
                  weighted = Block::load(response + k) - gradient;
      slope += weighted * gradient, cross += weighted * Block::load(change + k);
      const Block moved = weighted * inverse_roots(inverse_root + i);  // X z
      moved.store(response + k), moved.store(product + k);
    }
    curvature.apply_to_floats({product, rows_, W}, runtime);
    for (Index i = 0, k = 0; i < rows_; i += kBlockRows, k = i * W)
      square += Block::load(response + k) * Block::load(product + k);
    const auto [a, b] =
        search_plane(over_rows(slope), over_rows(square) * weight, over_rows(cross));
    const Block of_product = in_each_row(a * weight), of_change = in_each_row(b);
    for (Index i = 0, k = 0; i < rows_; i += kBlockRows, k = i * W) {
      const Block next = Block::load(product + k) * of_product * inverse_roots(inverse_root + i) +
                         Block::load(change + k) * of_change,
                  gradient = Block::load(start + k) + next;
      next.store(change + k), gradient.store(start + k), gradient.store(response + k);
    }
  }

  // Returns each lane's largest move, on the scale of the gradient.
  Lane sweep() {
    Row largest = 0, total = 0;  // `total` is that of √W times the response
    Row along_z = 0, along_p = 0, zz = 0, zp = 0, pp = 0;
    float* rows = response();
    const bool uncached = W > 1 && rows_ * W > kCachedValues;
    for (Index i = 0; i < length(members_); ++i) {
      const Column column = x_.columns[members_[i]];
      ask_for_rows(members_[std::min(i + 2, length(members_) - 1)]);
      const Row shift = get(i, kSweepMove) * of_sweep_ + get(i, kMove) * of_move_;
      const Row start = get(i, kStep) + shift, p = get(i, kSweepMove) + shift;
      const Row product = uncached ? dot<true>(column, rows) : dot<false>(column, rows);
      const Row others = product - total * column.mean - start * column.curvature;
      const Row curvature = get(i, kCurvature), minus_inverse = Row(-1) / curvature;
      const Row step =
          min(max(get(i, kStepToZero), (get(i, kSlopeIfPositive) + others) * minus_inverse),
              (get(i, kSlopeIfNegative) + others) * minus_inverse);
      const Row z = step - start;
      step.store(at(i, kStep)), z.store(at(i, kSweepMove)), p.store(at(i, kMove));
      largest = max(largest, abs(z * curvature));
      // The coordinate's own slope now balances the rows', and at a kink that picks its
      // subgradient.
      const Row slope = step * -column.curvature - others, ridge = curvature - column.curvature;
      along_z += slope * z, along_p += slope * p;
      zz += ridge * z * z, zp += ridge * z * p, pp += ridge * p * p;
      if (!z.any_nonzero()) continue;
      total += z * column.sum;
      add(column, z, rows);
    }
    plane_ = {along_z.to_lane(), along_p.to_lane(), zz.to_lane(), zp.to_lane(), pp.to_lane()};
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
  using Column = WeightedColumns::Column;
  static constexpr int kBlockRows = W == 1 ? kLanes : 1;  // that a pass over the rows takes at once
  using Block = Pack<float, W * kBlockRows>;
  enum Array {
    kStep,
    kSweepMove,  // z, of the last sweep
    kMove,       // p, from the start of the sweep before to that of the last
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
  // The model's gradient in the rows, over √W.
  float* response() const { return current_.data(); }

  // Takes the rows' slope along z at the sweep's start, and their curvatures. Returns the multiples
  // of z and p that lead from that start to the next.
  KLNCC_INLINE std::pair<Lane, Lane> search_plane(const Lane& slope, const Lane& zz,
                                                  const Lane& zp) {
    const Plane whole{plane_.z + slope + zz, plane_.p + move_slope_ + zp, plane_.zz + zz,
                      plane_.zp + zp, plane_.pp + move_curvature_};
    const auto [beyond, b] = whole.minimum(2);
    of_sweep_ = Row::load(beyond.value), of_move_ = Row::load(b.value);
    const Lane a = beyond + 1.0;
    move_curvature_ = a * a * zz + a * b * zp * 2.0 + b * b * move_curvature_;
    move_slope_ = a * slope + b * move_slope_ + move_curvature_;
    return {a, b};
  }

  KLNCC_INLINE static Block inverse_roots(const float* inverse_root) {
    return W == 1 ? Block::load(inverse_root) : Block(*inverse_root);
  }
  KLNCC_INLINE static Block in_each_row(const Lane& lane) {
    return W == 1 ? Block(lane[0]) : Block::load(lane.value);
  }
  KLNCC_INLINE static Lane over_rows(const Block& sums) {
    return W == 1 ? Lane(sums.sum()) : sums.to_lane();
  }

  // The processor cannot foresee where a column's list of rows begins.
  KLNCC_INLINE void ask_for_rows(Index j) const {
    const std::uint32_t* row = x_.columns[j].row;
    for (int e = 0; row && e < kEntriesAhead / 2; e += 16) __builtin_prefetch(row + e);
  }

  // A column has no row twice, so several can be read before any is written. Its padding may repeat
  // one, and so is written first.
  KLNCC_INLINE static void add(const Column& column, const Row& move, float* rows) {
    for (Index e = 0; e < column.count; e += kTogether) {
      float* place[kTogether];
      Row moved[kTogether];
      KLNCC_UNROLL for (int k = 0; k < kTogether; ++k) {
        place[k] = rows + Index{column.row[e + k]} * W;
        moved[k] = Row::load(place[k]) + move * column.value[e + k];
      }
      KLNCC_UNROLL for (int k = kTogether - 1; k >= 0; --k) moved[k].store(place[k]);
    }
  }

  template <bool kFetches>
  KLNCC_INLINE static Row dot(const Column& column, const float* rows) {
    Row sums[kTogether] = {0, 0, 0, 0};
    for (Index e = 0; e < column.count; e += kTogether) {
      __builtin_prefetch(column.value + e + kEntriesAhead);
      if (kFetches) __builtin_prefetch(column.row + e + kEntriesAhead / 2);
      KLNCC_UNROLL for (int k = 0; k < kTogether; ++k) {
        if (kFetches)
          __builtin_prefetch(rows + Index{column.row[e + kRowsAhead - kTogether + k]} * W);
        sums[k] += Row::load(rows + Index{column.row[e + k]} * W) * column.value[e + k];
      }
    }
    return (sums[0] + sums[1]) + (sums[2] + sums[3]);
  }

  const WeightedColumns& x_;
  const Indices& members_;
  Index rows_, padded_;
  // The rows' four arrays go in pairs, to fit the room that an evaluation's doubles have left.
  Scratch<float> coordinates_, current_, earlier_;
  Row of_sweep_ = 0, of_move_ = 0;    // the multiples of z and p that lead to the next start
  Plane plane_;                       // of the terms that the coordinates have
  Lane move_slope_, move_curvature_;  // of the rows' terms along p, at the start of the last sweep
  bool cleared_ = false;
};

// Returns the number of sweeps.
template <int W>
int descend(const WeightedColumns& columns, const Curvature& curvature, double weight,
            const Indices& members, const Subproblem& subproblem, Lanes& x, Runtime& runtime) {
  Sweeps<W> sweeps(columns, members, subproblem, runtime);
  Lane last = sweeps.sweep();
  const Lane goal = last * min(subproblem.reduction * kSlack, kLeastReduction);
  LaneMask open = subproblem.lanes & exceeding(goal, 0.0);
  int count = 1;
  for (; count < SparseDescent::kMostSweeps && open.any(); ++count) {
    sweeps.restart(curvature, weight, runtime);
    // A move measures the residual before its sweep, which has since fallen as much again.
    const Lane move = sweeps.sweep();
    open &= exceeding(move * min(move / max(last, kLeastDivisor), 1.0), goal);
    last = move;
    runtime.poll();
  }
  sweeps.write(subproblem.theta, x);
  return count;
}
