#include "klncc/matrix/dense_copy.hpp"

#include <atomic>
#include <numeric>
#include <optional>

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace klncc {
namespace {

constexpr Index kNoRow = -1;
// The strips of 16 columns that are copied together. So many keep the pages being written few, and
// those being read long.
constexpr Index kPanel = 8;
constexpr double kNearlyAll = 0.97;  // of the rows

Index anchor_row(const RowOrder& order, Index group) {
  if (group < length(order.cases)) return order.cases[group];
  const Index first = order.group_start[group];
  return order.group_start[group + 1] - first <= kLargestSmallGroup ? first : kNoRow;
}

// As for a NumberArray.
void read_strip(const StoredRows& input, const Index* rows, Span run, Index column, double* out) {
  const Index width = std::min<Index>(kLanes, input.columns - column), stride = input.from.stride;
  const double* differences = input.from.differences + column * stride;
  std::fill_n(out, (run.end - run.begin) * kLanes, 0.0);
  for (Index i = run.begin; i < run.end; ++i, out += kLanes) {
    const auto [anchor, difference] = input.places[rows[i]];
    const Index first = column * input.groups + anchor * width;
    for (Index c = 0; c < width; ++c)
      out[c] = input.from.anchor(first + c) + differences[c * stride + difference];
  }
}

// The caller's array, if the input is one.
std::optional<NumberArray> as_array(const NumberArray& input) { return input; }
std::optional<NumberArray> as_array(const StoredRows&) { return std::nullopt; }
template <class T>
std::optional<NumberArray> as_array(const DenseInput<T>& input) {
  constexpr Index kSize = sizeof(T);
  return NumberArray{reinterpret_cast<const char*>(input.data),
                     std::is_same_v<T, float> ? Number::kFloat : Number::kDouble, input.columns,
                     input.row_stride * kSize, input.column_stride * kSize};
}

// Running sums of 16 columns: weighted moments about one row, and sums of the differences.
struct StripSums {
  Lane origin, total, total_squares, largest_value, squares;
};

}  // namespace
}  // namespace klncc

#define KLNCC_KERNELS "klncc/matrix/dense_copy.inl"
#include "klncc/simd/each_target.hpp"

namespace klncc {
namespace {

// A data frame lies by column, so a tile of rows in order of time would take each value from
// another cache line. But one column stays in the cache while it is put in order. That is done in
// the place of its differences, from where the copy then reads it.
class Reorderer {
 public:
  Reorderer(const std::optional<NumberArray>& array, const RowOrder& order, Index stride)
      : source_(order.source) {
    if (!array || std::abs(array->column_stride) <= std::abs(array->row_stride) ||
        stride < order.rows() || std::is_sorted(source_.begin(), source_.end()))
      return;
    array_ = array;
    in_place_ = {all_of(order.rows()), order.group_start, order.cases};
  }

  bool serves() const { return array_.has_value(); }

  void copy(const Doubles& weights, const Stored& to, Span strips, StripSums* sums) const {
    const DenseInput<double> ordered{to.differences, array_->columns, 1, to.stride};
    for (Index k = strips.begin; k < strips.end; ++k) {
      for (Index j = k * kLanes; j < std::min((k + 1) * kLanes, ordered.columns); ++j)
        read_column(*array_, source_, j, to.differences + j * to.stride);
      KLNCC_DISPATCH(copy_strips<DenseInput<double>>)(ordered, in_place_, weights, to, k, k + 1,
                                                      sums++);
    }
  }

 private:
  const Indices& source_;
  std::optional<NumberArray> array_;
  RowOrder in_place_;
};

// While it is still in the cache. `total` is that of the weights.
ColumnSummary finish_column(const Stored& to, Index j, Index rows, const StripSums& strip,
                            double total) {
  const Index c = j % kLanes;
  double* differences = to.differences + j * to.stride;
  std::fill(differences + rows, differences + to.stride, 0.0);
  const double mean = strip.total[c] / total;
  const ColumnSummary summary{std::max(strip.total_squares[c] / total - mean * mean, 0.0),
                              strip.largest_value[c], strip.squares[c], rows};
  if (to.coarse && suits_floats(summary))
    KLNCC_DISPATCH(count_steps)(differences, to.stride, coarse_step(summary),
                                to.coarse + j * to.stride);
  return summary;
}

}  // namespace

Layout::Layout(const RowOrder& order) : group_start(order.group_start), position{order.rows(), {}} {
  for (Index g = 0; g < order.groups(); ++g) position.count -= anchor_row(order, g) != kNoRow;
  // Room for every row, where that costs little, lets a column be put in order in its own place.
  const bool nearly_all = position.count > kNearlyAll * order.rows();
  stride = padded_stride((nearly_all ? order.rows() : position.count) + kRowPadding);
  if (position.count == order.rows()) return;
  position.listed.resize(position.count + 1);
  Index* next = position.listed.data();
  for (Index g = 0; g < order.groups(); ++g) {
    const Index anchor = anchor_row(order, g);
    for (Index i = group_start[g], end = group_start[g + 1]; i < end; next += i++ != anchor)
      *next = i;
  }
  position.listed.pop_back();
}

template <class Input>
std::vector<ColumnSummary> copy_columns(const Input& input, const RowOrder& order,
                                        const Doubles& weights, const Layout& layout,
                                        const Stored& to, Runtime& runtime) {
  std::vector<ColumnSummary> summaries(input.columns);
  const double total = weights.empty() ? static_cast<double>(order.rows())
                                       : std::accumulate(weights.begin(), weights.end(), 0.0);
  const Reorderer reorderer(as_array(input), order, to.stride);
  const auto copy = [&](Index begin, Index end, Runtime&) {
    for (Index first = begin; first < end; first += kPanel) {
      const Index last = std::min(first + kPanel, end), left = first * kLanes;
      StripSums sums[kPanel];
      if (reorderer.serves()) {
        reorderer.copy(weights, to, {first, last}, sums);
      } else {
        KLNCC_DISPATCH(copy_strips<Input>)(input, order, weights, to, first, last, sums);
      }
      for (Index j = left; j < std::min(last * kLanes, input.columns); ++j)
        summaries[j] =
            finish_column(to, j, layout.position.count, sums[(j - left) / kLanes], total);
    }
  };
  runtime.share_out(round_up(input.columns, kLanes) / kLanes, 100.0 * order.rows() * input.columns,
                    copy);
  return summaries;
}

#define KLNCC_COPY(Input)                                                                         \
  template std::vector<ColumnSummary> copy_columns(const Input&, const RowOrder&, const Doubles&, \
                                                   const Layout&, const Stored&, Runtime&)
KLNCC_COPY(DenseInput<float>);
KLNCC_COPY(DenseInput<double>);
KLNCC_COPY(NumberArray);
KLNCC_COPY(StoredRows);

}  // namespace klncc
