"""The questions, on models whose draws are exact or given, and on a tiny fit of each family."""

import warnings
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from questions.direct import brute_force, random_networks
from report import conjugate
from scipy import special

from besovnet import BesovClassifier, BesovRegressor, BesovWarning, InputError, report
from besovnet.questions import shapley

QUICK = {"chains": 2, "draws": 10, "random_state": 0, "n_jobs": 1}


@pytest.fixture(scope="module")
def study():
    """The treatment follows `age`, and adds 1 for the group "a" and 2 for "b"."""
    rng, rows = np.random.default_rng(0), 500
    X = pd.DataFrame({"age": rng.uniform(20, 60, rows), "group": rng.choice(["a", "b"], rows)})
    X["treat"] = 1 * (rng.random(rows) < special.expit(abs(X["age"] - 40) / 5 - 2))
    effect = np.where(X["group"] == "a", 1, 2)
    return X, 10 + 0.2 * abs(X["age"] - 40) + effect * X["treat"] + rng.normal(0, 0.5, rows)


@pytest.fixture(scope="module")
def additive(study):
    return conjugate.fit(*study, treatment="treat")


def test_the_plain_contrast_is_the_average_difference(study, additive):
    X = study[0][:50]
    before, after = (additive.sample_function(X.assign(treat=v)).mean(axis=1) for v in (0, 1))
    for ratio, draws in ((False, after - before), (True, after / before)):
        found = additive.contrast("treat", 0, 1, X, ratio=ratio, corrected=False, level=0.8)
        assert list(found) == ["mean", "lower", "upper", "probability_positive"]
        assert list(found.iloc[0]) == pytest.approx(
            [draws.mean(), *np.quantile(draws, [0.1, 0.9], method="weibull"), 1]
        )


def test_the_correction_restores_an_effect_that_the_draws_lack(study):
    X, y = study
    flat = conjugate.network(([[0, 0, 0]], [0]), ([[0]], [0]))  # nor do they know the confounder
    model = conjugate.fit(X, y, edit=conjugate.given([flat]))
    assert model.contrast("treat", 0, 1, corrected=False)["mean"].item() == 0
    found = model.contrast("treat", 0, 1).iloc[0]
    naive = np.diff(y.groupby(X["treat"]).mean()).item()
    assert found["lower"] < 1.5 < found["upper"] < naive - 0.5


def test_groups_get_their_own_effects_and_all_views_agree(study, additive):
    overall, groups = (additive.contrast("treat", 0, 1, by=by) for by in (None, "group"))
    assert list(groups["mean"]) == pytest.approx([1, 2], abs=0.2)  # though the fit is additive
    shares = study[0]["group"].value_counts(normalize=True)
    # Each group is corrected from its own rows, so they add up to a tenth of a standard error.
    assert groups["mean"] @ shares == pytest.approx(overall["mean"].item(), abs=0.008)
    alone = additive.contrast("treat", 0, 1, study[0][study[0]["group"] == "b"])
    np.testing.assert_allclose(alone.iloc[0], groups.loc["b", list(alone)], rtol=1e-6)
    rows = additive.contrast("treat", 0, 1, per_row=True)
    assert rows["mean"].mean() == pytest.approx(overall["mean"].item())
    assert len(additive.contrast("treat", 0, 1, by="age")) == 4
    backwards = additive.contrast("treat", 1, 0)["mean"].item()
    assert backwards == pytest.approx(-overall["mean"].item(), abs=0.02)


def test_a_contrast_warns_only_where_the_groups_do_not_overlap(study, additive):
    X, y = study
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert additive.contrast("treat", 0, 1).attrs["corrected"]
        assert additive.contrast("age", 40, 55)["mean"].item() == pytest.approx(3, abs=0.3)
    with pytest.warns(BesovWarning, match="do not overlap"):
        found = conjugate.fit(X.assign(treat=1 * (X["age"] > 40)), y).contrast("treat", 0, 1)
    assert not found.attrs["corrected"]
    steep = 1 * (np.random.default_rng(1).logistic(X["age"], 4) > 40)
    with pytest.warns(BesovWarning, match="overlap poorly"):
        conjugate.fit(X.assign(treat=steep), y).contrast("treat", 0, 1)


