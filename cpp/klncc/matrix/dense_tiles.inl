// The register tiles of products with several lanes, of which the first L of W are wanted.
//
// A register that ran across the lanes of one row would be partly idle for 4, 8 or 12 of them, and
// with 16 would need a load for every multiplication. So a few rows are woven into one block, lane
// by lane, and a register holds all those rows for some of the lanes.

// The k-th register of a perfect shuffle, or of its inverse, from the two that hold its values.
template <bool kBack, int kParts, int k, class Vector, std::size_t... kPlace>
KLNCC_INLINE Vector shuffle_part(const Vector* part, std::index_sequence<kPlace...>) {
  constexpr int N = sizeof...(kPlace), kHalf = N * kParts / 2;
  constexpr auto from = [](int to) {
    return kBack ? to % kHalf * 2 + to / kHalf : to / 2 + to % 2 * kHalf;
  };
  constexpr int kFrom[] = {from(k * N + kPlace)...};
  const Vector a = part[kFrom[0] / N], b = part[kFrom[N - 1] / N];
  return Vector{(kFrom[kPlace] / N == kFrom[0] / N ? a : b)[kFrom[kPlace] % N]...};
}

// Interleaves the two halves of a pack, or with `kBack` puts its even places before its odd ones.
template <bool kBack, int k = 0, class T, int W>
KLNCC_INLINE Pack<T, W> perfect_shuffle(const Pack<T, W>& pack) {
  using Whole = Pack<T, W>;
  Whole result = pack;
  if constexpr (k + 1 < Whole::kParts) result = perfect_shuffle<kBack, k + 1>(pack);
  result.part[k] =
      shuffle_part<kBack, Whole::kParts, k>(pack.part, std::make_index_sequence<Whole::kStep>());
  return result;
}

// A register filled with copies of 8 bytes or, with AVX-512, of 16.
template <int kBytes, class T>
KLNCC_INLINE auto repeat(const T* memory) {
#ifdef __x86_64__
  // GCC would build this one in memory.
  if constexpr (kBytes == 16) {
    typename VectorOf<double, kBytes / 8>::Type unit;
    __builtin_memcpy(&unit, memory, kBytes);
    return _mm512_maskz_broadcast_f64x2(0xff, unit);
  } else
#endif
  {
    std::int64_t bits;
    __builtin_memcpy(&bits, memory, 8);
    return bits + typename VectorOf<std::int64_t, kVectorBytes / 8>::Type{};
  }
}

template <class T, int W, int L>
struct Woven {
  static constexpr int N = kVectorBytes / sizeof(T);
  // Enough rows for a block to fill whole registers, and for 16 lanes to fill at least two.
  static constexpr int kRows = L == kLanes && N < L ? 1 : L == kLanes ? 2 : std::max(N / 4, 1);
  using Block = Pack<T, L * kRows>;
  static constexpr int kColumns = kTileColumns<T, L * kRows>;

  // A column's values in a block's rows, repeated for each lane.
  KLNCC_INLINE static Block spread(const T* column) {
    if constexpr (kRows == 1) {
      return *column;
    } else {
      Block block;
      const auto repeated = (typename Block::Vector)repeat<kRows * sizeof(T)>(column);
      KLNCC_UNROLL for (int k = 0; k < Block::kParts; ++k) block.part[k] = repeated;
      return block;
    }
  }

  // Each lane's value, repeated for each row.
  KLNCC_INLINE static Block spread(const Lane& lanes) {
    Whole block;
    if constexpr (kRows == 1) {
      block = Whole::load(lanes.value);
    } else {
      T values[W * kRows];
      KLNCC_UNROLL for (int r = 0; r < kRows; ++r) Pack<T, W>::load(lanes.value)
          .store(values + r * W);
      block = shuffled<false>(Whole::load(values));
    }
    Block wanted;
    KLNCC_UNROLL for (int k = 0; k < Block::kParts; ++k) wanted.part[k] = block.part[k];
    return wanted;
  }

