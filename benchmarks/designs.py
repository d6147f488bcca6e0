"""The designs of the agreement suite. Each simulates a table, fits it, and names classical fits.

A design must be one in which the classical answer is right and about as precise as any can be
without knowing the truth's form. So arms are randomised, a covariate is normal, and a column that
is not the named treatment has a clear effect, since the prior is meant to shrink a doubtful one in
predictions. Where one textbook estimator is told the true distribution or curve and another is not,
both are right, and they often differ by more than half a standard error. The design then names
both, and our answer may lie anywhere between them.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import classical as c
import numpy as np
import pandas as pd
from classical import line_and_cubic
from numpy.random import Generator
from scipy.special import expit, softmax
from study import Study

from besovnet import BesovClassifier, BesovRegressor, BesovSurvival

DESIGNS: dict[str, Callable[[Generator], Study]] = {}
CONTRASTS = ("contrasts", "link")
MEANS = ("total", "means", "contrasts", "link", "slope", "curve")
ZIGZAG = np.array([0, 1, 0.2, 1.4])  # the effects of four doses, which no smooth curve follows


def design(function: Callable[[Generator], Study]) -> Callable[[Generator], Study]:
    DESIGNS[function.__name__] = function
    return function


def arms(rng: Generator, rows: int, treated: float = 0.5) -> pd.DataFrame:
    return pd.DataFrame({"z": 1 * (rng.permutation(rows) < treated * rows)})


def trial(rng: Generator, rows: int, treated: float = 0.5) -> pd.DataFrame:
    return arms(rng, rows, treated).assign(x=rng.normal(size=rows))


def doses(rng: Generator, rows: int) -> pd.DataFrame:
    return pd.DataFrame({"dose": rng.permutation(rows) % len(ZIGZAG)})


def clusters(rng: Generator, count: int, size: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Whole clusters are randomised. The second result is each row's cluster."""
    who = np.arange(count).repeat(size)
    return pd.DataFrame({"z": rng.permutation(count)[who] % 2}), who


def of_cluster_means(X: pd.DataFrame, y: Any, who: np.ndarray) -> c.Classical:
    """The t test on the means of clusters of one size."""
    means = X.assign(y=1.0 * y).groupby(who).mean()
    return c.glm(means[["z"]].astype(int), means.y)


def survey_weights(rng: Generator, rows: int) -> np.ndarray:
    return 800 * rng.lognormal(0, 0.5, rows)


def fit(model: Any, rng: Generator, X: pd.DataFrame, y: Any, named: Any = "z", **known: Any) -> Any:
    """Fit with the defaults. `named` is the treatment, if the table has that column."""
    treatment = named if named in X else None
    model.set_params(treatment=treatment, random_state=int(rng.integers(2**31)), n_jobs=1)
    return model.fit(X, y, **known)


def fit_frequencies(model: Any, rng: Generator, X: pd.DataFrame, y: Any, **columns: Any) -> Any:
    """Fit the table of frequencies of these rows."""
    table = X.assign(y=y, **columns).value_counts().reset_index().query("count > 0")
    known = {name: table[name] for name in columns}
    return fit(model, rng, table[list(X)], table.y, sample_weight=table["count"], **known)


def family(name: str) -> BesovRegressor:
    return BesovRegressor(family=name)


# Real numbers


def _least_squares(rng: Generator, X: pd.DataFrame, y: Any, named: Any = "z") -> Study:
    model = fit(BesovRegressor(), rng, X, y, named)
    return Study(model, X, [*line_and_cubic(c.normal, X, y), c.quantile_regression(X, y)])


@design
def real(rng):
    X = trial(rng, 200)
    return _least_squares(rng, X, rng.normal(10 + 0.3 * X.z + X.x))


@design
def real_unnamed_arms(rng):
    X = trial(rng, 200)
    return _least_squares(rng, X, rng.normal(10 + 2 * X.z + X.x), named=None)


@design
def real_huge_units(rng):
    X = trial(rng, 200)
    y = 1e15 * rng.normal(1e4 + 0.3 * X.z + X.x)
    return _least_squares(rng, X.assign(x=1e9 * (X.x + 1000)), y)


