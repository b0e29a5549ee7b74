using Row = Pack<double, kLanes>;

// Takes a run of rows, from its last to its first. It subtracts from `x` each group's last row,
// which makes a matched-on marker exactly zero. `end` points to the end of the first such group.
KLNCC_INLINE void add_run(const RunningTerm* terms, const Index* end, Span run, double* x,
                          scanning::Running& running) {
  Row anchor = Row::load(running.anchor.value), sum = Row::load(running.sum.value),
      saved = Row::load(running.saved.value), information = Row::load(running.information.value),
      squares = Row::load(running.squares.value), largest = Row::load(running.largest.value);
  for (Index i = run.end - 1; i >= run.begin; --i) {
    double* place = x + (i - run.begin) * kLanes;
    if (i + 1 == *end) anchor = Row::load(place), sum = saved = 0, --end;
    const Row value = Row::load(place) - anchor, square = value * value;
    value.store(place);
    const RunningTerm& term = terms[i];
    squares += square, largest = max(largest, abs(value));
    information += square * term.diagonal, sum += value * term.weight;
    if (term.own == 0) continue;
    information = information - sum * (sum * term.own + saved * term.with_saved);
    saved = sum;
  }
  anchor.store(running.anchor.value), sum.store(running.sum.value);
  saved.store(running.saved.value), information.store(running.information.value);
  squares.store(running.squares.value), largest.store(running.largest.value);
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

// Asks for the panel's part of some rows, a share at a time, in the order in which it lies in
// memory.
class FetchAhead {
 public:
  FetchAhead(const NumberArray& markers, const Index* rows, Span run, Index column, Index strips)
      : first_(markers.data + column * markers.column_stride),
        row_stride_(markers.row_stride),
        row_(rows + run.begin),
        end_(markers.column_stride > 0 && strips > 1 ? rows + run.end : row_),
        bytes_(std::min(strips * kLanes, markers.columns - column) * markers.column_stride),
        lines_(std::min<Index>(markers.column_stride, sizeof(double)) * scanning::kRun * kLanes /
               kLine) {}

  KLNCC_INLINE void one_share() {
    for (Index k = 0; k < lines_ && row_ != end_; ++k) {
      __builtin_prefetch(first_ + *row_ * row_stride_ + offset_);
      if ((offset_ += kLine) >= bytes_) offset_ = 0, ++row_;
    }
  }

 private:
  static constexpr Index kLine = 64;
  const char* first_;
  Index row_stride_;
  const Index *row_, *end_;
  Index bytes_, lines_, offset_ = 0;
};

void stream(const scanning::Streaming& by, const NumberArray& markers, Index column, Index strips,
            scanning::Running* running, Lane* products) {
  constexpr Index kLongest = 8 * scanning::kRun;
  alignas(64) double x[kLongest * kLanes];
  const Index count = length(by.vectors), step = strips == 1 ? kLongest : scanning::kRun;
  const Index* end = &by.order.group_start.back();
  for (Index last = by.order.rows(); last > 0; last -= step) {
    const Span run{std::max<Index>(last - step, 0), last};
    while (*end > last) --end;
    FetchAhead next(markers, by.rows.data(), {std::max<Index>(run.begin - step, 0), run.begin},
                    column, strips);
    for (Index s = 0; s < strips; ++s) {
      next.one_share();
      read_strip(markers, by.rows.data(), run, column + s * kLanes, x);
      add_run(by.terms.data(), end, run, x, running[s]);
      add_products(by.vectors.data(), count, run, x, products + s * count);
    }
  }
}
