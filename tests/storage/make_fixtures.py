"""Write the current format's fixtures: small models, and the predictions that they must give."""

import argparse
import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

FIXTURES = Path(__file__).with_name("fixtures")
MODELS = {
    "varying": {"noise": "varying", "architecture": (2, 16)},
    "student": {"noise": "student", "architecture": (1, 16), "prior": "spike-and-slab"},
    "dense": {"noise": 0.5, "architecture": (2, 4), "prior": "horseshoe", "engine": "dense"},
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


def predictions(model):
    return {
        "function": model.sample_function(NEW).tolist(),
        "noise_sd": model.sample_noise_sd(NEW).tolist(),
        "interval": model.predict_interval(NEW).tolist(),
        "training_density": model.log_predictive_density(model.X_train_, model.y_train_).mean(),
    }


def main():
    from besovnet import BesovRegressor, BesovWarning
    from besovnet.storage.archive import FORMAT

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--force", action="store_true", help="replace an unreleased format's")
    folder = FIXTURES / f"format-{FORMAT}"
    if folder.exists() and not parser.parse_args().force:
        parser.error(f"{folder} exists. A released format's fixtures must never change.")
    warnings.simplefilter("ignore", BesovWarning)  # the new rows are meant to be doubtful
    folder.mkdir(parents=True, exist_ok=True)
    for name, settings in MODELS.items():
        model = BesovRegressor(chains=2, draws=3, random_state=0, **settings).fit(*training_data())
        model.save(folder / f"{name}.bn")
        (folder / f"{name}.json").write_text(json.dumps(predictions(model)) + "\n")


if __name__ == "__main__":
    main()
