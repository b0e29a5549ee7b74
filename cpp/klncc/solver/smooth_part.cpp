#include "klncc/solver/smooth_part.hpp"

#include <numeric>

#include "klncc/simd/elementary.hpp"
#include "klncc/simd/vectorised.hpp"

namespace klncc {
namespace {

// The gradient's scale is at least this share of its standard deviation under the null model.
constexpr double kLeastGradientScale = 1e-4;
constexpr double kSquaresPerVariance = 100;  // for each row: more than ordinary columns have

}  // namespace

void Iterate::take(const Iterate& other, LaneMask lanes, const Indices& support,
                   const Indices& wanted) {
  const Lane chosen = indicator(lanes);
  vectorised([&] {
    for (Index j : support) theta[j] = where(chosen, other.theta[j], theta[j]);
    for (Index j : wanted) gradient[j] = where(chosen, other.gradient[j], gradient[j]);
  });
  value = where(chosen, other.value, value);
  loss = where(chosen, other.loss, loss);
  target_loss = where(chosen, other.target_loss, target_loss);
  spread = where(chosen, other.spread, spread);
}

SmoothPart::SmoothPart(const Problem& problem, Runtime& runtime)
    : problem_(problem),
      runtime_(runtime),
      linear_weights_(problem.linear_terms.size()),
      unit_(size()),
      origin_gradient_(size()),
      data_gradient_(size()),
      typical_curvature_(size()),
      largest_value_(size()),
      entries_(size()) {
  for (Index j = 0; j < size(); ++j) unit_[j] = 1 / problem.scale[j];
  Doubles null_curvature(size());
  for (const Block& block : problem.blocks) {
    const auto origin = block.study.origin(runtime);
    if (&block == &problem.blocks.front()) origin_target_loss_ = origin->loss;
    origin_loss_ += block.weight * origin->loss;
    weighted_events_ += block.weight * block.study.weighted_events();
    rows_ += block.study.rows(), contrasts_ += block.study.contrasts();
    centred_ &= block.study.matrix().centred() || block.study.weighted_events() == 0;
    const auto& summaries = block.study.matrix().summaries();
    for (Index j = 0; j < size(); ++j) {
      if (block.column[j] < 0) continue;
      const ColumnSummary& column = summaries[block.column[j]];
      const double unit = unit_[j];
      const double slope = block.weight * origin->gradient[block.column[j]] * unit;
      origin_gradient_[j] += slope;
      const double per_square = block.weight * block.study.row_curvature() * unit * unit;
      typical_curvature_[j] += per_square * column.squares;
      // The squares ignore the rows' weights, and the variance does not.
      const double weighted = kSquaresPerVariance * block.study.rows() * column.variance;
      null_curvature[j] +=
          per_square *
          (block.study.weighted_events() > 0 ? std::min(column.squares, weighted) : column.squares);
      entries_[j] += column.entries;
      if (block.study.weighted_events() == 0) continue;
      data_gradient_[j] += slope;
      largest_value_[j] = std::max(largest_value_[j], column.largest_value * unit);
    }
  }
  gradient_floor_ = std::numeric_limits<double>::min();
  for (double curvature : null_curvature) {
    gradient_floor_ =
        std::max(gradient_floor_, kLeastGradientScale * std::sqrt(curvature * weighted_events_));
  }
}

// Takes products of coefficients through one block's columns, and adds its weighted share to each.
// An iterate's gradient begins with the linear terms.
template <class Function>
void SmoothPart::pass(Index block, const std::vector<Product>& products, Operand operand,
                      Precision precision, const Function& function) {
  const Block& data = problem_.blocks[block];
  Index room = 0;
  for (const Product& product : products) room += length(product.inputs) + length(product.outputs);
  Lane* unused = by_column_.grow_to(room);
  std::vector<Product> own;
  std::vector<const Product*> wanted;
  for (const Product& product : products) {
    Indices inputs = columns_in_use(block, product.inputs, product.coef, operand, unused), outputs;
    // The Hessian's product with nothing is zero, whereas the gradient at zero is not.
    if (inputs.empty() && operand == Operand::kDirection) continue;
    outputs.reserve(product.outputs.size());
    Index exact = 0;
    for (Index i = 0; i < length(product.outputs); ++i) {
      if (data.column[product.outputs[i]] < 0) continue;
      outputs.push_back(data.column[product.outputs[i]]);
      exact += i < product.exact;
    }
    Lane* sums = unused + inputs.size();
    own.push_back({std::move(inputs), std::move(outputs), unused, sums, product.lanes,
                   product.symmetrised, product.screener, exact});
    wanted.push_back(&product);
    unused = sums + own.back().outputs.size();
  }
  pass_over_rows(data.study, matrix(block, precision), own, function, runtime_);
  const bool begins_gradient = operand == Operand::kIterate && block == 0;
  vectorised([&] {
    for (Index k = 0; k < length(own); ++k) {
      const Lane* sum = own[k].sums;
      for (Index i = 0; i < length(wanted[k]->outputs); ++i) {
        const Index j = wanted[k]->outputs[i];
        Lane& total = wanted[k]->sums[entry(operand, wanted[k]->outputs, i)];
        if (begins_gradient) total = linear_slope(j);
        if (data.column[j] >= 0) total += *sum++ * (data.weight * unit_[j]);
      }
    }
  });
}

void SmoothPart::evaluate(Iterate& at, const Indices& support, const Indices& wanted,
                          Request request) {
  const LaneExchange exchange(request.lanes);
  const int lanes = exchange.lanes();
  if (!exchange.needed()) return evaluate_leading(at, support, wanted, request, lanes);
  const auto exchange_inputs = [&] {
    for (Index j : support) exchange(at.theta[j]);
    for (Lane& weight : linear_weights_) exchange(weight);
  };
  exchange_inputs();
  evaluate_leading(at, support, wanted, request, lanes);
  exchange_inputs();
  for (Index j : wanted) exchange(at.gradient[j]);
  for (Lane* values : {&at.value, &at.loss, &at.target_loss, &at.spread, &at.coarseness})
    exchange(*values);
}

void SmoothPart::evaluate_leading(Iterate& at, const Indices& support, const Indices& wanted,
                                  Request request, int lanes) {
  at.value = at.loss = at.spread = at.coarseness = 0;
  std::vector<Product> product{{support, wanted, at.theta.data(), at.gradient.data(), lanes}};
  if (request.screened)
    product[0].screener = &matrix(0, Precision::kSingle), product[0].exact = length(support);
  vectorised([&] {
    if (linear_weights_.empty()) return;
    for (Index j : support) at.value += linear_slope(j) * at.theta[j];
  });
  for (Index k = 0; k < length(problem_.blocks); ++k) {
    const Block& block = problem_.blocks[k];
    Lanes losses(block.study.segment_starts().size() - 1);
    Lanes sizes(losses.size());
    std::vector<Range> ranges(losses.size());
    const auto exactly = [&](Index segment, RowValues lp, Runtime& own) {
      block.study.add_offset(lp);
      if (request.spread) ranges[segment] = range_of(lp);
      losses[segment] = block.study.likelihood().evaluate(lp, own);
      if (request.screened) sizes[segment] = sum_of_magnitudes(lp);
    };
    const auto roughly = [&](Index segment, RowFloats lp, Runtime& own) {
      losses[segment] = block.study.likelihood().evaluate_floats(lp, own);
    };
    if (&matrix(k, request.precision) != &block.study.matrix() && block.study.takes_floats()) {
      pass(k, product, Operand::kIterate, request.precision, RowFunction<float>(roughly));
    } else {
      pass(k, product, Operand::kIterate, request.precision, RowFunction<double>(exactly));
    }
    Range whole;
    for (const Range& range : ranges) whole.include(range);
    at.spread = max(at.spread, whole.top - whole.bottom);
    const Lane loss = std::accumulate(losses.begin(), losses.end(), Lane());
    at.coarseness +=
        std::accumulate(sizes.begin(), sizes.end(), Lane()) * (kCoarseError * block.weight);
    if (k == 0) at.target_loss = loss;
    at.loss += loss * block.weight;
  }
  at.value += at.loss;
}

void SmoothPart::evaluate_origin(Iterate& at) {
  for (Index j = 0; j < size(); ++j) {
    at.theta[j] = 0;
    at.gradient[j] = linear_slope(j) + origin_gradient_[j];
  }
  at.value = at.loss = origin_loss_;
  at.target_loss = origin_target_loss_;
}

Lane SmoothPart::gradient_scale(bool data_only) const {
  const Doubles& gradient = data_only ? data_gradient_ : origin_gradient_;
  if (!has_linear_terms()) {
    double scale = gradient_floor_;
    for (double slope : gradient) scale = std::max(scale, std::abs(slope));
    return scale;
  }
  return vectorised([&] {
    Lane scale = gradient_floor_;
    for (Index j = 0; j < size(); ++j) scale = max(scale, abs(linear_slope(j) + gradient[j]));
    return scale;
  });
}

// Calls visit(study, Xβ) for each block, given one lane of the listed coefficients.
template <class Visit>
void SmoothPart::for_each_predictor(const Indices& support, const Lanes& values, Operand operand,
                                    int lane, Precision precision, Visit visit) {
  Lanes chosen;
  chosen.reserve(support.size());
  for (Index i = 0; i < length(support); ++i)
    chosen.emplace_back(values[entry(operand, support, i)][lane]);
  for (Index k = 0; k < length(problem_.blocks); ++k) {
    const Study& study = problem_.blocks[k].study;
    Lane* coef = by_column_.reserve(length(support));
    const Indices columns = columns_in_use(k, support, chosen.data(), Operand::kDirection, coef);
    const Scratch<double> rows(runtime_, study.rows());
    const RowValues lp{rows.data(), study.rows(), 1};
    matrix(k, precision).select(columns, runtime_)->multiply(coef, lp, runtime_);
    visit(study, lp);
  }
}

double SmoothPart::movement(const Lanes& step, const Indices& support, int lane) {
  Range range;
  for_each_predictor(support, step, Operand::kDirection, lane, Precision::kDouble,
                     [&](const Study& study, RowValues lp) {
                       if (study.weighted_events() > 0) range.include(range_of(lp));
                     });
  return range.top[0] - range.bottom[0];
}

BlockCurvatures SmoothPart::curvatures(const Lanes& theta, const Indices& support, int lane,
                                       Precision precision) {
  BlockCurvatures result;
  for_each_predictor(support, theta, Operand::kIterate, lane, precision,
                     [&](const Study& study, RowValues lp) {
                       study.add_offset(lp);
                       result.push_back(study.likelihood().curvature(lp.data, runtime_));
                     });
  return result;
}

BlockCurvatures SmoothPart::flat_curvatures() {
  BlockCurvatures result;
  for (const Block& block : problem_.blocks) {
    result.push_back(
        block.study.likelihood().curvature(Doubles(block.study.rows()).data(), runtime_));
  }
  return result;
}

void SmoothPart::hessian_times(const BlockCurvatures& curvatures,
                               const std::vector<Product>& products, Precision precision) {
  for (Index k = 0; k < length(problem_.blocks); ++k) {
    pass(k, products, Operand::kDirection, precision, *curvatures[k]);
  }
}

double SmoothPart::saturated_loss() const {
  double total = 0;
  for (const Block& block : problem_.blocks)
    total += block.weight * block.study.likelihood().saturated_loss();
  return total;
}

double SmoothPart::entries(const Indices& coefficients) const {
  double total = 0;
  for (Index j : coefficients) total += entries_[j];
  return total;
}

double SmoothPart::largest_stored(Index j) const {
  const Block* block = lone_block();
  if (!block || block->column[j] < 0) return 0;
  return block->study.matrix().largest_stored(block->column[j]) * unit_[j];
}

// The rows' values go through floats, so their weights must lie well inside that range.
bool SmoothPart::screens() {
  const double events = lone_block() ? lone_block()->study.weighted_events() : 0;
  return events > 1e-20 && events < 1e20 && matrix(0, Precision::kSingle).screens();
}

const Matrix& SmoothPart::matrix(Index block, Precision precision) {
  if (precision == Precision::kDouble) return problem_.blocks[block].study.matrix();
  if (approximations_.empty()) {
    for (const Block& each : problem_.blocks)
      approximations_.push_back(each.study.matrix().approximation());
  }
  return approximations_[block] ? *approximations_[block] : matrix(block, Precision::kDouble);
}

// The block's columns for those of the coefficients that are not zero, with β written to `coef`.
Indices SmoothPart::columns_in_use(Index block, const Indices& coefficients, const Lane* values,
                                   Operand operand, Lane* coef) const {
  const Block& data = problem_.blocks[block];
  Indices columns(coefficients.size());
  columns.resize(vectorised([&] {
    Index count = 0;
    for (Index i = 0; i < length(coefficients); ++i) {
      const Index j = coefficients[i];
      const Lane& value = values[entry(operand, coefficients, i)];
      columns[count] = data.column[j];
      coef[count] = value * unit_[j];
      count += data.column[j] >= 0 && any_nonzero(value);
    }
    return count;
  }));
  return columns;
}

}  // namespace klncc
