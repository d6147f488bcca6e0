"""What a fit found beside its mean, in sentences: the noise, the stack, and the groups."""

from collections import Counter
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from besovnet.fit import Fit
from besovnet.likelihoods.gaussian import GaussianSettings
from besovnet.model.observations import StandardRows
from besovnet.model.quantiles import draw_quantiles
from besovnet.posterior.subsets import some_rows, spaced_draws
from besovnet.questions.evaluator import Evaluator
from besovnet.tables import wording
from besovnet.wording import figure, percent, plain

_ROWS, _DRAWS = 500, 200
_SKEWED = 1.3  # one tail's reach from the median over the other's
_HEAVY = 1.25  # the central 99% over the central half, as a multiple of the normal distribution's
_VARYING = 1.5  # the sd's 95th percentile among the rows over its 5th
_POINT_MASS = 0.1  # A value with this share of the rows is pointed out.
_TRUSTED = 0.25  # the share of a stack from which a model's noise is believed
_FEWEST_LEVELS, _MOST_GROUPINGS = 8, 2
_LEVEL_VALUES, _LEVEL_DRAWS = 2000, 40


def on_noise(fit: Fit) -> list[str]:
    if fit.is_deterministic:
        return [
            "The target is taken to have no noise, so the intervals are for the fit's own error."
        ]
    draws, likelihood = fit.draws, fit.likelihood
    if likelihood.has_log_link:
        return [likelihood.describe(draws.parameters)]
    inputs = fit.data.inputs[some_rows(len(fit.data), _ROWS)]
    ordinary = ""
    if fit.data.weight is not None and isinstance(likelihood.settings, GaussianSettings):
        ordinary = f" at a weight of {figure(likelihood.settings.weight)}"
    if likelihood.has_noise_network:
        return [_on_shape(fit, inputs, ordinary)]
    sds = fit.posterior.noise_sd(inputs)
    if likelihood.known_sd is not None:
        return [f"The noise's sd was given as {figure(sds[0, 0])}."]
    low, middle, high = map(figure, draw_quantiles(sds.ravel(), [0.025, 0.5, 0.975]))
    text = f"The noise's sd{ordinary} is {middle} (95% interval {low} to {high})"
    if draws.noise_df is not None:
        text += f", with Student tails of about {np.median(draws.noise_df):.2g} degrees of freedom"
    return [f"{text}."]


def on_rare_component(fit: Fit) -> list[str]:
    if (rare := fit.posterior.rare) is None:
        return []
    rows, plain_posterior = Evaluator.of(fit).sample(_ROWS)[0], replace(fit.posterior, rare=None)
    added = fit.posterior.scale * (rows.at() - replace(rows, posterior=plain_posterior).at())
    low, high = map(figure, draw_quantiles(added @ rows.shares, [0.025, 0.975]))
    names = [plain(n) for n, group in fit.encoder.groups.items() if set(group) & set(rare.reads)]
    text = (
        f"are a rare part of y, which adds {figure(added.mean(axis=0) @ rows.shares)} (95% "
        f"interval {low} to {high}) to its mean"
        + f", and whose chance depends on {' and '.join(names)}"
        * bool(names)
    )
    if not fit.far.any():
        return [f"Values beyond the fitted noise {text}. It was sized to match y's total."]
    return [
        f"Far values, as in {wording.count(int(fit.far.sum()), 'row')}, {text}. The figures for "
        "skill, importance and noise, and the report's curves, are for the other rows."
    ]


def on_stack(fit: Fit) -> list[str]:
    if len(fit.specification.stack) == 1 or fit.draws.held_out is None:
        return []
    share = float(np.isin(fit.draws.members, fit.specification.processes).mean())
    parts = f"{percent(1 - share)} networks and {percent(share)} Gaussian process"
    if share in (0, 1):
        parts = "all Gaussian process" if share else "all networks"
    chosen = "The process's settings and the shares were" if share else "That was"
    return [f"The fit is {parts}. {chosen} chosen from the data."]


