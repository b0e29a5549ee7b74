// The solver advances up to 16 points of a path together, one in each "lane" of a vector register.
// The data are then read once for all of them, and scalar recurrences become vector ones.
#pragma once

#include <algorithm>
#include <bitset>
#include <cmath>
#include <functional>
#include <type_traits>

#include "klncc/base/buffer.hpp"

namespace klncc {

constexpr int kLanes = 16;
using LaneMask = std::bitset<kLanes>;

// Every lane divides, wanted or not. This keeps a divisor from being zero.
constexpr double kLeastDivisor = 1e-300;

// One quantity, with its value in every lane. It asks for no alignment of its own, because GCC
// does not always give that to temporaries.
struct Lane {
  double value[kLanes];

  Lane(double everywhere = 0) {
    for (double& each : value) each = everywhere;
  }
  double& operator[](int lane) { return value[lane]; }
  double operator[](int lane) const { return value[lane]; }
};
using Lanes = std::vector<Lane, AlignedAllocator<Lane>>;

template <class Function, class... Arguments>
inline Lane map(Function function, const Arguments&... arguments) {
  Lane result;
  // Unrolled in full, the loop would never reach GCC's vectoriser.
#pragma GCC unroll 8
  for (int lane = 0; lane < kLanes; ++lane) result[lane] = function(arguments[lane]...);
  return result;
}

inline Lane operator+(const Lane& a, const Lane& b) { return map(std::plus<>(), a, b); }
inline Lane operator-(const Lane& a, const Lane& b) { return map(std::minus<>(), a, b); }
inline Lane operator*(const Lane& a, const Lane& b) { return map(std::multiplies<>(), a, b); }
inline Lane operator/(const Lane& a, const Lane& b) { return map(std::divides<>(), a, b); }
inline Lane& operator+=(Lane& a, const Lane& b) { return a = a + b; }
inline Lane max(const Lane& a, const Lane& b) {
  return map([](double x, double y) { return x > y ? x : y; }, a, b);
}
inline Lane min(const Lane& a, const Lane& b) {
  return map([](double x, double y) { return x < y ? x : y; }, a, b);
}
inline Lane abs(const Lane& a) {
  return map([](double x) { return std::abs(x); }, a);
}
inline Lane sqrt(const Lane& a) {
  return map([](double x) { return std::sqrt(x); }, a);
}
// `yes` in the lanes where `condition` is positive, and `no` in the others.
inline Lane where(const Lane& condition, const Lane& yes, const Lane& no) {
  return map([](double c, double x, double y) { return c > 0 ? x : y; }, condition, yes, no);
}
inline Lane indicator(LaneMask mask) {
  Lane result;
  for (int lane = 0; lane < kLanes; ++lane) result[lane] = mask[lane];
  return result;
}
inline LaneMask exceeding(const Lane& a, const Lane& bound) {
  LaneMask mask;
  for (int lane = 0; lane < kLanes; ++lane) mask[lane] = a[lane] > bound[lane];
  return mask;
}
inline double largest(const Lane& a) { return *std::max_element(a.value, a.value + kLanes); }
inline double smallest(const Lane& a) { return *std::min_element(a.value, a.value + kLanes); }
inline bool any_nonzero(const Lane& a) {
  Index count = 0;
  for (double x : a.value) count += x != 0;
  return count > 0;
}

// Work on rows carries only as many lanes as it needs: 1, 4, 8 or 16.
constexpr int width_for(Index lanes) {
  return lanes <= 1 ? 1 : lanes <= 4 ? 4 : lanes <= 8 ? 8 : kLanes;
}

// Calls `function` with the width as a compile-time constant.
template <class Function>
auto with_width(int width, Function function) {
  if (width == 1) return function(std::integral_constant<int, 1>());
  if (width == 4) return function(std::integral_constant<int, 4>());
  if (width == 8) return function(std::integral_constant<int, 8>());
  return function(std::integral_constant<int, kLanes>());
}

// A view of a rows × width array, stored row by row.
template <class T>
struct RowsOf {
  using Value = T;

  T* data;
  Index rows;
  int width;
  Index first = 0;  // the row of the study at which it begins

  T* operator[](Index row) const { return data + row * width; }
  RowsOf slice(Index row, Index count) const { return {(*this)[row], count, width, first + row}; }
  void clear() const { std::fill_n(data, rows * width, T{0}); }
};
using RowValues = RowsOf<double>;
using RowFloats = RowsOf<float>;  // for work that only guides a search

}  // namespace klncc
