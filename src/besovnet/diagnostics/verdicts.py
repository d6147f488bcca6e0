"""What a verdict is, and those on a fit's sampler, rows, skill and calibration."""

from typing import Any, Literal, NamedTuple, cast

import numpy as np
from scipy import stats

from besovnet.diagnostics.held_out import HeldOutRows, unseen
from besovnet.diagnostics.skill import MODELS, ROWS, Skill
from besovnet.fit import Fit
from besovnet.outcomes.classes import calibration
from besovnet.outcomes.parts.scoring import quantile_bins
from besovnet.outcomes.survival.scoring import SurvivalScoring
from besovnet.wording import figure, in_words, percent, plain

LONGER = "Fit again with more draws (draws=, --draws), which also lengthens the warm-up"
RARE = 0.002  # A departure is believed where chance would give it less often than this.
_PILED_UP = 0.1  # It warns if more than this share of the draws have the largest size N.
_TOO_FEW = 30  # With fewer cases, only a very good fit can prove itself.
_MOST_GROUPS, _EVENTS_A_GROUP = 4, 15
_SLIGHT_MISS = 0.1  # Risk groups may be off by this share of the events, however significant.

SamplingTopic = Literal["sampler", "chains", "leave-one-out"]
ModelTopic = Literal["skill", "intervals", "calibration", "noise", "hazards", "data"]


class Verdict(NamedTuple):
    """A "warning" calls for a change, a "note" is worth knowing, and "good" needs nothing."""

    topic: SamplingTopic | ModelTopic
    level: Literal["good", "note", "warning"]
    text: str

    def __str__(self) -> str:
        return f"Warning: {self.text}" if self.level == "warning" else self.text


def other_noise(fit: Fit) -> str:
    """The settings that would make the noise more flexible, if there are any."""
    if fit.settings["engine"] == "dense" or fit.settings["architecture"] == "theorem":
        return "the default engine, architecture and noise"
    return fit.likelihood.alternative


def on_rows(fit: Fit) -> list[Verdict]:
    """Notes on how the rows were counted and held out."""
    rows, cases, notes = len(fit.data), int(fit.data.cluster_ids.max()) + 1, []
    if fit.grouped:
        notes = [f"The {cases:,} groups were held out whole, so the figures are for new groups."]
    elif fit.held_out is not None and cases < 0.95 * rows:
        notes.append(
            f"{rows - cases:,} rows are copies of others. They stay in the fit, but are held out "
            "with their originals, so the figures are for inputs that the table does not have. If "
            "they were copied by mistake, drop them: they make the fit follow noise."
        )
    if fit.data.weight is not None and fit.weight_type == "relative":
        total = fit.outcome.weights.cases(fit.data).sum()
        notes.append(f"The weights are relative, and make the {rows:,} rows count as {total:,.0f}.")
    return [Verdict("data", "note", text) for text in notes] + on_class_weight(fit.settings)


def on_class_weight(settings: dict[str, Any]) -> list[Verdict]:
    text = "These figures are for the actual probabilities: "
    text += "class_weight changes only predictions and their explanations."
    return [] if settings.get("class_weight") is None else [Verdict("data", "note", text)]


def on_sampler(fit: Fit) -> list[Verdict]:
    name = f" ({fit.draws.method})" if fit.draws.method else ""
    text = f"The sampler{name} is approximate: its draws may differ from the posterior's."
    found = [Verdict("sampler", "warning", trouble) for trouble in fit.draws.troubles]
    return found if fit.draws.exact else [*found, Verdict("sampler", "note", text)]


