"""The size N of the theorem's network, where it has a prior, drawn given the live network."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy.special import gammaln

from besovnet.engines.sparse.moves.table import RULES
from besovnet.engines.sparse.state.arrays import INTERCEPT, Priors
from besovnet.model.specification import Sizes

_SCOUTS = [move for move, rule in RULES.items() if not rule.is_exact]


class SizePrior(NamedTuple):
    """`Sizes` as arrays, with entry N - 1 for the size N."""

    widths: np.ndarray
    inclusions: np.ndarray
    log_probabilities: np.ndarray

    @classmethod
    def of(cls, sizes: Sizes) -> SizePrior:
        widths = sizes.width * np.arange(1, len(sizes.inclusions) + 1)
        return cls(widths, np.array(sizes.inclusions), np.array(sizes.log_probabilities))

    def impose(self, size: int, priors: Priors) -> int:
        """Give every parameter this size's inclusion rate, and return its width."""
        rate = priors.input_rates[:] = self.inclusions[size - 1]
        priors.layers["rate"][1:] = priors.layers["bias_rate"][1:] = rate
        return int(self.widths[size - 1])

    @staticmethod
    def least_width(moves: np.ndarray, first_width: int) -> int:
        """The smallest width that may be drawn: the first width during warm-up's search, else 0.

        An empty network would draw N = 1, whose inclusion rate on a table of many rows is so low
        that no unit could be born again.
        """
        return first_width if moves["frequency"][np.isin(moves["kind"], _SCOUTS)].any() else 0

    def draw(self, units: np.ndarray, inputs: int, least_width: int, rng: Generator) -> int:
        """Draw N by a Gibbs step.

        The weights into idle units are integrated out. So N affects only the number of ways to
        place the live units, and the inclusion probability of their parameters.
        """
        depth = units["layer"][INTERCEPT] - 1
        live = np.bincount(units["layer"], minlength=depth + 1)[1 : depth + 1]
        hidden = units[(units["layer"] >= 1) & (units["layer"] <= depth)]
        present = hidden["fan_in"].sum() + np.count_nonzero(hidden["bias"]) + live[-1]
        present += units["outgoing"][INTERCEPT] != 0
        first = int(np.searchsorted(self.widths, max(live.max(), least_width)))
        widths, rates, logs = (part[first:] for part in self)
        possible = live[0] * (inputs + 1) + (live[1:].sum() + 1) * (widths + 1)
        logs = logs + present * np.log(rates) + (possible - present) * np.log1p(-rates)
        logs += sum(gammaln(widths + 1) - gammaln(widths - count + 1) for count in live)
        return first + 1 + int(np.argmax(logs + rng.gumbel(size=len(logs))))
