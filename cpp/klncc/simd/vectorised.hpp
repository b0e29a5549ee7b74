// For loops over Lanes, which the compiler vectorises well by itself.
#pragma once

#include "klncc/simd/dispatch.hpp"

namespace klncc {

#ifdef __x86_64__
template <class Function>
[[gnu::target(KLNCC_AVX512), gnu::flatten]] auto run_with_avx512(Function& function) {
  return function();
}

template <class Function>
[[gnu::target(KLNCC_AVX2), gnu::flatten]] auto run_with_avx2(Function& function) {
  return function();
}
#endif

// Calls `function`, compiled with all that it inlines for the best instruction set.
template <class Function>
auto vectorised(Function function) {
#ifdef __x86_64__
  if (instruction_set() == InstructionSet::kAvx512) return run_with_avx512(function);
  if (instruction_set() == InstructionSet::kAvx2) return run_with_avx2(function);
#endif
  return function();
}

// The sum of one row's W lanes, in an order that can be vectorised.
template <int W>
double sum_by_halves(const double* lanes) {
  if constexpr (W == 1) {
    return lanes[0];
  } else {
    double halves[W / 2];
    for (int k = 0; k < W / 2; ++k) halves[k] = lanes[k] + lanes[k + W / 2];
    return sum_by_halves<W / 2>(halves);
  }
}

}  // namespace klncc
