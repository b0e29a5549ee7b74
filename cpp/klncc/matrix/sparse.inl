// `rows` holds W lanes of T for each row. They are visited at random, so each is asked for well
// before it is needed.
template <int W, class T>
KLNCC_INLINE void prefetch_ahead(const std::uint32_t* row, const T* rows) {
  if (W == 1) return;
  KLNCC_UNROLL for (int k = 0; k < W; k += 64 / sizeof(T))
      __builtin_prefetch(rows + Index{row[kRowsAhead]} * W + k);
}

// Stands for the values of an indicator column, whose common value is taken out of its sums.
struct Ones {};

template <class Row, class T>
KLNCC_INLINE Row times(const Row& row, const T* value, Index k) {
  return row * value[k];
}
template <class Row>
KLNCC_INLINE const Row& times(const Row& row, Ones, Index) {
  return row;
}

template <class T, int W, class Values>
KLNCC_INLINE void add_column(const std::uint32_t* row, Values value, Span entries,
                             const Pack<T, W>& multiple, T* rows) {
  KLNCC_PRAGMA(GCC unroll 4) for (Index k = entries.begin; k < entries.end; ++k) {
    prefetch_ahead<W>(row + k, rows);
    T* place = rows + Index{row[k]} * W;
    (Pack<T, W>::load(place) + times(multiple, value, k)).store(place);
  }
}

template <class T, int W>
void add_columns(const SparseColumns<T>& x, const Indices& columns, const Lane* coef, T* rows) {
  for (Index c = 0; c < length(columns); ++c) {
    const auto multiple = Pack<T, W>::load(coef[c].value);
    const Index j = columns[c];
    const Span entries{x.start[j], x.start[j + 1]};
    x.common[j] == 0
        ? add_column(x.row, x.value, entries, multiple, rows)
        : add_column(x.row, Ones(), entries, multiple * static_cast<T>(x.common[j]), rows);
  }
}

template <int W, class T, class Values>
KLNCC_INLINE Pack<double, W> dot_column(const std::uint32_t* row, Values value, Span entries,
                                        const T* rows) {
  using Row = Pack<T, W>;
  // Several sums, so that an addition need not wait for the last.
  constexpr int kSums = Row::kParts > 2 ? 2 : 4;
  Row sums[kSums];
  KLNCC_UNROLL for (int s = 0; s < kSums; ++s) sums[s] = T{0};
  Index k = entries.begin;
  for (; k + kSums <= entries.end; k += kSums) {
    if (W == 1) __builtin_prefetch(row + k + 512, 0, 0);
    KLNCC_UNROLL for (int s = 0; s < kSums; ++s) {
      prefetch_ahead<W>(row + k + s, rows);
      sums[s] += times(Row::load(rows + Index{row[k + s]} * W), value, k + s);
    }
  }
  for (; k < entries.end; ++k) sums[0] += times(Row::load(rows + Index{row[k]} * W), value, k);
  KLNCC_UNROLL for (int s = 1; s < kSums; ++s) sums[0] += sums[s];
  return sums[0].template as<double>();
}

template <class T, int W>
void dot_columns(const SparseColumns<T>& x, const Index* columns, Index count, const T* rows,
                 Lane* out) {
  for (Index c = 0; c < count; ++c) {
    const Index j = columns[c];
    const Span entries{x.start[j], x.start[j + 1]};
    const auto sum = x.common[j] == 0 ? dot_column<W>(x.row, x.value, entries, rows)
                                      : dot_column<W>(x.row, Ones(), entries, rows) * x.common[j];
    (Pack<double, W>::load(out[c].value) + sum).store(out[c].value);
  }
}

using Eight = Pack<double, 8>;

// Eight entries from the k-th on, or as many as are left. The others get no weight.
struct Entries {
  Eight value, weight;

  KLNCC_INLINE Entries(NonZeros all, const Doubles& by_row, Index k) : weight(1) {
    if (by_row.empty() && k + 8 <= all.count) {
      value = all.common == 0 ? Eight::load(all.value + k) : Eight(all.common);
      return;
    }
    double values[8] = {}, own[8] = {};
    for (Index e = k; e < std::min(k + 8, all.count); ++e)
      values[e - k] = all[e], own[e - k] = by_row.empty() ? 1 : by_row[all.row[e]];
    value = Eight::load(values), weight = Eight::load(own);
  }
};

// For a column as it is stored. `total` is that of the weights, which are empty if all are 1.
ColumnSummary summarise(NonZeros x, const Doubles& weights, double total) {
  if (x.common != 0 && weights.empty()) {
    const double square = x.common * x.common, share = x.count / total;
    return {square * share * (1 - share), std::abs(x.common), square * x.count, x.count};
  }
  Eight sum = 0, stored = 0, squares = 0, largest = 0, spread = 0;
  for (Index k = 0; k < x.count; k += 8) {
    const auto [value, weight] = Entries(x, weights, k);
    sum += value * weight, stored += weight;
    squares += value * value, largest = max(largest, abs(value));
  }
  const double mean = sum.sum() / total;
  for (Index k = 0; k < x.count; k += 8) {
    const auto [value, weight] = Entries(x, weights, k);
    spread += (value - mean) * (value - mean) * weight;
  }
  const double zeros = std::max(total - stored.sum(), 0.0) * mean * mean;
  return {(spread.sum() + zeros) / total, largest.largest(), squares.sum(), x.count};
}
