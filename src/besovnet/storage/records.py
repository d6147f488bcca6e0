"""The model's records as plain JSON and named arrays, and back.

`converter` writes a dataclass as a JSON object with a key for each field, and reads it back by the
fields' types. So renaming a field changes the file format. The hooks at the end of this file cover
the records whose layout in a file differs from their fields.
"""

import math
from collections.abc import Iterable
from dataclasses import asdict, replace
from datetime import date, datetime
from numbers import Real
from operator import attrgetter
from typing import Any, get_type_hints

import cattrs
import numpy as np
import pandas as pd
from cattrs.gen import make_dict_structure_fn, make_dict_unstructure_fn, override
from cattrs.strategies import configure_tagged_union

from besovnet.encoding.columns import CategoryColumn, Column
from besovnet.encoding.encoder import Encoder
from besovnet.errors import InputError
from besovnet.likelihoods import KINDS, likelihood_of
from besovnet.likelihoods.limits import Limits
from besovnet.model.priors import Prior, prior_from_dict, prior_to_dict
from besovnet.model.specification import Architecture, LayerPrior, LikelihoodSettings, Specification
from besovnet.outcomes import outcome_for
from besovnet.outcomes.base import Outcome
from besovnet.posterior.draws import Draws, HeldOut
from besovnet.storage.archive import Arrays

Record = dict[str, Any]
Layers = tuple[LayerPrior, ...]

converter = cattrs.Converter(forbid_extra_keys=True)

_OF_DRAWS = ("chains", "method", "exact", "troubles", "members")  # These are not arrays.
# A file lists all these settings for every likelihood. Those that one lacks have these values.
_UNUSED_SETTINGS: Record = {"sd": None, "shape": 0.01, "rate": 1e-5, "floor": 0.0, "weight": 1.0}
_UNUSED_SETTINGS |= {"offset": 0.0, "spread": 1.0, "classes": 0, "odds": 0.0, "exposure": 1.0}
_UNUSED_SETTINGS |= {"is_dispersed": True, "has_heaps": False, "timeline": None}


def fields_record(holder: object, names: Iterable[str]) -> Record:
    """Some fields of a dataclass, as JSON."""
    types = get_type_hints(type(holder))
    return {name: converter.unstructure(getattr(holder, name), types[name]) for name in names}


def fields_from(record: Record, holder: type, names: Iterable[str]) -> Record:
    """The values that `fields_record` wrote, as keywords for the dataclass `holder`."""
    types = get_type_hints(holder)
    return {name: converter.structure(record[name], types[name]) for name in names}


def filed_under(folder: str, arrays: Arrays) -> Arrays:
    return {f"{folder}/{name}": array for name, array in arrays.items()}


def found_under(folder: str, arrays: Arrays) -> Arrays:
    prefix = f"{folder}/"
    return {name[len(prefix) :]: a for name, a in arrays.items() if name.startswith(prefix)}


def settings_record(settings: Record) -> Record:
    """An estimator's settings. All but these three are plain JSON already."""
    prior = settings["prior"]
    return settings | {
        "prior": converter.unstructure(prior, Layers if isinstance(prior, tuple) else None),
        "architecture": converter.unstructure(settings["architecture"]),
        "p": "inf" if settings["p"] == math.inf else settings["p"],
    }


def settings_from(record: Record) -> Record:
    prior, architecture = record["prior"], record["architecture"]
    if isinstance(prior, dict):
        prior = prior_from_dict(prior) if "kind" in prior else _layers_from(prior)
    if isinstance(architecture, dict):
        architecture = Architecture(**architecture)
    return record | {"prior": prior, "architecture": architecture, "p": float(record["p"])}


def draws_record(draws: Draws, folder: str = "draws") -> tuple[Record, Arrays]:
    record, arrays = fields_record(draws, _OF_DRAWS) | {"held_out": None}, draws.arrays(folder)
    if draws.held_out:
        record["held_out"], held_out_arrays = draws_record(draws.held_out.draws, "pilots")
        arrays |= held_out_arrays | {"held_out": draws.held_out.rows}
    return record, arrays


def draws_from(
    record: Record, arrays: Arrays, settings: LikelihoodSettings, folder: str = "draws"
) -> Draws:
    """Raises ValueError where the parts do not fit together."""
    record = {"members": [], "held_out": None} | record  # format 1 has neither
    held_out = None
    if inner := record["held_out"]:
        held_out = HeldOut(draws_from(inner, arrays, settings, "pilots"), arrays["held_out"])
    description = fields_from(record, Draws, _OF_DRAWS)
    draws = Draws.from_arrays(arrays, folder, held_out=held_out, **description)
    implied = KINDS[settings.kind].implied
    lacking = {name: np.repeat(value[None], len(draws), 0) for name, value in implied.items()}
    draws = replace(draws, parameters=lacking | draws.parameters)
    check_draws(draws, settings)
    return draws


def check_draws(draws: Draws, settings: LikelihoodSettings) -> None:
    """Raise ValueError for draws that would predict nonsense."""
    likelihood = likelihood_of(settings)
    if draws.chains < 1 or len(draws) % draws.chains:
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
            raise ValueError("some of the likelihood's parameters are out of range")


