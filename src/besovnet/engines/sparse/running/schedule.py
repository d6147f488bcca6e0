"""What a chain does in each sweep of a stage. No result depends on how sweeps are batched.

A stage begins with a search for a good network, which is not exact, and on a large table starts
from Adam's fit. On a huge table it sees only a sample of the rows. In the exact sweeps that follow,
only the tuning adapts. Then draws are kept.
"""

import math
from collections.abc import Callable
from itertools import groupby

import numpy as np
from numpy.random import Generator

from besovnet.engines.sparse.moves.table import adapt_steps, set_search
from besovnet.engines.sparse.process.sampler import Prior
from besovnet.engines.sparse.running import descent
from besovnet.engines.sparse.running.chain import Block, Chain, ChainState, ProcessChain
from besovnet.engines.sparse.running.effort import Effort, Kind, Stage, stride
from besovnet.engines.sparse.running.model import Model
from besovnet.engines.sparse.tuning import Tuning
from besovnet.likelihoods.conditionals import Conditional, Curved, Expansion, Working
from besovnet.model.observations import StandardRows
from besovnet.posterior.draws import Draws

Advanced = tuple[ChainState, list[Draws]]
_LEVEL_ONLY = [Block(block_width=0, terms=0, proposals=0)]


def run_networks(
    errors: Prior | None,
    state: ChainState,
    model: Model,
    data: StandardRows,
    effort: Effort,
    stage: Stage,
    sweeps: range,
) -> Advanced:
    """With the prior of their `errors`, the draws are made to pass through the rows."""
    descends, drawn = descent.suits(model, len(data)), []
    if descends and stage.kind == Kind.FIRST and sweeps.start == 0:
        state = descent.started(state, model, data[:: stride(len(data), stage, 0, grows=False)])
    for step, part in groupby(sweeps, lambda sweep: stride(len(data), stage, sweep, not descends)):
        chain = Chain(state, model, data[::step], effort)
        for sweep in part:
            if sweep == stage.search and descends and len(chain.data) > Tuning.validated_rows:
                descent.retrain(chain)
            if sweep == stage.search > 0:
                catch_up(chain)
            for draw in _sweep(chain, stage, sweep):
                drawn.append(chain.through_rows(draw, errors) if errors else draw)
        state = chain.state()
        del chain  # Otherwise two chains' workspaces would take memory at once.
    return state, drawn


