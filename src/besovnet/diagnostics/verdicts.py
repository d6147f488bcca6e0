"""From figures to plain words: the thresholds and remedies of the diagnosis."""

from __future__ import annotations

from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from besovnet.diagnostics.residuals import HeavyTails, UnevenSpread
from besovnet.diagnostics.skill import MODELS, ROWS, Skill
from besovnet.fit import Fit
from besovnet.outcomes.outliers import advice_on
from besovnet.posterior.draws import Draws
from besovnet.wording import figure, percent, plain

LONGER = "Fit again with more draws (draws=, --draws), which also lengthens the warm-up"
_CROSS_VALIDATE = "Cross-validate with besovnet evaluate"
RARE = 0.002  # A departure is believed where chance would give it less often than this.
_MOST_NAMED = 3
_PILED_UP = 0.1  # So many draws at the largest size N get a warning.
_TOO_FEW = 30  # With fewer cases, only a very good fit can prove itself.

Topic = Literal[
    "sampler",
    "skill",
    "intervals",
    "calibration",
    "noise",
    "chains",
    "leave-one-out",
    "data",
    "hazards",
]


class Verdict(NamedTuple):
    """A "warning" calls for a change, a "note" is worth knowing, and "good" needs nothing."""

    topic: Topic
    level: Literal["good", "note", "warning"]
    text: str

    def __str__(self) -> str:
        return f"Warning: {self.text}" if self.level == "warning" else self.text


CONSTANT_TARGET = Verdict(
    "skill",
    "warning",
    "The target has the same value in every row, so the fit is no better than a constant. "
    "Check that it is the column you meant.",
)


PSIS_WITH_COPIES = Verdict(
    "leave-one-out",
    "warning",
    "The figures below come from importance sampling (PSIS), and may be far too good: a row's "
    f"copies stay in the fit that predicts it. {_CROSS_VALIDATE}.",
)


def on_clusters(fit: Fit) -> list[Verdict]:
    rows, cases = len(fit.data), int(fit.data.cluster_ids.max()) + 1
    if fit.grouped:
        text = f"The {cases:,} groups were held out whole, so the figures are for new groups."
    elif fit.held_out is not None and cases < 0.95 * rows:
        text = (
            f"{rows - cases:,} rows are copies of others. They stay in the fit, but are held out "
            "with their originals, so the figures are for inputs that the table does not have. If "
            "they were copied by mistake, drop them: they make the fit follow noise."
        )
    else:
        return []
    return [Verdict("data", "note", text)]


def on_class_weight(settings: dict[str, Any]) -> list[Verdict]:
    text = (
        "These figures are for the actual probabilities: class_weight changes only predictions and "
        "their explanations."
    )
    return [] if settings.get("class_weight") is None else [Verdict("data", "note", text)]


def on_sampler(draws: Draws) -> list[Verdict]:
    found = [Verdict("sampler", "warning", trouble) for trouble in draws.troubles]
    if not draws.exact:
        name = f" ({draws.method})" if draws.method else ""
        text = f"The sampler{name} is approximate: its draws may differ from the posterior's."
        found.append(Verdict("sampler", "note", text))
    return found


def on_size(fit: Fit) -> list[Verdict]:
    drawn, prior = fit.draws.sizes, fit.specification.sizes
    share = 0.0 if drawn is None or prior is None else np.mean(drawn == len(prior.inclusions))
    text = (
        f"The network's size N is the largest that its prior allows in {percent(share)} of the "
        "draws, so the function may need a larger network. Fit again with the default architecture."
    )
    return [Verdict("sampler", "warning", text)] if share > _PILED_UP else []


def on_skill(
    skill: Skill, how: str, aside: bool = False, doubted: bool = False, is_exact: bool = False
) -> Verdict:
    """`how` says how the rows were left out, as in "held-out". `doubted` withholds any claim."""
    scoring, words = skill.outcome.scoring, skill.outcome.wording
    ours, linear, constant = map(skill.headline, MODELS)
    errors = (
        f"{'Outliers aside, its' if aside else 'Its'} {how} {scoring.loss.title}"
        f"{' between the runs' * is_exact} is {figure(ours)}, against {figure(constant)} for "
        f"{words.constant} and {figure(linear)} for {words.linear}."
    )
    rival, whole = words.linear.replace("a ", "The ", 1), scoring.loss.whole
    within = f"{percent(min(skill.explained_within, 0.999))} of {whole} within groups"
    if not skill.beats_constant():
        if skill.explained_within and not doubted:
            text = (
                f"The fit explains {within}, but the groups' own levels differ too much to show "
                f"that it predicts a new one better than {words.constant}. {errors}"
            )
            return Verdict("skill", "note", text)
        return _on_no_skill(skill, errors, rival)
    if doubted:
        return Verdict("skill", "note", f"The fit's skill is not known. {errors}")
    text = f"The fit explains {percent(min(skill.explained, 0.999))} of {whole}"
    text += f", and {within}" if skill.explained_within else ""
    text += f". {errors}{scoring.sentence(skill.scores())}"
    if ours > 1.1 * linear and skill.leads("linear", "model"):
        return Verdict("skill", "warning", f"{text} {rival} is better: prefer it here.")
    if ours < 0.97 * linear and skill.leads("model", "linear"):
        return Verdict("skill", "good", text)
    if 0.95 * linear < ours < 1.1 * linear:
        return Verdict("skill", "note", f"{text} {rival} does about as well.")
    return Verdict("skill", "note", f"{text} Chance could explain the gap to {rival.lower()}.")


