#include "klncc/scan/marker_models.hpp"

#include "klncc/inference/queries.hpp"
#include "klncc/scan/quasi_newton.hpp"
#include "klncc/simd/vectorised.hpp"

namespace klncc::scanning {
namespace {

// A marker whose adjusted information is a smaller share of its size has lost too many digits.
constexpr double kLeastIndependence = 1e-6;
// Outside these limits, a marker's squares cannot be trusted.
constexpr double kLeastSquare = 1e-200, kMostSquares = 1e200;
// The length of a finite difference, as the root of the sum of squares by which it moves typical
// rows. Rounding then costs about 1e-9 of the information.
constexpr double kDifference = 4e-7;
// A one-sided difference errs by about the most that it moves a row. Beyond this, as in a small
// study or with an outlier, the difference is a central one. That errs by the square, so it can be
// longer.
constexpr double kLongestOneSided = 1.5e-7, kCentral = 1e-4;
constexpr double kLongestIfRobust = 5e-8;  // since a sandwich magnifies the error
constexpr double kFarMove = 4;             // of a linear predictor: it changes a row's risk 50-fold
constexpr double kFlat = 1e-8;  // a slope along the whole ray of separation that changes no result
constexpr Index kMostStreamed = 32;  // directions, each of which is then held by row

}  // namespace

MarkerModels::MarkerModels(const ScanModel& model, const Index* rows, Runtime& runtime)
    : model_(model),
      study_(model.study),
      runtime_(runtime),
      all_columns_(all_of(study_.matrix().columns())),
      columns_(study_.matrix().select(all_columns_, runtime)),
      null_lp_(ordered_linear(study_, model.coef, runtime)),
      null_residual_(null_lp_),
      null_loss_(
          study_.likelihood().evaluate({null_residual_.data(), study_.rows(), 1}, runtime)[0]),
      null_curvature_(study_.likelihood().curvature(null_lp_.data(), runtime)),
      x_(study_.rows()),
      present_(study_.rows()),
      lp_(study_.rows()),
      residual_(study_.rows()),
      moved_(study_.rows()),
      change_(study_.rows()) {
  for (Index row : study_.order().source) {
    rows_.push_back(rows[row]);
    if (!model.units.empty()) units_.push_back(model.units[row]);
  }
  for (const Lane& entry : correlate({null_residual_.data(), study_.rows(), 1}))
    null_gradient_.push_back(entry[0]);
}

void MarkerModels::fill(const NumberArray& markers, Index column) {
  read_strip(markers, rows_.data(), {0, study_.rows()}, column, x_.data());
}

Lane MarkerModels::spread(const NumberArray& markers, Index column) {
  fill(markers, column);
  return standard_deviation(x_);
}

std::optional<Streaming> MarkerModels::streaming() {
  Streaming by{study_.order(), rows_, null_residual_, std::vector<RunningTerm>(study_.rows()), {}};
  if (size() - 1 > kMostStreamed || !null_curvature_->running_terms(by.terms.data())) return {};
  for (const RunningTerm& term : by.terms) by.saves |= term.with_saved != 0;
  for (Index first = 0; first + 1 < size(); first += kLanes) {
    const int count = static_cast<int>(std::min<Index>(kLanes, size() - 1 - first));
    Lanes identity(size());
    for (int lane = 0; lane < count; ++lane) identity[first + lane][lane] = 1;
    multiply(identity, change_);
    null_curvature_->apply(change_, runtime_);
    for (int lane = 0; lane < count; ++lane) {
      Doubles& vector = by.vectors.emplace_back(study_.rows());
      for (Index i = 0; i < study_.rows(); ++i) vector[i] = change_.data()[i * kLanes + lane];
    }
  }
  return by;
}

FirstPass MarkerModels::read(const NumberArray& markers, Index column) {
  fill(markers, column);
  MarkerSums sums = anchor(study_.order(), null_residual_.data(), x_, change_);
  complete_ = sums.complete();
  if (!complete_) {
    fill(markers, column);
    sums = centre_present(study_.order(), null_residual_.data(), x_, change_, present_);
  }
  null_curvature_->apply(change_, runtime_);
  slopes_ = correlate(change_);
  FirstPass pass = first_pass({sums, dot(x_, change_), slopes_});
  if (!complete_) pass.rows = total(present_);
  return pass;
}

FirstPass MarkerModels::first_pass(const StreamedSums& streamed) const {
  const MarkerSums& sums = streamed.sums;
  const Lane& unadjusted = streamed.information;
  const Lanes& slopes = streamed.products;
  FirstPass pass{sums.gradient, unadjusted, static_cast<double>(study_.rows()), {}, {}};
  vectorised([&] {
    for (Index k = 0; k + 1 < size(); ++k) {
      pass.gradient = pass.gradient - slopes[k] * null_gradient_[k];
      pass.information = pass.information - slopes[k] * slopes[k];
    }
  });
  for (int lane = 0; lane < kLanes; ++lane) {
    const double squares = sums.squares[lane];
    const bool in_range = squares > kLeastSquare * study_.rows() && squares < kMostSquares;
    const double typical = std::max(unadjusted[lane], squares * study_.row_curvature());
    pass.constant[lane] =
        squares == 0 ? sums.largest[lane] == 0 : in_range && unadjusted[lane] == 0;
    pass.usable[lane] = in_range && pass.information[lane] > kLeastIndependence * typical;
  }
  return pass;
}

Point MarkerModels::start(const FirstPass& pass) {
  const Lane usable = indicator(pass.usable);
  // A filled-in marker has lost the information of its missing rows already, and the other columns
  // have not. This takes as much again from the marker, so that they all fall short alike.
  const Lane share = pass.rows / static_cast<double>(study_.rows());
  scale_ = where(usable, sqrt(share / pass.information), 0.0);
  for (int lane = 0; lane < kLanes; ++lane) {
    // An infinite value would spread to all that a lane computes.
    for (Index i = 0; !pass.usable[lane] && i < study_.rows(); ++i)
      x_.data()[i * kLanes + lane] = 0;
  }
  for (Lane& slope : slopes_) slope = where(usable, slope, 0.0);
  multiply(slopes_, change_);
  combine(x_, scale_, change_, scale_ * -1.0, x_);
  if (!complete_) {
    likelihood_ = study_.likelihood().on_rows(present_);
    return evaluate(Lanes(size()));
  }
  likelihood_ = [&](RowValues lp, Runtime& own) { return study_.likelihood().evaluate(lp, own); };
  Point origin{Lanes(size()), Lanes(null_gradient_.begin(), null_gradient_.end()), null_loss_};
  origin.gradient.push_back(where(usable, pass.gradient * scale_, 0.0));
  return origin;
}

Point MarkerModels::evaluate(Lanes theta) {
  multiply(theta, lp_);
  add_marker(null_lp_.data(), x_, theta.back(), lp_, residual_);
  const Lane loss = likelihood_(residual_, runtime_);
  Lanes gradient = correlate(residual_);
  gradient.push_back(dot(x_, residual_));
  runtime_.poll();
  return {std::move(theta), std::move(gradient), loss};
}

LaneMask MarkerModels::near_null_fit() const {
  return vectorised([&] {
    Lane furthest, lp;
    for (Index i = 0; i < study_.rows(); ++i) {
      std::copy_n(lp_.data() + i * kLanes, kLanes, lp.value);
      furthest = max(furthest, abs(lp - null_lp_[i]));
    }
    return exceeding(kFarMove, furthest);
  });
}

LaneMask MarkerModels::flat_along_ray() {
  if (model_.ray.empty()) return LaneMask().set();
  Lanes gradient(all_columns_.size());
  columns_->correlate(RowValues(residual_), gradient.data(), runtime_);
  Lane slope;
  for (Index j = 0; j < length(gradient); ++j) slope += gradient[j] * model_.ray[j];
  return exceeding(kFlat * model_.mean_weight, abs(slope));
}

Lanes MarkerModels::times_information(const Lanes& direction) {
  change_in_residuals(direction);
  Lanes product = correlate(change_);
  product.push_back(dot(x_, change_));
  return product;
}

Lane MarkerModels::robust_variance(const Lanes& direction) {
  if (study_.cox()) {
    // A row's score is its Schoenfeld residual, less its part of the curvature.
    change_in_residuals(direction);
    if (complete_) std::fill_n(present_.data(), study_.rows() * kLanes, 1.0);
    CoxOnRows(*study_.cox(), present_).schoenfeld_residuals(lp_, moved_, runtime_);
    combine(moved_, 1.0, change_, -1.0, moved_);
  } else {
    // A unit holds whole sets, and only their totals matter.
    multiply(direction, moved_);
    combine(moved_, 1.0, x_, direction.back(), moved_);
    scanning::multiply(moved_, residual_);
  }
  if (!complete_) scanning::multiply(moved_, present_);
  const RowValues totals{change_.data(), *std::max_element(units_.begin(), units_.end()) + 1,
                         kLanes};
  totals.clear();
  add_by_unit(units_, moved_, totals);
  // The scores sum to zero in each direction, so they need more units than there are directions.
  Lane counted;
  for (Index u = 0; u < totals.rows && smallest(counted) <= size(); ++u) {
    for (int lane = 0; lane < kLanes; ++lane) counted[lane] += totals[u][lane] != 0;
  }
  return where(counted - static_cast<double>(size()), dot(totals, totals), std::nan(""));
}

// Leaves the direction's change of lp in `moved_`, and ∇²A times it in `change_`. Each lane is at
// its own point, where a Curvature has one for all, so this is a difference of two gradients.
void MarkerModels::change_in_residuals(const Lanes& direction) {
  const Lane norm = sqrt(inner(direction, direction));
  Lane step = where(norm, kDifference * std::sqrt(study_.row_curvature()) / norm, 1.0);
  multiply(direction, moved_);
  combine(moved_, 1.0, x_, direction.back(), moved_);
  const Lane furthest = largest_size(moved_);
  const LaneMask central =
      exceeding(furthest * step, robust() ? kLongestIfRobust : kLongestOneSided);
  const Lane back = where(indicator(central), max(step, kCentral / furthest), 0.0);
  step = max(step, back);
  combine(lp_, 1.0, moved_, step, change_);
  likelihood_(change_, runtime_);
  if (central.none()) {
    divide_difference(change_, residual_, step);
  } else {
    const Scratch<double> room(runtime_, study_.rows() * kLanes);
    const RowValues behind{room.data(), study_.rows(), kLanes};
    combine(lp_, 1.0, moved_, back * -1.0, behind);
    likelihood_(behind, runtime_);
    divide_difference(change_, behind, step + back);
  }
  runtime_.poll();
}

// The products of `values` with each direction.
Lanes MarkerModels::correlate(RowValues values) {
  Lanes sums(all_columns_.size()), products;
  products.reserve(size());
  columns_->correlate(values, sums.data(), runtime_);
  vectorised([&] {
    for (const Doubles& direction : model_.directions) {
      Lane product;
      for (Index j = 0; j < length(sums); ++j) product += sums[j] * direction[j];
      products.push_back(product);
    }
  });
  return products;
}

// The directions' part of the linear predictor.
void MarkerModels::multiply(const Lanes& theta, RowValues out) {
  Lanes coef(all_columns_.size());
  vectorised([&] {
    for (Index k = 0; k + 1 < size(); ++k) {
      for (Index j = 0; j < length(coef); ++j) coef[j] += theta[k] * model_.directions[k][j];
    }
  });
  columns_->multiply(coef.data(), out, runtime_);
}

}  // namespace klncc::scanning
