#include "klncc/matrix/dense_products.hpp"

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace klncc {
namespace {

template <class T>
using Arithmetic = std::conditional_t<std::is_same_v<T, Coarse>, float, T>;

// One long sum of floats would leave as much noise in a gradient as the tolerance allows, so
// they go in runs. With many rows, the noise of whole chunks averages out.
constexpr Index kRunOfFloats = 256, kManyRows = 8000;

// A run of stored rows.
struct Chunk {
  Index first, rows;
};

}  // namespace
}  // namespace klncc

#define KLNCC_KERNELS "klncc/matrix/dense_products.inl"
#include "klncc/simd/each_target.hpp"

namespace klncc {
namespace {

// A chunk's lanes stay in the second-level cache while the columns stream past them.
Index chunk_rows(int width) { return width == 1 ? 4096 : 1024; }

// How many stored rows stand for rows before this one. Positions rise by one or more, so the
// answer is no further from a guess than the guess's position is from the row.
Index stored_before(const Positions& position, Index row) {
  const auto& [count, listed] = position;
  if (listed.empty() || row > listed.back()) return std::min(row, count);
  const Index guess = static_cast<double>(row) / (listed.back() + 1) * count,
              reach = std::abs(listed[guess] - row);
  return std::lower_bound(listed.begin() + std::max<Index>(guess - reach, 0),
                          listed.begin() + std::min(guess + reach, count), row) -
         listed.begin();
}

template <class R>
Chunk stored_rows(const Positions& position, RowsOf<R> values) {
  const Index first = stored_before(position, values.first);
  return {first, stored_before(position, values.first + values.rows) - first};
}

// A product with one vector is bound by memory, and takes about half as long as one with 16.
double work_of(Index rows, Index columns, int width) {
  return static_cast<double>(rows) * columns * std::max(width, 8);
}

}  // namespace

template <class T, class R>
void dense_multiply(const DenseColumns<T>& x, const Lane* coef, RowsOf<R> out, bool add,
                    Runtime& runtime) {
  const Chunk all = stored_rows(x.position, out);
  const Index chunk = chunk_rows(out.width);
  const Index covered = all.rows == 0 ? 0 : x.position[all.first + all.rows - 1] + 1 - out.first;
  out.slice(covered, out.rows - covered).clear();
  const auto kernel = with_width(
      out.width, [](auto width) { return KLNCC_DISPATCH(multiply_chunk<T, width.value, R>); });
  const auto task = [&](Index begin, Index end, Runtime& own) {
    const Scratch<T> sums(own, chunk * out.width);
    const Index last = std::min(end * kRowPadding, all.rows);
    for (Index row = begin * kRowPadding; row < last; row += chunk)
      kernel(x, {all.first + row, std::min(chunk, last - row)}, coef, sums.data(), out, add);
  };
  runtime.share_out(round_up(all.rows, kRowPadding) / kRowPadding,
                    work_of(all.rows, length(x.columns) + 8, out.width), task);
}

template <class T, class R>
void dense_correlate(const DenseColumns<T>& x, RowsOf<R> values, Lane* sums, Runtime& runtime) {
  const Chunk all = stored_rows(x.position, values);
  const Index chunk = chunk_rows(values.width), columns = length(x.columns);
  if (columns == 0) return;
  const auto kernel = with_width(
      values.width, [](auto width) { return KLNCC_DISPATCH(correlate_chunk<T, width.value, R>); });
  // A tall matrix is cut into bands of rows, and any other into columns. The cut depends on the
  // shape alone, so the order of the sums doesn't depend on the threads.
  const Index chunks = round_up(all.rows, chunk) / chunk, places = x.places.back() + 1,
              bands = chunks >= kMostThreads && all.rows > 16 * columns ? kMostThreads : 1;
  Lanes partial((bands - 1) * places);
  const auto task = [&](Index begin, Index end, Runtime& own) {
    const Scratch<Arithmetic<T>> packed(own, chunk * values.width);
    for (Index band = begin / columns; band * columns < end; ++band) {
      const Index left = std::max<Index>(begin - band * columns, 0),
                  right = std::min(end - band * columns, columns);
      for (Index k = chunks * band / bands; k < chunks * (band + 1) / bands; ++k) {
        kernel(x, {all.first + k * chunk, std::min(chunk, all.rows - k * chunk)}, {left, right},
               values, packed.data(), band == 0 ? sums : &partial[(band - 1) * places]);
      }
    }
  };
  runtime.share_out(bands * columns, work_of(all.rows, columns, values.width), task);
  for (Index k = 0; k < length(partial); ++k) sums[k % places] += partial[k];
}

#define KLNCC_PRODUCTS(T, R)                                                                    \
  template void dense_multiply(const DenseColumns<T>&, const Lane*, RowsOf<R>, bool, Runtime&); \
  template void dense_correlate(const DenseColumns<T>&, RowsOf<R>, Lane*, Runtime&)
KLNCC_PRODUCTS(float, float);
KLNCC_PRODUCTS(float, double);
KLNCC_PRODUCTS(double, float);
KLNCC_PRODUCTS(double, double);
template void dense_correlate(const DenseColumns<Coarse>&, RowFloats, Lane*, Runtime&);
template void dense_correlate(const DenseColumns<Coarse>&, RowValues, Lane*, Runtime&);

}  // namespace klncc
