"""The estimator's settings, checked when a fit begins."""

from __future__ import annotations

import math
from collections.abc import Sequence
from importlib import import_module
from numbers import Integral, Real
from types import ModuleType
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from besovnet.errors import InputError, argument, marked
from besovnet.likelihoods import KINDS
from besovnet.likelihoods.base import Likelihood
from besovnet.model.priors import Prior
from besovnet.model.specification import Architecture, LayerPrior
from besovnet.validation import (
    cores,
    is_number,
    is_one_of,
    is_whole,
    one_of,
    positive,
    probability,
    refusal,
    whole_number,
)

ENGINES = ("sparse", "dense")
FAMILIES = ("gaussian", "poisson", "negbin", "lognormal", "hurdle", "binomial", "beta")
NOISES = ("auto", "constant", "varying", "student")
# Far above real use: a slip of the finger past them would exhaust the machine.
_MOST_CHAINS = 1024
_MOST_DRAWS = 1_000_000
# The regressor's settings that the other estimators do not have, as they stand for those.
_STANDING = {
    "noise": "auto",
    "p": math.inf,
    "keep_outliers": False,
} | dict.fromkeys(("sampler", "s", "bound_constant", "treatment"))


def checked(settings: dict[str, Any], family: str = "classes") -> dict[str, Any]:
    """The settings in their plainest form. Each engine then checks what it alone knows."""
    if "family" in settings and not is_one_of(settings["family"], FAMILIES):
        names = ", ".join(map(repr, FAMILIES))
        classifier = argument("family", "classes", in_python="BesovClassifier")
        raise refusal(
            "family", f"one of {names} (classes take " + classifier + ")", settings["family"]
        )
    if "s" not in settings and is_one_of(settings["architecture"], ("theorem",)):
        raise InputError(marked('{architecture="theorem"} is for regression. Leave it out.'))
    standing = _STANDING | {"family": family}
    settings = settings | {name: each for name, each in standing.items() if name not in settings}
    plain = dict(settings)
    one_of("engine", settings["engine"], ENGINES)
    plain["prior"] = _prior(settings["prior"])
    plain["architecture"] = _architecture(settings["architecture"])
    if is_number(settings["noise"]) and settings["noise"] == 0:
        plain["noise"] = 0.0
    elif is_number(settings["noise"]):
        plain["noise"] = positive("noise", settings["noise"])
    elif not is_one_of(settings["noise"], NOISES):
        choices = "'auto', 'constant', 'varying', 'student', or the known noise sd as a number"
        raise refusal("noise", choices, settings["noise"])
    if plain["family"] != "gaussian" and plain["noise"] != "auto":
        raise InputError(
            argument("noise", plain["noise"])
            + " belongs to the Gaussian family, and "
            + argument("family", plain["family"])
            + " has a noise of its own. Leave out one of the two."
        )
    if plain["family"] != "gaussian" and plain["engine"] == "dense":
        raise InputError(
            "The dense engine fits the Gaussian family only, so " + marked('use {engine="sparse"}.')
        )
    for name, most in (("chains", _MOST_CHAINS), ("draws", _MOST_DRAWS)):
        if settings[name] is not None:
            plain[name] = whole_number(name, settings[name], most=most)
    if not isinstance(settings["sampler"], str | None):
        raise refusal("sampler", "None or the name of a sampler", settings["sampler"])
    for name in ("s", "bound_constant", "horizon"):
        if settings.get(name) is not None:
            plain[name] = positive(name, settings[name])
    plain["p"] = positive("p", settings["p"], infinite=True)
    if not isinstance(settings["keep_outliers"], bool | np.bool_):
        raise refusal("keep_outliers", "True or False", settings["keep_outliers"])
    plain["keep_outliers"] = bool(settings["keep_outliers"])
    if (value := settings.get("event_value")) is not None:
        plain["event_value"] = value.item() if isinstance(value, np.generic) else value
        if not isinstance(plain["event_value"], str | Real):
            raise refusal("event_value", "one number or one piece of text", value)
    if (column := settings["treatment"]) is not None:
        if not (isinstance(column, str) or is_whole(column)):
            raise refusal("treatment", "the name or the position of one column", column)
        plain["treatment"] = column if isinstance(column, str) else int(column)
    plain["n_jobs"] = cores("n_jobs", settings["n_jobs"])
    plain["verbose"] = verbosity(settings["verbose"])
    return plain


