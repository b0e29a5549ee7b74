#include "klncc/study/labels.hpp"

#include "klncc/simd/vectorised.hpp"

namespace klncc {

Indices number_by_counting(const Index* values, Index count, Index* codes) {
  constexpr std::uint64_t kMostPlacesPerValue = 4;
  const auto [least, most] = vectorised([=] {
    Index low = INT64_MAX, high = INT64_MIN;
    for (Index i = 0; i < count; ++i)
      low = std::min(low, values[i]), high = std::max(high, values[i]);
    return std::pair(low, high);
  });
  const std::uint64_t last = static_cast<std::uint64_t>(most) - static_cast<std::uint64_t>(least);
  if (last >= kMostPlacesPerValue * count) return {};
  const Index span = last + 1;
  std::vector<char> used(span);
  for (Index i = 0; i < count; ++i) used[codes[i] = values[i] - least] = true;
  Indices distinct(std::count(used.begin(), used.end(), true));
  if (length(distinct) == span) {
    for (Index k = 0; k < span; ++k) distinct[k] = least + k;
    return distinct;
  }
  Indices code(span);
  for (Index k = 0, next = 0; k < span; next += used[k++]) distinct[code[k] = next] = least + k;
  for (Index i = 0; i < count; ++i) codes[i] = code[codes[i]];
  return distinct;
}

}  // namespace klncc
