// With one lane a vector register runs down the rows. With several, only the first L are computed.

#include "klncc/matrix/dense_tiles.inl"

template <class T>
using RowPack = Pack<T, std::min<int>(kRowPadding, 2 * kVectorBytes / sizeof(T))>;

// A width of 16 has a second kernel, for when its last lanes are not wanted.
template <int W>
constexpr int kFewer = W == kLanes ? kFewerLanes : W;

constexpr int kOneLaneColumns = 8;  // in a tile

template <class T, int W, int L>
constexpr int columns_in_tile() {
  if constexpr (W == 1) {
    return kOneLaneColumns;
  } else {
    return Woven<T, W, L>::kColumns;
  }
}

// sums[i] += Σ_c columns[c][i] · coef[c] in one lane, for a multiple of the padding of rows.
template <class T>
KLNCC_INLINE void add_tile(const T* const* columns, const Lane* const* coef, Index rows, T* sums) {
  constexpr int C = kOneLaneColumns;
  const T* column[C];
  T multiple[C];
  KLNCC_UNROLL for (int c = 0; c < C; ++c) column[c] = columns[c],
                                           multiple[c] = static_cast<T>(coef[c]->value[0]);
  for (Index i = 0; i < rows; i += sizeof(RowPack<T>) / sizeof(T)) {
    auto sum = RowPack<T>::load(sums + i);
    KLNCC_UNROLL for (int c = 0; c < C; ++c) sum += RowPack<T>::load(column[c] + i) * multiple[c];
    sum.store(sums + i);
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

template <class T, int W, int L>
[[gnu::noinline]] void add_up_columns(const DenseColumns<T>& x, Index first, Index padded,
                                      const Lane* coef, T* sums) {
  constexpr int C = columns_in_tile<T, W, L>();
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
    if constexpr (W == 1) {
      add_tile(columns, multiples, padded, sums);
    } else {
      add_woven_tile<W, L>(columns, multiples, padded, sums);
    }
  }
  if constexpr (W > 1) Woven<T, W, L>::template weave<true>(sums, padded, sums);
}

// Whether a chunk stands for consecutive rows of the study, as in a cohort.
KLNCC_INLINE bool is_consecutive(const Positions& position, Chunk chunk) {
  return position[chunk.first + chunk.rows - 1] - position[chunk.first] == chunk.rows - 1;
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
  Index next = first == 0 ? 0 : std::max<Index>(x.position[first - 1] + 1 - out.first, 0);
  const bool plain =
      !add && is_consecutive(x.position, chunk) && x.position[first] - out.first == next;
  const bool in_place = std::is_same_v<T, R> && plain && padded == rows;
  if constexpr (std::is_same_v<T, R>) sums = in_place ? out[next] : sums;
  bool picked = false;
  if constexpr (W >= 8) picked = pick_columns<W>(x, first, padded, coef, sums);
  if (!picked) {
    (out.wanted <= kFewer<W> ? add_up_columns<T, W, kFewer<W>>
                             : add_up_columns<T, W, W>)(x, first, padded, coef, sums);
  }
  if (in_place) return;
  if (plain) return copy_values(sums, rows * W, out[next]);
  if (add) {
    for (Index i = 0; i < rows; ++i) {
      R* row = out.data + (x.position[first + i] - out.first) * W;
      (Row::load(row) + Row::load(sums + i * W)).store(row);
    }
    return;
  }
  const Index* position = x.position.listed.data() + first;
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

// With one lane, its sums run down the rows, and are added up at the end.
template <class T, int W, int L>
using TileSum = std::conditional_t<W == 1, Pack<T, kVectorBytes / sizeof(T)>,
                                   typename Woven<T, std::max(W, 4), std::max(L, 4)>::Block>;

// sums[c] += Σ_i columns[c][i] · values[i], for a tile of columns and the rows in `run`.
template <int W, int L, class T, class Next>
KLNCC_INLINE void correlate_run(const T* const* columns, const Next* const* next, const T* values,
                                Span run, TileSum<T, W, L>* sums) {
  if constexpr (W == 1) {
    using Sum = TileSum<T, W, L>;
    constexpr int C = kOneLaneColumns;
    Sum tile[C];
    KLNCC_UNROLL for (int c = 0; c < C; ++c) tile[c] = T{0};
    for (Index i = run.begin; i < run.end; i += Sum::kStep) {
      const Sum value = Sum::load(values + i);
      KLNCC_UNROLL for (int c = 0; c < C; ++c) tile[c] += value * Sum::load(columns[c] + i);
    }
    KLNCC_UNROLL for (int c = 0; c < C; ++c) sums[c] += tile[c];
  } else {
    dot_woven_tile<W, L>(columns, next, values, run, sums);
  }
}

// The same for integers, which become floats in the first-level cache.
template <int W, int L>
KLNCC_INLINE void correlate_coarse_run(const Coarse* const* columns, const Coarse* const* next,
                                       const float* values, Span run, TileSum<float, W, L>* sums) {
  constexpr int C = columns_in_tile<float, W, L>();
  alignas(64) float converted[C][kRunOfFloats];
  const float* own[C];
  const Coarse* ahead[C];
  const Index rows = run.end - run.begin;
  for (int c = 0; c < C; ++c) {
    copy_values(columns[c] + run.begin, rows, converted[c]);
    own[c] = converted[c], ahead[c] = next[c] + run.begin;
  }
  correlate_run<W, L>(own, ahead, values + run.begin * W, {0, rows}, sums);
}

// A chunk's lanes, side by side and padded with zeros: where they are, or else in `packed`.
template <class T, int W, class R>
KLNCC_INLINE const T* lanes_of(const Positions& all, Chunk chunk, RowsOf<R> values, T* packed) {
  const Index rows = chunk.rows, padded = round_up(rows, kRowPadding);
  if (is_consecutive(all, chunk)) {
    const R* own = values[all[chunk.first] - values.first];
    if constexpr (std::is_same_v<T, R>) {
      if (padded == rows) return own;
    }
    copy_values(own, rows * W, packed);
  } else {
    const Index* position = all.listed.data() + chunk.first;
    KLNCC_PRAGMA(GCC unroll 4)
    for (Index i = 0; i < rows; ++i)
      Pack<R, W>::load(values.data + (position[i] - values.first) * W).store(packed + i * W);
  }
  std::fill(packed + rows * W, packed + padded * W, T{0});
  return packed;
}

// out[places[j]] += Σ_i columns[j][i] · lanes[i], for the columns in `some`. `room` may hold the
// lanes.
template <class T, int W, int L>
[[gnu::noinline]] void correlate_lanes(const DenseColumns<T>& x, Chunk chunk, Span some,
                                       const Arithmetic<T>* lanes, Arithmetic<T>* room, Lane* out) {
  using A = Arithmetic<T>;
  constexpr int C = columns_in_tile<A, W, L>();
  const Index padded = round_up(chunk.rows, kRowPadding);
  Index step = std::is_same_v<T, Coarse> ? kRunOfFloats : padded;
  if constexpr (W > 1) {
    lanes = Woven<A, W, L>::template weave<false>(lanes, padded, room);
    if (std::is_same_v<T, float> && x.position.count < kManyRows)
      step = kRunOfFloats * Woven<A, W, L>::kRows;
  }
  // The processor does not foresee the jump from one short column to the next.
  [[maybe_unused]] const bool uncached =
      length(x.columns) * x.position.count * sizeof(T) > 16e6 && length(x.columns) > 500;
  for (Index j = some.begin; j < some.end; j += C) {
    const T* columns[2 * C];
    for (int c = 0; c < 2 * C; ++c)
      columns[c] = x.columns[std::min(j + c, some.end - 1)] + chunk.first;
    TileSum<A, W, L> sums[C];
    KLNCC_UNROLL for (int c = 0; c < C; ++c) sums[c] = A{0};
    for (Index i = 0; i < padded; i += step) {
      const Span run{i, std::min(i + step, padded)};
      if constexpr (std::is_same_v<T, Coarse>) {
        correlate_coarse_run<W, L>(columns, columns + C, lanes, run, sums);
      } else {
        correlate_run<W, L>(columns, uncached ? columns + C : nullptr, lanes, run, sums);
      }
    }
    for (int c = 0; c < std::min<Index>(C, some.end - j); ++c) {
      Pack<double, W> sum;
      if constexpr (W == 1) {
        sum = sums[c].sum();
      } else {
        sum = Woven<A, W, L>::totals(sums[c]);
      }
      if constexpr (std::is_same_v<T, Coarse>) sum = sum * x.steps[j + c];
      double* total = out[x.places[j + c]].value;
      (Pack<double, W>::load(total) + sum).store(total);
    }
  }
}

template <class T, int W, class R>
void correlate_chunk(const DenseColumns<T>& x, Chunk chunk, Span some, RowsOf<R> values,
                     Arithmetic<T>* packed, Lane* out) {
  const auto* lanes = lanes_of<Arithmetic<T>, W>(x.position, chunk, values, packed);
  (values.wanted <= kFewer<W> ? correlate_lanes<T, W, kFewer<W>>
                              : correlate_lanes<T, W, W>)(x, chunk, some, lanes, packed, out);
}
