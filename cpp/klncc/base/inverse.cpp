#include "klncc/base/inverse.hpp"

#include <algorithm>
#include <cmath>

namespace klncc {

void invert_symmetric(const double* matrix, Index size, double* inverse, const Lapack& lapack) {
  if (size == 0) return;
  Doubles unit(size), scaled(size * size);
  for (Index j = 0; j < size; ++j) unit[j] = 1 / std::sqrt(std::max(matrix[j * size + j], 1e-300));
  for (Index i = 0; i < size; ++i) {
    for (Index j = 0; j < size; ++j) {
      scaled[i * size + j] = matrix[i * size + j] * (unit[i] * unit[j]);
      inverse[i * size + j] = i == j;
    }
  }
  const bool regular = lapack.with_integer([&](auto zero) {
    using Int = decltype(zero);
    Int order = static_cast<Int>(size), info = 0;
    std::vector<Int> pivots(size);
    reinterpret_cast<void (*)(Int*, Int*, double*, Int*, Int*, double*, Int*, Int*)>(lapack.dgesv)(
        &order, &order, scaled.data(), &order, pivots.data(), inverse, &order, &info);
    return info == 0;
  });
  for (Index i = 0; i < size; ++i) {
    for (Index j = 0; j <= i; ++j) {
      double &lower = inverse[i * size + j], &upper = inverse[j * size + i];
      lower = upper = regular ? (lower + upper) / 2 * (unit[i] * unit[j]) : std::nan("");
    }
  }
}

}  // namespace klncc
