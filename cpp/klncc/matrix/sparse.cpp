// Compressed columns. Zeros stay zeros, so a column is centred only in groups where it has none.

#include <numeric>
#include <utility>

#include "klncc/matrix/matrix.hpp"
#include "klncc/simd/elementary.hpp"
#include "klncc/simd/vectorised.hpp"

namespace klncc {
namespace {

constexpr Index kMostUnsorted = 8000;  // rows, whose lanes stay in the cache in any order

template <class T>
struct SparseColumns {
  const Index* start;
  const std::uint32_t* row;
  const T* value;
  const double* common;  // by column: the value of all its entries, or 0 if they differ
};

}  // namespace
}  // namespace klncc

#define KLNCC_KERNELS "klncc/matrix/sparse.inl"
#include "klncc/simd/each_target.hpp"

namespace klncc {
namespace {

// In single precision the rows' lanes are floats too, which halves what is read at random.
template <class T>
class SparseSelection : public ColumnsOf<SparseSelection<T>> {
 public:
  SparseSelection(SparseColumns<T> x, const Indices& columns) : x_(x), columns_(columns) {
    for (Index j : columns) entries_ += x.start[j + 1] - x.start[j];
  }

  template <class R>
  void multiply_into(const Lane* coef, RowsOf<R> out, Runtime& runtime) const {
    const Index size = out.rows * out.width;
    const auto add_up = [&](T* rows) {
      std::fill_n(rows, size, T{0});
      with_width(out.width, [&](auto width) {
        KLNCC_DISPATCH(add_columns<T, width.value>)(x_, columns_, coef, rows);
      });
    };
    if constexpr (std::is_same_v<T, R>) {
      add_up(out.data);
    } else {
      const Scratch<T> rows(runtime, size);
      add_up(rows.data());
      convert(rows.data(), size, out.data);
    }
    runtime.poll();
  }

  template <class R>
  void correlate_with(RowsOf<R> values, Lane* sums, Runtime& runtime) const {
    const auto kernel = with_width(
        values.width, [](auto width) { return KLNCC_DISPATCH(dot_columns<T, width.value>); });
    const auto dot_with = [&](const T* rows) {
      runtime.share_out(length(columns_), 50 * entries_, [&](Index begin, Index end, Runtime&) {
        kernel(x_, columns_.data() + begin, end - begin, rows, sums + begin);
      });
    };
    if constexpr (std::is_same_v<T, R>) {
      dot_with(values.data);
    } else {
      const Scratch<T> rows(runtime, values.rows * values.width);
      convert(values.data, values.rows * values.width, rows.data());
      dot_with(rows.data());
    }
  }

  double entries() const override { return entries_; }

 private:
  SparseColumns<T> x_;
  const Indices& columns_;
  double entries_ = 0;
};

// Finds the groups in which a column has no zero.
class Groups {
 public:
  explicit Groups(const RowOrder& order) : size_(order.rows()), smallest_(order.rows()) {
    for (Index g = 0; g < order.groups(); ++g) {
      const Index size = order.group_start[g + 1] - order.group_start[g];
      size_[order.group_start[g]] = size, smallest_ = std::min(smallest_, size);
    }
  }

  Index smallest() const { return smallest_; }

  // A quick test, which nearly every sparse column fails.
  bool may_be_filled(NonZeros x) const {
    const std::uint32_t reach = smallest_ - 1;
    return vectorised([=] {
      std::uint32_t found = 0;
      for (Index k = reach; k < x.count; ++k) found |= x.row[k] - x.row[k - reach] == reach;
      return found != 0;
    });
  }

  // The size of the group that the entries from the k-th on fill, or 0 if they fill none.
  Index filled_from(NonZeros x, Index k) const {
    const auto adjacent = [&](Index count) {
      return k + count <= x.count && x.row[k + count - 1] == x.row[k] + count - 1;
    };
    // Most entries fail the first test, which reads nothing at random.
    if (!adjacent(smallest_)) return 0;
    const Index size = size_[x.row[k]];
    return size > 0 && adjacent(size) ? size : 0;
  }

