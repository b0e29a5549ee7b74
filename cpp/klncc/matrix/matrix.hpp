#pragma once

#include "klncc/base/lanes.hpp"
#include "klncc/base/runtime.hpp"
#include "klncc/matrix/number_array.hpp"

namespace klncc {

constexpr Index kLargestSmallGroup = 32;

// The rows of a study, rearranged so that each group (a matched set or a stratum) is contiguous.
struct RowOrder {
  Indices source;       // source[i] is the caller's row at position i
  Indices group_start;  // one more entry than there are groups
  // If each group that carries information is a small set with one case, the positions of those
  // cases. Otherwise it is empty.
  Indices cases = {};

  Index rows() const { return length(source); }
  Index groups() const { return length(group_start) - 1; }
  // The inverse of `source`.
  Indices positions() const {
    Indices position(rows());
    for (Index i = 0; i < rows(); ++i) position[source[i]] = i;
    return position;
  }
};

struct ColumnSummary {
  double variance = 0;  // weighted population variance, over all rows
  double largest_value =
      0;               // largest absolute value in the products; zero if constant in every group
  double squares = 0;  // sum of squares of the values in the products
  Index entries = 0;   // values that a product touches
};

// Weighted moments are taken about this row, since a light one may lie far from all that count.
inline Index heaviest_row(const Doubles& weights) {
  return std::max_element(weights.begin(), weights.end()) - weights.begin();
}

// Some columns of a matrix, ready for products. Threads may share them.
class Columns {
 public:
  virtual ~Columns() = default;

  // out = X · coef, where coef has an entry for each column.
  virtual void multiply(const Lane* coef, RowValues out, Runtime& runtime) const = 0;
  virtual void multiply(const Lane* coef, RowFloats out, Runtime& runtime) const = 0;
  // sums += X' · values, for values that sum to zero in each group.
  virtual void correlate(RowValues values, Lane* sums, Runtime& runtime) const = 0;
  virtual void correlate(RowFloats values, Lane* sums, Runtime& runtime) const = 0;

  // The values that a product with all the rows touches.
  virtual double entries() const = 0;
};

// Serves both kinds of rows from the templates multiply_into() and correlate_with() of `Own`.
template <class Own>
class ColumnsOf : public Columns {
 public:
  void multiply(const Lane* coef, RowValues out, Runtime& runtime) const final {
    own().multiply_into(coef, out, runtime);
  }
  void multiply(const Lane* coef, RowFloats out, Runtime& runtime) const final {
    own().multiply_into(coef, out, runtime);
  }
  void correlate(RowValues values, Lane* sums, Runtime& runtime) const final {
    own().correlate_with(values, sums, runtime);
  }
  void correlate(RowFloats values, Lane* sums, Runtime& runtime) const final {
    own().correlate_with(values, sums, runtime);
  }

 private:
  const Own& own() const { return static_cast<const Own&>(*this); }
};

constexpr Index kRowsAhead = 16;  // entries, by which a sparse product reads ahead in `row`

// The stored entries of a sparse column. A row is given by its position in RowOrder. They are sure
// to ascend only in a column with enough entries to fill a group. At least kRowsAhead more follow.
struct NonZeros {
  const std::uint32_t* row;
  const double* value;
  Index count;
  double common = 0;  // Unless this is 0, it is every entry's value, and `value` is not read.

  double operator[](Index k) const { return common == 0 ? value[k] : common; }
};

// Half a step of a 16-bit integer, and the roundings in a sum of floats, which goes in short runs.
constexpr double kCoarseError = 4e-5;

// A design matrix, with rows in a RowOrder. No likelihood changes when a constant is added to the
// rows of one group, so the products are free to leave such constants out.
class Matrix {
 public:
  virtual ~Matrix() = default;

  // The result refers to the matrix and to the list.
  virtual std::unique_ptr<Columns> select(const Indices& columns, Runtime& runtime) const = 0;

  // Whether products can take a run of whole groups, and not only all the rows.
  virtual bool divisible() const = 0;

  // The difference from its case of each of the `count` controls in the sets whose cases the
  // RowOrder lists. It refers to this matrix, and serves only for products. Null if it would have
  // to be copied.
  virtual std::shared_ptr<const Matrix> controls(Index /*count*/) const { return nullptr; }

  // A faster, single-precision stand-in for use by one thread, or null if there is none.
  virtual std::unique_ptr<Matrix> approximation() const { return nullptr; }

  // The approximation of a wide matrix can screen columns: it takes the first `exact` of them as
  // they are, and the others coarsely, for correlate() alone. A coarse sum is wrong by no more than
  // kCoarseError × the column's largest stored value × Σ|values|.
  virtual bool screens() const { return false; }
  virtual double largest_stored(Index column) const { return summaries()[column].largest_value; }
  virtual std::unique_ptr<Columns> screen(const Indices& columns, Index /*exact*/,
                                          Runtime& runtime) const {
    return select(columns, runtime);
  }

  // Whether the products do leave out each group's constant, or most of it.
  virtual bool centred() const { return true; }

  // Only a sparse matrix has non-zeros to give.
  virtual bool sparse() const { return false; }
  virtual NonZeros non_zeros(Index /*column*/) const { return {}; }
  // Writes their values as the caller gave them, constants included.
  virtual void read_non_zeros(Index /*column*/, double* /*out*/) const {}

  // Some rows, given by their positions here, as the input of a matrix. Null if it cannot copy
  // them.
  virtual std::shared_ptr<Matrix> copy_rows(const Indices& /*positions*/, const RowOrder&,
                                            const Doubles& /*weights*/, Runtime&) const {
    return nullptr;
  }

  // Writes a column as the caller gave it, constants included, in RowOrder.
  virtual void read_column(Index column, double* out) const = 0;

  virtual const std::vector<ColumnSummary>& summaries() const = 0;
  Index columns() const { return length(summaries()); }
};

// The caller's array, with strides counted in elements.
template <class T>
struct DenseInput {
  const T* data;
  Index columns, row_stride, column_stride;
};

// Compressed columns, without duplicate entries.
struct SparseInput {
  Index columns;
  const Index* column_start;
  const std::int32_t* row;
  const double* value;
  bool may_be_centred = true;  // false for rows that no likelihood compares, as a prior's
};

// The rows of another matrix that `rows` lists, as that one's caller numbered them.
struct RowsInput {
  std::shared_ptr<const Matrix> matrix;
  const RowOrder& order;
  const Index* rows;
  bool shared;  // Otherwise a dense matrix's rows are copied.
};

// These copy their input, unless it says otherwise. `weights` are in RowOrder, and empty
// for equal weights.
template <class T>
std::shared_ptr<Matrix> make_matrix(const DenseInput<T>& input, const RowOrder& order,
                                    const Doubles& weights, Runtime& runtime);
std::shared_ptr<Matrix> make_matrix(const SparseInput& input, const RowOrder& order,
                                    const Doubles& weights, Runtime& runtime);
std::shared_ptr<Matrix> make_matrix(const NumberArray& input, const RowOrder& order,
                                    const Doubles& weights, Runtime& runtime);
std::shared_ptr<Matrix> make_matrix(const RowsInput& input, const RowOrder& order,
                                    const Doubles& weights, Runtime& runtime);

}  // namespace klncc
