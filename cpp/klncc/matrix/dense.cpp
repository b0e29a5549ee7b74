// A dense matrix is stored by column, as an anchor for each group and the rows' differences from
// it. Products use the differences alone. That makes a matched-on column exactly zero, and keeps a
// large shared constant from costing digits. A small group's anchor is its case or its first row,
// which then needs no difference: for pairs that halves the work. A large group's is near its mean.

#include <atomic>
#include <numeric>

#ifdef __x86_64__
#include <immintrin.h>
#endif

#include "klncc/matrix/dense_products.hpp"
#include "klncc/matrix/matrix.hpp"
#include "klncc/simd/elementary.hpp"

namespace klncc {
namespace {

constexpr Index kNoRow = -1;

Index anchor_row(const RowOrder& order, Index group) {
  if (group < length(order.cases)) return order.cases[group];
  const Index first = order.group_start[group];
  return order.group_start[group + 1] - first <= kLargestSmallGroup ? first : kNoRow;
}

// Where the rows of the caller's array go.
struct Layout {
  Indices group_start;
  Positions position;  // in RowOrder, of each stored difference
  Index stride;        // between stored columns

  explicit Layout(const RowOrder& order)
      : group_start(order.group_start), position{order.rows(), {}} {
    for (Index g = 0; g < order.groups(); ++g) position.count -= anchor_row(order, g) != kNoRow;
    stride = padded_stride(position.count + kRowPadding);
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
  Index groups() const { return length(group_start) - 1; }
};

// The anchors of each strip of 16 columns lie together, by group.
struct Stored {
  double *anchors, *differences;
  Index stride;
};

// Some rows of a stored matrix, as the input of another.
struct StoredRows {
  struct Place {
    Index anchor, difference;
  };
  Stored from;
  Index groups, columns;
  std::vector<Place> places;                // by row
  Index row_stride = 0, column_stride = 1;  // as for any input that lies by column
};

// As for a NumberArray.
void read_strip(const StoredRows& input, const Index* rows, Span run, Index column, double* out) {
  const Index width = std::min<Index>(kLanes, input.columns - column), stride = input.from.stride;
  const double *anchors = input.from.anchors + column * input.groups,
               *differences = input.from.differences + column * stride;
  std::fill_n(out, (run.end - run.begin) * kLanes, 0.0);
  for (Index i = run.begin; i < run.end; ++i, out += kLanes) {
    const auto [anchor, difference] = input.places[rows[i]];
    for (Index c = 0; c < width; ++c)
      out[c] = anchors[anchor * width + c] + differences[c * stride + difference];
  }
}

// Running sums of 16 columns: weighted moments about one row, and sums of the differences.
struct StripSums {
  Lane total, total_squares, largest_value, squares;
};

}  // namespace
}  // namespace klncc

#define KLNCC_KERNELS "klncc/matrix/dense_copy.inl"
#include "klncc/simd/each_target.hpp"

namespace klncc {
namespace {

// Columns in any precision.
struct DenseSelection : ColumnsOf<DenseSelection> {
  DenseColumns<float> floats;
  DenseColumns<double> doubles;
  DenseColumns<Coarse> coarse;

  explicit DenseSelection(const Positions& position)
      : floats(position), doubles(position), coarse(position) {}

  template <class R>
  void multiply_into(const Lane* coef, RowsOf<R> out, Runtime& runtime) const {
    const bool any_floats = !floats.columns.empty();
    if (any_floats) dense_multiply(floats, coef, out, false, runtime);
    if (!any_floats || !doubles.columns.empty())
      dense_multiply(doubles, coef, out, any_floats, runtime);
  }
  template <class R>
  void correlate_with(RowsOf<R> values, Lane* sums, Runtime& runtime) const {
    dense_correlate(floats, values, sums, runtime);
    dense_correlate(doubles, values, sums, runtime);
    dense_correlate(coarse, values, sums, runtime);
  }
  double entries() const override {
    return static_cast<double>(length(floats.columns) + length(doubles.columns) +
                               length(coarse.columns)) *
           doubles.position.count;
  }
};

class DenseMatrix : public Matrix {
 public:
  template <class Input>
  DenseMatrix(const Input& input, const RowOrder& order, const Doubles& weights, Runtime& runtime)
      : layout_(order),
        differences_(layout_.stride * input.columns),
        anchors_(layout_.groups() * input.columns + kLanes),
        summaries_(input.columns) {
    const Stored stored{anchors_.data(), differences_.data(), layout_.stride};
    std::vector<StripSums> sums(round_up(input.columns, kLanes) / kLanes);
    runtime.share_out(length(sums), 100.0 * order.rows() * input.columns,
                      [&](Index begin, Index end, Runtime&) {
                        KLNCC_DISPATCH(copy_strips<Input>)(input, order, weights, stored, begin,
                                                           end, sums.data());
                      });
    const double total = weights.empty() ? static_cast<double>(order.rows())
                                         : std::accumulate(weights.begin(), weights.end(), 0.0);
    const Index rows = layout_.position.count;
    for (Index j = 0; j < input.columns; ++j) {
      std::fill_n(stored.differences + j * stored.stride + rows, stored.stride - rows, 0.0);
      const StripSums& strip = sums[j / kLanes];
      const int c = j % kLanes;
      const double mean = strip.total[c] / total;
      summaries_[j] = {std::max(strip.total_squares[c] / total - mean * mean, 0.0),
                       strip.largest_value[c], strip.squares[c], rows};
    }
  }

