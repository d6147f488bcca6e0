"""The size N of the theorem's network, where it has a prior, drawn given the live network."""

import numpy as np
from numpy.random import Generator
from scipy.special import gammaln

from besovnet.engines.sparse.state.arrays import INTERCEPT, Priors
from besovnet.model.specification import Sizes


def impose_size(sizes: Sizes, size: int, priors: Priors) -> int:
    """Give every parameter this size's inclusion rate, and return its width."""
    rate = priors.input_rates[:] = sizes.inclusions[size - 1]
    priors.layers["rate"][1:] = priors.layers["bias_rate"][1:] = rate
    return sizes.width * size


def draw_size(sizes: Sizes, units: np.ndarray, inputs: int, narrowest: int, rng: Generator) -> int:
    """Draw N by a Gibbs step, among the sizes whose width is at least `narrowest`.

    The weights into idle units are integrated out. So N affects only the number of ways to place
    the live units, and the inclusion probability of their parameters.
    """
    depth = units["layer"][INTERCEPT] - 1
    live = np.bincount(units["layer"], minlength=depth + 1)[1 : depth + 1]
    hidden = units[(units["layer"] >= 1) & (units["layer"] <= depth)]
    present = hidden["fan_in"].sum() + np.count_nonzero(hidden["bias"]) + live[-1]
    present += units["outgoing"][INTERCEPT] != 0
    widths = sizes.width * np.arange(1, len(sizes.inclusions) + 1)
    first = int(np.searchsorted(widths, max(live.max(), narrowest)))
    widths, rates = widths[first:], np.array(sizes.inclusions[first:])
    possible = live[0] * (inputs + 1) + (live[1:].sum() + 1) * (widths + 1)
    logs = np.array(sizes.log_probabilities[first:]) + present * np.log(rates)
    logs += (possible - present) * np.log1p(-rates)
    logs += sum(gammaln(widths + 1) - gammaln(widths - count + 1) for count in live)
    return first + 1 + int(np.argmax(logs + rng.gumbel(size=len(logs))))