@design
def real_tiny_units(rng):
    X = trial(rng, 200)
    y = 1e-15 * rng.normal(10 + 0.3 * X.z + X.x)
    return _least_squares(rng, X.assign(x=1e-9 * X.x), y)


@design
def real_few_rows(rng):
    X = arms(rng, 16)
    y = rng.normal(10 + X.z)
    return Study(fit(BesovRegressor(), rng, X, y), X, [c.normal(X, y)], MEANS)


@design
def real_precise(rng):
    """A calibration line, whose noise is a thousandth of its range."""
    X = trial(rng, 100)
    return _least_squares(rng, X, rng.normal(10 + 0.003 * X.z + X.x, 0.005))


@design
def real_weak_effects(rng):
    """Each effect is about two standard errors, and neither column is named."""
    X = trial(rng, 200)
    study = _least_squares(rng, X, rng.normal(10 + 0.3 * X.z + 0.15 * X.x), named=None)
    return replace(study, asked=("total", "contrasts", "slope"))


@design
def real_weak_among_noise(rng):
    """The same beside four columns that do nothing."""
    X = trial(rng, 200).join(pd.DataFrame(rng.normal(size=(200, 4))).add_prefix("idle"))
    y = rng.normal(10 + 0.3 * X.z + 0.15 * X.x)
    fits = [c.normal(X, y), c.normal(X, y, "z + x")]
    model = fit(BesovRegressor(), rng, X, y, named=None)
    return Study(model, X, fits, ("total", "contrasts", "slope"))


@design
def real_confounded(rng):
    X = trial(rng, 300).assign(z=lambda X: rng.binomial(1, expit(0.7 * X.x)))
    return _least_squares(rng, X, rng.normal(10 + 0.3 * X.z + X.x))


@design
def real_related_columns(rng):
    """x has a modest effect of its own, and is related to a column that has a larger one."""
    X = trial(rng, 300).assign(other=lambda X: rng.normal(X.x))
    study = _least_squares(rng, X, rng.normal(10 + 0.3 * X.z + 0.2 * X.x + X.other))
    return replace(study, asked=("total", "means", "contrasts", "slope"))


@design
def real_unequal_arms(rng):
    """The small arm has three times the spread, which calls for Welch's test."""
    X = arms(rng, 300, treated=0.15)
    y = rng.normal(20 + X.z, 1 + 2 * X.z)
    return Study(fit(BesovRegressor(), rng, X, y), X, [c.glm(X, y, robust=True)])


@design
def real_heavy_tails(rng):
    X = arms(rng, 400)
    y = 10 + 0.3 * X.z + rng.standard_t(3, 400)
    fits = [c.glm(X, y, robust=True), c.student(X, y, 3), c.quantile_regression(X, y)]
    return Study(fit(BesovRegressor(), rng, X, y), X, fits)


@design
def real_costs(rng):
    """Skewed amounts, fitted without naming a family."""
    X = arms(rng, 400)
    y = rng.lognormal(7 + 0.3 * X.z, 1)
    fits = [c.glm(X, y, robust=True), replace(c.normal(X, y, log=True), link=None)]
    return Study(fit(BesovRegressor(), rng, X, y), X, [*fits, c.quantile_regression(X, y, True)])


@design
def real_mostly_zeros(rng):
    """Spending, fitted without naming a family."""
    X = arms(rng, 600)
    y = rng.binomial(1, 0.2 + 0.1 * X.z) * rng.gamma(2, 50, 600)
    return Study(fit(BesovRegressor(), rng, X, y), X, [c.glm(X, y, robust=True)])


@design
def real_zeros_along_a_slope(rng):
    """x changes how many spend, and not how much."""
    X = trial(rng, 800)
    y = rng.binomial(1, expit(0.4 * X.x + 0.2 * X.z - 0.5)) * rng.gamma(4, 25, 800)
    fits = [c.glm(X, y, robust=True)]
    return Study(
        fit(BesovRegressor(), rng, X, y), X, fits, ("total", "means", "contrasts", "slope")
    )


