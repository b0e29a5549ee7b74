using Row = Pack<double, kLanes>;

// As many lanes as leave room in the registers for their six sums.
constexpr int kSlice = std::min<int>(kRegisters / 8 * kVectorBytes / sizeof(double), kLanes);

constexpr int kTile = kTileColumns<double, kLanes>;

// Memory that is needed soon. Asked for in a burst it would stall the arithmetic, so each loop over
// a run asks for `step` more bytes at every row.
struct Ahead {
  const char* place;
  Index step;

  KLNCC_INLINE void operator()() { __builtin_prefetch(place, 0, 2), place += step; }
};

// The i-th row of a run has its lanes at first + rows[i] · stride.
struct Source {
  const double* first;
  const Index* rows;
  Index stride;
};

// Takes a run of rows, from its last to its first, in a slice of lanes from `lane` on. It writes to
// `x` each row less its group's last, which makes a matched-on marker exactly zero. `end` points to
// the end of the first such group. Only Efron's ties need the saved sum.
template <bool kSaves>
KLNCC_INLINE void add_run(const scanning::Streaming& by, const Index* end, Span run, int lane,
                          Source from, double* x, scanning::Running& running, Ahead& ahead) {
  using Slice = Pack<double, kSlice>;
  const RunningTerm* terms = by.terms.data();
  const double* residual = by.residual.data();
  Slice anchor = Slice::load(running.anchor.value + lane),
        sum = Slice::load(running.sum.value + lane),
        saved = Slice::load(running.saved.value + lane),
        diagonal = Slice::load(running.diagonal.value + lane),
        means = Slice::load(running.means.value + lane),
        gradient = Slice::load(running.gradient.value + lane),
        squares = Slice::load(running.squares.value + lane);
  for (Index i = run.end - 1; i >= run.begin; --i) {
    ahead();
    const double* row = from.first + from.rows[i - run.begin] * from.stride + lane;
    __builtin_prefetch(row + kLanes + kSlice - 1);
    const Slice given = Slice::load(row);
    if (i + 1 == *end) anchor = given, sum = saved = 0, --end;
    const Slice value = given - anchor;
    value.store(x + (i - run.begin) * kLanes + lane);
    const RunningTerm& term = terms[i];
    squares += value * value, diagonal += value * (value * term.diagonal);
    sum += value * term.weight, gradient += value * residual[i];
    if (term.own == 0) continue;
    means += sum * (kSaves ? sum * term.own + saved * term.with_saved : sum * term.own);
    saved = sum;
  }
  anchor.store(running.anchor.value + lane), sum.store(running.sum.value + lane);
  if (kSaves) saved.store(running.saved.value + lane);
  diagonal.store(running.diagonal.value + lane), means.store(running.means.value + lane);
  squares.store(running.squares.value + lane), gradient.store(running.gradient.value + lane);
}

// Squares vanish for a constant marker, or by underflow. Only then are its values measured.
KLNCC_INLINE void measure_if_vanished(const double* x, Index rows, scanning::Running& running) {
  if (!any_above(Lane(scanning::kVanished) - running.squares, 0)) return;
  const auto [top, bottom] = Extremes<kLanes>(x, rows);
  running.largest = max(running.largest, max(top, bottom * -1.0).to_lane());
}

// Takes the vectors C at a time, and those that are left in one smaller tile.
template <int C = kTile>
KLNCC_INLINE void add_products(const Doubles* vectors, Index count, Span run, const double* x,
                               Lane* products, Ahead& ahead) {
  for (; count >= C; count -= C, vectors += C, products += C) {
    const double* vector[C];
    Row sums[C];
    KLNCC_UNROLL for (int c = 0; c < C; ++c) {
      vector[c] = vectors[c].data() + run.begin, sums[c] = Row::load(products[c].value);
    }
    dot_tile<C>(vector, x, 0, run.end - run.begin, sums, ahead);
    ahead.place += ahead.step * (run.end - run.begin);
    KLNCC_UNROLL for (int c = 0; c < C; ++c) sums[c].store(products[c].value);
  }
  if constexpr (C > 1) add_products<C - 1>(vectors, count, run, x, products, ahead);
}

// What to ask for during a run of the panel's strip `s`. By row, that is a share of one row of the
// next run. By column, it is a share of a later strip.
KLNCC_INLINE Ahead ahead_of(const NumberArray& markers, const Indices& rows, Span run, Index column,
                            Index s, Index strips, Index loops) {
  constexpr Index kShares = scanning::kPanel / kLanes / scanning::kRun;
  const Index across = markers.column_stride;
  const auto share = [=](Index size) { return (kLanes * size + loops - 1) / loops; };
  if (strips > 1) {
    const Index row = std::max<Index>(run.begin - 1 - s / kShares, 0),
                first = column + s % kShares * scanning::kRun * kLanes;
    if (first + scanning::kRun * kLanes > markers.columns) return {markers.data, 0};
    return {markers.data + rows[row] * markers.row_stride + first * across, share(across)};
  }
  if (column + 3 * kLanes > markers.columns) return {markers.data, 0};
  const Index down = markers.row_stride, done = length(rows) - run.end;
  return {markers.data + (column + 2 * kLanes) * across + done * kLanes * down, share(down)};
}

void stream(const scanning::Streaming& by, const NumberArray& markers, Index column, Index strips,
            scanning::Running* running, Lane* products) {
  constexpr Index kLongest = 3 * scanning::kRun;
  alignas(64) double x[kLongest * kLanes];
  const Index count = length(by.vectors), step = strips == 1 ? kLongest : scanning::kRun;
  const Index loops = kLanes / kSlice + (count + kTile - 1) / kTile;
  const Indices in_order = all_of(step);
  // Aligned doubles that are stored by row are lanes already.
  const bool in_place =
      markers.type == Number::kDouble && markers.column_stride == 8 &&
      (reinterpret_cast<std::uintptr_t>(markers.data) | markers.row_stride) % 8 == 0;
  const Index* end = &by.order.group_start.back();
  for (Index last = by.order.rows(); last > 0; last -= step) {
    const Span run{std::max<Index>(last - step, 0), last};
    while (*end > last) --end;
    for (Index s = 0; s < strips; ++s) {
      Ahead ahead = ahead_of(markers, by.rows, run, column, s, strips, loops);
      const Index left = column + s * kLanes;
      Source from{x, in_order.data(), kLanes};
      if (in_place && left + kLanes <= markers.columns) {
        from = {reinterpret_cast<const double*>(markers.data) + left, &by.rows[run.begin],
                markers.row_stride / 8};
      } else {
        read_strip(markers, by.rows.data(), run, left, x);
      }
      for (int lane = 0; lane < kLanes; lane += kSlice) {
        by.saves ? add_run<true>(by, end, run, lane, from, x, running[s], ahead)
                 : add_run<false>(by, end, run, lane, from, x, running[s], ahead);
      }
      measure_if_vanished(x, run.end - run.begin, running[s]);
      add_products(by.vectors.data(), count, run, x, products + s * count, ahead);
    }
  }
}
