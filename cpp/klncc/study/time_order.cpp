#include "klncc/study/time_order.hpp"

#include <algorithm>
#include <cstring>
#include <limits>
#include <tuple>

#include "klncc/simd/vectorised.hpp"

namespace klncc {
namespace {

// The bit above those of the positions.
Index censored_bit(Index rows) { return Index{1} << (64 - __builtin_clzll(rows)); }

}  // namespace

bool count_into_order(const double* time, const bool* event, Index rows, Index* order) {
  constexpr double kLargest = 1 << 30;
  struct Found {
    int least, most, others;
  };
  if (rows > kLargest || time[0] != std::floor(time[0])) return false;
  const Found found = vectorised([=] {
    Found seen{INT32_MAX, INT32_MIN, 0};
    for (Index i = 0; i < rows; ++i) {
      const int whole = static_cast<int>(std::max(-kLargest, std::min(time[i], kLargest)));
      seen = {std::min(seen.least, whole), std::max(seen.most, whole),
              seen.others | (whole != time[i])};
    }
    return seen;
  });
  const Index span = Index{found.most} - found.least + 1;
  if (found.others || span > 2 * rows) return false;
  const auto key = [&](Index i) {
    return 2 * (static_cast<Index>(time[i]) - found.least) + !event[i];
  };
  std::vector<std::uint32_t, AlignedAllocator<std::uint32_t>> next(2 * span);
  for (Index i = 0; i < rows; ++i) ++next[key(i)];
  std::exclusive_scan(next.begin(), next.end(), next.begin(), 0u);
  for (Index i = 0; i < rows; ++i) order[next[key(i)]++] = i;
  return true;
}

void write_time_keys(const double* time, const bool* event, Index rows, Index* keys) {
  const auto* is_event = reinterpret_cast<const unsigned char*>(event);
  vectorised([=] {
    Index* __restrict out = keys;
    for (Index i = 0, count = rows, censored = censored_bit(rows); i < count; ++i) {
      const double value = time[i] + 0.0;  // −0 is 0
      Index bits;
      std::memcpy(&bits, &value, sizeof(bits));
      const Index ordered = bits < 0 ? bits ^ std::numeric_limits<Index>::max() : bits;
      out[i] = (ordered & -2 * censored) | (censored & (Index{is_event[i]} - 1)) | i;
    }
  });
}

void rows_of_time_keys(const double* time, const bool* event, Index rows, Index* keys) {
  const Index censored = censored_bit(rows);
  const auto earlier = [&](Index a, Index b) {
    return std::tuple(time[a], !event[a], a) < std::tuple(time[b], !event[b], b);
  };
  for (Index first = 0, last; first < rows; first = last) {
    const Index key = keys[first];
    keys[first] &= censored - 1;
    // Times with the same leading bits may yet differ.
    bool differ = false;
    for (last = first + 1; last < rows && ((keys[last] ^ key) & -2 * censored) == 0; ++last)
      differ |= time[keys[last] &= censored - 1] != time[keys[first]];
    if (differ) std::sort(keys + first, keys + last, earlier);
  }
}

}  // namespace klncc