def run_process(new_chain: Callable[[], ProcessChain], stage: Stage, sweeps: range) -> Advanced:
    """The process mixes at once, so it skips most of a long warm-up, and is never thinned."""
    chain, drawn, least = new_chain(), [], Tuning.least_warm_up
    stage = stage._replace(search=min(stage.search, least // 2))
    for sweep in sweeps:
        chain.is_tuning = sweep < min(least, stage.warm_up)
        if chain.is_tuning or stage.keeps(sweep):
            drawn += _sweep(chain, stage, sweep)
    return chain.state(), drawn


def _sweep(chain: Chain, stage: Stage, sweep: int) -> list[Draws]:
    if sweep < stage.warm_up:
        warm_sweep(chain, stage, sweep)
        chain.blocks[:] = 0
    else:
        chain.sweep()
    return [chain.draw()] if stage.keeps(sweep) else []


def warm_sweep(chain: Chain, stage: Stage, sweep: int) -> None:
    means, searching = chain.model.means, sweep < stage.search
    anneals = searching and stage.kind == Kind.FINAL and any(s.in_pieces for s in chain.samplers)
    searching &= not anneals
    # While the mean has yet to take on its large features, the noise keeps one size. Otherwise it
    # would explain them away.
    youth = max(1 - sweep / stage.search / Tuning.youth, 0) if stage.kind == Kind.FIRST else 0
    units = [sampler.active_outputs() for sampler in chain.samplers]
    for network, sampler in enumerate(chain.samplers):
        set_search(sampler.moves, searching, Tuning.growth_penalty * youth * (network < means))
        if (sweep + 1) % Tuning.records == 0:
            adapt_steps(sampler.moves)
        if network < means:
            share = min(1.0, Tuning.block_members / max(1, units[network]))
            sampler.block_width = math.ceil(share * sampler.width)
    for directions in chain.directions:
        directions.is_held = youth > 0
    for network, conditional in chain.conditionals():
        is_mean, fitted = network < means, chain.fitted[network]
        plan = _LEVEL_ONLY if youth and not is_mean else None
        if isinstance(conditional, Curved):
            eased = _eased(conditional, fitted, chain.cells, is_mean) if searching else conditional
            _update_and_tune(chain, network, eased, plan, restart=searching)
        elif anneals and is_mean:
            _update_annealed(chain, network, conditional, heat=1 - sweep / stage.search)
        elif isinstance(conditional, Working) and is_mean and searching:
            chain.update(network, _sharpened(chain, conditional, units[network]))
        else:
            chain.update(network, conditional, plan)
    for directions in chain.directions:
        directions.tune()


def catch_up(chain: Chain) -> None:
    """Take Newton's steps for the weights that f is linear in, until they gain no more than noise.

    On a table of large frequencies, the search's tempered likelihood can leave f hundreds of sds
    from the posterior. From there the exact sampler would refuse nearly every update.
    """
    for _ in range(Tuning.newton_rounds):
        gain = 0.0
        for network, curved in chain.conditionals():
            if isinstance(curved, Curved) and network < chain.model.means:
                sampler, damping = chain.samplers[network], chain.expansions[network].damping
                gain -= curved.log_likelihood(sampler.fitted)
                chain.expansions[network] = Expansion(sampler.fitted.copy(), Tuning.dampings[0])
                plan = [Block(sampler.block_width, len(sampler.terms.groups), 0)] * 2
                chain.update(network, Uphill(*curved), plan)
                chain.expansions[network] = Expansion(sampler.fitted.copy(), damping)
                gain += curved.log_likelihood(sampler.fitted)
        if gain <= chain.cells.max():
            break


def _update_annealed(chain: Chain, network: int, conditional: Conditional, heat: float) -> None:
    """Update a network with biases and first-layer weights made commoner, fully so at a heat of 1.

    Where they are rare, a chain keeps whichever way of wiring its kinks it came upon first.
    """
    priors = chain.samplers[network].priors
    tables = priors.input_rates, priors.layers["bias_rate"]
    stated = [rates.copy() for rates in tables]
    for rates in tables:
        rates[:] = np.maximum(rates, rates ** (1 - heat) * Tuning.fluid_rate**heat * (rates > 0))
    chain.update(network, conditional)
    for rates, values in zip(tables, stated, strict=True):
        rates[:] = values


def _sharpened(chain: Chain, working: Working, units: int) -> Working:
    """Raise and even out the rows' precisions, so that the search takes no feature for noise."""
    used = Tuning.rows_per_sharp_unit * units + len(chain.model.terms.groups)
    factor = Tuning.sharpening ** max(0.0, 1 - used / len(chain.data))
    if chain.model.likelihood.has_noise_network:
        variances = chain.data.weights / working.precision
        factor = factor * (variances / variances.mean()) ** Tuning.evening
    return working._replace(precision=factor * working.precision)


def _update_and_tune(
    chain: Chain, network: int, conditional: Conditional, plan: list[Block] | None, restart: bool
) -> None:
    """The expansion follows the network, and its damping rises with each refusal."""
    (reference, damping), fitted = chain.expansions[network], chain.fitted[network]
    if restart or len(reference) != len(fitted):
        reference = fitted.copy()
    reference = reference + (fitted - reference) / Tuning.memory
    chain.expansions[network] = Expansion(reference, damping)
    damping *= math.exp(Tuning.acceptance - chain.update(network, conditional, plan))
    chain.expansions[network] = Expansion(reference, float(np.clip(damping, *Tuning.dampings)))


def _eased(curved: Curved, fitted: np.ndarray, cells: np.ndarray, is_mean: bool) -> Conditional:
    """Temper the likelihood while the fit is poor, since large counts would freeze the search.

    No network can tell the rows of one cell apart, so what they disagree on is no misfit. A
    likelihood raised to a power p leaves a misfit of about 1 / p by itself, so 2 / p is allowed.
    """
    score, information = curved.derivatives(fitted)
    misfit = float(np.sum(np.bincount(cells, score) ** 2) / np.sum(information)) if is_mean else 1.0
    power = 1 / max(misfit / 2, 1.0)

    def derivatives(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        score, information = curved.derivatives(values)
        return power * score, power * information

    return Uphill(lambda values: power * curved.log_likelihood(values), derivatives)


class Uphill(Curved):
    """Far from the posterior the approximation is poor, so any gain in likelihood is accepted."""

    def working(self, fitted: np.ndarray, expansion: Expansion, rng: Generator) -> Working:
        working = super().working(fitted, expansion, rng)
        measures = working.correction or self.log_likelihood, self.log_likelihood
        starts = [measure(fitted) for measure in measures]

        def gain(values: np.ndarray) -> float:
            return max(each(values) - start for each, start in zip(measures, starts, strict=True))

        return working._replace(correction=gain)
