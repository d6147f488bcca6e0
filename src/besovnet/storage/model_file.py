"""A fit to and from its file."""

from __future__ import annotations

import math
from dataclasses import fields, replace
from typing import Any

import numpy as np

from besovnet.encoding.encoder import Encoder
from besovnet.fit import Fit
from besovnet.likelihoods.limits import Limits
from besovnet.model.clusters import with_clusters
from besovnet.model.observations import Observations
from besovnet.posterior.draws import HeldOut
from besovnet.posterior.predictive import Posterior
from besovnet.storage import archive, records, training

# What a file of each format leaves unsaid. Its specification and draws have defaults of their own.
_FORMAT_2: dict[str, Any] = {"grouped": False, "extrapolates": False, "levels": []}
_FORMAT_1: dict[str, Any] = {"usual": None, "classes": None, "set_aside": [], "notices": []}


def save(fit: Fit, path: archive.PathLike) -> None:
    posterior = fit.posterior
    draws, arrays = records.draws_record(posterior.draws)
    table, table_arrays = training.table_record(fit.table)
    document = {
        "settings": records.settings_record(fit.settings),
        "seed": fit.seed,
        "specification": records.specification_record(fit.specification),
        "encoder": fit.encoder.to_dict(),
        "table": table,
        "target_name": fit.target_name,
        "outcome": training.outcome_record(fit.outcome),
        "set_aside": np.flatnonzero(fit.set_aside).tolist(),
        "grouped": fit.grouped,
        "notices": list(fit.notices),
        "center": posterior.center,
        "scale": posterior.scale,
        "clip": posterior.clip,
        "limits": posterior.limits,
        "extrapolates": posterior.extrapolates,
        "levels": posterior.levels,
        "noise_range": posterior.noise_range,
        "draws": draws,
        "interrupted": fit.interrupted,
        "state_release": fit.state_release,
    }
    rows = fit.observations.arrays()
    rows["target"] = rows.pop("y")
    arrays |= rows | table_arrays | records.filed_under("state", fit.state)
    archive.write(path, "model", document, arrays)


def load(path: archive.PathLike) -> Fit:
    with archive.reading(path, "model") as (document, arrays):
        is_old, document = document["format"] < 3, _migrated(document)
        specification = records.specification_from(document["specification"])
        y, limits = arrays["target"], document["limits"]
        set_aside = np.zeros(len(y), bool)
        set_aside[document["set_aside"]] = True
        fit = Fit(
            settings=records.settings_from(document["settings"]),
            seed=int(document["seed"]),
            specification=specification,
            encoder=Encoder.from_dict(document["encoder"]),
            table=training.table_from(document["table"], arrays, len(y)),
            observations=Observations(
                arrays["inputs"], y, *(arrays.get(each.name) for each in fields(Observations)[2:])
            ),
            target_name=document["target_name"],
            outcome=training.outcome_from(document["outcome"], specification.likelihood),
            grouped=bool(document["grouped"]),
            set_aside=set_aside,
            notices=tuple(map(str, document["notices"])),
            posterior=Posterior(
                records.draws_from(document["draws"], arrays, specification.likelihood),
                center=float(document["center"]),
                scale=float(document["scale"]),
                clip=float(document["clip"]),
                noise_range=_pair(*document["noise_range"]),
                settings=specification.likelihood,
                limits=limits
                and Limits(*_pair(*limits[:2]), tuple(map(float, limits[2])), any(limits[3:])),
                extrapolates=bool(document["extrapolates"]),
                levels=tuple(tuple(map(int, group)) for group in document["levels"]),
                seed=int(document["seed"]),
            ),
            interrupted=bool(document["interrupted"]),
            state=records.found_under("state", arrays),
            state_release=str(document["state_release"]),
        )
        _check(fit)
    return _with_clusters(fit) if is_old else fit


def _migrated(document: dict[str, Any]) -> dict[str, Any]:
    if document["format"] == 1:
        document = _FORMAT_1 | document
    if document["format"] <= 2:
        outcome = {"labels": document["classes"]} if document["classes"] else {}
        document = _FORMAT_2 | document | {"limits": document["usual"], "outcome": outcome}
    return document


def _with_clusters(fit: Fit) -> Fit:
    """Before format 3, pilots held out single lines, which cannot judge frequencies or copies."""
    data, columns = fit.observations, fit.encoder.groups.values()
    data = with_clusters(data, fit.outcome.weights.cases(data), columns)
    if fit.outcome.weights.repeats(data).mean() >= 2 or data.cluster_ids.max() + 1 < 0.95 * len(
        data
    ):
        fit = replace(
            fit, posterior=replace(fit.posterior, draws=replace(fit.draws, held_out=None))
        )
    return replace(fit, observations=data)


def _pair(low: float, high: float) -> tuple[float, float]:
    if not -math.inf < low <= high < math.inf:
        raise ValueError("a range is out of order")
    return float(low), float(high)


def _check(fit: Fit) -> None:
    posterior, held_out = fit.posterior, fit.draws.held_out
    rows, inputs = len(fit.table), fit.draws.networks.sizes[0, 0]
    sound = (
        all(
            array.shape == ((rows, inputs) if name == "inputs" else (rows,))
            and array.dtype == np.float64
            and np.isfinite(array).all()
            for name, array in fit.observations.arrays().items()
        )
        and fit.encoder.transform(fit.table.iloc[:1]).shape == (1, inputs)
        and math.isfinite(posterior.center)
        and 0 < posterior.scale < math.inf
        and 0 <= posterior.clip < math.inf
        and posterior.noise_range[0] > 0
        and all(0 <= trend < math.inf for trend in (posterior.limits or Limits(0, 0)).trends)
        and posterior.levels in ((), tuple(map(tuple, fit.encoder.levels)))
        and posterior.likelihood.classes == len(fit.outcome.labels)
        and (held_out is None or _holds_rows_out(fit, held_out))
    )
    if not (sound and _has_possible_rows(fit)):
        raise ValueError("the parts of the model do not fit together")
    for draws in (fit.draws, *([held_out.draws] if held_out else [])):
        if draws.networks.sizes[0, 0] != inputs:
            raise ValueError("the networks read other inputs")
        effects, size = draws.level_effects, sum(len(group) + 1 for group in posterior.levels)
        if effects is not None and effects.shape[-1] != size:
            raise ValueError("the effects are those of other levels")
        # This fails if a parameter has the wrong shape, or is out of order.
        with np.errstate(invalid="raise"):
            distribution = replace(posterior, draws=draws).distribution(
                posterior.standard(fit.data[:1])
            )
            distribution.pointwise_log_density(posterior.standardise(fit.data.y[:1]))
        if distribution.expectations.shape[1] != len(fit.outcome.scoring.targets(fit.data[:1])):
            raise ValueError("the draws are for other classes")


def _holds_rows_out(fit: Fit, held_out: HeldOut) -> bool:
    (pilots, rows), shares = held_out.rows.shape, held_out.rows
    sizes = len(fit.data), len(fit.outcome.weights.merged(fit.data)[0])
    return (
        pilots == held_out.draws.chains and rows in sizes and 0 <= shares.min() <= shares.max() <= 1
    )


def _has_possible_rows(fit: Fit) -> bool:
    data = fit.observations
    sizes_are_positive = np.all(np.array([data.weights, data.exposures, data.sizes]) > 0)
    return bool(sizes_are_positive and fit.outcome.reader.allows(data.y))