def on_size(fit: Fit) -> list[Verdict]:
    drawn, prior = fit.draws.sizes, fit.specification.sizes
    if drawn is None or prior is None:
        return []
    low, median, high = np.quantile(drawn, [0.025, 0.5, 0.975], method="inverted_cdf")
    text = f"The network's size N is about {median:,} (95% interval {low:,} to {high:,}), "
    text += f"of the 1 to {len(prior.inclusions):,} that its prior allows."
    if (share := np.mean(drawn == len(prior.inclusions))) <= _PILED_UP:
        return [Verdict("sampler", "note", text)]
    text += f" It is the largest in {percent(share)} of the draws, so the function may need a "
    text += "larger network. Fit again with the default architecture."
    return [Verdict("sampler", "warning", text)]


def on_skill(
    skill: Skill, how: str, aside: bool = False, doubted: bool = False, is_exact: bool = False
) -> Verdict:
    """`how` says how the rows were left out, as in "held-out".

    `aside` says that outliers were not scored, and `doubted` that the scores cannot be trusted.
    """
    scoring, words = skill.outcome.scoring, skill.outcome.wording
    ours, linear, constant = map(skill.headline, MODELS)
    title = f"{scoring.loss.title} between the runs" if is_exact else scoring.loss.title
    errors = (
        f"{'Outliers aside, its' if aside else 'Its'} {how} {title} is {figure(ours)}, against "
        f"{figure(constant)} for {words.constant} and {figure(linear)} for {words.linear}."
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
    text += f" The gap to {rival.lower()} rests on too few rows to rule out chance."
    return Verdict("skill", "note", text)


def _on_no_skill(skill: Skill, errors: str, rival: str) -> Verdict:
    more = "rows" if skill.cases_name == ROWS else skill.cases_name
    constant, cases = skill.outcome.wording.constant, f"{skill.cases:.0f} {skill.cases_name}"
    if skill.cases < _TOO_FEW:
        text = f"The fit's skill is unproven: {cases} are too few to show that it is better than "
        text += f"{constant}. {errors} Add {more}, or check it on new ones."
        return Verdict("skill", "warning", text)
    text = f"The fit is no better than {constant}"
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


def on_intervals(held: HeldOutRows) -> list[Verdict]:
    fit, outer, inner, cases = held.fit, held.coverage(0.95), held.coverage(0.5), _cases(held)
    text = f"The 95% intervals hold {percent(outer)} of {unseen(fit)} rows"
    is_given = fit.likelihood.known_sd is not None
    if outer < 0.92 and _is_rare(outer, 0.95, cases):
        remedy = f"Try {other}." if (other := other_noise(fit)) else f"{LONGER}."
        if fit.is_deterministic:
            remedy = "Add runs."
        elif is_given:  # Left-out rows cannot tell more noise from detail that the fit misses.
            remedy = f"If the given sd is right, the fit misses part of the function. {remedy}"
            remedy += " If the sd is in doubt, leave it to be learned."
        return [Verdict("intervals", "warning", f"{text}: they are too narrow. {remedy}")]
    if abs(inner - 0.5) > 0.1 and _is_rare(inner, 0.5, cases):
        width = "wider than they need be" if inner > 0.5 else "too narrow"
        text += f", and the 50% intervals {percent(inner)}: those are {width}."
        if is_given and inner > 0.5:
            text += " Leave the noise's sd to be learned, or give a smaller one."
            return [Verdict("intervals", "warning", text)]
        return [Verdict("intervals", "note", text)]
    if cases < 19.5:
        text += f", but {cases:.0f} {'groups' if fit.grouped else 'rows'} are too few to tell."
        return [Verdict("intervals", "note", text)]
    return [Verdict("intervals", "good", f"{text}.")]


def on_probabilities(held: HeldOutRows) -> list[Verdict]:
    """Hosmer and Lemeshow's test, on bins of the held-out probabilities."""
    bins = calibration(held.targets, held.means, held.shares, held.cells)
    rows, counted = _cases(held), "groups" if held.fit.grouped else "rows"
    predicted, observed, share = (bins[n].to_numpy() for n in ("predicted", "observed", "share"))
    counts, gaps = share * rows, observed - predicted
    # Half a case more keeps one surprise among near certainties from deciding the test.
    statistic = np.sum((counts * gaps) ** 2 / (counts * predicted * (1 - predicted) + 0.5))
    error = float(share @ np.abs(gaps))
    off = f"out of sample they are off by {100 * error:.1f} points on average"
    opening = "The probabilities are"
    if stats.chi2.sf(statistic, len(bins)) >= RARE:
        if rows < 49.5:
            text = f"{rows:.0f} {counted} are too few to check the probabilities."
            return [Verdict("calibration", "note", text)]
        return [Verdict("calibration", "good", f"{opening} calibrated: {off}, within chance.")]
    if error <= 0.05:
        return [Verdict("calibration", "good", f"{opening} nearly calibrated: {off}.")]
    outward = np.sign(predicted - share @ predicted) if len(held.targets) == 2 else 1.0
    if share @ (gaps * outward) > 0:
        return [Verdict("calibration", "note", f"{opening} too cautious: {off}.")]
    text = f"{opening} too sure: {off}. {LONGER}, and check for repeated rows."
    return [Verdict("calibration", "warning", text)]


def on_total(held: HeldOutRows) -> list[Verdict]:
    """Whether the predictions of the training rows add up to the total of y."""
    errors = (held.in_sample.predictions - held.data.y) / (held.shares @ held.data.y)
    noise = held.standard_error(errors)
    if abs(excess := held.shares @ errors) < max(0.05, 2 * noise):
        return []
    text = f"The predictions add up to {1 + excess:.0%} of the total of {plain(held.fit.target)}"
    return [Verdict("noise", "warning", f"{text}, so do not use them for sums or means. {LONGER}.")]


def risk_groups(held: HeldOutRows) -> np.ndarray:
    """Each row's group by its held-out risk, numbered from the lowest risks."""
    data, risks = held.data, cast(SurvivalScoring, held.outcome.scoring).risks(held.figures)
    count = int(np.clip(data.weights @ data.events // _EVENTS_A_GROUP, 1, _MOST_GROUPS))
    return quantile_bins(risks, data.weights, count)


def on_risk_groups(held: HeldOutRows) -> list[Verdict]:
    """Whether groups of held-out rows had as many events as they were predicted to."""
    data, chances, groups = held.data, held.means, risk_groups(held)
    seen = np.bincount(groups, data.weights * held.targets.sum(axis=0))
    expected = np.bincount(groups, data.weights * chances.sum(axis=0))
    variances = np.bincount(groups, data.weights * np.sum(chances * (1 - chances), axis=0))
    if len(seen) == 1:
        return [Verdict("calibration", "note", "There are too few events to check the curves.")]
    had, due = (in_words([f"{count:,.0f}" for count in each]) for each in (seen, expected))
    text = f"From the lowest held-out risks to the highest, {len(seen)} groups had {had} events, "
    text += f"where the fit expected {due}"
    is_rare = stats.chi2.sf(np.sum((seen - expected) ** 2 / (variances + 0.5)), len(seen)) < RARE
    if not is_rare or np.abs(seen - expected).sum() < _SLIGHT_MISS * seen.sum():
        return [Verdict("calibration", "good", f"{text}.")]
    if seen[-1] / expected[-1] > seen[0] / expected[0]:
        return [Verdict("calibration", "note", f"{text}: the curves lie too close together.")]
    return [Verdict("calibration", "warning", f"{text}: the curves lie too far apart. {LONGER}.")]


def _cases(held: HeldOutRows) -> float:
    """The effective number of independent cases."""
    parts = np.bincount(held.data.cluster_ids, held.shares / np.sqrt(held.repeats))
    return 1 / float(parts @ parts)


def _is_rare(coverage: float, level: float, cases: float) -> bool:
    """Whether right intervals would seldom have a coverage this far from their level."""
    inside, distribution = round(coverage * round(cases)), stats.binom(round(cases), level)
    return bool(min(distribution.cdf(inside), distribution.sf(inside - 1)) < RARE)
