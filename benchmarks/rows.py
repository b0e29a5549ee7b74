"""What is measured. Another shape is one more entry in a table."""

from dataclasses import replace

import numpy as np

from benchmarks.checks import Budget, Memory, Race, Ratio
from benchmarks.measure import Job
from benchmarks.sweep import SWEEP
from benchmarks.workloads import (
    Workload,
    cohort,
    expression,
    infert,
    matched,
    sparse_study,
    with_markers,
)

LASSO = ("adelie", "glmnet")

SMALL = matched(400, 200)
WIDE = matched(500, 5000)
TALL = matched(10_000, 200)
COX_TALL = cohort(10_000, 500, strata=4)
MANY_SETS = matched(20_000, 50)
MANY_ROWS = cohort(200_000, 50)
ETA_GRID = replace(matched(2000, 20), eta=(0, *np.geomspace(0.01, 100, 49)))
TUNING = Job("cross_validation", replace(SMALL, eta=(0, *np.geomspace(0.05, 20, 9))))
ORDINARY = matched(300, 6, controls=2)
MANY_MARKERS = with_markers(ORDINARY, 20_000)
NINETY = matched(6000, 90, controls=3)
SCARCE = matched(168, 302, controls=2)


def fit(title: str, workload: Workload, target: float) -> Race:
    return Race(title, Job("fit", workload), ("coxph.fit",), target)


def path(title: str, workload: Workload, target: float | None, *more_peers: str) -> Race:
    return Race(title, Job("path", workload), LASSO + more_peers, target)


def scan(title: str, workload: Workload, missing: float, target: float | None) -> Race:
    job = Job("scan", with_markers(workload, 2000, missing))
    return Race(f"scan of 2,000 markers, {title}", job, ("coxph.fit loop",), target)


def score_scan(title: str, form: str, workload: Workload = MANY_MARKERS) -> Ratio:
    jobs = Job(f"score_{form}", workload), Job(f"read_{form}", workload)
    return Ratio(f"score tests of 20,000 markers over summing them: {title}", jobs, 3)


def borrowing(title: str, task: str, workload: Workload, eta: float) -> Ratio:
    jobs = Job(task, replace(workload, eta=(eta,))), Job(task, workload)
    return Ratio(f"η = {eta} over η = 0: {title}", jobs, 1.2)


def growth(title: str, task: str, large: Workload, small: Workload) -> Ratio:
    return Ratio(f"ten times the {title}", (Job(task, large), Job(task, small)), 12)


def threads(title: str, job: Job, target: float) -> Ratio:
    return Ratio(f"one thread over two: {title}", (job, replace(job, threads=2)), target, False)


def memory(title: str, workload: Workload) -> Memory:
    return Memory(f"extra memory over the input: {title}", Job("memory", workload), 1.5)


