"""Warm-up: a search for a good network, and the tuning of the kernel. It is not exact, or kept."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from besovnet.engines.sparse.chain import Chain
from besovnet.engines.sparse.move_table import adapt_steps, penalise_growth, stop_scouting
from besovnet.likelihoods.conditionals import Conditional, Curved, Expansion, Working

# Shares of the warm-up. Its last part is the exact kernel, with only its tuning adapting.
_THRIFTY = 0.45  # new units pay a fading penalty, so that a few take on the large features
_SEARCHING = 0.7  # births are aimed, and the likelihood is sharpened
_POOLED = 0.85  # varying noise counts as constant, or it would explain away what f has yet to fit

_BLOCK_MEMBERS = 40  # a move's linear algebra grows with the square of this
_THRIFT = 8.0
_SHARPEN = 3.0
_ROWS_A_UNIT = 4  # sharpening has faded by then, or σ and the residuals would chase each other to 0
_MEMORY = 8  # sweeps over which an expansion's reference is averaged
_ACCEPTANCE = 0.8  # of blocks, which the damping aims for
_DAMPINGS = (0.05, 1000.0)


def warm_sweep(chain: Chain, sweep: int) -> None:
    warmed, outputs = sweep / chain.effort.warm_up, chain.model.likelihood.outputs
    searching, units = warmed < _SEARCHING, [each.active_outputs() for each in chain.samplers]
    for network, sampler in enumerate(chain.samplers):
        if not searching:
            stop_scouting(sampler.moves)
        if sweep % 10 == 9:
            adapt_steps(sampler.moves)
        if network < outputs:
            share = min(1.0, _BLOCK_MEMBERS / max(1, units[network]))
            sampler.labels = math.ceil(share * sampler.width)
            penalise_growth(sampler.moves, _THRIFT * max(0.0, 1 - warmed / _THRIFTY))
    for network, conditional in chain.conditionals():
        if isinstance(conditional, Curved):
            _update_curved(chain, network, conditional, searching)
        elif isinstance(conditional, Working) and network < outputs:
            chain.update(network, _sharpened(chain, conditional, units[network], warmed))
        else:
            chain.update(network, conditional)


def _sharpened(chain: Chain, working: Working, units: int, warmed: float) -> Working:
    likelihood, precision = chain.model.likelihood, working.precision
    if warmed < _SEARCHING:
        precision = precision * _SHARPEN ** max(0.0, 1 - _ROWS_A_UNIT * units / len(precision))
        if likelihood.noise.sd is not None:
            # A learned σ starts large and falls as the fit improves. A known one needs that help.
            misfit = np.mean(working.precision * (working.response - chain.fitted[0]) ** 2)
            precision /= max(misfit, 1.0)
    if likelihood.has_noise_network and warmed < _POOLED and likelihood.kind == "varying":
        weights = chain.data.weights
        precision = weights / np.mean(weights / precision)
    return working._replace(precision=precision)


def _update_curved(chain: Chain, network: int, curved: Curved, searching: bool) -> None:
    """The expansion follows the network, and its damping rises with each refusal."""
    (reference, damping), fitted = chain.expansions[network], chain.fitted[network]
    if searching or len(reference) != len(fitted):
        reference = fitted.copy()
    chain.expansions[network] = Expansion(reference + (fitted - reference) / _MEMORY, damping)
    conditional: Conditional = _Uphill(curved) if searching else curved
    damping *= math.exp(_ACCEPTANCE - chain.update(network, conditional))
    chain.expansions[network] = chain.expansions[network]._replace(
        damping=float(np.clip(damping, *_DAMPINGS))
    )


class _Uphill(NamedTuple):
    """Far from the posterior the approximation is poor, so any gain in likelihood is accepted."""

    curved: Curved

    def working(self, fitted: np.ndarray, expansion: Expansion, rng: Generator) -> Working:
        working, likelihood = (
            self.curved.working(fitted, expansion, rng),
            self.curved.log_likelihood,
        )
        exact = working.correction or likelihood
        starts = exact(fitted), likelihood(fitted)
        return working._replace(
            correction=lambda values: max(exact(values) - starts[0], likelihood(values) - starts[1])
        )
