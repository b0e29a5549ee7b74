#pragma once

#include "klncc/base/runtime.hpp"

namespace klncc {

// Inverts a symmetric matrix whose columns may be in any units. Rounding may have left it
// indefinite, which Cholesky's method would refuse. A singular one gives NaN throughout.
void invert_symmetric(const double* matrix, Index size, double* inverse, const Lapack& lapack);

}  // namespace klncc
