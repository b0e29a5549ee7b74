#!/bin/sh
# build_wheel.sh TARGET: build the wheel of linux-x86_64, linux-aarch64, windows or macos in dist/.
set -eu
# shellcheck source=scripts/platforms/common.sh
. "$(dirname "$0")/common.sh"
target=$1
choose_target "$target"
build=$checkout/build/wheels/$target-$abi
export PATH="$tools:$PATH"

case $target in
  linux-*)
    # Not Zig: Python ends a daemon thread through GCC's unwinder, which Zig's C++ library can't use.
    processor=${target#linux-}
    gcc=$cache/gcc-$processor
    from_debian ccache
    from_conda "$gcc" linux-64 "gxx_impl_$subdir=14" "sysroot_$subdir=2.17"
    export CCACHE_DIR="${CCACHE_DIR:-$cache/ccache}" CCACHE_BASEDIR="$checkout"
    suffix=.cpython-${abi#cp}-$processor-linux-gnu.so
    set -- CMAKE_SYSTEM_NAME=Linux CMAKE_CXX_COMPILER_LAUNCHER=ccache \
      CMAKE_CXX_COMPILER="$gcc/bin/$processor-conda-linux-gnu-g++" \
      CMAKE_MODULE_LINKER_FLAGS='-s -static-libstdc++ -Wl,--exclude-libs,ALL'
    ;;
  windows)
    processor=AMD64 suffix=.$abi-win_amd64.pyd
    set -- CMAKE_SYSTEM_NAME=Windows KLNCC_ZIG_TARGET="$zig_target" \
      Python_LIBRARY="$home/libs/python${abi#cp}.lib"
    ;;
  macos)
    processor=arm64 suffix=.cpython-${abi#cp}-darwin.so
    # The module is never installed under another name, but CMake insists on a tool for that.
    set -- CMAKE_SYSTEM_NAME=Darwin KLNCC_ZIG_TARGET="$zig_target" CMAKE_INSTALL_NAME_TOOL=true
    ;;
esac
set -- "$@" CMAKE_SYSTEM_PROCESSOR="$processor" KLNCC_WERROR="${KLNCC_WERROR:-OFF}" \
  PYBIND11_USE_CROSSCOMPILING=ON Python_EXECUTABLE="$tools/python" Python_INCLUDE_DIR="$headers"
for setting; do
  shift
  set -- "$@" -C "cmake.define.$setting"
done

echo "Building the wheel for $target and Python $version."
rm -rf "$build/wheel"
SETUPTOOLS_EXT_SUFFIX=$suffix python -m pip wheel --no-build-isolation --no-deps \
  --wheel-dir "$build/wheel" -C build-dir="$build" -C cmake.python-hints=false \
  -C install.strip=false "$@" .
wheel=$build/wheel/$(wheel tags --remove --python-tag "$abi" --abi-tag "$abi" \
  --platform-tag "$tag" "$build"/wheel/*.whl)
case $target in
  linux-*)
    # conda-forge's compiler names its own folder as a place to look for libraries.
    wheel unpack --dest "$build/wheel/unpacked" "$wheel" >/dev/null
    patchelf --remove-rpath "$build"/wheel/unpacked/*/klncc/_core.*.so
    wheel pack --dest-dir "$build/wheel" "$build"/wheel/unpacked/* >/dev/null
    auditwheel show "$wheel" | tr '\n' ' ' | grep -q "platform tag: *\"$tag\"" ||
      fail "The module does not fit the tag $tag. To see why, run: $tools/auditwheel show $wheel"
    ;;
esac
python scripts/check_wheel_contents.py "$wheel"
mkdir -p dist
rm -f dist/*-"$abi-$tag".whl
mv "$wheel" dist