def _on_no_skill(skill: Skill, errors: str, rival: str) -> Verdict:
    more = "rows" if skill.cases_name == ROWS else skill.cases_name
    if skill.cases < _TOO_FEW:
        text = (
            f"The fit's skill is unproven: {skill.cases:.0f} {skill.cases_name} are too few to "
            f"show that it is better than {skill.outcome.wording.constant}. {errors} "
            f"Add {more}, or check it on new ones."
        )
        return Verdict("skill", "warning", text)
    text = f"The fit is no better than {skill.outcome.wording.constant}"
    if skill.orders_rows:
        text += (
            f" by its mean error, although it tells high rows from low (rank correlation "
            f"{skill.rank_correlation:.2f}). {errors} A few large errors can swamp that figure: "
            "look at the rows that are furthest off."
        )
    elif skill.beats_constant("linear") and skill.leads("linear", "model"):
        text += f". {errors} {LONGER}, or use {rival.lower()}."
    else:
        text += f", as far as these {more} can tell. {errors} "
        text += f"Check the target, or add {more} or other columns."
    return Verdict("skill", "warning", text)


def on_psis(pareto_k: np.ndarray, high: np.ndarray, rests_on_them: bool, rhat: float) -> Verdict:
    """Importance sampling cannot undo a row that every draw has fitted, so it can flatter."""
    text, share = "The figures below come from importance sampling (PSIS)", float(high.mean())
    cause = f"Pareto k is high in {percent(share)} of the rows"
    if np.isinf(pareto_k).all():
        cause = "there are too few different draws to find Pareto k"
    elif share <= 1 / 3 and rests_on_them:
        cause = "most of the skill lies in rows whose Pareto k is high"
    elif share <= 0.1 and rhat > 1.2:
        cause = "the chains move slowly"
    elif share <= 0.1:
        return Verdict("leave-one-out", "note", f"{text}, which can flatter a fit.")
    if share > 1 / 3 or rests_on_them:
        text += f", and may be far too good: {cause}. {_CROSS_VALIDATE}."
        return Verdict("leave-one-out", "warning", text)
    text += f", and are somewhat optimistic: {cause}. {_CROSS_VALIDATE}."
    return Verdict("leave-one-out", "note", text)


def misses(coverage: float, level: float, rows: float, margin: float) -> int:
    """-1 or 1 where coverage is clearly below or above the level, and by over `margin`."""
    inside, distribution = round(coverage * round(rows)), stats.binom(round(rows), level)
    is_rare = min(distribution.cdf(inside), distribution.sf(inside - 1)) < RARE
    return int(np.sign(coverage - level)) if is_rare and abs(coverage - level) > margin else 0


def on_intervals(coverage: dict[float, float], rows: float, fit: Fit) -> Verdict:
    held = f"The 95% intervals hold {percent(coverage[0.95])} of left-out rows"
    both = f"{held}, and the 50% intervals {percent(coverage[0.5])}"
    given = "Leave the noise's sd to be learned, or give a {} one."
    is_given, inner = fit.likelihood.known_sd is not None, misses(coverage[0.5], 0.5, rows, 0.1)
    if misses(coverage[0.95], 0.95, rows, 0.03) < 0:
        remedy = f"Try {other}." if (other := _other_noise(fit)) else f"{LONGER}."
        remedy = given.format("larger") if is_given else remedy
        remedy = "Add runs." if fit.is_deterministic else remedy
        return Verdict("intervals", "warning", f"{held}: they are too narrow. {remedy}")
    if inner > 0:
        text = f"{both}: for most rows they are wider than they need be."
        if is_given:
            return Verdict("intervals", "warning", f"{text} {given.format('smaller')}")
        return Verdict("intervals", "note", text)
    if inner < 0:
        return Verdict("intervals", "note", f"{both}: the inner intervals are too narrow.")
    if rows < 19.5:
        counted = "groups" if fit.grouped else "rows"
        text = f"{held}, but {rows:.0f} {counted} are too few to check them."
        return Verdict("intervals", "note", text)
    return Verdict("intervals", "good", f"{held}.")