@design
def real_ratings(rng):
    """Ratings from 1 to 5, of which nearly half are 5."""
    X = arms(rng, 300)
    y = np.clip(np.round(rng.normal(4 + 0.5 * X.z, 1.3)), 1, 5)
    return Study(fit(BesovRegressor(), rng, X, y), X, [c.glm(X, y, robust=True)])


@design
def real_weights(rng):
    """Each row is the mean of so many measurements."""
    X, counts = trial(rng, 150), rng.integers(1, 40, 150)
    y = rng.normal(10 + 0.3 * X.z + X.x, 3 / np.sqrt(counts))
    model = fit(BesovRegressor(), rng, X, y, sample_weight=counts)
    return Study(model, X, line_and_cubic(c.glm, X, y, var_weights=counts))


@design
def real_doses(rng):
    X = doses(rng, 200)
    y = rng.normal(10 + 3 * ZIGZAG[X.dose])
    model = fit(BesovRegressor(), rng, X, y)
    return Study(model, X, [c.normal(X, y, "C(dose)")], ("total", "curve"))


@design
def real_subgroups(rng):
    X = arms(rng, 300).assign(group=rng.choice(["a", "b", "c"], 300, p=[0.5, 0.3, 0.2]))
    y = rng.normal(10 + 2 * (X.group == "b") + X.z * (0.3 + 0.6 * (X.group == "c")))
    return Study(fit(BesovRegressor(), rng, X, y), X, [c.normal(X, y, "z * group")], MEANS)


@design
def real_pairs(rng):
    """Each of 20 subjects has both treatments, which calls for the paired t test."""
    X = pd.DataFrame({"z": np.arange(40) % 2, "subject": [f"s{n // 2}" for n in range(40)]})
    y = rng.normal(20 + 0.5 * X.z + rng.normal(0, 3, 20).repeat(2))
    return Study(fit(BesovRegressor(), rng, X, y), X, [c.normal(X, y)], MEANS)


@design
def real_few_clusters(rng):
    X, who = clusters(rng, 10, 20)
    y = rng.normal(10 + 0.5 * X.z + rng.normal(0, 0.5, 10)[who])
    model = fit(BesovRegressor(), rng, X, y, groups=who)
    return Study(model, X, [of_cluster_means(X, y, who)], CONTRASTS)


# Amounts


def _lognormal(rng: Generator, X: pd.DataFrame, y: Any) -> Study:
    fits = [c.normal(X, y, log=True), *line_and_cubic(c.glm, X, y, c.GAMMA, robust=True)]
    fits.append(c.quantile_regression(X, y, log=True))
    return Study(fit(family("lognormal"), rng, X, y), X, fits)


@design
def lognormal(rng):
    X = trial(rng, 300)
    return _lognormal(rng, X, rng.lognormal(3 + 0.3 * X.z + 0.5 * X.x, 0.6))


@design
def lognormal_heavy_and_huge(rng):
    X = arms(rng, 500, treated=0.3)
    return _lognormal(rng, X, rng.lognormal(30 + 0.3 * X.z, 1.5))


@design
def lognormal_of_gamma(rng):
    """log y is skewed, so only the sample means are right."""
    X = arms(rng, 400)
    y = rng.gamma(0.7, 1e-6 * np.exp(0.3 * X.z))
    return Study(fit(family("lognormal"), rng, X, y), X, [c.glm(X, y, c.GAMMA, robust=True)])


@design
def lognormal_unequal_spread(rng):
    """The arms have one median, and the means differ because the spreads do."""
    X = arms(rng, 400)
    y = rng.lognormal(3, 0.4 + 0.5 * X.z)
    return Study(fit(family("lognormal"), rng, X, y), X, [c.glm(X, y, c.GAMMA, robust=True)])


@design
def hurdle(rng):
    X = trial(rng, 500)
    y = rng.binomial(1, expit(0.5 + 0.3 * X.z + X.x)) * rng.gamma(2, np.exp(4 + 0.5 * X.x))
    return Study(
        fit(family("hurdle"), rng, X, y), X, line_and_cubic(c.two_parts, X, y), levels=(0.75, 0.9)
    )


