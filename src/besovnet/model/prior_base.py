"""What every prior offers: its density and tail for the theory, its quantiles for the engines."""

import math
from abc import ABC, abstractmethod
from dataclasses import fields

import mpmath
import numpy as np

from besovnet.model.reals import Real


class Prior(ABC):
    """The distribution of one parameter θ, symmetric about 0, with the density g.

    Numeric fields are floats, or `mpmath.mpf` where they leave float64.
    """

    @abstractmethod
    def log_density(self, t: Real) -> Real:
        """log g(t), as an mpf."""

    @abstractmethod
    def log_tail(self, t: Real) -> Real:
        """log P(|θ| > t) for t ≥ 0, as an mpf."""

    @abstractmethod
    def log_tail_at(self, log_size: np.ndarray) -> np.ndarray:
        """log P(|θ| > t) at each log t, in float64."""

    @abstractmethod
    def log_size_at(self, log_tail: np.ndarray) -> np.ndarray:
        """The inverse of `log_tail_at`: log t with P(|θ| > t) = exp(log_tail), in float64.

        It is -inf inside an exact spike.
        """

    @property
    def support(self) -> Real:
        """The least bound on |θ|, or inf."""
        return getattr(self, "bound", math.inf)

    def sample(self, rng: np.random.Generator, size: int | tuple[int, ...]) -> np.ndarray:
        """Independent draws in float64. A draw below its range becomes 0."""
        with np.errstate(over="ignore"):
            sizes = np.exp(self.log_size_at(-rng.standard_exponential(size)))
        return np.minimum(sizes, float(self.support)) * rng.choice([-1.0, 1.0], size)

    def __str__(self) -> str:
        values = ((field.name, getattr(self, field.name)) for field in fields(self))  # type: ignore[arg-type]
        parts = [
            f"{name}={value if isinstance(value, Prior) else mpmath.nstr(mpmath.mpf(value), 4)}"
            for name, value in values
            if isinstance(value, Prior | float | mpmath.mpf) and value != math.inf
        ]
        return f"{type(self).__name__}({', '.join(parts)})"
