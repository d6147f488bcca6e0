"""Sentences on what a fit found beside its mean: its noise, events, stack and directions."""

from collections import Counter
from dataclasses import replace

import numpy as np
from scipy.special import ndtri
from scipy.stats import iqr

from besovnet.fit import Fit
from besovnet.likelihoods.gaussian import GaussianSettings
from besovnet.model.network import NetworkStack
from besovnet.model.observations import StandardRows
from besovnet.model.quantiles import draw_quantiles
from besovnet.outcomes.survival.outcome import Survival
from besovnet.posterior.subsets import some_rows, spaced_draws
from besovnet.questions.evaluator import Evaluator
from besovnet.tables.wording import count
from besovnet.wording import figure, percent, plain

_ROWS, _DRAWS = 500, 200
_SKEWED = 1.3  # one tail's reach from the median over the other's
_HEAVY = 1.25  # the central 99% over the central half, as a multiple of the normal distribution's
_VARYING = 1.5  # the sd's 95th percentile among the rows over its 5th
_MANY_ZEROS = 0.1  # as a share of the rows
_TRUSTED = 0.25  # A member's noise or directions are described if it has this share of the stack.
_FEWEST_LEVELS, _MOST_COLUMNS = 8, 2
_LEVEL_VALUES, _LEVEL_DRAWS = 2000, 40
_GRADIENT_DRAWS, _MOST_NAMED = 24, 8  # for a direction, and of its columns
_SLIGHT = 0.05  # An axis with less of the gradients' sum of squares is dropped.
_BULK = 0.9  # The named columns hold this share of a direction's squared weights.


def on_noise(fit: Fit) -> list[str]:
    draws, likelihood = fit.draws, fit.likelihood
    if fit.is_deterministic:
        return ["The target is taken to have no noise, so intervals are for the fit's own error."]
    if text := likelihood.describe(draws.parameters):
        return [text]
    if not fit.outcome.residuals.is_continuous:
        return []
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


def on_events(fit: Fit) -> list[str]:
    if not isinstance(fit.outcome, Survival):
        return []
    data, timeline = fit.data, fit.outcome.timeline
    events, censored = data.weights @ data.events, data.weights @ (1 - data.events)
    text = (
        f"There are {events:,.0f} events and {censored:,.0f} censored times, and the longest "
        f"follow-up is {figure(timeline.follow_up)}. The restricted mean is the mean time without "
        f"the event, up to {timeline.horizon:.6g}."
    )
    if data.entry is not None and data.entry.min() > 0:
        text += f" Survival counts from {data.entry.min():.6g}, when the first row entered."
    return [text]


