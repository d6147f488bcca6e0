"""From figures to plain words: every threshold and every remedy of the diagnosis."""

from __future__ import annotations

import math
from typing import Literal, NamedTuple

import numpy as np
from scipy import stats

from besovnet.analysis.residuals import HeavyTails, UnevenSpread
from besovnet.analysis.wording import figure, percent
from besovnet.posterior.draws import Draws

_AGREEING_RHAT = 1.05
_TOLERABLE_COST = 0.05  # what the luck of the chains may add to the error of a prediction
_NEGLIGIBLE_IN_Y = 0.01
_ENOUGH_DRAWS = 40

_LONGER = "Fit again with more draws (draws=, --draws), which also lengthens the warm-up"
_CROSS_VALIDATE = "Cross-validate with besovnet evaluate"
_VARYING = 'noise="varying" (--noise varying)'
_STUDENT = 'noise="student" (--noise student)'


class Verdict(NamedTuple):
    """A "warning" calls for a change, a "note" is worth knowing, and "good" needs nothing."""

    topic: Literal["sampler", "skill", "intervals", "noise", "chains", "leave-one-out"]
    level: Literal["good", "note", "warning"]
    text: str

    def __str__(self) -> str:
        return f"Warning: {self.text}" if self.level == "warning" else self.text


class Mixing(NamedTuple):
    chains: int
    draws: int  # in each chain
    rhat: float  # of f, the median over the rows
    scalar_rhat: float  # the larger of the noise's and the log-likelihood's
    ess: float
    gap: float  # between the chains' predictions, in sds of the noise
    noise: float  # its sd, in sds of y
    drift: float  # the share by which the training error fell along the chains, or 0
    lagging: tuple[int, float] | None  # a chain that fits worse, and its error over the best's


class Skill(NamedTuple):
    rmse: float
    constant_rmse: float
    linear_rmse: float
    beats_constant: bool
    beats_linear: bool
    loses_to_linear: bool
    outliers_aside: bool

    @property
    def explained(self) -> float:
        return 1 - (self.rmse / self.constant_rmse) ** 2 if self.beats_constant else 0.0


CONSTANT_TARGET = Verdict(
    "skill",
    "warning",
    "The target has the same value in every row, so the fit is no better than a constant. "
    "Check that it is the column you meant.",
)


def on_sampler(draws: Draws) -> list[Verdict]:
    found = [Verdict("sampler", "warning", trouble) for trouble in draws.troubles]
    if not draws.exact:
        name = f" ({draws.method})" if draws.method else ""
        text = f"The sampler{name} is approximate: its draws may differ from the posterior's."
        found.append(Verdict("sampler", "note", text))
    return found


def on_skill(skill: Skill) -> Verdict:
    errors = (
        f"{'Outliers aside, its' if skill.outliers_aside else 'Its'} leave-one-out error (RMSE) "
        f"is {figure(skill.rmse)}, against {figure(skill.constant_rmse)} for a constant and "
        f"{figure(skill.linear_rmse)} for a linear fit."
    )
    if not skill.beats_constant:
        remedy = (
            "Check the target, or add rows or other columns."
            if not (skill.loses_to_linear and skill.linear_rmse < 0.95 * skill.constant_rmse)
            else f"{_LONGER}, or use the linear fit."
        )
        text = f"The fit is no better than a constant, as far as these rows can tell. {errors}"
        return Verdict("skill", "warning", f"{text} {remedy}")
    text = f"The fit explains {percent(min(skill.explained, 0.999))} of the variance. {errors}"
    if skill.loses_to_linear and skill.rmse > 1.1 * skill.linear_rmse:
        return Verdict("skill", "warning", f"{text} The linear fit is better: prefer it here.")
    if not skill.beats_linear:
        return Verdict("skill", "note", f"{text} The linear fit does about as well.")
    return Verdict("skill", "good", text)


def on_calibration(coverage: dict[float, float], rows: int, noise_given: bool) -> Verdict:
    def misses(level: float, margin: float) -> int:
        """-1 or 1 where coverage is clearly below or above the level, and by over `margin`."""
        inside, law = round(coverage[level] * rows), stats.binom(rows, level)
        rare = min(law.cdf(inside), law.sf(inside - 1)) < 0.002
        error = coverage[level] - level
        return int(np.sign(error)) if rare and abs(error) > margin else 0

    held = f"The 95% intervals hold {percent(coverage[0.95])} of left-out rows"
    both = f"{held}, and the 50% intervals {percent(coverage[0.5])}"
    given = "Leave the noise's sd to be learned, or give a {} one."
    if misses(0.95, 0.03) < 0:
        remedy = given.format("larger") if noise_given else f"{_LONGER}, or try {_STUDENT}."
        return Verdict("intervals", "warning", f"{held}: they are too narrow. {remedy}")
    if misses(0.5, 0.1) > 0:
        text = f"{both}: for most rows they are wider than they need be."
        if noise_given:
            return Verdict("intervals", "warning", f"{text} {given.format('smaller')}")
        return Verdict("intervals", "note", text)
    if misses(0.5, 0.1) < 0:
        return Verdict("intervals", "note", f"{both}: the inner intervals are too narrow.")
    if rows < 20:
        return Verdict("intervals", "note", f"{held}, but {rows} rows are too few to check them.")
    return Verdict("intervals", "good", f"{held}.")


