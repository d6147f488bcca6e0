"""Where to run next."""

import json
from itertools import product

import numpy as np
import pandas as pd
import pytest
from report import conjugate
from scipy.spatial.distance import pdist
from scipy.stats import qmc

from besovnet import BesovClassifier, BesovRegressor, BesovWarning, InputError, load
from besovnet.cli import main
from besovnet.questions.relations import in_every_run, relations
from besovnet.questions.suggestions import VarianceReduction

RNG = np.random.default_rng(0)
FIGURES = ["mean", "lower", "upper", "probability_better"]
RUNS = pd.DataFrame(
    {
        "heat": RNG.uniform(20, 90, 45).round(1),
        "passes": RNG.integers(1, 7, 45),
        "catalyst": RNG.choice(["A", "B", "C"], 45),
    }
)


def output(runs):
    return 50 - ((runs.heat - 65) / 10) ** 2 + runs.passes + 4 * (runs.catalyst == "B")


@pytest.fixture(scope="module")
def model():
    return BesovRegressor(noise=0, random_state=0).fit(RUNS, output(RUNS).rename("output"))


@pytest.fixture(scope="module")
def few():
    x = pd.DataFrame({"x": np.r_[np.linspace(0, 0.45, 8), 0.9, 1]})
    return BesovRegressor(noise=0, random_state=0).fit(x, np.sin(6 * x.x))


def test_each_goal_is_sought_among_valid_settings(model):
    best, worst, hit = (model.suggest(1, goal) for goal in ("max", "min", 45))
    assert list(best) == [*RUNS, *FIGURES]
    assert best.passes.dtype.kind == "i"
    assert (best.passes[0], best.catalyst[0]) == (6, "B")
    assert output(best)[0] > max(59.5, output(RUNS).max())
    assert best.probability_better[0] > 0.8
    assert output(worst)[0] < output(RUNS).min()
    assert output(hit)[0] == pytest.approx(45, abs=0.5)
    np.testing.assert_allclose(best["mean"], model.predict(best[list(RUNS)]))
    assert best.lower[0] < best["mean"][0] < best.upper[0]


def test_bounds_hold_though_earlier_runs_lie_outside_them(model):
    bounds = {"heat": (30, 40), "passes": [2, 3], "catalyst": "C"}
    found = model.suggest(3, "max", bounds)
    assert found.heat.between(30, 40).all()
    assert set(found.passes) <= {2, 3}
    assert set(found.catalyst) == {"C"}
    assert (found.heat[0], found.passes[0]) == pytest.approx((40, 3), abs=0.5)
    assert found.probability_better.max() < 0.05
    assert (model.suggest(2, "learn", {"passes": (1.5, 2.5)}).passes % 1).any()


def test_a_seed_fixes_a_batch_which_is_spread_out_and_avoids_pending_runs(model, tmp_path):
    found = model.suggest(5, "max")
    model.save(tmp_path / "model")
    pd.testing.assert_frame_equal(found, load(tmp_path / "model").suggest(5, "max"))
    assert not found.equals(model.suggest(5, "max", random_state=1))
    both = pd.concat([found, model.suggest(3, "max", pending=found)])
    scaled = np.column_stack([both.heat / 70, both.passes / 6, pd.factorize(both.catalyst)[0]])
    assert pdist(scaled).min() > 0.05


def test_candidates_come_back_whole_and_an_exact_run_is_never_repeated(model):
    new = pd.DataFrame({"heat": [64.0, 64, 30], "passes": [6, 6, 1], "catalyst": list("BBA")})
    table = pd.concat([RUNS, new], ignore_index=True).assign(cost=lambda t: t.index * 10)
    with pytest.warns(BesovWarning, match="Only 2 settings of the 4"):
        found = model.suggest(4, "max", candidates=table)
    assert found.cost.to_dict() == {45: 450, 47: 470}
    assert model.suggest(1, "max", {"catalyst": "A"}, table).index.tolist() == [47]
    with pytest.raises(InputError, match="No setting is left"):
        model.suggest(1, "max", candidates=table, pending=new)