# fmt: off
RACES = {
    "path-small": path("path, 400 sets of 1:4 × 200", SMALL, 10),
    "path-pairs": path("path, 1,000 pairs × 1,000", matched(1000, 1000, controls=1), 6),
    "path-pairs-tall": path("path, 10,000 pairs × 100", matched(10_000, 100, controls=1), 8),
    "path-pairs-wide": path("path, 300 pairs × 10,000", matched(300, 10_000, controls=1), 6),
    "path-net": path("path with α = 0.05, 300 sets of 1:2 × 5,000",
                     replace(matched(300, 5000, controls=2), alpha=0.05), 10),
    "path-wide": path("path, 500 sets of 1:4 × 5,000", WIDE, 10),
    "path-tall": path("path, 10,000 sets of 1:4 × 200", TALL, 10),
    "cox-path-tall": path("Cox path, 10,000 rows × 500, 4 strata", COX_TALL, 5),
    "cox-path-wide": path("Cox path, 1,000 rows × 5,000", cohort(1000, 5000), 5, "scikit-survival"),
    "cox-path-genes": path("Cox path, real expression data, 412 rows × 3,833", expression(), 10),
    "cox-path-widest": path("Cox path, 300 rows × 20,000", cohort(300, 20_000), 10),
    "sparse-tall": path("sparse Cox path, 20,000 rows × 2,000, 1% ones",
                        sparse_study(20_000, 2000, 0.01), 6),
    "sparse-wide": path("sparse Cox path, 3,000 rows × 7,500, 1.3% ones",
                        sparse_study(3000, 7500, 0.013), 4),
    "sparse-lasso": Race("sparse lasso at a tenth of the largest λ, 20,000 sets of 1:4 × 5,000, "
                         "0.4% ones",
                         Job("path", replace(sparse_study(100_000, 5000, 0.004, 5), share=0.1)),
                         ("adelie",)),
    "fit-small": fit("fit with SEs, 300 sets of 1:2 × 6", ORDINARY, 2),
    "fit-narrow": fit("fit with SEs, 50,000 sets of 1:3 × 5", matched(50_000, 5, controls=3), 8),
    "fit": Race("fit with SEs, 20,000 sets of 1:4 × 50",
                Job("fit", MANY_SETS), ("coxph.fit", "clogit"), 10),
    "fit-formula": Race("fit by formula, 20,000 sets of 1:4 × 50",
                        Job("formula", MANY_SETS), ("clogit",), 50),
    "fit-exact": Race("exact fit with SEs, 2,000 sets of 2 to 5 cases and 5 to 15 controls × 20",
                      Job("fit", matched(2000, 20, cases=range(2, 6), controls=range(5, 16))),
                      ("clogit",), 1),
    "cox-fit-small": fit("Cox fit with SEs, 5,000 rows × 10", cohort(5000, 10), 5),
    "cox-fit-narrow": fit("Cox fit with SEs, 500,000 rows × 5", cohort(500_000, 5), 5),
    "cox-fit-late": fit("Cox fit with SEs, 200,000 rows × 10, late entry",
                        cohort(200_000, 10, late_entry=0.8), 10),
    "cox-fit-medium": fit("Cox fit with SEs, 80,000 rows × 40", cohort(80_000, 40), 10),
    "cox-fit": Race("Cox fit with SEs, 200,000 rows × 50",
                    Job("fit", MANY_ROWS), ("coxph.fit", "coxph", "lifelines"), 10),
    "cox-fit-formula": Race("Cox fit by formula, 200,000 rows × 50",
                            Job("formula", MANY_ROWS), ("coxph",)),
    "infert": Race("small fit, `infert`", Job("fit", infert()), ("clogit",), 10),
    "infert-formula": Race("small fit by formula, `infert`",
                           Job("formula", infert()), ("clogit",), 1),
    "eta-grid": Race("50 values of η, 2,000 sets of 1:4 × 20 (peer: 50 plain fits)",
                     Job("eta_grid", ETA_GRID), ("coxph.fit",), 30),
    "cv": Race("5 folds × 10 η × 100 λ, 400 sets of 1:4 × 200 (peer: 50 plain paths)",
               TUNING, ("adelie",), 15),
    "sample": Race("1:4 sample of about 5,000 cases from 100,000",
                   Job("sample", cohort(100_000, 1, censoring=0.95)), ("ccwc",), 300),
}
CALLS = {
    "call-cv": Budget("`fit_cv` of η, 300 sets of 1:2 × 6", Job("choose_eta", ORDINARY), 25),
    "call-compare": Budget("`compare`, the same", Job("compare", ORDINARY), 250),
    "call-tidy": Budget("`tidy()`, above the fit",
                        Job("tidy", ORDINARY), 0.3, Job("fit", ORDINARY)),
    "call-summary": Budget("`summary()`, above the fit",
                           Job("summary", ORDINARY), 1, Job("fit", ORDINARY)),
    "call-firth": Ratio("Firth over a plain fit, 6,000 sets of 1:3 × 90",
                        (Job("firth", NINETY), Job("fit", NINETY)), 5),
    "call-profile": Ratio("profile intervals over a plain fit, the same",
                          (Job("profile", NINETY), Job("fit", NINETY)), 40),
    "call-adjust": Ratio('`absent="adjust"` over `"zero"`: lasso `fit_cv`, 168 sets of 1:2 × 302',
                         (Job("absent_adjust", SCARCE), Job("absent_zero", SCARCE)), 2),
}
SCALING = {
    "eta-path": borrowing("path, 400 sets of 1:4 × 200", "path", SMALL, 1),
    "eta-fit": borrowing("fit, 20,000 sets of 1:4 × 50", "estimate", MANY_SETS, 4),
    "eta-cox": borrowing("Cox path, 10,000 rows × 500", "path", COX_TALL, 1),
    "growth-rows": growth("rows: path, 10,000 sets of 1:4 × 200", "path", TALL, matched(1000, 200)),
    "growth-cox": growth("rows: Cox fit, 200,000 × 50", "fit", MANY_ROWS, cohort(20_000, 50)),
    "growth-columns": growth("columns: path to 100 active, 500 sets of 1:4 × 5,000", "path",
                             replace(WIDE, active=100), replace(matched(500, 500), active=100)),
    "memory-tall": memory("path, 10,000 sets of 1:4 × 200", TALL),
    "memory-wide": memory("path, 500 sets of 1:4 × 5,000", WIDE),
    "memory-narrow": memory("path, 100,000 sets of 1:4 × 20", matched(100_000, 20)),
    "memory-cox": memory("Cox path, 10,000 rows × 500", COX_TALL),
    "memory-sparse": memory("sparse Cox path, 50,000 rows × 1,000, 10% ones",
                            sparse_study(50_000, 1000, 0.1)),
    "threads-cv": threads("5 folds × 10 η × 100 λ", TUNING, 1.7),
    "threads-path": threads("path, 10,000 sets of 1:4 × 200", Job("path", TALL), 1.4),
    "threads-fit": threads("fit, 20,000 sets of 1:4 × 50", Job("fit", MANY_SETS), 1.4),
    "threads-cox": threads("Cox fit, 200,000 rows × 50", Job("fit", MANY_ROWS), 1.4),
}
SCANS = {
    "scan-sets": scan("300 sets of 1:2 × 6", ORDINARY, 0, 20),
    "scan-sets-missing": scan("10% missing, the same", ORDINARY, 0.1, None),
    "scan-cox": scan("cohort of 900 × 6", cohort(900, 6), 0, None),
    "scan-cox-missing": scan("10% missing, the same", cohort(900, 6), 0.1, None),
    "scan-score-bytes": score_scan("int8", "bytes"),
    "scan-score-columns": score_scan("float64, stored by marker", "columns"),
    "scan-score-rows": score_scan("float64, stored by row", "rows"),
    "scan-score-cox": score_scan("the same, in a cohort", "rows",
                                 with_markers(cohort(900, 6), 20_000)),
}
# fmt: on
TABLES: dict[str, dict[str, Race | Ratio | Budget | Memory]] = {
    "Against the fastest peer": RACES,
    "Random shapes": SWEEP,
    "Scans of markers": SCANS,
    "Calls that no peer has": CALLS,
    "Borrowing, growth, memory and threads": SCALING,
}