  // Each lane's total over a block's rows.
  KLNCC_INLINE static Pack<double, W> totals(const Block& sums) {
    Whole block = T{0};
    KLNCC_UNROLL for (int k = 0; k < Block::kParts; ++k) block.part[k] = sums.part[k];
    T values[W * kRows];
    shuffled<true>(block).store(values);
    auto total = Pack<T, W>::load(values);
    KLNCC_UNROLL for (int r = 1; r < kRows; ++r) total += Pack<T, W>::load(values + r * W);
    return total.template as<double>();
  }

  // Weaves rows of lanes into blocks, or with `kBack` undoes that. It may work in place.
  template <bool kBack>
  KLNCC_INLINE static const T* weave(const T* lanes, Index rows, T* out) {
    if (kRows == 1) return lanes;
    for (Index i = 0; i < rows; i += kRows)
      shuffled<kBack>(Whole::load(lanes + i * W)).store(out + i * W);
    return out;
  }

 private:
  using Whole = Pack<T, W * kRows>;

  // Each perfect shuffle interleaves the two halves, which doubles the rows that lie together.
  template <bool kBack>
  KLNCC_INLINE static Whole shuffled(Whole block) {
    if constexpr (kRows > 1) {
      KLNCC_UNROLL for (int rows = 1; rows < kRows; rows *= 2) block =
          perfect_shuffle<kBack>(block);
    }
    return block;
  }
};

// sums += Σ_c columns[c] · coef[c], for `rows` woven rows.
template <int W, int L, class T>
KLNCC_INLINE void add_woven_tile(const T* const* columns, const Lane* const* coef, Index rows,
                                 T* sums) {
  using Weave = Woven<T, W, L>;
  using Block = typename Weave::Block;
  // Several blocks at once give enough independent chains to keep both multipliers busy.
  constexpr int C = Weave::kColumns, G = Weave::kRows, B = Block::kParts > 2 ? 1 : 2;
  const T* column[C];
  Block multiple[C], sum[B];
  KLNCC_UNROLL for (int c = 0; c < C; ++c) column[c] = columns[c],
                                           multiple[c] = Weave::spread(*coef[c]);
  for (Index i = 0; i < rows; i += B * G) {
    KLNCC_UNROLL for (int b = 0; b < B; ++b) sum[b] = Block::load(sums + (i + b * G) * W);
    KLNCC_UNROLL for (int c = 0; c < C; ++c) {
      KLNCC_UNROLL for (int b = 0; b < B; ++b) sum[b] +=
          multiple[c] * Weave::spread(column[c] + i + b * G);
    }
    KLNCC_UNROLL for (int b = 0; b < B; ++b) sum[b].store(sums + (i + b * G) * W);
  }
}

// sums[c] += Σ_i columns[c][i] · values[i], for a run of woven rows. Meanwhile any `next` columns
// are brought from memory. Inlined, GCC would keep the sums in memory.
template <int W, int L, class T, class Next>
[[gnu::noinline]] void dot_woven_tile(const T* const* columns, const Next* const* next,
                                      const T* values, Span run,
                                      typename Woven<T, W, L>::Block* sums) {
  using Weave = Woven<T, W, L>;
  using Block = typename Weave::Block;
  constexpr int C = Weave::kColumns;
  Block tile[C];
  const T* column[C];
  KLNCC_UNROLL for (int c = 0; c < C; ++c) tile[c] = T{0}, column[c] = columns[c];
  const Index stretch = next ? kRowPadding : run.end - run.begin;
  Index i = run.begin;
  do {
    KLNCC_UNROLL for (int c = 0; c < C; ++c) {
      if (next) __builtin_prefetch(next[c] + i, 0, 2);
    }
    const Index end = i + stretch;
    do {
      const Block value = Block::load(values + i * W);
      KLNCC_UNROLL for (int c = 0; c < C; ++c) tile[c] += value * Weave::spread(column[c] + i);
    } while ((i += Weave::kRows) < end);
  } while (i < run.end);
  KLNCC_UNROLL for (int c = 0; c < C; ++c) sums[c] += tile[c];
}
