"""The Gaussian process given its settings: its prior on the distinct rows, and its exact updates.

Under Gaussian noise the posterior is known, and is drawn directly. Under any other likelihood a
Gaussian stand-in gives a reference that is near the posterior. Hamiltonian Monte Carlo then follows
that reference exactly, and needs leapfrog steps only for what the true likelihood adds to it
(Beskos and others, 2011; Shahbaba and others, 2014).
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.random import Generator
from scipy import special
from scipy.linalg import blas
from scipy.spatial import KDTree

from besovnet.engines.sparse.process import evidence
from besovnet.engines.sparse.process.evidence import JITTER, Settings, Sites, cholesky, solved
from besovnet.engines.sparse.tuning import Tuning
from besovnet.likelihoods.conditionals import Curved
from besovnet.likelihoods.gaussian import GaussianSettings
from besovnet.model.clusters import numbered
from besovnet.model.kernels import Kernel, Process

_STRETCHES = 100 ** np.linspace(0, 1, 13) ** 2  # The first leaves the spectrum as it is.


@dataclass(frozen=True, eq=False)
class Prior:
    """A cell is a distinct row of inputs, and each cell is a landmark of the kernel."""

    kernel: Kernel
    cells: np.ndarray  # (rows,): the cell of each row
    design: np.ndarray  # (cells, terms), of the linear part
    variances: np.ndarray  # (terms,)
    waves: np.ndarray  # (cells, waves)
    factor: np.ndarray  # the lower Cholesky factor of the covariance

    @classmethod
    def of(cls, kernel: Kernel, X: np.ndarray, design: np.ndarray, variances: np.ndarray) -> Self:
        """The kernel is given these rows as its landmarks, and its waves."""
        cells, rng = numbered(X.T), np.random.default_rng(0)
        firsts = np.unique(cells, return_index=True)[1]
        waves = np.vstack([_waves(kernel, part, rng) for part in range(len(kernel.orders))])
        kernel = replace(kernel, landmarks=kernel.points(X[firsts]), waves=waves)
        design, at_cells = design[firsts], kernel.waves_at(kernel.landmarks)
        whole = evidence.covariance(kernel.covariances(), design, variances)
        jitter = rng.normal(0, np.sqrt(JITTER * whole.diagonal()))
        factor = cholesky(whole, 0.0)

        # If the features were exact, their whitened values would have a square of 1 for each cell.
        # Rescaling the waves to that removes most of their error in the sd between the landmarks.
        others = np.column_stack([design * np.sqrt(variances), jitter])
        whitened = (blas.dtrsm(1.0, factor.T, each, trans_a=True) for each in (at_cells, others))
        of_waves, of_others = (np.sum(each**2) for each in whitened)
        gain = np.sqrt(np.clip((len(firsts) - of_others) / of_waves, 1 / 2, 2))
        waves[:, -1] *= gain
        return cls(kernel, cells, design, variances, gain * at_cells, factor)

    @classmethod
    def of_errors(cls, reads: np.ndarray, widths: np.ndarray, X: np.ndarray) -> Self:
        """A process of variance 1 that forgets a row within about the distance to the next."""
        ones, count = np.ones((1, len(reads))), len(reads)
        blank = np.zeros((count, 0)), np.zeros((0, count + 2))
        kernel = Kernel(reads, widths, np.zeros(1, int), np.ones(1), ones, ones, *blank)
        points = np.unique(kernel.points(X).T, axis=0)
        gap = np.median(KDTree(points).query(points[:: 1 + len(points) // 256], [2], p=1)[0])
        kernel = replace(kernel, rates=ones / np.clip(gap, 1e-3, 2 * count))
        return cls.of(kernel, X, np.zeros((len(X), 1)), np.zeros(1))

    @property
    def features(self) -> int:
        """How many standard normal numbers `through` takes."""
        return len(self.variances) + len(self.kernel.waves)

    def draw(self, rng: Generator) -> np.ndarray:
        return blas.dtrmv(self.factor.T, rng.standard_normal(len(self.factor)), trans=1)

    def through(self, values: np.ndarray, normals: np.ndarray) -> tuple[np.ndarray, Process]:
        """The slopes and the process of a function that has these values in the cells.

        The `normals` give a function from the prior, and kernels at the landmarks make up the rest.
        """
        slopes, waves = np.split(normals, [len(self.variances)])
        slopes = np.sqrt(self.variances) * slopes
        rest = solved(self.factor, values - self.design @ slopes - self.waves @ waves)
        slopes = slopes + self.variances * (rest @ self.design)
        return slopes, Process(self.kernel, np.append(rest, waves))


def _waves(kernel: Kernel, part: int, rng: Generator) -> np.ndarray:
    """Random waves whose sum has the covariance of one part, laid out as in `Kernel.waves`.

    In the part's spectrum, a factor varies with a chance of its share. Its frequency is then
    Student's t for a number, and uniform for a category. Between close landmarks only the far tail
    of that spectrum matters, so it is reached by importance sampling. Half of the waves have the
    odds and frequencies of all factors stretched, and the others those of one that surely varies.
    """
    count, shares, is_number = Tuning.waves, kernel.shares[part], kernel.widths == 1
    df, factors = 2 * kernel.orders[part] + 1, np.arange(len(shares))
    stretches = np.resize(_STRETCHES, count)[:, None]
    is_single = np.arange(count)[:, None] % 2 == 1
    chosen = is_single & (factors == rng.integers(len(factors), size=(count, 1)))
    stretches = np.where(is_single & ~chosen, 1.0, stretches)
    chances = shares * stretches / (1 - shares + shares * stretches)
    varies = chosen | (rng.random(chances.shape) < chances)
    frequencies = stretches * rng.standard_t(df, chances.shape) / np.sqrt(df)

    # These are the logs of each stretched density over the spectrum's, (stretches, waves, factors).
    each, squares = _STRETCHES[:, None, None], frequencies**2
    gains = (df + 1) / 2 * (np.log1p(squares) - np.log1p(squares / each**2)) - np.log(each)
    gains = np.where(is_number, gains, 0.0)
    of_all = np.sum(varies * (gains + np.log(each)) - np.log(1 - shares + shares * each), axis=2)
    of_one = special.logsumexp(np.where(varies, gains - np.log(shares), -np.inf), axis=2)
    ratios = special.logsumexp([of_all, of_one - np.log(len(factors))], axis=(0, 1))
    amplitudes = np.sqrt(2 * kernel.sizes[part] * special.softmax(-ratios))
    turns = rng.uniform(0, 2 * np.pi, (count, len(factors) + 1))
    frequencies = varies * np.where(is_number, frequencies * kernel.rates[part], turns[:, :-1])
    return np.column_stack([frequencies, turns[:, -1], amplitudes])


class Choice(NamedTuple):
    """What the warm-up has chosen from the rows. It then stays fixed."""

    settings: Settings
    sites: Sites


class ProcessState(NamedTuple):
    choice: Choice
    steps: np.ndarray  # (outputs,): the length of a leapfrog step
    values: np.ndarray = np.zeros(0)  # (outputs, cells), or empty before the first sweep
    normals: np.ndarray = np.zeros(0)  # (outputs, features): how f varies between the cells
    factor: float = 1.0  # It multiplies the sds of Gaussian noise and of f alike.
    sweeps: int = 0


@dataclass(frozen=True, eq=False)
class Reference:
    """One output's posterior under its sites, in the cells."""

    prior: Prior
    sd: float  # It multiplies the prior.
    responses: np.ndarray  # (cells,)
    noises: np.ndarray  # (cells,): the variances of the responses
    factor: np.ndarray  # the lower Cholesky factor of their covariance
    means: np.ndarray
    misfit: float  # the quadratic form of the rows' responses

    @classmethod
    def each(cls, prior: Prior, choice: Choice) -> list[Self]:
        found = []
        for y, precisions, scale in zip(*choice.sites, choice.settings.scales, strict=True):
            noises = 1 / np.bincount(prior.cells, precisions)
            responses = noises * np.bincount(prior.cells, precisions * y)
            whole = evidence.covariance(prior.kernel.covariances(), prior.design, prior.variances)
            whole *= scale
            pull = solved(factor := cholesky(whole, noises), responses)
            misfit = float(pull @ responses + precisions @ (y - responses[prior.cells]) ** 2)
            means = responses - noises * pull
            found.append(cls(prior, math.sqrt(scale), responses, noises, factor, means, misfit))
        return found

    def deviation(self, rng: Generator) -> np.ndarray:
        """A draw less the mean, which is the error of the posterior mean on simulated responses."""
        errors = rng.normal(0, np.sqrt(self.noises))
        return self.noises * solved(self.factor, self.sd * self.prior.draw(rng) + errors) - errors

    def times(self, vector: np.ndarray) -> np.ndarray:
        """The covariance matrix times a vector."""
        return self.noises * (vector - solved(self.factor, self.noises * vector))