@design
def hurdle_rare_and_huge(rng):
    X = arms(rng, 1500)
    y = rng.binomial(1, 0.04 + 0.02 * X.z) * rng.gamma(1.5, 1e9, 1500)
    fits = [c.two_parts(X, y), c.glm(X, y, robust=True)]
    return Study(fit(family("hurdle"), rng, X, y), X, fits, levels=(0.99,))


@design
def hurdle_heavy_tail(rng):
    X = arms(rng, 800)
    y = rng.binomial(1, 0.6, 800) * rng.lognormal(5 + 0.3 * X.z, 1.1)
    return Study(fit(family("hurdle"), rng, X, y), X, [c.glm(X, y, c.POISSON, robust=True)])


@design
def hurdle_without_zeros(rng):
    X = trial(rng, 300)
    y = rng.gamma(3, np.exp(0.2 * X.z + 0.5 * X.x))
    return Study(fit(family("hurdle"), rng, X, y), X, line_and_cubic(c.glm, X, y, c.GAMMA))


# Counts


@design
def poisson(rng):
    X = trial(rng, 200)
    y = rng.poisson(np.exp(2 + 0.1 * X.z + 0.4 * X.x))
    return Study(fit(family("poisson"), rng, X, y), X, line_and_cubic(c.poisson, X, y))


@design
def poisson_rare_events(rng):
    """About 50 events, and one arm is followed for three times as long."""
    X = arms(rng, 600)
    years = {"exposure": rng.uniform(100, 2000, 600) * (1 + 2 * X.z.to_numpy())}
    y = rng.poisson(years["exposure"] * 6e-5 * 0.6**X.z)
    model = fit(family("poisson"), rng, X, y, **years)
    return Study(model, X, [c.poisson(X, y, **years)], MEANS, sizes=years)


@design
def poisson_huge_counts(rng):
    X = trial(rng, 100)
    y = rng.poisson(np.exp(16 + 0.0001 * X.z + 0.03 * X.x))
    return Study(fit(family("poisson"), rng, X, y), X, line_and_cubic(c.poisson, X, y))


@design
def poisson_frequencies(rng):
    X = arms(rng, 5000, treated=0.2)
    y = rng.poisson(0.7 + 0.1 * X.z)
    return Study(fit_frequencies(family("poisson"), rng, X, y), X, [c.poisson(X, y)], MEANS)


@design
def poisson_survey(rng):
    X, weights = arms(rng, 400), survey_weights(rng, 400)
    y = rng.poisson(2 + 0.3 * X.z)
    model = fit(family("poisson"), rng, X, y, sample_weight=weights)
    fits = [c.glm(X, y, c.POISSON, robust=True, var_weights=weights)]
    return Study(model, X, fits, weights=weights)


@design
def negbin(rng):
    X = trial(rng, 300)
    y = rng.poisson(rng.gamma(3, np.exp(2 + 0.2 * X.z + 0.5 * X.x)))
    return Study(fit(family("negbin"), rng, X, y), X, line_and_cubic(c.negative_binomial, X, y))


@design
def negbin_heavy_tail(rng):
    X = arms(rng, 400, treated=0.3)
    y = rng.poisson(rng.gamma(0.3, 1e4 * np.exp(0.3 * X.z)))
    model = fit(family("negbin"), rng, X, y)
    return Study(model, X, [c.negative_binomial(X, y)], levels=(0.5, 0.9, 0.99))


@design
def negbin_unequal_follow_up(rng):
    X = arms(rng, 400)
    years = {"exposure": rng.uniform(0.2, 2, 400) * (1 + 2 * X.z.to_numpy())}
    y = rng.poisson(years["exposure"] * rng.gamma(1.5, 0.8**X.z))
    model = fit(family("negbin"), rng, X, y, **years)
    return Study(model, X, [c.negative_binomial(X, y, **years)], MEANS, sizes=years)


