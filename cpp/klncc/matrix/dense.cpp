// The products and columns of a dense matrix, in the layout that dense_copy.hpp describes.

#include "klncc/matrix/dense_copy.hpp"
#include "klncc/matrix/dense_products.hpp"
#include "klncc/matrix/matrix.hpp"
#include "klncc/simd/elementary.hpp"

namespace klncc {
namespace {

// A matrix of so few values is small: it can spare the memory for copies that gain it less.
constexpr double kSmall = 2e6;

template <class Input>
bool fits_in_floats(const Input& input) {
  if constexpr (std::is_same_v<Input, NumberArray>) {
    return input.type <= Number::kUint16 || input.type == Number::kFloat;
  } else {
    return std::is_same_v<Input, DenseInput<float>>;
  }
}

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

// A wide matrix also keeps its differences as 16-bit integers, for screening.
class DenseMatrix : public Matrix {
 public:
  template <class Input>
  DenseMatrix(const Input& input, const RowOrder& order, const Doubles& weights, Runtime& runtime)
      : layout_(order),
        wide_(is_wide(layout_.position.count, input.columns)),
        differences_(layout_.stride * input.columns),
        coarse_(wide_ ? layout_.stride * input.columns : 0) {
    const Index anchors = layout_.groups() * input.columns + kLanes;
    if (fits_in_floats(input) && layout_.position.count + layout_.groups() == order.rows()) {
      short_anchors_.reserve(anchors);
    } else {
      anchors_.reserve(anchors);
    }
    summaries_ = copy_columns(input, order, weights, layout_, stored(), runtime);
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
    StoredRows input{stored(), layout_.groups(), columns(), {}};
    input.places.reserve(positions.size());
    for (Index position : positions) input.places.push_back(all[position]);
    return std::make_shared<DenseMatrix>(input, order, weights, runtime);
  }

  void read_column(Index column, double* out) const override {
    const Index left = column / kLanes * kLanes, width = std::min<Index>(kLanes, columns() - left);
    const Index first = left * layout_.groups() + (column - left);
    const Stored from = stored();
    for (Index g = 0; g < layout_.groups(); ++g) {
      std::fill(out + layout_.group_start[g], out + layout_.group_start[g + 1],
                from.anchor(first + g * width));
    }
    const double* difference = differences(column);
    for (Index k = 0; k < layout_.position.count; ++k) out[layout_.position[k]] += difference[k];
  }

  const Layout& layout() const { return layout_; }
  const double* differences(Index column) const {
    return differences_.data() + column * layout_.stride;
  }

  bool wide() const { return wide_; }
  const Coarse* coarse(Index column) const { return coarse_.data() + column * layout_.stride; }

 private:
  static bool is_wide(Index rows, Index columns) {
    return columns * (rows * columns < kSmall ? 2 : 1) >= rows;
  }

  Stored stored() const {
    return {anchors_.data(), short_anchors_.data(), differences_.data(), coarse_.data(),
            layout_.stride};
  }

  Layout layout_;
  bool wide_;
  Buffer<double> differences_, anchors_;
  Buffer<float> short_anchors_;
  Buffer<Coarse> coarse_;
  std::vector<ColumnSummary> summaries_;
};

// It copies a column to floats when that is first asked for, as long as there is room. A wide
// matrix thus pays only for its working set.
class SinglePrecisionMatrix : public Matrix {
 public:
  SinglePrecisionMatrix(const DenseMatrix& original, const Positions& position)
      : original_(original),
        position_(position),
        room_(room_for_floats()),
        floats_(original.columns()) {}

  std::unique_ptr<Columns> select(const Indices& columns, Runtime& runtime) const override {
    copy_new(columns, runtime);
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

  bool screens() const override { return original_.wide(); }
  std::unique_ptr<Columns> screen(const Indices& columns, Index exact, Runtime&) const override {
    auto chosen = std::make_unique<DenseSelection>(position_);
    for (Index place = 0; place < exact; ++place)
      chosen->doubles.add(original_.differences(columns[place]), place);
    DenseColumns<Coarse>& coarse = chosen->coarse;
    const Index count = length(columns) - exact;
    coarse.columns.resize(count), coarse.places.resize(count), coarse.steps.resize(count);
    for (Index k = 0; k < count; ++k) {
      const Index column = columns[exact + k];
      coarse.columns[k] = original_.coarse(column),
      coarse.steps[k] = coarse_step(summaries()[column]);
      coarse.places[k] = exact + k;
    }
    return chosen;
  }

  void read_column(Index column, double* out) const override { original_.read_column(column, out); }
  const std::vector<ColumnSummary>& summaries() const override { return original_.summaries(); }

 private:
  void copy_new(const Indices& columns, Runtime& runtime) const {
    const Index stride = original_.layout().stride;
    Indices fresh;
    for (Index column : columns) {
      if (floats_[column] || used_ == room_) continue;
      floats_[column] = storage_.reserve(room_ * stride) + stride * used_++;
      fresh.push_back(column);
    }
    const auto copy = [&](Index first, Index last, Runtime&) {
      for (Index k = first; k < last; ++k)
        convert(original_.differences(fresh[k]), stride, floats_[fresh[k]]);
    };
    runtime.share_out(length(fresh), 30.0 * stride * length(fresh), copy);
  }

  // These shares of a large matrix's columns keep a fit within 1.5 times its input, beside a
  // cohort's risk sets or a wide matrix's integers. The other columns are used as they are.
  Index room_for_floats() const {
    const Layout& layout = original_.layout();
    const bool large_groups = layout.position.count == layout.group_start.back();
    const double share = screens() ? kFloatsIfWide : large_groups ? kFloatsIfCohort : kFloats;
    const double affordable = layout.group_start.back() * (original_.columns() * share - 6);
    return std::min<Index>(original_.columns(), std::max(kSmall, affordable) / layout.stride);
  }
  static constexpr double kFloats = 0.57, kFloatsIfCohort = 0.44, kFloatsIfWide = 0.35;

  const DenseMatrix& original_;
  const Positions& position_;
  Index room_;
  mutable Index used_ = 0;
  mutable Buffer<float> storage_;
  mutable std::vector<float*> floats_;  // by column
};

std::unique_ptr<Matrix> DenseMatrix::approximation_on(const Positions& position) const {
  const bool in_range = std::all_of(summaries_.begin(), summaries_.end(), suits_floats);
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
