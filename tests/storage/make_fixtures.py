"""Write the current format's fixtures: small models, and the predictions that they must give."""

import argparse
import json
import warnings
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd

from besovnet import BesovClassifier, BesovRegressor, BesovSurvival, BesovWarning
from besovnet.engines.sparse.tuning import Tuning
from besovnet.storage.archive import FORMAT

FIXTURES = Path(__file__).with_name("fixtures")
MODELS = {
    "varying": {"noise": "varying", "architecture": (2, 16)},
    "student": {"noise": "student", "architecture": (1, 16), "prior": "spike-and-slab"},
    "dense": {"noise": 0.5, "architecture": (2, 4), "prior": "horseshoe", "engine": "dense"},
    "auto": {"architecture": (2, 8)},
    "negbin": {"family": "negbin", "architecture": (2, 8)},
    "lognormal": {"family": "lognormal", "architecture": (2, 8)},
    "classes": {"architecture": (1, 8)},
    "ordinal": {"architecture": (2, 8)},
}
OF_FORMAT_1, OF_FORMAT_2 = ("varying", "student", "dense"), tuple(MODELS)
MODELS |= {
    "groups": {"keep_outliers": True},
    "copies": {"noise": "constant", "architecture": (1, 8)},
    "frequencies": {"architecture": (1, 8), "class_weight": {pd.Timestamp("2021-01-01"): 3}},
    "wide": {},
    "size": {"architecture": "theorem"},
    **{name: {"family": name, "architecture": (1, 8)} for name in ("hurdle", "binomial", "beta")},
    "survival": {"architecture": (1, 8), "event_value": "died", "horizon": 2.5},
}
OF_FORMAT_3 = tuple(MODELS)
MODELS |= {
    "far": {"architecture": (1, 8), "treatment": "smoker"},
    "arms": {"architecture": (1, 8), "treatment": "smoker"},
    "logs": {},
    "exact": {"noise": 0},
}
# Every kind of column, with gaps, a new category, and values far outside the training range.
NEW = pd.DataFrame(
    {
        "dose": [0.2, 0.8, np.nan, 50.0],
        "income": [1.0, 300.0, 20.0, 1e9],
        "site": ["north", "süd", None, "west"],
        "smoker": [True, False, True, False],
        "day": pd.to_datetime(["2020-03-01", "2022-12-24", None, "2040-01-01"]),
    }
)


def training_data():
    rng, rows = np.random.default_rng(0), 60
    X = pd.DataFrame(
        {
            "dose": np.where(np.arange(rows) % 20 == 3, np.nan, rng.random(rows)),
            "income": rng.lognormal(2, 2, rows),
            "site": rng.choice(["north", "süd", "east"], rows),
            "smoker": rng.random(rows) < 0.5,
            "day": pd.date_range("2020-01-01", periods=rows, freq="23D"),
        }
    )
    signal = 4 * (X.dose > 0.5) + np.log(X.income) + 3 * (X.site == "süd") + 2 * X.smoker
    season = 2 * np.sin(2 * np.pi * X.day.dt.day_of_year / 365) + X.day.dt.year
    return X, pd.Series(rng.normal(signal + season, 0.5), name="cost")


