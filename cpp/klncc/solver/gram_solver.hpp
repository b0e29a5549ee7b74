#pragma once

#include "klncc/solver/direct_solve.hpp"
#include "klncc/solver/elimination.hpp"

namespace klncc {

// Solves Newton subproblems on a Gram matrix: by descent, by Cholesky's method, or by both after an
// elimination. It keeps their factors for as long as the matrix stays the same.
template <class T>
class GramSolver {
 public:
  explicit GramSolver(Runtime& runtime)
      : runtime_(runtime), whole_(runtime.lapack()), remainder_(runtime.lapack()) {}

  // Call this when the Gram matrix has changed.
  void forget() { whole_.forget(), elimination_.forget(); }

  // Improves `x`, which starts at θ.
  void minimise(Square<T> gram, Subproblem subproblem, Lanes& x);

  double independence(Square<T> gram, const Magnitudes& sizes) {
    return whole_.independence(gram, sizes);
  }

 private:
  bool prepare_elimination(Square<float> gram, const Subproblem& subproblem);

  Runtime& runtime_;
  DirectSolver<T> whole_, remainder_;
  Elimination elimination_;
  Index sweeps_ = 0;  // that descent last took on a whole matrix
};

}  // namespace klncc
