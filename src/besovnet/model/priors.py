"""The priors that the theory checks and the engines sample, and their form in JSON."""

from __future__ import annotations

from dataclasses import fields
from typing import Any

from besovnet.errors import InputError
from besovnet.model.families import Gaussian, Horseshoe, Laplace, Student, Uniform
from besovnet.model.prior_base import Prior
from besovnet.model.reals import to_json
from besovnet.model.spike_and_slab import SpikeAndSlab

__all__ = [
    "Gaussian",
    "Horseshoe",
    "Laplace",
    "Prior",
    "SpikeAndSlab",
    "Student",
    "Uniform",
    "prior_from_dict",
    "prior_to_dict",
]

# These names are written into model files, so they never change.
_KINDS: dict[str, Any] = {
    "gaussian": Gaussian,
    "laplace": Laplace,
    "uniform": Uniform,
    "student": Student,
    "horseshoe": Horseshoe,
    "spike-and-slab": SpikeAndSlab,
}


def prior_to_dict(prior: Prior) -> dict[str, Any]:
    """The prior as plain JSON. A number outside float64 becomes text, such as "1.3e-483"."""
    for kind, family in _KINDS.items():
        if type(prior) is family:
            values = {field.name: getattr(prior, field.name) for field in fields(family)}
            return {"kind": kind} | {
                name: prior_to_dict(value) if isinstance(value, Prior) else to_json(value)
                for name, value in values.items()
            }
    raise InputError(
        f"A prior of type {type(prior).__name__} cannot be saved. Give its density to CustomPrior."
    )


def prior_from_dict(description: dict[str, Any]) -> Prior:
    """The inverse of `prior_to_dict`."""
    try:
        values = dict(description)
        family = _KINDS[values.pop("kind")]
        if "slab" in values:
            values["slab"] = prior_from_dict(values["slab"])
        return family(**values)
    except (KeyError, TypeError, ValueError, RecursionError) as error:
        raise InputError(f"This does not describe a prior that besovnet knows: {error}") from error
