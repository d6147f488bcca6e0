"""The settings: their checks, and the estimator, likelihood and engine that they name."""

from collections.abc import Callable, Sequence
from functools import partial
from importlib import import_module
from numbers import Integral, Real
from types import ModuleType
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

import besovnet
from besovnet import validation
from besovnet.errors import InputError, argument, marked
from besovnet.family_names import FAMILIES
from besovnet.likelihoods import KINDS
from besovnet.likelihoods.base import Likelihood
from besovnet.model.priors import Prior
from besovnet.model.specification import Architecture, LayerPrior
from besovnet.outcomes import outcome_for
from besovnet.outcomes.base import Outcome
from besovnet.outcomes.parts.weights import WEIGHT_TYPES
from besovnet.validation import is_number, is_one_of, is_whole, refusal

# These limits are far above real use. A typing error past them would exhaust the machine.
_MOST_CHAINS = 1024
MOST_DRAWS = 1_000_000
# Only the regressor has these settings. The other estimators' fits record these values for them.
_IMPLIED = {"noise": "auto", "p": np.inf, "sampler": None, "s": None, "bound_constant": None}
_NEVER_NONE = ("family", "noise", "engine", "p", "weight_type")
_ESTIMATORS = {
    "Regression": "BesovRegressor",
    "Classification": "BesovClassifier",
    "Survival": "BesovSurvival",
}


def checked(given: dict[str, Any], family: str = "") -> dict[str, Any]:
    """An estimator's settings as plain Python values. Each engine checks what it alone knows.

    The classifier and the survival model have no setting `family`, so they pass theirs here.
    """
    if family and is_one_of(given["architecture"], ("theorem",)):
        raise InputError(marked('{architecture="theorem"} is for regression. Leave it out.'))
    chosen = _IMPLIED | {"family": family} | given
    for name, value in given.items():
        if name in _CHECKS and (value is not None or name in _NEVER_NONE):
            chosen[name] = _CHECKS[name](name, value)
    if chosen["control"] is not None and chosen["treatment"] is None:
        raise InputError(marked("{control=} is an arm of a treatment. Give {treatment=} too."))
    likelihood_for(chosen)  # This refuses a noise or an engine that the family does not allow.
    return chosen


def outcome_named(family: str) -> Outcome:
    return outcome_for(KINDS[FAMILIES[family].likelihood])


def estimator_for(outcome: Outcome) -> Any:
    """A new estimator, with its default settings, of the class that fits this outcome."""
    return getattr(besovnet, _ESTIMATORS[outcome.reader.task])()


def new_estimator(family: str, **settings: Any) -> Any:
    """The family's estimator with these settings. Those of another estimator are refused."""
    own = {each: estimator_for(outcome_named(each)).get_params() for each in FAMILIES}
    for name in settings:
        if name not in own[family]:
            raise misplaced(name, next(each for each in FAMILIES if name in own[each]))
    if "family" in own[family]:
        settings["family"] = family
    return estimator_for(outcome_named(family)).set_params(**settings)


def misplaced(name: str, family: str) -> InputError:
    """The error for an argument that belongs to `family`, but was given with another."""
    record, estimator = FAMILIES[family], _ESTIMATORS[outcome_named(family).reader.task]
    asked = (record.implied_by, "") if record.implied_by else ("family", family)
    remedy = argument(*asked, in_python=None if estimator == "BesovRegressor" else estimator)
    fault = argument(name) + f" is for {record.purpose}."
    return InputError(fault + " Fit with " + remedy + ", or leave it out.")


def as_given(setting: Any, outcome: Any) -> Any:
    """A fit's setting as the user gave it. A fit holds a mapping of classes as a list."""
    is_list = isinstance(setting, list)
    return dict(zip(outcome.all_labels, setting, strict=False)) if is_list else setting


def likelihood_for(chosen: dict[str, Any]) -> type[Likelihood]:
    """The likelihood that these checked settings ask for."""
    family, noise = FAMILIES[chosen["family"]], chosen["noise"]
    if noise != "auto" and not family.noises:
        own = argument("family", chosen["family"]) + " has a noise of its own, and "
        raise InputError(own + argument("noise", noise) + " belongs to the Gaussian family.")
    if chosen["engine"] == "dense" and not family.plain:
        remedy = marked('so use {engine="sparse"}.')
        raise InputError("The dense engine fits the Gaussian family only, " + remedy)
    if noise in family.noises:
        return KINDS[noise]
    has_known_sd, is_theorem = known_sd(chosen) is not None, chosen["architecture"] == "theorem"
    needs_plain = has_known_sd or is_theorem or chosen["engine"] == "dense"
    return KINDS[family.plain if needs_plain and family.plain else family.likelihood]


