"""adelie at its default tolerance, given the column order that it prefers."""

import adelie
import numpy as np
from scipy import sparse

from benchmarks.tools.protocol import serve

FOLDS = 5


def as_cohort(data):
    """A matched set is a stratum whose cases leave at time 1 and its controls at time 2."""
    status = data["event"].astype(np.float64)
    start, stop = data.get("entry", np.zeros_like(status)), data.get("time", 2 - status)
    return {"start": start, "stop": stop, "status": status, "strata": data["strata"]}


def by_column(X):
    return sparse.csc_matrix(X).sorted_indices() if sparse.issparse(X) else np.asfortranarray(X)


def solve(X, family, lam, alpha=1.0):
    X = adelie.matrix.sparse(X) if sparse.issparse(X) else X
    state = adelie.grpnet(
        X, family, alpha=alpha, lmda_path=lam, intercept=False, early_exit=False, progress_bar=False
    )
    return {"coef": state.betas.toarray(), "lam": state.lmdas}


def path(data):
    if "time" not in data and (np.bincount(data["strata"]) == 2).all():
        return path_on_differences(data)
    X, outcome = by_column(data["X"]), as_cohort(data)
    return lambda: solve(X, adelie.glm.cox(**outcome), data["lam"], data["alpha"])


def path_on_differences(data):
    """Pairs are a logistic model of their differences, with half as many rows to average over."""
    first, second = np.argsort(data["strata"], kind="stable").reshape(-1, 2).T
    X, y = by_column(data["X"][first] - data["X"][second]), data["event"][first].astype(np.float64)

    def call():
        result = solve(X, adelie.glm.binomial(y), 2 * data["lam"], data["alpha"])
        return result | {"lam": result["lam"] / 2}

    return call


def cross_validation(data):
    """adelie cannot borrow, so one plain path stands for each fold and η. Nothing is scored."""
    outcome, folds = as_cohort(data), []
    for fold in range(FOLDS):
        kept = data["strata"] % FOLDS != fold
        training = {name: values[kept] for name, values in outcome.items()}
        training["strata"] = np.unique(training["strata"], return_inverse=True)[1]
        folds.append((np.asfortranarray(data["X"][kept]), training))

    def call():
        paths = [
            solve(X, adelie.glm.cox(**training), data["lam"])
            for X, training in folds
            for _ in data["eta"]
        ]
        return {**paths[-1], "kept": kept}

    return call


if __name__ == "__main__":
    serve(f"adelie {adelie.__version__}", {"path": path, "cross_validation": cross_validation})
