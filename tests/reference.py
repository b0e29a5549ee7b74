"""A slow, obvious NumPy twin of everything that klncc minimises. It never imports klncc.

    data = Data(X, event, strata)                      # matched sets; a cohort also has `time`
    problem = objective(data, externals=[Model({"a": 0.5})], etas=[1.0], lam=0.1)
    problem.value(beta), problem.residual(beta), problem.minimise()

Every likelihood is -l = A(lp) - (weights * event) . lp, where A is a list of log-sum-exp terms.
"""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations

import numpy as np
import pandas as pd
from scipy.linalg import block_diag

# ---- Likelihoods


@dataclass(frozen=True)
class Term:
    """mass * log(sum over outcomes s of multiplier[s] * exp(outcomes[s] . lp[rows]))."""

    mass: float
    rows: np.ndarray
    outcomes: np.ndarray
    multiplier: np.ndarray

    def log_total(self, lp):
        kept = self.multiplier > 0
        scores = (self.outcomes @ lp[self.rows])[kept]
        return scores.max() + np.log(self.multiplier[kept] @ np.exp(scores - scores.max()))

    def probabilities(self, lp):
        return self.multiplier * np.exp(self.outcomes @ lp[self.rows] - self.log_total(lp))


def exact_term(rows, cases, weight):
    """Enumerates every way to choose the cases of a set."""
    outcomes = np.array([np.isin(rows, chosen) for chosen in combinations(rows, cases)], float)
    return Term(weight, rows, outcomes, np.ones(len(outcomes)))


def tied_terms(rows, failing, weights, ties):
    """One term for each event: Efron's rule lets the tied rows leave the risk set by degrees."""
    count = failing.sum()
    gone = np.arange(count) / count if ties == "efron" else np.zeros(count)
    mass = weights[failing].mean()
    return [Term(mass, rows, np.eye(len(rows)), weights * (1 - part * failing)) for part in gone]


@dataclass(frozen=True)
class Data:
    """One data set: matched sets if `time` is None, and otherwise a stratified cohort."""

    X: pd.DataFrame
    event: np.ndarray
    strata: np.ndarray | None = None
    time: np.ndarray | None = None
    entry: np.ndarray | None = None
    weights: np.ndarray | None = None
    offset: np.ndarray | None = None
    ties: str = "exact"

    def _given(self, values, default):
        return np.full(len(self.X), default) if values is None else np.asarray(values)

    @cached_property
    def row_weights(self):
        return self._given(self.weights, 1.0).astype(float)

    @cached_property
    def shift(self):
        return self._given(self.offset, 0.0)

    @cached_property
    def observed(self):
        return self.row_weights * np.asarray(self.event)

    @cached_property
    def size(self):
        return self.row_weights.sum()

    @cached_property
    def groups(self):
        labels = self._given(self.strata, 0)
        return [np.flatnonzero(labels == label) for label in np.unique(labels)]

    @cached_property
    def terms(self):
        make = self._set_terms if self.time is None else self._stratum_terms
        return [term for rows in self.groups for term in make(rows)]

    def _set_terms(self, rows):
        cases, weight = self.observed[rows] > 0, self.row_weights[rows[0]]
        if not cases.any():
            return []
        if self.ties == "exact":
            return [exact_term(rows, cases.sum(), weight)]
        terms = tied_terms(rows, cases, np.ones(len(rows)), self.ties)
        return [replace(term, mass=weight) for term in terms]

    def _stratum_terms(self, rows):
        time, entry = np.asarray(self.time), self._given(self.entry, -np.inf)
        terms = []
        for now in np.unique(time[rows][self.observed[rows] > 0]):
            at_risk = rows[(entry[rows] < now) & (now <= time[rows])]
            failing = (time[at_risk] == now) & (self.observed[at_risk] > 0)
            terms += tied_terms(at_risk, failing, self.row_weights[at_risk], self.ties)
        return terms

    def cumulant(self, lp):
        return sum(term.mass * term.log_total(lp) for term in self.terms)

    def expected(self, lp):
        """The gradient of A: each row's expected (weighted) number of events."""
        total = np.zeros(len(lp))
        for term in self.terms:
            total[term.rows] += term.mass * term.probabilities(lp) @ term.outcomes
        return total

    def curvature(self, lp, X):
        """X' (the Hessian of A) X."""
        total = np.zeros((X.shape[1], X.shape[1]))
        for term in self.terms:
            chance, sums = term.probabilities(lp), term.outcomes @ X[term.rows]
            centred = sums - chance @ sums
            total += term.mass * centred.T @ (chance[:, None] * centred)
        return total

    def linear(self, beta):
        return self.X.to_numpy(float) @ np.asarray(beta) + self.shift

    def loglik(self, beta):
        return self.observed @ self.linear(beta) - self.cumulant(self.linear(beta))

    def score(self, beta):
        return self.X.to_numpy(float).T @ (self.observed - self.expected(self.linear(beta)))

    def information(self, beta):
        return self.curvature(self.linear(beta), self.X.to_numpy(float))

    def estimate(self):
        """The ordinary fit."""
        return objective(self).minimise()

    def has(self, name):
        return name in self.X and self.X[name].notna().any()

    def varies(self, name):
        if not self.has(name):
            return False
        values = self.X[name].to_numpy(float)
        return any(len(set(values[rows][self.row_weights[rows] > 0])) > 1 for rows in self.groups)

    def variance(self, name):
        values = self.X[name].to_numpy(float)
        mean = np.average(values, weights=self.row_weights)
        return np.average((values - mean) ** 2, weights=self.row_weights)

    def columns(self, names):
        """The named columns, with zeros for those that it lacks."""
        return self.X.reindex(columns=names).fillna(0.0).to_numpy(float).copy()


