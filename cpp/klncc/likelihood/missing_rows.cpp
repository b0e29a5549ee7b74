#include "klncc/likelihood/missing_rows.hpp"

#define KLNCC_KERNELS "klncc/likelihood/missing_rows.inl"
#include "klncc/simd/each_target.hpp"

namespace klncc {

void send_away(RowValues present, const char* is_case, RowValues lp) {
  KLNCC_DISPATCH(replace_missing)(present, is_case, lp);
}

Evaluator on_rows_of_sets(const Likelihood& likelihood, const MatchedSets& sets,
                          RowValues present) {
  return [&, present](RowValues lp, Runtime& runtime) {
    send_away(present, sets.is_case.data(), lp);
    return likelihood.evaluate(lp, runtime);
  };
}

}  // namespace klncc
