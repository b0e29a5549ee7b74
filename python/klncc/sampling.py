"""Draw a nested case-control sample from a cohort."""

from __future__ import annotations

import datetime
import secrets
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, Literal

import narwhals as nw
import numpy as np
import pandas as pd
from narwhals.typing import IntoDataFrame

from klncc import _core
from klncc._data import settings
from klncc._data.cohort import Cohort, open_table
from klncc._data.column import Array, listing
from klncc._data.frame import Frame
from klncc._data.matching_mark import marked
from klncc._data.sampled import ADDED, RISK_STRATUM, stratum_label
from klncc._types import TableLike
from klncc.errors import DataError, warn

_MOST_ROWS = 100_000_000


def sample_ncc(
    cohort: TableLike,
    *,
    time: str,
    event: str,
    entry: str | None = None,
    controls: int | Literal["all"],
    match: str | Sequence[str] = (),
    caliper: Mapping[str, float | datetime.timedelta] | None = None,
    id: str | None = None,
    case_fraction: float = 1.0,
    seed: int | None = None,
    prefix: str = "",
) -> IntoDataFrame:
    """Give each case a set of controls, drawn at random from those at risk at its time.

    This is incidence-density sampling. A row is at risk on (entry, time], so a later case, or one
    at the same time, can be a control, and a person can serve in several sets. A set that has too
    few eligible controls takes them all, and one warning counts such sets.

    Parameters
    ----------
    cohort
        A pandas, polars or Arrow table, or a dict of columns. The columns named below must have no
        missing values, but wholly empty rows are left out with a warning.
    time, event, entry
        The names of the columns for the end of follow-up, its outcome (0/1), and its start.
    controls
        How many controls each case gets, or ``"all"`` for whole risk sets.
    match
        Columns in which a control must equal its case.
    caliper
        For each column, the furthest that a control may be from its case, as in ``{"age": 2}``.
        A column of dates takes a ``Timedelta``. Absolute risk cannot be had from such a sample.
    id
        The column that names the person, if people have several (entry, time] rows. Their rows are
        checked not to overlap, so that nobody is at risk twice or is their own control.
    case_fraction
        The fraction of the cases that get a set: a simple random sample, of at least one.
    seed
        The same seed and cohort give the same sample on every platform. ``None`` gives a new one.
    prefix
        Goes before the name of each added column, for a cohort that already uses one of them.

    Returns
    -------
    DataFrame
        A table of the cohort's kind (pandas for a dict), with the cohort's columns and those below.
        Sets are in order of matching stratum and then time, each with its case first.

        - ``set``, ``case``: the set's number from 0, and 1 for its case or 0 for a control.
        - ``set_time``, ``at_risk``: the case's time, and the number of rows eligible then, the case
          included.
        - ``cohort_row``: the row's position in the cohort, from 0.
        - ``case_fraction``, ``caliper``: the fraction of the cases that were sampled, and whether a
          caliper was used. After matching, the fraction's decimals past the ninth record that
          the sample was matched, so do not round it.
        - ``risk_stratum``: the matching stratum, if ``match`` was given.

    Examples
    --------
    >>> import klncc
    >>> cohort = klncc.datasets.load_wilms()
    >>> sample = klncc.sample_ncc(cohort, time="edrel", event="rel", controls=2, seed=1)
    >>> len(sample), sample["set"].nunique()
    (1713, 571)
    """
    rule = Cohort.read(_open(cohort, prefix), time, event, entry, id, match, caliper)
    frame, is_case, calipers = rule.frame, rule.event, list(rule.calipers.values())
    wanted = None if controls == "all" else settings.whole(controls, "controls", 1)
    events = int(np.count_nonzero(is_case))
    cases = _cases_to_sample(case_fraction, events)
    seed = secrets.randbits(64) if seed is None else settings.whole(seed, "seed", 0, 2**64 - 1)

    columns = (rule.time, rule.entry, is_case, rule.stratum, calipers)
    draw = partial(_core.sample_risk_sets, *columns, cases=cases, seed=seed)
    most_controls = min(wanted or len(is_case), len(is_case))
    if cases * (most_controls + 1) > _MOST_ROWS:
        _refuse_too_large(at_risk=draw(controls=0)[2], controls=most_controls)
    rows, sizes, at_risk = draw(controls=most_controls)
    _report_short_sets(sizes, wanted)

    sets, first = np.repeat(np.arange(cases), sizes), np.cumsum(sizes) - sizes
    case = (np.arange(len(rows)) == first[sets]).astype(np.int64)
    fraction = marked(cases / events, strata=bool(rule.match), caliper=bool(calipers))
    design = (np.full(len(rows), value) for value in (fraction, bool(calipers)))
    cohort_rows = rows if frame.rows.kept is None else frame.rows.kept[rows]
    values = (sets, case, rule.time[rows[first]][sets], at_risk[sets], cohort_rows, *design)
    added: dict[str, Array | int] = dict(zip(ADDED, values, strict=True))
    if len(rule.match) == 1:
        added[RISK_STRATUM] = frame.position(*rule.match)
    elif rule.match:
        added[RISK_STRATUM] = _stratum_labels(rule, rows)
    sample: IntoDataFrame = _assemble(
        cohort, cohort_rows, {prefix + k: v for k, v in added.items()}
    )
    return sample


