# shellcheck shell=sh disable=SC2034
# What the scripts in this folder share. They run on Debian or Ubuntu on x86-64, with micromamba.
# Toolchains and other systems' Pythons are kept in KLNCC_CACHE, and fetched when first needed.
cd "$(dirname "$0")/../.." || exit
checkout=$PWD
mkdir -p "${KLNCC_CACHE:=build/platforms}"
cache=$(cd "$KLNCC_CACHE" && pwd)
version=${KLNCC_WHEEL_PYTHON:-3.12}
abi=cp$(echo "$version" | tr -d .)
tools=$cache/tools/bin
export PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_ROOT_USER_ACTION=ignore PIP_QUIET=1
export ZIG_GLOBAL_CACHE_DIR="$cache/zig" ZIG_LOCAL_CACHE_DIR="$cache/zig"

fail() {
  echo "$1" >&2
  exit 1
}

# once STAMP COMMAND...: run the command, unless it has succeeded with today's dependencies.
once() {
  stamp=$1
  shift
  recipe=$({ echo "$*" && sed -n '1,/^\[tool\./p' "$checkout/pyproject.toml"; } | cksum)
  [ "$(cat "$stamp" 2>/dev/null)" != "$recipe" ] || return 0
  "$@"
  echo "$recipe" >"$stamp"
}

from_debian() {
  dpkg --verify "$@" >/dev/null 2>&1 && return
  root=
  [ "$(id -u)" = 0 ] || root=sudo
  $root apt-get update -qq
  $root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends \
    -o DPkg::Lock::Timeout=600 "$@" >/dev/null
}

# from_conda FOLDER PLATFORM PACKAGE...
from_conda() {
  folder=$1 subdir=$2
  shift 2
  [ "$(cat "$folder/packages.txt" 2>/dev/null)" != "$*" ] || return 0
  command -v micromamba >/dev/null || fail "Install micromamba, which is needed to fetch $*."
  rm -rf "$folder"
  micromamba create --yes --quiet --prefix "$folder" --platform "$subdir" --override-channels \
    --channel conda-forge "$@"
  echo "$*" >"$folder/packages.txt"
}

install_tools() {
  "${PYTHON:-python3}" -m venv "$cache/tools"
  "$tools/python" -m pip install 'pip>=25.1'
  "$tools/python" -m pip install --group "$checkout/pyproject.toml:wheels"
}

# Fetches a target's Python into `home`, and sets its `headers` and the `tag` of its wheel.
choose_target() {
  home=$cache/python$version-$1
  headers=$home/include/python$version
  case $1 in
    linux-x86_64) tag=manylinux_2_17_x86_64 subdir=linux-64 ;;
    linux-aarch64) tag=manylinux_2_17_aarch64 subdir=linux-aarch64 ;;
    windows) tag=win_amd64 subdir=win-64 zig_target=x86_64-windows-gnu headers=$home/include ;;
    macos) tag=macosx_11_0_arm64 subdir=osx-arm64 zig_target=aarch64-macos.11.0 ;;
    *) fail "No target is called $1. There are linux-x86_64, linux-aarch64, windows and macos." ;;
  esac
  from_conda "$home" "$subdir" "python=$version"
  once "$cache/tools.stamp" install_tools
}