def test_bounds_may_name_a_level_by_its_number_and_are_kept_exactly():
    runs = RUNS.assign(line=pd.Categorical(np.arange(45) % 3 + 10), stirred=np.arange(45) % 2 == 0)
    model, bounds = conjugate.fit(runs, output(runs)), {"line": 11, "stirred": False}
    for candidates in (None, runs):
        found = model.suggest(2, "max", bounds, candidates)
        assert found[list(bounds)].to_numpy().tolist() == [[11, False]] * 2
    near = runs.loc[[0, 0]].assign(passes=[4.4, 2])
    assert model.suggest(1, "max", {"passes": (2, 4)}, near).passes.item() == 2


def test_ten_runs_give_a_fit_that_is_not_flat_and_doubts_its_gap(few):
    assert np.ptp(few.predict(few.X_train_)) > 1
    for goal in ("learn", "min"):
        (row,) = few.suggest(1, goal).itertuples()
        assert 0.55 < row.x < 0.88
        assert row.lower < np.sin(6 * row.x) < row.upper


def test_learning_is_the_fall_in_variance_and_a_run_that_is_assumed_has_no_more_to_give():
    first, second = RNG.normal(size=(2, 200))
    values = np.column_stack([first, first, 2 * first, second])
    criterion, none = VarianceReduction(values), np.zeros(4)
    covariance = np.cov(values.T, bias=True)
    falls = np.sum(covariance**2, axis=0) / (covariance.diagonal() + 0.5)
    np.testing.assert_allclose(criterion(values, none + 0.5) / 200, falls)
    criterion.assume(first, 0.0)
    assert criterion(values, none + 0.01) == pytest.approx([0, 0, 0, 200], abs=50)


def test_columns_keep_their_kinds_and_few_runs_do_not_cap_the_best_corner():
    covered = []
    for rng in map(np.random.default_rng, range(4)):
        runs = pd.DataFrame(
            {
                "day": pd.date_range("2024-01-01", periods=14, freq="7D"),
                "stirred": [True, False] * 7,
                "line": pd.Categorical(np.arange(14) % 3 + 10),
                "passes": np.arange(14) % 4,
                "mean": rng.random(14),
            }
        )
        y = 3 * runs["mean"] + runs.passes + rng.normal(0, 0.1, 14)
        found = BesovRegressor(random_state=0).fit(runs, y).suggest(2, "max")
        truth = 3 * found["mean"] + found.passes
        assert (truth < found.upper).all()
        covered.append((truth > found.lower).all())
    assert sum(covered) >= 3  # One 95% interval in four may well miss.
    assert [found[name].dtype.kind for name in runs] == list("MbOif")
    assert found.line.dtype == runs.line.dtype
    assert (found.day == found.day.dt.normalize()).all()
    assert "predicted_mean" in found


def quick(X, y, **settings):
    return BesovRegressor(chains=2, draws=10, random_state=0, **settings).fit(X, y)


@pytest.mark.parametrize("zone", ["Europe/Paris", "+05:30"])
def test_every_column_comes_back_in_its_own_type_from_a_saved_model(zone, tmp_path):
    rng = np.random.default_rng(1)
    runs = pd.DataFrame(
        {
            "wait": pd.to_timedelta(rng.uniform(1, 9, 40), "h").astype("m8[s]"),
            "start": pd.date_range("2024-03-20", periods=40, freq="17h", tz=zone),
            "month": pd.period_range("2020-01", periods=40, freq="M")[rng.permutation(40)],
            "passes": rng.integers(1, 9, 40).astype(np.int8),
            "flow": rng.random(40).astype(np.float32),
            "grade": pd.Categorical(rng.choice(["lo", "hi"], 40), ["lo", "mid", "hi"], True),
            "pressure": 2.5,
            "rig": "A7",
            "cooled": True,
        }
    )
    with pytest.warns(BesovWarning, match="constant"):
        quick(runs, runs.wait.dt.total_seconds() / 3600 + runs.flow).save(tmp_path / "model")
    found = load(tmp_path / "model").suggest(3, "max")[list(runs)]
    assert pd.concat([runs, found]).dtypes.equals(runs.dtypes)
    assert found[["pressure", "rig", "cooled"]].to_numpy().tolist() == [[2.5, "A7", True]] * 3
    assert pd.Timedelta("8h") < found.wait.max() <= runs.wait.max()
    assert found.start.between(runs.start.min(), runs.start.max()).all()


