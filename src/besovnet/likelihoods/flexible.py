"""Noise of nearly any shape, with mean 0 and a size that follows a second network, g.

    y = level + f + exp(g) (shift[k] + SDS[k] z) + floor z'

z and z' are standard normal, and the component k is drawn by shares that are learned. The shifts
give skew, and the wide components give heavy tails.

The level is a second intercept, which is drawn with the shares. New shares move every shift. Unless
the level made up for that, a narrow component would miss its rows, and the shares would stick.

The shares are the same at every row. Where y has a point mass at one end, such as its zeros, the
inputs usually move the mean by moving that mass's share, and this likelihood would miss most of
their effect. The model is then *cut*: f is sampled exactly as under Gaussian noise, which estimates
a mean whatever the noise is, and the noise follows f by one update a sweep, which is approximate.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar, NamedTuple

import numpy as np
from scipy.linalg import block_diag

from besovnet._compile import address_of, compiled, entry_point, generator_at, vectorised
from besovnet.likelihoods.base import Parameters, Standardisation, State, Values
from besovnet.likelihoods.conditionals import Conditionals, Curved, Derivatives, Working
from besovnet.likelihoods.distribution import Distribution
from besovnet.likelihoods.elementary import exp, log
from besovnet.likelihoods.gaussian import Gaussian, GaussianSettings
from besovnet.likelihoods.limits import Limits
from besovnet.likelihoods.mixture import NestedMixture
from besovnet.model.observations import Observations, StandardRows

SDS = 2.0 ** np.arange(-1, 5)
# The shares are Dirichlet. A wide component gets a tiny share unless some row lies far out.
CONCENTRATIONS = np.array([1.0, 2.0, 0.7, 0.25, 0.08, 0.03])
# The components' centres are Gaussian: one skew that they share, and a part of their own. The
# shifts are the centres less their mean.
CENTRE_COVARIANCE = 0.7**2 * np.outer(SDS, SDS) + 0.5**2 * np.diag(SDS**2)
LEVEL_SD = 0.5
_PRIOR_PRECISION = np.linalg.inv(block_diag(CENTRE_COVARIANCE, LEVEL_SD**2))
_PRECISION_WITHOUT_LEVEL = np.linalg.inv(block_diag(CENTRE_COVARIANCE, 1e-30))
# The floor is this share of y's resolution. The density of a tied value, times the resolution, is
# then at most 1, as a probability should be.
_FLOOR, _LEAST_FLOOR = 0.4, 1e-4
_TIED_SHARE, _FEWEST_TIES = 0.02, 3  # Fewer ties than either of these are ignored.
_END_SHARE, _MOST_OF_ONE_ROW = 0.1, 0.2  # shares of the rows and of the variance, for `_is_cut`
_SHARE_PROPOSALS = 6
_LARGEST_LOG_SD = 100.0
_COMPONENTS = len(SDS)
_LEVEL = _COMPONENTS  # the level's position in the array of centres
# The rows of the array `sums`. The first four hold a sum over each component's rows: of 1, and of
# the precision times size², size and size * residual. The last holds two sums over all rows: of the
# precision, and of that times the residual.
_ROWS, _SQUARES, _SIZES, _PRODUCTS, _TOTALS = range(5)


class _Noise(NamedTuple):
    """Each row's noise, given its component. Its size is root * exp(g)."""

    roots: np.ndarray  # 1 / √weight
    residuals: np.ndarray  # y less f and the level
    sds: np.ndarray
    shifts: np.ndarray
    floor: float  # the square of the floor


class _Shape(NamedTuple):
    """What `_draw_components` and `_draw_shape` update in place."""

    shares: np.ndarray  # (components,)
    centres: np.ndarray  # (components + 1,), with the level last
    components: np.ndarray  # (rows,): the one that each row is in
    sums: np.ndarray  # (5, components)


@dataclass(frozen=True)
class FlexibleSettings(GaussianSettings):
    floor: float = 0.0  # the sd of y's rounding, which keeps the noise from collapsing onto ties
    is_cut: bool = False  # f is fitted by least squares, and the noise is fitted about it