def _open(cohort: Any, prefix: str) -> Frame:
    frame = open_table(cohort, "cohort")
    if not isinstance(prefix, str):
        raise DataError(f'prefix must be text, such as "ncc_", not {prefix!r}.')
    if clashes := [
        prefix + name for name in (*ADDED, RISK_STRATUM) if prefix + name in frame.names
    ]:
        raise DataError(
            f"The sample needs the column names {listing(clashes)}, which the cohort already uses. "
            f'Rename its columns, or pass prefix="ncc_{prefix}" to rename the added ones.'
        )
    return frame


def _cases_to_sample(case_fraction: float, events: int) -> int:
    fraction = settings.number(case_fraction, "case_fraction", 0, 1)
    if fraction == 0:
        raise DataError("case_fraction must be above 0, or there would be no sets.")
    return max(1, round(fraction * events))


def _refuse_too_large(at_risk: Array, controls: int) -> None:
    rows = int(np.minimum(at_risk, controls + 1).sum())
    if rows > _MOST_ROWS:
        raise DataError(
            f"The sample would have {rows:,} rows, and the limit is {_MOST_ROWS:,}. Ask for fewer "
            "controls or a lower case_fraction, or fit the whole cohort with CoxModel."
        )


def _report_short_sets(sizes: Array, wanted: int | None) -> None:
    short, alone = np.count_nonzero(sizes <= (wanted or 1)), np.count_nonzero(sizes == 1)
    if not short:
        return
    message = f"{short:,} of {len(sizes):,} sets are short of controls: too few rows were eligible."
    if alone:
        message += (
            f" In {alone:,} of them the case has no control. Such sets stay as single rows, which "
            "add nothing to a fit but count towards absolute risk."
        )
    warn(message)


def _stratum_labels(cohort: Cohort, rows: Array) -> Array:
    used, codes = np.unique(cohort.stratum[rows], return_inverse=True)
    labels = [stratum_label(cohort.match, cohort.stratum_labels[code]) for code in used]
    return np.array(labels, dtype=object)[codes]


def _assemble(cohort: Any, rows: Array, added: Mapping[str, Array | int]) -> Any:
    """The cohort's rows and the added columns. A number stands for a copy of the column there."""
    if isinstance(cohort, pd.DataFrame | Mapping | list | np.ndarray):
        taken = pd.DataFrame(cohort).take(rows).reset_index(drop=True)
        new = {k: taken.iloc[:, v] if isinstance(v, int) else v for k, v in added.items()}
        return pd.concat([taken, pd.DataFrame(new, copy=False)], axis=1)

    table = nw.from_native(cohort, eager_only=True)[rows]
    series = partial(nw.new_series, backend=table.implementation)
    return table.with_columns(
        table[:, v].alias(k) if isinstance(v, int) else series(k, v) for k, v in added.items()
    ).to_native()
