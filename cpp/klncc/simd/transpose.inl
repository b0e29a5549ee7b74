// Moves between rows of 16 lanes and the columns of a matrix.

// The even blocks of `a` and `b` in turn, or their odd ones.
template <int kBlock, bool kOdd, class Vector, std::size_t... kPlace>
KLNCC_INLINE Vector alternate(Vector a, Vector b, std::index_sequence<kPlace...>) {
  return Vector{(kPlace & kBlock ? b : a)[kOdd ? kPlace | kBlock : kPlace & ~kBlock]...};
}

// N rows of N numbers, each row in one register.
template <class T>
struct SquareTile {
  static constexpr int N = std::min<int>(kVectorBytes / sizeof(T), 8);
  using Row = Pack<T, N>;
  Row row[N];

  // Swaps the blocks off the diagonal of each 2 × 2 square, then of each 4 × 4, and so on. Only the
  // last round crosses the halves of an AVX2 register, which is slow.
  template <int kBlock = 1>
  KLNCC_INLINE void transpose() {
    constexpr auto kPlaces = std::make_index_sequence<N>();
    KLNCC_UNROLL for (int k = 0; k < N; ++k) {
      if (k & kBlock) continue;
      const auto a = row[k].part[0], b = row[k + kBlock].part[0];
      row[k].part[0] = alternate<kBlock, false>(a, b, kPlaces);
      row[k + kBlock].part[0] = alternate<kBlock, true>(a, b, kPlaces);
    }
    if constexpr (2 * kBlock < N) transpose<2 * kBlock>();
  }
};

// Turns `rows` rows of W lanes on their side: out[lane · stride + row], for the first `width`
// lanes.
template <int W = kLanes, class Stored, class T>
KLNCC_INLINE void turn(const Stored* lanes, Index rows, Index width, T* out, Index stride) {
  constexpr int N = SquareTile<T>::N;
  const Index whole = rows / N * N;
  for (Index c = 0; c < width; c += N) {
    for (Index i = 0; i < whole; i += N) {
      SquareTile<T> tile;
      KLNCC_UNROLL for (int k = 0; k < N; ++k) tile.row[k] =
          Pack<T, N>::load(lanes + (i + k) * W + c);
      tile.transpose();
      KLNCC_UNROLL for (int k = 0; k < N; ++k) {
        if (c + k < width) tile.row[k].store(out + (c + k) * stride + i);
      }
    }
  }
  for (Index i = whole; i < rows; ++i) {
    for (Index c = 0; c < width; ++c) out[c * stride + i] = static_cast<T>(lanes[i * W + c]);
  }
}

// Copies some `rows` of an array of lanes into up to 16 `columns` of a symmetric matrix, and into
// their mirror image. It may write over the 16 places from the first column in each of those rows.
template <class Stored, class T>
KLNCC_INLINE void store_symmetric(const Stored* lanes, Span rows, Span columns, T* matrix,
                                  Index stride) {
  for (Index i = rows.begin; i < rows.end; ++i)
    Pack<T, kLanes>::load(lanes + i * kLanes).store(matrix + i * stride + columns.begin);
  const Index above = std::min(rows.end, columns.begin) - rows.begin;
  turn(lanes + rows.begin * kLanes, above, columns.end - columns.begin,
       matrix + columns.begin * stride + rows.begin, stride);
  for (Index i = columns.begin; i < rows.end; ++i) {
    for (Index j = columns.begin; j < i; ++j) matrix[i * stride + j] = matrix[j * stride + i];
  }
}

// The reverse of turn(), for a multiple of 8 rows: lanes[row][lane] = columns[lane][row] ·
// scale[lane].
template <int W, class T>
KLNCC_INLINE void lay_side_by_side(const T* const* columns, const Lane& scale, Index rows,
                                   T* lanes) {
  constexpr int N = SquareTile<T>::N;
  for (int c = 0; c < W; c += N) {
    const auto multiple = Pack<T, N>::load(scale.value + c);
    for (Index i = 0; i < rows; i += N) {
      SquareTile<T> tile;
      KLNCC_UNROLL for (int k = 0; k < N; ++k) tile.row[k] = Pack<T, N>::load(columns[c + k] + i);
      tile.transpose();
      KLNCC_UNROLL for (int k = 0; k < N; ++k)(tile.row[k] * multiple)
          .store(lanes + (i + k) * W + c);
    }
  }
}

// Whether the next rows make a square tile, because they lie one after another.
KLNCC_INLINE bool fill_a_tile(const Index* rows, Index available) {
  constexpr int N = SquareTile<double>::N;
  if (available < N) return false;
  Index gaps = 0;
  KLNCC_UNROLL for (int k = 1; k < N; ++k) gaps |= rows[k] - rows[0] - k;
  return gaps == 0;
}

// Reads those rows of `width` columns, which lie `stride` bytes apart, into rows of W lanes. The
// last column fills any lanes that are left.
template <int W, class T>
KLNCC_INLINE void read_tiles(const char* first, Index width, Index stride, double* lanes) {
  constexpr int N = SquareTile<double>::N;
  KLNCC_UNROLL for (int c = 0; c < W; c += N) {
    SquareTile<double> tile;
    KLNCC_UNROLL for (int k = 0; k < N; ++k) {
      typename VectorOf<T, N>::Type values;
      __builtin_memcpy(&values, first + std::min<Index>(c + k, width - 1) * stride, sizeof(values));
      tile.row[k].part[0] = __builtin_convertvector(values, Pack<double, N>::Vector);
    }
    tile.transpose();
    KLNCC_UNROLL for (int k = 0; k < N; ++k) tile.row[k].store(lanes + k * W + c);
  }
}
