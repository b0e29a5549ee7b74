#!/bin/sh
# Test the wheels in dist/ that can run on Linux. Arguments go to pytest.
set -eu
cd "$(dirname "$0")/../.."
python=scripts/platforms/python.sh
printed=build/wheels
mkdir -p $printed
failed=

# shellcheck disable=SC2016
sed -n '/^```python$/,/^```$/{/^```/!p}' README.md >$printed/readme.py
for target in linux-x86_64 windows linux-aarch64; do
  $python $target -c 'import klncc; print(klncc._core.__file__, klncc._core.instruction_set)'
  PYTHONIOENCODING=utf-8 $python $target -W error $printed/readme.py >$printed/$target.txt &&
    diff --strip-trailing-cr $printed/linux-x86_64.txt $printed/$target.txt &&
    echo "The README's example prints the same on $target." || failed="$failed readme-$target"
done

$python windows -m pytest --quiet -rsfE -p no:cacheprovider tests "$@" || failed="$failed windows"
# qemu is some 35 times slower, so it gets the tests that press the core's arithmetic.
$python linux-aarch64 -m pytest --quiet -p no:cacheprovider tests/engine tests/inference \
  tests/test_published_values.py "$@" || failed="$failed linux-aarch64"

[ -z "$failed" ] || { echo "FAILED:$failed" >&2 && exit 1; }
echo "All platforms passed."
