#include "klncc/matrix/number_array.hpp"

#include <array>

namespace klncc {
namespace {

// Calls `function` with a zero of that type.
template <class Function>
auto with_type(Number type, Function function) {
  // In the order of Number.
  const std::array each{function(std::int8_t{}),  function(std::uint8_t{}),
                        function(std::int16_t{}), function(std::uint16_t{}),
                        function(std::int32_t{}), function(std::uint32_t{}),
                        function(std::int64_t{}), function(std::uint64_t{}),
                        function(float{}),        function(double{})};
  return each[static_cast<int>(type)];
}

}  // namespace
}  // namespace klncc

#define KLNCC_KERNELS "klncc/matrix/number_array.inl"
#include "klncc/simd/each_target.hpp"

namespace klncc {

void read_strip(const NumberArray& array, const Index* rows, Span span, Index column,
                double* lanes) {
  KLNCC_DISPATCH(read_numbers)(array, rows, span, column, lanes);
}

void read_column(const NumberArray& array, const Indices& rows, Index column, double* out) {
  with_type(array.type, [](auto zero) { return KLNCC_DISPATCH(gather<decltype(zero)>); })(
      array, rows, column, out);
}

}  // namespace klncc