def table_record(table: pd.DataFrame) -> tuple[list[Record], Arrays]:
    """The columns' descriptions and arrays. A label is stored as its position, or -1 if missing."""
    columns, arrays = [], {}
    for position, (name, values) in enumerate(table.items()):
        column: Record = {"name": name}
        array = values.to_numpy()
        if array.dtype.kind not in "fM":
            codes, labels = pd.factorize(array)
            array, column["labels"] = codes.astype(np.int32), list(labels)
        columns.append(column)
        arrays[f"table/{position}"] = array
    return columns, arrays


def table_from(columns: list[Record], arrays: Arrays, rows: int) -> pd.DataFrame:
    """Raises ValueError unless every column has this many `rows`."""
    table = {}
    for position, column in enumerate(columns):
        array = arrays[f"table/{position}"]
        if "labels" in column:
            array = np.array([*column["labels"], None], dtype=object)[array]
        table[column["name"]] = pd.Series(array, range(rows), array.dtype)
    return pd.DataFrame(table)


def outcome_record(outcome: Outcome) -> Record:
    """Each of the outcome's arrays of labels, by name."""
    own = vars(outcome).items()
    return {name: _labels_record(value) for name, value in own if isinstance(value, np.ndarray)}


def outcome_from(record: Record, settings: LikelihoodSettings) -> Outcome:
    lists: Record = {}
    for name, each in record.items():
        lists[name] = np.array([_label_from(label) for label in each["labels"]], each["dtype"])
    return replace(outcome_for(KINDS[settings.kind]), settings=settings, **lists)


def _labels_record(labels: np.ndarray) -> Record:
    plain = labels.astype({"M": str, "S": str, "m": int}.get(labels.dtype.kind, labels.dtype))
    return {"dtype": labels.dtype.str, "labels": [_label_record(x) for x in plain.tolist()]}


def _label_record(label: Any) -> Any:
    label = label.item() if isinstance(label, np.generic) else label
    if isinstance(label, pd.Interval) and isinstance(label.left, Real):  # as from pandas.cut
        return {"left": str(label.left), "right": str(label.right), "closed": label.closed}
    if isinstance(label, pd.Period):
        return {"period": label.ordinal, "frequency": label.freqstr}
    if isinstance(label, datetime):  # A zone's rules are not needed to tell moments apart.
        return {"moment": label.isoformat()}
    if isinstance(label, date):
        return {"date": label.isoformat()}
    if not isinstance(label, str | int | float):
        remedy = "Fit with text, numbers or dates as labels, such as y.astype(str)."
        raise InputError(f"The class {label!r} cannot be saved. {remedy}")
    return label


def _label_from(record: Any) -> Any:
    match record:
        case {"left": left, "right": right, "closed": closed}:
            return pd.Interval(float(left), float(right), closed)
        case {"period": ordinal, "frequency": frequency}:
            return pd.Period(ordinal=ordinal, freq=frequency)
        case {"moment": text}:
            return pd.Timestamp(text)
        case {"date": text}:
            return date.fromisoformat(text)
    return record


def _layers_record(layers: Layers) -> Record:
    """Each distinct prior is written once, and the layers refer to it by its position.

    A user's own density is written as a long table, and it may serve dozens of layers.
    """
    priors: list[Record] = []

    def position(prior: Prior) -> int:
        if (description := prior_to_dict(prior)) not in priors:
            priors.append(description)
        return priors.index(description)

    writer = cattrs.Converter(omit_if_default=True)
    writer.register_unstructure_hook(Prior, position)
    writer.register_unstructure_hook(float, float)
    return {"maps": writer.unstructure(layers, Layers), "priors": priors}


def _layers_from(record: Record, _: object = None) -> Layers:
    priors = [prior_from_dict(description) for description in record["priors"]]
    reader = cattrs.Converter(forbid_extra_keys=True)
    reader.register_structure_hook(Prior, lambda position, _: priors[position])
    return reader.structure(record["maps"], Layers)


def _likelihood_from(record: Record, _: object) -> LikelihoodSettings:
    """The `kind` says which record this is, and that record takes only its own settings."""
    own = get_type_hints(KINDS[record["kind"]])["settings"]
    return make_dict_structure_fn(own, converter, _cattrs_forbid_extra_keys=False)(record, own)


def _limits_from(values: list[Any], _: object) -> Limits:
    return Limits(*converter.structure(values, tuple[float, float, tuple[float, ...], bool]))


def _override(record: type, **rules: Any) -> None:
    """Have files hold some of a record's fields under other keys, or omit them."""
    converter.register_unstructure_hook(
        record, make_dict_unstructure_fn(record, converter, **rules)
    )
    converter.register_structure_hook(record, make_dict_structure_fn(record, converter, **rules))


for _plain in (bool, int, float):  # NumPy's scalars are not JSON.
    converter.register_unstructure_hook(_plain, _plain)
converter.register_unstructure_hook(Prior, prior_to_dict)
converter.register_unstructure_hook_func(lambda kind: kind == Layers, _layers_record)
converter.register_structure_hook_func(lambda kind: kind == Layers, _layers_from)
converter.register_unstructure_hook(LikelihoodSettings, lambda own: _UNUSED_SETTINGS | asdict(own))
converter.register_structure_hook(LikelihoodSettings, _likelihood_from)
converter.register_unstructure_hook(Limits, list)
converter.register_structure_hook(Limits, _limits_from)
_override(CategoryColumn, declared=override(omit_if_default=True))
configure_tagged_union(Column, converter, tag_generator=attrgetter("kind"), tag_name="kind")
_override(Specification, likelihood=override(rename="noise"))
_override(Encoder, parts=override(rename="columns"))
