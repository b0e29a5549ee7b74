// Releasing and taking the GIL in a way that a daemon thread survives.
//
// Before 3.14, Python ends a thread that asks for the GIL while the interpreter is exiting, by
// pthread_exit. That unwinds the C++ stack without the GIL, and aborts the process. Here such a
// thread sleeps until the process ends instead, as it does from 3.14 on. Windows ends the thread
// without unwinding, and so needs no handler.
#pragma once

#include <pybind11/pybind11.h>

#ifndef _WIN32
#include <pthread.h>
#endif

#include "klncc/base/runtime.hpp"

namespace klncc::bindings {

[[noreturn]] void sleep_for_ever(void*);

// Every call into Python that may let go of the GIL or take it goes through here. `call` must not
// throw, nor own a Python object. Inlined into a destructor, this would lose its handler.
template <class Call>
[[gnu::noinline]] auto exit_safely(Call call) {
#ifdef _WIN32
  return call();
#else
  decltype(call()) result;
  pthread_cleanup_push(sleep_for_ever, nullptr);
  result = call();
  pthread_cleanup_pop(0);
  return result;
#endif
}

// Releases the GIL for as long as it lives, and gives the work a runtime. A few times a second that
// answers Ctrl-C, and calls the function, if any, that the context variable `_core.interrupt_check`
// holds. Only the main thread gets signals, so others are stopped that way.
class WithoutGil {
 public:
  explicit WithoutGil(int threads);
  ~WithoutGil();

  Runtime& runtime() { return runtime_; }

 private:
  void check_interrupt() const;

  Runtime runtime_;
  PyThreadState* thread_;
  const bool began_before_exit_ = Py_IsInitialized();
};

// Returns work(runtime), which must not touch Python.
template <class Work>
auto without_gil(int threads, Work work) {
  WithoutGil released(threads);
  return work(released.runtime());
}

// Call this at import.
void prepare_runtimes(pybind11::module_& module, const Lapack& lapack);

}  // namespace klncc::bindings