def on_calibration(bins: pd.DataFrame, rows: float, classes: int, counted: str = "rows") -> Verdict:
    """Hosmer and Lemeshow's test, on `calibration`'s bins of so many independent rows."""
    predicted, observed, share = (bins[n].to_numpy() for n in ("predicted", "observed", "share"))
    counts, gaps = share * rows, observed - predicted
    # Half a case more keeps one surprise among near certainties from deciding the test.
    statistic = np.sum((counts * gaps) ** 2 / (counts * predicted * (1 - predicted) + 0.5))
    error = float(share @ np.abs(gaps))
    off = f"on left-out rows they are off by {100 * error:.1f} points on average"
    if stats.chi2.sf(statistic, len(bins)) >= RARE:
        if rows < 49.5:
            text = f"{rows:.0f} {counted} are too few to check the probabilities."
            return Verdict("calibration", "note", text)
        return Verdict(
            "calibration", "good", f"The probabilities are calibrated: {off}, within chance."
        )
    if error <= 0.05:
        return Verdict("calibration", "good", f"The probabilities are nearly calibrated: {off}.")
    outward = np.sign(predicted - share @ predicted) if classes == 2 else 1.0
    if share @ (gaps * outward) > 0:
        return Verdict("calibration", "note", f"The probabilities are too cautious: {off}.")
    text = f"The probabilities are too sure: {off}. {LONGER}, and check for repeated rows."
    return Verdict("calibration", "warning", text)


def on_noise(
    spread: UnevenSpread | None, along: str, tails: HeavyTails | None, fit: Fit
) -> list[Verdict]:
    """One verdict at most, on patterns in the residuals that the likelihood cannot describe."""
    findings = []
    if tails is not None:
        findings.append("The residuals have outliers, more than the fitted noise would give.")
    if spread is not None:
        findings.append(
            f"The residuals' spread changes {spread.ratio:.1f}-fold with {along}, so the "
            "intervals are too wide in places and too narrow in others."
        )
    if findings and (other := _other_noise(fit)):
        return [Verdict("noise", "warning", f"{' '.join(findings)} Fit again with {other}.")]
    return [Verdict("noise", "note", " ".join(findings))] if findings else []


def on_total(excess: float, noise: float, fit: Fit) -> list[Verdict]:
    """`excess` is the share by which the predictions' sum passes y's, and `noise` its error."""
    if abs(excess) < max(0.05, 2 * noise):
        return []
    text = (
        f"The predictions add up to {1 + excess:.0%} of the total of {plain(fit.target)}, so do "
        "not use them for sums or averages. "
    )
    return [Verdict("noise", "warning", text + fit.likelihood.for_totals)]


def on_weights(power: float | None) -> list[Verdict]:
    if power is None:
        return []
    text = (
        "The weights do not act as precisions: the noise's variance should fall as 1 / weight, "
        f"but on left-out rows it goes as weight to the power {round(-power, 1) + 0.0}. If they "
        "are survey weights, the intervals of heavy rows are too narrow. Fit without them, and "
        "use them when you average the predictions."
    )
    return [Verdict("data", "warning", text)]


def on_stray_rows(fit: Fit, rows: np.ndarray, expected: np.ndarray) -> Verdict:
    """`rows` are positions in `fit.observations`, whose y is far from what was `expected`."""
    y = fit.observations.y[rows]
    named = [
        f"{y[i]:.10g} in training row {rows[i]}{' (counting from 0)' * (place == 0)}, "
        f"not about {figure(expected[i])}"
        for place, i in enumerate(np.argsort(-np.abs(y - expected), kind="stable")[:_MOST_NAMED])
    ]
    more = f"; and as far off in {len(rows) - _MOST_NAMED:,} more" * (len(rows) > _MOST_NAMED)
    text = (
        f"Far from what the other rows predict, {plain(fit.target_name or 'y')} is "
        f"{'; '.join(named)}{more}. "
    )
    return Verdict("data", "warning", text + advice_on(y, y))


def _other_noise(fit: Fit) -> str:
    """The settings that give the noise more room, or nothing if it has all there is."""
    if fit.settings["engine"] == "dense" or fit.settings["architecture"] == "theorem":
        return "the default engine, architecture and noise"
    return fit.likelihood.alternative
