"""Each family of outcomes on the command line, from a CSV file to predictions."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from simulations import HORIZON, SIMULATIONS, YEARS

import besovnet

FLAGS = {
    "gaussian": "",
    "lognormal": "--family lognormal",
    "poisson": "--family poisson --exposure exposure",
    "negbin": "--family negbin --exposure exposure",
    "hurdle": "--family hurdle --exposure exposure",
    "binomial": "--family binomial --trials trials",
    "beta": "--family beta",
    "binary": "",
    "classes": "",
    "ordinal": "--order low,mid,high",
    "survival": "--event event --entry entry",
}
each_family = pytest.mark.parametrize("family", SIMULATIONS)


def write_data(family):
    """Write data.csv, with a column named after each argument of `fit`, such as exposure."""
    data = SIMULATIONS[family]
    data.X.assign(y=data.y, **data.known).to_csv("data.csv", index=False)


def fitting_arguments(family):
    draws = SIMULATIONS[family].estimator.draws
    sampling = f"--chains 2 --draws {draws} --seed 0 --jobs 1"
    return f"data.csv --target y {FLAGS[family]} {sampling}".split()


@pytest.fixture
def predict(run, model_file):
    """Predict a family's own rows with its shared fit, and return the table and the notes."""

    def predict(family, *flags):
        write_data(family)
        out, notes = run("predict", model_file(family), "data.csv", *flags)
        return pd.read_csv(io.StringIO(out)), notes

    return predict


@pytest.fixture
def refusal(run, model_file):
    """The message with which `predict` refuses these flags."""

    def refusal(family, *flags):
        write_data(family)
        return run("predict", model_file(family), "data.csv", *flags, code=1).err

    return refusal


@each_family
def test_fit_gives_the_model_that_python_gives(run, shared_fit, family):
    write_data(family)
    printed = run("fit", *fitting_arguments(family), "--out", "model").out
    data, found, expected = SIMULATIONS[family], besovnet.load("model"), shared_fit(family)
    assert list(found.X_train_) == list(data.X)  # An exposure or an event is never an input.
    np.testing.assert_allclose(data.estimate(found), data.estimate(expected))
    assert printed.strip() == found.summary().strip()


@pytest.mark.parametrize(
    "family", ["gaussian", "lognormal", "poisson", "negbin", "hurdle", "binomial", "beta"]
)
def test_numbers_are_predicted_as_in_python(predict, shared_fit, family):
    data, model = SIMULATIONS[family], shared_fit(family)
    out, _ = predict(family, *(word for name in data.known for word in (f"--{name}", name)))
    mean, sd = model.predict(data.X, return_std=True, **data.known)
    lower, upper = model.predict_interval(data.X, **data.known).T
    np.testing.assert_allclose(out[["mean", "sd", "lower", "upper"]].T, [mean, sd, lower, upper])


@pytest.mark.parametrize("family", ["binary", "classes", "ordinal"])
def test_classes_are_predicted_as_in_python(predict, shared_fit, family):
    X, model = SIMULATIONS[family].X, shared_fit(family)
    out, _ = predict(family)
    columns = [f"probability_{label}" for label in model.classes_]
    np.testing.assert_allclose(out[columns], model.predict_proba(X))
    assert list(out["class"]) == list(model.predict(X))


def test_survival_is_predicted_as_in_python_up_to_the_follow_up(predict, refusal, shared_fit):
    X, model = SIMULATIONS["survival"].X, shared_fit("survival")
    out, notes = predict("survival", "--times", "1,99", "--quantiles", 0.9)
    np.testing.assert_allclose(out[["survival_1"]], model.predict_survival(X, [1]))
    np.testing.assert_allclose(out["risk"], model.predict(X))
    with pytest.warns(besovnet.BesovWarning, match="not reached"):
        np.testing.assert_allclose(out[["median", "q0.9"]], model.predict_quantiles(X, [0.5, 0.9]))
    assert 0 < out["q0.9"].isna().sum() < len(out)
    assert not out["lower_99"].any()
    assert f"not reached within the follow-up of {model.follow_up_:g}" in notes
    assert f"Nobody was followed past {model.follow_up_:g}" in notes
    assert "from 0 up" in refusal("survival", "--times", -1)
    assert "binomial" in refusal("survival", "--trials", 3)


def test_questions_about_survival_take_a_time(run, model_file, shared_fit):
    path, model = model_file("survival"), shared_fit("survival")
    (answer,) = json.loads(run("contrast", path, "age", 0.2, 0.8, "--time", HORIZON, "--json").out)
    expected = model.contrast("age", 0.2, 0.8, time=HORIZON)["mean"].item()
    assert answer["mean"] == pytest.approx(expected)
    assert f"mean years, up to {model.horizon_:g}" in run("slope", path, "age").err


def test_counts_are_never_silently_rates(run, predict, refusal, model_file):
    assert "--exposure 1 for rates" in refusal("poisson")
    counts, rates = (predict("poisson", "--exposure", given)[0] for given in ("EXPOSURE", 1))
    np.testing.assert_allclose(counts["mean"], rates["mean"] * YEARS)
    assert counts["mean"].sum() == pytest.approx(counts["y"].sum(), rel=0.05)

    Path("new.csv").write_text("a,b,years,owed\n0.5,0,0,1\n0.5,0,2,-3\n")
    command = ("predict", model_file("poisson"), "new.csv", "--exposure")
    idle, busy = pd.read_csv(io.StringIO(run(*command, "years").out))[["mean", "upper"]].to_numpy()
    assert not idle.any()
    assert busy.all()
    assert "line 3" in run(*command, "owed", code=1).err


def test_a_hurdle_adds_its_two_parts(run, predict, refusal, model_file):
    out, _ = predict("hurdle", "--exposure", "exposure")
    np.testing.assert_allclose(out["chance_positive"] * out["mean_if_positive"], out["mean"])
    assert "survival" in refusal("hurdle", "--exposure", 1, "--times", 1)
    assert "surviv" in run("slope", model_file("hurdle"), "a", "--time", 1, code=1).err.lower()


def test_successes_need_their_trials(predict, refusal):
    assert "--trials 1 for chances" in refusal("binomial")
    counts, chances = (predict("binomial", "--trials", given)[0] for given in ("trials", 1))
    np.testing.assert_allclose(counts["mean"], chances["mean"] * counts["trials"])


@pytest.mark.slow
@each_family
def test_report_extend_effect_and_evaluate(run, model_file, shared_fit, family):
    model, path = shared_fit(family), model_file(family)
    assert run("report", path, "--out", "page.html").out.strip() == model.summary().strip()
    assert "<img" in Path("page.html").read_text(encoding="utf-8")
    run("extend", path, "--draws", 1, "--out", "longer", "--jobs", 1)
    assert len(besovnet.load("longer").draws_) == len(model.draws_) + 2
    time = ("--time", HORIZON) if family == "survival" else ()
    run("effect", "longer", model.X_train_.columns[0], "--plot", "effect.png", *time)
    assert Path("effect.png").read_bytes().startswith(b"\x89PNG")
    write_data(family)
    scores = json.loads(run("evaluate", *fitting_arguments(family), "--folds", 2, "--json").out)
    if isinstance(model, besovnet.BesovClassifier):
        assert scores["model"]["log_loss"] < scores["baseline"]["log_loss"]
    else:
        assert scores["model"]["log_score"] > scores["baseline"]["log_score"]
