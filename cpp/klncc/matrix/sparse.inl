// `rows` holds W lanes of T for each row. They are visited at random, so each is asked for well
// before it is needed.
template <int W, class T>
KLNCC_INLINE void prefetch_ahead(const std::uint32_t* row, const T* rows) {
  if (W == 1) return;
  KLNCC_UNROLL for (int k = 0; k < W; k += 64 / sizeof(T))
      __builtin_prefetch(rows + Index{row[kAhead]} * W + k);
}

template <class T, int W>
void add_columns(const SparseColumns<T>& x, const Indices& columns, const Lane* coef, T* rows) {
  using Row = Pack<T, W>;
  const std::uint32_t* row = x.row;
  const T* value = x.value;
  for (Index c = 0; c < length(columns); ++c) {
    const Row multiple = Row::load(coef[c].value);
    for (Index k = x.start[columns[c]], end = x.start[columns[c] + 1]; k < end; ++k) {
      prefetch_ahead<W>(row + k, rows);
      T* place = rows + Index{row[k]} * W;
      (Row::load(place) + multiple * value[k]).store(place);
    }
  }
}

template <class T, int W>
void dot_columns(const SparseColumns<T>& x, const Index* columns, Index count, const T* rows,
                 Lane* out) {
  using Row = Pack<T, W>;
  for (Index c = 0; c < count; ++c) {
    // Two sums, so that an addition need not wait for the last.
    Row even = T{0}, odd = T{0};
    Index k = x.start[columns[c]];
    for (const Index end = x.start[columns[c] + 1]; k < end; k += 2) {
      prefetch_ahead<W>(x.row + k, rows), prefetch_ahead<W>(x.row + k + 1, rows);
      even += Row::load(rows + Index{x.row[k]} * W) * x.value[k];
      if (k + 1 < end) odd += Row::load(rows + Index{x.row[k + 1]} * W) * x.value[k + 1];
    }
    T sum[W];
    (even + odd).store(sum);
    (Pack<double, W>::load(out[c].value) + Pack<double, W>::load(sum)).store(out[c].value);
  }
}

template <class From, class To>
void convert(const From* values, Index count, To* out) {
  for (Index i = 0; i < count; ++i) out[i] = static_cast<To>(values[i]);
}
