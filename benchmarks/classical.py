"""Textbook estimators, from statsmodels and lifelines, in one form that can answer any question.

A fit is evaluated at its estimate, and then one standard error to either side of it in each
independent direction. So its predictions have a first axis of these *points*. Any function of them,
such as a ratio of two averages, gets its standard error from `Classical.interval`. That is the
delta method, with central differences.
"""

from __future__ import annotations

import contextlib
import io
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import patsy
import statsmodels.api as sm
from lifelines import CoxPHFitter
from scipy import optimize, special, stats
from scipy.linalg import block_diag
from statsmodels.miscmodels.ordinal_model import OrderedModel
from statsmodels.miscmodels.tmodel import TLinearModel
from statsmodels.othermod.betareg import BetaModel

NORMAL = sm.families.Gaussian()
GAMMA = sm.families.Gamma(sm.families.links.Log())
POISSON = sm.families.Poisson()
BINOMIAL = sm.families.Binomial()


class Interval(NamedTuple):
    """An estimate with its 95% interval. A prediction of a quantile comes without one."""

    estimate: float
    lower: float | None = None
    upper: float | None = None
    error: float | None = None  # the standard error, of a classical estimate only

    @classmethod
    def around(cls, estimate: float, error: float, freedom: float = np.inf) -> Interval:
        half = stats.t.ppf(0.975, freedom) * error
        return cls(estimate, estimate - half, estimate + half, error)


@dataclass(frozen=True)
class Classical:
    """Each function takes a frame of rows and gives (points, rows). None is a thing not offered."""

    mean: Callable[..., np.ndarray] | None = None  # It also takes `label` or `time`, as ours does.
    link: Callable[[pd.DataFrame], np.ndarray] | None = None
    quantile: Callable[[pd.DataFrame, float], np.ndarray] | None = None
    freedom: float = np.inf

    def interval(self, values: np.ndarray) -> Interval:
        above, below = np.split(values[1:], 2)
        return Interval.around(values[0], np.linalg.norm(above - below) / 2, self.freedom)


def points(*parts: tuple[Any, Any]) -> np.ndarray:
    """The points, (points, parameters), of independent pairs of estimates and their covariance."""
    estimates = np.hstack([estimate for estimate, _ in parts])
    root = np.linalg.cholesky(block_diag(*(covariance for _, covariance in parts))).T
    return np.vstack([estimates, estimates + root, estimates - root])


def terms(X: pd.DataFrame, formula: str | None) -> Callable[[pd.DataFrame], np.ndarray]:
    """A function from rows to their design matrix. By default the columns' effects add up."""
    layout = patsy.dmatrix(formula or _additive(X), X).design_info
    return lambda rows: np.asarray(patsy.dmatrix(layout, rows))


def _additive(X: pd.DataFrame) -> str:
    return " + ".join(f"standardize({name})" if X[name].dtype == float else name for name in X)


def line_and_cubic(estimator: Callable, X: pd.DataFrame, *data: Any, **known: Any) -> list:
    """A fit that is told that x acts in a straight line, and if there is an x, one that is not."""
    cubic = f"{_additive(X)} + I(standardize(x) ** 2) + I(standardize(x) ** 3)"
    return [estimator(X, *data, formula=each, **known) for each in [None, cubic][: 1 + ("x" in X)]]


def glm(
    X: pd.DataFrame,
    y: Any,
    family: Any = NORMAL,
    formula: str | None = None,
    *,
    robust: bool = False,
    **known: Any,
) -> Classical:
    """A generalised linear model. `robust` takes sandwich errors, which assume no variance."""
    design, is_normal = terms(X, formula), family is NORMAL
    if is_normal:
        fit = sm.WLS(1.0 * y, design(X), known.get("var_weights", 1.0))
        fit = fit.fit(cov_type="HC2" if robust else "nonrobust")
    else:
        fit = sm.GLM(1.0 * y, design(X), family, **known)
        fit = fit.fit(cov_type="HC0" if robust else "nonrobust")
    at = points((fit.params, fit.cov_params()))

    def link(rows: pd.DataFrame) -> np.ndarray:
        return at @ design(rows).T

    return Classical(
        lambda rows, **_: family.link.inverse(link(rows)),
        None if is_normal else link,
        freedom=fit.df_resid if is_normal or robust else np.inf,
    )