def on_groups(fit: Fit, columns: list[str]) -> list[str]:
    """How far apart the levels lie, for the first few of `columns` that have many levels."""
    levels = {tuple(inputs) for inputs in fit.encoder.levels if len(inputs) >= _FEWEST_LEVELS}
    names = [name for name in columns if tuple(fit.encoder.groups[name]) in levels]
    if fit.outcome.responses:
        return []
    return [_on_levels(fit, name) for name in names[:_MOST_GROUPINGS]]


class _Shape(NamedTuple):
    traits: list[str]
    sds: np.ndarray  # the 5th, 50th and 95th percentile over the rows, in y's units

    @property
    def varies(self) -> bool:
        return bool(self.sds[2] > _VARYING * self.sds[0])


def _on_shape(fit: Fit, inputs: np.ndarray, ordinary: str) -> str:
    """A model with normal noise assumes that shape, so the one that finds the most is quoted."""
    draws = fit.draws
    names = np.repeat(draws.members or [""] * draws.chains, len(draws) // draws.chains)
    counts = Counter(names.tolist()).most_common()
    trusted = [name for name, count in counts if count >= min(_TRUSTED * len(names), counts[0][1])]
    shapes = [_shape(fit, names == name, inputs) for name in trusted]
    shape = max(shapes, key=lambda each: len(each.traits) + each.varies)
    low, middle, high = map(figure, shape.sds)
    text = f"The fitted noise is {' and '.join(shape.traits) or 'close to normal'}, and its sd"
    size = f"varies from row to row, mostly from {low} to {high}"
    size = size if shape.varies else f"is about {middle} throughout"
    return f"{text}{ordinary} {size}{_on_ties(fit.data.y, shape.sds[1])}."


def _shape(fit: Fit, chosen: np.ndarray, inputs: np.ndarray) -> _Shape:
    """It is read from simulated noise, so that one method describes any likelihood."""
    posterior = fit.posterior.select(chosen & spaced_draws(len(chosen), _DRAWS))
    distribution = posterior.distribution(StandardRows.at(inputs))
    simulated = distribution.simulate(np.random.default_rng(0))
    noise = (simulated - distribution.means) / distribution.noise_sd
    ends = np.quantile(noise, [0.005, 0.025, 0.25, 0.5, 0.75, 0.975, 0.995])
    skew = (ends[5] - ends[3]) / (ends[3] - ends[1])
    tails = (ends[6] - ends[0]) / (ends[4] - ends[2]) * ndtri(0.75) / ndtri(0.995)
    traits = ["skewed to the right"] * int(skew > _SKEWED)
    traits += ["skewed to the left"] * int(skew < 1 / _SKEWED)
    traits += ["heavy-tailed"] * int(tails > _HEAVY)
    sds = np.quantile(np.median(distribution.noise_sd, axis=0), [0.05, 0.5, 0.95])
    return _Shape(traits, fit.posterior.scale * sds)


def _on_ties(y: np.ndarray, sd: float) -> str:
    values, counts = np.unique(y, return_counts=True)
    most, second = np.append(0, np.sort(counts))[[-1, -2]]
    if len(values) == 2:
        return "; y has only two values, which a classifier would fit better"
    if most >= max(5, _POINT_MASS * len(y), 2 * second):
        text = f"; y is exactly {values[counts.argmax()]:g} in {percent(most / len(y))} of the rows"
        if values[0] == 0 and counts[0] == most:
            text += ', which family="hurdle" is made for, or "negbin" for counts'
        return text
    step = np.diff(values).min()
    if 2 * len(values) < len(y) and step > sd / 4:
        return f"; y is rounded to steps of {step:.3g}"
    return ""


def _on_levels(fit: Fit, name: str) -> str:
    """Each draw's sd of f across the levels, with the other columns as in a few rows."""
    group = fit.encoder.groups[name]
    rows, _ = Evaluator.of(fit, _LEVEL_DRAWS).sample(max(1, _LEVEL_VALUES // len(group)))
    levels = 2 * np.eye(len(group)) - 1
    values = np.array([fit.outcome.link(rows.at(group, each)) @ rows.shares for each in levels])
    size = fit.outcome.link.spread(np.median(values.std(axis=0, ddof=1)), fit.posterior.scale)
    return f"The {len(group):,} levels of {plain(name)} differ with an sd of {size}."
