#!/bin/sh
# Compile the core and its bindings for Windows and for an ARM Mac, with warnings as errors.
# To be quick, this neither optimises nor links: Zig would first have to build its C++ library.
set -eu
# shellcheck source=scripts/platforms/common.sh
. "$(dirname "$0")/common.sh"
flags=$(sed -n 's/^add_compile_options(\(.*\))$/\1/p' CMakeLists.txt)
objects=$checkout/build/wheels/objects
mkdir -p "$objects"

for target in windows macos; do
  choose_target $target
  pybind11=$("$tools/python" -c 'import pybind11; print(pybind11.get_include())')
  zig=$("$tools/python" -c 'import ziglang; print(ziglang.__path__[0])')/zig
  for source in $(find cpp/klncc cpp/bindings -name '*.cpp' | sort); do
    # shellcheck disable=SC2086
    "$zig" c++ -target "$zig_target" -std=c++17 -O0 -g0 -fno-sanitize=undefined $flags -Werror \
      -Icpp -isystem "$pybind11" -isystem "$headers" -c "$source" -o "$objects/$target.o"
  done
  echo "The core compiles for $zig_target."
done