def _with_shape(
    design: Callable, at: np.ndarray, inverse: Callable, distribution: Callable
) -> Classical:
    """A regression whose last parameter is a shape. `distribution` takes the mean and that."""

    def link(rows: pd.DataFrame) -> np.ndarray:
        return at[:, :-1] @ design(rows).T

    def law(rows: pd.DataFrame) -> Any:
        return distribution(inverse(link(rows)), at[:, -1:])

    return Classical(lambda rows: law(rows).mean(), link, lambda rows, p: law(rows).ppf(p))


def normal(X: pd.DataFrame, y: Any, formula: str | None = None, log: bool = False) -> Classical:
    """Least squares with normal errors, of y or of its log."""
    design = terms(X, formula)
    fit = sm.OLS(np.log(y) if log else y, design(X)).fit()
    at = points((fit.params, fit.cov_params()), (np.log(fit.scale) / 2, 0.5 / fit.df_resid))
    if log:
        return _with_shape(design, at, np.exp, lambda m, s: stats.lognorm(np.exp(s), scale=m))
    found = _with_shape(design, at, np.asarray, lambda m, s: stats.norm(m, np.exp(s)))
    return replace(found, link=None, freedom=fit.df_resid)


def student(X: pd.DataFrame, y: Any, freedom: float) -> Classical:
    """Maximum likelihood under Student errors, which is the efficient estimator for them."""
    design = terms(X, None)
    start = np.append(sm.OLS(y, design(X)).fit().params, np.std(y) / 3)
    with contextlib.redirect_stdout(io.StringIO()):  # It announces itself.
        model = TLinearModel(np.asarray(y), design(X), fix_df=freedom)
    fit = model.fit(start, method="bfgs", disp=False)
    at = points((fit.params, fit.cov_params()))
    found = _with_shape(design, at, np.asarray, lambda m, s: stats.t(freedom, m, np.abs(s)))
    return replace(found, link=None)


def quantile_regression(X: pd.DataFrame, y: Any, log: bool = False) -> Classical:
    """With arms alone, these are the arms' sample quantiles."""
    design, y = terms(X, None), np.log(y) if log else y
    centre, unit = np.median(y), np.std(y)

    def quantile(rows: pd.DataFrame, level: float) -> np.ndarray:
        fit = sm.QuantReg((y - centre) / unit, design(X)).fit(level)
        found = centre + unit * points((fit.params, fit.cov_params())) @ design(rows).T
        return np.exp(found) if log else found

    return Classical(quantile=quantile)


def poisson(X: pd.DataFrame, y: Any, **known: Any) -> Classical:
    found = glm(X, y, POISSON, **known)
    return replace(found, quantile=lambda rows, p: stats.poisson.ppf(p, found.mean(rows)))


def binomial(X: pd.DataFrame, y: Any, trials: Any, formula: str | None = None) -> Classical:
    return glm(X, y / trials, BINOMIAL, formula, var_weights=trials + 0.0 * y)


def negative_binomial(
    X: pd.DataFrame, y: Any, formula: str | None = None, **known: Any
) -> Classical:
    design = terms(X, formula)
    fit = sm.NegativeBinomial(y, design(X), **known).fit(disp=False, maxiter=500)
    at = points((fit.params, fit.cov_params()))
    return _with_shape(design, at, np.exp, lambda m, a: stats.nbinom(1 / a, 1 / (1 + a * m)))


