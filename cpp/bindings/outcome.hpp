#pragma once

#include "bindings/common.hpp"
#include "klncc/study/study.hpp"

namespace klncc::bindings {

// An Outcome over Python's arrays, which it keeps alive.
class OutcomeArrays {
 public:
  using Optional = std::optional<Array<double>>;
  OutcomeArrays(Array<Index> group, Array<bool> event, Optional time, Optional entry,
                Optional weight, Optional offset, Ties ties);

  const Outcome& view() const { return view_; }

 private:
  template <class T>
  const T* hold(const Array<T>& array);
  const double* hold_finite(const Optional& array);

  std::vector<py::object> held_;
  Outcome view_;
};

}  // namespace klncc::bindings
