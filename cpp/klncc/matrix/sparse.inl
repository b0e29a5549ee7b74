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
    // Several sums, so that an addition need not wait for the last.
    constexpr int kSums = W == 1 ? 4 : 2;
    Row sums[kSums];
    KLNCC_UNROLL for (int s = 0; s < kSums; ++s) sums[s] = T{0};
    Index k = x.start[columns[c]];
    const Index end = x.start[columns[c] + 1];
    for (; k + kSums <= end; k += kSums) {
      KLNCC_UNROLL for (int s = 0; s < kSums; ++s) {
        prefetch_ahead<W>(x.row + k + s, rows);
        sums[s] += Row::load(rows + Index{x.row[k + s]} * W) * x.value[k + s];
      }
    }
    for (; k < end; ++k) sums[0] += Row::load(rows + Index{x.row[k]} * W) * x.value[k];
    KLNCC_UNROLL for (int s = 1; s < kSums; ++s) sums[0] += sums[s];
    (Pack<double, W>::load(out[c].value) + sums[0].template as<double>()).store(out[c].value);
  }
}

using Eight = Pack<double, 8>;

// Eight entries from the k-th on, or as many as are left. The others get no weight.
struct Entries {
  Eight value, weight;

  KLNCC_INLINE Entries(NonZeros all, const Doubles& by_row, Index k) : weight(1) {
    if (by_row.empty() && k + 8 <= all.count) {
      value = Eight::load(all.value + k);
      return;
    }
    double values[8] = {}, own[8] = {};
    for (Index e = k; e < std::min(k + 8, all.count); ++e)
      values[e - k] = all.value[e], own[e - k] = by_row.empty() ? 1 : by_row[all.row[e]];
    value = Eight::load(values), weight = Eight::load(own);
  }
};

// For a column as it is stored. `total` is that of the weights, which are empty if all are 1.
ColumnSummary summarise(NonZeros x, const Doubles& weights, double total) {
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
