"""The Gaussian process's settings, and the search for those that make the rows likeliest.

    f = a constant + a linear part + a smooth part + a rough part

The last two are the products of `model/kernels.py`. Each column has a share and a rate in both, and
a variance in the linear part. A priori, each such set of logs or logits is normal about its own
mean, so columns of which the rows say little follow the others.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from scipy import special
from scipy.linalg import blas, lapack
from scipy.optimize import minimize

from besovnet._compile import entry_point, vectorised
from besovnet.engines.sparse.defaults import COLUMN_SD, CONSTANT_VARIANCE, ROWS_A_COLUMN, SET_SD
from besovnet.engines.sparse.tuning import Tuning
from besovnet.engines.sparse.updates.linear import UNSHRUNK, Terms
from besovnet.likelihoods.gaussian import GaussianSettings
from besovnet.model.kernels import Factors, Kernel

# This share of f's variance is white, so that rounding cannot spoil a factorisation.
JITTER = 1e-11
LEAST, _MOST, _MOST_RATE = -28.0, 14.0, 5.0  # The logs stay within these bounds.
_CALMING = 10  # The first step of L-BFGS is as long as the gradient, so a smaller one is safer.

Logs = dict[str, np.ndarray]


class Settings(NamedTuple):
    reads: np.ndarray  # as in `Kernel`
    widths: np.ndarray
    order: int  # that of the smooth part
    # The logits of the "shares" and the logs of the "rates" are (2, factors). The others are logs
    # of variances: the two parts' "sizes", the "slopes", a factor for each of the "outputs", and
    # Gaussian "noise".
    logs: Logs

    def kernel(self, X: np.ndarray | None = None) -> Kernel:
        """The kernel, with no waves, and with the rows of X as its landmarks."""
        # Kernels of different orders are alike where their rates go as the root of the order.
        orders, logs = np.array([self.order, 0]), self.logs
        rates = np.exp(logs["rates"]) * np.sqrt([(2 * self.order + 1) / 3, 1.0])[:, None]
        parts = orders, np.exp(logs["sizes"]), special.expit(logs["shares"]), rates
        blank = np.zeros((len(self.reads), 0)), np.zeros((0, len(self.reads) + 2))
        kernel = Kernel(self.reads, self.widths, *parts, *blank)
        return kernel if X is None else replace(kernel, landmarks=kernel.points(X))

    def variances(self, terms: Terms) -> np.ndarray:
        """(groups,): the prior variances of the slopes."""
        return np.where(terms.is_shrunk, np.exp(self.logs["slopes"]), UNSHRUNK)

    @property
    def has_products(self) -> bool:
        return bool(self.logs["sizes"].max() > LEAST)

    @property
    def scales(self) -> np.ndarray:
        """(outputs,): what multiplies each output's covariance."""
        return np.exp(self.logs["outputs"] - self.logs["outputs"].mean())


class Sites(NamedTuple):
    """A Gaussian stand-in for the likelihood: a response and its precision, (outputs, rows)."""

    responses: np.ndarray
    precisions: np.ndarray


class Linear(NamedTuple):
    """The constant and the linear part, on some rows."""

    terms: Terms
    design: np.ndarray  # (rows, 1 + terms): the constant's column comes first
    size: float  # the usual size of f

    @classmethod
    def of(cls, terms: Terms, X: np.ndarray, size: float) -> Self:
        design = np.column_stack([np.ones(len(X)), (X - terms.centres) * terms.factors])
        return cls(terms, design, size)

    def variances(self, settings: Settings) -> np.ndarray:
        of_slopes = settings.variances(self.terms)[self.terms.groups]
        return np.append(CONSTANT_VARIANCE * self.size**2, of_slopes)


class _Solution(NamedTuple):
    """One output's responses y, with the variances of their noise. Their covariance is C."""

    response: np.ndarray
    noise: np.ndarray
    factor: np.ndarray  # C's lower Cholesky factor
    pull: np.ndarray  # C⁻¹ y

    @property
    def value(self) -> float:
        return self.pull @ self.response / 2 + np.log(self.factor.diagonal()).sum()

    def noise_shares(self) -> np.ndarray:
        """Each row's noise over the variance of its response given the others'."""
        root = lapack.dtrtri(self.factor.T, overwrite_c=True)[0]
        return self.noise * np.einsum("ij,ij->i", root, root)


