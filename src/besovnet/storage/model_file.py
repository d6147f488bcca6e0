"""A fit to and from its file."""

import math
from dataclasses import fields, replace
from typing import Any

import numpy as np

from besovnet.fit import Fit
from besovnet.likelihoods.limits import Limits
from besovnet.model.clusters import with_clusters
from besovnet.model.observations import Observations
from besovnet.posterior.draws import Draws, HeldOut
from besovnet.posterior.predictive import Posterior
from besovnet.posterior.rare import Rare
from besovnet.storage import archive, records

# The fields of a `Fit` and of its `Posterior` that the document holds under their own names.
_OF_FIT = ("seed", "specification", "encoder", "target_name", "grouped", "notices")
_OF_RUN = ("interrupted", "state_release")
_OF_POSTERIOR = ("center", "scale", "clip", "limits", "extrapolates", "levels", "noise_range")

# The entries that files of the earlier formats lack, with the values that they imply.
_FORMAT_2: dict[str, Any] = {"grouped": False, "extrapolates": False, "levels": []}
_FORMAT_1: dict[str, Any] = {"usual": None, "classes": None, "set_aside": [], "notices": []}


def save(fit: Fit, path: archive.PathLike) -> None:
    draws, arrays = records.draws_record(fit.draws)
    table, table_arrays = records.table_record(fit.table)
    document = {
        "settings": records.settings_record(fit.settings),
        **records.fields_record(fit, _OF_FIT + _OF_RUN),
        **records.fields_record(fit.posterior, _OF_POSTERIOR),
        "table": table,
        "outcome": records.outcome_record(fit.outcome),
        "set_aside": np.flatnonzero(fit.set_aside).tolist(),
        "far": np.flatnonzero(fit.far).tolist(),
        "draws": draws,
    }
    rows = fit.observations.arrays()
    rows["target"] = rows.pop("y")
    arrays |= rows | table_arrays | records.filed_under("state", fit.state)
    if rare := fit.posterior.rare:
        arrays |= records.filed_under("rare", {n: np.asarray(v) for n, v in vars(rare).items()})
    archive.write(path, "model", document, arrays)


def load(path: archive.PathLike) -> Fit:
    with archive.reading(path, "model") as (document, arrays):
        is_old, document = document["format"] < 3, _migrated(document)
        parts = records.fields_from(document, Fit, _OF_FIT + _OF_RUN)
        likelihood, y = parts["specification"].likelihood, arrays["target"]
        rare: dict[str, Any] = records.found_under("rare", arrays)
        posterior = Posterior(
            records.draws_from(document["draws"], arrays, likelihood),
            settings=likelihood,
            seed=parts["seed"],
            rare=Rare(**rare) if rare else None,
            **records.fields_from(document, Posterior, _OF_POSTERIOR),
        )
        optional = (arrays.get(each.name) for each in fields(Observations)[2:])
        set_aside, far = np.zeros((2, len(y)), bool)
        set_aside[document["set_aside"]], far[document["far"]] = True, True
        fit = Fit(
            settings=records.settings_from(document["settings"]),
            table=records.table_from(document["table"], arrays, len(y)),
            observations=Observations(arrays["inputs"], y, *optional),
            outcome=records.outcome_from(document["outcome"], likelihood),
            set_aside=set_aside,
            far=far,
            posterior=posterior,
            state=records.found_under("state", arrays),
            **parts,
        )
        _check(fit)
    return _with_clusters(fit) if is_old else fit


def _migrated(document: dict[str, Any]) -> dict[str, Any]:
    if document["format"] == 1:
        document = _FORMAT_1 | document
    if document["format"] <= 2:
        outcome = {"labels": document["classes"]} if document["classes"] else {}
        limits = document["usual"] and [*document["usual"], False]  # They were never firm.
        document = _FORMAT_2 | document | {"limits": limits, "outcome": outcome}
    if "far" not in document:  # Up to format 3, False was the default of `keep_outliers`.
        keeps = document["settings"].get("keep_outliers") or None
        document |= {"far": [], "settings": document["settings"] | {"keep_outliers": keeps}}
    return document


