// With several lanes a vector register runs across the lanes; with one, down the rows.

template <class T>
using RowPack = Pack<T, std::min<int>(kRowPadding, 2 * kVectorBytes / sizeof(T))>;

// sums[i] += Σ_c columns[c][i] · coef[c], for `rows` rows (a multiple of the padding).
template <int C, class T, int W>
KLNCC_INLINE void add_tile(const T* const* columns, const Lane* const* coef, Index rows, T* sums) {
  const T* column[C];
  KLNCC_UNROLL for (int c = 0; c < C; ++c) column[c] = columns[c];
  if constexpr (W == 1) {
    T multiple[C];
    KLNCC_UNROLL for (int c = 0; c < C; ++c) multiple[c] = static_cast<T>(coef[c]->value[0]);
    for (Index i = 0; i < rows; i += sizeof(RowPack<T>) / sizeof(T)) {
      auto sum = RowPack<T>::load(sums + i);
      KLNCC_UNROLL for (int c = 0; c < C; ++c) sum += RowPack<T>::load(column[c] + i) * multiple[c];
      sum.store(sums + i);
    }
  } else {
    // Several rows at once give enough independent chains to keep both multipliers busy.
    constexpr int kRows = std::max(kRegisters / 4 / Pack<T, W>::kParts, 1);
    Pack<T, W> multiple[C], sum[kRows];
    KLNCC_UNROLL for (int c = 0; c < C; ++c) multiple[c] = Pack<T, W>::load(coef[c]->value);
    for (Index i = 0; i < rows; i += kRows) {
      KLNCC_UNROLL for (int r = 0; r < kRows; ++r) sum[r] = Pack<T, W>::load(sums + (i + r) * W);
      KLNCC_UNROLL for (int c = 0; c < C; ++c) {
        KLNCC_UNROLL for (int r = 0; r < kRows; ++r) sum[r] += multiple[c] * column[c][i + r];
      }
      KLNCC_UNROLL for (int r = 0; r < kRows; ++r) sum[r].store(sums + (i + r) * W);
    }
  }
}

// A Gram matrix is built from coefficients that give each lane one column, which needs no sums.
template <int W, class T>
KLNCC_INLINE bool pick_columns(const DenseColumns<T>& x, Index first, Index rows, const Lane* coef,
                               T* sums) {
  if (x.columns.empty() || length(x.columns) > W) return false;
  const T* columns[kLanes];
  std::fill_n(columns, kLanes, x.columns[0] + first);
  Lane scale;
  for (Index j = 0; j < length(x.columns); ++j) {
    for (int lane = 0; lane < kLanes; ++lane) {
      if (coef[x.places[j]][lane] == 0) continue;
      if (scale[lane] != 0) return false;
      columns[lane] = x.columns[j] + first, scale[lane] = coef[x.places[j]][lane];
    }
  }
  lay_side_by_side<W>(columns, scale, rows, sums);
  return true;
}

template <class T, int W>
KLNCC_INLINE void add_up_columns(const DenseColumns<T>& x, Index first, Index padded,
                                 const Lane* coef, T* sums) {
  constexpr int C = kTileColumns<T, W>;
  const Index count = length(x.columns);
  std::fill_n(sums, padded * W, T{0});
  const Lane zero;
  for (Index j = 0; j < count; j += C) {
    // A short last tile repeats a column with a zero coefficient.
    const T* columns[C];
    const Lane* multiples[C];
    for (int c = 0; c < C; ++c) {
      columns[c] = x.columns[std::min(j + c, count - 1)] + first;
      multiples[c] = j + c < count ? coef + x.places[j + c] : &zero;
    }
    add_tile<C, T, W>(columns, multiples, padded, sums);
  }
}

// Whether a chunk stands for consecutive rows of the study, as in a cohort.
KLNCC_INLINE bool is_consecutive(const Index* position, Index rows) {
  return position[rows - 1] - position[0] == rows - 1;
}

template <class From, class To>
KLNCC_INLINE void copy_values(const From* __restrict from, Index count, To* __restrict to) {
  for (Index i = 0; i < count; ++i) to[i] = static_cast<To>(from[i]);
}

