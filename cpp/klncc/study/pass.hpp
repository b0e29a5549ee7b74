// Every gradient and every product with the Hessian is X' f(X coef). Where f treats runs of rows
// independently, they go through all three steps one run at a time. The data are then read from
// memory once, lanes are kept for one run alone, and threads can take different runs.
#pragma once

#include "klncc/study/study.hpp"

namespace klncc {

// sums = X[:, outputs]' f(X[:, inputs] coef), in the leading `lanes`.
struct Product {
  Indices inputs, outputs;
  const Lane* coef;
  Lane* sums;
  int lanes;
  // The sums of all a pass's products form a square, and the caller takes its symmetric part.
  bool symmetrised = false;
  // If given, this screens the outputs after the first `exact`.
  const Matrix* screener = nullptr;
  Index exact = 0;

  int width() const { return width_for(lanes); }
  // Its lanes for `count` rows from the `first`.
  template <class T>
  RowsOf<T> rows(T* room, Index first, Index count) const {
    return {room, count, width(), first, lanes};
  }
};

// Applies f in place to one of the study's segments, given by number. Threads may call it at once.
template <class T>
using RowFunction = std::function<void(Index, RowsOf<T>, Runtime&)>;

// `matrix` is the study's, or its approximation.
template <class T>
void pass_over_rows(const Study& study, const Matrix& matrix, const std::vector<Product>& products,
                    const RowFunction<T>& function, Runtime& runtime);

// Whether a Gram matrix of so many columns is quicker to build as a square than as a triangle.
bool repays_whole_square(const Study& study, const Curvature& curvature, Index columns);

// A pass in which f is the study's curvature. With an approximation, the rows may be floats.
void pass_over_rows(const Study& study, const Matrix& matrix, const std::vector<Product>& products,
                    const Curvature& curvature, Runtime& runtime);

}  // namespace klncc