def on_rare_component(fit: Fit) -> list[str]:
    if (rare := fit.posterior.rare) is None:
        return []
    rows, plain_posterior = Evaluator.of(fit).sample(_ROWS)[0], replace(fit.posterior, rare=None)
    added = fit.posterior.scale * (rows.at() - replace(rows, posterior=plain_posterior).at())
    low, high = map(figure, draw_quantiles(added @ rows.shares, [0.025, 0.975]))
    names = [plain(n) for n, group in fit.encoder.groups.items() if set(group) & set(rare.reads)]
    text = f"are a rare part of y, which adds {figure(added.mean(axis=0) @ rows.shares)} "
    text += f"(95% interval {low} to {high}) to its mean"
    if names:
        text += f", and whose chance depends on {' and '.join(names)}"
    if not fit.far.any():
        return [f"Values beyond the fitted noise {text}. It was sized to match y's total."]
    return [
        f"Far values, as in {count(fit.far.sum(), 'row')}, {text}. The figures for "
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


def on_levels(fit: Fit, columns: list[str]) -> list[str]:
    """How far apart the levels lie, for the first few of `columns` that have many levels."""
    if fit.outcome.responses or not fit.outcome.scoring.has_group_levels:
        return []
    many = {tuple(inputs) for inputs in fit.encoder.levels if len(inputs) >= _FEWEST_LEVELS}
    link, groups, lines = fit.outcome.link, fit.encoder.groups, []
    for name in [name for name in columns if tuple(groups[name]) in many][:_MOST_COLUMNS]:
        # Each draw's sd of f is taken across the levels, with the other columns as in a few rows.
        levels = 2 * np.eye(len(groups[name])) - 1
        rows, _ = Evaluator.of(fit, _LEVEL_DRAWS).sample(max(1, _LEVEL_VALUES // len(levels)))
        values = [link(rows.at(groups[name], each)) @ rows.shares for each in levels]
        sd, ratio = np.median(np.std(values, axis=0, ddof=1)), link.ratio_name
        size = f"{sd:.2g}, as a log {ratio}" if ratio else figure(fit.posterior.scale * sd)
        lines.append(f"The {len(levels):,} levels of {plain(name)} differ with an sd of {size}.")
    return lines


def _on_shape(fit: Fit, inputs: np.ndarray, ordinary: str) -> str:
    """A member with normal noise assumes that shape, so the one that finds the most is quoted."""
    draws = fit.draws
    names = np.repeat(draws.members or [""] * draws.chains, len(draws) // draws.chains)
    sizes = Counter(names.tolist()).most_common()
    trusted = [name for name, size in sizes if size >= min(_TRUSTED * len(names), sizes[0][1])]
    shapes = [_shape(fit, names == name, inputs) for name in trusted]
    traits, spread = max(shapes, key=lambda shape: len(shape[0]) + ("varies" in shape[1]))
    shape = " and ".join(traits) or "close to normal"
    return f"The fitted noise is {shape}, and its sd{ordinary} {spread}{_on_ties(fit.data.y)}."


def _shape(fit: Fit, chosen: np.ndarray, inputs: np.ndarray) -> tuple[list[str], str]:
    """How the noise of the `chosen` draws departs from the normal, and a phrase on its sd.

    They are read from simulated noise, so that one method describes any likelihood.
    """
    posterior = fit.posterior.select(chosen & spaced_draws(len(chosen), _DRAWS))
    distribution = posterior.distribution(StandardRows.at(inputs))
    simulated = distribution.simulate(np.random.default_rng(0))
    noise = (simulated - distribution.means) / distribution.noise_sd
    low, median, high = np.quantile(noise, [0.025, 0.5, 0.975])
    skew, traits = (high - median) / (median - low), []
    if skew > _SKEWED or skew < 1 / _SKEWED:
        traits.append(f"skewed to the {'right' if skew > 1 else 'left'}")
    if iqr(noise, rng=(0.5, 99.5)) / iqr(noise) > _HEAVY * ndtri(0.995) / ndtri(0.75):
        traits.append("heavy-tailed")
    sds = posterior.scale * np.quantile(np.median(distribution.noise_sd, axis=0), [0.05, 0.5, 0.95])
    if sds[2] > _VARYING * sds[0]:
        return traits, f"varies from row to row, mostly from {figure(sds[0])} to {figure(sds[2])}"
    return traits, f"is about {figure(sds[1])} throughout"


def _on_ties(y: np.ndarray) -> str:
    """A clause on repeated values of y that call for another family, if there are any."""
    values, counts = np.unique(y, return_counts=True)
    if len(values) == 2:
        return "; y has only two values, which a classifier would fit better"
    if values[0] != 0 or counts[0] < max(5, _MANY_ZEROS * len(y), 2 * counts[1:].max(initial=0)):
        return ""
    share = percent(counts[0] / len(y))
    return f'; y is 0 in {share} of the rows, which suits family="hurdle", or "negbin" for counts'


def on_directions(fit: Fit) -> list[str]:
    sentences: list[str] = []
    names = {i: name for name, own in fit.encoder.groups.items() for i in own}
    for weights in directions(fit):
        order = np.argsort(-np.abs(weights))
        bulk = 1 + int(np.searchsorted(np.cumsum(weights[order] ** 2), _BULK))
        if bulk > 1:
            shown = order[: min(bulk, _MOST_NAMED)]
            named = [f"{plain(names[i])} ({weights[i]:+.2f})" for i in shown]
            more = f", and {bulk - _MOST_NAMED} more" if bulk > _MOST_NAMED else ""
            opening = "Another is" if sentences else "The fit found a direction that matters:"
            sentences.append(f"{opening} the sum of the standardised {', '.join(named)}{more}.")
    return sentences


def directions(fit: Fit) -> np.ndarray:
    """Unit vectors of weights on the standardised inputs, one to a row, the steepest first.

    A network can mix the directions that it reads, so they are not taken from its loadings. They
    are the leading axes of the gradients of f, turned to involve few columns each (varimax).
    """
    draws, X = fit.draws, fit.data.inputs[some_rows(len(fit.data), _ROWS)]
    learns = np.array([name == "directions" for name in draws.members])
    if learns.sum() < _TRUSTED * draws.chains:
        return np.zeros((0, X.shape[1]))
    own = draws.select(learns.repeat(len(draws) // draws.chains))
    own, spreads = own.select(spaced_draws(len(own), _GRADIENT_DRAWS)), X.std(axis=0)
    spreads[[i for inputs in fit.encoder.levels for i in inputs]] = 0
    gradients = np.vstack([_mean_gradient(each, X) for each in own.outputs]) * spreads
    _, lengths, axes = np.linalg.svd(gradients, full_matrices=False)
    axes = _varimax(axes[lengths**2 > _SLIGHT * np.sum(lengths**2)])
    axes = axes[np.argsort(-np.linalg.norm(gradients @ axes.T, axis=0))]
    return axes * np.sign(np.take_along_axis(axes, np.abs(axes).argmax(axis=1)[:, None], 1))


def _mean_gradient(stack: NetworkStack, X: np.ndarray) -> np.ndarray:
    """The mean over the draws of the gradient at each row, (rows, inputs), by backpropagation."""
    total = np.zeros(X.shape)
    for draw in range(len(stack)):
        *hidden, last = stack[draw].layers
        values, active, back = X.T, [], last.weights.T @ np.ones((1, len(X)))
        for weights, biases in hidden:
            values = np.maximum(weights @ values + biases[:, None], 0)
            active.append(values > 0)
        for layer in reversed(hidden):
            back = layer.weights.T @ (back * active.pop())
        total += back.T
    return total / len(stack)


def _varimax(axes: np.ndarray) -> np.ndarray:
    turned = axes
    for _ in range(50 if len(axes) > 1 else 0):
        left, _, right = np.linalg.svd((turned**3 - turned / axes.shape[1]) @ axes.T)
        turned = left @ right @ axes
    return turned
