"""The mixture of a narrow spike at 0 and a wide slab."""

import math
from dataclasses import dataclass

import mpmath
import numpy as np

from besovnet.errors import InputError
from besovnet.model.families import Gaussian, Prior
from besovnet.model.reals import Real, float_log, log_add, log_complement, positive, real


@dataclass(frozen=True)
class SpikeAndSlab(Prior):
    """A draw from `slab` with probability `inclusion`, and otherwise from a Gaussian spike.

    With `spike_sd=0` the spike is the point mass at 0, and `log_density(0)` is infinite.
    """

    inclusion: Real
    slab: Prior
    spike_sd: Real = 0.0

    def __post_init__(self) -> None:
        object.__setattr__(self, "inclusion", positive(self.inclusion, "inclusion"))
        object.__setattr__(self, "spike_sd", real(self.spike_sd, "spike_sd"))
        if self.inclusion > 1:
            raise InputError(f"inclusion is a probability, so at most 1, not {self.inclusion}.")
        if not 0 <= self.spike_sd < math.inf:
            raise InputError(f"spike_sd must be finite and at least 0, not {self.spike_sd}.")
        if not isinstance(self.slab, Prior):
            raise InputError(f"slab must be a prior, such as Uniform(10), not {self.slab!r}.")

    @property
    def support(self) -> Real:
        return math.inf if self._has_gaussian_spike else self.slab.support

    @property
    def _has_gaussian_spike(self) -> bool:
        return bool(self.spike_sd > 0 and self.inclusion < 1)

    def log_density(self, t: Real) -> Real:
        if self._has_gaussian_spike:
            return self._mix(self.slab.log_density(t), Gaussian(self.spike_sd).log_density(t))
        if t == 0 and self.inclusion < 1:
            return mpmath.mpf("inf")
        return self._mix(self.slab.log_density(t), -math.inf)

    def log_tail(self, t: Real) -> Real:
        spike = Gaussian(self.spike_sd).log_tail(t) if self._has_gaussian_spike else -math.inf
        return self._mix(self.slab.log_tail(t), spike)

    def _mix(self, slab: Real, spike: Real) -> Real:
        return log_add(mpmath.log(self.inclusion) + slab, mpmath.log1p(-self.inclusion) + spike)

    def log_tail_at(self, log_size: np.ndarray) -> np.ndarray:
        log_in = float_log(self.inclusion)
        slab = self.slab.log_tail_at(log_size)
        if not self._has_gaussian_spike:
            return log_in + slab
        log_out, spike = log_complement(log_in), Gaussian(self.spike_sd).log_tail_at(log_size)
        tail = np.logaddexp(log_in + slab, log_out + spike)
        centre = np.logaddexp(log_in + log_complement(slab), log_out + log_complement(spike))
        return np.where(centre < tail, log_complement(centre), tail)

    def log_size_at(self, log_tail: np.ndarray) -> np.ndarray:
        """The inverse of `log_tail_at`.

        Where the spike and the slab hardly overlap, a quantile of the mixture is a quantile of one
        of them. Elsewhere it is found by bisection.
        """
        shape, log_tail = np.shape(log_tail), np.ravel(np.asarray(log_tail, float))
        log_in = float_log(self.inclusion)
        in_slab = log_tail < log_in
        low = np.full(len(log_tail), -np.inf)
        low[in_slab] = self.slab.log_size_at(log_tail[in_slab] - log_in)
        if not self._has_gaussian_spike:
            return low.reshape(shape)

        spike, log_out = Gaussian(self.spike_sd), log_complement(log_in)
        # A tail larger than the slab's share ends within the spike, if all the slab lies beyond it.
        high = low.copy()
        share = log_complement(log_complement(log_tail[~in_slab]) - log_out)
        high[~in_slab] = spike.log_size_at(share)
        reach = spike.log_size_at(np.array(-800.0))
        apart = self.slab.log_tail_at(reach) > -1e-17 * math.exp(log_out)
        exact = (high > reach) & (log_tail > -750) & in_slab | (high < reach) & apart & ~in_slab
        rest = ~(exact | (log_tail == 0))
        if rest.any():
            high[rest] = self._bisect(log_tail[rest], spike)
        return high.reshape(shape)

    def _bisect(self, log_tail: np.ndarray, spike: Prior) -> np.ndarray:
        """A mixture's quantile lies between those of its parts."""
        ends = spike.log_size_at(log_tail), self.slab.log_size_at(log_tail)
        low, high = np.maximum(np.minimum(*ends), float_log(self.spike_sd) - 800), np.maximum(*ends)
        for _ in range(64):
            middle = (low + high) / 2
            beyond = self.log_tail_at(middle) > log_tail
            low, high = np.where(beyond, middle, low), np.where(beyond, high, middle)
        return high

    def sample(self, rng: np.random.Generator, size: int | tuple[int, ...]) -> np.ndarray:
        included = rng.random(size) < float(self.inclusion)
        draws = float(self.spike_sd) * rng.standard_normal(size) + 0.0
        draws[included] = self.slab.sample(rng, int(included.sum()))
        return draws
