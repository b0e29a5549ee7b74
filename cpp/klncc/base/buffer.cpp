#include "klncc/base/buffer.hpp"

#include <new>

#ifdef _WIN32
#include <malloc.h>
#else
#include <sys/mman.h>
#endif

namespace klncc {

constexpr std::size_t kCacheLine = 64;

#ifdef _WIN32

void* allocate_aligned(std::size_t bytes) {
  void* memory = _aligned_malloc(bytes, kCacheLine);
  if (!memory) throw std::bad_alloc();
  return memory;
}

void free_aligned(void* memory) { _aligned_free(memory); }

#else

void* allocate_aligned(std::size_t bytes) {
  constexpr std::size_t kHugePage = 2 << 20;
  const bool large = bytes >= kHugePage;
  void* memory = nullptr;
  if (posix_memalign(&memory, large ? kHugePage : kCacheLine, bytes) != 0) throw std::bad_alloc();
#ifdef MADV_HUGEPAGE
  // Faulting a design matrix in 4 kB at a time takes longer than fitting it.
  if (large) madvise(memory, bytes, MADV_HUGEPAGE);
#endif
  return memory;
}

void free_aligned(void* memory) { std::free(memory); }

#endif

}  // namespace klncc
