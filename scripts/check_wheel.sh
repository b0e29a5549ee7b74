#!/bin/sh
# Build a wheel from the sdist with the given Python, and use it as someone without the checkout
# would, beside the oldest libraries that pyproject.toml allows. Then try the last of pandas 2.
set -eu
cd "$(dirname "$0")/.."
checkout=$PWD
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
# Paths under the base are hashed as relative, so ccache can reuse what the checkout compiled.
export TMPDIR="$scratch" CCACHE_BASEDIR="$scratch" PIP_DISABLE_PIP_VERSION_CHECK=1 PIP_QUIET=1

"$1" -m venv "$scratch/venv"
python=$scratch/venv/bin/python
"$python" -m pip install 'pip>=25.1' build
"$python" -m build --quiet --outdir "$scratch/dist" \
  -C cmake.define.KLNCC_WERROR="${KLNCC_WERROR:-OFF}"
"$python" scripts/check_wheel_contents.py "$scratch"/dist/*.whl

sed -n '/^dependencies/,/^\[dependency-groups/p' pyproject.toml |
  grep -o '[a-z0-9-]*>=[0-9.]*' | sed 's/>=/==/' >"$scratch/oldest.txt"
cd "$scratch"
cp -R "$checkout/README.md" "$checkout/pyproject.toml" "$checkout/benchmarks" "$checkout/docs" \
  "$checkout/examples" "$checkout/tests" .

echo "The wheel and no extra, on $("$python" --version), with $(xargs <oldest.txt)"
"$python" -m pip install --constraint oldest.txt dist/*.whl
"$python" examples/wilms.py

# Later releases of these two warn about the oldest matplotlib and scikit-learn.
"$python" -m pip install --constraint oldest.txt --group test 'pyparsing<3.3' 'pytest<9'
# Three pages need scikit-survival or tableone, and so newer libraries.
# In a search over a Pipeline, scikit-learn 1.7 and older, which are all that Python 3.10 has, pass
# no metadata on to `score`.
# The files that are ignored take long, and press only the core, which no library changes.
"$python" -m pytest --quiet --deselect 'tests/test_docs.py::test_page[docs/sklearn.md]' \
  --deselect 'tests/test_docs.py::test_page[docs/export.md]' \
  --deselect 'tests/test_docs.py::test_page[docs/case-biomarker.md]' \
  --deselect tests/interop/test_sklearn.py::test_a_search_over_a_pipeline \
  --deselect tests/interop/test_sklearn.py::test_strata_and_weights_are_routed \
  --ignore tests/engine/test_optimality.py --ignore tests/engine/test_segments_and_elimination.py \
  --ignore tests/engine/test_quick_routes.py --ignore tests/engine/test_larger_problems.py

"$python" -m pip install --upgrade 'pandas<3'
"$python" -m pytest --quiet tests/data tests/results tests/hard_inputs/test_*tables.py
