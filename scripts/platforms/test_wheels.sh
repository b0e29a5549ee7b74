#!/bin/sh
# Build and test the wheels of the targets in ON. Under wine and qemu, arguments go to pytest,
# and TESTS names the tests to run in place of the usual ones.
set -eu
cd "$(dirname "$0")/../.."
python=scripts/platforms/python.sh
printed=build/wheels
mkdir -p $printed
summary='' failed=''

# step NAME COMMAND...: run the command, and note how it ended and how long it took.
step() {
  name=$1 began=$(date +%s) result=passed
  shift
  "$@" || result=FAILED failed=1
  summary="$summary$result in $(($(date +%s) - began)) s: $name\n"
  [ $result = passed ]
}

run_readme() {
  $python "$1" -c 'import klncc; print(klncc._core.__file__, klncc._core.instruction_set)' &&
    PYTHONIOENCODING=utf-8 $python "$1" -W error $printed/readme.py >"$printed/$1.txt" &&
    diff --strip-trailing-cr $printed/linux-x86_64.txt "$printed/$1.txt"
}

# run_tests TARGET ARGUMENT...: a test that hangs ends the run, and shows where it was.
run_tests() {
  # To start, Dask waits for Windows' clock to give the same time five times, which wine's never does.
  [ "$1" != windows ] || set -- "$@" \
    --deselect tests/scan/test_markers.py::test_blocks_run_on_a_dask_cluster \
    --deselect tests/tuning/test_parallel.py::test_the_same_call_runs_on_a_dask_cluster
  system=$1
  shift
  $python "$system" -m pytest --quiet -rsfE -p no:cacheprovider \
    -o faulthandler_timeout=900 -o faulthandler_exit_on_timeout=true "$@"
}

# shellcheck disable=SC2016
sed -n '/^```python$/,/^```$/{/^```/!p}' README.md >$printed/readme.py
rm -f $printed/*.txt
# The others must print what Linux on x86-64 does, so it always goes first.
for target in linux-x86_64 $(echo "${ON:-windows linux-aarch64}" | sed s/linux-x86_64//); do
  step "the wheel for $target" scripts/platforms/build_wheel.sh "$target" || continue
  step "the README's example on $target" run_readme "$target" || true
  case $target in
    # `make test` runs the rest here.
    linux-x86_64) tests="tests/core/test_instruction_sets.py tests/core/test_threads.py" ;;
    windows) tests=${TESTS:-tests} ;;
    # qemu is some 35 times slower, so it gets the tests that press the core's arithmetic.
    *) tests=${TESTS:-tests/engine tests/inference tests/test_published_values.py} ;;
  esac
  # A filter such as -k may leave none of the few tests on x86-64, so those get no arguments.
  # shellcheck disable=SC2086
  if [ "$target" = linux-x86_64 ]; then
    step "the tests on $target" run_tests "$target" $tests
  else
    step "the tests on $target" run_tests "$target" $tests "$@"
  fi || true
done

printf '\n%b' "$summary"
[ -z "$failed" ]
