"""Each likelihood's predictive distribution, against SciPy's distributions and quadrature."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from scipy import special, stats
from stated_likelihoods import STATED, settings_of

from besovnet.likelihoods import KINDS, likelihood_of
from besovnet.likelihoods.base import Values
from besovnet.likelihoods.classes import ClassSettings, Softmax
from besovnet.likelihoods.counts import CountSettings
from besovnet.model.observations import StandardRows
from besovnet.outcomes import outcome_of

DRAWS, ROWS, CLASSES = 7, 3, 4
pytestmark = pytest.mark.filterwarnings("error")
ELSEWHERE = ("hurdle", "beta", "binomial", "hazards", "proportional")  # test_point_masses.py
LOG_F = ("flexible lognormal", "flexible hurdle")  # test_log_f.py
ELSEWHERE += ("auto on the log scale",)  # It has the flexible lognormal's distribution.
HERE = [kind for kind in KINDS if kind not in ELSEWHERE + LOG_F]
each_kind = pytest.mark.parametrize("kind", HERE)


class Example:
    """A distribution, and its mass on a fine grid by the density that is stated afresh."""

    def __init__(self, kind):
        rng = np.random.default_rng(0)
        settings = settings_of(
            kind, shape=8, rate=3, floor=0.2, offset=1.0, spread=0.6, classes=CLASSES
        )
        likelihood, weight = likelihood_of(settings), np.array([0.5, 1.0, 3.0])
        data = StandardRows(np.zeros((ROWS, 1)), np.zeros(ROWS), weight, np.array([0.1, 1, 30]))
        # A weight that counts rows says nothing of one new row.
        outcome = outcome_of(settings)
        unweighted = replace(data, weight=outcome.weights.precisions(data))
        stated = STATED[likelihood.members[-1]](settings, unweighted)
        parameters = stated.prior(DRAWS, rng)
        if "noise_df" in parameters:  # tails that the grid can hold
            parameters["noise_df"] = np.maximum(parameters["noise_df"], 5)
        networks = likelihood.outputs + likelihood.has_noise_network
        fitted = rng.normal(0, 0.5, (DRAWS, networks, ROWS))
        scales = parameters.get("noise_scale", np.ones(DRAWS))[:, None]
        scales = np.exp(fitted[:, -1]) if likelihood.has_noise_network else scales
        levels = parameters.get("level", np.zeros(DRAWS))[:, None, None]  # draws fold it into f
        values = Values(fitted[:, : likelihood.outputs] + levels, scales)
        blank = {"floor": np.full(DRAWS, 0.2), "cuts": np.zeros((DRAWS, CLASSES - 1))}
        self.distribution = likelihood.distribution(blank | parameters, values, data)
        self.outcome = {"amount": "number"}.get(outcome.name, outcome.name)
        self.log_density = lambda y: stated.log_density(parameters, fitted, y)

        if self.outcome == "number":
            steps = np.linspace(-7, 7, 20_001)
            edges = np.exp(steps) if kind == "lognormal" else np.sinh(steps)
            self.points, self.widths = (edges[1:] + edges[:-1]) / 2, np.diff(edges)
        else:
            self.points = np.arange(CLASSES if self.outcome == "class" else 20_000.0)
            self.widths = np.ones(len(self.points))
        y = np.broadcast_to(self.points[:, None, None], (len(self.points), 1, ROWS))
        self.masses = np.exp(self.log_density(y)) * self.widths[:, None, None]
        self.mass = self.masses.mean(axis=1)  # (points, rows)
        self.cdf = self.mass.cumsum(axis=0) - self.mass / 2 * (self.outcome == "number")
        self.places = (self.cdf < [0.2, 0.6, 0.97]).sum(axis=0)
        self.y = 1.0 * self.points[self.places]


example = cache(Example)


@each_kind
def test_density_and_cdf(kind):
    case = example(kind)
    np.testing.assert_allclose(case.mass.sum(axis=0), 1, atol=1e-6)
    expected = case.log_density(case.y)
    np.testing.assert_allclose(case.distribution.pointwise_log_density(case.y), expected, atol=1e-6)
    np.testing.assert_allclose(
        case.distribution.log_density(case.y), np.log(np.exp(expected).mean(axis=0)), atol=1e-6
    )
    np.testing.assert_allclose(
        case.distribution.cdf(case.y), case.cdf[case.places, range(ROWS)], atol=1e-5
    )


@each_kind
def test_mean_and_sd(kind):
    case = example(kind)
    values = case.points == CLASSES - 1 if case.outcome == "class" else case.points
    means, squares = (np.tensordot(values**power, case.masses, 1) for power in (1.0, 2.0))
    np.testing.assert_allclose(case.distribution.means, means, rtol=1e-5, atol=1e-5)
    noise_sd = np.broadcast_to(case.distribution.noise_sd, means.shape)
    np.testing.assert_allclose(noise_sd, np.sqrt(squares - means**2), rtol=1e-4)
    sd = np.sqrt(squares.mean(axis=0) - means.mean(axis=0) ** 2)
    np.testing.assert_allclose(case.distribution.sd, sd, rtol=1e-4)


@pytest.mark.slow
@each_kind
@pytest.mark.parametrize("level", [0.001, 0.025, 0.5, 0.9, 0.999])
def test_quantiles(kind, level):
    case = example(kind)
    if case.outcome == "number":
        expected = [np.interp(level, cdf, case.points) for cdf in case.cdf.T]
        np.testing.assert_allclose(
            case.distribution.quantile(level), expected, rtol=1e-3, atol=1e-4
        )
    else:
        np.testing.assert_array_equal(
            case.distribution.quantile(level), (case.cdf < level).sum(axis=0)
        )


@pytest.mark.parametrize("kind", [k for k in HERE if not issubclass(KINDS[k], Softmax)])
def test_crps(kind):
    """Classes are not scored by it."""
    case = example(kind)
    expected = case.widths @ (case.cdf - (case.points[:, None] >= case.y)) ** 2
    np.testing.assert_allclose(case.distribution.crps(case.y), expected, rtol=0.01)


@each_kind
def test_simulation(kind):
    case, rng = example(kind), np.random.default_rng(1)
    ys = np.array([case.distribution.simulate(rng) for _ in range(1500)])
    for y in (case.y, case.distribution.quantile(0.45), case.distribution.quantile(0.04)):
        expected = case.distribution.pointwise_cdf(y).clip(0, 1)
        least, most = stats.binom.interval(1 - 1e-6, len(ys), expected)
        found = (ys <= y).sum(axis=0)
        assert np.all((least <= found) & (found <= most))


@pytest.mark.parametrize(
    ("kind", "y"),
    [("poisson", [-1, 0.5, -0.5]), ("negbin", [-1, 0.5, -0.5]), ("lognormal", [0, -2, -0.1])],
)
def test_an_impossible_value_has_no_probability(kind, y):
    distribution, y = example(kind).distribution, np.array(y, float)
    assert np.all(distribution.log_density(y) == -np.inf)
    assert distribution.cdf(y)[[0, 2]].tolist() == [0, 0]


@pytest.mark.parametrize("mean", [1e-12, 1e-3, 40.0, 3e5, 1e11])
@pytest.mark.parametrize("size", [0.01, 2.0, 9e8, None])
def test_counts_of_any_size(mean, size):
    likelihood = likelihood_of(CountSettings("negbin" if size else "poisson", offset=np.log(mean)))
    values = Values(np.zeros((1, 1, 1)), np.ones((1, 1)))
    distribution = likelihood.distribution(
        {"size": np.array([size])}, values, StandardRows.at(np.zeros((1, 1)))
    )
    if size and mean / size > 1e-12:
        truth = stats.nbinom(size, size / (size + mean))
    else:
        truth = stats.poisson(mean)
    for level in (0.025, 0.5, 0.975):
        count = distribution.quantile(level)
        assert truth.cdf(count - 1) - 1e-5 < level < truth.cdf(count) + 1e-5
        np.testing.assert_allclose(
            distribution.log_density(count), truth.logpmf(count), rtol=1e-4, atol=1e-6
        )


def test_two_classes_take_the_sigmoid_of_one_network():
    f = np.array([[[-30.0, 0.0, 2.0]]])
    distribution = likelihood_of(ClassSettings("classes", classes=2)).distribution(
        {}, Values(f, np.ones((1, 1))), None
    )
    np.testing.assert_allclose(distribution.expectations[0], special.expit([-f[0, 0], f[0, 0]]))