  std::unique_ptr<Columns> select(const Indices& columns, Runtime&) const override {
    return select_on(layout_.position, columns);
  }
  std::unique_ptr<Columns> select_on(const Positions& position, const Indices& columns) const {
    auto chosen = std::make_unique<DenseSelection>(position);
    chosen->doubles.places = all_of(length(columns));
    chosen->doubles.columns.reserve(columns.size());
    for (Index column : columns) chosen->doubles.columns.push_back(differences(column));
    return chosen;
  }
  bool divisible() const override { return true; }
  std::shared_ptr<const Matrix> controls(Index count) const override;
  std::unique_ptr<Matrix> approximation() const override {
    return approximation_on(layout_.position);
  }
  std::unique_ptr<Matrix> approximation_on(const Positions& position) const;
  const std::vector<ColumnSummary>& summaries() const override { return summaries_; }

  std::shared_ptr<Matrix> copy_rows(const Indices& positions, const RowOrder& order,
                                    const Doubles& weights, Runtime& runtime) const override {
    // An anchor's own row takes the first of the zeros that pad the differences.
    std::vector<StoredRows::Place> all(layout_.group_start.back(), {0, layout_.position.count});
    for (Index k = 0; k < layout_.position.count; ++k) all[layout_.position[k]].difference = k;
    for (Index g = 0; g < layout_.groups(); ++g) {
      for (Index i = layout_.group_start[g]; i < layout_.group_start[g + 1]; ++i) all[i].anchor = g;
    }
    StoredRows input{
        {anchors_.data(), differences_.data(), layout_.stride}, layout_.groups(), columns(), {}};
    input.places.reserve(positions.size());
    for (Index position : positions) input.places.push_back(all[position]);
    return std::make_shared<DenseMatrix>(input, order, weights, runtime);
  }

  void read_column(Index column, double* out) const override {
    const Index left = column / kLanes * kLanes, width = std::min<Index>(kLanes, columns() - left);
    const double* anchors = anchors_.data() + left * layout_.groups() + (column - left);
    for (Index g = 0; g < layout_.groups(); ++g)
      std::fill(out + layout_.group_start[g], out + layout_.group_start[g + 1], anchors[g * width]);
    const double* difference = differences(column);
    for (Index k = 0; k < layout_.position.count; ++k) out[layout_.position[k]] += difference[k];
  }

  const Layout& layout() const { return layout_; }
  const double* differences(Index column) const {
    return differences_.data() + column * layout_.stride;
  }

 private:
  Layout layout_;
  Buffer<double> differences_, anchors_;
  std::vector<ColumnSummary> summaries_;
};

// Copies of some columns in a narrower type, each made when it is first asked for.
template <class T>
class Copies {
 public:
  Copies(const DenseMatrix& original, Index room)
      : original_(original), room_(room), copies_(room > 0 ? original.columns() : 0) {}

  Index room() const { return room_; }
  const T* operator[](Index column) const { return room_ > 0 ? copies_[column] : nullptr; }

  // As long as there is room, calls copy(column, its place) for those that have none yet.
  template <class Copy>
  void include(const Index* begin, const Index* end, Runtime& runtime, Copy copy) {
    const Index stride = original_.layout().stride;
    Indices fresh;
    for (; begin != end && used_ < room_; ++begin) {
      if (copies_[*begin]) continue;
      copies_[*begin] = storage_.reserve(room_ * stride) + stride * used_++;
      fresh.push_back(*begin);
    }
    runtime.share_out(length(fresh), 30.0 * stride * length(fresh),
                      [&](Index first, Index last, Runtime&) {
                        for (Index k = first; k < last; ++k) copy(fresh[k], copies_[fresh[k]]);
                      });
  }

 private:
  const DenseMatrix& original_;
  Index room_, used_ = 0;
  Buffer<T> storage_;
  std::vector<T*> copies_;
};

// A wide matrix pays for floats only on its working set, and screens the rest as 16-bit integers.
class SinglePrecisionMatrix : public Matrix {
 public:
  SinglePrecisionMatrix(const DenseMatrix& original, const Positions& position)
      : original_(original),
        position_(position),
        coarse_(original, is_wide(original) ? original.columns() : 0),
        floats_(original, room_for_floats()) {}