 private:
  std::vector<std::uint32_t> size_;  // by row: of the group that starts there, or 0
  Index smallest_;
};

// The value that they all share, or 0 if they differ.
double common_value(const double* values, Index count) {
  const Index others = vectorised([=] {
    Index found = 0;
    for (Index k = 1; k < count; ++k) found += values[k] != values[0];
    return found;
  });
  return count > 0 && others == 0 ? values[0] : 0;
}

class SparseMatrix : public Matrix {
 public:
  SparseMatrix(const SparseInput& input, const RowOrder& order, const Doubles& weights,
               Runtime& runtime)
      : rows_(order.rows()),
        start_(input.column_start, input.column_start + input.columns + 1),
        row_(start_.back() + kRowsAhead + 1),
        value_(start_.back()),
        common_(input.columns),
        summaries_(input.columns) {
    const bool moved = !std::is_sorted(order.source.begin(), order.source.end());
    std::vector<std::uint32_t> position(moved ? rows_ : 0);
    for (Index i = 0; i < length(position); ++i) position[order.source[i]] = i;
    const Groups groups(order);
    std::fill_n(row_.data() + start_.back(), kRowsAhead + 1, 0);
    const double total = weights.empty() ? static_cast<double>(rows_)
                                         : std::accumulate(weights.begin(), weights.end(), 0.0);
    for (Index j = 0; j < input.columns; ++j) {
      const Index first = start_[j], count = start_[j + 1] - first;
      double* value = value_.data() + first;
      if (moved) {
        for (Index k = first; k < first + count; ++k) row_.data()[k] = position[input.row[k]];
      } else {
        std::copy_n(input.row + first, count, row_.data() + first);
      }
      // An indicator's values are never written, and so take no memory.
      common_[j] = common_value(input.value + first, count);
      if (common_[j] == 0) std::copy_n(input.value + first, count, value);
      // Order matters to the cache, and to the search for filled groups.
      if (rows_ > kMostUnsorted || count >= groups.smallest()) sort_by_row(j, runtime);
      ColumnSummary& summary = summaries_[j];
      summary = KLNCC_DISPATCH(summarise)(non_zeros(j), weights, total);
      if (input.may_be_centred && groups.may_be_filled(non_zeros(j))) {
        if (common_[j] != 0) std::fill_n(value, count, std::exchange(common_[j], 0));
        subtract_anchors(j, groups);
        measure_within_groups(non_zeros(j), groups, summary);
        common_[j] = common_value(value, count);
      }
      first_anchor_.push_back(length(anchors_));
      if (j % 64 == 0) runtime.poll();
    }
  }

  std::unique_ptr<Columns> select(const Indices& columns, Runtime&) const override {
    return std::make_unique<SparseSelection<double>>(with_values(value_.data()), columns);
  }
  bool divisible() const override { return false; }
  std::unique_ptr<Matrix> approximation() const override;

  bool centred() const override { return false; }
  bool sparse() const override { return true; }
  NonZeros non_zeros(Index column) const override {
    const Index first = start_[column];
    return {row_.data() + first, value_.data() + first, start_[column + 1] - first,
            common_[column]};
  }

  void read_non_zeros(Index column, double* out) const override {
    const NonZeros x = non_zeros(column);
    for (Index k = 0; k < x.count; ++k) out[k] = x[k];
    for (Index a = first_anchor_[column], k = 0; a < first_anchor_[column + 1]; ++a) {
      while (x.row[k] != anchors_[a].begin) ++k;
      for (Index i = anchors_[a].begin; i < anchors_[a].end; ++i) out[k++] += anchors_[a].value;
    }
  }

  void read_column(Index column, double* out) const override {
    std::fill_n(out, rows_, 0.0);
    const NonZeros x = non_zeros(column);
    for (Index k = 0; k < x.count; ++k) out[x.row[k]] = x[k];
    for (Index a = first_anchor_[column]; a < first_anchor_[column + 1]; ++a) {
      for (Index i = anchors_[a].begin; i < anchors_[a].end; ++i) out[i] += anchors_[a].value;
    }
  }
  const std::vector<ColumnSummary>& summaries() const override { return summaries_; }

  // The same pattern of entries.
  template <class T>
  SparseColumns<T> with_values(const T* values) const {
    return {start_.data(), row_.data(), values, common_.data()};
  }

 private:
  // What was taken from a column in the rows of one group.
  struct Anchor {
    std::uint32_t begin, end;
    double value;
  };