@design
def negbin_doses(rng):
    X = doses(rng, 300)
    y = rng.poisson(rng.gamma(4, np.exp(1.5 * ZIGZAG[X.dose])))
    model = fit(family("negbin"), rng, X, y)
    return Study(model, X, [c.negative_binomial(X, y, "C(dose)")], ("total", "curve"))


# Successes out of trials, and shares


def _binomial(rng: Generator, X: pd.DataFrame, chances: Any, trials: Any) -> Study:
    y = rng.binomial(trials, chances)
    model = fit(family("binomial"), rng, X, y, trials=trials)
    return Study(model, X, line_and_cubic(c.binomial, X, y, trials), sizes={"trials": trials})


@design
def binomial(rng):
    X = trial(rng, 200)
    return _binomial(rng, X, expit(0.2 * X.z + 0.7 * X.x), rng.integers(1, 30, 200))


@design
def binomial_rare(rng):
    X = arms(rng, 200)
    return _binomial(rng, X, 1e-7 * (1 + 0.3 * X.z), 10**7)


@design
def binomial_nearly_all(rng):
    X = arms(rng, 200, treated=0.3)
    return _binomial(rng, X, 0.999 - 0.0005 * X.z, 500)


@design
def binomial_two_by_two(rng):
    """A whole trial, as one row for each arm."""
    return _binomial(rng, pd.DataFrame({"z": [0, 1]}), [0.2, 0.27], np.array([400, 250]))


@design
def binomial_few_clinics(rng):
    """The rates of 24 clinics vary far more than chance would have it."""
    X = arms(rng, 24)
    y = rng.binomial(500, rng.beta(6 + X.z, 14 - X.z))
    model = fit(family("binomial"), rng, X, y, trials=500)
    return Study(model, X, [c.glm(X, y / 500)], sizes={"trials": 500})


def _beta(rng: Generator, X: pd.DataFrame, means: Any, precision: float) -> Study:
    y = rng.beta(means * precision, (1 - means) * precision)
    fits = [*line_and_cubic(c.beta, X, y), c.glm(X, y, c.BINOMIAL, robust=True)]
    return Study(fit(family("beta"), rng, X, y), X, [*fits, c.quantile_regression(X, y)])


@design
def beta(rng):
    X = trial(rng, 200)
    return _beta(rng, X, expit(-0.5 + 0.2 * X.z + 0.6 * X.x), 12)


@design
def beta_tiny(rng):
    X = arms(rng, 200)
    return _beta(rng, X, 3e-4 * (1 + 0.2 * X.z), 1e4)


@design
def beta_nearly_one(rng):
    X = arms(rng, 200, treated=0.3)
    return _beta(rng, X, 0.998 - 0.0005 * X.z, 1500)


@design
def beta_zeros_and_ones(rng):
    """Shares in steps of 5%, of which a third are exactly 0 or 1."""
    X = arms(rng, 400)
    y = np.round(20 * rng.beta(0.35 + 0.15 * X.z, 0.45)) / 20
    return Study(fit(family("beta"), rng, X, y), X, [c.glm(X, y, c.BINOMIAL, robust=True)])


# Classes


def _logistic(rng: Generator, X: pd.DataFrame, chances: Any, named: Any = "z") -> Study:
    y = rng.binomial(1, chances)
    return Study(
        fit(BesovClassifier(), rng, X, y, named), X, line_and_cubic(c.glm, X, y, c.BINOMIAL)
    )


@design
def binary(rng):
    X = trial(rng, 500)
    return _logistic(rng, X, expit(-0.5 + 0.4 * X.z + X.x))


@design
def binary_unnamed_arms(rng):
    X = arms(rng, 500)
    return _logistic(rng, X, 0.2 + 0.5 * X.z, named=None)


@design
def binary_rare(rng):
    X = arms(rng, 4000)
    return _logistic(rng, X, 0.008 + 0.004 * X.z)


@design
def binary_nearly_all(rng):
    X = arms(rng, 1500, treated=0.2)
    return _logistic(rng, X, 0.98 - 0.03 * X.z)


