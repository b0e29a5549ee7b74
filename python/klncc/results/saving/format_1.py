"""From a file of format 1 to one of format 2."""

from __future__ import annotations

from klncc.results.saving.values import Field

# Format 1 recorded what the ratios of matched sets estimate only by this note.
_NESTED = "The controls were sampled from risk sets, so the ratios are hazard ratios."


def upgraded(saved: Field) -> Field:
    """It is changed in place. Whatever is damaged is left for the reader to report."""
    cohort = saved.at("design").value == "cohort"
    nested = _NESTED in saved.at("report").at("notes").words()
    saved.value["effect"] = "hazard ratio" if cohort or nested else "odds ratio"
    saved.value.setdefault("uninformed", [])
    saved.value.update(assistance=None, agreement=None, own_baseline=None)
    for column in saved.at("report").at("beside").items():
        column.value["se"] = ["NaN"] * len(column.at("coef").numbers())
    for coding in (saved.at("coding"), saved.at("joint_coding")):
        if coding.value is not None:
            strata = coding.at("strata" if cohort else "risk_strata").value
            coding.value.update(risk_strata=strata, matching=[])
    if (baseline := saved.at("baseline")).value is not None:
        for curve in baseline.at("curves").items():
            if isinstance(curve.value, dict):
                curve.value.update(start="-Infinity", end=baseline.at("horizon").value)
    return saved
