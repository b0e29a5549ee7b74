#include "bindings/common.hpp"
#include "klncc/simd/dispatch.hpp"

namespace klncc::bindings {
namespace {

// SciPy exports its routines to Cython as capsules, each named by its C signature.
py::capsule exported(const char* module, const char* routine) {
  return py::module_::import(module).attr("__pyx_capi__")[routine].cast<py::capsule>();
}

Lapack load_lapack() {
  const py::capsule dpotrf = exported("scipy.linalg.cython_lapack", "dpotrf");
  Lapack lapack{dpotrf.get_pointer(), exported("scipy.linalg.cython_blas", "dtrsv").get_pointer(),
                exported("scipy.linalg.cython_lapack", "dgesv").get_pointer()};
  // The signature may name its integer by a typedef, so ask the routine: it reports success by
  // writing a zero of its own width.
  std::int64_t size = 1, info = -1;
  double one = 1;
  char lower = 'L';
  reinterpret_cast<void (*)(char*, void*, double*, void*, void*)>(lapack.dpotrf)(
      &lower, &size, &one, &size, &info);
  lapack.wide_integers = info == 0;
  return lapack;
}

}  // namespace
}  // namespace klncc::bindings

// By this symbol threadpoolctl tells the module from others that are called _core.
extern "C" PYBIND11_EXPORT void klncc_core() {}

PYBIND11_MODULE(_core, module) {
  using namespace klncc::bindings;
  module.doc() = "The compiled core of klncc. It is private: use the klncc package.";
  prepare_runtimes(module, load_lapack());
  const char* names[] = {"baseline", "avx2", "avx512"};
  module.attr("instruction_set") = names[static_cast<int>(klncc::instruction_set())];
  bind_arrays(module);
  bind_study(module);
  bind_solver(module);
  bind_scan(module);
  bind_sampling(module);
}
