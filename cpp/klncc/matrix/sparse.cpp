// Compressed columns. Nothing is centred, so zeros stay zeros.

#include <numeric>

#include "klncc/matrix/matrix.hpp"

namespace klncc {
namespace {

struct Entry {
  Index row;
  double value;
};

struct SparseColumns {
  Indices start;
  std::vector<Entry> entries;  // by ascending row within a column
};

}  // namespace
}  // namespace klncc

#define KLNCC_KERNELS "klncc/matrix/sparse.inl"
#include "klncc/simd/each_target.hpp"

namespace klncc {
namespace {

class SparseSelection : public Columns {
 public:
  SparseSelection(const SparseColumns& x, const Indices& columns) : x_(x), columns_(columns) {
    for (Index j : columns) entries_ += x.start[j + 1] - x.start[j];
  }

  void multiply(const Lane* coef, RowValues out, Runtime& runtime) const override {
    out.clear();
    with_width(out.width, [&](auto width) {
      KLNCC_DISPATCH(add_columns<width.value>)(x_, columns_, coef, out);
    });
    runtime.poll();
  }

  void correlate(RowValues values, Lane* sums, Runtime& runtime) const override {
    const auto kernel = with_width(
        values.width, [](auto width) { return KLNCC_DISPATCH(dot_columns<width.value>); });
    runtime.share_out(length(columns_), 50 * entries_, [&](Index begin, Index end, Runtime&) {
      kernel(x_, columns_.data() + begin, end - begin, values, sums + begin);
    });
  }

  double entries() const override { return entries_; }

 private:
  const SparseColumns& x_;
  const Indices& columns_;
  double entries_ = 0;
};

class SparseMatrix : public Matrix {
 public:
  SparseMatrix(const SparseInput& input, const RowOrder& order, const Doubles& weights,
               Runtime& runtime)
      : rows_(order.rows()), summaries_(input.columns) {
    Indices position(rows_), group(rows_);
    for (Index g = 0; g < order.groups(); ++g) {
      for (Index i = order.group_start[g]; i < order.group_start[g + 1]; ++i) {
        position[order.source[i]] = i;
        group[i] = g;
      }
    }
    const double total = weights.empty() ? static_cast<double>(rows_)
                                         : std::accumulate(weights.begin(), weights.end(), 0.0);
    x_.start.assign(input.column_start, input.column_start + input.columns + 1);
    x_.entries.resize(x_.start.back());
    for (Index j = 0; j < input.columns; ++j) {
      Entry *begin = x_.entries.data() + x_.start[j], *end = x_.entries.data() + x_.start[j + 1];
      for (Index k = x_.start[j]; k < x_.start[j + 1]; ++k) {
        x_.entries[k] = {position[input.row[k]], input.value[k]};
      }
      std::sort(begin, end, [](const Entry& a, const Entry& b) { return a.row < b.row; });
      summaries_[j] = summarise(begin, end, order, group);
      summaries_[j].variance = variance(begin, end, weights, total);
      runtime.poll();
    }
  }

  std::unique_ptr<Columns> select(const Indices& columns, Runtime&) const override {
    return std::make_unique<SparseSelection>(x_, columns);
  }
  bool divisible() const override { return false; }

  void read_column(Index column, double* out) const override {
    std::fill_n(out, rows_, 0.0);
    for (Index k = x_.start[column]; k < x_.start[column + 1]; ++k) {
      out[x_.entries[k].row] = x_.entries[k].value;
    }
  }
  const std::vector<ColumnSummary>& summaries() const override { return summaries_; }

 private:
  static ColumnSummary summarise(const Entry* begin, const Entry* end, const RowOrder& order,
                                 const Indices& group) {
    ColumnSummary summary;
    summary.entries = end - begin;
    while (begin != end) {
      const Index g = group[begin->row];
      const Entry* next = std::find_if(begin, end, [&](auto& e) { return group[e.row] != g; });
      const bool has_zeros = next - begin < order.group_start[g + 1] - order.group_start[g];
      const double anchor = has_zeros ? 0 : begin->value;
      for (; begin != next; ++begin) {
        summary.largest_value = std::max(summary.largest_value, std::abs(begin->value - anchor));
        summary.squares += begin->value * begin->value;
      }
    }
    return summary;
  }

  static double variance(const Entry* begin, const Entry* end, const Doubles& weights,
                         double total) {
    const auto weight = [&](const Entry* e) { return weights.empty() ? 1 : weights[e->row]; };
    double mean = 0, stored = 0, squares = 0;
    for (const Entry* e = begin; e != end; ++e) mean += weight(e) * e->value, stored += weight(e);
    mean /= total;
    for (const Entry* e = begin; e != end; ++e) {
      squares += weight(e) * (e->value - mean) * (e->value - mean);
    }
    return (squares + std::max(total - stored, 0.0) * mean * mean) / total;
  }

  Index rows_;
  SparseColumns x_;
  std::vector<ColumnSummary> summaries_;
};

}  // namespace

std::shared_ptr<Matrix> make_matrix(const SparseInput& input, const RowOrder& order,
                                    const Doubles& weights, Runtime& runtime) {
  return std::make_shared<SparseMatrix>(input, order, weights, runtime);
}

}  // namespace klncc
