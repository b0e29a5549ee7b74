#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <memory>
#include <numeric>
#include <vector>

namespace klncc {

using Index = std::int64_t;
using Indices = std::vector<Index>;
using Doubles = std::vector<double>;

struct Span {
  Index begin, end;
};

template <class Container>
Index length(const Container& container) {
  return static_cast<Index>(container.size());
}

inline Indices all_of(Index count) {
  Indices indices(count);
  std::iota(indices.begin(), indices.end(), 0);
  return indices;
}

constexpr Index round_up(Index value, Index multiple) {
  return (value + multiple - 1) / multiple * multiple;
}

// Room for `count` values, at an odd multiple of 16 so that neighbours don't share cache sets.
constexpr Index padded_stride(Index count) { return (round_up(count, 16) / 16 | 1) * 16; }

void* allocate_aligned(std::size_t bytes);
void free_aligned(void* memory);

template <class T>
struct AlignedAllocator {
  using value_type = T;

  AlignedAllocator() = default;
  template <class Other>
  AlignedAllocator(const AlignedAllocator<Other>&) {}

  T* allocate(std::size_t count) { return static_cast<T*>(allocate_aligned(count * sizeof(T))); }
  void deallocate(T* memory, std::size_t) { free_aligned(memory); }
  bool operator==(const AlignedAllocator&) const { return true; }
  bool operator!=(const AlignedAllocator&) const { return false; }
};

// Uninitialised memory aligned to a cache line. Pages that are never written cost nothing.
template <class T>
class Buffer {
 public:
  Buffer() = default;
  explicit Buffer(Index size) { reserve(size); }

  // Makes room for `size` values. Growing discards the contents.
  T* reserve(Index size) {
    if (size > capacity_) {
      data_.reset();
      capacity_ = 0;
      data_.reset(static_cast<T*>(allocate_aligned(static_cast<std::size_t>(size) * sizeof(T))));
      capacity_ = size;
    }
    return data();
  }
  // The same, with room to spare when it has to grow.
  T* grow_to(Index size) { return reserve(size > capacity_ ? size * 2 : size); }
  T* data() const { return data_.get(); }

 private:
  struct Free {
    void operator()(T* memory) const { free_aligned(memory); }
  };
  std::unique_ptr<T, Free> data_;
  Index capacity_ = 0;
};

}  // namespace klncc
