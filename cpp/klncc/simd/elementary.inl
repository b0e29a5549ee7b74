constexpr int kStep = kVectorBytes / sizeof(double);
using Vector = VectorOf<double, kStep>::Type;
using Bits = VectorOf<std::uint64_t, kStep>::Type;

// ln 2 in two parts; the first has so few digits that its product with an exponent is exact.
constexpr double kLn2High = 0.693145751953125, kLn2Low = 1.42860682030941723212e-6;

// x = n ln 2 + r with |r| ≤ ln(2)/2, so exp(x) = 2^n exp(r), and Taylor's series is short.
KLNCC_INLINE Vector exp_of(Vector x) {
  constexpr double kRounder = 0x1.8p52;  // Adding it leaves the nearest integer in the low bits.
  const Vector shifted = x * 1.44269504088896340736 + kRounder, n = shifted - kRounder;
  const Vector r = x - n * kLn2High - n * kLn2Low, r2 = r * r;
  // The even and odd terms are separate chains, which halves the latency.
  Vector even = r2 * (1 / 479001600.0) + 1 / 3628800.0,
         odd = r2 * (1 / 6227020800.0) + 1 / 39916800.0;
  even = even * r2 + 1 / 40320.0, odd = odd * r2 + 1 / 362880.0;
  even = even * r2 + 1 / 720.0, odd = odd * r2 + 1 / 5040.0;
  even = even * r2 + 1 / 24.0, odd = odd * r2 + 1 / 120.0;
  even = even * r2 + 1 / 2.0, odd = odd * r2 + 1 / 6.0;
  const Vector series = ((odd * r + even) * r2 + r) + 1.0;
  const Vector power = (Vector)(((Bits)shifted + 1023) << 52);
  return x < -700.0 ? Vector{} : series * power;
}

using Floats = VectorOf<float, 2 * kStep>::Type;
using FloatBits = VectorOf<std::uint32_t, 2 * kStep>::Type;

KLNCC_INLINE Floats exp_of(Floats x) {
  constexpr float kRounder = 0x1.8p23f;
  const Floats shifted = x * 1.44269504f + kRounder, n = shifted - kRounder;
  const Floats r = x - n * float{kLn2High} - n * float{kLn2Low}, r2 = r * r;
  const Floats even = (r2 * (1 / 720.0f) + 1 / 24.0f) * r2 + 0.5f,
               odd = r2 * (1 / 120.0f) + 1 / 6.0f;
  const Floats power = (Floats)(((FloatBits)shifted + 127) << 23);
  return x < -80.0f ? Floats{} : (((odd * r + even) * r2 + r) + 1.0f) * power;
}

// x = 2^n m with m in [√½, √2), and log m = 2 atanh(s) for s = (m − 1)/(m + 1).
KLNCC_INLINE Vector log_of(Vector x) {
  constexpr std::uint64_t kOne = 0x3ff0000000000000, kRootHalf = 0x3fe6a09e667f3bcd;
  const Bits exponent = ((Bits)x + (kOne - kRootHalf)) >> 52;
  const Vector m = (Vector)((Bits)x - (exponent << 52) + kOne);
  const Vector n = (Vector)(exponent | 0x4330000000000000) - (0x1p52 + 1023);
  const Vector s = (m - 1.0) / (m + 1.0), s2 = s * s;
  Vector series = s2 * (2.0 / 21) + 2.0 / 19;
  KLNCC_UNROLL for (int k = 17; k >= 3; k -= 2) series = series * s2 + 2.0 / k;
  // x − x is NaN where x is, so that a failure upstream is not turned into a number.
  return n * kLn2High + (2.0 * s + (series * s2 * s + n * kLn2Low)) + (x - x);
}

template <class V, V (*function)(V), class T>
KLNCC_INLINE void in_place(T* values, Index count) {
  constexpr int kCount = sizeof(V) / sizeof(T);
  for (; count >= kCount; count -= kCount, values += kCount) {
    auto pack = Pack<T, kCount>::load(values);
    pack.part[0] = function(pack.part[0]);
    pack.store(values);
  }
  if (count == 0) return;
  V tail = V{} + T{1};
  std::memcpy(&tail, values, count * sizeof(T));
  tail = function(tail);
  std::memcpy(values, &tail, count * sizeof(T));
}

void exp_in_place(double* values, Index count) { in_place<Vector, exp_of>(values, count); }

void exp_of_floats(float* values, Index count) { in_place<Floats, exp_of>(values, count); }

void log_in_place(double* values, Index count) { in_place<Vector, log_of>(values, count); }

template <class From, class To>
void convert(const From* values, Index count, To* out) {
  for (Index i = 0; i < count; ++i) out[i] = static_cast<To>(values[i]);
}

// The exponents are added and the mantissas multiplied, in 16 lanes, which are then folded into W.
template <int W>
Lane sum_logs(double* values, Index rows, const double* weights) {
  if (weights) {
    log_in_place(values, rows * W);
    return weighted_sum<W>(values, weights, rows).to_lane();
  }
  using Wide = Pack<double, kLanes>;
  constexpr std::uint64_t kOne = 0x3ff0000000000000, kMantissa = 0x000fffffffffffff;
  const Index whole = rows * W / kLanes * kLanes;
  Lane tail = 1;
  std::copy(values + whole, values + rows * W, tail.value);
  Wide product = 1, exponent = 0;
  for (Index i = 0; i <= whole; i += kLanes) {
    const Wide x = Wide::load(i < whole ? values + i : tail.value);
    KLNCC_UNROLL for (int k = 0; k < Wide::kParts; ++k) {
      const Bits bits = (Bits)x.part[k];
      product.part[k] *= (Vector)((bits & kMantissa) | kOne);
      exponent.part[k] +=
          (Vector)(bits >> 52 | 0x4330000000000000) - (0x1p52 + 1023) + (x.part[k] - x.part[k]);
    }
  }
  KLNCC_UNROLL for (int k = 0; k < Wide::kParts; ++k) product.part[k] = log_of(product.part[k]);
  const Lane sums = (exponent * kLn2High + (product + exponent * kLn2Low)).to_lane();
  Pack<double, W> folded = 0;
  for (int lane = 0; lane < kLanes; lane += W) folded += Pack<double, W>::load(sums.value + lane);
  return folded.to_lane();
}

template <int W>
Range range_by_lane(RowValues values) {
  const Extremes<W> found(values.data, values.rows);
  return {found.top.to_lane(), found.bottom.to_lane()};
}

template <int W>
Lane add_magnitudes(RowValues values) {
  Pack<double, W> sum = 0;
  for (Index i = 0; i < values.rows; ++i) sum += abs(Pack<double, W>::load(values.data + i * W));
  return sum.to_lane();
}

// Zero times a value is zero unless the value is not finite.
bool are_finite(const double* values, Index count) {
  using Wide = Pack<double, 2 * kLanes>;
  Wide zeros = 0;
  double rest = 0;
  for (; count >= 2 * kLanes; count -= 2 * kLanes, values += 2 * kLanes)
    zeros += Wide::load(values) * 0;
  for (Index i = 0; i < count; ++i) rest += values[i] * 0;
  return zeros.sum() + rest == 0;
}
