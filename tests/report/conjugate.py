"""Models with exact, independent draws: Bayesian linear regression on fixed ReLU units.

Every weight is live in every draw, as in a dense fit, and no sampler's tuning can change them.
"""

import warnings
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.sparse import csr_array

from besovnet import BesovRegressor, BesovWarning
from besovnet.engines.base import Progress
from besovnet.estimator import settings
from besovnet.likelihoods import likelihood_of
from besovnet.model.network import Layer, Network, NetworkStack
from besovnet.model.priors import Gaussian
from besovnet.model.specification import Architecture, LayerPrior, Specification
from besovnet.posterior.draws import Draws, HeldOut


def fit(
    X,
    y,
    knots=(-1.0, -0.5, 0.0, 0.5),
    prior_sd=10.0,
    edit=None,
    pilots=0,
    sample_weight=None,
    **arguments,
):
    """Each input gets a unit that bends at each knot. `edit(draws)` may replace the draws.

    Pilot k is fitted without the rows whose number leaves k when divided by `pilots`.
    """

    def specify(rows, inputs, *, likelihood, **_):
        layer = LayerPrior(Gaussian(1.0), Gaussian(1.0))
        return Specification(Architecture(1, inputs * len(knots)), (layer, layer), likelihood)

    def start(task):
        draws = _draws(task, np.array(knots), prior_sd)
        if pilots:
            held = np.arange(len(task.y)) % pilots == np.arange(pilots)[:, None]
            parts = [
                _draws(replace(task, data=task.data[~m]), np.array(knots), prior_sd) for m in held
            ]
            joined = replace(Draws.join(parts), chains=pilots, members=("exact",) * pilots)
            draws = replace(draws, members=("exact",) * task.chains, held_out=HeldOut(joined, held))
        draws = edit(draws) if edit else draws
        done = {"finished": True, "progress": Progress("sampling", 1.0)}
        return SimpleNamespace(**done, draws=lambda: draws, state=dict, advance=lambda: None)

    engine = SimpleNamespace(specify=specify, start=start)
    with pytest.MonkeyPatch.context() as patch, warnings.catch_warnings():
        patch.setattr(settings, "engine_named", lambda name: engine)
        warnings.simplefilter("ignore", BesovWarning)
        defaults = {"chains": 4, "draws": 50, "random_state": 0, "n_jobs": 1, "noise": "constant"}
        return BesovRegressor(**defaults | arguments).fit(X, y, sample_weight=sample_weight)


def shifted(draws, offsets):
    """The same draws with an offset for each chain, or each draw, added to f, in sds of y."""
    networks = draws.networks
    biases = networks.biases.copy()
    outputs = networks.sizes[:, 1:].sum(axis=1).cumsum() - 1
    biases[outputs] += np.repeat(offsets, len(draws) // len(offsets))
    return replace(draws, networks=replace(networks, biases=biases))


def network(*layers):
    """From (weights, biases) pairs of nested lists."""
    return Network(
        tuple(Layer(csr_array(np.array(w, float)), np.array(b, float)) for w, b in layers)
    )


def given(networks, noise_sd=0.1):
    """An `edit` that puts these networks, repeated, in the place of the draws."""

    def edit(draws):
        stack = NetworkStack.of([networks[i % len(networks)] for i in range(len(draws))])
        return replace(
            draws,
            networks=stack,
            parameters=draws.parameters | {"noise_scale": np.full(len(draws), noise_sd)},
        )

    return edit


def _draws(task, knots, prior_sd):
    rng, (rows, inputs) = np.random.default_rng(task.seed), task.X.shape
    count, noise = task.chains * task.draws, task.specification.likelihood
    first = Layer(csr_array(np.eye(inputs).repeat(len(knots), axis=0)), -np.tile(knots, inputs))
    units = np.maximum(first.weights @ task.X.T + first.biases[:, None], 0).T
    roots = np.sqrt(task.data.weights)
    units, y = roots[:, None] * np.column_stack([units, np.ones(rows)]), roots * task.y
    covariance = np.linalg.inv(units.T @ units + np.eye(units.shape[1]) / prior_sd**2)
    mean = covariance @ units.T @ y
    misfit = max(y @ (y - units @ mean), 0) + 1e-5
    known = likelihood_of(noise).known_sd
    sds = np.full(count, known) if known else np.sqrt(misfit / rng.chisquare(rows, count))
    jitter = rng.standard_normal((count, len(mean))) @ np.linalg.cholesky(covariance).T
    outputs = mean + sds[:, None] * jitter
    networks = [Network((first, Layer(csr_array(row[None, :-1]), row[-1:]))) for row in outputs]
    flat = network((np.zeros((1, inputs)), [0]), ([[0]], [0]))
    return Draws(
        NetworkStack.of(networks),
        task.chains,
        {"noise_scale": sds}
        | ({"noise_df": np.full(count, 4.0)} if noise.kind == "student" else {}),
        noise_networks=NetworkStack.of([flat] * count) if noise.kind == "varying" else None,
        method="conjugate",
    )
