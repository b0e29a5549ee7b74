// Two short iterations on 16 marker models at once. Both count on an information near the identity,
// and give up on a lane where it is not.
#pragma once

#include "klncc/scan/marker_models.hpp"

namespace klncc::scanning {

Lane inner(const Lanes& a, const Lanes& b);

// Moves `point` to the optimum, within `tolerance` standard errors, and leaves it as the point last
// evaluated. With `hold_marker`, that is the null model's optimum on the marker's rows. Lanes that
// fail are taken out of `lanes`.
void minimise(MarkerModels& models, Point& point, bool hold_marker, double tolerance,
              LaneMask& lanes);

// The marker's column of the inverse information, at the point last evaluated. Its error is about
// `tolerance`, and that of its last entry, the marker's variance, is about the square of that.
Lanes inverse_column(MarkerModels& models, Index size, double tolerance, LaneMask& lanes);

}  // namespace klncc::scanning
