"""A simulated data set for each family of outcomes, with the truth that a fit should find.

The fixtures in conftest.py fit each of these once in a run. The tests of the estimators,
the diagnostics, the report and the commands all share those fits.
"""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy import integrate, special
from sklearn.base import clone

from besovnet import BesovClassifier, BesovRegressor, BesovSurvival

QUICK = {"chains": 2, "draws": 10, "random_state": 0, "n_jobs": 1}


@dataclass(frozen=True)
class Simulation:
    """An unfitted estimator, and its data.

    `truth` holds each row's expected y for an exposure of 1 or a single trial. For classes it holds
    their probabilities, and for survival the mean time without the event, up to `HORIZON`.
    `known` holds the other arguments of `fit`, such as the exposure.
    """

    estimator: object
    X: pd.DataFrame
    y: pd.Series
    truth: np.ndarray
    known: dict = field(default_factory=dict)

    def fit(self):
        return clone(self.estimator).fit(self.X, self.y, **self.known)

    def estimate(self, model):
        """What a fitted model takes `truth` to be."""
        if isinstance(model, BesovClassifier):
            return model.predict_proba(self.X)
        if isinstance(model, BesovSurvival):
            return model.predict_restricted_mean(self.X, HORIZON)
        return model.predict(self.X, **dict.fromkeys(self.known, 1))


# In every family y depends on a. Only the Gaussian y and the hurdle's amounts depend on b too.
RNG, ROWS = np.random.default_rng(0), 300
X = pd.DataFrame({"a": RNG.uniform(-1, 1, ROWS), "b": RNG.uniform(-1, 1, ROWS)})
A, B = X["a"].to_numpy(), X["b"].to_numpy()
CHANCE, RATE = special.expit(2 * A), np.where(A > 0, 6.0, 1.5)
YEARS, TRIALS = RNG.choice([0.5, 1, 2], ROWS), RNG.integers(1, 40, ROWS)

ANY_COST = 1 - (1 - CHANCE) ** YEARS
COSTS = (RNG.random(ROWS) < ANY_COST) * RNG.gamma(3, 100 * np.exp(B) * YEARS * CHANCE / ANY_COST)
HITS = RNG.binomial(TRIALS, RNG.beta(4 * CHANCE, 4 * (1 - CHANCE)))
SHARES = (CHANCE + RNG.normal(0, 0.15, ROWS)).clip(0, 1)
STEP_AND_SLOPE = 2.0 * (A > 0) + B
NUMBERS = RNG.normal(STEP_AND_SLOPE, 0.2)
AMOUNTS = 1e4 * RNG.lognormal(np.log(RATE), 0.8)
COUNTS = RNG.poisson(RATE * YEARS)
SMOOTH_RATE = 3 * np.exp(1.5 * A)
OVERDISPERSED = RNG.poisson(SMOOTH_RATE * YEARS * RNG.gamma(4, 1 / 4, ROWS))
SOLD = RNG.random(ROWS) < CHANCE

LOGITS = np.column_stack([4 * A, np.ones(ROWS), -4 * A])
SPECIES = np.array(["ash", "beech", "cedar"])[(LOGITS + RNG.gumbel(size=LOGITS.shape)).argmax(1)]

# The order of the grades is not the alphabet's, in which `predict_proba` gives them.
CUTS, GRADE_NAMES = np.array([-1.5, 1.5]), ["low", "mid", "high"]
GRADES = pd.Categorical.from_codes(np.digitize(RNG.logistic(4 * A), CUTS), GRADE_NAMES, True)
GRADE_CHANCES = np.diff(special.expit(CUTS - 4 * A[:, None]), prepend=0, append=1)

HORIZON, CROSSING = 1.0, (0.7, 2.0)


def weibull(patients, shapes=CROSSING):
    """Each patient's rate and shape. `shapes` are those of the treated and of the others."""
    return np.exp(patients["age"].to_numpy()), np.where(patients["treated"], *shapes)


def true_survival(patients, times):
    rate, shape = weibull(patients)
    return np.exp(-rate[:, None] * times ** shape[:, None])


def trial(rows, shapes=CROSSING, seed=0):
    """Half the patients enter late, if they live that long. With unequal shapes, hazards cross."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"age": rng.uniform(-1, 1, 2 * rows), "treated": rng.random(2 * rows) < 0.5})
    rate, shape = weibull(X, shapes)
    death = (rng.exponential(size=len(X)) / rate) ** (1 / shape)
    entry = rng.uniform(0, 0.6, len(X)) * (rng.random(len(X)) < 0.5)
    stop = rng.uniform(0.7, 2.5, len(X))
    table = X.assign(years=np.minimum(death, stop), died=death <= stop, joined=entry)
    return table[death > entry][:rows].reset_index(drop=True)


PATIENTS, TIMES = trial(500), np.linspace(0, HORIZON, 101)


def regression(family, y, truth, **known):
    return Simulation(
        BesovRegressor(family=family, **QUICK), X, pd.Series(y, name="y"), truth, known
    )


def classification(y, truth):
    return Simulation(BesovClassifier(**QUICK | {"draws": 20}), X, pd.Series(y, name="y"), truth)


SIMULATIONS = {
    "gaussian": regression("gaussian", NUMBERS, STEP_AND_SLOPE),
    "lognormal": regression("lognormal", AMOUNTS, 1e4 * RATE * np.exp(0.8**2 / 2)),
    "poisson": regression("poisson", COUNTS, RATE, exposure=YEARS),
    "negbin": regression("negbin", OVERDISPERSED, SMOOTH_RATE, exposure=YEARS),
    "hurdle": regression("hurdle", COSTS, 300 * np.exp(B) * CHANCE, exposure=YEARS),
    "binomial": regression("binomial", HITS, CHANCE, trials=TRIALS),
    "beta": regression("beta", SHARES, CHANCE),
    "binary": classification(SOLD, np.column_stack([1 - CHANCE, CHANCE])),
    "classes": classification(SPECIES, special.softmax(LOGITS, axis=1)),
    "ordinal": classification(GRADES, GRADE_CHANCES[:, np.argsort(GRADE_NAMES)]),
    "survival": Simulation(
        BesovSurvival(**QUICK | {"draws": 12}),
        PATIENTS[["age", "treated"]],
        PATIENTS["years"],
        integrate.trapezoid(true_survival(PATIENTS, TIMES), TIMES),
        {"event": PATIENTS["died"], "entry": PATIENTS["joined"]},
    ),
}
