"""What follows from a family's name: its outcome, its estimator, and the arguments that it takes.

All of it is read from `family_names` and from the outcomes, so a new family needs no change here.
"""

from collections.abc import Collection
from typing import Any

import besovnet
from besovnet.errors import InputError, argument
from besovnet.family_names import FAMILIES
from besovnet.likelihoods import KINDS
from besovnet.outcomes import outcome_for
from besovnet.outcomes.base import Outcome

_ESTIMATORS = {
    "Regression": "BesovRegressor",
    "Classification": "BesovClassifier",
    "Survival": "BesovSurvival",
}
# What to say where an outcome needs one of these arguments and lacks it.
_MEANINGS = {
    "trials": "how many each row's successes are out of. For yes and no, use "
    + argument("family", "classes", in_python="BesovClassifier"),
    "event": "which rows had the event",
}


def outcome_named(family: str) -> Outcome:
    return outcome_for(KINDS[FAMILIES[family].likelihood])


def estimator_name(family: str) -> str:
    return _ESTIMATORS[outcome_named(family).reader.task]


def estimator_for(outcome: Outcome) -> Any:
    """A new estimator, with its default settings, of the class that fits this outcome."""
    return getattr(besovnet, _ESTIMATORS[outcome.reader.task])()


def new_estimator(family: str, **settings: Any) -> Any:
    """The family's estimator with these settings. Those of another estimator are refused."""
    own = {each: estimator_for(outcome_named(each)).get_params() for each in FAMILIES}
    for name in settings:
        if name not in own[family]:
            raise _misplaced(name, next(each for each in FAMILIES if name in own[each]))
    if "family" in own[family]:
        settings["family"] = family
    return estimator_for(outcome_named(family)).set_params(**settings)


def refuse_unused(outcome: Outcome, names: Collection[str]) -> None:
    """Refuse any of these arguments, such as `exposure`, that means nothing for the outcome."""
    for name in names:
        if name in outcome.reader.unused:
            raise InputError(outcome.reader.unused[name])
        if not _takes(outcome, name):
            raise _misplaced(name, _family_that_takes(name))


def require_needed(outcome: Outcome, names: Collection[str]) -> None:
    """Refuse a fit that lacks an argument, such as `trials`, without which y means nothing."""
    for name in outcome.reader.needs:
        if name not in names:
            family = argument("family", _family_that_takes(name))
            raise InputError(family + " needs " + argument(name) + ": " + _MEANINGS[name] + ".")


def _takes(outcome: Outcome, name: str) -> bool:
    return name in (outcome.reader.size, *outcome.reader.needs, *outcome.reader.takes)


def _family_that_takes(name: str) -> str:
    return next(family for family in FAMILIES if _takes(outcome_named(family), name))


def _misplaced(name: str, family: str) -> InputError:
    """The error for an argument that belongs to `family`, but was given with another."""
    record, estimator = FAMILIES[family], estimator_name(family)
    asked = (record.implied_by, "") if record.implied_by else ("family", family)
    remedy = argument(*asked, in_python=None if estimator == "BesovRegressor" else estimator)
    fault = argument(name) + f" is for {record.purpose}."
    return InputError(fault + " Fit with " + remedy + ", or leave it out.")
