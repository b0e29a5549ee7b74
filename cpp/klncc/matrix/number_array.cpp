#include "klncc/matrix/number_array.hpp"

#define KLNCC_KERNELS "klncc/matrix/number_array.inl"
#include "klncc/simd/each_target.hpp"

namespace klncc {

void read_strip(const NumberArray& array, const Index* rows, Span span, Index column,
                double* lanes) {
  KLNCC_DISPATCH(read_numbers)(array, rows, span, column, lanes);
}

}  // namespace klncc
