"""The named priors on the dense engine's default network, each beside the checker's verdict.

python benchmarks/priors.py [--replicates 1]
"""

from __future__ import annotations

import argparse

import numpy as np
from problems import load

from besovnet import BesovRegressor, theory
from besovnet.studies import FUNCTIONS

PROBLEMS = ("blocks", "sine", "disc", "friedman100")
ROWS = 512


def rmse(prior: str | None, name: str, replicate: int) -> float:
    problem = load(name, replicate, ROWS)
    model = BesovRegressor(engine="dense", prior=prior, chains=2, draws=25, random_state=0)
    errors = model.fit(problem.X, problem.y).predict(problem.X_test) - problem.truth
    return float(np.sqrt(np.mean(errors**2)))


def verdict(prior: str | None) -> str:
    """Check the prior, calibrated to the theorem for the Cantor function's Besov class."""
    if prior is None:
        return ""
    check = theory.check_prior(prior, theory.design(ROWS, 1, FUNCTIONS["cantor"].s))
    return f"{check.verdict}: {check.summary}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--replicates", type=int, default=1)
    replicates = range(parser.parse_args().replicates)
    print(f"{'prior':17}", *(f"{name:>11}" for name in PROBLEMS))
    for prior in (None, *theory.PRIOR_NAMES):
        means = [np.mean([rmse(prior, name, r) for r in replicates]) for name in PROBLEMS]
        cells = (f"{mean:11.3f}" for mean in means)
        print(f"{prior or 'default':17}", *cells, "", verdict(prior), flush=True)
