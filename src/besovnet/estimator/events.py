"""Which rows of a survival fit had the event. The user must say, and it is never guessed."""

from typing import Any

import numpy as np
import pandas as pd

from besovnet.errors import InputError, argument
from besovnet.estimator.user_column import UserColumn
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
    values = UserColumn(event, X, "event").labels()
    found = pd.unique(values).tolist()
    if chosen is not None:
        return y, np.isin(values, _matches(found, chosen))
    if not set(found) <= {0, 1}:
        raise InputError(
            f"The event has the values {listing([_shown(each) for each in found])}. "
            "Say which one marks the event, as in "
            + argument("event_value", _shown(found[-1]))
            + ", or give True and False. All others then count as censored."
        )
    return y, values == 1


def _matches(found: list[Any], chosen: Any) -> list[Any]:
    """The values that equal `chosen`. Text matches a number, since a command passes only text."""
    matches = [each for each in found if each == chosen or str(_shown(each)) == str(chosen)]
    if not matches and len(found) > 1:
        raise InputError(
            f"No row has the event value {quote(chosen)}. The values are "
            f"{listing([_shown(each) for each in found])}."
        )
    return matches


def _shown(value: Any) -> Any:
    return int(value) if isinstance(value, float) and value.is_integer() else value
