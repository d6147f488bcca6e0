"""BesovSurvival, as an analyst meets it."""

import pickle

import numpy as np
import pandas as pd
import pytest
from simulations import PATIENTS, trial, true_survival
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import besovnet
from besovnet import BesovRegressor, BesovSurvival, BesovWarning, InputError

pytestmark = pytest.mark.filterwarnings("ignore::besovnet.BesovWarning")
slow = pytest.mark.slow
QUICK = {"chains": 2, "draws": 12, "random_state": 0, "n_jobs": 1}
TINY = QUICK | {"draws": 2, "architecture": (1, 4)}
NEW = pd.DataFrame({"age": [0.0, 0.0, -0.8, 0.8], "treated": [False, True, False, False]})


def fit(table, settings=QUICK, **known):
    known = {"event": table["died"], "entry": table["joined"]} | known
    return BesovSurvival(**settings).fit(table[list(NEW)], table["years"], **known)


def structured(table):
    return np.rec.fromarrays([table["died"], table["years"]], names=["died", "years"])


SMALL = trial(40)


@pytest.fixture(scope="module")
def model(shared_fit):
    return shared_fit("survival")


def test_crossing_curves_are_found_despite_late_entry(model):
    times = np.array([0, 0.3, 0.7, 1.5])
    curves, ends = model.predict_survival(NEW, times), model.predict_survival_interval(NEW, times)
    np.testing.assert_allclose(curves, true_survival(NEW, times), atol=0.1)
    assert curves[1, 1] < curves[0, 1]
    assert curves[1, 3] > curves[0, 3]
    assert ends.shape == (4, 4, 2)
    assert np.all((ends[..., 0] <= curves) & (curves <= ends[..., 1]))
    np.testing.assert_allclose(model.sample_survival(NEW, times).mean(axis=0), curves)


def test_risk_quantiles_and_the_restricted_mean_agree_with_the_curves(model):
    risks = model.predict(NEW)
    assert risks[2] < risks[0] < risks[3]
    medians = model.predict_quantiles(NEW, [0.5])[:, 0]
    np.testing.assert_allclose(model.predict_survival(NEW, medians).diagonal(), 0.5, atol=0.01)
    for horizon in (None, 0.8):
        end = horizon or model.horizon_
        areas = end * model.predict_survival(NEW, end * (np.arange(100) + 0.5) / 100).mean(axis=1)
        np.testing.assert_allclose(model.predict_restricted_mean(NEW, horizon), areas, rtol=0.01)


def test_the_score_is_the_concordance(model):
    X, y, died = SMALL[list(NEW)], SMALL["years"].to_numpy(), SMALL["died"].to_numpy()
    risks = model.predict(X)
    expected = np.mean((risks[:, None] > risks)[died[:, None] & (y[:, None] < y)])
    assert model.score(X, y, event=died) == pytest.approx(expected)
    assert model.score(X, structured(SMALL)) == pytest.approx(expected)
    with pytest.raises(InputError, match="No event has a row at risk"):
        model.score(X, y, event=False)


def test_nothing_is_claimed_past_the_follow_up(model):
    assert model.follow_up_ == PATIENTS["years"].max()
    with pytest.warns(BesovWarning, match="Nobody was followed past"):
        ends = model.predict_survival_interval(NEW, [model.follow_up_, 50])
    assert not ends[:, 1, 0].any()
    np.testing.assert_array_equal(ends[:, 1, 1], ends[:, 0, 1])
    for ask in (model.predict_survival, model.predict_restricted_mean):
        with pytest.warns(BesovWarning, match="Nobody was followed past"):
            ask(NEW, 50)
    with pytest.warns(BesovWarning, match="not reached within the follow-up"):
        assert np.isnan(model.predict_quantiles(NEW[1:2], [0.2, 0.99])).tolist() == [[False, True]]
    for times in (-1, [], "soon", [[1]], np.nan):
        with pytest.raises(InputError, match="Times must be numbers from 0 up"):
            model.predict_survival(NEW, times)


