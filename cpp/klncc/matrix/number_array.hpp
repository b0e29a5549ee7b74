// The caller's array, of any type of number. It is converted a few columns at a time, never whole.
#pragma once

#include "klncc/base/lanes.hpp"

namespace klncc {

enum class Number {
  kInt8,
  kUint8,
  kInt16,
  kUint16,
  kInt32,
  kUint32,
  kInt64,
  kUint64,
  kFloat,
  kDouble
};

// Strides are counted in bytes, and values need not be aligned.
struct NumberArray {
  const char* data;
  Number type;
  Index columns, row_stride, column_stride;
};

// Writes the 16 columns from `column` on, at a span of the rows that `rows` lists, as rows × 16
// lanes. Lanes past the last column are zero.
void read_strip(const NumberArray& array, const Index* rows, Span span, Index column,
                double* lanes);

// Writes one column's values in `rows`, which lists all of them in some order.
void read_column(const NumberArray& array, const Indices& rows, Index column, double* out);

}  // namespace klncc
