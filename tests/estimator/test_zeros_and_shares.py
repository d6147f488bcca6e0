"""The hurdle, binomial and beta families, as an analyst meets them."""

import numpy as np
import pandas as pd
import pytest
from scipy import special
from simulations import CHANCE, COSTS, HITS, QUICK, ROWS, SHARES, SIMULATIONS, TRIALS, YEARS, X

import besovnet
from besovnet import BesovRegressor, BesovWarning, InputError

pytestmark = pytest.mark.filterwarnings("ignore::besovnet.BesovWarning")
slow = pytest.mark.slow
NEW = pd.DataFrame({"a": [-0.7, 0.7, 0.0], "b": [0.0, 0.0, 0.7]})
NEW_CHANCE = special.expit(2 * NEW["a"].to_numpy())
each_family = pytest.mark.parametrize("family", ["hurdle", "binomial", "beta"])


def fit(family, y, **known):
    return BesovRegressor(family=family, **QUICK).fit(X, y, **known)


def summary(model):
    return " ".join(model.summary().split())


def test_the_hurdles_parts_multiply_to_a_mean_that_adds_up(shared_fit):
    model = shared_fit("hurdle")
    assert model.predict(X, exposure=YEARS).sum() == pytest.approx(COSTS.sum(), rel=0.05)
    mean, chance = model.predict(NEW, exposure=1), model.predict_chance_positive(NEW, exposure=1)
    positive = model.predict_mean_if_positive(NEW, exposure=1)
    np.testing.assert_allclose(chance, NEW_CHANCE, atol=0.1)
    np.testing.assert_allclose(positive, 300 * np.exp(NEW["b"]), rtol=0.25)
    np.testing.assert_allclose(chance * positive, mean)
    np.testing.assert_allclose(model.predict(NEW, exposure=3), 3 * mean)
    with pytest.raises(InputError, match='Only a fit with family="hurdle"'):
        shared_fit("beta").predict_chance_positive(NEW)


def test_the_hurdles_quantiles_respect_the_point_mass_at_zero(shared_fit):
    model, levels = shared_fit("hurdle"), np.array([0.05, 0.35, 0.65, 0.95])
    zero = 1 - model.predict_chance_positive(NEW, exposure=1)
    quantiles = model.predict_quantiles(NEW, levels, exposure=1)
    np.testing.assert_array_equal(quantiles == 0, levels <= zero[:, None])
    np.testing.assert_allclose(model.log_predictive_density(NEW, [0] * 3, exposure=1), np.log(zero))


def test_the_hurdle_takes_a_weight_as_that_many_rows():
    weights = np.where(COSTS > 0, 1, 3)
    means = fit("hurdle", COSTS, sample_weight=weights, exposure=YEARS).predict(X, exposure=YEARS)
    assert weights @ means == pytest.approx(weights @ COSTS, rel=0.07)


def test_the_default_points_to_the_hurdle_where_y_is_mostly_zeros():
    model = BesovRegressor(**QUICK).fit(X, COSTS * (np.arange(ROWS) % 2))
    assert 'family="hurdle"' in summary(model)


def test_successes_are_predicted_as_chances_or_counts(shared_fit):
    model = shared_fit("binomial")
    chances = model.predict(NEW, trials=1)
    np.testing.assert_allclose(chances, NEW_CHANCE, atol=0.08)
    np.testing.assert_allclose(model.predict(NEW, trials=[5, 10, 20]), chances * [5, 10, 20])
    np.testing.assert_array_equal(model.y_train_, HITS)
    lower, upper = model.predict_interval(X, 0.9, trials=TRIALS).T
    assert np.all((lower % 1 == 0) & (lower >= 0) & (upper <= TRIALS))
    assert 0.88 < np.mean((lower <= HITS) & (upper >= HITS)) < 0.99
    masses = model.log_predictive_density(NEW.iloc[[0] * 8], np.arange(8), trials=7)
    assert np.exp(masses).sum() == pytest.approx(1)
    with pytest.warns(BesovWarning, match="trials"):
        np.testing.assert_array_equal(model.predict(NEW), chances)
    with pytest.raises(InputError, match="pass trials="):
        model.score(X, HITS)