def test_the_summary_counts_events_compares_and_sees_the_crossing(model):
    text, scores = " ".join(model.summary().split()), model.diagnose().scores
    assert f"{PATIENTS['died'].sum()} events and {(~PATIENTS['died']).sum()} censored" in text
    for words in ("concordance", "Brier score", "Kaplan-Meier", "proportional linear model"):
        assert words in text
    assert "clearly not proportional: the effect of treated" in text
    assert scores.loc["concordance", "constant"] == pytest.approx(0.5)
    assert scores.loc["brier", "model"] < scores.loc["brier", "constant"]
    assert model.draws_.held_out.rows.shape[1] == len(PATIENTS)  # subjects, and not their periods


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=slow) for seed in (1, 2, 3))])
def test_proportional_hazards_get_no_note(seed):
    assert "hazards" not in [v.topic for v in fit(trial(300, (1.5, 1.5), seed)).diagnose().verdicts]


def test_questions_are_about_survival_at_a_time_or_the_restricted_mean(model):
    old, young = (PATIENTS[list(NEW)].assign(age=age) for age in (0.5, -0.5))
    for time, predict in [
        (0.5, lambda X: model.predict_survival(X, [0.5])[:, 0]),
        (None, model.predict_restricted_mean),
    ]:
        found = model.contrast("age", -0.5, 0.5, time=time, corrected=False)["mean"].item()
        assert found == pytest.approx(np.mean(predict(old) - predict(young)), abs=0.005)
        np.testing.assert_allclose(model.explain(NEW, time=time).sum(axis=1), predict(NEW))
    with pytest.raises(InputError, match="about one time"):
        model.slope("age", time=[1, 2])


@slow
@pytest.mark.parametrize("time", [None, 0.5])
def test_every_other_question_answers(model, time):
    assert model.slope("age", time=time)["upper"].item() < 0
    assert model.partial_dependence("age", time=time)["mean"].diff().mean() < 0
    assert len(model.interactions(time=time)) == 1
    assert model.sobol(time=time)["total"].iloc[0] > 0.3
    assert not len(model.changes("age", time=time).query("probability > 0.9"))