@pytest.fixture(scope="module")
def tangled():
    """Three columns on five inputs, with networks in which all of them interact."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"u": rng.random(30), "kind": list("abc") * 10, "v": rng.random(30)})
    edit = conjugate.given(random_networks(5))  # With a stated architecture, F clips them all.
    return conjugate.fit(X, rng.normal(size=30), edit=edit, draws=3, architecture=(2, 8))


def test_contributions_are_the_shapley_values(tangled):
    X, fit, draws = tangled.X_train_[:2], tangled._fit, len(tangled.draws_)
    expected = np.array([brute_force(tangled, row) for _, row in X.iterrows()])
    orders = np.tile(list(permutations(range(3))), (draws, 1, 1))
    every = shapley.Walks(orders, np.tile(np.arange(30), (draws, 6, 1)))
    exact = sum(shapley.contributions(fit, fit.data.inputs[:2], every)) / draws
    np.testing.assert_allclose(fit.posterior.scale * exact[1:].T, expected, atol=1e-8)
    found = tangled.explain(X)
    assert list(found) == ["baseline", "u", "kind", "v"]
    np.testing.assert_allclose(found.iloc[:, 1:], expected, atol=0.02 * np.abs(expected).max())
    pd.testing.assert_frame_equal(tangled.explain(X[1:]), found[1:])


def test_a_contributions_interval_is_that_of_the_draws(study, additive):
    X = study[0]
    found = additive.explain(X[:1], level=0.8)
    own = additive.sample_function(X.assign(treat=X["treat"][0])) - additive.sample_function(X)
    ends = [found[end]["treat"].item() for end in ("lower", "upper")]
    assert ends == pytest.approx(
        np.quantile(own.mean(axis=1), [0.1, 0.9], method="weibull"), abs=0.01
    )


def test_slopes_are_in_the_columns_own_units():
    rng = np.random.default_rng(0)
    days, cost = rng.integers(0, 500, 300), np.exp(rng.normal(size=300))
    X = pd.DataFrame({"x": rng.uniform(0, 10, 300), "day": pd.to_datetime(days, unit="D")})
    y = 3 * abs(X["x"] - 5) + 0.01 * days + rng.normal(0, 0.05, 300)
    model = conjugate.fit(X.assign(cost=cost), y)
    assert model.slope("day")["mean"].item() == pytest.approx(0.01, rel=0.03)
    assert model.slope("x")["mean"].item() == pytest.approx(3 * np.sign(X["x"] - 5).mean(), abs=0.1)
    assert list(model.slope("x", [2, 8])["mean"]) == pytest.approx([-3, 3], abs=0.1)
    along = model.slope("cost", along=True)
    assert (abs(along["mean"]) < 0.1).all()
    assert (along["lower"] < along["upper"]).all()


def test_a_surface_is_the_average_at_each_pair(tangled):
    found = tangled.partial_dependence(("u", "kind"), ([0.2, 0.7], None))
    assert list(found) == ["u", "kind", "mean", "lower", "upper"]
    pairs = [(u, kind) for u in (0.2, 0.7) for kind in "abc"]
    expected = [tangled.predict(tangled.X_train_.assign(u=u, kind=k)).mean() for u, k in pairs]
    assert list(zip(found["u"], found["kind"], strict=True)) == pairs
    np.testing.assert_allclose(found["mean"], expected)


def test_indices_and_interactions_match_their_closed_forms():
    """f = |a + b| + c on [-1, 1]³. Alone, a gives (1 + a²) / 2."""
    X = pd.DataFrame(np.random.default_rng(0).uniform(-1, 1, (600, 4)), columns=list("abcd"))
    units = [[1, 1, 0, 0], [-1, -1, 0, 0], [0, 0, 1, 0]]
    f = conjugate.network((units, [0, 0, 1]), ([[1, 1, 1]], [-2]))
    model = conjugate.fit(X, X["a"], edit=conjugate.given([f]), draws=4)
    alone, joint, total = 1 / 45, 2 / 9 - 2 / 45, 2 / 9 + 1 / 3
    found = model.sobol() * total
    assert list(found["first"]) == pytest.approx([alone, alone, 1 / 3, 0], abs=0.003)
    assert list(found["total"]) == pytest.approx([alone + joint] * 2 + [1 / 3, 0], abs=0.003)
    pairs = model.interactions()
    assert list(pairs.iloc[0, :2]) == ["a", "b"]
    strength = model.posterior_.scale * joint**0.5
    assert list(pairs["strength"]) == pytest.approx([strength, 0, 0, 0, 0, 0], abs=0.02)
    with pytest.warns(BesovWarning, match="'a' and 'b' are related"):
        model.sobol(X.assign(b=X["a"]))


@pytest.fixture(
    scope="module",
    params=["poisson", "lognormal", "binary", pytest.param("classes", marks=pytest.mark.slow)],
)
def outcome(request):
    """A fit, and its mean response. On the link's scale the treatment adds 1."""
    rng, rows = np.random.default_rng(0), 150
    X = pd.DataFrame({"x": rng.uniform(size=rows), "treat": rng.integers(0, 2, rows)})
    f = X["x"] + X["treat"] - 1
    if request.param == "poisson":
        years = rng.uniform(1, 20, rows)
        model = BesovRegressor(family="poisson", **QUICK)
        model.fit(X, rng.poisson(years * np.exp(f)), exposure=years)
        return model, {}, lambda X: model.predict(X, exposure=1)
    if request.param == "lognormal":
        model = BesovRegressor(family="lognormal", **QUICK).fit(X, rng.lognormal(f, 0.5))
        return model, {}, model.predict
    y = np.where(rng.random(rows) < special.expit(3 * f), "high", "low")
    y[::5] = "odd" if request.param == "classes" else y[::5]
    model = BesovClassifier(**QUICK).fit(X, y, sample_weight=0.5 + (X["x"] > 0.5))
    return model, {"label": "high"}, lambda X: model.predict_proba(X)[:, 0]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::besovnet.BesovWarning")
