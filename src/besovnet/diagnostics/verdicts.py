"""What a verdict is, and those on the sampler, the data and the skill of a fit."""

from typing import Any, Literal, NamedTuple

import numpy as np

from besovnet.diagnostics.skill import MODELS, ROWS, Skill
from besovnet.fit import Fit
from besovnet.posterior.draws import Draws
from besovnet.wording import figure, percent

LONGER = "Fit again with more draws (draws=, --draws), which also lengthens the warm-up"
RARE = 0.002  # A departure is believed where chance would give it less often than this.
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
