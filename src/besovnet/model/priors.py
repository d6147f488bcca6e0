"""The priors that the theory checks and the engines sample, and their form in JSON."""

from typing import Any

import numpy as np

from besovnet.errors import InputError
from besovnet.model.custom_prior import CustomPrior, DensityTable
from besovnet.model.families import Gaussian, Horseshoe, Laplace, Prior, Student, Uniform
from besovnet.model.reals import to_json
from besovnet.model.spike_and_slab import SpikeAndSlab

__all__ = [
    "CustomPrior",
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
    """The prior as plain JSON. A number outside float64 becomes text, such as "1.3e-483".

    A user's own density is written as its table, never as code.
    """
    if isinstance(prior, CustomPrior):
        limits = {"scale": to_json(prior.scale), "bound": to_json(prior.bound)}
        table = {"nodes": prior.table.nodes.tolist(), "heights": prior.table.heights.tolist()}
        return {"kind": "table"} | limits | table
    for kind, family in _KINDS.items():
        if type(prior) is family:
            return {"kind": kind} | {
                name: prior_to_dict(value) if isinstance(value, Prior) else to_json(value)
                for name, value in vars(prior).items()
            }
    return prior_to_dict(CustomPrior(prior.log_density, bound=prior.support))


def prior_from_dict(description: dict[str, Any]) -> Prior:
    try:
        values = dict(description)
        kind = values.pop("kind")
        if kind == "table":
            columns = (np.array(values.pop(name), float) for name in ("nodes", "heights"))
            return CustomPrior(DensityTable(*columns), **values)
        if "slab" in values:
            values["slab"] = prior_from_dict(values["slab"])
        return _KINDS[kind](**values)
    except (KeyError, TypeError, ValueError, RecursionError) as error:
        raise InputError(f"This does not describe a prior that besovnet knows: {error}") from error
