"""A scan against a loop of coxph or clogit, with each marker on its own rows."""

import numpy as np
import pytest

from r_validation.studies import COHORTS, MATCHED, fit_both, load

LOOP = """
one_marker <- function(name) {
  e <- d[!is.na(d[[name]]), ]
  e$marker <- e[[name]]
  refit <- function(f, ...) do.call(fitter, c(list(f, e, control = tight, ...), options(e)))
  small <- refit(f)
  large <- refit(update(f, . ~ . + marker))
  init <- append(coef(small), 0, which(names(coef(large)) == "marker") - 1)
  start <- refit(update(f, . ~ . + marker), init = init)
  b <- coef(large)[["marker"]]
  se <- sqrt(vcov(large)["marker", "marker"])
  ratio <- 2 * (large$loglik[2] - small$loglik[2])
  c(b, se, if (is.null(large$naive.var)) c(ratio, start$score) else c((b / se)^2, NA))
}
t(sapply(paste0("m", 0:3), one_marker))
"""
CASES = [(name, ties) for name in COHORTS for ties in ("efron", "breslow") if "near" not in name]
CASES += [("infert n:m", ties) for ties in ("exact", "efron", "breslow")]
CASES += [("infert offset", "exact"), ("bdendo", "exact")]


@pytest.mark.parametrize(("name", "ties"), CASES)
def test_real_studies(r, name, ties):
    study, rng = {**COHORTS, **MATCHED}[name], np.random.default_rng(0)
    data = load(r, study)
    z = rng.normal(size=(len(data), 4))
    z[:, 1::2] = np.exp(z[:, 1::2])
    z[:, 2:][rng.random((len(data), 2)) < 0.15] = np.nan
    data[names := ["m0", "m1", "m2", "m3"]] = z
    model = fit_both(
        r, data, study.formula, ties, weights=study.weights and "w", cluster=study.cluster
    )
    given = {"weights": study.weights and "w", "cluster": study.cluster}
    options = "".join(f", {key} = e${column}" for key, column in given.items() if column)
    r.run(f"fitter <- {'coxph' if name in COHORTS else 'clogit'}")
    r.run(f"options <- function(e) list(method = ties{options})")
    expected = r.array(LOOP)

    table = model.scan(names)
    np.testing.assert_allclose(table[["estimate", "se", "statistic"]], expected[:, :3], 1e-6, 1e-8)
    if table.attrs["test"] == "lr":
        np.testing.assert_allclose(
            model.scan(names, test="score").statistic, expected[:, 3], 1e-6, 1e-8
        )
