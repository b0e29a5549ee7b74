// Products of chosen columns with up to 16 vectors. BLAS would need the columns copied side by
// side, and at this width spends as long packing a matrix as multiplying it.
#pragma once

#include "klncc/base/lanes.hpp"
#include "klncc/base/runtime.hpp"

namespace klncc {

// Products work on a multiple of this many rows, so a stored column has as many zeros at its end.
constexpr Index kRowPadding = 16;

using Coarse = std::int16_t;

// The row of the study that each stored row stands for, ascending.
struct Positions {
  Index count;
  Indices listed;  // empty if each stands for the row of its own number

  Index operator[](Index stored) const { return listed.empty() ? stored : listed[stored]; }
};

// T is float or double or, for dense_correlate() alone, Coarse.
template <class T>
struct DenseColumns {
  const Positions& position;
  std::vector<const T*> columns;
  Indices places;  // of each column's entry in `coef` or `sums`
  Doubles steps;   // for integers, what 1 stands for in each column

  explicit DenseColumns(const Positions& rows) : position(rows) {}
  void reserve(Index count) { columns.reserve(count), places.reserve(count); }
  void add(const T* column, Index place) { columns.push_back(column), places.push_back(place); }
};

// Replaces `out`, with zeros in the rows that no stored row stands for, or with `add` adds to it.
template <class T, class R>
void dense_multiply(const DenseColumns<T>& x, const Lane* coef, RowsOf<R> out, bool add,
                    Runtime& runtime);

template <class T, class R>
void dense_correlate(const DenseColumns<T>& x, RowsOf<R> values, Lane* sums, Runtime& runtime);

}  // namespace klncc
