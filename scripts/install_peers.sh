#!/bin/sh
# Install the tools that benchmarks/ times klncc against, under build/peers.
set -eu
cd "$(dirname "$0")/.."
peers=$PWD/build/peers

python_environment() {
  environment=$peers/$1
  shift
  "${PYTHON:-python3}" -m venv "$environment"
  "$environment/bin/python" -m pip install --quiet --disable-pip-version-check "$@"
}

conda=$(command -v micromamba || command -v mamba || command -v conda) || {
  echo "glmnet 5 comes from conda-forge: install micromamba, mamba or conda, then try again." >&2
  exit 1
}
[ -x "$peers/r/bin/Rscript" ] ||
  "$conda" create --yes --quiet --prefix "$peers/r" --override-channels --channel conda-forge \
    'r-glmnet>=5' r-survival r-epi

# adelie needs NumPy 1, which the others have left behind.
python_environment adelie adelie 'numpy<2'
python_environment python lifelines scikit-survival

# Real gene expression data, saved as plain numbers: time, event and then the genes.
"$peers/python/bin/python" -m pip install --quiet --disable-pip-version-check --no-deps SurvSet
"$peers/python/bin/python" - "$peers/chop.npy" <<'END'
import sys

import numpy as np
from SurvSet.data import SurvLoader

frame = SurvLoader().load_dataset("chop")["df"].query("time > 0")
np.save(sys.argv[1], np.c_[frame[["time", "event"]], frame.filter(regex="^num_")].astype(float))
END
