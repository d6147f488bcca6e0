"""The last steps to the posterior where it is very narrow, as for a table of large frequencies.

The search's tempered likelihood can leave f hundreds of sds away, and from there the exact kernel
refuses nearly every update. Like the rest of the warm-up, this is not exact, or kept.
"""

from __future__ import annotations

import numpy as np

from besovnet.engines.sparse.running.chain import Block, Chain
from besovnet.engines.sparse.running.warm_up import Uphill
from besovnet.engines.sparse.tuning import Tuning
from besovnet.likelihoods.conditionals import Curved, Expansion
from besovnet.likelihoods.logistic import HeavyRows


def catch_up(chain: Chain) -> None:
    """Newton's steps for the weights that f is linear in, until they gain no more than noise."""
    if not _is_narrow(chain):
        return
    dampings, calm = [each.damping for each in chain.expansions], 0
    for _ in range(Tuning.newton_rounds):
        gains = [
            _climb(chain, network, conditional)
            for network, conditional in chain.conditionals()
            if isinstance(conditional, Curved)
        ]
        calm = calm + 1 if sum(gains) < chain.cells.max() + 1 else 0
        if calm == Tuning.calm_rounds:
            break
    chain.expansions = list(map(Expansion, chain.fitted.copy(), dampings))


def _is_narrow(chain: Chain) -> bool:
    """This leaves the chain, and its generator, as they were."""
    likelihood, rng = chain.model.likelihood, np.random.default_rng(0)
    _, first = next(likelihood.conditionals(dict(chain.parameters), chain.data, chain.fitted, rng))
    if isinstance(first, HeavyRows):
        return True
    if not isinstance(first, Curved):
        return False
    return bool(
        first.derivatives(chain.fitted[0])[1].sum() > Tuning.narrow * (chain.cells.max() + 1)
    )


def _climb(chain: Chain, network: int, curved: Curved) -> float:
    """The gain in the log likelihood."""
    sampler, before = chain.samplers[network], curved.log_likelihood(chain.fitted[network])
    plan = [Block(sampler.block_width, len(sampler.terms.groups), 0)]
    for _ in range(2):
        chain.expansions[network] = Expansion(chain.fitted[network].copy(), Tuning.dampings[0])
        chain.update(network, Uphill(curved), plan)
    return curved.log_likelihood(chain.fitted[network]) - before
