#include "klncc/simd/dispatch.hpp"

#include <string_view>

#ifdef __x86_64__
#include <cpuid.h>
#endif

namespace klncc {
namespace {

#ifdef __x86_64__

bool has_all(unsigned bits, unsigned wanted) { return (bits & wanted) == wanted; }

// The registers that the operating system saves when it switches threads. No others can be used.
unsigned saved_registers() {
  unsigned low, high;
  __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
  return low;
}

// Asks the processor itself. __builtin_cpu_supports relies on the compiler's own library, and with
// Zig's it denies everything.
InstructionSet widest_supported() {
  constexpr unsigned kAvxRegisters = 0x06, kAvx512Registers = 0xe6;
  unsigned eax, ebx, ecx, edx;
  const bool avx2 = __get_cpuid(1, &eax, &ebx, &ecx, &edx) &&
                    has_all(ecx, bit_OSXSAVE | bit_AVX | bit_FMA) &&
                    has_all(saved_registers(), kAvxRegisters) &&
                    __get_cpuid_count(7, 0, &eax, &ebx, &ecx, &edx) && has_all(ebx, bit_AVX2);
  if (!avx2) return InstructionSet::kBaseline;
  const bool avx512 = has_all(ebx, bit_AVX512F | bit_AVX512DQ | bit_AVX512VL) &&
                      has_all(saved_registers(), kAvx512Registers);
  return avx512 ? InstructionSet::kAvx512 : InstructionSet::kAvx2;
}

#else

InstructionSet widest_supported() { return InstructionSet::kBaseline; }

#endif

InstructionSet widest_allowed() {
  const char* variable = std::getenv("KLNCC_SIMD");
  const std::string_view cap = variable ? variable : "";
  if (cap == "baseline") return InstructionSet::kBaseline;
  return cap == "avx2" ? InstructionSet::kAvx2 : InstructionSet::kAvx512;
}

}  // namespace

InstructionSet instruction_set() {
  static const InstructionSet chosen = std::min(widest_supported(), widest_allowed());
  return chosen;
}

}  // namespace klncc
