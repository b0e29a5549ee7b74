// Copies the caller's array into the stored layout, 16 columns and 64 rows at a time. The
// arithmetic runs across the columns, and the tile is turned on its side while it is in cache.

template <class Input>
constexpr bool kReadsItself =
    std::is_same_v<Input, NumberArray> || std::is_same_v<Input, StoredRows>;

// Of the next tile: so many rows further down, and from this column.
struct Place {
  Index rows, column;
};

// Brings the next tile's rows from memory, one at a time, if the input lies by row.
template <class Input>
struct RowsAhead {
  const char* corner = nullptr;
  const Index* source;
  Index rows, last_row, down = 0, size = 0;  // the last two in bytes

  KLNCC_INLINE RowsAhead(const Input& input, const RowOrder& order, Place next)
      : source(order.source.data()), rows(next.rows), last_row(order.rows() - 1) {
    if constexpr (!kReadsItself<Input>) {
      size = sizeof(*input.data), down = input.row_stride * size;
      if (input.column_stride == 1)
        corner = reinterpret_cast<const char*>(input.data + next.column);
    }
  }

  template <int W>
  KLNCC_INLINE void ask_for(Index row) const {
    if (!corner) return;
    const char* first = corner + source[std::min(row + rows, last_row)] * down;
    for (Index c = 0; c < W; c += 8) __builtin_prefetch(first + c * size, 0, 2);
    __builtin_prefetch(first + (W - 1) * size, 0, 2);
  }
};

// Stores at an aligned place without bringing it into the cache.
template <int W>
KLNCC_INLINE void stream(const Pack<double, W>& values, double* place) {
#ifdef __x86_64__
  constexpr int N = Pack<double, W>::kStep;
  KLNCC_UNROLL for (int k = 0; k < W / N; ++k, place += N) {
    if constexpr (N == 8) _mm512_stream_pd(place, values.part[k]);
    if constexpr (N == 4) _mm256_stream_pd(place, values.part[k]);
    if constexpr (N == 2) _mm_stream_pd(place, values.part[k]);
  }
#else
  values.store(place);
#endif
}

// The input is a DenseInput, which is read here, or one that reads itself. A tile has
// W lanes, which are 8 for a matrix no wider than that.
template <class Input, int W>
class Copier {
  using Wide = Pack<double, W>;

 public:
  Copier(const Input& input, const RowOrder& order, const Doubles& weights, const Stored& stored)
      : input_(input), order_(order), weights_(weights), stored_(stored) {}

  // `sums` has an entry for each of these strips of 16 columns.
  void copy(Index first_strip, Index last_strip, StripSums* sums) {
    const bool by_row = std::abs(input_.column_stride) < std::abs(input_.row_stride);
    const Index panel = (by_row ? kPanel : 1) * kLanes, end = last_strip * kLanes;
    for (Index left = first_strip * kLanes; left < end; left += panel) {
      const Index right = std::min(left + panel, end);
      for (Cursor at, next; at.row < order_.rows(); at = next) {
        for (Index column = left; column < right; column += kLanes) {
          const bool wraps = column + kLanes == right;
          fetch(at, column);
          next = store_tile(at, column, wraps ? Place{kRows, left} : Place{0, column + kLanes},
                            sums[column / kLanes - first_strip]);
        }
      }
    }
    std::atomic_thread_fence(std::memory_order_seq_cst);  // for what was streamed
  }

 private:
  static constexpr Index kRows = 64, kMostCachedAnchors = 100'000;

  // How many rows, anchors and differences come before a tile.
  struct Cursor {
    Index row = 0, anchors = 0, differences = 0;
  };

  KLNCC_INLINE Wide read(Index position, Index column, Index width) const {
    double values[kLanes];
    if constexpr (kReadsItself<Input>) {
      read_strip(input_, order_.source.data(), {position, position + 1}, column, values);
    } else {
      read_row(position, column, width, values);
    }
    return Wide::load(values);
  }

  KLNCC_INLINE void read_row(Index position, Index column, Index width, double* lanes) const {
    const Index offset =
        order_.source[position] * input_.row_stride + column * input_.column_stride;
    const auto* row = input_.data + offset;
    if (input_.column_stride == 1 && width == W) return Wide::load(row).store(lanes);
    Wide(0).store(lanes);
    for (Index c = 0; c < width; ++c) lanes[c] = row[c * input_.column_stride];
  }

  // The mean of 16 evenly spaced rows, taken so that it is exact for a constant column.
  [[gnu::noinline]] Wide central_row(Index group, Index column, Index width) const {
    const Index first = order_.group_start[group], size = order_.group_start[group + 1] - first;
    const Wide origin = read(first, column, width);
    Wide sum = 0;
    for (Index k = 0; k < 16; ++k)
      sum += read(first + size * (2 * k + 1) / 32, column, width) - origin;
    return origin + sum * (1.0 / 16);
  }

  // Finds the anchors of the tile's groups, and returns the next group.
  Index find_anchors(Cursor at, Index last, Index column, Index width) {
    Index group = at.anchors;
    if (group > 0) {
      anchor_rows_[0] = anchor_row(order_, group - 1);
      const Index place = column * order_.groups() + width * (group - 1);
      (stored_.anchors ? Wide::load(stored_.anchors + place)
                       : Wide::load(stored_.short_anchors + place))
          .store(anchors_);
    }
    for (const Index* start = order_.group_start.data(); start[group] < last; ++group) {
      const Index own = anchor_rows_[group - at.anchors + 1] = anchor_row(order_, group);
      const Wide anchor = own == kNoRow ? central_row(group, column, width)
                          : own < last  ? Wide::load(tile_ + W * (own - at.row))
                                        : read(own, column, width);
      anchor.store(anchors_ + W * (group - at.anchors + 1));
    }
    return group;
  }