@design
def binary_frequencies(rng):
    X = arms(rng, 20_000).assign(group=rng.choice(["a", "b"], 20_000))
    y = rng.binomial(1, 0.1 + 0.1 * (X.group == "b") + 0.02 * X.z)
    model = fit_frequencies(BesovClassifier(), rng, X, y)
    return Study(model, X, [c.glm(X, y, c.BINOMIAL, "z * group")])


@design
def binary_survey(rng):
    X, weights = arms(rng, 500), survey_weights(rng, 500)
    y = rng.binomial(1, 0.3 + 0.1 * X.z)
    model = fit(BesovClassifier(), rng, X, y, sample_weight=weights)
    fits = [c.glm(X, y, c.BINOMIAL, robust=True, var_weights=weights)]
    return Study(model, X, fits, weights=weights)


@design
def binary_few_clusters(rng):
    X, who = clusters(rng, 12, 40)
    y = rng.binomial(1, expit(-0.5 + 0.4 * X.z + rng.normal(0, 0.5, 12)[who]))
    model = fit(BesovClassifier(), rng, X, y, groups=who)
    return Study(model, X, [of_cluster_means(X, y, who)], CONTRASTS)


@design
def binary_doses(rng):
    X = doses(rng, 800)
    y = rng.binomial(1, expit(2 * ZIGZAG[X.dose] - 1.4))
    model = fit(BesovClassifier(), rng, X, y)
    return Study(model, X, [c.glm(X, y, c.BINOMIAL, "C(dose)")], ("total", "curve"))


def _drawn(rng: Generator, chances: np.ndarray) -> np.ndarray:
    return rng.multinomial(1, chances).argmax(axis=1)


def _labels(*labels: int) -> list[dict[str, int]]:
    return [{"label": each} for each in labels]


@design
def classes(rng):
    X = trial(rng, 600)
    y = _drawn(rng, softmax(np.outer(X.z, [0, 0.4, 0]) + np.outer(X.x, [-1, 0, 1]), axis=1))
    model = fit(BesovClassifier(), rng, X, y)
    return Study(model, X, line_and_cubic(c.multinomial, X, y), about=_labels(0, 2))


@design
def classes_rare_in_frequencies(rng):
    X = arms(rng, 3000, treated=0.3)
    y = _drawn(rng, np.array([[0.6, 0.3, 0.09, 0.01], [0.5, 0.38, 0.1, 0.02]])[X.z])
    model = fit_frequencies(BesovClassifier(), rng, X, y)
    return Study(model, X, [c.multinomial(X, y)], about=_labels(0, 3))


@design
def ordinal(rng):
    X = trial(rng, 400)
    y = np.digitize(rng.logistic(0.4 * X.z + X.x), [-1.5, 0, 2])
    model = fit(BesovClassifier(), rng, X, pd.Series(pd.Categorical(y, ordered=True)))
    fits = [*line_and_cubic(c.proportional_odds, X, y), c.multinomial(X, y)]
    return Study(model, X, fits, about=_labels(0, 3))


@design
def ordinal_rare_in_frequencies(rng):
    X = arms(rng, 3000, treated=0.3)
    y = np.digitize(rng.logistic(0.4 * X.z), [0, 2, 4.5])
    model = fit_frequencies(BesovClassifier(), rng, X, pd.Categorical(y, ordered=True))
    return Study(model, X, [c.proportional_odds(X, y), c.multinomial(X, y)], about=_labels(0, 3))


@design
def ordinal_polarised(rng):
    """The treatment empties the middle class into both ends, so the odds are not proportional."""
    X = arms(rng, 600)
    y = _drawn(rng, np.array([[0.15, 0.7, 0.15], [0.4, 0.2, 0.4]])[X.z])
    model = fit(BesovClassifier(), rng, X, pd.Series(pd.Categorical(y, ordered=True)))
    return Study(model, X, [c.multinomial(X, y)], about=_labels(1, 2))


# Times to an event


def _about(*times: float) -> list[dict[str, float]]:
    """The survival at these times, and the restricted mean."""
    return [*({"time": each} for each in times), {}]


