// How a row leaves a likelihood in one lane and stays in the others. Its linear predictor is sent
// so far down that it is never the case, or for a case in a matched set, so far up that it always
// is. Either way the rest of its set has the likelihood that it would have without it.
#pragma once

#include "klncc/likelihood/likelihood.hpp"

namespace klncc {

// `present` is as for Likelihood::on_rows(). With no `is_case`, every missing row goes down.
void send_away(RowValues present, const char* is_case, RowValues lp);

// Likelihood::on_rows() for matched sets.
Evaluator on_rows_of_sets(const Likelihood& likelihood, const MatchedSets& sets, RowValues present);

}  // namespace klncc
