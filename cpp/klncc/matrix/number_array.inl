// The rows are read out of order, or lie pages apart, so the processor cannot foresee the next
// strip. Each of these asks for it while it reads its own.
template <class T>
void read_by_row(const NumberArray& array, const Index* rows, Span span, Index column,
                 double* __restrict lanes) {
  constexpr Index kSize = sizeof(T), kLine = 64, kAhead = std::max(kLanes * kSize, kLine);
  const bool more = (array.columns - column) * kSize >= 2 * kAhead;
  const char* first = array.data + column * kSize;
  for (Index i = span.begin, stride = array.row_stride; i < span.end; ++i, lanes += kLanes) {
    const char* row = first + rows[i] * stride;
    for (Index line = 0; more && line < kAhead; line += kLine)
      __builtin_prefetch(row + kAhead + line + kLine - 1, 0, 2);
#pragma GCC unroll 8
    for (int lane = 0; lane < kLanes; ++lane) lanes[lane] = number_at<T>(row + lane * kSize);
  }
}

template <class T>
void read_by_column(const NumberArray& array, const Index* rows, Span span, Index column,
                    double* __restrict lanes) {
  const Index down = array.row_stride, across = array.column_stride;
  const bool more = column + 2 * kLanes <= array.columns;
  const char* first = array.data + column * across;
  constexpr Index kLine = 64 / sizeof(T);  // rows
  for (Index i = span.begin; i < span.end; i += kLine) {
    const char* next = first + kLanes * across + i * down;
    for (int c = 0; more && c < kLanes; ++c) __builtin_prefetch(next + c * across, 0, 2);
    read_by_tiles<kLanes, T>(first, down, across, kLanes, rows + i, std::min(kLine, span.end - i),
                             lanes + (i - span.begin) * kLanes);
  }
}

template <class T>
void read_as(const NumberArray& array, const Index* rows, Span span, Index column, double* lanes) {
  if (const Index width = array.columns - column; width < kLanes) {
    for (Index i = span.begin; i < span.end; ++i) {
      const char* row = array.data + rows[i] * array.row_stride + column * array.column_stride;
      for (Index lane = 0; lane < kLanes; ++lane)
        *lanes++ = lane < width ? number_at<T>(row + lane * array.column_stride) : 0;
    }
  } else if (array.column_stride == sizeof(T)) {
    read_by_row<T>(array, rows, span, column, lanes);
  } else {
    read_by_column<T>(array, rows, span, column, lanes);
  }
}

void read_numbers(const NumberArray& array, const Index* rows, Span span, Index column,
                  double* lanes) {
  with_type(array.type, [](auto zero) { return &read_as<decltype(zero)>; })(array, rows, span,
                                                                            column, lanes);
}

// Meanwhile it asks for the next column, in the order in which that lies.
template <class T>
void gather(const NumberArray& array, const Indices& rows, Index column, double* __restrict out) {
  constexpr Index kLine = 8;
  const Index down = array.row_stride, count = length(rows), *row = rows.data();
  const char* first = array.data + column * array.column_stride;
  const char* next = column + 1 < array.columns ? first + array.column_stride : first;
  Index i = 0;
  for (; i + kLine <= count; i += kLine) {
    __builtin_prefetch(next + i * down, 0, 1);
    for (Index k = 0; k < kLine; ++k) out[i + k] = number_at<T>(first + row[i + k] * down);
  }
  for (; i < count; ++i) out[i] = number_at<T>(first + row[i] * down);
}