  // Meanwhile it asks for the tile `ahead`, if the input lies by row.
  Cursor store_tile(Cursor at, Index column, Place ahead, StripSums& sums) {
    const Index last = std::min(at.row + kRows, order_.rows());
    const Index width = std::min<Index>(kLanes, input_.columns - column);
    const Index next = find_anchors(at, last, column, width);
    const Index* start = order_.group_start.data();
    const double* weights = weights_.empty() ? nullptr : weights_.data();
    const Stored to = stored_;
    const Index first_anchor = column * order_.groups();
    if (at.row == 0) sums.origin = read(origin_, column, width).to_lane();
    const Wide origin = Wide::load(sums.origin.value);
    Wide total = 0, total_squares = 0, squares = 0, largest = Wide::load(sums.largest_value.value);
    Index differences = 0;
    const RowsAhead<Input> later(input_, order_, ahead);
    for (Index group = std::max<Index>(at.anchors - 1, 0), i = at.row; group < next; ++group) {
      const Wide anchor = Wide::load(anchors_ + W * (group - at.anchors + 1));
      const Index own = anchor_rows_[group - at.anchors + 1];
      const Index place = first_anchor + width * group;
      if (to.short_anchors) {
        anchor.store(to.short_anchors + place);
      } else if (width == W && streams_ && group + 1 < next) {
        // A fit reads no anchor, and the next tile only the last.
        stream(anchor, to.anchors + place);
      } else {
        anchor.store(to.anchors + place);
      }
      for (const Index end = std::min(start[group + 1], last); i < end; ++i) {
        later.template ask_for<W>(i);
        const Wide row = Wide::load(tile_ + W * (i - at.row)), shifted = row - origin;
        const Wide weighted = weights ? shifted * weights[i] : shifted, difference = row - anchor;
        total += weighted, total_squares += weighted * shifted;
        squares += difference * difference, largest = max(largest, abs(difference));
        // Each difference takes the place of its own row, or of an earlier one.
        difference.store(tile_ + W * differences);
        differences += i != own;
      }
    }
    sums.total += total.to_lane(), sums.total_squares += total_squares.to_lane();
    sums.squares += squares.to_lane(), sums.largest_value = largest.to_lane();
    turn<W>(tile_, differences, width, place_of(at, column), stored_.stride);
    return {last, next, at.differences + differences};
  }

  double* place_of(Cursor at, Index column) const {
    return stored_.differences + column * stored_.stride + at.differences;
  }

  // Fills the tile. Meanwhile it asks for its place in the copy.
  void fetch(Cursor at, Index column) {
    const Index first = at.row, last = std::min(first + kRows, order_.rows());
    const Index width = std::min<Index>(kLanes, input_.columns - column);
    const Index* source = order_.source.data();
    if constexpr (kReadsItself<Input>) {
      read_strip(input_, source, {first, last}, column, tile_);
    } else {
      using T = std::decay_t<decltype(*input_.data)>;
      constexpr Index kLine = 8, kSize = sizeof(T);
      const Index rows = order_.rows(), down = input_.row_stride, across = input_.column_stride;
      const double* place = place_of(at, column);
      // Lanes past the last column are never used, so they may hold the start of the next row.
      const Index safe = width == W               ? std::numeric_limits<Index>::max()
                         : down == input_.columns ? rows * down - column - W
                                                  : std::numeric_limits<Index>::min();
      const T* corner = input_.data + column * across;
      for (Index top = first; top < last; top += kLine) {
        const Index end = std::min(top + kLine, last);
        for (Index c = 0; c < width; ++c)
          __builtin_prefetch(place + c * stored_.stride + (top - first), 1, 2);
        double* lanes = tile_ + W * (top - first);
        if (across != 1) {
          read_by_tiles<W, T>(reinterpret_cast<const char*>(corner), down * kSize, across * kSize,
                              width, source + top, end - top, lanes);
          continue;
        }
        for (Index i = top; i < end; ++i, lanes += W) {
          const Index offset = source[i] * down;
          offset <= safe ? Wide::load(corner + offset).store(lanes)
                         : read_row(i, column, width, lanes);
        }
      }
    }
  }

  const Input& input_;
  const RowOrder& order_;
  const Doubles& weights_;
  Stored stored_;
  const Index origin_ = heaviest_row(weights_);
  const bool streams_ = order_.groups() * input_.columns > kMostCachedAnchors;
  // The first anchor is of the group that the last tile reached, and the rest begin in this one.
  Index anchor_rows_[kRows + 1];
  alignas(64) double anchors_[(kRows + 1) * W], tile_[kRows * W];
};

template <class Input>
void copy_strips(const Input& input, const RowOrder& order, const Doubles& weights,
                 const Stored& stored, Index first_strip, Index last_strip, StripSums* sums) {
  if constexpr (!kReadsItself<Input>) {
    if (input.columns <= 8)
      return Copier<Input, 8>(input, order, weights, stored).copy(first_strip, last_strip, sums);
  }
  Copier<Input, kLanes>(input, order, weights, stored).copy(first_strip, last_strip, sums);
}

// Rounds each value to a whole number of steps. A step of zero belongs to a column of zeros.
void count_steps(const double* __restrict values, Index count, double step,
                 Coarse* __restrict out) {
  // A cast rounds towards zero, so the values are made positive for it.
  constexpr int kShift = 1 << 15;
  const double per_step = step > 0 ? 1 / step : 0;
  for (Index i = 0; i < count; ++i)
    out[i] = static_cast<Coarse>(static_cast<int>(values[i] * per_step + (kShift + 0.5)) - kShift);
}