def on_noise(
    spread: UnevenSpread | None, along: str, tails: HeavyTails | None, draws: Draws
) -> list[Verdict]:
    """One verdict at most. A fit has one noise model, so the one that gains more is named."""
    findings = []
    if spread is not None:
        text = f"The residuals' spread changes {spread.ratio:.1f}-fold with {along}"
        findings.append((spread.gain, text, _VARYING))
    if tails is not None:
        text = "The residuals have outliers, more than normal noise would give"
        findings.append((tails.gain, text, _STUDENT))
    if not findings:
        return []
    _, text, remedy = max(findings)
    if draws.noise_networks is not None or draws.noise_df is not None:
        text += f". {_CROSS_VALIDATE} to compare this fit with {remedy}."
        return [Verdict("noise", "note", text)]
    if remedy == _VARYING:
        text += ", so the intervals are too wide in places and too narrow in others"
    return [Verdict("noise", "warning", f"{text}. Fit again with {remedy}.")]


def on_chains(mixing: Mixing) -> Verdict:
    """R-hat says whether chains differ, and the gap says whether that matters.

    The pooled prediction is off by gap / √chains noise sds, through the luck of the chains.
    """
    chains, total = mixing.chains, mixing.chains * mixing.draws
    if math.isnan(mixing.rhat) or total < _ENOUGH_DRAWS:
        text = f"There {'is 1 draw' if total == 1 else f'are {total} draws'}"
        text += f", too few for intervals or for a check of the chains. {_LONGER}."
        return Verdict("chains", "warning", text)
    who = f"The {chains} chains" if chains > 1 else "The two halves of the only chain"
    rhat = f"R-hat of f {mixing.rhat:.2f}"
    if mixing.scalar_rhat > max(mixing.rhat, _AGREEING_RHAT):
        rhat += f", of the noise or likelihood {mixing.scalar_rhat:.2f}"
    gap = f"{mixing.gap:.2g} times the noise's sd"
    matters = mixing.gap * mixing.noise > _NEGLIGIBLE_IN_Y
    if mixing.lagging is not None and matters:
        chain, ratio = mixing.lagging
        text = f"{who} disagree ({rhat}): chain {chain + 1} fits worse than the best"
        text += f", with {ratio:.1f} times its training error. One is stuck, or the other overfits."
        return Verdict("chains", "warning", f"{text} {_LONGER}.")
    if max(mixing.rhat, mixing.scalar_rhat) <= _AGREEING_RHAT:
        text = f"{who} agree ({rhat}, {mixing.ess:,.0f} effective draws)."
        if chains > 1:
            return Verdict("chains", "good", text)
        return Verdict("chains", "note", f"{text} Only more chains can show other good fits.")
    cost = math.sqrt(1 + mixing.gap**2 / chains) - 1
    if cost <= _TOLERABLE_COST:
        text = f"{who} found different fits ({rhat}), but their predictions differ by "
        text += f"only {gap}. The intervals allow for that."
        return Verdict("chains", "note", text)
    text = f"{who} disagree ({rhat}): their predictions differ by {gap}"
    if not matters:
        text += f", which is under {_NEGLIGIBLE_IN_Y:.0%} of the target's."
        return Verdict("chains", "note", text)
    remedy = "Fit again with more chains (chains=, --chains) or more draws (draws=, --draws)."
    return Verdict("chains", "warning", f"{text}, so another seed would change them. {remedy}")


def on_drift(mixing: Mixing) -> list[Verdict]:
    if mixing.drift < 0.02 or mixing.noise <= _NEGLIGIBLE_IN_Y:
        return []
    text = (
        f"The warm-up was too short: the training error fell by a further {mixing.drift:.0%} "
        f"while draws were being kept. {_LONGER}."
    )
    return [Verdict("chains", "warning" if mixing.drift > 0.1 else "note", text)]


def on_leave_one_out(high_share: float, pareto_k: np.ndarray, rhat: float) -> list[Verdict]:
    """Importance sampling cannot undo a row that every draw has fitted, so it errs on one side."""
    if np.isinf(pareto_k).all():
        cause = "there are too few different draws to find Pareto k"
    elif high_share > 0.1:
        cause = f"Pareto k is high in {percent(high_share)} of the rows"
    elif rhat > 1.2:
        cause = "the chains move slowly"
    else:
        return []
    if high_share <= 1 / 3:
        text = f"The leave-one-out figures are somewhat optimistic: {cause}. {_CROSS_VALIDATE}."
        return [Verdict("leave-one-out", "note", text)]
    text = f"The leave-one-out figures may be far too good: {cause}. {_CROSS_VALIDATE}."
    return [Verdict("leave-one-out", "warning", text)]
