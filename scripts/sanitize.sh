#!/bin/sh
# Run the core under AddressSanitizer and UBSan: alone, and then from the tests that press it most.
# The given Python needs the build and test groups. It takes GCC and a system LAPACK.
set -eu
cd "$(dirname "$0")/.."
python=$1
build=$PWD/build/sanitize

PATH="$(dirname "$python"):$PATH" "$python" -m pip install --quiet --disable-pip-version-check \
  --no-build-isolation --no-deps --upgrade --target "$build/site" -C build-dir="$build" \
  -C install.strip=false -C cmake.define.KLNCC_SANITIZE=ON -C cmake.define.KLNCC_TESTS=ON .

for cap in baseline avx2 avx512; do
  echo "core_tests, with instructions up to $cap"
  KLNCC_SIMD=$cap "$build/core_tests"
done

# Python is not instrumented, so ASan is loaded first, with the C++ library whose throws it hooks.
# Python never frees some memory, so leaks are sought in core_tests alone.
LD_PRELOAD="$(c++ -print-file-name=libasan.so) $(c++ -print-file-name=libstdc++.so)"
export LD_PRELOAD PYTHONPATH="$build/site" ASAN_OPTIONS=detect_leaks=0 UBSAN_OPTIONS=print_stacktrace=1
"$python" -c 'import sys, klncc; assert klncc._core.__file__.startswith(sys.argv[1])' "$build"
# A sanitizer's report would die with the process if pytest captured its file descriptor.
"$python" -m pytest --quiet --capture=sys -p no:cacheprovider tests/core tests/engine \
  tests/inference tests/results tests/scan tests/hard_inputs/test_numbers.py \
  tests/test_sampling.py --ignore tests/inference/test_assisted.py