  // A calendar year would lose most of its digits in the products. So where a group's values are
  // all within a factor of two of its first, that is subtracted, which is exact.
  void subtract_anchors(Index column, const Groups& groups) {
    const NonZeros x = non_zeros(column);
    double* value = value_.data() + start_[column];
    for (Index k = 0; k < x.count; ++k) {
      const Index next = k + groups.filled_from(x, k);
      if (next == k) continue;
      const double anchor = value[k];
      const auto near = [&](double other) { return other / anchor > 0.5 && other / anchor < 2; };
      if (!std::all_of(value + k, value + next, near)) continue;
      for (Index e = k; e < next; ++e) value[e] -= anchor;
      anchors_.push_back({x.row[k], x.row[next - 1] + 1, anchor});
    }
  }

  // A radix sort, a byte at a time.
  void sort_by_row(Index column, Runtime& runtime) {
    const Index count = start_[column + 1] - start_[column];
    std::uint32_t* row = row_.data() + start_[column];
    double* value = value_.data() + start_[column];
    const Index falls = vectorised([=] {
      Index found = 0;
      for (Index k = 1; k < count; ++k) found += row[k] < row[k - 1];
      return found;
    });
    if (falls == 0) return;
    const bool has_values = common_[column] == 0;
    const Scratch<std::uint32_t> old_row(runtime, count);
    const Scratch<double> old_value(runtime, count);
    for (int shift = 0; (rows_ - 1) >> shift > 0; shift += 8) {
      std::copy_n(row, count, old_row.data());
      if (has_values) std::copy_n(value, count, old_value.data());
      std::uint32_t next[256] = {};
      for (Index k = 0; k < count; ++k) ++next[row[k] >> shift & 255];
      std::exclusive_scan(next, next + 256, next, 0u);
      for (Index k = 0; k < count; ++k) {
        const Index place = next[old_row.data()[k] >> shift & 255]++;
        row[place] = old_row.data()[k];
        if (has_values) value[place] = old_value.data()[k];
      }
    }
  }

  static void measure_within_groups(NonZeros x, const Groups& groups, ColumnSummary& summary) {
    summary.largest_value = summary.squares = 0;
    for (Index k = 0; k < x.count;) {
      const Index filled = groups.filled_from(x, k);
      const double anchor = filled > 0 ? x.value[k] : 0;
      for (const Index next = k + std::max<Index>(filled, 1); k < next; ++k) {
        summary.largest_value = std::max(summary.largest_value, std::abs(x.value[k] - anchor));
        summary.squares += x.value[k] * x.value[k];
      }
    }
  }

  Index rows_;
  Indices start_;
  Buffer<std::uint32_t> row_;
  Buffer<double> value_;
  Doubles common_;
  std::vector<Anchor> anchors_;
  Indices first_anchor_{0};  // by column, and one more
  std::vector<ColumnSummary> summaries_;
};

class SinglePrecisionSparse : public Matrix {
 public:
  SinglePrecisionSparse(const SparseMatrix& original, const SparseColumns<double>& x)
      : original_(original), value_(x.start[original.columns()]) {
    for (Index j = 0; j < original.columns(); ++j) {
      if (x.common[j] == 0)
        convert(x.value + x.start[j], x.start[j + 1] - x.start[j], value_.data() + x.start[j]);
    }
  }

  std::unique_ptr<Columns> select(const Indices& columns, Runtime&) const override {
    return std::make_unique<SparseSelection<float>>(original_.with_values(value_.data()), columns);
  }
  bool divisible() const override { return false; }
  void read_column(Index column, double* out) const override { original_.read_column(column, out); }
  const std::vector<ColumnSummary>& summaries() const override { return original_.summaries(); }

 private:
  const SparseMatrix& original_;
  Buffer<float> value_;
};

// A float serves only columns whose stored values are not far above their differences within
// groups, and are well inside its range.
std::unique_ptr<Matrix> SparseMatrix::approximation() const {
  const bool serves = std::all_of(summaries_.begin(), summaries_.end(), [](const auto& column) {
    const double largest = column.largest_value;
    return largest == 0 || (largest > 1e-10 && largest < 1e10 &&
                            column.squares < 4 * largest * largest * column.entries);
  });
  if (!serves) return nullptr;
  return std::make_unique<SinglePrecisionSparse>(*this, with_values(value_.data()));
}

}  // namespace

std::shared_ptr<Matrix> make_matrix(const SparseInput& input, const RowOrder& order,
                                    const Doubles& weights, Runtime& runtime) {
  return std::make_shared<SparseMatrix>(input, order, weights, runtime);
}

}  // namespace klncc
