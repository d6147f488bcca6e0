"""`suggest` beside Optuna's Gaussian-process sampler, random search, and a Latin hypercube.

python benchmarks/optimisation.py minimise RESULTS.jsonl [--only branin] [--seeds 10]
python benchmarks/optimisation.py learn RESULTS.jsonl

Optuna needs `pip install optuna torch`. Every method starts from the same Latin hypercube of 10
runs, has the same budget, and is told that there is no noise. RESULTS keeps finished searches, so a
stopped run resumes. Times are CPU seconds for a fit and a suggestion, over the last five.
"""

from __future__ import annotations

import argparse
import json
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.stats import qmc

from besovnet import BesovRegressor

START = 10


class Problem(NamedTuple):
    """A function on the unit cube. One that is to be minimised is shifted to a minimum of 0."""

    f: Callable[[np.ndarray], np.ndarray]
    d: int
    budget: int


def branin(X):
    a, b = 15 * X[:, 0] - 5, 15 * X[:, 1]
    valley = (b - 5.1 * a**2 / (4 * np.pi**2) + 5 * a / np.pi - 6) ** 2
    return valley + 10 * (1 - 1 / (8 * np.pi)) * np.cos(a) + 10 - 0.397887357729738


def hartmann(rates, centres, least):
    rates, centres = np.array(rates), np.array(centres) / 1e4
    heights = np.array([1.0, 1.2, 3.0, 3.2])
    return lambda X: -np.exp(-np.sum(rates * (X[:, None] - centres) ** 2, 2)) @ heights - least


HARTMANN3 = hartmann(
    [[3, 10, 30], [0.1, 10, 35]] * 2,
    [[3689, 1170, 2673], [4699, 4387, 7470], [1091, 8732, 5547], [381, 5743, 8828]],
    -3.862779787332663,
)
HARTMANN6 = hartmann(
    [
        [10, 3, 17, 3.5, 1.7, 8],
        [0.05, 10, 17, 0.1, 8, 14],
        [3, 3.5, 1.7, 10, 17, 8],
        [17, 8, 0.05, 10, 0.1, 14],
    ],
    [
        [1312, 1696, 5569, 124, 8283, 5886],
        [2329, 4135, 8307, 3736, 1004, 9991],
        [2348, 1451, 3522, 2883, 3047, 6650],
        [4047, 8828, 8732, 5743, 1091, 381],
    ],
    -3.322368011415515,
)


def cliff(X):
    """A function that improves along one input, until the process suddenly fails."""
    return np.where(X[:, 0] < 0.62, 0.62 - X[:, 0], 1.0) + 2 * (X[:, 1] - 0.35) ** 2


def kink(X):
    return np.abs(X - [0.3, 0.55, 0.8]) @ [1.0, 2.0, 0.5]


def front(X):
    return np.tanh(40 * (X[:, 0] + 0.5 * X[:, 1] - 0.8)) + X[:, 1]


def peak(X):
    return 2 * np.exp(-60 * np.sum((X - [0.3, 0.7]) ** 2, axis=1)) + X[:, 0]


def step(X):
    return (X[:, 0] > 0.37) + np.sin(4 * X[:, 0])


PROBLEMS = {
    "minimise": {
        "branin": Problem(branin, 2, 30),
        "hartmann3": Problem(HARTMANN3, 3, 30),
        "hartmann6": Problem(HARTMANN6, 6, 50),
        "cliff": Problem(cliff, 2, 30),
        "kink": Problem(kink, 3, 30),
    },
    "learn": {
        "step": Problem(step, 1, 30),
        "front": Problem(front, 2, 60),
        "peak": Problem(peak, 2, 60),
    },
}


def fitted(X, y, seed):
    return BesovRegressor(noise=0, random_state=seed, n_jobs=1).fit(X, y)


def besovnet(problem, X, seed, goal="min", n=1):
    bounds = dict.fromkeys(range(problem.d), (0, 1))
    return fitted(X, problem.f(X), seed).suggest(n, goal, bounds).to_numpy()[:, : problem.d]


def optuna(problem, X, seed, studies={}):  # noqa: B006
    import optuna
    import torch

    torch.set_num_threads(1), optuna.logging.set_verbosity(optuna.logging.ERROR)
    space = {f"x{i}": optuna.distributions.FloatDistribution(0, 1) for i in range(problem.d)}
    if len(X) == START:
        sampler = optuna.samplers.GPSampler(seed=seed, deterministic_objective=True)
        studies[0] = study = optuna.create_study(sampler=sampler)
        for row, value in zip(X, problem.f(X), strict=True):
            params = dict(zip(space, row, strict=True))
            study.add_trial(optuna.create_trial(params=params, distributions=space, value=value))
    trial = studies[0].ask(space)
    row = np.array([[trial.params[name] for name in space]])
    studies[0].tell(trial, problem.f(row)[0])
    return row


def random(problem, X, seed):
    return np.random.default_rng([seed, len(X)]).random((1, problem.d))


def minimise(problem, method, seed):
    X, seconds = qmc.LatinHypercube(problem.d, seed=seed).random(START), []
    while len(X) < problem.budget:
        began = time.process_time()
        X = np.vstack([X, globals()[method](problem, X, seed)])
        seconds.append(time.process_time() - began)
    return {"score": problem.f(X).min(), "seconds": np.median(seconds[-5:])}


def learn(problem, method, seed):
    """The error of the fit to a hypercube of the whole budget, or to 0.7 of it in batches of 4."""
    runs = problem.budget if method == "hypercube" else START
    X, wanted = qmc.LatinHypercube(problem.d, seed=seed).random(runs), round(0.7 * problem.budget)
    while len(X) < wanted:
        X = np.vstack([X, besovnet(problem, X, seed, "learn", min(4, wanted - len(X)))])
    new = qmc.Sobol(problem.d, seed=0).random(4096)
    return {
        "score": np.mean((fitted(X, problem.f(X), seed).predict(new) - problem.f(new)) ** 2) ** 0.5
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("task", choices=PROBLEMS)
    parser.add_argument("results", type=Path)
    parser.add_argument("--only", nargs="+", default=[], help="problems")
    parser.add_argument("--methods", nargs="+")
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=0)
    given = parser.parse_args()
    warnings.simplefilter("ignore")
    run, methods = {
        "minimise": (minimise, ["besovnet", "optuna", "random"]),
        "learn": (learn, ["besovnet", "hypercube"]),
    }[given.task]
    given.results.touch()
    found = [json.loads(line) for line in given.results.read_text().splitlines()]
    for seed in range(given.first_seed, given.first_seed + given.seeds):
        for name in given.only or PROBLEMS[given.task]:
            for method in given.methods or methods:
                key = {"problem": name, "method": method, "seed": seed}
                if not any(key.items() <= each.items() for each in found):
                    found.append(key | run(PROBLEMS[given.task][name], method, seed))
                    with given.results.open("a") as file:
                        print(json.dumps(found[-1]), file=file)
    table = pd.DataFrame(found).drop(columns="seed").groupby(["problem", "method"])
    print(table.median().assign(seeds=table.size()).to_string(float_format="{:.3g}".format))


if __name__ == "__main__":
    main()
