"""How the warm-up chooses the Gaussian process's settings. They are not sampled."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Self

import numpy as np
from numpy.random import Generator
from scipy import integrate, special

from besovnet.engines.base import Task
from besovnet.engines.sparse.defaults import process_medians
from besovnet.engines.sparse.process.evidence import LEAST, Evidence, Linear, Logs, Settings, Sites
from besovnet.engines.sparse.process.sampler import Choice
from besovnet.engines.sparse.tuning import Tuning
from besovnet.engines.sparse.updates.linear import Terms
from besovnet.likelihoods.base import Likelihood, Parameters, State
from besovnet.likelihoods.conditionals import Curved
from besovnet.likelihoods.gaussian import Gaussian, GaussianSettings
from besovnet.model.clusters import numbered
from besovnet.model.network import NetworkStack
from besovnet.model.observations import StandardRows
from besovnet.posterior.subsets import some_rows

ORDERS = (2, 4)  # of the smooth part: Matérn 5/2 suits tables, and 9/2 exact simulators
_LEAST_PRECISION = 1e-4  # Below this, the reference's covariance would lose its digits.
_GRID = np.linspace(-5, 5, 31)  # Integrals over f are sums at these points, in sds of its marginal.


@dataclass(frozen=True, eq=False)
class Search:
    """The rows that the process is to fit, and what a chain of networks has found on them."""

    likelihood: Likelihood
    data: StandardRows
    linear: Linear
    medians: Callable[[np.ndarray], Logs]  # those of the prior, given the inputs that are read
    unranked: np.ndarray  # (inputs,): the input whose ranks each one holds, or else itself
    parameters: Parameters
    fitted: np.ndarray  # (networks, rows). The noise's network, if there is one, comes last.
    noise: GaussianSettings | None  # where f is fitted by least squares
    is_exact: bool  # whether f must pass through the rows

    def settings(
        self, starts: list[Settings], rows: np.ndarray, is_final: bool, rng: Generator
    ) -> Settings:
        """Maximise the evidence of these rows, from the likeliest of the starts.

        Before the last round the order may change, and inputs may replace their ranks.
        """
        some, rounds = self._on(rows), 2 if self.noise else Tuning.site_rounds
        evidence = some._first_evidence(rng)
        settings = min(starts, key=evidence.value)
        for done in range(rounds):
            evidence = some._renewed(evidence, settings, rng)
            if done == rounds - 1:
                readings = sorted({tuple(settings.reads), tuple(self.unranked[settings.reads])})
                pairs = product(ORDERS, map(np.array, readings))
                variants = [settings._replace(order=order, reads=reads) for order, reads in pairs]
                settings = min(variants, key=evidence.value)
            settings = evidence.maximised(settings, Tuning.search_steps // (1 + is_final) // rounds)
        # A sample may hide a real curve. And if all folds had products, those were what was judged.
        is_settled = is_final and all(each.has_products for each in starts)
        if self.is_exact or len(rows) < len(self.data) or is_settled:
            return settings
        # Products with so many settings always fit a little of the noise, so they must win clearly.
        linear = replace(evidence, has_products=False)
        plain = linear.maximised(_without("sizes", settings), Tuning.search_steps // 2 // rounds)
        gain = linear(plain)[0] - evidence(settings)[0]
        return settings if gain > np.log(Tuning.decisive_odds) else plain

    def choice(self, settings: Settings, rng: Generator) -> Choice:
        """These settings, with sites for all the rows."""
        evidence = self._renewed(self._first_evidence(rng), settings, rng)
        if evidence.noise and not self.is_exact:
            settings = self._with_some_noise(settings, rng)
        precisions = evidence.precisions(settings)
        if self.noise and len(self.fitted) > 1:
            # The rows' variances follow the noise's network, and keep their mean.
            logs = 2 * (self.fitted[-1] - np.median(self.fitted[-1]))
            variances = np.exp(logs.clip(-Tuning.widest_pattern, Tuning.widest_pattern))
            precisions = precisions * variances.mean() / variances
        return Choice(settings, evidence.sites._replace(precisions=precisions))

    def gain(self, settings: Settings, rng: Generator) -> float:
        """The log Bayes factor over a constant plus noise, less the penalty of the prior."""
        evidence = self._first_evidence(rng)
        if not evidence.noise:
            return 0.0
        y, precisions = evidence.sites.responses[0], evidence.sites.precisions[0]
        variance = precisions @ (y - np.average(y, weights=precisions)) ** 2 / (len(y) - 1)
        constant = _without("sizes", _without("slopes", settings))
        constant.logs["noise"] = np.log([variance + 1e-12])
        own = replace(evidence, has_products=settings.has_products)
        return evidence.value(constant) - own(settings)[0]

    def _with_some_noise(self, settings: Settings, rng: Generator) -> Settings:
        """Keep σ² above a share of the variance of predicting one distinct row from the others.

        Copies of a row pass for proof that there is no noise at all. A predictive density would
        then be a spike at each draw. A sample of the rows usually shows that σ is large enough.
        """
        distinct = np.unique(numbered(self.data.inputs.T), return_index=True)[1]
        for count in (Tuning.search_rows[0], len(distinct)):
            some = self._on(distinct[some_rows(len(distinct), count)])
            share = np.median(some._first_evidence(rng).noise_shares(settings))
            if share >= Tuning.least_noise:
                return settings
        raised = settings.logs["noise"] + np.log(Tuning.least_noise / share)
        return settings._replace(logs=settings.logs | {"noise": raised})

    def _on(self, rows: np.ndarray) -> Self:
        linear = self.linear._replace(design=self.linear.design[rows])
        return replace(self, data=self.data[rows], linear=linear, fitted=self.fitted[:, rows])

    def _first_evidence(self, rng: Generator) -> Evidence:
        fixed = self.data.inputs, self.linear
        if not (noise := self.noise):
            return Evidence(*fixed, self._first_sites(rng), self.medians)
        sites = Sites(self.likelihood.guesses(self.data)[:1], self.data.weights[None])
        if noise.sd:
            return Evidence(*fixed, Sites(sites[0], sites[1] / noise.sd**2), self.medians)
        evidence = Evidence(*fixed, sites, self.medians, noise)
        return replace(evidence, most_noise=np.log(noise.rate)) if self.is_exact else evidence

    def _renewed(self, evidence: Evidence, settings: Settings, rng: Generator) -> Evidence:
        """Take damped steps of expectation propagation (Minka, 2001), for all rows at once.

        Each row's marginal is tilted by its likelihood over its site, and the site is moved to give
        the same mean and variance. The log of that ratio is found by integrating its slope.
        """
        z, step = _GRID[:, None, None], Tuning.site_step
        for _ in range(0 if self.noise else 2):
            responses, precisions = evidence.sites
            means, variances = evidence.marginals(settings)
            sds, scores = np.sqrt(variances + 1e-300), np.empty((len(_GRID), *means.shape))
            for output, curved in self._likelihoods(means, sds, rng):
                points = means[output] + z[:, 0] * sds[output]
                scores[:, output] = [curved.derivatives(each)[0] for each in points]
            pulls = precisions * (responses - means)
            slopes = sds * (scores - pulls + precisions * z * sds) - z
            logs = integrate.cumulative_trapezoid(slopes, _GRID, axis=0, initial=0)
            chances = special.softmax(logs, axis=0)
            shift = np.sum(chances * z, axis=0)
            ratio = np.maximum(np.sum(chances * (z - shift) ** 2, axis=0), 1 - step)
            tilted = precisions + step * np.maximum((1 / ratio - 1) / sds**2, -precisions)
            sites = self._sites(means, pulls + step * shift / ratio / sds, tilted)
            evidence = replace(evidence, sites=sites)
        return evidence

    def _first_sites(self, rng: Generator) -> Sites:
        """The likelihood's quadratic approximation at the networks' fit."""
        means = self.fitted[: self.likelihood.means]
        each = self._likelihoods(means, np.zeros(1), rng)
        return self._sites(means, *np.swapaxes([c.derivatives(means[n]) for n, c in each], 0, 1))

    def _sites(self, means: np.ndarray, slopes: np.ndarray, precisions: np.ndarray) -> Sites:
        """Where a log likelihood is nearly straight, its quadratic would peak absurdly far away."""
        farthest = Tuning.farthest_site * self.likelihood.usual_size
        precisions = np.maximum(precisions, np.abs(slopes) / farthest + _LEAST_PRECISION)
        return Sites(means + slopes / precisions, precisions)

    def _likelihoods(
        self, means: np.ndarray, sds: np.ndarray, rng: Generator
    ) -> Iterator[tuple[int, Curved]]:
        """Each output's, given the others. Any parameters take a Gibbs step, given a draw of f."""
        fitted = self.fitted.copy()
        fitted[: len(means)] = rng.normal(means, sds)
        state = State(self.parameters, self.data, fitted, rng)
        for output, each in self.likelihood.conditionals(state):
            if output < len(means):
                yield output, each.curved()


