// A dense matrix is stored by column, as an anchor for each group and the rows' differences from
// it. Products use the differences alone. That makes a matched-on column exactly zero, and keeps a
// large shared constant from costing digits. A small group's anchor is its case or its first row,
// which then needs no difference: for pairs that halves the work. A large group's is near its mean.
#pragma once

#include "klncc/matrix/dense_products.hpp"
#include "klncc/matrix/matrix.hpp"

namespace klncc {

// Where the rows of the caller's array go.
struct Layout {
  Indices group_start;
  Positions position;  // in RowOrder, of each stored difference
  Index stride;        // between stored columns

  explicit Layout(const RowOrder& order);
  Index groups() const { return length(group_start) - 1; }
};

// The anchors of each strip of 16 columns lie together, by group. They are in `short_anchors` if
// they are all rows of an input that floats can hold.
struct Stored {
  double* anchors;
  float* short_anchors;
  double* differences;
  Coarse* coarse;  // the differences again, for screening, or null
  Index stride;

  double anchor(Index place) const { return anchors ? anchors[place] : short_anchors[place]; }
};

// Some rows of a stored matrix, as the input of another.
struct StoredRows {
  struct Place {
    Index anchor, difference;
  };
  Stored from;
  Index groups, columns;
  std::vector<Place> places;                // by row
  Index row_stride = 0, column_stride = 1;  // as for any input that lies by column
};

// Sums of its squares must stay well inside the range of a float.
inline bool suits_floats(const ColumnSummary& column) {
  const double largest = column.largest_value;
  return std::isfinite(column.squares) && (largest == 0 || (largest > 1e-10 && largest < 1e10));
}

// What one unit of a column's coarse values stands for.
inline double coarse_step(const ColumnSummary& column) {
  return column.largest_value * (1.0 / std::numeric_limits<Coarse>::max());
}

// Fills `to` from a DenseInput, a NumberArray or StoredRows.
template <class Input>
std::vector<ColumnSummary> copy_columns(const Input& input, const RowOrder& order,
                                        const Doubles& weights, const Layout& layout,
                                        const Stored& to, Runtime& runtime);

}  // namespace klncc