class Flexible(Gaussian):
    settings: FlexibleSettings

    kind = "flexible"
    title = "skewed and heavy-tailed, with a size that varies"
    has_noise_network = True
    has_one_sd = False
    has_heavy_tails = True
    alternative = ""
    ranges: ClassVar = Gaussian.ranges | {"centres": (-np.inf, np.inf)}
    ranges |= {"shares": (-1e-300, 1.001), "floor": (-1e-300, np.inf)}  # These may be exactly 0.

    @property
    def highest_density(self) -> float:
        """With this cap, a model gains nothing by collapsing onto tied values."""
        return 1 / (np.sqrt(2 * np.pi) * self.settings.floor) if self.settings.floor else np.inf

    def start(self, data: StandardRows) -> Parameters:
        shape = {"shares": CONCENTRATIONS / CONCENTRATIONS.sum(), "centres": np.zeros(_COMPONENTS)}
        floor = np.array(self.settings.floor)
        return super().start(data) | shape | {"floor": floor, "level": np.array(0.0)}

    def conditionals(self, state: State) -> Conditionals:
        parameters, data, fitted, rng = state
        rows, is_cut, floor = len(data), self.settings.is_cut, self.settings.floor
        if is_cut:
            yield from super().conditionals(state._replace(parameters={}))  # Its σ is not kept.
            # A precise fit shows that the noise is less than ties alone would suggest.
            floor = min(floor, float(np.sqrt(np.mean((data.y - fitted[0]) ** 2))))
            parameters["floor"] = np.array(floor)
        residuals, roots = data.y - fitted[0], data.weights**-0.5
        noise = _Noise(roots, residuals, np.empty(rows), np.empty(rows), float(floor) ** 2)
        shares, address = parameters["shares"].copy(), address_of(rng)
        centres = np.append(parameters["centres"], parameters["level"])
        shape = _Shape(shares, centres, np.empty(rows, np.int8), np.zeros((5, _COMPONENTS)))
        _draw_components(noise, shape, fitted[1], np.empty((_COMPONENTS + 2, rows)), address)
        scratch = np.empty((2, _COMPONENTS + 2, _COMPONENTS + 1))
        prior = _PRECISION_WITHOUT_LEVEL if is_cut else _PRIOR_PRECISION
        _draw_shape(noise, shape, prior, scratch, address)
        parameters.update(shares=shares, centres=centres[:_LEVEL], level=np.array(centres[_LEVEL]))

        def derivatives(log_sd: np.ndarray) -> Derivatives:
            _derivatives(noise, log_sd, out := np.empty((2, rows)))
            return out[0], out[1]

        yield 1, Curved(partial(_log_likelihood, noise), derivatives)
        if not is_cut:
            means, precision = np.empty(rows), np.empty(rows)
            _moments(noise, fitted[1], means, precision)
            yield 0, Working(data.y - centres[_LEVEL] - means, precision)

    def distribution(self, drawn: Parameters, values: Values, data: StandardRows) -> Distribution:
        sizes = values.scales / np.sqrt(data.weights)
        shares, centres = drawn["shares"], drawn["centres"]
        shifts = centres - np.sum(shares * centres, axis=1, keepdims=True)
        f, floor = values.outputs[:, 0], drawn["floor"][:, None]
        return NestedMixture(f, sizes, shares, shifts, SDS, floor)


class Auto(Flexible):
    """The default for a real y: a stack of Gaussian noise and flexible noise, which includes it.

    Under Gaussian noise a network fits a spike to each outlier. Noise with heavy tails explains the
    outliers, but it explains real spikes away too. No chain crosses between those two accounts, so
    both are sampled, and held-out rows decide how many chains each keeps.
    """

    kind = "auto"
    title = "chosen by held-out rows"
    members = (Gaussian.kind, Flexible.kind)
    allows_stack = True

    @property
    def shared_noise(self) -> Flexible:
        return Flexible(replace(self.settings, kind=Flexible.kind, is_cut=True))

    @classmethod
    def standardisation(cls, data: Observations, sd: float | None = None) -> Standardisation:
        standardised = super().standardisation(data, sd)
        y = (data.y - standardised.center) / standardised.scale
        floor = float(f"{max(_FLOOR * _resolution(y), _LEAST_FLOOR):.6g}")
        settings = FlexibleSettings(**vars(standardised.settings), floor=floor, is_cut=_is_cut(y))
        return standardised._replace(settings=settings, limits=Limits.of(y))

    def start(self, data: StandardRows) -> Parameters:
        """The parameters that make flexible noise Gaussian, which the Gaussian draws are given."""
        return super().start(data) | {"shares": 1.0 * (SDS == 1), "floor": np.array(0.0)}


