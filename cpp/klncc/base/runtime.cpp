#include "klncc/base/runtime.hpp"

#include <algorithm>
#include <utility>

namespace klncc {

// Another thread, with a runtime that stops when its owner's work is abandoned.
struct Runtime::WorkerWithRuntime {
  Runtime runtime;
  Worker worker;

  explicit WorkerWithRuntime(const Runtime& owner)
      : runtime(owner.lapack_, 1, [&owner] {
          if (owner.abandoned_) throw std::exception();
        }) {}
};

Runtime::Runtime(Lapack lapack, int threads, std::function<void()> check_interrupt)
    : lapack_(lapack),
      threads_(std::max(threads, 1)),
      check_interrupt_(std::move(check_interrupt)),
      last_poll_(std::chrono::steady_clock::now()) {}

Runtime::~Runtime() = default;

void Runtime::poll() {
  const auto now = std::chrono::steady_clock::now();
  if (!check_interrupt_ || now - last_poll_ < std::chrono::milliseconds(100)) return;
  last_poll_ = now;
  check_interrupt_();
}

void Runtime::share_out(Index count, double work, const Task& task) {
  constexpr double kWorkPerThread = 2e6, kWorkPerPoll = 2e9, kWorkPerClock = 2e5;
  // So little takes less time than deciding how to share it, and reading the clock.
  if ((unpolled_work_ += work) < kWorkPerClock) return task(0, count, *this);
  unpolled_work_ = 0;
  const auto clamped = [](double wanted, Index most) {
    return static_cast<Index>(std::max(1.0, std::min(wanted, static_cast<double>(most))));
  };
  const Index parts = clamped(work / kWorkPerThread, std::min<Index>(count, threads_));
  const Index rounds = clamped(work / kWorkPerPoll, count / parts);
  for (Index round = 0; round < rounds; ++round) {
    const Index begin = count * round / rounds, end = count * (round + 1) / rounds;
    parts == 1 ? task(begin, end, *this) : run_parts(begin, end, static_cast<int>(parts), task);
    poll();
  }
}

void Runtime::run_parts(Index begin, Index end, int parts, const Task& task) {
  // Threads take pieces as they come free, so one that loses its core holds up little.
  const Index count = end - begin, pieces = std::min(count, kMostThreads);
  std::atomic<Index> next{0};
  const auto run = [&](Runtime& own) {
    for (Index k; (k = next++) < pieces;)
      task(begin + count * k / pieces, begin + count * (k + 1) / pieces, own);
  };
  while (length(workers_) < parts - 1)
    workers_.push_back(std::make_unique<WorkerWithRuntime>(*this));
  const int threads = std::exchange(threads_, 1);
  std::exception_ptr failure;
  try {
    for (int k = 0; k < parts - 1; ++k)
      workers_[k]->worker.start([&run, own = &workers_[k]->runtime] { run(*own); });
    run(*this);
    for (const auto& other : workers_) {
      while (!other->worker.finished_soon()) poll();
    }
  } catch (...) {
    failure = std::current_exception();
    abandoned_ = true;
  }
  for (const auto& other : workers_) {
    while (!other->worker.finished_soon()) continue;
    if (auto thrown = other->worker.take_failure(); !failure) failure = thrown;
  }
  threads_ = threads, abandoned_ = false;
  if (failure) std::rethrow_exception(failure);
}

}  // namespace klncc
