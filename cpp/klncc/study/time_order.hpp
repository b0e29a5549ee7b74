// Puts a cohort's rows in order of time, with events first at each time, and otherwise as given.
//
// Plain integers sort several times faster than positions by their values. So each row becomes one
// key: the leading bits of its time, whether it is censored, and its position. The host sorts them.
#pragma once

#include "klncc/base/buffer.hpp"

namespace klncc {

// Whole times within a short span, as days are, need no sort. Returns whether it wrote the order.
bool count_into_order(const double* time, const bool* event, Index rows, Index* order);

void write_time_keys(const double* time, const bool* event, Index rows, Index* keys);

// Replaces the sorted keys by their rows.
void rows_of_time_keys(const double* time, const bool* event, Index rows, Index* keys);

}  // namespace klncc