def fitted(name):
    X, y = training_data()
    rng, rank, known = np.random.default_rng(1), y.rank(pct=True), {}
    if name == "auto":  # skewed noise, and one wild row
        y = (y + rng.lognormal(0, 1.2, len(y))).mask(y.index == 7, -999)
    if name == "negbin":
        known = {"exposure": rng.uniform(0.5, 3, len(y)), "sample_weight": rng.poisson(1.5, len(y))}
        y = rng.negative_binomial(3, 1 / (1 + 3 * rank * known["exposure"]))
    if name == "lognormal":
        y, known = np.exp(3 * rank), {"sample_weight": rng.uniform(100, 300, len(y))}
    if name == "classes":
        y = pd.cut(rank, 3, labels=["süd", "b", "a"]).astype(str)
    if name == "ordinal":
        y = pd.cut(rank, [-np.inf, 0.2, 0.5, 0.9, np.inf])
    if name == "groups":
        known = {"groups": np.arange(len(y)) // 4}
    if name == "logs":  # a price, with no family named
        y = np.exp(5 * rank + rng.normal(0, 0.3, len(y)))
    if name == "exact":  # a cliff
        X, y = X[["dose"]].fillna(0.5), np.floor(3 * X.dose.fillna(0.5))
    if name == "wide":  # smooth, with little noise
        dose = X.dose.fillna(0.5)
        y = np.sin(4 * dose) + X.smoker * dose + rng.normal(0, 0.01, len(y))
    if name == "size":
        X = X[["income"]].clip(upper=100)
    if name == "copies":
        X, y = (each.iloc[np.arange(60) % 40].reset_index(drop=True) for each in (X, y))
    if name == "frequencies":  # dates as labels, and the latest has no weight
        y = pd.to_datetime((2020 + (3 * rank).astype(int).clip(0, 2)).astype(str))
        X, y = pd.concat([X, X], ignore_index=True), pd.concat([y, y[::-1]], ignore_index=True)
        known = {"sample_weight": rng.integers(1, 9, len(y)) * (y.dt.year < 2022)}
    if name == "hurdle":
        known = {"exposure": rng.uniform(0.5, 3, len(y))}
        y = (rng.random(len(y)) < rank) * rng.gamma(2, 100 * rank)
    if name == "binomial":
        known = {"trials": rng.integers(1, 30, len(y))}
        y = rng.binomial(known["trials"], 0.9 * rank)
    if name == "beta":
        y = rng.normal(rank, 0.15).clip(0, 1)
    if name == "survival":
        entry = rng.random(len(y)) * (rng.random(len(y)) < 0.5)
        known = {"event": rng.choice(["died", "died", "left"], len(y)), "entry": entry}
        y = entry + rng.exponential(0.3 + 3 * rank)
    if name == "far":  # two real losses, and a code among the doses
        X, y = X.assign(dose=X.dose.fillna(-999)), y.mask(y.index.isin([5, 11]), y + 4321)
    if name == "arms":  # tied times
        y, known = np.ceil(rng.exponential(0.3 + 3 * rank)), {"event": rng.random(len(y)) < 0.8}
    is_class = name in ("classes", "ordinal", "frequencies")
    estimator = BesovClassifier if is_class else BesovRegressor
    estimator = BesovSurvival if name in ("survival", "arms") else estimator
    with mock.patch.object(Tuning, "waves", 8):  # which keeps the files small
        model = estimator(chains=2, draws=3, random_state=0, **MODELS[name]).fit(X, y, **known)
    return with_firm_limits(model) if name == "wide" else model


def with_firm_limits(model):
    posterior = replace(model.posterior_, limits=model.posterior_.limits._replace(are_firm=True))
    return model._adopt(replace(model._fit, posterior=posterior))


def predictions(model):
    """Numbers, and for a classifier its labels as text."""
    if isinstance(model, BesovSurvival):
        found = {
            "survival": model.sample_survival(NEW, [0, 0.5, 2]),
            "risk": model.predict(NEW),
            "quantiles": model.predict_quantiles(NEW, [0.1, 0.5]),
        }
        return {key: values.tolist() for key, values in found.items()}
    trials = model._fit.observations.trials
    known = {} if trials is None else {"trials": trials}
    density = model.log_predictive_density(model.X_train_, model.y_train_, **known).mean()
    if isinstance(model, BesovClassifier):
        found = {"proba": model.sample_proba(NEW), "classes": model.classes_.astype(str)}
    else:
        found = {
            "function": model.sample_function(NEW),
            "noise_sd": model.sample_noise_sd(NEW),
            "interval": model.predict_interval(NEW),
        }
        if model.family == "binomial":
            found["counted"] = model.predict_interval(NEW, trials=[1, 5, 40, 1000])
        elif model.family in ("negbin", "hurdle"):
            found["exposed"] = model.predict_interval(NEW, exposure=[0.5, 1, 2, 10])
        elif model.family != "beta":
            found["weighted"] = model.predict_interval(NEW, sample_weight=[0.5, 1, 2, 500])
    return {key: values.tolist() for key, values in found.items()} | {"training_density": density}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--force", action="store_true", help="replace an unreleased format's")
    folder = FIXTURES / f"format-{FORMAT}"
    if folder.exists() and not parser.parse_args().force:
        parser.error(f"{folder} exists. A released format's fixtures must never change.")
    warnings.simplefilter("ignore", BesovWarning)  # the new rows are meant to be doubtful
    folder.mkdir(parents=True, exist_ok=True)
    for name in MODELS:
        model = fitted(name)
        model.save(folder / f"{name}.bn")
        (folder / f"{name}.json").write_text(json.dumps(predictions(model)) + "\n")


if __name__ == "__main__":
    main()
