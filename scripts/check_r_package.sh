#!/bin/sh
# R CMD check of r/, with its examples, tests and vignette. A note or a warning is a failure.
# Usage: scripts/check_r_package.sh PYTHON, where PYTHON has this checkout's klncc.
set -eu
RETICULATE_PYTHON=$("${1:?Give the Python that has klncc.}" -c 'import sys; print(sys.executable)')
cd "$(dirname "$0")/.."
root=$PWD
prefix=$root/build/r

# R comes from conda-forge, because Debian's reticulate misreads the arrays of NumPy 2.
packages="pandoc r-base r-broom r-car r-generics r-glmnet r-knitr r-mice r-reticulate r-rmarkdown
  r-survival r-testthat"
if [ "$(cat "$prefix/packages.txt" 2>/dev/null)" != "$packages" ]; then
  command -v micromamba >/dev/null || { echo "Checking r/ needs micromamba." >&2 && exit 1; }
  # shellcheck disable=SC2086
  micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge \
    $packages
  echo "$packages" >"$prefix/packages.txt"
fi

# Another R's libraries and settings must stay out, and nothing here needs CRAN.
unset R_HOME R_LIBS R_LIBS_SITE
rm -rf build/r-check
mkdir -p build/r-check/library build/r-check/repository/src/contrib
cd build/r-check
: >repository/src/contrib/PACKAGES
echo 'options(repos = c(CRAN = paste0("file://", Sys.getenv("KLNCC_R_REPOSITORY"))))' >Rprofile
export PATH="$prefix/bin:$PATH" RETICULATE_PYTHON R_LIBS_USER="$PWD/library" LC_ALL=C.UTF-8
export R_PROFILE_USER="$PWD/Rprofile" KLNCC_R_REPOSITORY="$PWD/repository" OPENBLAS_NUM_THREADS=1

R CMD build "$root/r"
R CMD check --no-manual klncc_*.tar.gz || { cat klncc.Rcheck/tests/*.fail 2>/dev/null; exit 1; }
grep -q '^Status: OK' klncc.Rcheck/00check.log
R_LIBS="$PWD/library" Rscript "$root/r/install.R" >install.log 2>&1 || { cat install.log; exit 1; }
tail -n 1 install.log