def test_levels_of_a_design_are_whole_only_by_their_type_or_bounds():
    grid = pd.DataFrame(list(product([-1.0, 0.0, 1.0, 2.0], repeat=2)), columns=["a", "b"])
    model = quick(grid, -((grid.a - 0.5) ** 2) - grid.b**2, noise=0)
    assert model.suggest(1, "max").a[0] == pytest.approx(0.5, abs=0.25)
    assert model.suggest(1, "max", {"a": (-1, 2)}).a[0] in (0, 1)


@pytest.mark.parametrize("point", ["", ".0"])
def test_a_file_says_by_its_spelling_whether_a_setting_is_whole(point, tmp_path):
    rows = "".join(f"{n}{point},{-((n - 4.5) ** 2)}\n" for n in (1, 2, 3, 4, 6, 7, 8, 9))
    (runs := tmp_path / "runs.csv").write_text("x,y\n" + rows)
    words = f"fit {runs} --target y --noise 0 --seed 0 --out {tmp_path / 'model'}"
    with pytest.raises(SystemExit, match="0"):
        main(words.split())
    best = load(tmp_path / "model").suggest(1, "max").x[0]
    assert best == (pytest.approx(4.5, abs=0.3) if point else 5)


@pytest.mark.parametrize(("ingredients", "decimals"), [(3, 0), (8, 1)])
def test_a_recipe_keeps_its_total_and_its_bounds(ingredients, decimals):
    rng = np.random.default_rng(2)
    parts = 100 * rng.dirichlet(np.full(ingredients, 2), 30)
    runs = pd.DataFrame(parts.round(decimals)).add_prefix("p").assign(heat=rng.integers(5, size=30))
    model, names = quick(runs, runs.p0 - runs.p1 + runs.heat, noise=0), list(runs)[:-1]
    with pytest.warns(
        BesovWarning, match=r"In every run, up to rounding, .p\d. = 100 - .p0. - .p1."
    ):
        found = model.suggest(4, "max", {"p0": (10.0, 25.0)})
    np.testing.assert_allclose(found[names].sum(axis=1), 100, atol=0.01)
    assert 24 < found.p0[0] <= 25
    assert (found[names] >= runs[names].min()).all(axis=None)
    with pytest.raises(InputError, match="no setting within the bounds"):
        model.suggest(1, "max", runs[names].max().to_dict())


def test_no_relation_is_found_by_chance_or_among_columns_that_are_only_correlated():
    for rng in map(np.random.default_rng, range(30)):
        a, b, c, noise = rng.normal(size=(4, rng.integers(5, 30)))
        loose = pd.DataFrame({"a": a, "b": b, "c": c, "near": a + 0.01 * noise}).round(5)
        levels = pd.DataFrame(rng.integers(-1, 2, (12, 4)), dtype=float)
        assert not [*relations(loose), *relations(levels)]
    assert not [*relations(pd.DataFrame({"site": list("abcab")}))]
    base = np.random.default_rng(0).normal(size=(60, 14))
    wide = pd.DataFrame(np.hstack([base, base @ (1 + np.eye(14, 5))])).add_prefix("x")
    assert in_every_run([*relations(wide)]).endswith("11 more, and likewise for 2 more columns")
    celsius = pd.Series(np.arange(3.0, 40, 3))
    (found,) = relations(pd.DataFrame({"C": celsius, "F": (32 + 1.8 * celsius).round(1)}))
    assert (found.column, found.constant, found.slopes.to_dict()) == ("F", 32, {"C": 1.8})


def test_a_rate_is_searched_on_the_log_scale_and_no_pick_is_known_to_be_bad():
    logs = pd.DataFrame(qmc.LatinHypercube(2, seed=0).random(20) * 6 - 7, columns=["a", "b"])

    def bowl(at):
        return (at.a + 5) ** 2 + (at.b + 3) ** 2

    model = BesovRegressor(noise=0, random_state=0).fit(10**logs, bowl(logs))
    found = bowl(np.log10(model.suggest(8, "min")[["a", "b"]]))
    assert found[0] < 0.01
    assert found.max() < 1.5 < bowl(logs).median() / 3


