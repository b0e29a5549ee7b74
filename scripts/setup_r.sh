#!/bin/sh
# Make R callable from the given Python, or say why it isn't and fail.
# Missing pieces come from Debian when we have the right to install them, unless KLNCC_INSTALL_R=0.
set -eu
python=$1
debian_packages="r-base-core r-base-dev r-cran-survival r-cran-glmnet r-cran-epi r-cran-car"
debian_packages="$debian_packages r-cran-mice r-cran-mitml r-cran-survey r-cran-riskregression"

r_has_packages() {
  Rscript -e 'for (name in c("survival", "glmnet", "Epi", "car", "mice", "mitml", "survey", "riskRegression")) loadNamespace(name)' \
    >/dev/null 2>&1
}

# Debian's packages are of no use to an R that came from somewhere else.
debian_can_help() {
  [ "${KLNCC_INSTALL_R:-1}" != 0 ] && command -v apt-get >/dev/null &&
    [ "$(command -v Rscript || echo /usr/bin/Rscript)" = /usr/bin/Rscript ]
}

as_root() {
  if [ "$(id -u)" = 0 ]; then "$@"; else sudo -n "$@"; fi
}

install_r() {
  debian_can_help && as_root true 2>/dev/null || return 1
  echo "Installing from Debian: $debian_packages"
  # shellcheck disable=SC2086
  as_root apt-get update -qq &&
    as_root env DEBIAN_FRONTEND=noninteractive \
      apt-get install -qq --no-install-recommends $debian_packages >/dev/null
}

# rpy2 3.6 calls R_getVar, which older versions of R lack. A cached build may be for another R.
install_rpy2() {
  rpy2=$(Rscript -e 'cat(if (getRversion() >= "4.5") "rpy2>=3.6" else "rpy2==3.5.17")')
  "$python" -m pip uninstall --quiet --yes rpy2 rpy2-rinterface rpy2-robjects 2>/dev/null
  "$python" -m pip install --quiet --disable-pip-version-check --no-cache-dir "$rpy2"
}

give_up() {
  echo "$1" >&2
  echo "On Debian or Ubuntu: sudo apt-get install $debian_packages" >&2
  echo 'Elsewhere, install R and run in it: install.packages(c("survival", "glmnet", "Epi", "car", "mice", "mitml", "survey", "riskRegression"))' >&2
  exit 1
}

r_has_packages || { install_r && r_has_packages; } ||
  give_up "R with survival, glmnet, Epi, car, mice, mitml, survey and riskRegression was not found, and was not installed."

# rpy2 compiles against R, so its failure may only mean that R's development files are missing.
"$python" -c 'import rpy2.robjects' 2>/dev/null ||
  { { install_rpy2 || { install_r && install_rpy2; }; } && "$python" -c 'import rpy2.robjects'; } ||
  give_up "rpy2 could not be built or loaded for this R."