# ---- A convex problem, and what it means to have solved it


@dataclass
class Problem:
    """Σ c A(X b + offset) - linear . b + b . quadratic b / 2 + Σ weight ‖(scale b)[group]‖."""

    names: list
    scale: np.ndarray
    linear: np.ndarray
    quadratic: np.ndarray
    parts: list = field(default_factory=list)  # (c, data, X)
    norms: list = field(default_factory=list)  # (weight, positions)

    def value(self, beta):
        beta = np.asarray(beta)
        fit = sum(c * data.cumulant(X @ beta + data.shift) for c, data, X in self.parts)
        lasso = sum(w * np.linalg.norm((self.scale * beta)[group]) for w, group in self.norms)
        return fit - self.linear @ beta + beta @ self.quadratic @ beta / 2 + lasso

    def gradient(self, beta):
        """Of the smooth part."""
        fit = sum(c * X.T @ data.expected(X @ beta + data.shift) for c, data, X in self.parts)
        return fit - self.linear + self.quadratic @ beta

    def hessian(self, beta):
        fit = sum(c * data.curvature(X @ beta + data.shift, X) for c, data, X in self.parts)
        return fit + self.quadratic

    def residual(self, beta):
        """The largest violation of optimality, on the sigma scale, over the gradient at zero."""
        beta = np.asarray(beta, float)
        slope, scaled = self.gradient(beta) / self.scale, beta * self.scale
        violation = np.abs(slope)
        for weight, group in self.norms:
            length = np.linalg.norm(scaled[group])
            if length > 0:
                violation[group] = np.abs(slope[group] + weight * scaled[group] / length)
            else:
                violation[group] = max(np.linalg.norm(slope[group]) - weight, 0.0)
        return violation.max() / max(np.abs(self.gradient(0 * beta) / self.scale).max(), 1e-8)

    def minimise(self, start=None):
        """Damped Newton steps, for a problem with no lasso term."""
        assert not any(weight for weight, _ in self.norms)
        beta = np.zeros(len(self.names)) if start is None else np.array(start, float)
        for _ in range(100):
            step = np.linalg.lstsq(self.hessian(beta), self.gradient(beta), rcond=None)[0]
            if np.linalg.eigvalsh(self.hessian(beta) / np.outer(self.scale, self.scale))[0] < 1e-12:
                break
            if np.abs(step * self.scale).max() < 1e-9:
                return beta - step
            value = self.value(beta)
            while self.value(beta - step) > value + 1e-12 * (1 + abs(value)):
                step /= 2
            beta = beta - step
        raise ArithmeticError("the objective has no finite minimum")


# ---- Lenders


@dataclass(frozen=True)
class Model:
    """An external model: named coefficients, or a score and the columns that it covers."""

    coef: dict | None = None
    score: np.ndarray | None = None
    covers: list | None = None
    cov: np.ndarray | None = None
    method: str = "kl"
    absent: str = "zero"

    @property
    def names(self):
        return list(self.coef if self.covers is None else self.covers)

    def linear(self, data):
        if self.score is not None:
            return self.score + data.shift
        return data.columns(list(self.coef)) @ np.array(list(self.coef.values())) + data.shift


