// Copies the caller's array into the stored layout, 16 columns and 128 rows at a time. The
// arithmetic runs across the columns, and the tile is turned on its side while it is in cache.

template <class Input>
constexpr bool kReadsItself =
    std::is_same_v<Input, NumberArray> || std::is_same_v<Input, StoredRows>;

// The input is a DenseInput, which is read here, or one that reads itself. A tile has
// W lanes, which are 8 for a matrix no wider than that.
template <class Input, int W>
class Copier {
  using Wide = Pack<double, W>;

 public:
  Copier(const Input& input, const RowOrder& order, const Doubles& weights, const Stored& stored)
      : input_(input), order_(order), weights_(weights), stored_(stored) {}

  // `sums` has an entry for each strip of 16 columns.
  void copy(Index first_strip, Index last_strip, StripSums* sums) {
    // A panel of strips at a time keeps the pages being written few, and those being read long.
    const bool by_row = std::abs(input_.column_stride) < std::abs(input_.row_stride);
    const Index panel = by_row ? 8 : 1;
    for (Index left = first_strip; left < last_strip; left += panel) {
      for (Cursor at, next; at.row < order_.rows(); at = next) {
        for (Index strip = left; strip < std::min(left + panel, last_strip); ++strip) {
          next = copy_tile(at, strip * kLanes, sums[strip]);
        }
      }
    }
  }

 private:
  static constexpr Index kRows = 128, kAhead = 32;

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
    // Lanes past the last column are never used, so they may hold the start of the next row.
    if (input_.column_stride == 1 && (width == W || offset + W <= contiguous_))
      return Wide::load(row).store(lanes);
    Wide(0).store(lanes);
    for (Index c = 0; c < width; ++c) lanes[c] = row[c * input_.column_stride];
  }

  // The mean of 16 evenly spaced rows, taken so that it is exact for a constant column.
  Wide central_row(Index group, Index column, Index width) const {
    const Index first = order_.group_start[group], size = order_.group_start[group + 1] - first;
    const Wide origin = read(first, column, width);
    Wide sum = 0;
    for (Index k = 0; k < 16; ++k)
      sum += read(first + size * (2 * k + 1) / 32, column, width) - origin;
    return origin + sum * (1.0 / 16);
  }

  Cursor copy_tile(Cursor at, Index column, StripSums& sums) {
    const Index last = std::min(at.row + kRows, order_.rows());
    const Index width = std::min<Index>(kLanes, input_.columns - column);
    double* place = stored_.differences + column * stored_.stride + at.differences;
    fetch(at.row, last, column, width, place);
    add_moments(at.row, last, read(origin_, column, width), sums);
    Wide anchor = Wide::load(sums.anchor.value);
    Index anchors = 0, differences = 0;
    // Each difference takes the place of its own row, or of an earlier one.
    for (Index i = at.row; i < last;) {
      if (const Index group = at.anchors + anchors; i == order_.group_start[group]) {
        const bool own = anchored_at_first_row(order_.group_start, group);
        anchor = own ? Wide::load(tile_ + W * (i++ - at.row)) : central_row(group, column, width);
        anchor.store(anchors_ + W * anchors++);
      }
      for (const Index end = std::min(order_.group_start[at.anchors + anchors], last); i < end; ++i)
        (Wide::load(tile_ + W * (i - at.row)) - anchor).store(tile_ + W * differences++);
    }
    anchor.store(sums.anchor.value);
    add_sizes(differences, sums);
    turn<W>(anchors_, anchors, width, stored_.anchors + column * order_.groups() + at.anchors,
            order_.groups());
    turn<W>(tile_, differences, width, place, stored_.stride);
    return {last, at.anchors + anchors, at.differences + differences};
  }

  // Fills the tile. Meanwhile it asks for its `place` in the copy and, by row, for later rows.
  KLNCC_INLINE void fetch(Index first, Index last, Index column, Index width, const double* place) {
    const Index* source = order_.source.data();
    if constexpr (kReadsItself<Input>) {
      read_strip(input_, source, {first, last}, column, tile_);
    } else {
      using T = std::decay_t<decltype(*input_.data)>;
      constexpr Index kLine = 8, kSize = sizeof(T);
      const Index rows = order_.rows(), down = input_.row_stride, across = input_.column_stride;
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
          const T* later = corner + source[std::min(i + kAhead, rows - 1)] * down;
          for (Index c : {0, W / 2, W - 1}) __builtin_prefetch(later + c);
          read_row(i, column, width, lanes);
        }
      }
    }
  }

  KLNCC_INLINE void add_moments(Index first, Index last, const Wide& origin,
                                StripSums& sums) const {
    Wide total = 0, squares = 0;
    for (Index i = first; i < last; ++i) {
      const Wide shifted = Wide::load(tile_ + W * (i - first)) - origin;
      const Wide weighted = shifted * (weights_.empty() ? 1 : weights_[i]);
      total += weighted, squares += weighted * shifted;
    }
    sums.total += total.to_lane(), sums.total_squares += squares.to_lane();
  }

  KLNCC_INLINE void add_sizes(Index differences, StripSums& sums) const {
    Wide squares = 0, largest_value = Wide::load(sums.largest_value.value);
    for (Index i = 0; i < differences; ++i) {
      const Wide difference = Wide::load(tile_ + W * i);
      squares += difference * difference, largest_value = max(largest_value, abs(difference));
    }
    sums.squares += squares.to_lane(), sums.largest_value = largest_value.to_lane();
  }

  const Input& input_;
  const RowOrder& order_;
  const Doubles& weights_;
  Stored stored_;
  const Index origin_ = heaviest_row(weights_);
  const Index contiguous_ = input_.row_stride == input_.columns ? order_.rows() * input_.columns
                                                                : std::numeric_limits<Index>::min();
  alignas(64) double anchors_[kRows * W], tile_[kRows * W];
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
