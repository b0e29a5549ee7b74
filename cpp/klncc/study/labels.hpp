#pragma once

#include "klncc/base/buffer.hpp"

namespace klncc {

// Writes each value's place among the distinct values, and returns those in ascending order. It
// counts and does not sort, so it returns none if they are spread too thinly.
Indices number_by_counting(const Index* values, Index count, Index* codes);

}  // namespace klncc
