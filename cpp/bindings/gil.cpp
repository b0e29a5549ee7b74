#include "bindings/gil.hpp"

#include <chrono>
#include <thread>

#include "bindings/common.hpp"

namespace klncc::bindings {
namespace {

// Set at import, and constant from then on.
Lapack host_lapack;
py::handle interrupt_check;

void take_gil(PyThreadState* thread) {
  exit_safely([&] {
    PyEval_RestoreThread(thread);
    return true;
  });
}

// True if a signal's handler or the caller's check has raised an exception.
bool interrupted() {
  PyObject* check = nullptr;
  if (PyErr_CheckSignals() != 0 || PyContextVar_Get(interrupt_check.ptr(), Py_None, &check) != 0)
    return true;
  if (check != Py_None) Py_XDECREF(PyObject_CallNoArgs(check));
  Py_DECREF(check);
  return PyErr_Occurred() != nullptr;
}

}  // namespace

void sleep_for_ever(void*) {
  while (true) std::this_thread::sleep_for(std::chrono::hours(1));
}

WithoutGil::WithoutGil(int threads)
    : runtime_(host_lapack, threads, [this] { check_interrupt(); }) {
  require(threads >= 1 && threads <= 1024, "threads must be between 1 and 1024");
  thread_ = PyEval_SaveThread();
}

WithoutGil::~WithoutGil() { take_gil(thread_); }

void WithoutGil::check_interrupt() const {
  // Windows would free the stack of the thread that it ends, which the workers are still reading.
  if (began_before_exit_ && !Py_IsInitialized()) sleep_for_ever(nullptr);
  take_gil(thread_);
  std::exception_ptr raised;
  if (exit_safely(interrupted)) raised = std::make_exception_ptr(py::error_already_set());
  PyEval_SaveThread();
  if (raised) std::rethrow_exception(raised);
}

void prepare_runtimes(py::module_& module, const Lapack& lapack) {
  host_lapack = lapack;
  interrupt_check =
      py::module_::import("contextvars").attr("ContextVar")("interrupt_check").release();
  module.attr("interrupt_check") = interrupt_check;
}

}  // namespace klncc::bindings
