#include "klncc/base/cholesky.hpp"

#include <cmath>
#include <random>

#include "klncc/simd/vectorised.hpp"

namespace klncc {
namespace {

// Fixed random signs. A combination of the columns with coefficients v turns them into Σ ±v_j,
// whose mean square is Σ v_j². That gives the length of v without the work of finding it.
Lanes probes(const Doubles& squares) {
  std::minstd_rand random;
  Lanes signs(squares.size());
  for (Index j = 0; j < length(signs); ++j) {
    for (double& sign : signs[j].value)
      sign = std::sqrt(squares[j]) * (random() >> 20 & 1 ? 1 : -1);
  }
  return signs;
}

// What a pivot is measured against. A column that is a difference of large multiples of the earlier
// ones has their rounding errors in its pivot.
double yardstick(const Magnitudes& sizes, Index j, const Lane& probe) {
  const double squares = std::inner_product(probe.value, probe.value + kLanes, probe.value, 0.0);
  return std::max(sizes.typical[j], sizes.combined * squares / kLanes);
}

}  // namespace

bool Cholesky::factor() {
  if (size_ == 0) return true;
  const bool definite = lapack_.with_integer([&](auto zero) {
    using Int = decltype(zero);
    Int size = static_cast<Int>(size_), info = 0;
    char lower = 'L';
    reinterpret_cast<void (*)(char*, Int*, double*, Int*, Int*)>(lapack_.dpotrf)(
        &lower, &size, matrix_.data(), &size, &info);
    return info == 0;
  });
  return definite && std::isfinite(pivot(size_ - 1));
}

void Cholesky::solve_triangular(char transpose, double* vector) const {
  if (size_ == 0) return;
  lapack_.with_integer([&](auto zero) {
    using Int = decltype(zero);
    Int size = static_cast<Int>(size_), step = 1;
    char lower = 'L', unit = 'N';
    reinterpret_cast<void (*)(char*, char*, char*, Int*, double*, Int*, double*, Int*)>(
        lapack_.dtrsv)(&lower, &transpose, &unit, &size, matrix_.data(), &size, vector, &step);
  });
}

void Cholesky::solve(Lanes& vectors) const {
  vectorised([&, x = vectors.data()] {
    for (Index j = 0; j < size_; ++j) {
      const double* column = matrix_.data() + j * size_;
      const Lane own = x[j] = x[j] / column[j];
      for (Index i = j + 1; i < size_; ++i) x[i] += own * -column[i];
    }
    for (Index j = size_ - 1; j >= 0; --j) {
      const double* column = matrix_.data() + j * size_;
      Lane left = x[j];
      for (Index i = j + 1; i < size_; ++i) left += x[i] * -column[i];
      x[j] = left / column[j];
    }
  });
}

double Cholesky::independence(const Magnitudes& sizes) const {
  Lanes probe = probes(sizes.typical);
  double least = 1;
  vectorised([&] {
    for (Index j = 0; j < size_; ++j) {
      const double* column = matrix_.data() + j * size_;
      least = std::min(least, column[j] * column[j] / yardstick(sizes, j, probe[j]));
      const Lane own = probe[j] * (-1 / column[j]);
      for (Index i = j + 1; i < size_; ++i) probe[i] += own * column[i];
    }
  });
  return least;
}

Indices dependent_columns(Doubles matrix, const Magnitudes& sizes, Runtime& runtime) {
  const Index size = length(sizes.typical);
  Lanes probe = probes(sizes.typical);
  Indices dependent;
  for (Index j = 0; j < size; ++j) {
    const double* column = &matrix[j * size];
    if (!(column[j] > 1e-12 * yardstick(sizes, j, probe[j]))) {
      dependent.push_back(j);
      continue;
    }
    for (Index k = j + 1; k < size; ++k) {
      const double multiple = column[k] / column[j];
      probe[k] += probe[j] * -multiple;
      for (Index i = k; i < size; ++i) matrix[k * size + i] -= multiple * column[i];
    }
    runtime.poll();
  }
  return dependent;
}

}  // namespace klncc
