"""Settings, specifications and draws as plain JSON and named arrays, and back."""

from __future__ import annotations

import math
from dataclasses import asdict, fields
from typing import Any

import numpy as np

from besovnet.likelihoods import KINDS, likelihood_of
from besovnet.likelihoods.timeline import Timeline
from besovnet.model.priors import Prior, prior_from_dict, prior_to_dict
from besovnet.model.specification import (
    Architecture,
    Boxes,
    Hyperprior,
    LayerPrior,
    LikelihoodSettings,
    Member,
    Sizes,
    Specification,
)
from besovnet.posterior.draws import Draws, HeldOut
from besovnet.storage.archive import Arrays

Record = dict[str, Any]

# Format 3 lists all these figures for every likelihood. One that it does not read has this value.
_UNREAD_FIGURES: Record = {
    **{"kind": "", "sd": None, "shape": 0.01, "rate": 1e-5, "floor": 0.0, "weight": 1.0},
    **{"offset": 0.0, "spread": 1.0, "classes": 0, "odds": 0.0, "exposure": 1.0},
    **{"is_dispersed": True, "has_heaps": False, "timeline": None},
}


def filed_under(folder: str, arrays: Arrays) -> Arrays:
    return {f"{folder}/{name}": array for name, array in arrays.items()}


def found_under(folder: str, arrays: Arrays) -> Arrays:
    prefix = f"{folder}/"
    return {name[len(prefix) :]: a for name, a in arrays.items() if name.startswith(prefix)}


def settings_record(settings: Record) -> Record:
    prior, architecture = settings["prior"], settings["architecture"]
    if isinstance(prior, Prior):
        prior = prior_to_dict(prior)
    elif isinstance(prior, tuple):
        prior = _layers_record(prior)
    if isinstance(architecture, Architecture):
        architecture = _architecture_record(architecture)
    p = "inf" if settings["p"] == math.inf else settings["p"]
    return settings | {"prior": prior, "architecture": architecture, "p": p}


def settings_from(record: Record) -> Record:
    prior, architecture = record["prior"], record["architecture"]
    if isinstance(prior, dict):
        prior = prior_from_dict(prior) if "kind" in prior else _layers_from(prior)
    if isinstance(architecture, dict):
        architecture = Architecture(**architecture)
    return record | {"prior": prior, "architecture": architecture, "p": float(record["p"])}


def specification_record(specification: Specification) -> Record:
    parts = {
        "noise" if name == "likelihood" else name: part
        for name, part in vars(specification).items()
    }
    return parts | {
        "architecture": _architecture_record(specification.architecture),
        "layers": _layers_record(specification.layers),
        "noise": _UNREAD_FIGURES | asdict(specification.likelihood),
        "members": [_member_record(member) for member in specification.members],
        "sizes": specification.sizes and asdict(specification.sizes),
    }


def specification_from(record: Record) -> Specification:
    record = dict(record)
    parts: Record = {
        "architecture": Architecture(**record["architecture"]),
        "layers": _layers_from(record["layers"]),
        "likelihood": likelihood_from(record.pop("noise")),
        "members": tuple(map(_member_from, record.get("members", ()))),
    }
    if sizes := record.get("sizes"):
        parts["sizes"] = Sizes(
            sizes["width"], tuple(sizes["inclusions"]), tuple(sizes["log_probabilities"])
        )
    return Specification(**record | parts)


def likelihood_from(record: Record) -> LikelihoodSettings:
    settings = KINDS[record["kind"]].settings_type()
    figures = {each.name: record[each.name] for each in fields(settings) if each.name in record}
    if "timeline" in figures:
        figures["timeline"] = Timeline(**figures["timeline"])
    return settings(**figures)


def draws_record(draws: Draws, folder: str = "draws") -> tuple[Record, Arrays]:
    record = {
        "chains": int(draws.chains),
        "method": draws.method,
        "exact": bool(draws.exact),
        "troubles": list(draws.troubles),
        "members": list(draws.members),
        "held_out": None,
    }
    arrays = draws.arrays(folder)
    if draws.held_out:
        record["held_out"], pilots = draws_record(draws.held_out.draws, "pilots")
        arrays |= pilots | {"held_out": draws.held_out.rows}
    return record, arrays


