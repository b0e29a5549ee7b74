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

// Whether a chunk stands for consecutive rows of the study, as in a cohort, and needs no padding.
KLNCC_INLINE bool is_plain(const Index* position, Index rows) {
  return rows % kRowPadding == 0 && position[rows - 1] - position[0] == rows - 1;
}

template <class T, int W>
void multiply_chunk(const DenseColumns<T>& x, Chunk chunk, const Lane* coef, T* sums, RowValues out,
                    bool add) {
  const auto [first, rows] = chunk;
  const Index padded = round_up(rows, kRowPadding);
  const Index* position = x.position.data() + first;
  Index next = first == 0 ? 0 : std::max<Index>(position[-1] + 1 - out.first, 0);
  const bool plain = !add && is_plain(position, rows) && position[0] - out.first == next;
  if constexpr (std::is_same_v<T, double>) sums = plain ? out[next] : sums;
  bool picked = false;
  if constexpr (W >= 8) picked = pick_columns<W>(x, first, padded, coef, sums);
  if (!picked) add_up_columns<T, W>(x, first, padded, coef, sums);
  if (plain) {
    for (Index i = 0; std::is_same_v<T, float> && i < rows * W; i += kRowPadding)
      Pack<double, kRowPadding>::load(sums + i).store(out[next] + i);
    return;
  }
  if (add) {
    for (Index i = 0; i < rows; ++i) {
      double* row = out.data + (position[i] - out.first) * W;
      (Pack<double, W>::load(row) + Pack<double, W>::load(sums + i * W)).store(row);
    }
    return;
  }
  for (Index i = 0; i < rows; ++i, ++next) {
    if (const Index row = position[i] - out.first; next < row) {
      Pack<double, W>(0).store(out.data + next++ * W);
      if (next < row) out.slice(next, row - next).clear();
      next = row;
    }
    Pack<double, W>::load(sums + i * W).store(out.data + next * W);
  }
}

// dot_tile() from zero, while the `next` columns are brought from memory.
template <int C, class T, int W>
[[gnu::noinline]] void dot_tile_fetching(const T* const* columns, const T* const* next,
                                         const T* values, Index rows, Pack<T, W>* sums) {
  constexpr Index kLine = 64 / sizeof(T);
  Pack<T, W> tile[C];
  const T* column[C];
  KLNCC_UNROLL for (int c = 0; c < C; ++c) tile[c] = sums[c], column[c] = columns[c];
  for (Index line = 0; line < rows; line += kLine) {
    KLNCC_UNROLL for (int c = 0; c < C; ++c) __builtin_prefetch(next[c] + line, 0, 2);
    KLNCC_PRAGMA(GCC unroll 1) for (Index i = line; i < line + kLine; ++i) {
      const auto value = Pack<T, W>::load(values + i * W);
      KLNCC_UNROLL for (int c = 0; c < C; ++c) tile[c] += value * column[c][i];
    }
  }
  KLNCC_UNROLL for (int c = 0; c < C; ++c) sums[c] = tile[c];
}

// out[places[c]] += Σ_i columns[c][i] · values[i], for the first `count` of C columns.
template <int C, class T, int W>
KLNCC_INLINE void correlate_tile(const T* const* columns, const T* const* next, int count,
                                 const T* values, Index rows, const Index* places, Lane* out) {
  using Sum = std::conditional_t<W == 1, Pack<T, kVectorBytes / sizeof(T)>, Pack<T, W>>;
  Sum sums[C];
  KLNCC_UNROLL for (int c = 0; c < C; ++c) sums[c] = T{0};
  if constexpr (W == 1) {
    for (Index i = 0; i < rows; i += Sum::kStep) {
      const Sum value = Sum::load(values + i);
      KLNCC_UNROLL for (int c = 0; c < C; ++c) sums[c] += value * Sum::load(columns[c] + i);
    }
    KLNCC_UNROLL for (int c = 0; c < C; ++c) {
      if (c < count) out[places[c]][0] += sums[c].sum();
    }
  } else {
    next ? dot_tile_fetching<C>(columns, next, values, rows, sums)
         : dot_tile<C>(columns, values, 0, rows, sums);
    KLNCC_UNROLL for (int c = 0; c < C; ++c) {
      T sum[W];
      sums[c].store(sum);
      if (c < count)
        (Pack<double, W>::load(out[places[c]].value) + Pack<double, W>::load(sum))
            .store(out[places[c]].value);
    }
  }
}

template <class T, int W>
void correlate_chunk(const DenseColumns<T>& x, Chunk chunk, Index begin, Index end,
                     RowValues values, T* packed, Lane* out) {
  constexpr int C = kTileColumns<T, W>;
  const auto [first, rows] = chunk;
  const Index padded = round_up(rows, kRowPadding);
  const Index* position = x.position.data() + first;
  if (!is_plain(position, rows)) {
    for (Index i = 0; i < rows; ++i)
      Pack<double, W>::load(values.data + (position[i] - values.first) * W).store(packed + i * W);
    std::fill(packed + rows * W, packed + padded * W, T{0});
  } else {
    const double* own = values[position[0] - values.first];
    for (Index i = 0; i < rows * W; i += kRowPadding)
      Pack<double, kRowPadding>::load(own + i).store(packed + i);
  }
  // The processor does not foresee the jump from one short column to the next.
  const bool uncached =
      length(x.columns) * length(x.position) * sizeof(T) > 16e6 && length(x.columns) > 500;
  for (Index j = begin; j < end; j += C) {
    const T* columns[2 * C];
    for (int c = 0; c < 2 * C; ++c) columns[c] = x.columns[std::min(j + c, end - 1)] + first;
    const int count = static_cast<int>(std::min<Index>(C, end - j));
    correlate_tile<C, T, W>(columns, uncached ? columns + C : nullptr, count, packed, padded,
                            &x.places[j], out);
  }
}