template <class T, int W, class R>
void multiply_chunk(const DenseColumns<T>& x, Chunk chunk, const Lane* coef, T* sums, RowsOf<R> out,
                    bool add) {
  using Row = Pack<R, W>;
  const auto [first, rows] = chunk;
  const Index padded = round_up(rows, kRowPadding);
  const Index* position = x.position.data() + first;
  Index next = first == 0 ? 0 : std::max<Index>(position[-1] + 1 - out.first, 0);
  const bool plain = !add && is_consecutive(position, rows) && position[0] - out.first == next;
  const bool in_place = std::is_same_v<T, R> && plain && padded == rows;
  if constexpr (std::is_same_v<T, R>) sums = in_place ? out[next] : sums;
  bool picked = false;
  if constexpr (W >= 8) picked = pick_columns<W>(x, first, padded, coef, sums);
  if (!picked) add_up_columns<T, W>(x, first, padded, coef, sums);
  if (in_place) return;
  if (plain) return copy_values(sums, rows * W, out[next]);
  if (add) {
    for (Index i = 0; i < rows; ++i) {
      R* row = out.data + (position[i] - out.first) * W;
      (Row::load(row) + Row::load(sums + i * W)).store(row);
    }
    return;
  }
  if constexpr (W == 1) {
    // Clearing all the rows at once is quicker than telling which of them need it.
    out.slice(next, position[rows - 1] - out.first - next).clear();
    const Index shift = out.first;
    KLNCC_PRAGMA(GCC unroll 4)
    for (Index i = 0; i < rows; ++i) out.data[position[i] - shift] = static_cast<R>(sums[i]);
    return;
  }
  for (Index i = 0; i < rows; ++i, ++next) {
    if (const Index row = position[i] - out.first; next < row) {
      Row(0).store(out.data + next++ * W);
      if (next < row) out.slice(next, row - next).clear();
      next = row;
    }
    Row::load(sums + i * W).store(out.data + next * W);
  }
}

// dot_tile(), while the `next` columns are brought from memory.
template <int C, class T, int W, class Next>
[[gnu::noinline]] void dot_tile_fetching(const T* const* columns, const Next* const* next,
                                         const T* values, Index begin, Index end,
                                         Pack<T, W>* sums) {
  constexpr Index kLine = 64 / sizeof(T);
  Pack<T, W> tile[C];
  const T* column[C];
  KLNCC_UNROLL for (int c = 0; c < C; ++c) tile[c] = T{0}, column[c] = columns[c];
  for (Index line = begin; line < end; line += kLine) {
    KLNCC_UNROLL for (int c = 0; c < C; ++c) __builtin_prefetch(next[c] + line, 0, 2);
    KLNCC_PRAGMA(GCC unroll 1) for (Index i = line; i < line + kLine; ++i) {
      const auto value = Pack<T, W>::load(values + i * W);
      KLNCC_UNROLL for (int c = 0; c < C; ++c) tile[c] += value * column[c][i];
    }
  }
  KLNCC_UNROLL for (int c = 0; c < C; ++c) sums[c] += tile[c];
}

// With one lane, its sums run down the rows, and are added up at the end.
template <class T, int W>
using TileSum = Pack<T, W == 1 ? kVectorBytes / sizeof(T) : W>;

// sums[c] += Σ_i columns[c][i] · values[i], for C columns and the rows in `run`.
template <int C, int W, class T, class Next>
KLNCC_INLINE void correlate_run(const T* const* columns, const Next* const* next, const T* values,
                                Span run, TileSum<T, W>* sums) {
  using Sum = TileSum<T, W>;
  if constexpr (W == 1) {
    Sum tile[C];
    KLNCC_UNROLL for (int c = 0; c < C; ++c) tile[c] = T{0};
    for (Index i = run.begin; i < run.end; i += Sum::kStep) {
      const Sum value = Sum::load(values + i);
      KLNCC_UNROLL for (int c = 0; c < C; ++c) tile[c] += value * Sum::load(columns[c] + i);
    }
    KLNCC_UNROLL for (int c = 0; c < C; ++c) sums[c] += tile[c];
  } else {
    next ? dot_tile_fetching<C>(columns, next, values, run.begin, run.end, sums)
         : dot_tile<C>(columns, values, run.begin, run.end, sums);
  }
}