def _survival(
    rng: Generator,
    X: pd.DataFrame,
    times: Any,
    stops: Any,
    asked: tuple[float, ...],
    *,
    proportional: bool = True,
    levels: tuple[float, ...] = (),
    **known: Any,
) -> Study:
    """Kaplan-Meier is always right, and so is Cox's model where hazards are proportional.

    The last of the times `asked` is the horizon.
    """
    y, event, horizon = np.minimum(times, stops), np.asarray(times <= stops), asked[-1]
    model = fit(BesovSurvival(horizon=horizon), rng, X, y, event=event, **known)
    if "x" in X:
        fits = line_and_cubic(c.pseudo_values, X, y, event, horizon)[1:]
    else:
        fits = [c.kaplan_meier(X, y, event, horizon, **known)]
    if proportional:
        fits += line_and_cubic(c.cox, X, y, event, horizon, **known)
    return Study(model, X, fits, MEANS + ("quantiles",) * bool(levels), _about(*asked), levels)


@design
def survival(rng):
    X = trial(rng, 300)
    times = rng.weibull(1.3, 300) * np.exp(0.3 * X.z - 0.6 * X.x)
    return _survival(rng, X, times, rng.uniform(1, 3, 300), (1.2,))


@design
def survival_in_seconds(rng):
    X = arms(rng, 300, treated=0.3)
    times = 1e8 * rng.weibull(0.7, 300) * 1.4**X.z
    return _survival(rng, X, times, rng.uniform(3e8, 9e8, 300), (3e7, 2e8), levels=(0.5,))


@design
def survival_whole_years(rng):
    X = arms(rng, 400)
    times = rng.geometric(0.3 - 0.08 * X.z)
    return _survival(rng, X, times, rng.integers(3, 9, 400), (1, 2.5, 5))


@design
def survival_rare_events(rng):
    X = arms(rng, 1200)
    return _survival(rng, X, rng.exponential(80 * 1.5**X.z), rng.uniform(4, 8, 1200), (5,))


@design
def survival_unequal_follow_up(rng):
    X = arms(rng, 400)
    stops = rng.uniform(0.7, 1, 400) * np.where(X.z, 3, 12)
    return _survival(rng, X, rng.exponential(4 * 1.4**X.z), stops, (1, 2))


@design
def survival_crossing(rng):
    """The treatment harms early and helps late."""
    X = arms(rng, 500)
    times = rng.weibull(np.where(X.z, 0.7, 1.8))
    stops = rng.uniform(1.5, 4, 500)
    return _survival(rng, X, times, stops, (0.4, 1.5), proportional=False, levels=(0.5,))


@design
def survival_late_entry(rng):
    X = arms(rng, 600)
    times = rng.exponential(1.4**X.z)
    entry = rng.uniform(0, 1, 600) * rng.binomial(1, 0.6, 600)
    seen = times > entry
    X, times, entry = X[seen].reset_index(drop=True), times[seen], entry[seen]
    return _survival(rng, X, times, entry + 2, (0.5, 1.5), entry=entry)


@design
def survival_life_table(rng):
    X = arms(rng, 3000)
    times, stops = rng.geometric(0.1 - 0.02 * X.z), rng.integers(6, 13, 3000)
    y, event = np.minimum(times, stops), times <= stops
    model = fit_frequencies(BesovSurvival(horizon=8), rng, X, y, event=event)
    fits = [c.kaplan_meier(X, y, event, 8), c.cox(X, y, event, 8)]
    return Study(model, X, fits, MEANS, _about(3, 8))


@design
def survival_survey(rng):
    X, weights = arms(rng, 400), survey_weights(rng, 400)
    times, stops = rng.exponential(1.4**X.z), rng.uniform(1, 3, 400)
    y, event = np.minimum(times, stops), times <= stops
    model = fit(BesovSurvival(horizon=1), rng, X, y, event=event, sample_weight=weights)
    fits = [c.cox(X, y, event, 1, weights=weights)]
    return Study(model, X, fits, ("total", "link"), _about(1), weights=weights)