def test_a_saved_or_pickled_model_predicts_the_same(model, tmp_path):
    model.save(tmp_path / "model")
    for other in (besovnet.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert isinstance(other, BesovSurvival)
        np.testing.assert_array_equal(other.predict(NEW), model.predict(NEW))


def test_every_way_to_name_the_events_gives_the_same_fit():
    died, X = SMALL["died"], SMALL[list(NEW)]
    expected = BesovSurvival(**TINY).fit(X, structured(SMALL)).predict(NEW)
    for event, value in [
        (1 * died, None),
        (1.0 + died, 2),
        (np.where(died, "dead", "left"), "dead"),
    ]:
        found = fit(SMALL, TINY | {"event_value": value}, event=event, entry=None).predict(NEW)
        np.testing.assert_array_equal(found, expected)


def test_scikit_learn_cross_validates_a_pipeline():
    pipeline = make_pipeline(StandardScaler(), BesovSurvival(**TINY))
    table = trial(160, (2.0, 2.0))
    scores = cross_val_score(
        pipeline, table[list(NEW)], structured(table), cv=2, error_score="raise"
    )
    assert scores.mean() > 0.55


@pytest.mark.parametrize("is_structured", [False, True])
def test_evaluate(is_structured):
    known = {} if is_structured else {"event": PATIENTS["died"], "entry": PATIENTS["joined"]}
    y = structured(PATIENTS) if is_structured else PATIENTS["years"]
    result = besovnet.evaluate(BesovSurvival(**QUICK), PATIENTS[list(NEW)], y, folds=2, **known)
    assert result.model.concordance > 0.6
    assert result.model.log_score > result.linear.log_score > result.baseline.log_score
    assert result.model.brier < result.baseline.brier


ODD = {
    "ties and zeros": SMALL.assign(years=(2 * SMALL["years"]).round()),
    "one event": SMALL.assign(died=SMALL.index == 3),
    "events only at 0": SMALL.assign(years=1.0 * ~SMALL["died"]),
    "all events at one time": SMALL.assign(years=np.where(SMALL["died"], 1.0, 2.0)),
    "no censoring": SMALL.assign(died=True),
    "one time": SMALL.assign(years=1.0),
    "huge times": SMALL.assign(years=1e12 * SMALL["years"]),
}


@pytest.mark.parametrize(
    "name", [pytest.param(n, marks=slow if i else ()) for i, n in enumerate(ODD)]
)
def test_odd_times_are_fine(name):
    table = ODD[name]
    model = fit(table, QUICK | {"draws": 4}, entry=None)
    first = table["years"][table["died"]].min()
    expected = (
        1 - (table["died"] & (table["years"] == first)).sum() / (table["years"] >= first).sum()
    )
    if name == "one event":  # it is known only by its period, in which the hazard is constant
        expected = np.exp(-first / table["years"].clip(upper=first).sum())
    assert model.predict_survival(table[list(NEW)], first).mean() == pytest.approx(
        expected, abs=0.1
    )
    assert np.isfinite(model.predict(NEW)).all()
    assert "nan" not in model.summary()


def test_a_weight_counts_as_that_many_subjects():
    weights = np.where(PATIENTS["died"][:150], 1, 3)
    weighted, repeated = (
        fit(PATIENTS[:150], sample_weight=weights),
        PATIENTS.loc[np.arange(150).repeat(weights)],
    )
    curves = [each.predict_survival(NEW, [0.5, 1]) for each in (weighted, fit(repeated))]
    np.testing.assert_allclose(*curves, atol=0.08)


def changed(column, value):
    return SMALL.assign(**{column: SMALL[column].mask(SMALL.index == 7, value)})


@pytest.mark.parametrize(
    ("table", "known", "message"),
    [
        (changed("years", -2), {}, "'years' is -2 in row 7.*cannot be negative"),
        (changed("joined", -1), {}, "entry is -1 in row 7"),
        (changed("joined", SMALL["years"][7]), {}, "row 7.*not before the exit"),
        (changed("years", np.nan), {}, "missing.*row 7"),
        (SMALL, {"event": np.zeros(40)}, "No row has an event"),
        (SMALL, {"event": None}, "pass event="),
        (SMALL, {"event": "died"}, "not a column's name"),
        (SMALL, {"event": [1, 0]}, "40 rows but event has 2"),
        (SMALL, {"event": [1, np.nan] * 20}, "event is missing.*row 1"),
        (SMALL, {"event": [1, 2] * 20}, "values '1', '2'.*event_value=2"),
        (SMALL, {"event": [0, 1, 2, 0] * 10}, "values '?0.*1.*2.*event_value="),
        (SMALL, {"event": ["dead", "alive"] * 20}, "values.*'alive'.*event_value="),
    ],
)
def test_bad_times_and_events_are_clear_errors(table, known, message):
    with pytest.raises(InputError, match=message):
        fit(table, **known)


def test_bad_settings_and_arguments_are_clear_errors():
    X = SMALL[list(NEW)]
    for settings, message in [
        ({"event_value": "died"}, "No row has the event value 'died'.*'dead'"),
        ({"event_value": "dead", "horizon": 99}, "nobody was followed past"),
        ({"event_value": "dead", "horizon": -1}, "horizon"),
        ({"event_value": "dead", "engine": "dense"}, "sparse"),
    ]:
        with pytest.raises(InputError, match=message):
            fit(SMALL, settings, event=["dead", "alive"] * 20)
    with pytest.raises(InputError, match="structured y"):
        BesovSurvival().fit(X, structured(SMALL), event=SMALL["died"])
    with pytest.raises(InputError, match="Fit with BesovSurvival"):
        besovnet.evaluate(BesovRegressor(), X, SMALL["years"], event=SMALL["died"])


def test_the_event_value_is_obeyed_for_booleans_too():
    survived = fit(SMALL, TINY | {"event_value": False}, event=~SMALL["died"])
    np.testing.assert_array_equal(survived._fit.data.events, SMALL["died"])


@pytest.mark.parametrize(("value", "other"), [("dead", "alive"), (0, 1)])
def test_every_fold_keeps_the_meaning_of_the_event_value(value, other):
    def scores(event, **settings):
        model = BesovSurvival(**TINY, **settings)
        return besovnet.evaluate(model, SMALL[list(NEW)], SMALL["years"], folds=2, event=event)

    marked = np.where(SMALL["died"], value, other)
    assert scores(marked, event_value=value) == scores(SMALL["died"])
