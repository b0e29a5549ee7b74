#include "bindings/outcome.hpp"

#include "klncc/simd/elementary.hpp"
#include "klncc/simd/vectorised.hpp"
#include "klncc/study/time_order.hpp"

namespace klncc::bindings {
namespace {

// NumPy's sort is vectorised, and several times faster than the standard library's.
Array<Index> order_of_time(const Outcome& outcome) {
  Array<Index> keys(outcome.rows);
  if (count_into_order(outcome.time, outcome.event, outcome.rows, keys.mutable_data())) return keys;
  write_time_keys(outcome.time, outcome.event, outcome.rows, keys.mutable_data());
  PyObject* none = exit_safely([&] { return PyObject_CallMethod(keys.ptr(), "sort", nullptr); });
  if (!none) throw py::error_already_set();
  Py_DECREF(none);
  rows_of_time_keys(outcome.time, outcome.event, outcome.rows, keys.mutable_data());
  return keys;
}

}  // namespace

OutcomeArrays::OutcomeArrays(Array<Index> group, Array<bool> event, Optional time, Optional entry,
                             Optional weight, Optional offset, Ties ties) {
  Outcome& o = view_;
  o.rows = group.size();
  require(o.rows > 0, "need at least one row");
  o.ties = ties;
  o.group = hold(group), o.event = hold(event);
  o.time = hold_finite(time), o.entry = hold_finite(entry);
  o.weight = hold_finite(weight), o.offset = hold_finite(offset);
  require(o.time || !o.entry, "entry needs time");
  const auto* event_bytes = reinterpret_cast<const unsigned char*>(o.event);
  const Index faults = vectorised([o, event_bytes] {
    Index count = 0;
    for (Index i = 0; i < o.rows; ++i)
      count += (o.group[i] < 0) | (o.group[i] >= o.rows) | (event_bytes[i] > 1);
    for (Index i = 0; o.entry && i < o.rows; ++i) count += o.entry[i] >= o.time[i];
    for (Index i = 0; o.weight && i < o.rows; ++i) count += o.weight[i] <= 0;
    return count;
  });
  require(faults == 0,
          "groups must be codes below the row count, weights positive and entries early");
  if (time) o.by_time = hold(order_of_time(o));
}

template <class T>
const T* OutcomeArrays::hold(const Array<T>& array) {
  require(array.ndim() == 1 && array.size() == view_.rows, "need one value for each row");
  held_.push_back(array);
  return array.data();
}

const double* OutcomeArrays::hold_finite(const Optional& array) {
  if (!array) return nullptr;
  const double* values = hold(*array);
  require(all_finite(values, view_.rows), "values must be finite");
  return values;
}

}  // namespace klncc::bindings
