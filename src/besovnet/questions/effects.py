"""Every column's effect in one table: a contrast for each step, which is a pair of its values."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd

from besovnet.errors import InputError, marked
from besovnet.fit import Fit
from besovnet.posterior.remembering import Remembering
from besovnet.questions import response
from besovnet.questions.axes import Axis
from besovnet.questions.contrasts import contrast
from besovnet.questions.overlap import MOST_ARMS, sizes
from besovnet.tables.wording import listing

# A fit costs as much as 50 or more predictions of its rows, and a step costs two. So if there are
# more steps than this, they share that much work, and each starts from a sample of the rows.
_WHOLE_STEPS, _FEWEST_ROWS = 10, 32
_MOST_QUOTED = 3  # A warning quotes the notes on this many columns.
# A number steps from its 10th to its 90th percentile, since a flexible fit measures a short step
# much less precisely than a straight line does. Where those are equal, the next tail is tried.
_TAILS = (0.1, 0.05, 0.01, 0.0)


def effects(
    fit: Fit,
    scale: str = "response",
    columns: Iterable[str | int] | None = None,
    level: float = 0.95,
    *,
    ratio: bool = False,
    corrected: bool = True,
    labels: Sequence[Any] = (None,),
) -> pd.DataFrame:
    """The estimator's table, with a further column `note` that holds each contrast's warnings.

    `labels` are the classes to answer for. Several are stacked, under the index level "class".
    """
    response.is_link(fit, scale)  # A bad scale is refused here, or each row would note it.
    names = fit.encoder.columns if columns is None else map(fit.encoder.name_of, columns)
    asked = [(name, *step) for name in dict.fromkeys(names) for step in steps(fit, name)]
    inputs = fit.observations.inputs
    sample = min(max(len(inputs) * _WHOLE_STEPS // max(len(asked), 1), _FEWEST_ROWS), len(inputs))
    options = {"scale": scale, "level": level, "ratio": ratio, "corrected": corrected}

    @cache
    def views() -> list[Fit]:
        """A fit for each class. They share the networks' values, and are freed with the table."""
        own = replace(fit, posterior=Remembering.of(fit.posterior, inputs))
        return [own if label is None else response.focused(own, label) for label in labels]

    def compute(name: str, a: Any, b: Any) -> list[dict[str, Any]]:
        if isinstance(posterior := views()[0].posterior, Remembering):
            posterior.known.clear()  # This frees the rows of the previous step.
        size = None if name == fit.treatment else sample
        return [_row(view, name, a, b, sample=size, **options) for view in views()]

    key = ("effect", sample, *options.values(), *labels)
    found = [fit.kept((*key, step), partial(compute, *step)) for step in asked]
    index = pd.Index([name for name, _, _ in asked], name="column")
    header = ["from", "to", *response.ENDS, "probability_positive", "corrected", "note"]
    tables = [pd.DataFrame([each[i] for each in found], index, header) for i in range(len(labels))]
    return pd.concat(tables, keys=list(labels), names=["class"]) if len(labels) > 1 else tables[0]


def caveat(table: pd.DataFrame) -> str:
    """The notes on a table of effects as one warning, or "" if there are none."""
    notes = table["note"][table["note"] != ""].groupby(level="column", sort=False).first()
    text = " ".join(notes[:_MOST_QUOTED])
    if others := list(notes.index[_MOST_QUOTED:]):
        text += f" The contrasts of {listing(others)} have warnings too."
    return text


def _row(fit: Fit, name: str, a: Any, b: Any, **options: Any) -> dict[str, Any]:
    """A contrast that cannot be made, such as one past a level's follow-up, has no figures."""
    notes: list[str] = []
    try:
        table = contrast(fit, name, a, b, notes=notes, **options)
        row = table.iloc[0].to_dict() | {"corrected": table.attrs["corrected"]}
    except InputError as error:
        row, notes = {"corrected": False}, [str(error)]
    a, b = (pd.Timestamp(each) if isinstance(each, np.datetime64) else each for each in (a, b))
    return {"from": a, "to": b, **row, "note": " ".join(notes)}


def steps(fit: Fit, column: str | int) -> list[tuple[Any, Any]]:
    """A category compares each level with its first, and a treatment each arm with its control.

    Any other number or date takes one step. A column with one value takes none.
    """
    axis = Axis.of(fit, column)
    is_treatment = axis.name == fit.treatment
    control = control_of(axis, fit.settings.get("control")) if is_treatment else None
    values = axis.grid() if axis.kind == "category" else axis.observed(MOST_ARMS + 1)
    if axis.kind == "category" or len(values) <= (MOST_ARMS if is_treatment else 1):
        first = values[0] if control is None and len(values) else control
        return [(first, each) for each in values if each != first]
    present = ~pd.isna(axis.training)
    values, places = np.unique(axis.training[present], return_inverse=True)
    cases = np.bincount(places, sizes(fit)[present])
    if control is not None:  # The control of a dose is compared with the median of the others.
        return [(control, _quantiles(values, cases * (values != control), [0.5])[0])]
    if len(values) <= MOST_ARMS:
        return [_most_telling(axis, values, cases)]
    pairs = (_quantiles(values, cases, [tail, 1 - tail]) for tail in _TAILS)
    return [next((low, high) for low, high in pairs if low != high)]


def control_of(axis: Axis, control: Any) -> Any:
    """The user's control as the column spells it, or None. It must be a value in training."""
    if control is None:
        return None
    seen = axis.grid() if axis.kind == "category" else axis.observed(len(axis.training))
    wanted = axis.encode(axis.checked([control]))
    is_same = np.isclose(axis.encode(seen), wanted, rtol=0, atol=1e-9).all(axis=1)
    if not is_same.any():
        raise InputError(marked("No row has the value of {control=}. Give one of the treatment's."))
    return seen[is_same.argmax()]


def _quantiles(values: np.ndarray, cases: np.ndarray, levels: list[float]) -> np.ndarray:
    total = np.cumsum(cases)
    return values[np.searchsorted(total, np.array(levels) * total[-1])]


def _most_telling(axis: Axis, values: np.ndarray, cases: np.ndarray) -> tuple[Any, Any]:
    """The two of a few values whose rows would show a straight trend most precisely.

    Their contrast rests on those rows alone, so they should be far apart, and both be common.
    """
    x = axis.to_numbers(values)
    precision = (x - x[:, None]) / np.sqrt(1 / cases + 1 / cases[:, None])
    low, high = np.unravel_index(precision.argmax(), precision.shape)
    return values[low], values[high]
