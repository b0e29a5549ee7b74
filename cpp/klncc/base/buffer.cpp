#include "klncc/base/buffer.hpp"

#include <cstdint>
#include <cstdlib>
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

// The block's own address is kept just before the memory that is returned.
void* allocate_aligned(std::size_t bytes) {
  constexpr std::size_t kHugePage = 2 << 20;
  const bool large = bytes >= kHugePage;
  const std::size_t alignment = large ? kHugePage : kCacheLine;
  if (bytes > SIZE_MAX - alignment) throw std::bad_alloc();
  // glibc cannot reuse a freed block of posix_memalign for another of its size, so the heap of a
  // process that keeps some fits would grow with every fit.
  void* block = large ? std::malloc(bytes + alignment) : nullptr;
  if (large ? !block : posix_memalign(&block, alignment, bytes + alignment) != 0) {
    throw std::bad_alloc();
  }
  const std::size_t gap = alignment - reinterpret_cast<std::uintptr_t>(block) % alignment;
  void* memory = static_cast<char*>(block) + gap;
  static_cast<void**>(memory)[-1] = block;
#ifdef MADV_HUGEPAGE
  // Faulting a design matrix in 4 kB at a time takes longer than fitting it.
  if (large) madvise(memory, bytes, MADV_HUGEPAGE);
#endif
  return memory;
}

void free_aligned(void* memory) {
  if (memory) std::free(static_cast<void**>(memory)[-1]);
}

#endif

}  // namespace klncc
