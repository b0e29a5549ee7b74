using Row = Pack<double, kLanes>;

KLNCC_INLINE Row row_of(const double* values, Index i) { return Row::load(values + i * kLanes); }

// `yes` in the lanes where `value` is a number, and `no` where it is NaN.
KLNCC_INLINE Row if_present(const Row& value, const Row& yes, const Row& no) {
  Row result;
  KLNCC_UNROLL for (int i = 0; i < Row::kParts; ++i) result.part[i] =
      value.part[i] == value.part[i] ? yes.part[i] : no.part[i];
  return result;
}

struct RunningSums {
  Row gradient, squares, largest;

  KLNCC_INLINE RunningSums() : gradient(0), squares(0), largest(0) {}
  KLNCC_INLINE void add(const Row& value, double residual) {
    gradient += value * residual, squares += value * value, largest = max(largest, abs(value));
  }
  KLNCC_INLINE scanning::MarkerSums result() const {
    return {gradient.to_lane(), squares.to_lane(), largest.to_lane()};
  }
};

scanning::MarkerSums anchor_groups(const RowOrder& order, const double* residual, double* x,
                                   double* copy) {
  RunningSums sums;
  const Index* start = order.group_start.data();
  for (Index g = 0, groups = order.groups(); g < groups; ++g) {
    const Row first = row_of(x, start[g]);
    for (Index i = start[g], end = start[g + 1]; i < end; ++i) {
      const Row value = row_of(x, i) - first;
      value.store(x + i * kLanes), value.store(copy + i * kLanes);
      sums.add(value, residual[i]);
    }
  }
  return sums.result();
}

// The mean is taken about a value of the group, so that it is exact if they are all equal.
scanning::MarkerSums centre_groups(const RowOrder& order, const double* residual, double* x,
                                   double* copy, double* present) {
  RunningSums sums;
  const Index* start = order.group_start.data();
  for (Index g = 0, groups = order.groups(); g < groups; ++g) {
    const Index begin = start[g], end = start[g + 1];
    Row last = 0, total = 0, count = 0;
    for (Index i = begin; i < end; ++i) last = if_present(row_of(x, i), row_of(x, i), last);
    for (Index i = begin; i < end; ++i) {
      const Row value = row_of(x, i), one = if_present(value, 1, 0);
      total += if_present(value, value - last, 0), count += one;
      one.store(present + i * kLanes);
    }
    const Row mean = total / max(count, 1);
    for (Index i = begin; i < end; ++i) {
      const Row value = if_present(row_of(x, i), row_of(x, i) - last - mean, 0);
      value.store(x + i * kLanes), value.store(copy + i * kLanes);
      sums.add(value, residual[i]);
    }
  }
  return sums.result();
}

Lane variance_of(const double* x, Index rows) {
  Row total = 0, count = 0, squares = 0;
  for (Index i = 0; i < rows; ++i) {
    const Row value = row_of(x, i);
    total += if_present(value, value, 0), count += if_present(value, 1, 0);
  }
  const Row mean = total / count;
  for (Index i = 0; i < rows; ++i) {
    const Row deviation = if_present(row_of(x, i), row_of(x, i) - mean, 0);
    squares += deviation * deviation;
  }
  return (squares / (count - 1)).to_lane();
}

Lane largest_of(const double* a, Index rows) {
  const auto [top, bottom] = Extremes<kLanes>(a, rows);
  return max(top, bottom * -1.0).to_lane();
}

Lane total_of(const double* a, Index rows) {
  Row sum = 0;
  for (Index i = 0; i < rows; ++i) sum += row_of(a, i);
  return sum.to_lane();
}

Lane dot_rows(const double* a, const double* b, Index rows) {
  Row sum = 0;
  for (Index i = 0; i < rows; ++i) sum += row_of(a, i) * row_of(b, i);
  return sum.to_lane();
}

void combine_rows(const double* a, const Lane& s, const double* b, const Lane& t, double* out,
                  Index rows) {
  const Row first = Row::load(s.value), second = Row::load(t.value);
  for (Index i = 0; i < rows; ++i)
    (row_of(a, i) * first + row_of(b, i) * second).store(out + i * kLanes);
}

void scale_difference(double* a, const double* b, const Lane& scale, Index rows) {
  const Row multiple = Row::load(scale.value);
  for (Index i = 0; i < rows; ++i) ((row_of(a, i) - row_of(b, i)) * multiple).store(a + i * kLanes);
}

void add_to_rows(const double* base, const double* x, const Lane& t, double* lp, double* copy,
                 Index rows) {
  const Row multiple = Row::load(t.value);
  for (Index i = 0; i < rows; ++i) {
    const Row sum = row_of(lp, i) + row_of(x, i) * multiple + base[i];
    sum.store(lp + i * kLanes), sum.store(copy + i * kLanes);
  }
}

void multiply_by(double* a, const double* b, Index rows) {
  for (Index i = 0; i < rows; ++i) (row_of(a, i) * row_of(b, i)).store(a + i * kLanes);
}

void add_to_units(const Index* units, const double* values, double* totals, Index rows) {
  for (Index i = 0; i < rows; ++i)
    (row_of(totals, units[i]) + row_of(values, i)).store(totals + units[i] * kLanes);
}
