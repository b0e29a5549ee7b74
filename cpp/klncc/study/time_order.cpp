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

void write_time_keys(const double* time, const bool* event, Index rows, Index* keys) {
  const auto* is_event = reinterpret_cast<const unsigned char*>(event);
  vectorised([=, censored = censored_bit(rows)] {
    for (Index i = 0; i < rows; ++i) {
      const double value = time[i] + 0.0;  // −0 is 0
      Index bits;
      std::memcpy(&bits, &value, sizeof(bits));
      const Index ordered = bits < 0 ? bits ^ std::numeric_limits<Index>::max() : bits;
      keys[i] = (ordered & -2 * censored) | (is_event[i] ? 0 : censored) | i;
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
