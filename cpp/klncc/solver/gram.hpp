#pragma once

#include "klncc/solver/smooth_part.hpp"

namespace klncc {

// A view of a symmetric matrix.
template <class T>
struct Square {
  const T* values;
  Index stride, size;

  const T* row(Index i) const { return values + i * stride; }
};

// The Hessian of a list of coefficients, with both triangles stored. T is float or double.
template <class T>
class Gram {
 public:
  Index size() const { return length(members_); }
  Square<T> view() const { return {values_.data(), stride_, size()}; }
  const Indices& members() const { return members_; }

  Doubles copy() const;

  // Forgets the entries, for when the curvature has changed.
  void clear() { members_.clear(); }

  // Changes the list to `members`. Entries of a leading run of old members are kept; the others
  // are computed from `curvatures`.
  void cover(const Indices& members, SmoothPart& smooth, const BlockCurvatures& curvatures);

 private:
  Index keep_known(const Indices& members, Index coefficients);

  Indices members_;
  Buffer<T> values_;
  Buffer<Lane> sums_;
  Index stride_ = 0;
};

}  // namespace klncc
