"""The mean response that every question is about: which class, over which rows, and its tables."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from besovnet.errors import InputError
from besovnet.fit import Fit
from besovnet.likelihoods.base import Likelihood
from besovnet.model.observations import Observations
from besovnet.outcomes.terms import terms_of
from besovnet.posterior.predictive import Posterior, draw_quantiles
from besovnet.posterior.subsets import some_rows
from besovnet.posterior.usage import spaced_draws
from besovnet.tables.wording import find_name, listing, quote

_BLOCK_VALUES = 2**21  # draws times rows held at a time


def focused(fit: Fit, label: Any) -> Fit:
    """The same fit, with the probability of the class `label` as its mean response."""
    if fit.classes is None:
        raise InputError(f"The label {quote(label)} names a class, but this model has no classes.")
    labels = fit.classes.tolist()
    names = [str(each) for each in labels]
    name = str(labels[labels.index(label)]) if label in labels else str(label)
    if (found := find_name(name, names, "class")) is None:
        raise InputError(f"The model has no class {quote(label)}. It has {listing(labels)}.")
    return replace(fit, posterior=replace(fit.posterior, focus=names.index(found)))


def for_each_class(fit: Fit, label: Any, answer: Callable[[Fit], pd.DataFrame]) -> pd.DataFrame:
    """The answer for the class `label`. With no label and many classes, all of theirs, stacked."""
    if label is not None:
        return answer(focused(fit, label))
    if fit.classes is None or len(fit.classes) == 2:
        return answer(fit)
    return pd.concat({each: answer(focused(fit, each)) for each in fit.classes}, names=["class"])


def response_name(fit: Fit) -> str:
    """What the mean response is, for a title or an axis."""
    name = fit.target_name or "y"
    if fit.classes is not None:
        return f"P({name} = {fit.classes[fit.posterior.focus]})"
    return name if fit.observations.exposure is None else f"{name} per unit of exposure"


def row_counts(likelihood: Likelihood, rows: Observations) -> np.ndarray:
    """How much each row counts in an average. A weight that only sets its noise does not."""
    return rows.weights if likelihood.weight_counts_rows else np.ones(len(rows))


def evenly(counts: np.ndarray, size: int) -> np.ndarray:
    """`size` positions at even steps through the running total of `counts`."""
    total = np.cumsum(counts)
    return np.searchsorted(total, (np.arange(size) + 0.5) / size * total[-1])


def representatives(counts: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """At most `most` row numbers to average over, and their shares of the average."""
    if np.ptp(counts) == 0 or len(counts) <= most:
        rows = some_rows(len(counts), most)
        return rows, counts[rows] / counts[rows].sum()
    rows, repeats = np.unique(shuffled_rows(counts, most), return_counts=True)
    return rows, repeats / most


def shuffled_rows(counts: np.ndarray, size: int) -> np.ndarray:
    """`size` row numbers in a fixed random order, with each row as often as its share asks."""
    rng = np.random.default_rng(0)
    order = rng.permutation(len(counts))
    return rng.permutation(order[evenly(counts[order], size)])


def thinned(posterior: Posterior, most: int) -> Posterior:
    return posterior.select(spaced_draws(len(posterior.draws), most))


def blocks(rows: int, values_a_row: int) -> Iterator[slice]:
    """Slices of the rows, each small enough to hold all of its values in memory."""
    size = max(1, _BLOCK_VALUES // values_a_row)
    return (slice(start, start + size) for start in range(0, rows, size))


def replaced(inputs: np.ndarray, group: list[int], setting: np.ndarray) -> np.ndarray:
    """A copy of the rows, with one column's inputs set to other values."""
    changed = inputs.copy()
    changed[:, group] = setting
    return changed


def shifted(likelihood: Likelihood, means: np.ndarray, shift: np.ndarray) -> np.ndarray:
    """Means moved on the scale of their link, so that a probability or a rate stays one."""
    terms = terms_of(likelihood)
    return terms.unlink(terms.link(means) + shift)


def sensitivity(likelihood: Likelihood, means: np.ndarray) -> np.ndarray:
    """The derivative of `shifted` with respect to the shift."""
    if likelihood.is_additive:
        return np.ones_like(means)
    return means * (1 - means) if likelihood.outcome == "class" else means


def interval_table(draws: np.ndarray, level: float) -> pd.DataFrame:
    """The mean and a central interval of each column of (draws, quantities)."""
    lower, upper = draw_quantiles(draws, [(1 - level) / 2, (1 + level) / 2])
    return pd.DataFrame({"mean": draws.mean(axis=0), "lower": lower, "upper": upper})


def free_name(name: str, taken: Any) -> str:
    """A column's own name as a heading, unless the table uses that heading for something else."""
    return f"{name} (column)" if name in taken else name