// The same for integers, which become floats in the first-level cache.
template <int C, int W>
KLNCC_INLINE void correlate_coarse_run(const Coarse* const* columns, const Coarse* const* next,
                                       const float* values, Span run, TileSum<float, W>* sums) {
  alignas(64) float converted[C][kRunOfFloats];
  const float* own[C];
  const Coarse* ahead[C];
  const Index rows = run.end - run.begin;
  for (int c = 0; c < C; ++c) {
    copy_values(columns[c] + run.begin, rows, converted[c]);
    own[c] = converted[c], ahead[c] = next[c] + run.begin;
  }
  correlate_run<C, W>(own, ahead, values + run.begin * W, {0, rows}, sums);
}

// A chunk's lanes, side by side and padded with zeros: where they are, or else in `packed`.
template <class T, int W, class R>
KLNCC_INLINE const T* lanes_of(const Index* position, Index rows, RowsOf<R> values, T* packed) {
  const Index padded = round_up(rows, kRowPadding);
  if (is_consecutive(position, rows)) {
    const R* own = values[position[0] - values.first];
    if constexpr (std::is_same_v<T, R>) {
      if (padded == rows) return own;
    }
    copy_values(own, rows * W, packed);
  } else {
    KLNCC_PRAGMA(GCC unroll 4)
    for (Index i = 0; i < rows; ++i)
      Pack<R, W>::load(values.data + (position[i] - values.first) * W).store(packed + i * W);
  }
  std::fill(packed + rows * W, packed + padded * W, T{0});
  return packed;
}

// out[places[j]] += Σ_i columns[j][i] · values[i], for a chunk and the columns from `begin` to
// `end`.
template <class T, int W, class R>
void correlate_chunk(const DenseColumns<T>& x, Chunk chunk, Index begin, Index end,
                     RowsOf<R> values, Arithmetic<T>* packed, Lane* out) {
  using A = Arithmetic<T>;
  constexpr int C = kTileColumns<A, W>;
  const bool noisy = std::is_same_v<A, float> && W > 1 && length(x.position) < kManyRows;
  const Index step = noisy || std::is_same_v<T, Coarse> ? kRunOfFloats : chunk.rows + kRowPadding;
  const auto [first, rows] = chunk;
  const Index padded = round_up(rows, kRowPadding);
  const A* lanes = lanes_of<A, W>(x.position.data() + first, rows, values, packed);
  // The processor does not foresee the jump from one short column to the next.
  [[maybe_unused]] const bool uncached =
      length(x.columns) * length(x.position) * sizeof(T) > 16e6 && length(x.columns) > 500;
  for (Index j = begin; j < end; j += C) {
    const T* columns[2 * C];
    for (int c = 0; c < 2 * C; ++c) columns[c] = x.columns[std::min(j + c, end - 1)] + first;
    TileSum<A, W> sums[C];
    KLNCC_UNROLL for (int c = 0; c < C; ++c) sums[c] = A{0};
    for (Index i = 0; i < padded; i += step) {
      const Span run{i, std::min(i + step, padded)};
      if constexpr (std::is_same_v<T, Coarse>) {
        correlate_coarse_run<C, W>(columns, columns + C, lanes, run, sums);
      } else {
        correlate_run<C, W>(columns, uncached ? columns + C : nullptr, lanes, run, sums);
      }
    }
    KLNCC_UNROLL for (int c = 0; c < C; ++c) {
      if (j + c >= end) break;
      Pack<double, W> sum;
      if constexpr (W == 1) {
        sum = sums[c].sum();
      } else {
        sum = sums[c].template as<double>();
      }
      if constexpr (std::is_same_v<T, Coarse>) sum = sum * x.steps[j + c];
      double* total = out[x.places[j + c]].value;
      (Pack<double, W>::load(total) + sum).store(total);
    }
  }
}