@dataclass(frozen=True, eq=False)
class Evidence:
    """The marginal likelihood of some rows, times the prior of the settings."""

    inputs: np.ndarray  # (rows, inputs)
    linear: Linear
    sites: Sites
    medians: Callable[[np.ndarray], Logs]  # those of the prior, given the inputs that are read
    # If the noise is Gaussian and unknown, its prior. Its variance then divides the precisions.
    noise: GaussianSettings | None = None
    most_noise: float = _MOST  # the greatest log of that variance
    has_products: bool = True  # Without them, their settings have no prior and do not move.

    def maximised(self, start: Settings, steps: int) -> Settings:
        """Take some steps of L-BFGS."""
        ends = np.cumsum([each.size for each in start.logs.values()])
        most, medians = {"rates": _MOST_RATE, "noise": self.most_noise}, self.medians(start.reads)
        evidence = replace(self, medians=lambda _: medians)

        def flat(logs: Logs) -> np.ndarray:
            return np.concatenate([logs[name].ravel() for name in start.logs])

        def settings_at(point: np.ndarray) -> Settings:
            parts = zip(start.logs.items(), np.split(point, ends[:-1]), strict=True)
            return start._replace(logs={n: part.reshape(old.shape) for (n, old), part in parts})

        def objective(point: np.ndarray) -> tuple[float, np.ndarray]:
            value, slopes = evidence(settings_at(point))
            return value / _CALMING, flat(slopes) / _CALMING

        bounds = [(LEAST, most.get(n, _MOST)) for n, each in start.logs.items() for _ in each.flat]
        options = {"maxfun": steps, "maxiter": steps, "ftol": 1e-5}
        found = minimize(objective, flat(start.logs), jac=True, bounds=bounds, options=options)
        return settings_at(found.x)

    def precisions(self, settings: Settings) -> np.ndarray:
        """(outputs, rows): those of the sites, under the noise that these settings give."""
        return self.sites.precisions / (np.exp(settings.logs["noise"]) if self.noise else 1.0)

    def value(self, settings: Settings) -> float:
        """Minus the log of the evidence alone."""
        return sum(each.value for each in self._solutions(settings))

    def marginals(self, settings: Settings) -> tuple[np.ndarray, np.ndarray]:
        """The posterior mean and variance of f at each row, (outputs, rows)."""
        means, variances = [], []
        for each in self._solutions(settings):
            means.append(each.response - each.noise * each.pull)
            variances.append(each.noise * (1 - each.noise_shares()))
        return np.array(means), np.maximum(variances, 0)

    def noise_shares(self, settings: Settings) -> np.ndarray:
        return next(self._solutions(settings)).noise_shares()

    def __call__(self, settings: Settings) -> tuple[float, Logs]:
        """Minus the log of the evidence and the prior, and its derivatives.

        A derivative is half the sum over pairs of rows of `weights` times that of the covariance,
        where weights = C⁻¹ − C⁻¹ y y' C⁻¹ (Rasmussen and Williams, 2006, section 5.4).
        """
        logs, kernel = settings.logs, settings.kernel(self.inputs)
        (terms, design, _), variances = self.linear, self.linear.variances(settings)
        parts = [kernel.covariances(part=part) for part in range(2 * self.has_products)]
        (value, slopes), by_scale = self._prior(logs, self.medians(settings.reads)), []
        weights, by_noises = np.zeros((len(design), len(design))), 0.0
        solutions = self._solutions(settings, parts[0] + parts[1] if parts else 0 * weights)
        for solution, scale in zip(solutions, settings.scales, strict=True):
            (response, noise, factor, pull), value = solution, value + solution.value
            own = lapack.dpotri(factor.T, overwrite_c=True)[0]
            own = blas.dsyr(-1.0, pull, a=own, overwrite_a=True).T
            by_noise = own.diagonal() * noise / 2
            by_noises += by_noise.sum()
            by_scale.append((len(pull) - pull @ response) / 2 - by_noise.sum())
            blas.daxpy(own.ravel(), weights.ravel(), a=scale)
        slopes["outputs"] += by_scale - np.mean(by_scale)
        for part, covariances in enumerate(parts):
            covariances *= weights
            factors = kernel.at_landmarks[part]
            _add_slopes(factors, covariances, slopes["shares"][part], slopes["rates"][part])
            slopes["sizes"][part] += covariances.sum() - (1 - JITTER) * covariances.trace() / 2
        along = variances * np.sum(design * blas.dsymm(1.0, weights.T, design), axis=0)
        slopes["slopes"] += np.bincount(terms.groups, along[1:] * ~terms.unshrunk) / 2
        if self.noise:
            # Among many columns the products can pass for noise. The prior then prefers noise.
            shape = self.noise.shape - Tuning.noise_preference * len(weights)
            floor = self.noise.rate * np.exp(-logs["noise"][0])
            value += shape * logs["noise"][0] + floor
            slopes["noise"] += by_noises + shape - floor
        return value, slopes

    def _solutions(
        self, settings: Settings, products: np.ndarray | None = None
    ) -> Iterator[_Solution]:
        products = settings.kernel(self.inputs).covariances() if products is None else products
        prior = covariance(products, self.linear.design, self.linear.variances(settings))
        responses, noises = self.sites.responses, 1 / self.precisions(settings)
        for response, noise, scale in zip(responses, noises, settings.scales, strict=True):
            factor = cholesky(scale * prior if len(noises) > 1 else prior, noise)
            yield _Solution(response, noise, factor, solved(factor, response))

    def _prior(self, logs: Logs, medians: Logs) -> tuple[float, Logs]:
        value, slopes = 0.0, {name: np.zeros(each.shape) for name, each in logs.items()}
        for name in ("slopes", "outputs") + ("shares", "rates", "sizes") * self.has_products:
            moved = logs[name] - medians[name]
            mean = moved.mean(axis=-1, keepdims=True)
            # With few rows for each of them, the columns' settings stay closer together.
            variance = COLUMN_SD**2 * min(1.0, len(self.inputs) / ROWS_A_COLUMN / moved.shape[-1])
            slopes[name] = (moved - mean) / variance + mean / SET_SD**2 / moved.shape[-1]
            if name == "sizes":  # Either part may be absent.
                slopes[name] = moved / SET_SD**2
            value += np.sum(slopes[name] * moved) / 2
        return value, slopes


