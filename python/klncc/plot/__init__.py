"""Plots of results. Each draws on the matplotlib ``ax`` that it is given, and returns it."""

from klncc._extras import needs

with needs("matplotlib", "plot"):
    import matplotlib.axes  # noqa: F401

from klncc.plot._dose_response import dose_response
from klncc.plot._estimates import risk_curves
from klncc.plot._forest import forest
from klncc.plot._paths import coef_path, stability_paths
from klncc.plot._scan import qq, volcano
from klncc.plot._tuning import cv_curve, cv_surface
from klncc.plot._validation import calibration, decision_curve, roc

__all__ = [
    "calibration",
    "coef_path",
    "cv_curve",
    "cv_surface",
    "decision_curve",
    "dose_response",
    "forest",
    "qq",
    "risk_curves",
    "roc",
    "stability_paths",
    "volcano",
]