def beta(X: pd.DataFrame, y: Any, formula: str | None = None) -> Classical:
    design = terms(X, formula)
    fit = BetaModel(np.asarray(y), design(X)).fit(disp=False)

    def distribution(mean: np.ndarray, log_precision: np.ndarray) -> Any:
        return stats.beta(mean * np.exp(log_precision), (1 - mean) * np.exp(log_precision))

    return _with_shape(design, points((fit.params, fit.cov_params())), special.expit, distribution)


def two_parts(X: pd.DataFrame, y: Any, formula: str | None = None) -> Classical:
    """A logistic regression for whether y is positive, and a gamma regression for its size."""
    design, y = terms(X, formula), np.asarray(y)
    whether = sm.Logit(1.0 * (y > 0), design(X)).fit(disp=False)
    size = sm.GLM(y[y > 0], design(X)[y > 0], GAMMA).fit()
    excess = size.deviance / size.nobs / 2
    shape = optimize.brentq(lambda k: np.log(k) - special.digamma(k) - excess, 1e-3, 1e6)
    at = points(
        (whether.params, whether.cov_params()),
        (size.params, size.normalized_cov_params / shape),
        (shape, 1 / (size.nobs * (special.polygamma(1, shape) - 1 / shape))),
    )

    def parts(rows: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
        first, second = (each @ design(rows).T for each in np.split(at[:, :-1], 2, axis=1))
        return special.expit(first), np.exp(second)

    def mean(rows: pd.DataFrame) -> np.ndarray:
        return np.multiply(*parts(rows))

    def quantile(rows: pd.DataFrame, level: float) -> np.ndarray:
        (chance, means), shapes = parts(rows), at[:, -1:]
        return stats.gamma.isf(np.minimum((1 - level) / chance, 1), shapes) * means / shapes

    return Classical(mean, lambda rows: np.log(mean(rows)), quantile)


def multinomial(X: pd.DataFrame, y: Any, formula: str | None = None) -> Classical:
    """The classes are 0, 1, 2 and so on."""
    design = terms(X, formula)
    fit = sm.MNLogit(np.asarray(y), design(X)).fit(disp=False)
    at = points((fit.params.T.ravel(), fit.cov_params())).reshape(-1, *fit.params.T.shape)
    at = np.pad(at, [(0, 0), (1, 0), (0, 0)])
    return Classical(lambda rows, label: special.softmax(at @ design(rows).T, axis=1)[:, label])


def proportional_odds(X: pd.DataFrame, y: Any, formula: str | None = None) -> Classical:
    design = terms(X, formula)
    model = OrderedModel(np.asarray(y), design(X)[:, 1:], distr="logit")
    fit = model.fit(method="bfgs", disp=False)
    at = points((fit.params, fit.cov_params()))

    def mean(rows: pd.DataFrame, label: int) -> np.ndarray:
        inputs = design(rows)[:, 1:]
        return np.array([model.predict(each, inputs)[:, label] for each in at])

    return Classical(mean)


def kaplan_meier(
    X: pd.DataFrame, y: Any, event: Any, horizon: float, entry: Any = None
) -> Classical:
    """A curve for each arm, with Greenwood's errors. With no time, it is the restricted mean."""
    z, y, event = np.asarray(X.z), np.asarray(y, float), np.asarray(event)
    fits = [
        sm.SurvfuncRight(y[own], event[own], None if entry is None else entry[own])
        for own in (z == 0, z == 1)
    ]
    hazards = [fit.n_events / fit.n_risk for fit in fits]
    variances = [h * (1 - h) / fit.n_risk + 1e-30 for h, fit in zip(hazards, fits, strict=True)]
    at = points(*zip(hazards, map(np.diag, variances), strict=True))
    steps = np.split(at, [len(hazards[0])], axis=1)
    curves = [np.cumprod(1 - np.pad(each, [(0, 0), (1, 0)]), axis=1) for each in steps]

    def of_arm(arm: int, time: float | None) -> np.ndarray:
        times = fits[arm].surv_times
        if time is None:
            return curves[arm] @ np.diff(np.minimum([0, *times, np.inf], horizon))
        return curves[arm][:, np.searchsorted(times, time, "right")]

    def mean(rows: pd.DataFrame, time: float | None = None) -> np.ndarray:
        return np.column_stack([of_arm(0, time), of_arm(1, time)])[:, np.asarray(rows.z)]

    def quantile(rows: pd.DataFrame, level: float) -> np.ndarray:
        """The error is from Brookmeyer and Crowley's interval."""
        found = [(fit.quantile(level), np.ptp(fit.quantile_ci(level)) / 3.92) for fit in fits]
        return points(*((q, error**2 + 1e-18) for q, error in found))[:, np.asarray(rows.z)]

    return Classical(mean, quantile=quantile)


def pseudo_values(
    X: pd.DataFrame, y: Any, event: Any, horizon: float, formula: str | None = None
) -> Classical:
    """Kaplan-Meier adjusted for covariates: least squares on its jackknife pseudo-values."""
    y, event = np.asarray(y, float), np.asarray(event)
    times = np.unique(y[event & (y <= horizon)])
    ended, at_risk = event[:, None] & (y[:, None] == times), y[:, None] >= times
    whole = np.cumprod(1 - ended.sum(axis=0) / at_risk.sum(axis=0))
    without = np.cumprod(1 - (ended.sum(axis=0) - ended) / (at_risk.sum(axis=0) - at_risk), axis=1)
    curves = np.column_stack([np.ones(len(y)), len(y) * whole - (len(y) - 1) * without])

    @cache
    def fit(time: float | None) -> Classical:
        if time is None:
            return glm(X, curves @ np.diff([0, *times, horizon]), NORMAL, formula, robust=True)
        return glm(
            X, curves[:, np.searchsorted(times, time, "right")], NORMAL, formula, robust=True
        )

    return Classical(lambda rows, time=None: fit(time).mean(rows))


def cox(
    X: pd.DataFrame,
    y: Any,
    event: Any,
    horizon: float,
    entry: Any = None,
    weights: Any = None,
    formula: str | None = None,
) -> Classical:
    """Cox's model, with Breslow's baseline. Weights are a survey's, and get sandwich errors."""
    design, y, event = terms(X, formula), np.asarray(y, float), np.asarray(event)
    table = pd.DataFrame(design(X)[:, 1:]).add_prefix("term").assign(y=y, event=event)
    given = {"entry_col": entry, "weights_col": weights}
    given = {name: values for name, values in given.items() if values is not None}
    names = {name: name for name in given}
    fit = CoxPHFitter().fit(
        table.assign(**given), "y", "event", robust=weights is not None, **names
    )
    covariance = fit.variance_matrix_ if weights is None else np.diag(fit.standard_errors_**2)
    times, weights = np.unique(y[event & (y <= horizon)]), given.get("weights_col", np.ones(len(y)))
    ended = event & (y == times[:, None])
    at_risk = (y >= times[:, None]) & (given.get("entry_col", -1) < times[:, None])
    # Given the coefficients, the error of Breslow's estimator is independent of theirs.
    at = points((fit.params_, covariance), (ended @ weights, np.diag(ended @ weights**2)))
    coefficients, events = np.split(at, [len(fit.params_)], axis=1)

    def link(rows: pd.DataFrame) -> np.ndarray:
        return coefficients @ design(rows)[:, 1:].T

    steps = events / ((weights * np.exp(link(X))) @ at_risk.T)
    baseline = np.pad(steps.cumsum(axis=1), [(0, 0), (1, 0)])
    lengths = np.diff([0, *times, horizon])

    def mean(rows: pd.DataFrame, time: float | None = None) -> np.ndarray:
        risks = np.exp(link(rows))
        if time is not None:
            return np.exp(-risks * baseline[:, [np.searchsorted(times, time, "right")]])
        distinct, place = np.unique(risks, axis=1, return_inverse=True)
        each = zip(distinct, baseline, strict=True)
        return np.array([np.exp(-np.outer(r, h)) @ lengths for r, h in each])[:, place.ravel()]

    return Classical(mean, link)
