"""Reads y, and the arguments that go with it, such as weights and exposure, into observations."""

from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np

from besovnet import validation
from besovnet.encoding import inputs
from besovnet.errors import InputError
from besovnet.estimator import families
from besovnet.estimator.settings import likelihood_for
from besovnet.estimator.user_column import UserColumn
from besovnet.model.observations import Observations
from besovnet.outcomes import outcome_for
from besovnet.outcomes.base import Outcome


class Arguments(NamedTuple):
    """The checked arguments of `fit`, without the rows whose weight, exposure or trials are 0."""

    settings: dict[str, Any]
    outcome: Outcome
    X: Any
    data: Observations  # y and what goes with it, without inputs
    rows: np.ndarray  # the rows' positions in the user's table
    target: UserColumn  # y as the user gave it, at all rows

    @classmethod
    def read(cls, settings: dict[str, Any], X: Any, y: Any, **known: Any) -> Self:
        """`known` holds the other arguments that have a value for each row."""
        X = inputs.checked_table(X, least_rows=2)
        target = UserColumn(y, X)
        outcome = outcome_for(likelihood_for(settings))
        if settings["family"] == "classes" and target.order is not None:
            outcome = families.outcome_named("ordinal")
        if settings["weight_type"] not in (allowed := ("auto", *outcome.weights.types)):
            wanted = validation.alternatives([*map(repr, allowed)]) + " for this family"
            raise validation.refusal("weight_type", wanted, settings["weight_type"])
        columns = _columns(outcome, X, known) | {"y": target}
        families.require_needed(outcome, columns)
        weights, sizes = _weights_and_sizes(outcome, columns, may_be_zero=True)
        rows = np.arange(len(X)) if weights is None else np.flatnonzero(weights)
        if not len(rows):
            raise InputError("Every weight is zero. At least two rows need a positive one.")
        outcome, values = outcome.read(target, rows)
        data = Observations(np.empty((len(X), 0)), np.zeros(len(X)), weights, sizes)[rows]
        # A row whose exposure or number of trials is 0 says nothing about the rate.
        is_exposed, size = data.exposures > 0, outcome.reader.size
        if len(bad := np.flatnonzero(~is_exposed & (values != 0))):
            raise InputError(
                f"{target.title} is {values[bad[0]]:g} in {target.place(rows[bad[0]])}, whose "
                f"{size} is 0. Correct the {size}, or drop the row."
            )
        data, rows = replace(data, y=values)[is_exposed], rows[is_exposed]
        if len(rows) < 2:
            raise InputError("A fit needs at least 2 rows whose weight and exposure are above 0.")
        outcome.reader.check(data := outcome.reader.completed(data, columns, rows))
        X = inputs.take(X, rows) if len(rows) < len(X) else X
        return cls(settings, outcome, X, data, rows, target)

    def column(self, name: str, values: Any) -> Any:
        """The rows' groups or times, of which the user gave one for each row of the whole table."""
        return UserColumn(values, self.target.X, name).at(self.rows)


def of_new_rows(outcome: Outcome, X: Any, **known: Any) -> Observations:
    """The arguments of a prediction or a score, such as `y` and `exposure`, with no inputs yet."""
    scored = {"y": UserColumn(known.pop("y"), X)} if "y" in known else {}
    y = outcome.reader.values(scored["y"]) if scored else np.full(len(X), np.nan)
    columns = _columns(outcome, X, known) | scored
    weights, sizes = _weights_and_sizes(outcome, columns, may_be_zero=False)
    data = Observations(np.empty((len(X), 0)), y, weights, sizes)
    return outcome.reader.completed(data, columns, np.arange(len(X)))


def _columns(outcome: Outcome, X: Any, known: dict[str, Any]) -> dict[str, UserColumn]:
    """The arguments that were given. Any that mean nothing for this outcome are refused."""
    given = {name: UserColumn(each, X, name) for name, each in known.items() if each is not None}
    families.refuse_unused(outcome, [name for name in given if name != "sample_weight"])
    return given


def _weights_and_sizes(outcome: Outcome, given: dict[str, UserColumn], may_be_zero: bool) -> list:
    """The weights, and the exposure or the trials. Each is None if it was not given."""
    names = "sample_weight", outcome.reader.size
    return [given[name].sizes(may_be_zero) if name in given else None for name in names]