def relevant_factors(
    task: Task, networks: Sequence[NetworkStack], X: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Of too many factors, keep a treatment's, and those that the networks depend on most.

    With more columns than rows, some seem to matter by chance, and the evidence would favour them
    over the linear part. So the products then read only one.
    """
    reads, widths = task.factors
    most = Tuning.factors if len(reads) < len(task.data) else 1
    if len(reads) <= most:
        return reads, widths
    X, unranked = X[some_rows(len(X), Tuning.search_rows[0] // 2)], {b: a for a, b in task.ranks}
    stack, order = NetworkStack.join(networks), np.random.default_rng(0).permutation(len(X))
    before, moves = stack(X), []
    for first, width in zip(reads, widths, strict=True):
        inputs = [*range(first, first + width), unranked.get(first, first)]
        own = X[:, inputs]
        X[:, inputs] = own[order]
        moves.append(np.inf if first in task.treatment else np.abs(stack(X) - before).mean())
        X[:, inputs] = own
    kept = np.sort(np.argsort(moves, kind="stable")[-most:])
    return reads[kept], widths[kept]


def left_out(
    X: np.ndarray, y: np.ndarray, factors: tuple[np.ndarray, ...]
) -> tuple[np.ndarray, float]:
    """The leave-one-out errors of a process for y, and their mean log score less a constant."""
    noise, terms, z = GaussianSettings(), Terms.of(X, ()), (y - y.mean()) / y.std()
    medians = process_medians(len(factors[0]), X.shape[1], Gaussian(noise))
    sites = Sites(z[None], np.ones((1, len(z))))
    evidence = Evidence(X, Linear.of(terms, X, 1.0), sites, lambda _: medians, noise)
    start = Settings(factors[0], factors[1], ORDERS[0], medians)
    settings = evidence.maximised(start, Tuning.search_steps // 2)
    shares = evidence.noise_shares(settings)
    errors = y.std() * (z - evidence.marginals(settings)[0][0]) / shares
    variances = y.var() / evidence.precisions(settings)[0] / shares
    return errors, -float(np.mean(np.log(variances) + errors**2 / variances)) / 2


def _without(variances: str, settings: Settings) -> Settings:
    absent = np.full_like(settings.logs[variances], LEAST)
    return settings._replace(logs=settings.logs | {variances: absent})