def test_thirty_exact_runs_keep_a_cliff_and_are_not_called_overconfident():
    X = np.random.default_rng(3).random((430, 2))
    f, far = (X[:, 0] > 0.5) + 0.2 * X[:, 1], np.abs(X[:, 0] - 0.5) > 0.1
    model = BesovRegressor(noise=0, random_state=0).fit(X[:30], f[:30])
    assert np.abs(model.predict(X[far]) - f[far]).mean() < 0.02
    smooth = BesovRegressor(noise=0, random_state=0).fit(X[:30], np.sin(4 * X[:30, 0]) + X[:30, 1])
    assert "too narrow" not in " ".join(smooth.summary().split())


def test_a_noisy_best_on_the_bound_is_suggested_again():
    x = pd.DataFrame({"x": np.linspace(0, 1, 40)})
    model = BesovRegressor(random_state=0).fit(x, x.x + np.resize([0.02, -0.02], 40))
    assert model.suggest(1, "max").x[0] > 0.95


def test_a_class_probability_is_a_goal_too():
    X = pd.DataFrame({"dose": RNG.uniform(0, 10, 300)})
    y = np.where(RNG.random(300) < 0.9 * np.exp(-((X.dose - 6) ** 2) / 4), "cured", "ill")
    model = BesovClassifier(random_state=0).fit(X, y)
    assert model.suggest(1, "max", label="cured").dose[0] == pytest.approx(6, abs=1.2)
    assert model.suggest(1, 0.5, label="ill")["mean"][0] == pytest.approx(0.5, abs=0.15)
    assert model.suggest(2, "learn")["mean"].between(0, 1).all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "goal must be"),
        ({"goal": "best"}, "goal must be"),
        ({"goal": np.nan}, "goal must be"),
        ({"goal": "min", "n": 0}, "from 1 to 200"),
        ({"goal": "min", "n": 10**9}, "from 1 to 200"),
        ({"goal": "min", "bounds": {"heat": (50, 40)}}, "lowest, highest"),
        ({"goal": "min", "bounds": {"heat": (30, np.inf)}}, "heat"),
        ({"goal": "min", "bounds": {"catalyst": "Z"}}, "no category"),
    ],
)
def test_bad_arguments_are_named(model, arguments, message):
    with pytest.raises(InputError, match=message):
        model.suggest(**arguments)


def test_two_outputs_point_to_scikit_learn():
    with pytest.raises(InputError, match="MultiOutputRegressor"):
        BesovRegressor().fit(RUNS, np.ones((len(RUNS), 2)))


@pytest.mark.slow
def test_sobol_groups_are_resampled_together_and_no_interval_is_a_point():
    rng = np.random.default_rng(1)
    a, c, idle = rng.uniform(-1, 1, (3, 80))
    X = pd.DataFrame({"a": a, "c": c, "b": a + rng.normal(0, 0.2, 80), "idle": idle})
    model = BesovRegressor(noise=0, random_state=0).fit(X, X.a + X.b + X.c)
    found = model.sobol(groups={"pair": ["b", "a"]})
    assert found.index.tolist() == ["pair", "c", "idle"]
    share = (X.a + X.b).var() / ((X.a + X.b).var() + X.c.var())
    assert found["first"].tolist() == pytest.approx([share, 1 - share, 0], abs=0.02)
    assert (found.first_upper > found.first_lower).all()
    assert (found.total_upper > found.total_lower).all()
    with pytest.raises(InputError, match="more than once"):
        model.sobol(groups={"one": ["a", "b"], "two": ["b"]})


def test_the_file_of_next_runs_can_be_filled_in_and_appended(model, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model.save("runs.model")
    failed = model.suggest(1, "max")[list(RUNS)]
    runs = pd.concat([RUNS.assign(output=output(RUNS)), failed]).assign(who="lab")
    runs[["heat", "output", "catalyst", "passes", "who"]].to_csv("runs.csv", index=False)
    words = "suggest runs.model --n 4 --goal max --pending runs.csv --out next.csv --json"
    with pytest.raises(SystemExit, match="0"):
        main([*words.split(), "--bounds", "passes=4..6"])
    printed, sheet = pd.DataFrame(json.loads(capsys.readouterr().out)), pd.read_csv("next.csv")
    assert list(sheet) == list(pd.read_csv("runs.csv"))
    assert sheet.output.isna().all()
    pd.testing.assert_frame_equal(sheet[list(RUNS)], printed[list(RUNS)])
    assert sheet.passes.between(4, 6).all()
    assert sheet.merge(failed).empty