def pseudo_events(data, model):
    return data.expected(model.linear(data))


def reduction(target, lp, known, names):
    """The matrix R, known x names, by which a reduced model sees beta_o + B beta_m."""
    X = target.columns(names)
    H = target.curvature(lp, X)
    o = [names.index(name) for name in known]
    R = np.linalg.pinv(H[np.ix_(o, o)], rcond=1e-11, hermitian=True) @ H[o]
    R[:, o] = np.eye(len(o))
    return R


def view(target, model, names):
    """The columns that a model has, and the matrix from our coefficients to those that it sees."""
    known = [name for name in model.names if name in names]
    if model.absent == "adjust":
        return known, reduction(target, model.linear(target), known, names)
    return known, np.eye(len(names))[[names.index(name) for name in known]]


def kl_pull(target, model, names):
    """What a kappa of 1 adds to X'w."""
    excess = pseudo_events(target, model) - target.observed
    if model.absent == "zero":
        return target.columns(names).T @ excess
    known, R = view(target, model, names)
    return R.T @ target.columns(known).T @ excess


def kappas(etas):
    etas = np.array(etas, float)
    return np.isinf(etas).astype(float) if np.isinf(etas).any() else etas / (1 + etas.sum())


def linearisation(target, known, names, otherwise):
    """R and c, such that a reduced model's coefficients are R beta - c at the target's own fit."""
    try:
        own = dict(zip(target.X, target.estimate(), strict=True))
    except ArithmeticError:
        return reduction(target, otherwise, known, names), np.zeros(len(known))
    R = reduction(target, target.linear(list(own.values())), known, names)
    reduced = replace(target, X=target.X[known]).estimate()
    return R, R @ [own.get(name, 0) for name in names] - reduced


def as_source(target, source, names, absent, penalised=False):
    """The source's data, and its columns."""
    X = source.columns(names)
    lacking = [j for j, name in enumerate(names) if target.has(name) and not source.has(name)]
    if absent == "adjust" and lacking:
        known = [name for name in names if source.has(name) and target.has(name)]
        if penalised:  # the offset is how far the target's own coefficients move without the rest
            with suppress(ArithmeticError):
                own = dict(zip(target.X, target.estimate(), strict=True))
                moved = replace(target, X=target.X[known]).estimate() - [own[k] for k in known]
                return replace(source, offset=source.shift + source.columns(known) @ moved), X
        R, c = linearisation(target, known, names, target.shift)
        X[:, lacking] = source.columns(known) @ R[:, lacking]
        source = replace(source, offset=source.shift - source.columns(known) @ c)
    return source, X


def shares(datasets, tau, weighting):
    """c_k and u_k, with the target first."""
    sizes = np.array([data.size for data in datasets])
    pi = sizes / sizes.sum()
    s = (1 - tau) * pi
    s[0] = 1 - s[1:].sum()
    return (s / sizes.sum(), pi) if weighting == "share" else (s / sizes, s)


def column_scales(datasets, u, names, standardize):
    """Gamma squared and sigma. Sigma is 1 for a column that carries no information."""
    present = np.array([[data.varies(name) for name in names] for data in datasets])
    gamma2 = u @ present
    sigma = np.ones(len(names))
    for j in np.flatnonzero(gamma2 > 0) if standardize else ():
        holders = np.flatnonzero(present[:, j])
        variances = [datasets[k].variance(names[j]) for k in holders]
        sigma[j] = np.sqrt(np.average(variances, weights=u[holders]))
    return gamma2, sigma


def union(datasets):
    return list(dict.fromkeys(name for data in datasets for name in data.X))


def add_elastic_net(problem, positions, strength, groups, lam, alpha):
    """`strength` is v Gamma^2 and `groups` a label, for each of the positions."""
    positions, groups = np.array(positions, int), np.array(groups)
    ridge = lam * (1 - alpha) * strength * problem.scale[positions] ** 2
    problem.quadratic[positions, positions] += ridge
    for label in np.unique(groups):
        members = groups == label
        problem.norms.append((lam * alpha * np.linalg.norm(strength[members]), positions[members]))


def add_parameter_transfer(problem, target, model, eta, size):
    (known, R), c = view(target, model, problem.names), 0
    if model.absent == "adjust" and any(target.varies(n) for n in target.X if n not in known):
        R, c = linearisation(target, known, problem.names, model.linear(target))
    if model.method == "l2":
        metric = np.diag(problem.scale[[problem.names.index(name) for name in known]] ** 2)
    else:
        kept = [model.names.index(name) for name in known]
        metric = np.linalg.inv(np.asarray(model.cov)[np.ix_(kept, kept)]) / size
    problem.quadratic += eta * R.T @ metric @ R
    problem.linear += eta * R.T @ metric @ (np.array([model.coef[name] for name in known]) + c)


