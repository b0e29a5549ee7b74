void replace_missing(RowValues present, const char* is_case, RowValues lp) {
  using Row = Pack<double, kLanes>;
  // exp(−50) times any number of rows is lost in rounding. More would only cost digits.
  constexpr double kGap = 50;
  const auto [top, bottom] = Extremes<kLanes>(lp.data, lp.rows);
  const Row ends[] = {bottom - kGap, top + kGap};
  for (Index i = 0; i < lp.rows; ++i) {
    const Row kept = Row::load(present.data + i * kLanes);
    const Row away = ends[is_case && is_case[i]] * (Row(1) - kept);
    (Row::load(lp.data + i * kLanes) * kept + away).store(lp.data + i * kLanes);
  }
}
