#!/bin/sh
# python.sh TARGET ARGUMENT...: run a target's Python in the checkout, with its wheel from dist/ and
# the tests' libraries installed. Windows runs under wine, and linux-aarch64 under qemu.
set -eu
# shellcheck source=scripts/platforms/common.sh
. "$(dirname "$0")/common.sh"
target=$1
shift
choose_target "$target"
# Without saved bytecode, every Python that a test starts would compile pandas and SciPy again.
unset PYTHONPATH PYTHONDONTWRITEBYTECODE
site=$home/lib/python$version/site-packages
platforms=$(seq -f "--platform manylinux_2_%g_${target#linux-}" 28 -1 17)
libraries=pytest

start_wine() {
  wine wineboot --init 2>/dev/null
  wine winecfg -v win10
}

case $target in
  linux-x86_64)
    target_python() { "$home/bin/python" "$@"; }
    ;;
  linux-aarch64)
    from_debian qemu-user
    # The oldest glibc that today's NumPy and SciPy accept.
    from_conda "$cache/glibc-aarch64" linux-64 sysroot_linux-aarch64=2.28
    target_python() {
      qemu-aarch64 -cpu cortex-a72 -L "$cache/glibc-aarch64/aarch64-conda-linux-gnu/sysroot" \
        "$home/bin/python$version" "$@"
    }
    ;;
  windows)
    from_debian wine wine64
    # NumPy needs Microsoft's C library, which comes with this Python, in place of wine's.
    export WINEPREFIX="$cache/wine" WINEDEBUG=-all LC_ALL=C.UTF-8 \
      WINEDLLOVERRIDES='mscoree,mshtml=;winedbg.exe=d;ucrtbase=n,b'
    once "$cache/wine.stamp" start_wine
    [ -f "$home/bcryptprimitives.dll" ] || "$tools/python" -m ziglang cc -target "$zig_target" \
      -shared -O2 -s scripts/platforms/bcryptprimitives.c -ladvapi32 -o "$home/bcryptprimitives.dll"
    rm -f "$home/DLLs/_wmi.pyd" # wine lacks what it calls, and Python can do without it
    site=$home/Lib/site-packages platforms="--platform win_amd64"
    # pip reads a requirement's conditions as on Linux, and so would leave the last two out.
    libraries="--group test --group docs colorama tzdata"
    # Under wine, Python cannot start if its streams are ordinary files.
    target_python() {
      status=$(mktemp)
      { wine "$home/python.exe" "$@" </dev/null 2>&1 || echo $? >"$status"; } | cat
      set -- "$(cat "$status" && rm "$status")"
      return "${1:-0}"
    }
    ;;
  *) fail "The wheel for $target cannot be run on Linux." ;;
esac

wheel=$(ls dist/*-"$abi-$tag".whl) || fail "Run \`make wheels\` first."
install_libraries() {
  rm -rf "$site"
  # shellcheck disable=SC2086
  "$tools/python" -m pip install --target "$site" --python-version "$version" $platforms \
    --only-binary :all: --no-compile pip $libraries "$wheel"
  rm -rf "$site"/klncc* "$home/wheel.stamp"
  # Bytecode is the same on every processor, and slow to make under qemu.
  [ "$target" != linux-aarch64 ] || (
    choose_target linux-x86_64
    "$home/bin/python" -m compileall -qq -x /tests/ "$site/numpy" "$site/pandas" "$site/scipy"
  )
}
install_wheel() {
  target_python -m pip install --no-index --no-deps --no-compile --force-reinstall "$wheel"
}
once "$home/libraries.stamp" install_libraries >&2
once "$home/wheel.stamp" install_wheel "$(cksum <"$wheel")" >&2
target_python "$@"
