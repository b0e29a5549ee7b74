#include "klncc/scan/streaming.hpp"

namespace klncc::scanning {
namespace {

constexpr Index kRun = 32;  // rows, whose part of a panel stays in the second-level cache
constexpr double kVanished = 1e-300;

// Sixteen markers' sums over the rows so far.
struct Running {
  Lane anchor, sum, saved, gradient, squares, largest;
  Lane diagonal, means;  // the information is their difference
};

}  // namespace
}  // namespace klncc::scanning

#define KLNCC_KERNELS "klncc/scan/streaming.inl"
#include "klncc/simd/each_target.hpp"

namespace klncc::scanning {

std::vector<StreamedSums> Streaming::sum(const NumberArray& markers, Index column) const {
  const Index strips = round_up(std::min(kPanel, markers.columns - column), kLanes) / kLanes;
  const bool by_row = std::abs(markers.column_stride) < std::abs(markers.row_stride);
  const Index together = by_row ? strips : 1, count = length(vectors);
  std::vector<Running, AlignedAllocator<Running>> running(strips);
  Lanes products(strips * count);
  for (Index s = 0; s < strips; s += together) {
    KLNCC_DISPATCH(stream)(*this, markers, column + s * kLanes, together, &running[s],
                           products.data() + s * count);
  }
  std::vector<StreamedSums> found;
  found.reserve(strips);
  for (const Running& each : running) {
    const Lane* own = products.data() + length(found) * count;
    found.push_back({{each.gradient, each.squares, each.largest},
                     each.diagonal - each.means,
                     {own, own + count}});
  }
  return found;
}

}  // namespace klncc::scanning
