"""Whether the chains agree, and whether it matters that they do not."""

import math
from typing import NamedTuple

import numpy as np

from besovnet.diagnostics.held_out import HeldOutRows
from besovnet.diagnostics.verdicts import LONGER, Verdict
from besovnet.posterior.mixing import effective_sample_size, rhat

_AGREEING_RHAT = 1.05
# The cost is the share that Monte Carlo error adds to the error of a prediction.
_TOLERABLE_COST, _NOTICEABLE_COST = 0.05, 0.01
_NEGLIGIBLE = 0.01  # as a share of the sd of y
_ENOUGH_DRAWS = 40


class Mixing(NamedTuple):
    """`gap`, `noise` and `error` are in sds of y."""

    chains: int
    draws: int  # in each chain
    rhat: dict[str, float]
    ess: dict[str, float]
    row_rhat: np.ndarray
    row_ess: np.ndarray
    traces: dict[str, np.ndarray]
    gap: float  # the sd of the chains' predictions about their mean
    noise: float  # the noise's sd
    error: float  # the held-out RMSE, or the noise's sd if that is more
    drift: float  # the share by which the training error fell along the chains, or 0
    lagging: tuple[int, float] | None  # a chain that fits worse, and its error over the best's


def mixing(held: HeldOutRows, rmse: float) -> Mixing:
    """`rmse` is the held-out error, in the likelihood's units."""
    fit, kept, data, weights = held.fit, held.in_sample, held.data, held.weights
    chains, scale = fit.draws.chains, fit.posterior.scale

    def by_chain(values: np.ndarray) -> np.ndarray:
        return values.reshape(chains, -1, *values.shape[1:])

    function = by_chain(fit.outcome.scoring.tracked(kept.means, kept.log_likelihood))
    cases = fit.outcome.weights.cases(data)
    traces = {
        "noise_sd": by_chain(scale * np.sqrt(np.mean(kept.noise_sd**2, axis=1))),
        "log_likelihood": by_chain((kept.log_likelihood - math.log(scale)) @ cases),
    }
    row_rhat, row_ess = rhat(function), effective_sample_size(function)
    rhats = {"f": float(np.median(row_rhat))} | {k: float(rhat(v)) for k, v in traces.items()}
    sizes = {"f": float(np.median(row_ess))}
    sizes |= {name: float(effective_sample_size(trace)) for name, trace in traces.items()}

    # A lone chain is compared with itself, half against half.
    draws = function.shape[1]
    parts = function if chains > 1 else np.array_split(function[0], min(2, draws))
    means = np.array([part.mean(axis=0) for part in parts])
    gap = math.sqrt(weights @ means.var(axis=0, ddof=min(1, len(means) - 1)))
    noise = math.sqrt(np.median(kept.noise_sd**2 @ weights))
    errors = by_chain(np.sqrt(fit.outcome.scoring.loss(held.targets, kept.means) @ weights))
    y = fit.outcome.scoring.overall(held.targets)
    y_sd = math.sqrt(weights @ (y - weights @ y) ** 2) or 1.0
    relative = gap / y_sd, max(noise / y_sd, np.finfo(float).tiny), max(rmse, noise) / y_sd
    lagging = _lagging(errors, traces["log_likelihood"], fit.draws.members or ("",) * chains)
    figures = rhats, sizes, row_rhat, row_ess, traces
    return Mixing(chains, draws, *figures, *relative, _drift(errors), lagging)


def on_chains(found: Mixing) -> list[Verdict]:
    """One verdict, and another if the warm-up was too short."""
    agreement = _on_agreement(found)
    if found.drift < 0.02 or found.noise <= _NEGLIGIBLE:
        return [agreement]
    text = (
        f"The warm-up was too short: the training error fell by a further {found.drift:.0%} "
        f"while draws were being kept. {LONGER}."
    )
    return [agreement, Verdict("chains", "warning" if found.drift > 0.1 else "note", text)]


def _on_agreement(found: Mixing) -> Verdict:
    """R-hat says whether chains can be told apart, and the gap says whether that matters.

    The pooled prediction is off by gap / √chains: its Monte Carlo error.
    """
    chains, total, rhats = found.chains, found.chains * found.draws, found.rhat
    if math.isnan(rhats["f"]) or total < _ENOUGH_DRAWS:
        text = f"There {'is 1 draw' if total == 1 else f'are {total} draws'}"
        text += f", too few for intervals or for a check of the chains. {LONGER}."
        return Verdict("chains", "warning", text)
    who = f"The {chains} chains" if chains > 1 else "The two halves of the only chain"
    figures, seed_sd = f"R-hat of f {rhats['f']:.2f}", found.gap / math.sqrt(chains)
    cost = math.hypot(1, seed_sd / found.error) - 1 if found.gap > _NEGLIGIBLE else 0.0
    moves = f"another seed would move a prediction by {seed_sd / found.error:.0%} of its error"
    if found.lagging is not None and cost > _NOTICEABLE_COST:
        chain, ratio = found.lagging
        text = f"{who} disagree ({figures}): chain {chain + 1} fits worse than the best"
        text += f", with {ratio:.1f} times its training error. One is stuck, or the other overfits."
        return Verdict("chains", "warning", f"{text} {LONGER}.")
    if max(rhats.values()) <= _AGREEING_RHAT:
        text = f"{who} agree ({figures}, {found.ess['f']:,.0f} effective draws)."
    elif cost > _TOLERABLE_COST:
        remedy = "Fit again with more chains (chains=, --chains) or more draws (draws=, --draws)."
        return Verdict(
            "chains", "warning", f"{who} found different fits ({figures}): {moves}. {remedy}"
        )
    elif found.gap <= _NEGLIGIBLE:
        text = f"{who} agree to within {_NEGLIGIBLE:.0%} of the target's sd."
    else:
        text = f"{who} agree well enough: {moves}."
    if chains > 1:
        return Verdict("chains", "good", text)
    return Verdict("chains", "note", f"{text} Only more chains can show other good fits.")


def _lagging(
    errors: np.ndarray, log_likelihood: np.ndarray, members: tuple[str, ...]
) -> tuple[int, float] | None:
    """The models of a stack differ by design, so a chain is compared only with its own model's."""
    found = []
    for name in dict.fromkeys(members):
        own = np.flatnonzero(np.array(members) == name)
        means = errors[own].mean(axis=1)
        ratio = means.max() / max(means.min(), np.finfo(float).tiny)
        # Chains that agree still differ in their error, by more where rows are few.
        if ratio > 1.25 and rhat(log_likelihood[own]) > 1.2:
            found.append((int(own[means.argmax()]), float(ratio)))
    return max(found, key=lambda pair: pair[1], default=None)


def _drift(errors: np.ndarray) -> float:
    """The relative fall in error from the first quarter to the last, if clear in every chain."""
    quarter = errors.shape[1] // 4
    if quarter < 5:
        return 0.0
    first, last = errors[:, :quarter], errors[:, -quarter:]
    falls = first.mean(axis=1) - last.mean(axis=1)
    steady = (falls > np.maximum(first.std(axis=1), last.std(axis=1))).all()
    return float(falls.mean() / first.mean()) if steady else 0.0