def _with_clusters(fit: Fit) -> Fit:
    """Find the clusters of a fit from before format 3, whose files record none.

    Its cross-validation chains held out single rows. That says nothing about a table of
    frequencies or of copied rows, so for such a table their draws are dropped.
    """
    data, columns = fit.observations, fit.encoder.groups.values()
    data = with_clusters(data, fit.outcome.weights.cases(data), columns)
    has_frequencies = fit.outcome.weights.repeats(data).mean() >= 2
    has_copies = data.cluster_ids.max() + 1 < 0.95 * len(data)
    draws = replace(fit.draws, held_out=None) if has_frequencies or has_copies else fit.draws
    return replace(fit, observations=data, posterior=replace(fit.posterior, draws=draws))


def _check(fit: Fit) -> None:
    """Raise ValueError unless the parts of a loaded fit agree, since compiled code trusts them."""
    posterior, held_out, data = fit.posterior, fit.draws.held_out, fit.observations
    limits = posterior.limits or Limits(0, 0)
    rows, inputs = len(fit.table), fit.draws.networks.sizes[0, 0]
    sound = (
        all(
            array.shape == ((rows, inputs) if name == "inputs" else (rows,))
            and array.dtype == np.float64
            and np.isfinite(array).all()
            for name, array in data.arrays().items()
        )
        and fit.encoder.transform(fit.table.iloc[:1]).shape == (1, inputs)
        and math.isfinite(posterior.center)
        and 0 < posterior.scale < math.inf
        and 0 <= posterior.clip < math.inf
        and 0 < posterior.noise_range[0] <= posterior.noise_range[1] < math.inf
        and -math.inf < limits.low <= limits.high < math.inf
        and all(0 <= trend < math.inf for trend in limits.trends)
        and posterior.levels in ((), tuple(map(tuple, fit.encoder.levels)))
        and posterior.likelihood.classes == len(fit.outcome.labels)
        and (posterior.rare is None or _is_sound(posterior.rare, len(fit.draws), inputs))
        and (held_out is None or _holds_rows_out(fit, held_out))
        and np.all(np.array([data.weights, data.exposures, data.sizes]) > 0)
        and fit.outcome.reader.allows(data.y)
    )
    if not sound:
        raise ValueError("the parts of the model do not fit together")
    _check_against_rows(fit, fit.draws)
    if held_out:
        _check_against_rows(fit, held_out.draws)


def _check_against_rows(fit: Fit, draws: Draws) -> None:
    posterior = fit.posterior.with_draws(draws)
    rows = posterior.standard(fit.data)
    if draws.networks.sizes[0, 0] != rows.inputs.shape[1]:
        raise ValueError("the networks read other inputs")
    effects, size = draws.level_effects, sum(len(group) + 1 for group in posterior.levels)
    if effects is not None and effects.shape[-1] != size:
        raise ValueError("the effects are those of other levels")
    start = posterior.likelihood.start(rows)
    if any(values.shape[1:] != start[name].shape for name, values in draws.parameters.items()):
        raise ValueError("the likelihood's parameters have the wrong shape")
    # A trial prediction fails where parameters are out of order, as an ordinal model's cuts can be.
    with np.errstate(invalid="raise"):
        posterior.distribution(rows[:1]).pointwise_log_density(rows.y[:1])


def _is_sound(rare: Rare, draws: int, inputs: int) -> bool:
    sizes, terms = len(rare.excesses), len(rare.reads)
    shapes = [(sizes,), (draws, sizes), (terms,), (draws, terms), (), (), ()]
    parts = vars(rare).values()
    if list(map(np.shape, parts)) != shapes or not all(np.isfinite(each).all() for each in parts):
        return False
    return bool(np.all(rare.rates > 0) and np.isin(rare.reads, range(inputs)).all())


def _holds_rows_out(fit: Fit, held_out: HeldOut) -> bool:
    """Whether there is a share from 0 to 1 for each cross-validation chain and each row."""
    (chains, rows), shares = held_out.rows.shape, held_out.rows
    sizes = len(fit.data), len(fit.outcome.weights.merged(fit.data)[0])
    are_shares = 0 <= shares.min() <= shares.max() <= 1
    return are_shares and chains == held_out.draws.chains and rows in sizes
