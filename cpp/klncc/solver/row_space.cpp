#include "klncc/solver/row_space.hpp"

#include "klncc/simd/vectorised.hpp"

namespace klncc {
namespace {

// With fewer points or columns, conjugate gradients on the whole matrix are as quick.
constexpr Index kLeastPoints = 8;
constexpr double kLeastColumnsPerRow = 1.5;
constexpr double kCostOfNonZero = 8;  // in dense entries
constexpr Index kMostRows = 3000;     // The square matrices then take 200 MB.
constexpr double kDamping = 1e-11;    // of the diagonal, since rows may repeat

}  // namespace

std::unique_ptr<RowSpace> RowSpace::of(const Problem& whole, const std::vector<Point>& points,
                                       Runtime& runtime) {
  const auto is_ridge = [](const Point& point) { return point.lasso == 0 && point.ridge > 0; };
  if (length(whole.blocks) > 1 || length(points) < kLeastPoints || whole.self_penalised() ||
      !std::all_of(points.begin(), points.end(), is_ridge))
    return nullptr;
  auto space = std::make_unique<RowSpace>(whole, runtime);
  const double rank = space->rank(), width = rank + length(space->unpenalised_),
               cost =
                   space->x_->entries() * (space->study().matrix().sparse() ? kCostOfNonZero : 1);
  // The small matrix is dense in every row, even those of zeros. For pairs it stores half.
  const double stored_rows = std::max(rank, space->study().rows() / 2.0);
  if (rank == 0 || rank > kMostRows || kLeastColumnsPerRow * width > length(space->penalised_) ||
      stored_rows * width > cost || !space->factor())
    return nullptr;
  space->build_small();
  return space;
}

RowSpace::RowSpace(const Problem& whole, Runtime& runtime)
    : whole_(whole), runtime_(runtime), cholesky_(runtime.lapack()) {
  Doubles irregular;
  for (Index j = 0; j < whole.size(); ++j) {
    const Index column = whole.blocks[0].column[j];
    const double weight = whole.penalty.ridge_weight[j];
    if (column < 0) continue;
    (weight > 0 ? penalised_ : unpenalised_).push_back(j);
    if (weight == 0) continue;
    columns_.push_back(column);
    variance_.push_back(1 / (weight * whole.scale[j] * whole.scale[j]));
    irregular.push_back(std::sqrt(variance_.back() * (j + 2.1)));
  }
  x_ = study().matrix().select(columns_, runtime);
  // One product with irregular coefficients shows which rows are zero. Were another row to cancel
  // by chance, the guesses would only be worse.
  const Doubles product = times_columns(irregular);
  for (Index i = 0; i < length(product); ++i) {
    if (product[i] != 0) rows_.push_back(i);
  }
}

Doubles RowSpace::times_columns(const Doubles& values) const {
  const Lanes coef(values.begin(), values.end());
  Doubles product(study().rows());
  x_->multiply(coef.data(), RowValues{product.data(), study().rows(), 1}, runtime_);
  return product;
}

// Takes 16 rows of Z, and their products with all the rows that follow.
bool RowSpace::factor() {
  const Scratch<double> room(runtime_, study().rows() * kLanes);
  const RowValues all{room.data(), study().rows(), kLanes};
  const auto run = [&](Index begin, Index end) {
    return study().matrix().divisible() ? all.slice(begin, end - begin) : all;
  };
  double* kernel = cholesky_.prepare(rank());
  Lanes coef(columns_.size());
  for (Index first = 0; first < rank(); first += kLanes) {
    const Index last = std::min(first + kLanes, rank());
    const RowValues chosen = run(rows_[first], rows_[last - 1] + 1);
    chosen.clear();
    for (Index k = first; k < last; ++k) all[rows_[k]][k - first] = 1;
    std::fill(coef.begin(), coef.end(), Lane());
    x_->correlate(chosen, coef.data(), runtime_);
    vectorised([&] {
      for (Index j = 0; j < length(coef); ++j) coef[j] = coef[j] * variance_[j];
    });
    x_->multiply(coef.data(), run(rows_[first], all.rows), runtime_);
    for (Index k = first; k < last; ++k) {
      for (Index i = k; i < rank(); ++i) kernel[k * rank() + i] = all[rows_[i]][k - first];
      kernel[k * rank() + k] *= 1 + kDamping;
    }
  }
  return cholesky_.factor();
}

void RowSpace::build_small() {
  const Index size = rank() + length(unpenalised_), rows = study().rows();
  const Indices& source = study().order().source;
  Doubles matrix(size * rows), column(rows);
  small_.scale.assign(rank(), 1.0);
  small_.penalty = Penalty::none(size);
  for (Index k = 0; k < rank(); ++k) {
    for (Index i = k; i < rank(); ++i) matrix[k * rows + source[rows_[i]]] = cholesky_.entry(i, k);
    small_.penalty.lasso_weight[k] = small_.penalty.ridge_weight[k] = 1;
  }
  for (Index j : unpenalised_) {
    study().matrix().read_column(whole_.blocks[0].column[j], column.data());
    for (Index i = 0; i < rows; ++i) matrix[length(small_.scale) * rows + source[i]] = column[i];
    small_.scale.push_back(whole_.scale[j]);
  }
  for (const Doubles& term : whole_.linear_terms) {
    Doubles scaled = variance_;
    for (Index j = 0; j < length(scaled); ++j) scaled[j] *= term[penalised_[j]];
    const Doubles product = times_columns(scaled);
    Doubles& own = small_.linear_terms.emplace_back();
    for (Index row : rows_) own.push_back(product[row]);
    cholesky_.solve_lower(own.data());
    for (Index j : unpenalised_) own.push_back(term[j]);
  }
  const Study square = study().with_matrix({matrix.data(), size, 1, rows}, runtime_);
  small_.blocks.push_back({square, whole_.blocks[0].weight, all_of(size)});
}

void RowSpace::expand(const Point* points, int count, const double* small_coef,
                      double* coef) const {
  const Scratch<double> room(runtime_, study().rows() * kLanes);
  const RowValues by_row{room.data(), study().rows(), kLanes};
  by_row.clear();
  Lanes sums(columns_.size());
  std::fill_n(coef, count * whole_.size(), 0.0);
  for (int lane = 0; lane < count; ++lane) {
    const double* given = small_coef + lane * small_.size();
    Doubles u(given, given + rank());
    for (Index e = 0; e < length(whole_.linear_terms); ++e) {
      const double multiple = points[lane].linear_weights[e] / points[lane].ridge;
      for (Index k = 0; k < rank(); ++k) u[k] -= multiple * small_.linear_terms[e][k];
      for (Index j = 0; j < length(sums); ++j)
        sums[j][lane] += multiple * whole_.linear_terms[e][penalised_[j]];
    }
    cholesky_.solve_upper(u.data());
    for (Index k = 0; k < rank(); ++k) by_row[rows_[k]][lane] = u[k];
    for (Index k = 0; k < length(unpenalised_); ++k)
      coef[lane * whole_.size() + unpenalised_[k]] = given[rank() + k];
  }
  x_->correlate(by_row, sums.data(), runtime_);
  for (Index j = 0; j < length(sums); ++j) {
    for (int lane = 0; lane < count; ++lane)
      coef[lane * whole_.size() + penalised_[j]] = sums[j][lane] * variance_[j];
  }
}

}  // namespace klncc
