using Row = Pack<double, kLanes>;

// As many lanes as leave room in the registers for their six sums.
constexpr int kSlice = std::min<int>(kRegisters / 8 * kVectorBytes / sizeof(double), kLanes);

// Memory that is needed soon. Asked for in a burst it would stall the arithmetic, so each row of a
// run asks for `step` more bytes.
struct Ahead {
  const char* place;
  Index step;
};

// Takes a run of rows, from its last to its first, in a slice of lanes from `lane` on. It subtracts
// from `x` each group's last row, which makes a matched-on marker exactly zero. `end` points to the
// end of the first such group.
KLNCC_INLINE void add_run(const RunningTerm* terms, const Index* end, Span run, int lane, double* x,
                          scanning::Running& running, Ahead& ahead) {
  using Slice = Pack<double, kSlice>;
  Slice anchor = Slice::load(running.anchor.value + lane),
        sum = Slice::load(running.sum.value + lane),
        saved = Slice::load(running.saved.value + lane),
        information = Slice::load(running.information.value + lane),
        squares = Slice::load(running.squares.value + lane),
        largest = Slice::load(running.largest.value + lane);
  for (Index i = run.end - 1; i >= run.begin; --i, ahead.place += ahead.step) {
    for (int line = 0; line * 8 < kSlice; ++line) __builtin_prefetch(ahead.place + 64 * line, 0, 2);
    double* place = x + (i - run.begin) * kLanes + lane;
    if (i + 1 == *end) anchor = Slice::load(place), sum = saved = 0, --end;
    const Slice value = Slice::load(place) - anchor, square = value * value;
    value.store(place);
    const RunningTerm& term = terms[i];
    squares += square, largest = max(largest, abs(value));
    information += square * term.diagonal, sum += value * term.weight;
    if (term.own == 0) continue;
    information = information - sum * (sum * term.own + saved * term.with_saved);
    saved = sum;
  }
  anchor.store(running.anchor.value + lane), sum.store(running.sum.value + lane);
  saved.store(running.saved.value + lane), information.store(running.information.value + lane);
  squares.store(running.squares.value + lane), largest.store(running.largest.value + lane);
}

// Takes the vectors C at a time, and those that are left in one smaller tile.
template <int C = kTileColumns<double, kLanes>>
KLNCC_INLINE void add_products(const Doubles* vectors, Index count, Span run, const double* x,
                               Lane* products) {
  for (; count >= C; count -= C, vectors += C, products += C) {
    const double* vector[C];
    Row sums[C];
    KLNCC_UNROLL for (int c = 0; c < C; ++c) {
      vector[c] = vectors[c].data() + run.begin, sums[c] = Row::load(products[c].value);
    }
    dot_tile<C>(vector, x, 0, run.end - run.begin, sums);
    KLNCC_UNROLL for (int c = 0; c < C; ++c) sums[c].store(products[c].value);
  }
  if constexpr (C > 1) add_products<C - 1>(vectors, count, run, x, products);
}

// What to ask for during a run of the panel's strip `s`. By row, that is a share of one row of the
// next run. By column, it is a share of a later strip.
KLNCC_INLINE Ahead ahead_of(const NumberArray& markers, const Indices& rows, Span run, Index column,
                            Index s, Index strips) {
  constexpr Index kShares = scanning::kPanel / kLanes / scanning::kRun;
  const Index across = markers.column_stride;
  if (strips > 1) {
    const Index row = std::max<Index>(run.begin - 1 - s / kShares, 0),
                first = column + s % kShares * scanning::kRun * kLanes;
    if (first + scanning::kRun * kLanes > markers.columns) return {markers.data, 0};
    return {markers.data + rows[row] * markers.row_stride + first * across, kSlice * across};
  }
  if (column + 3 * kLanes > markers.columns) return {markers.data, 0};
  const Index down = markers.row_stride, done = length(rows) - run.end;
  return {markers.data + (column + 2 * kLanes) * across + done * kLanes * down, kSlice * down};
}

void stream(const scanning::Streaming& by, const NumberArray& markers, Index column, Index strips,
            scanning::Running* running, Lane* products) {
  constexpr Index kLongest = 6 * scanning::kRun;
  alignas(64) double x[kLongest * kLanes];
  const Index count = length(by.vectors), step = strips == 1 ? kLongest : scanning::kRun;
  const Index* end = &by.order.group_start.back();
  for (Index last = by.order.rows(); last > 0; last -= step) {
    const Span run{std::max<Index>(last - step, 0), last};
    while (*end > last) --end;
    for (Index s = 0; s < strips; ++s) {
      Ahead ahead = ahead_of(markers, by.rows, run, column, s, strips);
      read_strip(markers, by.rows.data(), run, column + s * kLanes, x);
      for (int lane = 0; lane < kLanes; lane += kSlice)
        add_run(by.terms.data(), end, run, lane, x, running[s], ahead);
      add_products(by.vectors.data(), count, run, x, products + s * count);
    }
  }
}
