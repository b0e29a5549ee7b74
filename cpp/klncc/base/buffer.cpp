// A path asks for blocks of the same few sizes at every step, and so do the folds of a search. The
// system's heap would hand their pages back, and fault them in again. So some blocks of each power
// of two up to 1 MB are kept for reuse, which comes to 16 MB at most.

#include "klncc/base/buffer.hpp"

#include <atomic>
#include <new>

#ifdef __linux__
#include <sys/mman.h>
#endif

namespace klncc {
namespace {

constexpr std::size_t kCacheLine = 64, kHugePage = 2 << 20;
// A block of class k holds kCacheLine << k bytes. Those of this class or more are not kept.
constexpr int kSizeClasses = 15;
#ifdef KLNCC_SANITIZE
constexpr bool kKeepsBlocks = false;  // Reuse and spare room would hide faults from the sanitizer.
#else
constexpr bool kKeepsBlocks = true;
#endif

// No lock guards these, since Windows may end a thread anywhere when the process exits.
std::atomic<void*> kept[kSizeClasses][8];

// It lies just before the memory that the caller gets.
struct Header {
  void* block;
  int size_class;
};

// glibc cannot reuse a freed block of posix_memalign for another of its size, so the heap of a
// process that keeps some fits would grow with every fit. Hence malloc, with room to align.
void* allocate_anew(std::size_t bytes, int size_class) {
  const std::size_t alignment = bytes >= kHugePage ? kHugePage : kCacheLine;
  std::size_t room = bytes + alignment;
  void* block = bytes <= PTRDIFF_MAX ? std::malloc(sizeof(Header) + room) : nullptr;
  if (!block) throw std::bad_alloc();
  void* memory = static_cast<Header*>(block) + 1;
  std::align(alignment, bytes, memory, room);
  static_cast<Header*>(memory)[-1] = {block, size_class};
#ifdef MADV_HUGEPAGE
  // Faulting a design matrix in 4 kB at a time takes longer than fitting it.
  if (bytes >= kHugePage) madvise(memory, bytes, MADV_HUGEPAGE);
#endif
  return memory;
}

}  // namespace

void* allocate_aligned(std::size_t bytes) {
  int size_class = kKeepsBlocks ? 0 : kSizeClasses;
  while (size_class < kSizeClasses && kCacheLine << size_class < bytes) ++size_class;
  if (size_class == kSizeClasses) return allocate_anew(bytes, size_class);
  for (auto& slot : kept[size_class]) {
    if (void* memory = slot ? slot.exchange(nullptr) : nullptr) return memory;
  }
  return allocate_anew(kCacheLine << size_class, size_class);
}

void free_aligned(void* memory) {
  if (!memory) return;
  const Header header = static_cast<Header*>(memory)[-1];
  if (header.size_class < kSizeClasses) {
    for (auto& slot : kept[header.size_class]) {
      void* empty = nullptr;
      if (!slot && slot.compare_exchange_strong(empty, memory)) return;
    }
  }
  std::free(header.block);
}

}  // namespace klncc
