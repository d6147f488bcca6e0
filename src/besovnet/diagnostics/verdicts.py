"""What a verdict is, and those on the sampler, the data and the skill of a fit."""

from typing import Any, Literal, NamedTuple

import numpy as np

from besovnet.diagnostics.skill import MODELS, ROWS, Skill
from besovnet.fit import Fit
from besovnet.posterior.draws import Draws
from besovnet.wording import figure, percent

LONGER = "Fit again with more draws (draws=, --draws), which also lengthens the warm-up"
_CROSS_VALIDATE = "Cross-validate with besovnet evaluate"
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


def on_relative_weights(fit: Fit) -> list[Verdict]:
    if fit.data.weight is None or fit.weight_type != "relative":
        return []
    cases = fit.outcome.weights.cases(fit.data).sum()
    text = f"The weights are relative, and make the {len(fit.data):,} rows count as {cases:,.0f}."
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
