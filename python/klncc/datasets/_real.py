"""Public data sets, with R's names and values. data/NOTICE.md gives their credit and licences."""

from importlib.resources import files

import pandas as pd


def load_wilms() -> pd.DataFrame:
    """Load relapse in 4,028 children of the National Wilms Tumor Study.

    This is ``nwtco`` in R's survival. Breslow and Chatterjee (1999); LGPL, version 2 or later.

    Returns
    -------
    pandas.DataFrame
        The columns ``seqno`` (id), ``instit`` and ``histol`` (histology by the local and the
        central laboratory: 1 favourable, 2 unfavourable), ``stage`` (1 to 4), ``study`` (3 or 4),
        ``rel`` (relapse), ``edrel`` (days to relapse or censoring), ``age`` (months) and
        ``in.subcohort``.

    Examples
    --------
    >>> import klncc
    >>> klncc.datasets.load_wilms().shape
    (4028, 9)
    """
    return _read("nwtco")


def load_rotterdam() -> pd.DataFrame:
    """Load 2,982 breast cancer patients of the Rotterdam tumour bank.

    This is ``rotterdam`` in R's survival. Royston and Altman (2013); LGPL, version 2 or later.

    Returns
    -------
    pandas.DataFrame
        The columns ``pid``, ``year`` and ``age`` (at surgery), ``meno``, ``size`` (three classes,
        in mm), ``grade``, ``nodes``, ``pgr`` and ``er`` (receptors, fmol/l), ``hormon``,
        ``chemo``, ``rtime`` and ``recur`` (days to relapse, and whether it came), and likewise
        ``dtime`` and ``death``.

    Examples
    --------
    >>> import klncc
    >>> klncc.datasets.load_rotterdam().shape
    (2982, 15)
    """
    return _read("rotterdam", size=["<=20", "20-50", ">50"])


def load_gbsg() -> pd.DataFrame:
    """Load 686 patients of a German Breast Cancer Study Group trial.

    This is ``gbsg`` in R's survival. Royston and Altman (2013); LGPL, version 2 or later.

    Returns
    -------
    pandas.DataFrame
        The columns ``pid``, ``age``, ``meno``, ``size`` (mm), ``grade``, ``nodes``, ``pgr`` and
        ``er`` (receptors, fmol/l), ``hormon``, and ``rfstime`` and ``status`` (days to recurrence
        or death, and whether it came).

    Examples
    --------
    >>> import klncc
    >>> klncc.datasets.load_gbsg().shape
    (686, 11)
    """
    return _read("gbsg")


def load_infert() -> pd.DataFrame:
    """Load a matched study of infertility, with 83 cases and 165 controls.

    This is ``infert`` in R. Trichopoulos and others (1976); GPL, version 2 or 3.

    Returns
    -------
    pandas.DataFrame
        The columns ``education``, ``age`` and ``parity`` (matched on), ``induced`` and
        ``spontaneous`` (earlier abortions: 0, 1, or 2 for more), ``case``, ``stratum`` (83 sets of
        one case) and ``pooled.stratum`` (63 sets, some of several cases).

    Examples
    --------
    >>> import klncc
    >>> klncc.datasets.load_infert().shape
    (248, 8)
    """
    return _read("infert", education=["0-5yrs", "6-11yrs", "12+ yrs"])


def _read(name: str, **levels: list[str]) -> pd.DataFrame:
    factors = {column: pd.CategoricalDtype(order) for column, order in levels.items()}
    with (files("klncc.datasets") / "data" / f"{name}.csv").open("rb") as file:
        return pd.read_csv(file).astype(factors)
