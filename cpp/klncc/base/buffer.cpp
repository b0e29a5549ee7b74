#include "klncc/base/buffer.hpp"

#include <cstdint>
#include <cstdlib>
#include <new>

#ifdef _WIN32
#include <malloc.h>

#include <atomic>
#else
#include <sys/mman.h>
#endif

namespace klncc {

constexpr std::size_t kCacheLine = 64;

#ifdef _WIN32

// A path asks for blocks of the same few sizes at every step, and so do the folds of a search.
// Windows' heap looks for each anew and hands freed pages back to the system. So some blocks of
// each power of two up to 4 MB are kept for reuse, which comes to 64 MB at most.
namespace {

using SizeClass = std::size_t;          // a block of class k holds kCacheLine << k bytes
constexpr SizeClass kSizeClasses = 17;  // larger blocks are not kept
constexpr int kKeptPerClass = 8;
// No lock guards these, since Windows may end a thread anywhere when the process exits.
std::atomic<SizeClass*> kept[kSizeClasses][kKeptPerClass];

}  // namespace

// Each block starts with its class, and the caller's aligned memory follows that.
void* allocate_aligned(std::size_t bytes) {
  SizeClass size_class = 0;
  while (size_class < kSizeClasses && kCacheLine << size_class < bytes) ++size_class;
  if (size_class < kSizeClasses) {
    for (auto& slot : kept[size_class]) {
      if (SizeClass* block = slot ? slot.exchange(nullptr) : nullptr) return block + 1;
    }
    bytes = kCacheLine << size_class;
  }
  if (bytes > PTRDIFF_MAX) throw std::bad_alloc();
  auto* block = static_cast<SizeClass*>(
      _aligned_offset_malloc(sizeof(SizeClass) + bytes, kCacheLine, sizeof(SizeClass)));
  if (!block) throw std::bad_alloc();
  *block = size_class;
  return block + 1;
}

void free_aligned(void* memory) {
  if (!memory) return;
  SizeClass* block = static_cast<SizeClass*>(memory) - 1;
  if (*block < kSizeClasses) {
    for (auto& slot : kept[*block]) {
      SizeClass* empty = nullptr;
      if (!slot && slot.compare_exchange_strong(empty, block)) return;
    }
  }
  _aligned_free(block);
}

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
