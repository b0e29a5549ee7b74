#include "klncc/solver/rays.hpp"

#include "klncc/simd/vectorised.hpp"

namespace klncc {
namespace {

constexpr double kLeastVariance = 2;
// Times the median q. Normal or binary columns stay under it even with two sets for each column.
constexpr double kOutlyingVariance = 8;
constexpr Index kMostRays = 16, kMostRowsTried = 64;  // These bound the work.
constexpr double kParallel = 0.99;                    // the squared correlation of two contrasts

double dot(const Doubles& a, const Doubles& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

template <int W>
void add_squared_contrasts(RowValues z, const Indices& start, Index groups, Doubles& sums) {
  for (Index g = 0; g < groups; ++g) {
    const double rows = start[g + 1] - start[g], per_other = 1 / std::max(rows - 1, 1.0);
    double total[W] = {}, squares[W];
    for (Index i = start[g]; i < start[g + 1]; ++i) {
      for (int lane = 0; lane < W; ++lane) total[lane] += z[i][lane];
    }
    for (Index i = start[g]; i < start[g + 1]; ++i) {
      for (int lane = 0; lane < W; ++lane) {
        const double contrast = (rows * z[i][lane] - total[lane]) * per_other;
        squares[lane] = contrast * contrast;
      }
      sums[i] += sum_by_halves<W>(squares);
    }
  }
}

// q, for the rows of the groups that carry information. Those come first.
Doubles contrast_variances(const Study& study, const FactoredInformation& information) {
  const Indices& start = study.order().group_start;
  Index groups = 0;
  while (start[groups] - groups < study.contrasts()) ++groups;
  Doubles variances(start[groups]);
  information.for_whitened_columns([&](RowValues z) {
    with_width(z.width, [&](auto width) {
      vectorised([&] { add_squared_contrasts<width.value>(z, start, groups, variances); });
    });
  });
  return variances;
}

// The weights of the rows in one row's contrast.
Doubles contrast_weights(const RowOrder& order, Index row) {
  const auto next = std::upper_bound(order.group_start.begin(), order.group_start.end(), row);
  const Index begin = *(next - 1), end = *next;
  Doubles weights(order.rows());
  std::fill(weights.begin() + begin, weights.begin() + end, -1.0 / (end - begin - 1));
  weights[row] = 1;
  return weights;
}

// The same line, with both contrasts zero at about the same place: the two rows of a pair, say.
bool coincide(const Ray& a, const Ray& b) {
  const double slope = dot(a.covariates, b.direction);
  return slope * slope * b.variance > kParallel * a.variance &&
         std::abs(a.contrast - slope * b.contrast) < 1;
}

double median(Doubles values) {
  const auto middle = values.begin() + length(values) / 2;
  std::nth_element(values.begin(), middle, values.end());
  return *middle;
}

}  // namespace

std::vector<Ray> find_rays(const Study& study, const Doubles& lp, const Indices& columns,
                           Runtime& runtime) {
  const FactoredInformation information(study, lp.data(), columns, runtime);
  if (information.singular()) return {};
  Doubles variances = contrast_variances(study, information);
  Indices rows;
  for (Index i = 0; i < length(variances); ++i) {
    if (variances[i] > kLeastVariance) rows.push_back(i);
    if (std::isnan(variances[i])) return {};
  }
  if (rows.empty()) return {};
  std::stable_sort(rows.begin(), rows.end(),
                   [&](Index a, Index b) { return variances[a] > variances[b]; });
  rows.resize(std::min(length(rows), kMostRowsTried));
  const double outlying = kOutlyingVariance * median(variances);
  const auto selected = study.matrix().select(columns, runtime);
  std::vector<Ray> rays;
  for (Index row : rows) {
    if (length(rays) == kMostRays) break;
    Doubles weights = contrast_weights(study.order(), row);
    Ray ray{{}, {}, dot(weights, lp), variances[row], variances[row] > outlying};
    Lanes sums(columns.size());
    selected->correlate({weights.data(), study.rows(), 1}, sums.data(), runtime);
    for (const Lane& sum : sums) {
      ray.covariates.push_back(sum[0]);
      ray.direction.push_back(sum[0] / ray.variance);
    }
    information.cholesky().solve(ray.direction.data());
    const auto same = [&](const Ray& earlier) { return coincide(ray, earlier); };
    if (std::none_of(rays.begin(), rays.end(), same)) rays.push_back(std::move(ray));
  }
  return rays;
}

}  // namespace klncc