  std::unique_ptr<Columns> select(const Indices& columns, Runtime& runtime) const override {
    floats_.include(columns.data(), columns.data() + columns.size(), runtime,
                    [&](Index column, float* out) {
                      convert(original_.differences(column), original_.layout().stride, out);
                    });
    auto chosen = std::make_unique<DenseSelection>(position_);
    chosen->floats.reserve(length(columns));
    for (Index place = 0; place < length(columns); ++place) {
      const Index column = columns[place];
      floats_[column] ? chosen->floats.add(floats_[column], place)
                      : chosen->doubles.add(original_.differences(column), place);
    }
    return chosen;
  }
  bool divisible() const override { return true; }

  bool screens() const override { return coarse_.room() > 0; }
  std::unique_ptr<Columns> screen(const Indices& columns, Index exact,
                                  Runtime& runtime) const override {
    coarse_.include(columns.data() + exact, columns.data() + columns.size(), runtime,
                    [&](Index column, Coarse* out) {
                      KLNCC_DISPATCH(count_steps)(original_.differences(column),
                                                  original_.layout().stride, step(column), out);
                    });
    auto chosen = std::make_unique<DenseSelection>(position_);
    for (Index place = 0; place < exact; ++place)
      chosen->doubles.add(original_.differences(columns[place]), place);
    chosen->coarse.reserve(length(columns) - exact);
    for (Index place = exact; place < length(columns); ++place) {
      chosen->coarse.add(coarse_[columns[place]], place);
      chosen->coarse.steps.push_back(step(columns[place]));
    }
    return chosen;
  }

  void read_column(Index column, double* out) const override { original_.read_column(column, out); }
  const std::vector<ColumnSummary>& summaries() const override { return original_.summaries(); }

 private:
  // A small matrix can spare the memory even if it gains less.
  static bool is_wide(const DenseMatrix& matrix) {
    const Index rows = matrix.layout().position.count, columns = matrix.columns();
    return columns * (rows * columns < kFloatsIfSmall ? 2 : 1) >= rows;
  }

  double step(Index column) const {
    return original_.summaries()[column].largest_value / std::numeric_limits<Coarse>::max();
  }

  // These shares of a large matrix's columns keep a fit within 1.5 times its input, beside a
  // cohort's risk sets or a wide matrix's integers. The other columns are used as they are.
  Index room_for_floats() const {
    const Layout& layout = original_.layout();
    const bool large_groups = layout.position.count == layout.group_start.back();
    const double share = screens() ? kFloatsIfWide : large_groups ? kFloatsIfCohort : kFloats;
    const double affordable = layout.group_start.back() * (original_.columns() * share - 6);
    return std::min<Index>(original_.columns(),
                           std::max(kFloatsIfSmall, affordable) / layout.stride);
  }
  static constexpr double kFloats = 0.57, kFloatsIfCohort = 0.44, kFloatsIfWide = 0.35,
                          kFloatsIfSmall = 2e6;

  const DenseMatrix& original_;
  const Positions& position_;
  mutable Copies<Coarse> coarse_;
  mutable Copies<float> floats_;
};

std::unique_ptr<Matrix> DenseMatrix::approximation_on(const Positions& position) const {
  // Sums of squares must stay well inside the range of a float.
  const bool in_range = std::all_of(summaries_.begin(), summaries_.end(), [](const auto& column) {
    const double largest = column.largest_value;
    return std::isfinite(column.squares) && (largest == 0 || (largest > 1e-10 && largest < 1e10));
  });
  return in_range ? std::make_unique<SinglePrecisionMatrix>(*this, position) : nullptr;
}

// The controls are the leading stored rows.
class ControlsMatrix : public Matrix {
 public:
  ControlsMatrix(const DenseMatrix& whole, Index count) : whole_(whole), position_{count, {}} {}

  std::unique_ptr<Columns> select(const Indices& columns, Runtime&) const override {
    return whole_.select_on(position_, columns);
  }
  bool divisible() const override { return true; }
  std::unique_ptr<Matrix> approximation() const override {
    return whole_.approximation_on(position_);
  }
  void read_column(Index column, double* out) const override {
    std::copy_n(whole_.differences(column), position_.count, out);
  }
  const std::vector<ColumnSummary>& summaries() const override { return whole_.summaries(); }

 private:
  const DenseMatrix& whole_;
  Positions position_;
};

std::shared_ptr<const Matrix> DenseMatrix::controls(Index count) const {
  return std::make_shared<ControlsMatrix>(*this, count);
}

}  // namespace

template <class T>
std::shared_ptr<Matrix> make_matrix(const DenseInput<T>& input, const RowOrder& order,
                                    const Doubles& weights, Runtime& runtime) {
  return std::make_shared<DenseMatrix>(input, order, weights, runtime);
}

std::shared_ptr<Matrix> make_matrix(const NumberArray& input, const RowOrder& order,
                                    const Doubles& weights, Runtime& runtime) {
  return std::make_shared<DenseMatrix>(input, order, weights, runtime);
}

template std::shared_ptr<Matrix> make_matrix(const DenseInput<float>&, const RowOrder&,
                                             const Doubles&, Runtime&);
template std::shared_ptr<Matrix> make_matrix(const DenseInput<double>&, const RowOrder&,
                                             const Doubles&, Runtime&);

}  // namespace klncc
