"""Which rows of a survival fit had the event. The user must say, and it is never guessed."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

from besovnet.errors import BesovWarning, InputError, argument
from besovnet.estimator.user_column import UserColumn
from besovnet.tables.labels import are_booleans, boolean_form, normal_form, unify_spellings
from besovnet.tables.values import as_objects, as_text, tidy
from besovnet.tables.wording import listing, quote


def times_and_events(y: Any, event: Any, X: Any, chosen: Any) -> tuple[Any, np.ndarray]:
    """The times as they were given, and a mask of the events. `chosen` is the `event_value`.

    y may also be scikit-survival's structured array, which holds both.
    """
    if names := getattr(getattr(y, "dtype", None), "names", None):
        flags = [name for name in names if y.dtype[name].kind == "b"]
        if len(names) != 2 or len(flags) != 1 or event is not None:
            raise InputError(
                "A structured y must have two fields, a Boolean for the event and the time, and "
                "then event= is left out."
            )
        (time,) = set(names) - set(flags)
        return pd.Series(y[time], name=time), y[flags[0]]
    if y is not None and event is None:
        raise InputError(
            "Say which times are events and which are censored: pass event=. If none is "
            "censored, pass event=True."
        )
    if y is None or isinstance(event, bool):
        return y, np.full(len(X), event)
    labels = _labels(UserColumn(event, X, "event"))
    found = pd.unique(labels).tolist()
    # Yes and no must be named, since the column could be "died" or "alive".
    if chosen is None and not set(map(normal_form, found)) <= {"0", "1", "false", "true"}:
        example = found[-1] if not found[-1].isdecimal() else int(found[-1])
        raise InputError(
            f"The event has the values {listing(found)}. Say which one marks the event, as in "
            + argument("event_value", example)
            + ", or give True and False. All others then count as censored."
        )
    if chosen is None:
        return y, np.isin(labels, [each for each in found if boolean_form(each) == "1"])
    return y, np.isin(labels, _matches(found, chosen))


def _labels(column: UserColumn) -> np.ndarray:
    """The values as text, with the spellings of each merged as they are in a category."""
    labels, merged = unify_spellings(_tidied(column.labels()))
    if len(blank := np.flatnonzero(labels == "")):
        raise InputError(
            f"{column.title} is empty in {column.place(blank[0])}. Drop the rows without one."
        )
    if merged:
        pairs = ", and ".join(f"{quote(old)} as {quote(new)}" for old, new in merged[:3])
        warnings.warn(f"The event is read with {pairs}.", BesovWarning, stacklevel=5)
    return labels


def _matches(found: list[str], chosen: Any) -> list[str]:
    """The labels that are spellings of `chosen`. Short codes, such as D and d, stay apart."""
    (wanted,) = _tidied([chosen])
    if wanted in found and wanted.isalpha():
        return [wanted]
    form = boolean_form if are_booleans([*found, wanted]) else normal_form
    matches = [each for each in found if form(each) == form(wanted)]
    if not matches and len(found) > 1:
        raise InputError(
            f"No row has the event value {quote(chosen)}. The values are {listing(found)}."
        )
    return matches


def _tidied(values: Any) -> np.ndarray:
    return as_objects(tidy(as_text(pd.Series(values))))
