"""Updates that leave f alone, and so need no likelihood: variances, rates and slabs."""

import numpy as np
from numpy.random import Generator

from besovnet._compile import compiled, entry_point, generator_at
from besovnet.engines.sparse.state.arrays import INTERCEPT, Graph, Priors
from besovnet.engines.sparse.state.slabs import draw_variance, log_density


@entry_point
def update_priors(graph: Graph, priors: Priors, address: int) -> None:
    """Draw each layer's rate and slab with the variances integrated out, and then the variances."""
    tally, rng = graph.tally[0], generator_at(address)
    for layer in range(1, tally.depth + 2):
        _draw_rates(graph, priors, layer, rng)
        _draw_slab(graph, priors, layer, rng)
    output = priors.layers[-1]
    for slot in range(tally.top):
        unit = graph.units[slot]
        if unit.layer >= tally.depth:
            slab = priors.slabs[output.bias_slab if slot == INTERCEPT else output.slab]
            unit.variance = draw_variance(slab, 1.0, unit.outgoing**2, rng)


@compiled
def _gumbel(rng: Generator) -> float:
    """Gumbel noise. Adding it to log probabilities and taking the largest draws from them."""
    return -np.log(rng.standard_exponential())


@compiled
def _draw_rate(priors: Priors, layer: int, live: int, possible: float, rng: Generator) -> float:
    """Draw an inclusion rate from the hyperprior's grid, given `live` of `possible` edges."""
    best, best_score = 0.0, -np.inf
    for index in range(priors.layers[layer].first_rate, priors.layers[layer].end_rate):
        option = priors.rates[index]
        score = option.log_probability + _gumbel(rng)
        score += live * option.log_rate + (possible - live) * option.log_rest
        if score > best_score:
            best, best_score = option.rate, score
    return best


@compiled
def _draw_rates(graph: Graph, priors: Priors, layer: int, rng: Generator) -> None:
    """Draw a layer's inclusion rate, or each input's, given the edges into its live units."""
    prior, tally = priors.layers[layer], graph.tally[0]
    if prior.end_rate == prior.first_rate:
        return
    units = edges = 0
    uses = priors.input_rates  # It holds each input's count of edges until its rate is drawn.
    if layer == 1:
        uses[:] = 0.0
    for slot in range(tally.top):
        unit = graph.units[slot]
        if unit.layer == layer:
            units, edges = units + 1, edges + unit.fan_in
            for edge in range(unit.fan_in if layer == 1 else 0):
                uses[graph.edges[slot, edge].parent] += 1
        elif unit.layer == tally.depth == layer - 1:
            edges += 1
    if layer > 1:
        prior.rate = _draw_rate(priors, layer, edges, float(units) * tally.width, rng)
        return
    for parent in range(len(uses)):
        if prior.concentration:  # This is a Dirichlet draw, which need not be normalised.
            uses[parent] = rng.standard_gamma(prior.concentration + uses[parent]) + 1e-300
        else:
            uses[parent] = _draw_rate(priors, layer, int(uses[parent]), float(units), rng)


@compiled
def _draw_slab(graph: Graph, priors: Priors, layer: int, rng: Generator) -> None:
    """Draw a layer's slab, given its live weights."""
    prior, tally = priors.layers[layer], graph.tally[0]
    best_score = -np.inf
    for index in range(prior.first_slab, prior.end_slab):
        slab = priors.slabs[index]
        score = slab.log_probability + _gumbel(rng)
        for slot in range(1, tally.top):
            unit = graph.units[slot]
            if unit.layer == layer:
                for edge in range(unit.fan_in):
                    score += log_density(slab, graph.edges[slot, edge].weight)
            elif unit.layer == tally.depth == layer - 1:
                score += log_density(slab, unit.outgoing)
        if score > best_score:
            prior.slab, best_score = index, score
