"""Where the mean response jumps: the changes of that kind."""

from __future__ import annotations

import pandas as pd

from besovnet.fit import Fit
from besovnet.questions.changes import changes

_COLUMNS = ["location", "lower", "upper", "size", "probability", "size_lower", "size_upper"]


def jumps(fit: Fit, column: str | int | None = None, min_probability: float = 0.25) -> pd.DataFrame:
    """The table that the estimator's method of this name describes."""
    table = changes(fit, column, min_probability)
    return table.loc[table["kind"] == "jump", _COLUMNS].reset_index(drop=True)