def covariance(products: np.ndarray, design: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """Add the linear part and the jitter to the lower triangle of the products, in place."""
    roots = design * np.sqrt(variances)
    found = blas.dsyrk(1.0, roots.T, 1.0, products.T, trans=True, overwrite_c=True).T
    found.flat[:: len(found) + 1] *= 1 + JITTER
    return found


def cholesky(lower: np.ndarray, diagonal: np.ndarray | float) -> np.ndarray:
    """Add to the diagonal of a matrix's lower triangle, and overwrite that with its factor."""
    lower.flat[:: len(lower) + 1] += diagonal
    factor, failed = lapack.dpotrf(lower.T, clean=False, overwrite_a=True)
    if failed:
        raise np.linalg.LinAlgError("the covariance of the Gaussian process is not positive")
    return factor.T


def solved(factor: np.ndarray, values: np.ndarray) -> np.ndarray:
    return blas.dtrsv(factor.T, blas.dtrsv(factor.T, values, trans=1))


@entry_point
def _add_slopes(
    factors: Factors, weights: np.ndarray, by_share: np.ndarray, by_rate: np.ndarray
) -> None:
    """Sum over pairs of rows their weight times the derivatives of the log of each factor."""
    for row in range(len(weights)):
        for factor in range(len(by_share)):
            first, second = _slopes_along(factors, factor, row, weights[row, :row])
            share = factors.shares[factor]
            by_share[factor] += share * (1 - share) * first
            by_rate[factor] += share * second


@vectorised
def _slopes_along(
    factors: Factors, factor: int, row: int, weights: np.ndarray
) -> tuple[float, float]:
    points, share, rate = factors.points[factor], factors.shares[factor], factors.rates[factor]
    rising, falling = factors.rising[factor], factors.falling[factor]
    point, up, down = points[row], rising[row], falling[row]
    _, c1, c2, c3, c4 = factors.polynomial
    first = second = 0.0
    if rate == 0:
        for other in range(len(weights)):
            first -= weights[other] * (points[other] != point)
        return first / (1 - share), 0.0
    for other in range(len(weights)):
        root = min(up * falling[other], down * rising[other])
        d = rate * abs(point - points[other])
        near = root * root * (1 + d * (c1 + d * (c2 + d * (c3 + d * c4))))
        rise = root * root * (c1 + d * (2 * c2 + d * (3 * c3 + d * 4 * c4)))
        weight = weights[other] / (1 - share + share * near)
        first += weight * (near - 1)
        second += weight * d * (rise - near)
    return first, second