def _is_cut(y: np.ndarray) -> bool:
    """Whether to fit f by least squares, given a standardised y.

    A point mass at an end of y calls for that, if it is large enough for a change in it to move the
    mean. But where one row holds much of the variance, least squares would follow that row.
    """
    at_an_end = max(np.sum(y == y.min()), np.sum(y == y.max()))
    has_mass = at_an_end >= max(_FEWEST_TIES, _END_SHARE * len(y))
    return bool(has_mass and np.max(y**2) < _MOST_OF_ONE_ROW * np.sum(y**2))


def _resolution(y: np.ndarray) -> float:
    """The width that the commonest value of y stands for, or 0 if y has few ties.

    On a grid it is the step. A point mass at zero reaches a quarter of the way into the rest.
    """
    values, counts = np.unique(y, return_counts=True)
    ties, distances = counts.max(), np.abs(y - values[counts.argmax()])
    others = np.sort(distances[distances > 0])
    if ties < max(_FEWEST_TIES, _TIED_SHARE * len(y)) or not len(others):
        return 0.0
    return float(others[min(ties, len(others)) // 4])


@vectorised
def _size(root: float, log_sd: float) -> float:
    return root * exp(min(max(log_sd, -_LARGEST_LOG_SD), _LARGEST_LOG_SD))


@entry_point
def _moments(noise: _Noise, log_sd: np.ndarray, means: np.ndarray, precision: np.ndarray) -> None:
    for row in range(len(log_sd)):
        size = _size(noise.roots[row], log_sd[row])
        means[row] = size * noise.shifts[row]
        precision[row] = 1 / ((size * noise.sds[row]) ** 2 + noise.floor)


@entry_point
def _log_likelihood(noise: _Noise, log_sd: np.ndarray) -> float:
    return -_deviance(noise, log_sd) / 2


@vectorised
def _deviance(noise: _Noise, log_sd: np.ndarray) -> float:
    total = 0.0
    for row in range(len(log_sd)):
        size = _size(noise.roots[row], log_sd[row])
        variance = (size * noise.sds[row]) ** 2 + noise.floor
        total += log(variance) + (noise.residuals[row] - size * noise.shifts[row]) ** 2 / variance
    return total


@entry_point
def _derivatives(noise: _Noise, log_sd: np.ndarray, out: np.ndarray) -> None:
    score, information = out[0], out[1]
    for row in range(len(log_sd)):
        size = _size(noise.roots[row], log_sd[row])
        mean, precision = size * noise.shifts[row], 1 / ((size * noise.sds[row]) ** 2 + noise.floor)
        error, share = noise.residuals[row] - mean, 1 - noise.floor * precision
        slope = score[row] = share * (error**2 * precision - 1) + mean * error * precision
        # A row far out has more curvature than expected, and would otherwise overshoot.
        information[row] = 2 * share**2 + mean**2 * precision + max(slope, 0.0) + 1e-6


@compiled
def _mean(shares: np.ndarray, values: np.ndarray) -> float:
    total = 0.0
    for component in range(_COMPONENTS):
        total += shares[component] * values[component]
    return total


@entry_point
def _draw_components(
    noise: _Noise, shape: _Shape, log_sd: np.ndarray, scratch: np.ndarray, address: int
) -> None:
    """Draw each row's component, and add up what `_draw_shape` needs of each component's rows."""
    shares, centres, components, sums = shape
    rng, sizes, peaks = generator_at(address), scratch[-1], scratch[-2]
    for row in range(len(log_sd)):
        sizes[row], peaks[row] = _size(noise.roots[row], log_sd[row]), -np.inf
    for component in range(_COMPONENTS):
        shift, level = centres[component] - _mean(shares, centres), centres[_LEVEL]
        log_share, logs = np.log(max(shares[component], 1e-300)), scratch[component]
        for row in range(len(log_sd)):
            variance = (sizes[row] * SDS[component]) ** 2 + noise.floor
            error = noise.residuals[row] - level - sizes[row] * shift
            logs[row] = log_share - (log(variance) + error**2 / variance) / 2
            peaks[row] = max(peaks[row], logs[row])
    for component in range(_COMPONENTS):
        densities = scratch[component]
        for row in range(len(log_sd)):
            densities[row] = exp(densities[row] - peaks[row])
    for row in range(len(log_sd)):
        for component in range(1, _COMPONENTS):
            scratch[component, row] += scratch[component - 1, row]
        chosen, height = 0, rng.random() * scratch[_COMPONENTS - 1, row]
        for component in range(_COMPONENTS - 1):
            chosen += scratch[component, row] < height
        components[row], size, residual = chosen, sizes[row], noise.residuals[row]
        precision = 1 / ((size * SDS[chosen]) ** 2 + noise.floor)
        sums[_ROWS, chosen] += 1
        sums[_SQUARES, chosen] += precision * size * size
        sums[_SIZES, chosen] += precision * size
        sums[_PRODUCTS, chosen] += precision * size * residual
        sums[_TOTALS, 0] += precision
        sums[_TOTALS, 1] += precision * residual


@entry_point
def _draw_shape(
    noise: _Noise, shape: _Shape, prior: np.ndarray, scratch: np.ndarray, address: int
) -> None:
    """Draw the shares with the centres and the level integrated out, then those, and fill `noise`.

    The residuals are a regression on the shifts and the level. The shares are proposed from the
    Dirichlet that the counts give. They also set the mean that the shifts leave out, so the ratio
    is that of the regression's marginal likelihoods. `prior` is its coefficients' precision.
    """
    shares, centres, components, sums = shape
    rng, root, proposed = generator_at(address), scratch[0], scratch[1, 0]
    evidence = _regress(sums, prior, shares, root)
    for _ in range(_SHARE_PROPOSALS):
        total = 0.0
        for component in range(_COMPONENTS):
            concentration = CONCENTRATIONS[component] + sums[_ROWS, component]
            proposed[component] = rng.standard_gamma(concentration)
            total += proposed[component]
        for component in range(_COMPONENTS):
            proposed[component] /= total
        new_evidence = _regress(sums, prior, proposed, root)
        if new_evidence - evidence > -rng.standard_exponential():
            evidence = new_evidence
            for component in range(_COMPONENTS):
                shares[component] = proposed[component]
    _regress(sums, prior, shares, root)
    for column in range(_LEVEL, -1, -1):
        value = root[-1, column] + rng.standard_normal()
        for row in range(column + 1, _LEVEL + 1):
            value -= root[row, column] * centres[row]
        centres[column] = value / root[column, column]
    mean = _mean(shares, centres)
    for row in range(len(components)):
        noise.sds[row], noise.shifts[row] = SDS[components[row]], centres[components[row]] - mean
        noise.residuals[row] -= centres[_LEVEL]


@compiled
def _regress(sums: np.ndarray, prior: np.ndarray, shares: np.ndarray, root: np.ndarray) -> float:
    """The log evidence for these shares, less a constant.

    `root` gets the lower Cholesky factor of the precision of the centres and the level, and in its
    last row their projection. A row's regressors are size * (its component - shares), and 1.
    """
    squares = sizes = products = 0.0
    for component in range(_COMPONENTS):
        squares += sums[_SQUARES, component]
        sizes += sums[_SIZES, component]
        products += sums[_PRODUCTS, component]
    for row in range(_COMPONENTS):
        share, own = shares[row], sums[_SQUARES, row]
        for column in range(row + 1):
            other = sums[_SQUARES, column]
            root[row, column] = shares[column] * (share * squares - own) - share * other
        root[row, row] += own
        root[_LEVEL, row] = sums[_SIZES, row] - share * sizes
        root[-1, row] = sums[_PRODUCTS, row] - share * products
    root[_LEVEL, _LEVEL], root[-1, _LEVEL] = sums[_TOTALS, 0], sums[_TOTALS, 1]
    evidence = 0.0
    for column in range(len(prior)):
        for row in range(column, len(root)):
            value = root[row, column] + (prior[row, column] if row <= _LEVEL else 0.0)
            for earlier in range(column):
                value -= root[row, earlier] * root[column, earlier]
            root[row, column] = np.sqrt(value) if row == column else value / root[column, column]
        evidence += root[-1, column] ** 2 / 2 - np.log(root[column, column])
    return evidence
