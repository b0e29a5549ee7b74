// Some rows of another matrix, which stays where it is. A product runs over all the other's rows,
// so a fold of a large matrix costs a little more arithmetic, and no memory.

#include "klncc/matrix/matrix.hpp"

namespace klncc {
namespace {

// Where each of the subset's rows lies among the `rows` of the whole.
struct Places {
  Indices position;
  Index rows;
};

class SubsetColumns : public ColumnsOf<SubsetColumns> {
 public:
  SubsetColumns(std::unique_ptr<Columns> whole, const Places& places)
      : whole_(std::move(whole)), places_(places) {}

  template <class R>
  void multiply_into(const Lane* coef, RowsOf<R> out, Runtime& runtime) const {
    const Scratch<R> room(runtime, places_.rows * out.width);
    const RowsOf<R> all{room.data(), places_.rows, out.width, 0, out.wanted};
    whole_->multiply(coef, all, runtime);
    for (Index i = 0; i < out.rows; ++i) std::copy_n(all[places_.position[i]], out.width, out[i]);
  }

  template <class R>
  void correlate_with(RowsOf<R> values, Lane* sums, Runtime& runtime) const {
    const Scratch<R> room(runtime, places_.rows * values.width);
    const RowsOf<R> all{room.data(), places_.rows, values.width, 0, values.wanted};
    all.clear();
    for (Index i = 0; i < values.rows; ++i) {
      for (int lane = 0; lane < values.width; ++lane)
        all[places_.position[i]][lane] += values[i][lane];
    }
    whole_->correlate(all, sums, runtime);
  }

  double entries() const override { return whole_->entries(); }

 private:
  std::unique_ptr<Columns> whole_;
  const Places& places_;
};

class RowSubset : public Matrix {
 public:
  RowSubset(const RowsInput& input, const Indices& positions, const RowOrder& order,
            const Doubles& weights, Runtime& runtime)
      : whole_(input.matrix), places_{{}, input.order.rows()}, origin_(heaviest_row(weights)) {
    for (Index row : order.source) places_.position.push_back(positions[row]);
    auto summaries = whole_->summaries();
    const auto task = [&](Index begin, Index end, Runtime&) {
      Doubles all(places_.rows);
      for (Index j = begin; j < end; ++j) {
        whole_->read_column(j, all.data());
        summaries[j] = summarise(all, order, weights, summaries[j].entries);
      }
    };
    runtime.share_out(length(summaries), 100.0 * places_.rows * length(summaries), task);
    summaries_ = std::make_shared<const std::vector<ColumnSummary>>(std::move(summaries));
  }

  std::unique_ptr<Columns> select(const Indices& columns, Runtime& runtime) const override {
    return std::make_unique<SubsetColumns>(whole_->select(columns, runtime), places_);
  }
  bool divisible() const override { return false; }

  std::unique_ptr<Matrix> approximation() const override {
    auto result = std::make_unique<RowSubset>(*this);
    result->whole_ = whole_->approximation();
    return result->whole_ ? std::move(result) : nullptr;
  }

  bool screens() const override { return whole_->screens(); }
  double largest_stored(Index column) const override { return whole_->largest_stored(column); }
  std::unique_ptr<Columns> screen(const Indices& columns, Index exact,
                                  Runtime& runtime) const override {
    return std::make_unique<SubsetColumns>(whole_->screen(columns, exact, runtime), places_);
  }

  void read_column(Index column, double* out) const override {
    Doubles all(places_.rows);
    whole_->read_column(column, all.data());
    for (Index i : places_.position) *out++ = all[i];
  }
  const std::vector<ColumnSummary>& summaries() const override { return *summaries_; }

 private:
  ColumnSummary summarise(const Doubles& all, const RowOrder& order, const Doubles& weights,
                          Index entries) const {
    const Index* position = places_.position.data();
    const double origin = all[position[origin_]];
    double weight = 0, total = 0, total_squares = 0, largest = 0, squares = 0;
    for (Index g = 0; g < order.groups(); ++g) {
      const Index begin = order.group_start[g], end = order.group_start[g + 1];
      double sum = 0;
      for (Index i = begin; i < end; ++i) {
        const double value = all[position[i]], own = weights.empty() ? 1 : weights[i];
        const double shifted = value - origin, difference = value - all[position[begin]];
        weight += own, total += own * shifted, total_squares += own * shifted * shifted;
        sum += difference, squares += difference * difference;
        largest = std::max(largest, std::abs(difference));
      }
      squares -= sum * sum / (end - begin);
    }
    const double mean = total / weight;
    return {std::max(total_squares / weight - mean * mean, 0.0), largest, squares, entries};
  }

  std::shared_ptr<const Matrix> whole_;
  Places places_;
  Index origin_;
  std::shared_ptr<const std::vector<ColumnSummary>> summaries_;
};

}  // namespace

std::shared_ptr<Matrix> make_matrix(const RowsInput& input, const RowOrder& order,
                                    const Doubles& weights, Runtime& runtime) {
  const Indices all = input.order.positions();
  Indices positions(order.rows());
  for (Index i = 0; i < order.rows(); ++i) positions[i] = all[input.rows[i]];
  if (!input.shared) {
    if (auto copy = input.matrix->copy_rows(positions, order, weights, runtime)) return copy;
  }
  return std::make_shared<RowSubset>(input, positions, order, weights, runtime);
}

}  // namespace klncc
