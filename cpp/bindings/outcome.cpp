#include "bindings/outcome.hpp"

#include "klncc/study/time_order.hpp"

namespace klncc::bindings {
namespace {

// NumPy's sort is vectorised, and several times faster than the standard library's.
Array<Index> order_of_time(const Outcome& outcome) {
  Array<Index> keys(outcome.rows);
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
  bool valid = true;
  for (Index i = 0; i < o.rows; ++i) {
    valid &= o.group[i] >= 0 && o.group[i] < o.rows && event_bytes[i] <= 1;
    valid &= (!o.entry || o.entry[i] < o.time[i]) && (!o.weight || o.weight[i] > 0);
  }
  require(valid, "groups must be codes below the row count, weights positive and entries early");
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
  require(std::all_of(values, values + view_.rows, [](double x) { return std::isfinite(x); }),
          "values must be finite");
  return values;
}

}  // namespace klncc::bindings