def known_sd(chosen: dict[str, Any]) -> float | None:
    return None if isinstance(chosen["noise"], str) else chosen["noise"]


def states_network(chosen: dict[str, Any]) -> bool:
    """Whether the user chose a prior or an architecture, and did not leave both to the engine."""
    return chosen["prior"] is not None or chosen["architecture"] is not None


def engine_named(name: str) -> ModuleType:
    """Import an engine. If JAX is missing, the dense engine then says how to install it."""
    return import_module(f"besovnet.engines.{name}")


def seed_from(random_state: Any) -> int:
    """An integer is the seed itself. A generator, or NumPy's global one for None, draws one."""
    random_state = _random_state("random_state", random_state)
    if isinstance(random_state, int):
        return random_state
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**31))
    return int(check_random_state(random_state).randint(2**31 - 1))


def _verbose(name: str, verbose: Any) -> bool:
    if not isinstance(verbose, Integral | np.bool_):
        raise refusal(name, "None (progress on a terminal only), True or False", verbose)
    return bool(verbose)


def _random_state(name: str, value: Any) -> Any:
    if is_whole(value):
        return validation.whole_number(name, value, least=0, most=2**63 - 1)
    if not isinstance(value, np.random.Generator | np.random.RandomState | None):
        raise refusal(name, "None, a whole number, or a NumPy RandomState or Generator", value)
    return value


def _family(name: str, family: Any) -> str:
    choices = [each for each in FAMILIES if outcome_named(each).reader.task == "Regression"]
    others = " (classes take " + argument(name, "classes", in_python="BesovClassifier") + ")"
    return validation.one_of(name, family, choices, others)


def _noise(name: str, noise: Any) -> str | float:
    if is_number(noise):
        return 0.0 if noise == 0 else validation.positive(name, noise)
    kinds = ["auto", *(kind for family in FAMILIES.values() for kind in family.noises)]
    return validation.one_of(name, noise, kinds, ", or the known noise sd as a number")


def _prior(name: str, prior: Any) -> str | Prior | tuple[LayerPrior, ...]:
    if isinstance(prior, str | Prior):
        return prior
    if isinstance(prior, Sequence) and prior and all(isinstance(p, LayerPrior) for p in prior):
        return tuple(prior)
    choices = "None, the name of a prior, a Prior, or a sequence with one LayerPrior a layer"
    raise refusal(name, choices, prior)


def _architecture(name: str, architecture: Any) -> Architecture | str:
    if is_one_of(architecture, ("theorem",)):
        return architecture
    if isinstance(architecture, tuple | list) and len(architecture) == 2:
        architecture = Architecture(*architecture)
    if isinstance(architecture, Architecture):
        return Architecture(int(architecture.hidden_layers), int(architecture.width))
    choices = "None, an Architecture, a pair (hidden_layers, width) or 'theorem'"
    raise refusal(name, choices, architecture)


def _of_type(allowed: Any, wanted: str, name: str, given: Any) -> Any:
    value = given.item() if isinstance(given, np.generic) else given
    if not isinstance(value, allowed):
        raise refusal(name, wanted, given)
    return value


# `class_weight` is not here, because only the classes can show whether it is right.
_CHECKS: dict[str, Callable[[str, Any], Any]] = {
    "family": _family,
    "noise": _noise,
    "engine": partial(validation.one_of, choices=("sparse", "dense")),
    "sampler": partial(_of_type, str, "None or the name of a sampler"),
    "prior": _prior,
    "architecture": _architecture,
    "s": validation.positive,
    "p": partial(validation.positive, infinite=True),
    "bound_constant": validation.positive,
    "chains": partial(validation.whole_number, most=_MOST_CHAINS),
    "draws": partial(validation.whole_number, most=MOST_DRAWS),
    "keep_outliers": partial(_of_type, bool, "None, True or False"),
    "weight_type": partial(validation.one_of, choices=("auto", *WEIGHT_TYPES)),
    "treatment": partial(_of_type, str | int, "the name or the position of one column"),
    "control": partial(_of_type, str | Real, "one value of the treatment, as a number or as text"),
    "event_value": partial(_of_type, str | Real, "one number or one piece of text"),
    "horizon": validation.positive,
    "n_jobs": validation.cores,
    "random_state": _random_state,
    "verbose": _verbose,
}
