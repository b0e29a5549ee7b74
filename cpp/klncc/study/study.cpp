#include "klncc/study/study.hpp"

namespace klncc {

Study Study::least_squares(SparseInput input, const Doubles& target, Runtime& runtime) {
  Study study;
  const Index rows = length(target);
  study.order_ = std::make_shared<RowOrder>(RowOrder{all_of(rows), {0, rows}});
  input.may_be_centred = false;
  study.matrix_ = make_matrix(input, *study.order_, {}, runtime);
  study.likelihood_ = gaussian_likelihood();
  Doubles offset(rows);
  std::transform(target.begin(), target.end(), offset.begin(), std::negate<>());
  study.offset_ = std::make_shared<Doubles>(std::move(offset));
  study.segment_starts_ = {0, rows};
  study.contrasts_ = rows;
  return study;
}

Study Study::with_added_offset(const double* extra) const {
  Study study = bare_copy();
  Doubles offset = offset_ ? *offset_ : Doubles(rows());
  const RowOrder& order = *order_;
  // As in the matrix, a constant that a group shares is left out.
  for (Index g = 0; g < order.groups(); ++g) {
    const double anchor = extra[order.source[order.group_start[g]]];
    for (Index i = order.group_start[g]; i < order.group_start[g + 1]; ++i) {
      offset[i] += extra[order.source[i]] - anchor;
    }
  }
  if (controls_) {
    Study controls = controls_->bare_copy();
    Doubles from_case;
    for (Index g = 0; g < length(order.cases); ++g) {
      for (Index i = order.group_start[g]; i < order.group_start[g + 1]; ++i) {
        if (i != order.cases[g]) from_case.push_back(offset[i] - offset[order.cases[g]]);
      }
    }
    controls.offset_ = std::make_shared<Doubles>(std::move(from_case));
    study.controls_ = std::make_shared<Study>(std::move(controls));
  }
  study.offset_ = std::make_shared<Doubles>(std::move(offset));
  return study;
}

Study Study::with_linear_term(const double* slopes) const {
  Doubles ordered;
  for (Index row : order_->source) ordered.push_back(slopes[row]);
  Study study = bare_copy();
  study.likelihood_ = add_linear_term(likelihood_, std::move(ordered));
  return study;
}

Study Study::with_matrix(const DenseInput<double>& input, Runtime& runtime) const {
  Study study = bare_copy();
  study.matrix_ = make_matrix(input, *order_, {}, runtime);
  return study;
}

Study Study::with_likelihood(std::shared_ptr<const Likelihood> likelihood) const {
  Study study = bare_copy();
  study.likelihood_ = std::move(likelihood);
  study.segment_starts_ = {0, rows()};
  return study;
}

Study Study::bare_copy() const {
  Study study = *this;
  study.origin_ = std::make_shared<std::shared_ptr<const Origin>>();
  study.controls_ = nullptr;
  return study;
}

void Study::add_offset(RowValues lp) const {
  if (!offset_) return;
  with_width(lp.width, [&, offset = offset_->data() + lp.first](auto width) {
    for (Index i = 0; i < lp.rows; ++i) {
      for (int lane = 0; lane < width; ++lane) lp.data[i * width + lane] += offset[i];
    }
  });
}

std::shared_ptr<const Study::Origin> Study::origin(Runtime& runtime) const {
  // Two threads may both compute it, to the same result.
  if (auto known = std::atomic_load(origin_.get())) return known;
  Doubles lp = offset_ ? *offset_ : Doubles(rows());
  const RowValues values{lp.data(), rows(), 1};
  auto origin = std::make_shared<Origin>();
  const auto plain = likelihood_->unpenalised();
  origin->loss = (plain ? plain : likelihood_)->evaluate(values, runtime)[0];
  Lanes gradient(matrix_->columns());
  matrix_->select(all_of(matrix_->columns()), runtime)->correlate(values, gradient.data(), runtime);
  for (const Lane& entry : gradient) origin->gradient.push_back(entry[0]);
  std::atomic_store(origin_.get(), std::shared_ptr<const Origin>(origin));
  return origin;
}

}  // namespace klncc