def family_of(chosen: dict[str, Any]) -> type[Likelihood]:
    """The likelihood that a regressor's checked settings ask for."""
    noise, is_literal = chosen["noise"], chosen["architecture"] == "theorem"
    if chosen["family"] != "gaussian":
        return KINDS[chosen["family"]]
    is_plain = noise == "auto" and (is_literal or chosen["engine"] == "dense")
    return KINDS["constant" if is_plain or known_sd(chosen) is not None else noise]


def is_open(chosen: dict[str, Any], family: type[Likelihood]) -> bool:
    """Whether the whole model is left to the sparse engine, whose stack then reads ranks too."""
    return family.is_open and chosen["prior"] is None and chosen["architecture"] is None


def known_sd(chosen: dict[str, Any]) -> float | None:
    return None if isinstance(chosen["noise"], str) else chosen["noise"]


def verbosity(verbose: Any) -> bool | None:
    if not isinstance(verbose, Integral | np.bool_ | None):
        raise refusal("verbose", "None (progress on a terminal only), True or False", verbose)
    return None if verbose is None else bool(verbose)


def seed_from(random_state: Any) -> int:
    """An integer is the seed itself. A generator, or NumPy's global one for None, gives one."""
    if is_whole(random_state) and 0 <= random_state < 2**63:
        return int(random_state)
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**31))
    if random_state is None or isinstance(random_state, np.random.RandomState):
        return int(check_random_state(random_state).randint(2**31 - 1))
    choices = "None, a whole number from 0 to 2**63 - 1, or a NumPy RandomState or Generator"
    raise refusal("random_state", choices, random_state)


def engine_named(name: str) -> ModuleType:
    """The dense engine says how to install JAX, if it must, when it is imported."""
    return import_module(f"besovnet.engines.{name}")


def more_draws(draws: Any) -> int:
    return whole_number("draws", draws, most=_MOST_DRAWS)


def central(name: str, level: Any) -> list[float]:
    """The probabilities at the ends of a central interval."""
    tail = max((1 - probability(name, level)) / 2, float(np.finfo(float).epsneg))
    return [tail, 1 - tail]


def probabilities(name: str, values: Any) -> list[float]:
    listed = list(values) if np.iterable(values) and not isinstance(values, str) else [values]
    if not listed or not all(is_number(value) and 0 < value < 1 for value in listed):
        raise refusal(name, "numbers strictly between 0 and 1, such as [0.1, 0.5, 0.9]", values)
    return [float(value) for value in listed]


def _prior(prior: Any) -> str | Prior | tuple[LayerPrior, ...] | None:
    if isinstance(prior, str | Prior | None):
        return prior
    if isinstance(prior, Sequence) and prior and all(isinstance(p, LayerPrior) for p in prior):
        return tuple(prior)
    choices = "None, the name of a prior, a Prior, or a sequence with one LayerPrior a layer"
    raise refusal("prior", choices, prior)


def _architecture(architecture: Any) -> Architecture | str | None:
    if architecture is None or is_one_of(architecture, ("theorem",)):
        return architecture
    if isinstance(architecture, tuple | list) and len(architecture) == 2:
        architecture = Architecture(*architecture)
    if isinstance(architecture, Architecture):
        return Architecture(int(architecture.hidden_layers), int(architecture.width))
    choices = "None, an Architecture, a pair (hidden_layers, width) or 'theorem'"
    raise refusal("architecture", choices, architecture)
