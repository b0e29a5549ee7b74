#!/bin/sh
# Run tests/ and r_validation/ with the given Python. Further arguments go to pytest.
# Without R, run tests/ and say what was left out. With KLNCC_REQUIRE_R=1, fail instead.
set -eu
cd "$(dirname "$0")/.."
python=$1
shift

if scripts/setup_r.sh "$python"; then
  exec "$python" -m pytest tests r_validation "$@"
fi
if [ "${KLNCC_REQUIRE_R:-0}" = 1 ]; then
  echo "KLNCC_REQUIRE_R=1, and R cannot be used." >&2
  exit 1
fi

status=0
"$python" -m pytest tests "$@" || status=$?
cat >&2 <<BANNER

********************************************************************************
  r_validation/ WAS NOT RUN: nothing was compared with a live R.
  It needs R with survival, glmnet, Epi and survey, and rpy2. To see what is missing
  and how to get it, run: scripts/setup_r.sh $python
********************************************************************************
BANNER
exit $status
