// The group elastic net. A lone coefficient is a group of one, which gives the elastic net:
//
//     lasso · Σ_g lasso_weight[g] ‖θ_g‖  +  ½ ridge · Σ_j ridge_weight[j] θ_j²
#pragma once

#include "klncc/base/lanes.hpp"

namespace klncc {

// Stands in for a lasso strength of zero as a divisor. The quotient's square is still finite.
constexpr double kLeastLasso = 1e-150;

struct Strength {
  Lane lasso, ridge;  // λα and λ(1 − α)
};

// The functions take arrays with an entry for every coefficient, and use one group of them.
struct Penalty {
  Indices group_start{0};  // groups are runs of consecutive coefficients
  Doubles lasso_weight;    // by group; a group of weight zero has one member and no ridge weight
  Doubles ridge_weight;    // by coefficient

  static Penalty none(Index coefficients) {
    return {all_of(coefficients + 1), Doubles(coefficients), Doubles(coefficients)};
  }

  void append(const Penalty& other, Index group) {
    for (Index j = other.begin(group); j < other.end(group); ++j)
      ridge_weight.push_back(other.ridge_weight[j]);
    group_start.push_back(length(ridge_weight));
    lasso_weight.push_back(other.lasso_weight[group]);
  }

  Index groups() const { return length(lasso_weight); }
  Index begin(Index group) const { return group_start[group]; }
  Index end(Index group) const { return group_start[group + 1]; }
  Index size(Index group) const { return end(group) - begin(group); }

  Lane dot(Index group, const Lane* a, const Lane* b) const {
    Lane sum;
    for (Index j = begin(group); j < end(group); ++j) sum += a[j] * b[j];
    return sum;
  }

  Lane norm(Index group, const Lane* values) const {
    return size(group) == 1 ? abs(values[begin(group)]) : sqrt(dot(group, values, values));
  }

  // The penalty at `to` less that at `from`, without cancellation.
  Lane change(Index group, const Lane* from, const Lane* to, const Strength& strength) const {
    Lane squares, weighted_squares;
    for (Index j = begin(group); j < end(group); ++j) {
      const Lane difference = (to[j] - from[j]) * (to[j] + from[j]);
      squares += difference;
      weighted_squares += difference * ridge_weight[j];
    }
    const Lane before = norm(group, from), after = norm(group, to);
    const Lane growth = size(group) == 1 ? after - before : squares / max(after + before, kTiny);
    return strength.lasso * lasso_weight[group] * growth + strength.ridge * weighted_squares * 0.5;
  }

  // Calls use(j, slope) with each entry of the objective's shortest subgradient, given the
  // smooth part's gradient. It is zero exactly at the optimum.
  template <class Use>
  void slopes(Index group, const Lane* theta, const Lane* gradient, const Strength& strength,
              Use use) const {
    const Lane bound = strength.lasso * lasso_weight[group], magnitude = norm(group, theta);
    if (size(group) == 1) {
      const Index j = begin(group);
      const Lane shrinkage = where(magnitude, where(theta[j], Lane() - bound, bound),
                                   min(max(gradient[j], Lane() - bound), bound));
      return use(j, gradient[j] + strength.ridge * ridge_weight[j] * theta[j] - shrinkage);
    }
    const Lane shrinkage = bound / max(magnitude, kTiny);
    const Lane excess = max(Lane(1) - bound / max(norm(group, gradient), kTiny), 0.0);
    for (Index j = begin(group); j < end(group); ++j) {
      use(j,
          where(magnitude, gradient[j] + (strength.ridge * ridge_weight[j] + shrinkage) * theta[j],
                gradient[j] * excess));
    }
  }

  // The largest violation of the optimality conditions: by entry, or for a group at zero by norm.
  Lane violation(Index group, const Lane* theta, const Lane* gradient,
                 const Strength& strength) const {
    Lane largest, squares;
    slopes(group, theta, gradient, strength, [&](Index, const Lane& slope) {
      largest = max(largest, abs(slope));
      squares += slope * slope;
    });
    return size(group) == 1 ? largest : where(norm(group, theta), largest, sqrt(squares));
  }

  // The same over the listed groups.
  Lane violation(const Indices& listed, const Lane* theta, const Lane* gradient,
                 const Strength& strength) const {
    Lane found;
    for (Index group : listed) found = max(found, violation(group, theta, gradient, strength));
    return found;
  }

  // a'∇²penalty(θ) b, where the penalty is smooth.
  Lane second_derivative(Index group, const Lane* theta, const Lane* a, const Lane* b,
                         const Strength& strength) const {
    Lane ridge;
    for (Index j = begin(group); j < end(group); ++j) ridge += a[j] * b[j] * ridge_weight[j];
    if (size(group) == 1) return ridge * strength.ridge;
    const Lane magnitude = norm(group, theta),
               inverse = where(magnitude, Lane(1) / max(magnitude, kTiny), 0.0);
    const Lane across =
        dot(group, a, b) - (dot(group, theta, a) * inverse) * (dot(group, theta, b) * inverse);
    return ridge * strength.ridge + strength.lasso * lasso_weight[group] * inverse * across;
  }

  // Replaces `values` by the minimiser of ½ curvature ‖θ − values‖² + the lasso term.
  void shrink(Index group, Lane* values, const Lane& curvature, const Strength& strength) const {
    const Lane bound = strength.lasso * lasso_weight[group];
    const Lane kept = max(Lane(1) - bound / max(norm(group, values) * curvature, kTiny), 0.0);
    for (Index j = begin(group); j < end(group); ++j) values[j] = values[j] * kept;
  }

 private:
  static constexpr double kTiny = 1e-200;
};

}  // namespace klncc
