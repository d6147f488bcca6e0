"""From prior objects to the tables of numbers that compiled code reads."""

import math
from collections.abc import Sequence

import numpy as np
from scipy import special

from besovnet.engines.sparse.state.arrays import LAYER, RATE, SLAB, Priors
from besovnet.errors import InputError, marked
from besovnet.model.priors import Gaussian, Prior, SpikeAndSlab, Student, Uniform
from besovnet.model.specification import Boxes, LayerPrior

# Slabs are drawn by rejection, so truncation must keep at least this share of a slab's mass.
_LEAST_KEPT = 1e-3
_USE_DENSE = marked('Use {engine="dense"}, which samples every prior.')


def prior_tables(layers: Sequence[LayerPrior], inputs: int, boxes: Boxes | None = None) -> Priors:
    slabs: list[tuple] = []
    rates: list[tuple] = []
    table = np.zeros(len(layers) + 1, LAYER)
    for row, layer in zip(table[1:], layers, strict=True):
        weights, biases = spike_and_slab(layer.weights), spike_and_slab(layer.biases)
        row["rate"], row["bias_rate"] = float(weights.inclusion), float(biases.inclusion)
        row["slab"], row["bias_slab"] = len(slabs), len(slabs) + 1
        slabs += [_slab_row(weights.slab, 1.0), _slab_row(biases.slab, 1.0)]
        row["first_slab"], row["first_rate"] = len(slabs), len(rates)
        if hyperprior := layer.hyperprior:
            slabs += map(_slab_row, hyperprior.slabs, hyperprior.slab_probabilities)
            log_probabilities = np.log(hyperprior.inclusion_probabilities)
            rates += zip(hyperprior.inclusions, log_probabilities, strict=True)
        row["end_slab"], row["end_rate"] = len(slabs), len(rates)
    if not all(0 < rate < 1 for rate, _ in rates):
        raise InputError("A hyperprior's inclusion rates must lie strictly between 0 and 1.")
    input_rates = np.full(inputs, table[1]["rate"])
    rates = [(rate, math.log(rate), math.log1p(-rate), weight) for rate, weight in rates]
    priors = Priors(table, np.array(slabs, SLAB), np.array(rates, RATE), input_rates)
    if boxes:
        last = table[-2]
        table["concentration"][1] = boxes.concentration
        priors.slabs["centre"][last["bias_slab"]] = boxes.height
        for index in (last["slab"], *range(last["first_slab"], last["end_slab"])):
            priors.slabs["negative"][index] = True
            priors.slabs["log_peak"][index] += math.log(2)
    return priors


def spike_and_slab(prior: Prior) -> SpikeAndSlab:
    if not isinstance(prior, SpikeAndSlab):
        cause = f"The sparse engine needs a spike-and-slab prior, and {prior} has no spike. "
        raise InputError(cause + _USE_DENSE)
    return prior


def _slab_row(slab: Prior, probability: float) -> tuple:
    if isinstance(slab, Uniform):
        df, scale = math.inf, float(slab.bound) / math.sqrt(3)
    elif isinstance(slab, Gaussian):
        df, scale = math.inf, float(slab.scale)
    elif isinstance(slab, Student):
        df, scale = float(slab.df), float(slab.scale)
    else:
        cause = f"The sparse engine takes a Student, Gaussian or uniform slab, not {slab}. "
        raise InputError(cause + _USE_DENSE)
    bound, flat = float(slab.support), isinstance(slab, Uniform)
    if df == math.inf:
        unbounded_peak = -math.log(scale * math.sqrt(2 * math.pi))
        peak = -math.log(2 * bound) if flat else unbounded_peak
    else:
        unbounded_peak = -math.log(scale * math.sqrt(df)) - special.betaln(df / 2, 0.5)
        kept = 1 - 2 * special.stdtr(df, -bound / scale)
        if kept < _LEAST_KEPT:
            raise InputError(f"{slab} is flat within its bound. Use Uniform({bound:g}) instead.")
        peak = unbounded_peak - math.log(kept)
    return df, scale, bound, 0.0, False, flat, peak, peak - unbounded_peak, math.log(probability)
