#include "klncc/solver/batches.hpp"

namespace klncc {
namespace {

// With nearly as many columns as events, the model changes quickly along the path.
constexpr double kWideEventsPerColumn = 2;
// Each stepping stone halves the lasso. None lies within this factor of the point that it leads
// to, or below this share of the largest lasso, by when the columns have all come in.
constexpr double kStoneRatio = 0.5, kStoneClearance = 1.2, kLowestStone = 1e-6;
// Lanes share one Hessian, so a batch's weakest penalty is at least this share of its strongest.
constexpr double kWideSpan = 0.3, kNarrowSpan = 0.02;
// The lanes may take half the data's memory, and this many values more. Otherwise there are fewer.
constexpr double kSpareLaneValues = 4e6;
constexpr int kFewLanes = 4;
constexpr Index kEvened = 3;  // batches, at the end of a wide path

bool is_wide(const Problem& problem) {
  double events = 0;
  for (const Block& block : problem.blocks) {
    events += std::min<double>(block.study.contrasts(), block.study.weighted_events());
  }
  return kWideEventsPerColumn * problem.size() > events;
}

// A leap to a weak lasso would bring in far more columns than end up active.
Stops with_stepping_stones(const std::vector<Point>& points, double largest_lasso) {
  Stops stops;
  double last = largest_lasso;
  for (const Point& point : points) {
    const double floor = std::max(point.lasso, kLowestStone * largest_lasso);
    while (point.lasso > 0 && (last *= kStoneRatio) > kStoneClearance * floor) {
      stops.push_back({{last, point.ridge * last / point.lasso, point.linear_weights}, true});
    }
    last = std::min(point.lasso, largest_lasso);
    stops.push_back({point});
  }
  return stops;
}

double strength(const Stop& stop) { return stop.point.lasso + stop.point.ridge; }

// Deals the stops of the last `count` batches out again, if they are plain and all but the last
// are full. The k-th then starts at start(k, the number of stops), unless one would span too much.
template <class Start>
void cut_again(std::vector<Stops>& batches, Index count, Index most, double span, Start start) {
  if (length(batches) < count) return;
  const auto first = batches.end() - count;
  Stops stops;
  for (auto batch = first; batch != batches.end(); ++batch) {
    if (batch->back().stepping_stone || (batch + 1 != batches.end() && length(*batch) < most))
      return;
    stops.insert(stops.end(), batch->begin(), batch->end());
  }
  std::vector<Stops> cut;
  for (Index k = 0; k < count; ++k) {
    cut.emplace_back(stops.begin() + start(k, length(stops)),
                     stops.begin() + start(k + 1, length(stops)));
    if (strength(cut[k].back()) < span * strength(cut[k].front())) return;
  }
  std::move(cut.begin(), cut.end(), first);
}

}  // namespace

std::vector<Stops> make_batches(const std::vector<Point>& points, double largest_lasso,
                                const Problem& problem, const SmoothPart& smooth) {
  const bool wide = is_wide(problem);
  const double lane_values = static_cast<double>(smooth.rows()) * kLanes;
  const Index most = lane_values < kSpareLaneValues + smooth.entries(all_of(problem.size())) / 2
                         ? kLanes
                         : kFewLanes;
  const double span = wide ? kWideSpan : kNarrowSpan;
  std::vector<Stops> batches;
  for (Stop& stop : with_stepping_stones(points, wide ? largest_lasso : 0)) {
    if (batches.empty() || length(batches.back()) == most || batches.back().back().stepping_stone ||
        strength(stop) < span * strength(batches.back().front())) {
      batches.emplace_back();
    }
    batches.back().push_back(std::move(stop));
  }
  // A short batch costs almost as much as a full one, so it is cheapest at the top of the path.
  // But a wide path's last batches are by far the hardest. Evening them out narrows the range that
  // each Hessian has to serve, and dense products take less time for fewer lanes.
  const bool evened = wide && !smooth.sparse();
  const Index count = evened ? kEvened : length(batches);
  cut_again(batches, count, most, span, [=](Index k, Index stops) {
    return evened ? stops * k / count : std::max<Index>(stops - (count - k) * most, 0);
  });
  return batches;
}

}  // namespace klncc
