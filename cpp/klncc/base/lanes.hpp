// The solver advances up to 16 points of a path together, one in each "lane" of a vector register.
// The data are then read once for all of them, and scalar recurrences become vector ones.
#pragma once

#include <algorithm>
#include <bitset>
#include <cmath>
#include <functional>
#include <type_traits>
#include <utility>

#include "klncc/base/buffer.hpp"

namespace klncc {

constexpr int kLanes = 16;
using LaneMask = std::bitset<kLanes>;

// Every lane divides, wanted or not. This keeps a divisor from being zero.
constexpr double kLeastDivisor = 1e-300;

// Lanes are computed in parts, each the size of an AVX2 or a NEON register, so that an expression's
// temporaries stay in registers. They ask for no alignment, because GCC does not always give that
// to temporaries.
#ifdef __x86_64__
constexpr int kLanesPerPart = 4;
#else
constexpr int kLanesPerPart = 2;
#endif
constexpr int kLaneParts = kLanes / kLanesPerPart;
typedef double LanePart __attribute__((vector_size(8 * kLanesPerPart), aligned(8)));
typedef std::int64_t LaneBits __attribute__((vector_size(8 * kLanesPerPart), aligned(8)));

// One quantity, with its value in every lane.
struct Lane {
  union {
    double value[kLanes];
    LanePart part[kLaneParts];
  };

  // Adding zero turns −0 into 0, but keeps GCC from storing the lanes one by one.
  Lane(double everywhere = 0) {
#pragma GCC unroll 8
    for (int k = 0; k < kLaneParts; ++k) part[k] = everywhere + LanePart{};
  }
  // GCC's own copy would go through memory, in pieces too small for the next load.
  Lane(const Lane& other) { *this = other; }
  Lane& operator=(const Lane& other) {
#pragma GCC unroll 8
    for (int k = 0; k < kLaneParts; ++k) part[k] = other.part[k];
    return *this;
  }
  double& operator[](int lane) { return value[lane]; }
  double operator[](int lane) const { return value[lane]; }
};
using Lanes = std::vector<Lane, AlignedAllocator<Lane>>;

#define KLNCC_BY_PART(expression)                                                           \
  Lane result;                                                                              \
  _Pragma("GCC unroll 8") for (int k = 0; k < kLaneParts; ++k) result.part[k] = expression; \
  return result

inline Lane operator+(const Lane& a, const Lane& b) { KLNCC_BY_PART(a.part[k] + b.part[k]); }
inline Lane operator-(const Lane& a, const Lane& b) { KLNCC_BY_PART(a.part[k] - b.part[k]); }
inline Lane operator*(const Lane& a, const Lane& b) { KLNCC_BY_PART(a.part[k] * b.part[k]); }
inline Lane operator/(const Lane& a, const Lane& b) { KLNCC_BY_PART(a.part[k] / b.part[k]); }
inline Lane& operator+=(Lane& a, const Lane& b) { return a = a + b; }
inline Lane max(const Lane& a, const Lane& b) {
  KLNCC_BY_PART(a.part[k] > b.part[k] ? a.part[k] : b.part[k]);
}
inline Lane min(const Lane& a, const Lane& b) {
  KLNCC_BY_PART(a.part[k] < b.part[k] ? a.part[k] : b.part[k]);
}
inline Lane abs(const Lane& a) { KLNCC_BY_PART((LanePart)((LaneBits)a.part[k] & INT64_MAX)); }
// `yes` in the lanes where `condition` is positive, and `no` in the others.
inline Lane where(const Lane& condition, const Lane& yes, const Lane& no) {
  KLNCC_BY_PART(condition.part[k] > 0 ? yes.part[k] : no.part[k]);
}
#undef KLNCC_BY_PART

inline Lane sqrt(Lane a) {
  // Unrolled in full, the loop would never reach GCC's vectoriser.
#pragma GCC unroll 8
  for (int lane = 0; lane < kLanes; ++lane) a[lane] = std::sqrt(a[lane]);
  return a;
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

#define KLNCC_IN_ANY_LANE(condition)                                               \
  LaneBits found = {};                                                             \
  _Pragma("GCC unroll 8") for (int k = 0; k < kLaneParts; ++k) found |= condition; \
  std::int64_t any = 0;                                                            \
  _Pragma("GCC unroll 8") for (int k = 0; k < kLanesPerPart; ++k) any |= found[k]; \
  return any != 0

inline bool any_nonzero(const Lane& a) { KLNCC_IN_ANY_LANE(a.part[k] != 0); }
inline bool any_above(const Lane& a, double bound) { KLNCC_IN_ANY_LANE(a.part[k] > bound); }
#undef KLNCC_IN_ANY_LANE

// Work on rows carries only as many lanes as it needs: 1, 4, 8 or 16.
constexpr int width_for(Index lanes) {
  return lanes <= 1 ? 1 : lanes <= 4 ? 4 : lanes <= 8 ? 8 : kLanes;
}

// Products with a dense matrix can also stop at this many.
constexpr int kFewerLanes = 12;
constexpr int lanes_for(Index lanes) {
  return lanes > 8 && lanes <= kFewerLanes ? kFewerLanes : width_for(lanes);
}

// The last few lanes in use change places with idle leading ones, so that the work is narrower.
// Applied a second time, it puts them back.
class LaneExchange {
 public:
  explicit LaneExchange(LaneMask used) : lanes_(lanes_for(used.count())), used_(used) {
    for (int lane = lanes_, idle = 0; lane < kLanes; ++lane) {
      if (!used_[lane]) continue;
      while (used_[idle]) ++idle;
      used_[lane] = false, used_[idle] = true;
      places_[count_++] = {lane, idle};
    }
  }

  bool needed() const { return count_ > 0; }
  int lanes() const { return lanes_; }     // that then hold all those in use
  LaneMask used() const { return used_; }  // after the exchange
  void operator()(Lane& values) const {
    for (int k = 0; k < count_; ++k) std::swap(values[places_[k].first], values[places_[k].second]);
  }

 private:
  int lanes_, count_ = 0;
  LaneMask used_;
  std::pair<int, int> places_[kLanes / 2];
};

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
  Index first = 0;      // the row of the study at which it begins
  int wanted = kLanes;  // No later lane matters.

  T* operator[](Index row) const { return data + row * width; }
  RowsOf slice(Index row, Index count) const {
    return {(*this)[row], count, width, first + row, wanted};
  }
  void clear() const { std::fill_n(data, rows * width, T{0}); }
};
using RowValues = RowsOf<double>;
using RowFloats = RowsOf<float>;  // for work that only guides a search

}  // namespace klncc
