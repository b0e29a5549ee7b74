// What a computation takes from its host: LAPACK, threads and a way to be interrupted.
#pragma once

#include <chrono>
#include <functional>

#include "klncc/base/buffer.hpp"
#include "klncc/base/worker.hpp"

namespace klncc {

// Fortran-style entry points. Their integers are 64 bits wide if `wide_integers`, else 32.
struct Lapack {
  void* dpotrf = nullptr;
  void* dtrsv = nullptr;
  void* dgesv = nullptr;
  bool wide_integers = false;

  // Calls `function` with a zero of that integer. Sizes fit either: a matrix with 2^31 rows and
  // columns could not have been allocated.
  template <class Function>
  auto with_integer(Function function) const {
    return wide_integers ? function(std::int64_t{}) : function(std::int32_t{});
  }
};

// Work is cut into no more pieces than this. Memory bandwidth runs out before they do.
constexpr Index kMostThreads = 8;

// Belongs to one computation on one thread.
class Runtime {
 public:
  // `check_interrupt` is called a few times a second, and stops the work by throwing.
  explicit Runtime(Lapack lapack = {}, int threads = 1, std::function<void()> check_interrupt = {});
  ~Runtime();

  const Lapack& lapack() const { return lapack_; }
  void poll();

  int threads() const { return threads_; }

  // Runs task(begin, end, its thread's runtime) over parts of [0, count), in parallel if `work`
  // multiply-adds repay waking a thread. A task may share out its own work if it runs alone.
  // Callers split so that results don't depend on the number of parts.
  using Task = std::function<void(Index, Index, Runtime&)>;
  void share_out(Index count, double work, const Task& task);

 private:
  template <class T>
  friend class Scratch;
  struct WorkerWithRuntime;
  void run_parts(Index begin, Index end, int parts, const Task& task);

  Lapack lapack_;
  int threads_;
  std::function<void()> check_interrupt_;
  std::chrono::steady_clock::time_point last_poll_;
  double unpolled_work_ = 0;
  std::vector<Buffer<char>> scratch_;  // a stack, of which the first `in_use_` are in use
  std::size_t in_use_ = 0;
  std::atomic<bool> abandoned_{false};
  std::vector<std::unique_ptr<WorkerWithRuntime>> workers_;  // started when first needed
};

// Uninitialised working memory, kept by a runtime so that an iteration touches no new pages.
template <class T>
class Scratch {
 public:
  Scratch(Runtime& runtime, Index size) : runtime_(runtime) {
    if (runtime.in_use_ == runtime.scratch_.size()) runtime.scratch_.emplace_back();
    data_ = reinterpret_cast<T*>(runtime.scratch_[runtime.in_use_].reserve(size * sizeof(T)));
    ++runtime.in_use_;
  }
  Scratch(const Scratch&) = delete;
  ~Scratch() { --runtime_.in_use_; }

  T* data() const { return data_; }

 private:
  Runtime& runtime_;
  T* data_;
};

}  // namespace klncc