def add_deviations(problem, datasets):
    """Appends a coefficient (k, name) for each column that varies in source k and elsewhere."""
    free = [
        (k, j)
        for k, source in enumerate(datasets)
        for j, name in enumerate(problem.names)
        if k > 0 and source.varies(name) and sum(data.varies(name) for data in datasets) > 1
    ]
    owner, column = np.array(free, int).reshape(-1, 2).T
    problem.parts = [
        (c, data, np.hstack([X, X[:, column] * (owner == k)]))
        for k, (c, data, X) in enumerate(problem.parts)
    ]
    extra = sum(c * X.T @ data.observed for c, data, X in problem.parts)[len(problem.names) :]
    problem.linear = np.concatenate([problem.linear, extra])
    problem.quadratic = block_diag(problem.quadratic, np.zeros((len(free), len(free))))
    problem.scale = np.concatenate([problem.scale, problem.scale[column]])
    problem.names = problem.names + [(k, problem.names[j]) for k, j in free]
    return owner, column


def objective(
    target,
    *,
    externals=(),
    etas=(),
    sources=(),
    tau=0.0,
    weighting="share",
    absent="zero",
    deviation=None,
    lam=0.0,
    alpha=1.0,
    penalty_factor=None,
    penalty_groups=None,
    standardize=True,
):
    """The whole objective. `absent` is the sources' rule; factors and groups go by position."""
    datasets = [target, *sources]
    names = union(datasets)
    count = len(names)
    c, u = shares(datasets, tau, weighting)
    gamma2, sigma = column_scales(datasets, u, names, standardize)
    coded = [
        (target, target.columns(names)),
        *(as_source(target, s, names, absent, lam > 0) for s in sources),
    ]
    parts = [(weight, *pair) for weight, pair in zip(c, coded, strict=True)]
    linear = sum(weight * X.T @ data.observed for weight, data, X in parts)
    problem = Problem(names, sigma, linear, np.zeros((count, count)), parts)

    lenders = list(zip(externals, etas, strict=True))
    by_kl = [(model, eta) for model, eta in lenders if model.method == "kl"]
    for (model, _), kappa in zip(by_kl, kappas([eta for _, eta in by_kl]), strict=True):
        problem.linear += c[0] * kappa * kl_pull(target, model, names)
    for model, eta in lenders:
        if model.method != "kl":
            add_parameter_transfer(problem, target, model, eta, sum(d.size for d in datasets))

    strength = gamma2 * (1.0 if penalty_factor is None else np.asarray(penalty_factor))
    groups = np.arange(count) if penalty_groups is None else np.asarray(penalty_groups)
    add_elastic_net(problem, range(count), strength, groups, lam, alpha)
    if deviation is not None:
        owner, column = add_deviations(problem, datasets)
        for k in np.unique(owner):
            own = np.flatnonzero(owner == k)
            scaled = deviation * strength[column[own]]
            add_elastic_net(problem, count + own, scaled, groups[column[own]], lam, alpha)
    return problem


def multitask(tasks, *, lam=0.0, alpha=1.0, standardize=True):
    """The l2,1 objective, with a coefficient (task, name) for each column that varies in a task."""
    datasets = list(tasks.values())
    names = union(datasets)
    _, u = shares(datasets, 0.0, "share")
    _, sigma = column_scales(datasets, u, names, standardize)
    own = {task: [name for name in names if data.varies(name)] for task, data in tasks.items()}
    labels = [(task, name) for task in tasks for name in own[task]]
    row = np.array([names.index(name) for _, name in labels])
    parts = [
        (1 / data.size, data, data.columns(names)[:, row] * [owner == task for owner, _ in labels])
        for task, data in tasks.items()
    ]
    linear = sum(c * X.T @ data.observed for c, data, X in parts)
    problem = Problem(labels, sigma[row], linear, np.zeros((len(row), len(row))), parts)
    for j in np.unique(row):
        members = np.flatnonzero(row == j)
        scaled = lam * np.sqrt(len(members) / len(tasks))
        problem.norms.append((alpha * scaled, members))
        problem.quadratic[members, members] += (1 - alpha) * scaled * sigma[j] ** 2
    return problem
