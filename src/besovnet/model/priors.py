"""The priors that the theory checks and the engines sample, and their form in JSON."""

import math
from dataclasses import dataclass
from typing import Any

import mpmath
import numpy as np

from besovnet.errors import InputError
from besovnet.model.custom_prior import CustomPrior, DensityTable
from besovnet.model.families import Gaussian, Horseshoe, Laplace, Prior, Student, Uniform
from besovnet.model.reals import Real, float_log, log_add, log_complement, positive, real, to_json

__all__ = [
    "CustomPrior",
    "Gaussian",
    "Horseshoe",
    "Laplace",
    "Prior",
    "SpikeAndSlab",
    "Student",
    "Uniform",
    "prior_from_dict",
    "prior_to_dict",
]

_NEGLIGIBLE = 50.0  # A probability this far below another, in logs, is lost in rounding their sum.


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
        if t == 0 and self.spike_sd == 0 and self.inclusion < 1:
            return mpmath.mpf("inf")
        spike = Gaussian(self.spike_sd).log_density(t) if self._has_gaussian_spike else -math.inf
        return self._mix(self.slab.log_density(t), spike)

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
        """Beyond the spike's reach this is a quantile of the slab. Within it, it is bisected."""
        shape, log_tail = np.shape(log_tail), np.ravel(np.asarray(log_tail, float))
        log_in, log_sizes = float_log(self.inclusion), np.full(len(log_tail), -np.inf)
        in_slab = log_tail < log_in
        log_sizes[in_slab] = self.slab.log_size_at(log_tail[in_slab] - log_in)
        if self._has_gaussian_spike:
            is_near = Gaussian(self.spike_sd).log_tail_at(log_sizes) > log_tail - _NEGLIGIBLE
            if is_near.any():
                log_sizes[is_near] = super().log_size_at(log_tail[is_near])
        return log_sizes.reshape(shape)

    def sample(self, rng: np.random.Generator, size: int | tuple[int, ...]) -> np.ndarray:
        included = rng.random(size) < float(self.inclusion)
        draws = float(self.spike_sd) * rng.standard_normal(size) + 0.0
        draws[included] = self.slab.sample(rng, int(included.sum()))
        return draws


# These names are written into model files, so they never change.
_KINDS: dict[str, Any] = {
    "gaussian": Gaussian,
    "laplace": Laplace,
    "uniform": Uniform,
    "student": Student,
    "horseshoe": Horseshoe,
    "spike-and-slab": SpikeAndSlab,
}


def prior_to_dict(prior: Prior) -> dict[str, Any]:
    """The prior as plain JSON. A number outside float64 becomes text, such as "1.3e-483".

    A user's own density is written as its table, never as code.
    """
    if isinstance(prior, CustomPrior):
        limits = {"scale": to_json(prior.scale), "bound": to_json(prior.bound)}
        table = {"nodes": prior.table.nodes.tolist(), "heights": prior.table.heights.tolist()}
        return {"kind": "table"} | limits | table
    for kind, family in _KINDS.items():
        if type(prior) is family:
            return {"kind": kind} | {
                name: prior_to_dict(value) if isinstance(value, Prior) else to_json(value)
                for name, value in vars(prior).items()
            }
    return prior_to_dict(CustomPrior(prior.log_density, bound=prior.support))


def prior_from_dict(description: dict[str, Any]) -> Prior:
    try:
        values = dict(description)
        kind = values.pop("kind")
        if kind == "table":
            columns = (np.array(values.pop(name), float) for name in ("nodes", "heights"))
            return CustomPrior(DensityTable(*columns), **values)
        if "slab" in values:
            values["slab"] = prior_from_dict(values["slab"])
        return _KINDS[kind](**values)
    except (KeyError, TypeError, ValueError, RecursionError) as error:
        raise InputError(f"This does not describe a prior that besovnet knows: {error}") from error