class ProcessSampler:
    """Successive sweeps mirror each other where they can, so their mean has little error."""

    def __init__(self, references: list[Reference], state: ProcessState, rng: Generator) -> None:
        self.references, self.prior, self._start = references, references[0].prior, state
        self.steps, self.values = state.steps.copy(), state.values.copy()
        self.normals, self.factor, self.sweeps = state.normals, state.factor, state.sweeps
        if not self.sweeps:
            self.values = np.array([each.means + each.deviation(rng) for each in references])

    def state(self) -> ProcessState:
        own = self.steps, self.values, self.normals, self.factor, self.sweeps
        return ProcessState(self._start.choice, *own)

    def begin_sweep(self, rng: Generator) -> None:
        shape, self.sweeps = (len(self.references), self.prior.features), self.sweeps + 1
        self.normals = rng.standard_normal(shape) if self.sweeps % 2 else -self.normals

    def update_directly(self, noise: GaussianSettings, rng: Generator) -> float:
        """Draw f and σ under Gaussian noise, and return σ.

        The settings fix the ratio of f's prior variance to σ², so σ² is inverse-gamma.
        """
        (reference,), log_variance = self.references, self._start.choice.settings.logs["noise"][0]
        if self.sweeps % 2 == 0:
            self.values = 2 * reference.means - self.values
        else:
            if noise.sd is None:
                rate = noise.rate * math.exp(-log_variance) + reference.misfit / 2
                shape = noise.shape + len(self.prior.cells) / 2
                self.factor = math.sqrt(rate / rng.standard_gamma(shape))
            self.values = (reference.means + self.factor * reference.deviation(rng))[None]
        return noise.sd or self.factor * math.exp(log_variance / 2)

    def update(self, output: int, likelihood: Curved, rng: Generator) -> float:
        """Follow one trajectory, and return the chance with which its end was accepted.

        The energy is the reference's, which a rotation keeps, plus the log of the sites over the
        likelihood. A kick of h times C g, where C is the reference's covariance, adds
        h g·v + h² g·Cg / 2 to the energy of the velocity v.
        """
        reference, cells = self.references[output], self.prior.cells

        def potential(f: np.ndarray) -> float:
            sites = np.sum((f - reference.responses) ** 2 / reference.noises) / 2
            return -likelihood.log_likelihood(f[cells]) - float(sites)

        angle = rng.uniform(1, 2.5)  # After π / 2 a Gaussian has forgotten where it began.
        count = math.ceil(angle / self.steps[output])
        step, count = angle / count, min(count, Tuning.leapfrogs)
        f, velocity = self.values[output], reference.deviation(rng)
        with np.errstate(all="ignore"):  # A trajectory that overflows is refused.
            rise = -potential(f)
            for kick in range(count + 1):
                if kick:
                    offset, cos, sin = f - reference.means, math.cos(step), math.sin(step)
                    f = reference.means + cos * offset + sin * velocity
                    velocity = cos * velocity - sin * offset
                force = np.bincount(cells, likelihood.derivatives(f[cells])[0])
                force += (f - reference.responses) / reference.noises
                push = (step if 0 < kick < count else step / 2) * force
                change = reference.times(push)
                rise += push @ (velocity + change / 2)
                velocity = velocity + change
            rise += potential(f)
        chance = math.exp(min(-rise, 0.0)) if math.isfinite(rise) else 0.0
        if rng.random() < chance:
            self.values[output] = f
        return chance

    def tune(self, output: int, chance: float) -> None:
        self.steps[output] = min(self.steps[output] * math.exp(chance - Tuning.acceptance), 1.0)

    def function(self, output: int) -> tuple[np.ndarray, Process, float]:
        """The present draw's slopes and process, and what multiplies its prior sds."""
        sd = self.factor * self.references[output].sd
        return *self.prior.through(self.values[output], sd * self.normals[output]), sd
