#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace klncc::sampling {

// Random subsets that a seed fixes on every platform, unlike the distributions of <random>.
class SubsetSampler {
 public:
  explicit SubsetSampler(std::uint64_t seed) : state_(seed) {}

  // `count` of the numbers below `size`, ascending, with every subset equally likely. Floyd's
  // algorithm takes one draw for each, however large `size` is.
  std::vector<std::uint32_t> draw(std::uint32_t count, std::uint32_t size) {
    if (taken_.size() < size) taken_.resize(size);
    std::vector<std::uint32_t> subset;
    subset.reserve(count);
    for (std::uint32_t top = size - count; top < size; ++top) {
      const std::uint32_t candidate = below(top + 1);
      subset.push_back(taken_[candidate] ? top : candidate);
      taken_[subset.back()] = true;
    }
    for (const std::uint32_t member : subset) taken_[member] = false;
    std::sort(subset.begin(), subset.end());
    return subset;
  }

  void shuffle(std::vector<std::uint32_t>& values) {
    for (std::size_t size = values.size(); size > 1; --size) {
      std::swap(values[size - 1], values[below(size)]);
    }
  }

  // Rejecting the lowest 2^64 mod `bound` values leaves every remainder equally likely.
  std::uint32_t below(std::uint64_t bound) {
    std::uint64_t bits = next();
    while (bits < bound && bits < -bound % bound) bits = next();
    return static_cast<std::uint32_t>(bits % bound);
  }

 private:
  // SplitMix64, of Steele, Lea and Flood.
  std::uint64_t next() {
    std::uint64_t bits = state_ += 0x9e3779b97f4a7c15;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
    return bits ^ (bits >> 31);
  }

  std::uint64_t state_;
  std::vector<bool> taken_;  // All false between draws.
};

}  // namespace klncc::sampling
