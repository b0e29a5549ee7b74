using Row = Pack<float, kLanes>;

// y_j −= Σ_k matrix_jk y_k, for j in [first, last) and k in [begin, end).
KLNCC_INLINE void subtract_products(const Factors& matrix, Index first, Index last, Index begin,
                                    Index end, float* y) {
  multiply_rows<true>(matrix.values, matrix.stride, {first, last}, y, y, Span{begin, end});
}

// Solves the triangle of 16 rows that starts at `first`, downwards or upwards.
template <bool kDownwards>
KLNCC_INLINE void solve_triangle(const Factors& matrix, Index first, float* y) {
  Row solved[kLanes];
  KLNCC_UNROLL for (int step = 0; step < kLanes; ++step) {
    const Index j = first + (kDownwards ? step : kLanes - 1 - step);
    Row value = Row::load(y + j * kLanes);
    KLNCC_UNROLL for (int k = 0; k < step; ++k) value =
        value - solved[k] * matrix.row(j)[first + (kDownwards ? k : kLanes - 1 - k)];
    solved[step] = value * matrix.row(j)[j];
    solved[step].store(y + j * kLanes);
  }
}

// y ← L⁻¹ y, on the first `count` rows.
void solve_lower(const Factors& matrix, Index count, float* y) {
  for (Index first = 0; first < count; first += kLanes) {
    subtract_products(matrix, first, first + kLanes, 0, first, y);
    solve_triangle<true>(matrix, first, y);
  }
}

void eliminate(const Factors& matrix, float* y) {
  solve_lower(matrix, matrix.eliminated, y);
  subtract_products(matrix, matrix.eliminated, matrix.size, 0, matrix.eliminated, y);
}

void substitute_back(const Factors& matrix, float* y) {
  for (Index first = matrix.eliminated - kLanes; first >= 0; first -= kLanes) {
    subtract_products(matrix, first, first + kLanes, first + kLanes, matrix.size, y);
    solve_triangle<false>(matrix, first, y);
  }
}

// Cholesky's method on the 16 × 16 block in `y`. A pivot below `least` is raised to it.
KLNCC_INLINE void factor_triangle(const Factors& matrix, Index first, const Lane& least, float* y) {
  for (int j = 0; j < kLanes; ++j) {
    const float inverse = 1 / std::sqrt(std::max<float>(y[j * kLanes + j], least[j]));
    const Row scaled = Row::load(y + j * kLanes) * inverse;
    scaled.store(y + j * kLanes);
    for (int k = j + 1; k < kLanes; ++k) {
      const float entry = y[j * kLanes + k];
      matrix.row(first + j)[first + k] = matrix.row(first + k)[first + j] = entry;
      (Row::load(y + k * kLanes) - scaled * entry).store(y + k * kLanes);
    }
    matrix.row(first + j)[first + j] = inverse;
  }
}

// Extends the factors by the 16 columns from `first`, whose entries of H are in `y`.
void extend_factors(const Factors& matrix, Index first, const Lane& least, float* y) {
  const Index known = std::min(first, matrix.eliminated);
  const Index last = std::min(first + kLanes, matrix.size);
  solve_lower(matrix, known, y);
  store_symmetric(y, {0, known}, {first, last}, matrix.values, matrix.stride);
  subtract_products(matrix, known, last, 0, known, y);
  if (first < matrix.eliminated) return factor_triangle(matrix, first, least, y + first * kLanes);
  store_symmetric(y, {known, last}, {first, last}, matrix.values, matrix.stride);
}
