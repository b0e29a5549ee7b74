// Compiles the file that KLNCC_KERNELS names once for each instruction set, in a namespace of its
// own. Include this after every other header, so that no shared inline function gets instructions
// that an older processor lacks.

#include "klncc/simd/dispatch.hpp"

// clang-format off
namespace klncc {
namespace {

namespace baseline {
constexpr int kVectorBytes = 16;
#ifdef __aarch64__
[[maybe_unused]] constexpr int kRegisters = 32;  // NEON
#else
[[maybe_unused]] constexpr int kRegisters = 16;
#endif
#include "klncc/simd/pack.inl"
#include "klncc/simd/transpose.inl"
#include KLNCC_KERNELS
}  // namespace baseline

#ifdef __x86_64__
KLNCC_PUSH_TARGET(KLNCC_AVX2)
namespace avx2 {
constexpr int kVectorBytes = 32;
[[maybe_unused]] constexpr int kRegisters = 16;
#include "klncc/simd/pack.inl"
#include "klncc/simd/transpose.inl"
#include KLNCC_KERNELS
}  // namespace avx2
KLNCC_POP_TARGET

KLNCC_PUSH_TARGET(KLNCC_AVX512)
namespace avx512 {
constexpr int kVectorBytes = 64;
[[maybe_unused]] constexpr int kRegisters = 32;
#include "klncc/simd/pack.inl"
#include "klncc/simd/transpose.inl"
#include KLNCC_KERNELS
}  // namespace avx512
KLNCC_POP_TARGET
#endif

}  // namespace
}  // namespace klncc
// clang-format on