def draws_from(
    record: Record, arrays: Arrays, settings: LikelihoodSettings, folder: str = "draws"
) -> Draws:
    """Raises ValueError where the parts do not fit together."""
    held_out = None
    if pilots := record.get("held_out"):
        held_out = HeldOut(draws_from(pilots, arrays, settings, "pilots"), arrays["held_out"])
    draws = Draws.from_arrays(
        arrays,
        folder,
        chains=record["chains"],
        method=str(record["method"]),
        exact=bool(record["exact"]),
        troubles=tuple(map(str, record["troubles"])),
        members=tuple(map(str, record.get("members", ()))),
        held_out=held_out,
    )
    check_draws(draws, settings)
    return draws


def check_draws(draws: Draws, settings: LikelihoodSettings) -> None:
    """Raise ValueError for draws that would predict nonsense."""
    likelihood = likelihood_of(settings)
    if not isinstance(draws.chains, int) or draws.chains < 1 or len(draws) % draws.chains:
        raise ValueError("the chains differ in length")
    networks = (len(draws.outputs), draws.noise_networks is not None)
    if networks != (likelihood.outputs, likelihood.has_noise_network):
        raise ValueError("the networks are not those of the likelihood")
    for stack in draws.stacks:
        if len(stack) != len(draws) or stack.sizes[0, 0] != draws.networks.sizes[0, 0]:
            raise ValueError("the networks do not match each other")
        if not (np.isfinite(stack.weights).all() and np.isfinite(stack.biases).all()):
            raise ValueError("some weights are not finite")
    effects, shape = draws.level_effects, (len(draws), len(draws.stacks))
    if effects is not None and (effects.shape[:-1] != shape or not np.isfinite(effects).all()):
        raise ValueError("the levels' effects do not match the networks")
    if draws.sizes is not None and (draws.sizes.shape != (len(draws),) or draws.sizes.min() < 1):
        raise ValueError("the sizes do not match the networks")
    if draws.parameters.keys() != likelihood.ranges.keys():
        raise ValueError("the parameters are not those of the likelihood")
    for name, (least, most) in likelihood.ranges.items():
        values = draws.parameters[name]
        if len(values) != len(draws) or not np.all((least < values) & (values < most)):
            raise ValueError("some of the noise's parameters are out of range")


def _member_record(member: Member) -> Record:
    boxes = member.boxes and asdict(member.boxes)
    return vars(member) | {"layers": _layers_record(member.layers), "boxes": boxes}


def _member_from(record: Record) -> Member:
    boxes = record["boxes"] and Boxes(**record["boxes"])
    parts: Record = record | {"layers": _layers_from(record["layers"]), "boxes": boxes}
    return Member(**parts)


def _architecture_record(architecture: Architecture) -> Record:
    return {name: int(value) for name, value in asdict(architecture).items()}


def _layers_record(layers: tuple[LayerPrior, ...]) -> Record:
    """Each distinct prior is written once: one given as a table may serve dozens of layers."""
    priors: list[Record] = []

    def position(prior: Prior) -> int:
        if (description := prior_to_dict(prior)) not in priors:
            priors.append(description)
        return priors.index(description)

    def record_of(layer: LayerPrior) -> Record:
        record: Record = {"weights": position(layer.weights), "biases": position(layer.biases)}
        if choices := layer.hyperprior:
            record["hyperprior"] = {
                "inclusions": [float(x) for x in choices.inclusions],
                "inclusion_probabilities": [float(x) for x in choices.inclusion_probabilities],
                "slabs": [position(slab) for slab in choices.slabs],
                "slab_probabilities": [float(x) for x in choices.slab_probabilities],
            }
        return record

    return {"maps": [record_of(layer) for layer in layers], "priors": priors}


def _layers_from(record: Record) -> tuple[LayerPrior, ...]:
    priors = [prior_from_dict(description) for description in record["priors"]]

    def layer_from(layer: Record) -> LayerPrior:
        hyperprior = None
        if choices := layer.get("hyperprior"):
            choices = choices | {"slabs": [priors[position] for position in choices["slabs"]]}
            hyperprior = Hyperprior(**{name: tuple(values) for name, values in choices.items()})
        return LayerPrior(priors[layer["weights"]], priors[layer["biases"]], hyperprior)

    return tuple(layer_from(layer) for layer in record["maps"])