def test_every_family_answers_about_its_mean(outcome):
    model, label, mean = outcome
    X, weights = model.X_train_, model._fit.data.weights
    before, after = (np.average(mean(X.assign(treat=v)), weights=weights) for v in (0, 1))
    curve = model.partial_dependence("treat", **label)
    assert list(curve["mean"]) == pytest.approx([before, after])
    found = model.contrast("treat", 0, 1, **label).iloc[0]
    assert 0 < found["lower"] < after - before < found["upper"]
    rows = pd.DataFrame({"x": [0.1, 0.9, 30.0], "treat": [0, 1, 1]})  # the last one is clipped
    parts = model.explain(rows, **label)
    np.testing.assert_allclose(parts.sum(axis=1), mean(rows), rtol=1e-8, atol=1e-12)
    before, after = (mean(rows[2:].assign(treat=v)).item() for v in (0, 1))
    assert abs(parts["treat"][2]) <= max(before, after)  # No huge parts cancel in that sum.
    assert parts["baseline"][0] == pytest.approx(np.average(mean(X), weights=weights), rel=0.02)
    assert model.slope("x", **label)["mean"].item() > 0
    assert model.sobol(**label)["first"].sum() == pytest.approx(0.9, abs=0.12)
    assert model.jumps("x", 0.5, **label).empty


@pytest.mark.slow
@pytest.mark.parametrize("outcome", ["classes"], indirect=True)
def test_many_classes_are_answered_in_turn(outcome):
    model = outcome[0]
    found = model.contrast("treat", 0, 1, corrected=False)
    assert list(found.index.get_level_values("class")) == ["high", "low", "odd"]
    assert found["mean"].sum() == pytest.approx(0, abs=1e-9)
    assert len(report.plot_slope(model, "x").axes) == 3
    with pytest.raises(InputError, match=r"no class 'big'\. It has 'high', 'low', 'odd'"):
        model.slope("x", label="big")


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda m: m.contrast("treet", 0, 1), "Did you mean 'treat'"),
        (lambda m: m.contrast("group", "a", "z"), "no category 'z'"),
        (lambda m: m.contrast("treat", 1, 1.0), "two different values"),
        (lambda m: m.contrast("treat", [0], [1]), "two single values"),
        (lambda m: m.contrast("treat", 0, 1, by="sex"), "no column 'sex'"),
        (lambda m: m.contrast("treat", 0, 1, by="group", per_row=True), "not both"),
        (lambda m: m.contrast("treat", 0, 1, m.X_train_[:0]), "no rows"),
        (lambda m: m.contrast("treat", 0, 1, label="yes"), "has no classes"),
        (lambda m: m.explain(m.X_train_[["age"]]), "needs the columns"),
        (lambda m: m.explain(m.X_train_, level=95), "level must"),
        (lambda m: m.slope("group"), "holds categories"),
        (lambda m: m.partial_dependence(("age", "Age")), "two different columns"),
        (lambda m: m.partial_dependence(("age", "group"), [30, 40, 50]), "must be a pair"),
    ],
)
def test_bad_questions_are_explained(additive, call, words):
    with pytest.raises(InputError, match=words):
        call(additive)


def test_a_ratio_needs_positive_means(tangled):
    centred = conjugate.fit(tangled.X_train_, tangled.y_train_ - 5)
    with pytest.raises(InputError, match="clearly positive"):
        centred.contrast("kind", "a", "b", ratio=True, corrected=False)


def test_a_value_outside_the_data_is_named(additive):
    with pytest.warns(
        BesovWarning, match=r"'age' ran from 20\S* to (60|59\S*) .* at 90 is an extra"
    ):
        additive.contrast("age", 30, 90, corrected=False)
