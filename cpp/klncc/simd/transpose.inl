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

  // Row k is read from column(k), and the tile is then turned on its side.
  template <class Stored, class Column>
  KLNCC_INLINE void read_turned(Column column) {
    KLNCC_UNROLL for (int k = 0; k < N; ++k) {
      typename VectorOf<Stored, N>::Type values;
      __builtin_memcpy(&values, column(k), sizeof(values));
      row[k].part[0] = __builtin_convertvector(values, typename Row::Vector);
    }
    transpose();
  }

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
      tile.template read_turned<Stored>([=](int k) { return lanes + (i + k) * W + c; });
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
  constexpr int N = SquareTile<T>::N, kAhead = 512 / sizeof(T);
  for (Index i = 0; i < rows; i += N) {
    KLNCC_UNROLL for (int c = 0; c < W; c += N) {
      SquareTile<T> tile;
      // The processor does not follow so many columns at once.
      tile.template read_turned<T>([=](int k) {
        __builtin_prefetch(columns[c + k] + i + kAhead);
        return columns[c + k] + i;
      });
      const auto multiple = Pack<T, N>::load(scale.value + c);
      KLNCC_UNROLL for (int k = 0; k < N; ++k)(tile.row[k] * multiple)
          .store(lanes + (i + k) * W + c);
    }
  }
}

template <class T>
KLNCC_INLINE double number_at(const char* place) {
  T value;
  __builtin_memcpy(&value, place, sizeof(T));
  return static_cast<double>(value);
}

template <int N>
KLNCC_INLINE bool are_consecutive(const Index* rows) {
  Index gaps = 0;
  KLNCC_UNROLL for (int k = 1; k < N; ++k) gaps |= rows[k] - rows[0] - k;
  return gaps == 0;
}

// Reads `count` listed rows of `width` columns of T into rows of W lanes, a square tile at a time
// where the rows are neighbours. Strides are in bytes. The last column fills any spare lanes.
template <int W, class T>
KLNCC_INLINE void read_by_tiles(const char* first, Index down, Index across, Index width,
                                const Index* rows, Index count, double* lanes) {
  constexpr int N = SquareTile<double>::N;
  for (Index i = 0; i < count;) {
    const auto place = [=, row = first + rows[i] * down](int lane) {
      return row + std::min<Index>(lane, width - 1) * across;
    };
    if (down != sizeof(T) || i + N > count || !are_consecutive<N>(rows + i)) {
      KLNCC_UNROLL for (int c = 0; c < W; ++c) lanes[i * W + c] = number_at<T>(place(c));
      ++i;
      continue;
    }
    KLNCC_UNROLL for (int c = 0; c < W; c += N) {
      SquareTile<double> tile;
      tile.read_turned<T>([=](int k) { return place(c + k); });
      KLNCC_UNROLL for (int k = 0; k < N; ++k) tile.row[k].store(lanes + (i + k) * W + c);
    }
    i += N;
  }
}