def inflation(model):
    """The variance of 50 trials, over the binomial one."""
    mean, sd = model.predict(NEW, return_std=True, trials=50)
    return np.mean(sd**2 / (mean * (1 - mean / 50)))


def test_overdispersion_is_found(shared_fit):
    assert inflation(shared_fit("binomial")) == pytest.approx(1 + 49 / 5, rel=0.3)


def test_binomial_counts_get_no_overdispersion():
    hits = np.random.default_rng(1).binomial(TRIALS, CHANCE)
    assert inflation(fit("binomial", hits, trials=TRIALS)) < 1.5


def test_shares_keep_their_exact_zeros_and_ones(shared_fit):
    model = shared_fit("beta")
    np.testing.assert_array_equal(model.y_train_, SHARES)
    np.testing.assert_allclose(model.predict(NEW), NEW_CHANCE, atol=0.06)
    ends = model.predict_interval(NEW)
    assert ends[0, 0] == 0 < ends[0, 1] < 1
    assert 0 < ends[1, 0] < ends[1, 1] == 1
    for end in (0, 1):
        chances = np.exp(model.log_predictive_density(X, np.full(ROWS, end)))
        assert chances.mean() == pytest.approx(np.mean(end == SHARES), abs=0.02)


@each_family
def test_the_summary_and_the_questions(shared_fit, family):
    model, size = shared_fit(family), dict.fromkeys(SIMULATIONS[family].known, 1)
    found = model.diagnose()
    assert found.has_skill
    assert found.coverage[0.95] == pytest.approx(0.95, abs=0.04)
    assert "nan" not in summary(model)
    np.testing.assert_allclose(model.explain(NEW).sum(axis=1), model.predict(NEW, **size))
    assert model.contrast("a", -0.5, 0.5)["lower"].item() > 0


@slow
@each_family
def test_slopes_indices_and_cross_validation(shared_fit, family):
    data, model = SIMULATIONS[family], shared_fit(family)
    assert model.slope("a")["lower"].item() > 0
    assert model.sobol()["total"].iloc[0] > 0.3
    result = besovnet.evaluate(model, X, data.y, folds=2, **data.known)
    assert result.model.log_score > result.baseline.log_score + 0.1
    assert result.model.coverage == pytest.approx(0.95, abs=0.04)


def with_row(values, value):
    return np.where(np.arange(ROWS) == 7, value, values)


@pytest.mark.parametrize(
    ("family", "y", "known", "message"),
    [
        ("hurdle", with_row(COSTS, -3), {}, "y is -3 in row 7.*0 or positive"),
        ("hurdle", 0 * COSTS, {}, "0 in every row"),
        ("hurdle", COSTS, {"trials": 3}, 'Fit with family="binomial"'),
        ("lognormal", COSTS, {}, 'zeros, use family="hurdle"'),
        ("binomial", HITS, {}, "needs trials="),
        ("binomial", with_row(HITS, 99), {"trials": TRIALS}, "99 in row 7.*trials"),
        ("binomial", with_row(HITS, -1), {"trials": TRIALS}, "-1 in row 7"),
        ("binomial", HITS / TRIALS, {"trials": TRIALS}, "multiply it by the trials"),
        ("binomial", HITS, {"trials": with_row(TRIALS, 50.5)}, "50.5 in row 7.*whole number"),
        ("binomial", with_row(HITS, 1), {"trials": with_row(TRIALS, 0)}, "whose trials is 0"),
        ("binomial", HITS, {"trials": TRIALS, "exposure": 2}, "exposure"),
        ("beta", 100 * SHARES, {}, "divide them by 100"),
        ("beta", with_row(SHARES, -0.1), {}, "-0.1 in row 7.*from 0 to 1"),
    ],
)
def test_impossible_values_are_clear_errors(family, y, known, message):
    with pytest.raises(InputError, match=message):
        fit(family, y, **known)
