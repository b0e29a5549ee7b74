// Pack<T, W>: W numbers held in as few vector registers as the instruction set allows.

template <class T, int N>
struct VectorOf {
  typedef T Type __attribute__((vector_size(N * sizeof(T))));
};
template <class T>
struct VectorOf<T, 1> {
  using Type = T;
};

template <class T, int W>
struct Pack {
  static constexpr int kStep = std::min<int>(W, kVectorBytes / sizeof(T));
  static constexpr int kParts = W / kStep;
  using Vector = typename VectorOf<T, kStep>::Type;
  Vector part[kParts];

  Pack() = default;
  KLNCC_INLINE Pack(T everywhere) {
    KLNCC_UNROLL for (int i = 0; i < kParts; ++i) part[i] = everywhere - Vector{};
  }

  // Loads and stores convert between float and double.
  template <class Stored>
  KLNCC_INLINE static Pack load(const Stored* memory) {
    Pack pack;
    KLNCC_UNROLL for (int i = 0; i < kParts; ++i) {
      if constexpr (kStep == 1) {
        pack.part[i] = static_cast<T>(memory[i]);
      } else {
        typename VectorOf<Stored, kStep>::Type stored;
        __builtin_memcpy(&stored, memory + i * kStep, sizeof(stored));
        pack.part[i] = __builtin_convertvector(stored, Vector);
      }
    }
    return pack;
  }
  template <class Stored>
  KLNCC_INLINE void store(Stored* memory) const {
    KLNCC_UNROLL for (int i = 0; i < kParts; ++i) {
      if constexpr (kStep == 1) {
        memory[i] = static_cast<Stored>(part[i]);
      } else {
        using Target = typename VectorOf<Stored, kStep>::Type;
        const Target stored = __builtin_convertvector(part[i], Target);
        __builtin_memcpy(memory + i * kStep, &stored, sizeof(stored));
      }
    }
  }

  template <class Other>
  KLNCC_INLINE Pack<Other, W> as() const {
    if constexpr (std::is_same_v<T, Other>) return *this;
    T values[W];
    store(values);
    return Pack<Other, W>::load(values);
  }
  KLNCC_INLINE Lane to_lane() const {
    Lane lane;
    store(lane.value);
    return lane;
  }
  KLNCC_INLINE double sum() const {
    double values[W], total = 0;
    store(values);
    for (double value : values) total += value;
    return total;
  }
  KLNCC_INLINE double largest() const {
    double values[W];
    store(values);
    return *std::max_element(values, values + W);
  }

  KLNCC_INLINE bool any_nonzero() const {
    T values[W];
    store(values);
    int count = 0;
    KLNCC_PRAGMA(GCC unroll 1) for (int k = 0; k < W; ++k) count += values[k] != 0;
    return count > 0;
  }

  using Self = Pack;
};

#define KLNCC_PACK_OPERATION(name, expression)                                                   \
  template <class T, int W>                                                                      \
  KLNCC_INLINE Pack<T, W> name(const Pack<T, W>& left, const typename Pack<T, W>::Self& right) { \
    Pack<T, W> result;                                                                           \
    KLNCC_UNROLL for (int i = 0; i < Pack<T, W>::kParts; ++i) {                                  \
      const auto a = left.part[i], b = right.part[i];                                            \
      result.part[i] = expression;                                                               \
    }                                                                                            \
    return result;                                                                               \
  }
// clang-format off
KLNCC_PACK_OPERATION(operator+, a + b)
KLNCC_PACK_OPERATION(operator-, a - b)
KLNCC_PACK_OPERATION(operator*, a * b)
KLNCC_PACK_OPERATION(operator/, a / b)
KLNCC_PACK_OPERATION(max, a > b ? a : b)
KLNCC_PACK_OPERATION(min, a < b ? a : b)
// clang-format on
#undef KLNCC_PACK_OPERATION

template <class T, int W>
KLNCC_INLINE void operator+=(Pack<T, W>& left, const typename Pack<T, W>::Self& right) {
  left = left + right;
}
template <class T, int W>
KLNCC_INLINE Pack<T, W> abs(const Pack<T, W>& pack) {
  using Whole = std::conditional_t<sizeof(T) == 8, std::int64_t, std::int32_t>;
  Pack<T, W> result;
  KLNCC_UNROLL for (int i = 0; i < Pack<T, W>::kParts; ++i) {
    typename VectorOf<Whole, Pack<T, W>::kStep>::Type bits;
    __builtin_memcpy(&bits, &pack.part[i], sizeof(bits));
    bits &= std::numeric_limits<Whole>::max();
    __builtin_memcpy(&result.part[i], &bits, sizeof(bits));
  }
  return result;
}

