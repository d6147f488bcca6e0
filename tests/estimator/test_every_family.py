"""What holds for a fit of every kind, on the sparse engine: resuming, extending, predicting."""

from contextlib import suppress
from functools import cache

import numpy as np
import pandas as pd
import pytest

import besovnet
from besovnet import BesovClassifier, BesovRegressor, BesovSurvival, InputError
from besovnet.engines import driver
from besovnet.engines.sparse import run
from besovnet.engines.sparse.updates import sampler
from besovnet.likelihoods import KINDS
from besovnet.storage.checkpoint import Checkpoint

pytestmark = pytest.mark.filterwarnings("ignore::besovnet.BesovWarning")
RNG = np.random.default_rng(0)
X = pd.DataFrame({"dose": RNG.lognormal(size=40), "site": RNG.choice(list("abc"), 40)})
COUNTS, WEIGHT = RNG.poisson(1 + 3 * (X.dose > 1)), RNG.uniform(0.5, 2, 40)
GRADES = np.digitize(COUNTS, [2, 4])
FITS = {
    "auto": (BesovRegressor, {}, np.append(COUNTS[1:], -999)),
    **{
        kind: (BesovRegressor, {"noise": kind}, COUNTS)
        for kind in ("constant", "student", "varying")
    },
    **{
        kind: (BesovRegressor, {"family": kind}, COUNTS + 1)
        for kind in ("poisson", "negbin", "lognormal")
    },
    "logs": (BesovRegressor, {}, X.dose**2 * RNG.lognormal(0, 0.5, 40)),
    "classes": (BesovClassifier, {}, GRADES),
    "ordinal": (BesovClassifier, {}, pd.Categorical(GRADES, ordered=True)),
    "two classes": (BesovClassifier, {}, GRADES > 0),
    "hurdle": (BesovRegressor, {"family": "hurdle"}, COUNTS * WEIGHT),
    "binomial": (BesovRegressor, {"family": "binomial"}, COUNTS),
    "beta": (BesovRegressor, {"family": "beta"}, COUNTS / COUNTS.max()),
    "hazards": (BesovSurvival, {}, 1 + COUNTS * WEIGHT),
}
KNOWN = {kind: {"exposure": WEIGHT[::-1]} for kind in ("poisson", "negbin", "hurdle")} | {
    "binomial": {"trials": COUNTS + GRADES[::-1] + 1},
    "hazards": {"event": np.arange(40) % 4 > 0, "entry": GRADES[::-1] / 3},
}
each_kind = pytest.mark.parametrize("kind", FITS)


def fit(kind, checkpoint=None, weight=WEIGHT, **settings):
    estimator, own, y = FITS[kind]
    model = estimator(**{"chains": 2, "draws": 2, "random_state": 0, "n_jobs": 1} | own | settings)
    weight = None if kind == "logs" else weight  # Weights keep a fit on y's own scale.
    return model.fit(X, y, checkpoint, sample_weight=weight, **KNOWN.get(kind, {}))


fitted = cache(fit)


def assert_same_draws(model, other):
    def arrays(draws):
        return draws.arrays("draws") | draws.held_out.draws.arrays("pilots")

    np.testing.assert_equal(arrays(model.draws_), arrays(other.draws_))
    np.testing.assert_equal(model.draws_.held_out.rows, other.draws_.held_out.rows)
    assert model.draws_.members == other.draws_.members


def test_every_likelihood_is_among_the_cases():
    stack = {each.likelihood for kind in FITS for each in fitted(kind).specification_.stack}
    assert {fitted(kind).specification_.likelihood.kind for kind in FITS} | stack == set(KINDS)


@pytest.mark.parametrize(
    "kind",
    [pytest.param(kind, marks=() if kind == "negbin" else pytest.mark.slow) for kind in FITS],
)
def test_a_checkpoint_of_any_sweep_resumes_to_the_same_draws(kind, tmp_path, monkeypatch):
    """The fit is killed after every sweep, so one run passes through all of the checkpoints."""
    expected, deaths = fitted(kind), {0.0}

    def save_and_die(checkpoint, chains, save=Checkpoint.save):
        save(checkpoint, chains)
        if not chains.finished and chains.progress.fraction not in deaths:
            deaths.add(chains.progress.fraction)
            raise SystemExit

    monkeypatch.setattr(run, "_BATCH_SECONDS", 0)
    monkeypatch.setattr(run, "_FEWEST_SWEEPS", 1)
    monkeypatch.setattr(driver, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(driver, "_WORK_PER_WRITE", 0)
    monkeypatch.setattr(Checkpoint, "save", save_and_die)
    model = None
    while model is None:
        with suppress(SystemExit):
            model = fit(kind, tmp_path / "run")
    assert len(deaths) > 10
    assert_same_draws(model, expected)


def test_a_checkpoint_refuses_other_weights_and_another_family(tmp_path):
    fit("poisson", tmp_path / "run")
    with pytest.raises(InputError, match="other data"):
        fit("poisson", tmp_path / "run", weight=WEIGHT**2)
    with pytest.raises(InputError, match="another"):
        fit("negbin", tmp_path / "run")


@each_kind
def test_a_saved_fit_is_extended_as_if_it_had_never_stopped(kind, tmp_path):
    fitted(kind).save(tmp_path / "model")
    loaded = besovnet.load(tmp_path / "model")
    assert_same_draws(loaded, fitted(kind))
    loaded.save(tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == (tmp_path / "model").read_bytes()
    assert_same_draws(loaded.extend(1).extend(2), fit(kind, n_jobs=2).extend(3))
    assert len(loaded.draws_) == 10


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["auto", "negbin", "classes"])
def test_running_out_of_room_changes_no_draw(kind, monkeypatch):
    roomy = fitted(kind)
    monkeypatch.setattr(sampler, "_SPARE_SLOTS", 1)
    assert_same_draws(fit(kind), roomy)


@pytest.mark.slow
@each_kind
def test_a_rows_prediction_does_not_depend_on_the_others(kind):
    model = fit(kind, draws=6)  # NumPy adds up eight or more numbers in an order of its own
    new, y = X.copy(), FITS[kind][2]
    new.loc[3], new.loc[5] = (1e4, "unseen"), (np.nan, None)

    def answers(rows):
        if isinstance(model, BesovSurvival):
            return [
                model.predict(new.iloc[rows]),
                model.predict_survival(new.iloc[rows], [1.5, 4]),
                model.predict_survival_interval(new.iloc[rows], [1.5, 4]),
                model.predict_quantiles(new.iloc[rows], [0.5]),
            ]
        trials = {"trials": 20} if kind == "binomial" else {}
        found = [
            model.predict(new.iloc[rows]),
            model.log_predictive_density(new.iloc[rows], y[rows], **trials),
        ]
        if isinstance(model, BesovClassifier):
            return [
                *found,
                model.predict_proba(new.iloc[rows]),
                model.predict_proba_interval(new.iloc[rows]),
            ]
        return [
            *found,
            model.predict_interval(new.iloc[rows], **trials),
            model.predict(new.iloc[rows], True)[1],
        ]

    whole = answers(slice(None))
    for rows in (slice(None, None, -1), slice(0, 1), slice(3, 4), slice(5, 7)):
        np.testing.assert_equal(answers(rows), [each[rows] for each in whole])
