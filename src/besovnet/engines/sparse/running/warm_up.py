"""Warm-up: a search for a good network, and the tuning of the kernel. It is not exact, or kept.

Each stage begins with a search, and ends on the exact kernel, with only its tuning adapting.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from besovnet.engines.sparse.moves.table import adapt_steps, penalise_growth, set_scouting
from besovnet.engines.sparse.running.chain import Block, Chain
from besovnet.engines.sparse.running.effort import Kind, Stage
from besovnet.engines.sparse.state.arrays import Priors
from besovnet.likelihoods.conditionals import Conditional, Curved, Expansion, Working
from besovnet.likelihoods.logistic import Logistic

# Shares of the first search.
_THRIFTY = 0.65  # new units pay a fading penalty, so that a few take on the large features
_LEVEL_NOISE = 0.85  # the noise has one size, or it would explain away what f has yet to fit

_BLOCK_MEMBERS = 40  # a move's linear algebra grows with the square of this
_THRIFT = 8.0
_EVENING = 0.7  # how far the search evens out the rows' variances, so that it gives up on no row
_SHARPEN = 3.0
_ROWS_A_UNIT = 4  # sharpening has faded by then, or σ and the residuals would chase each other to 0
_REPEATS = 2.0  # the sharpening of classes, whose log odds otherwise grow slowly
# A likelihood raised to a power p leaves a misfit of about 1 / p by itself. So tempering must allow
# more than that, or the misfit would wander and never fall.
_MISFIT = 2.0
_MEMORY = 6  # sweeps over which an expansion's reference is averaged
_ACCEPTANCE = 0.8  # of blocks, which the damping aims for
_DAMPINGS = (0.1, 1000.0)
_FLUID_RATE = 0.3  # of inclusion, at which kinks come and go freely
_LEVEL_ONLY = [Block(block_width=0, terms=0, proposals=0)]


def warm_sweep(chain: Chain, stage: Stage, sweep: int) -> None:
    outputs, searching = chain.model.likelihood.outputs, sweep < stage.search
    anneals = searching and stage.kind == Kind.FINAL and chain.samplers[0].in_pieces
    searching &= not anneals
    piloted = sweep / stage.search if stage.kind == Kind.GROW else math.inf
    units = [sampler.active_outputs() for sampler in chain.samplers]
    for network, sampler in enumerate(chain.samplers):
        set_scouting(sampler.moves, searching)
        if sweep % 5 == 4:
            adapt_steps(sampler.moves)
        if network < outputs:
            share = min(1.0, _BLOCK_MEMBERS / max(1, units[network]))
            sampler.block_width = math.ceil(share * sampler.width)
            penalise_growth(sampler.moves, _THRIFT * max(0.0, 1 - piloted / _THRIFTY))
    for directions in chain.directions:
        directions.is_held = piloted < _THRIFTY
    for network, conditional in chain.conditionals():
        is_output, fitted = network < outputs, chain.fitted[network]
        plan = _LEVEL_ONLY if not is_output and piloted < _LEVEL_NOISE else None
        if isinstance(conditional, Curved):
            eased = (
                _eased(conditional, fitted, chain.cells, is_output) if searching else conditional
            )
            _update_and_tune(chain, network, eased, plan, restart=searching)
        elif anneals and is_output:
            with _annealed(chain.samplers[network].priors, 1 - sweep / stage.search):
                chain.update(network, conditional)
        elif isinstance(conditional, Working) and is_output and searching and not chain.wide:
            chain.update(network, _sharpened(chain, conditional, units[network]))
        elif isinstance(conditional, Logistic) and searching and not chain.wide:
            chain.update(network, conditional._replace(weights=_REPEATS * conditional.weights))
        else:
            chain.update(network, conditional, plan)
    for directions in chain.directions:
        directions.tune()


@contextmanager
def _annealed(priors: Priors, heat: float) -> Iterator[None]:
    """Make biases and first-layer weights commoner, fully so at a heat of 1.

    Where they are rare, a chain keeps whichever way of wiring its kinks it came upon first.
    """
    tables = priors.input_rates, priors.layers["bias_rate"]
    stated = [rates.copy() for rates in tables]
    for rates in tables:
        rates[:] = np.maximum(rates, rates ** (1 - heat) * _FLUID_RATE**heat * (rates > 0))
    try:
        yield
    finally:
        for rates, values in zip(tables, stated, strict=True):
            rates[:] = values


def _sharpened(chain: Chain, working: Working, units: int) -> Working:
    used = _ROWS_A_UNIT * units + len(chain.model.terms.groups)
    factor = _SHARPEN ** max(0.0, 1 - used / len(chain.data))
    if chain.model.likelihood.has_noise_network:
        variances = chain.data.weights / working.precision
        factor = factor * (variances / variances.mean()) ** _EVENING
    if chain.model.likelihood.known_sd is not None:
        # A learned σ starts large and falls as the fit improves. A known one needs that help.
        factor /= max(np.mean(working.precision * (working.response - chain.fitted[0]) ** 2), 1)
    return working._replace(precision=factor * working.precision)


def _update_and_tune(
    chain: Chain, network: int, conditional: Conditional, plan: list[Block] | None, restart: bool
) -> None:
    """The expansion follows the network, and its damping rises with each refusal."""
    (reference, damping), fitted = chain.expansions[network], chain.fitted[network]
    if restart or len(reference) != len(fitted):
        reference = fitted.copy()
    reference = reference + (fitted - reference) / _MEMORY
    chain.expansions[network] = Expansion(reference, damping)
    damping *= math.exp(_ACCEPTANCE - chain.update(network, conditional, plan))
    chain.expansions[network] = Expansion(reference, float(np.clip(damping, *_DAMPINGS)))


def _eased(curved: Curved, fitted: np.ndarray, cells: np.ndarray, is_output: bool) -> Conditional:
    """As for a known σ, large counts say too much at first, so the misfit tempers them.

    No network can tell the rows of one cell apart, so what they disagree on is no misfit.
    """
    score, information = curved.derivatives(fitted)
    misfit = (
        float(np.sum(np.bincount(cells, score) ** 2) / np.sum(information)) if is_output else 1.0
    )
    power = 1 / max(misfit / _MISFIT, 1.0)

    def derivatives(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        score, information = curved.derivatives(values)
        return power * score, power * information

    return Uphill(Curved(lambda values: power * curved.log_likelihood(values), derivatives))


class Uphill(NamedTuple):
    """Far from the posterior the approximation is poor, so any gain in likelihood is accepted."""

    curved: Curved

    def working(self, fitted: np.ndarray, expansion: Expansion, rng: Generator) -> Working:
        working = self.curved.working(fitted, expansion, rng)
        measures = (working.correction or self.curved.log_likelihood, self.curved.log_likelihood)
        starts = [measure(fitted) for measure in measures]

        def gain(values: np.ndarray) -> float:
            return max(each(values) - start for each, start in zip(measures, starts, strict=True))

        return working._replace(correction=gain)
