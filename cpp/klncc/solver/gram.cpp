#include "klncc/solver/gram.hpp"

#include <utility>

#define KLNCC_KERNELS "klncc/solver/gram.inl"
#include "klncc/simd/each_target.hpp"

namespace klncc {
namespace {

constexpr Index kTogether = 8;  // blocks of 16 columns in one pass over the data

// `sums` holds a square by blocks of columns, of which the first may be short.
void symmetrise(Lane* sums, Index size) {
  const Index missing = round_up(size, kLanes) - size;
  const auto entry = [=](Index row, Index column) -> double& {
    const Index block = (column + missing) / kLanes;
    return sums[block * size + row][block == 0 ? column : (column + missing) % kLanes];
  };
  for (Index j = 0; j < size; ++j) {
    for (Index k = 0; k < j; ++k) entry(j, k) = entry(k, j) = (entry(j, k) + entry(k, j)) / 2;
  }
}

}  // namespace

template <class T>
Doubles Gram<T>::copy() const {
  Doubles matrix;
  matrix.reserve(size() * size());
  for (Index i = 0; i < size(); ++i)
    matrix.insert(matrix.end(), view().row(i), view().row(i) + size());
  return matrix;
}

template <class T>
Index Gram<T>::keep_known(const Indices& members, Index coefficients) {
  Indices known;
  if (!members_.empty()) {
    Indices place(coefficients, -1);
    for (Index i = 0; i < size(); ++i) place[members_[i]] = i;
    for (Index j : members) {
      if (place[j] < 0 || (!known.empty() && place[j] < known.back())) break;
      known.push_back(place[j]);
    }
  }
  const T* old_values = values_.data();
  const Index old_stride = stride_;
  Buffer<T> outgrown;
  if (length(members) + kLanes > stride_) {
    stride_ =
        padded_stride(std::min(length(members) * 5 / 4, coefficients) + kLanes);  // Room to grow.
    outgrown = std::exchange(values_, Buffer<T>(stride_ * stride_));
  } else if (known.empty() || known.back() + 1 == length(known)) {
    return length(known);
  }
  // Entries only move towards the front, so this is safe in place.
  for (Index i = 0; i < length(known); ++i) {
    const T* from = old_values + known[i] * old_stride;
    T* to = values_.data() + i * stride_;
    for (Index k = 0; k < length(known); ++k) to[k] = from[known[k]];
  }
  return length(known);
}

template <class T>
void Gram<T>::cover(const Indices& members, SmoothPart& smooth, const BlockCurvatures& curvatures) {
  if (members == members_) return;
  const Index known = keep_known(members, smooth.size());
  members_ = members;
  const Precision precision = std::is_same_v<T, float> ? Precision::kSingle : Precision::kDouble;
  Lane identity[kLanes];
  for (int lane = 0; lane < kLanes; ++lane) identity[lane][lane] = 1;
  const Block* lone = smooth.lone_block();
  const bool square =
      known == 0 && size() <= kTogether * kLanes &&
      (size() <= kLanes || (lone && repays_whole_square(lone->study, *curvatures[0], size())));
  Lane* sums = sums_.grow_to(std::min(kTogether, (size() - known) / kLanes + 1) * size());
  for (Index last = known; last < size();) {
    std::vector<Product> products;
    const Index start = last;
    while (last < size() && length(products) < kTogether) {
      // A short block goes first, where it meets the fewest other columns.
      const Index first = std::exchange(last, last + (size() - last - 1) % kLanes + 1);
      products.push_back({Indices(members.begin() + first, members.begin() + last),
                          Indices(members.begin(), square ? members.end() : members.begin() + last),
                          identity, sums + length(products) * size(), lanes_for(last - first),
                          square});
      std::fill_n(products.back().sums, products.back().outputs.size(), Lane());
    }
    smooth.hessian_times(curvatures, products, precision);
    if (square) symmetrise(sums, size());
    Span block{start, start};
    for (const Product& product : products) {
      block = {block.end, block.end + length(product.inputs)};
      KLNCC_DISPATCH(store_block<T>)(product.sums, block, values_.data(), stride_);
    }
  }
}

template class Gram<float>;
template class Gram<double>;

}  // namespace klncc
