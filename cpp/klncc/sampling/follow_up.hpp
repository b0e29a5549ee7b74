#pragma once

#include <cstdint>
#include <vector>

namespace klncc::sampling {

using Row = std::uint32_t;

// A control's value must lie within `half_width` of its case's, ends included.
struct Caliper {
  std::vector<double> values;
  double half_width;
};

// One element for each row, in any order. A row is at risk on (entry, time].
struct FollowUp {
  std::vector<double> time;
  std::vector<double> entry;  // Empty if every row is at risk from the start.
  std::vector<std::uint8_t> event;
  std::vector<Row> stratum;  // Codes below the number of rows. Controls share their case's.
  std::vector<Caliper> calipers;
};

}  // namespace klncc::sampling
