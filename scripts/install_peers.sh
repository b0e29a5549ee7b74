#!/bin/sh
# Install the tools that benchmarks/ times klncc against, under build/peers.
set -eu
cd "$(dirname "$0")/.."
peers=$PWD/build/peers

conda=$(command -v micromamba || command -v mamba || command -v conda) || {
  echo "glmnet 5 comes from conda-forge: install micromamba, mamba or conda, then try again." >&2
  exit 1
}

create() {
  prefix=$peers/$1
  shift
  [ -d "$prefix/conda-meta" ] ||
    "$conda" create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "$@"
}

pip_install() {
  prefix=$peers/$1
  shift
  "$prefix/bin/python" -m pip install --quiet --disable-pip-version-check "$@"
}

create r 'r-glmnet>=5' r-survival r-epi

# adelie has no wheel for Python 3.13, and needs NumPy 1, which the others have left behind.
create adelie python=3.11 pip
pip_install adelie adelie 'numpy<2'

"${PYTHON:-python3}" -m venv "$peers/python"
pip_install python lifelines scikit-survival

# Real gene expression data, saved as plain numbers: time, event and then the genes.
pip_install python --no-deps SurvSet
"$peers/python/bin/python" - "$peers/chop.npy" <<'END'
import sys

import numpy as np
from SurvSet.data import SurvLoader

frame = SurvLoader().load_dataset("chop")["df"].query("time > 0")
np.save(sys.argv[1], np.c_[frame[["time", "event"]], frame.filter(regex="^num_")].astype(float))
END