// The largest and smallest of one or more rows of lanes, which lie `stride` apart.
template <int W, class T = double>
struct Extremes {
  Pack<T, W> top, bottom;

  KLNCC_INLINE Extremes(const T* values, Index rows, Index stride = W) {
    top = bottom = Pack<T, W>::load(values);
    Index i = 1;
    if constexpr (W == 1) {
      // One lane alone would wait for each comparison, so a long run is folded into many.
      if (stride == 1 && rows >= 4 * kLanes) {
        const Extremes<kLanes, T> folded(values, rows / kLanes);
        top = folded.top.largest(), bottom = -(folded.bottom * -1).largest();
        i = rows / kLanes * kLanes;
      }
    }
    for (; i < rows; ++i) {
      const auto row = Pack<T, W>::load(values + i * stride);
      top = max(top, row), bottom = min(bottom, row);
    }
  }
};

// Σ_i weights[i] · values[i], over rows of lanes.
template <int W, class T>
KLNCC_INLINE Pack<double, W> weighted_sum(const T* values, const double* weights, Index rows) {
  Pack<double, W> sum = 0;
  Index i = 0;
  if constexpr (W == 1) {
    using Folded = Pack<double, kLanes>;
    Folded folded = 0;
    for (; i + kLanes <= rows; i += kLanes)
      folded += Folded::load(values + i) * Folded::load(weights + i);
    sum = folded.sum();
  }
  for (; i < rows; ++i) sum += Pack<double, W>::load(values + i * W) * weights[i];
  return sum;
}

// sums[c] += Σ_i columns[c][i] · values[i], for C columns and the rows i in [begin, end). This
// register tile is the inner loop of both X'r and coordinate descent. Inlined, GCC would keep its
// sums in memory. Any `meanwhile` is called at every row.
template <int C, class T, int W, class... Meanwhile>
[[gnu::noinline]] void dot_tile(const T* const* columns, const T* values, Index begin, Index end,
                                Pack<T, W>* sums, Meanwhile... meanwhile) {
  if (begin >= end) return;
  Pack<T, W> tile[C];
  const T* column[C];
  KLNCC_UNROLL for (int c = 0; c < C; ++c) tile[c] = T{0}, column[c] = columns[c];
  for (Index i = begin; i < end; ++i) {
    (meanwhile(), ...);
    const auto value = Pack<T, W>::load(values + i * W);
    KLNCC_UNROLL for (int c = 0; c < C; ++c) tile[c] += value * column[c][i];
  }
  KLNCC_UNROLL for (int c = 0; c < C; ++c) sums[c] += tile[c];
}

// The number of columns whose sums fit in three quarters of the registers, up to eight.
template <class T, int W>
constexpr int kTileColumns = std::clamp(kRegisters * 3 / 4 / Pack<T, W>::kParts, 1, 8);

// For each j in `rows`, sums matrix[j][k] · values[k] over the k of each span, in 16 lanes. The sum
// is stored in out[j], or with `kSubtract` taken from it.
template <bool kSubtract, class T, class... Spans>
KLNCC_INLINE void multiply_rows(const T* matrix, Index stride, Span rows, const T* values, T* out,
                                Spans... spans) {
  using Row = Pack<T, kLanes>;
  constexpr int C = kTileColumns<T, kLanes>;
  for (Index j = rows.begin; j < rows.end; j += C) {
    const T* tile[C];
    Row sums[C];
    KLNCC_UNROLL for (int c = 0; c < C; ++c) {
      tile[c] = matrix + std::min(j + c, rows.end - 1) * stride;
      sums[c] = T{0};
    }
    (dot_tile<C>(tile, values, spans.begin, spans.end, sums), ...);
    KLNCC_UNROLL for (int c = 0; c < C; ++c) {
      if (j + c >= rows.end) continue;
      T* result = out + (j + c) * kLanes;
      if constexpr (kSubtract) sums[c] = Row::load(result) - sums[c];
      sums[c].store(result);
    }
  }
}
