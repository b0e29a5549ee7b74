#include "klncc/matrix/number_array.hpp"

#include <array>
#include <cstring>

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

// Meanwhile it asks for the next column, in the order in which that lies.
template <class T>
void gather(const NumberArray& array, const Indices& rows, Index column, double* __restrict out) {
  constexpr Index kLine = 8;
  const Index down = array.row_stride, count = length(rows), *row = rows.data();
  const char* first = array.data + column * array.column_stride;
  const char* next = column + 1 < array.columns ? first + array.column_stride : first;
  const auto read = [=](Index i) {
    T value;
    std::memcpy(&value, first + row[i] * down, sizeof(T));
    out[i] = static_cast<double>(value);
  };
  Index i = 0;
  for (; i + kLine <= count; i += kLine) {
    __builtin_prefetch(next + i * down, 0, 1);
    for (Index k = 0; k < kLine; ++k) read(i + k);
  }
  for (; i < count; ++i) read(i);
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
  with_type(array.type, [](auto zero) { return &gather<decltype(zero)>; })(array, rows, column,
                                                                           out);
}

}  // namespace klncc
