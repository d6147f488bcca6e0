"""From the arguments of `fit` to encoded training rows, for a fit and for a cross-validation."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from besovnet.encoding.encoder import Encoder
from besovnet.encoding.inputs import rounded
from besovnet.errors import warn
from besovnet.estimator.arguments import Arguments
from besovnet.estimator.outliers import sort_outliers
from besovnet.fit import Training
from besovnet.likelihoods.arms import Arms
from besovnet.model.clusters import with_clusters
from besovnet.model.rounded_copies import with_rounded_copies
from besovnet.questions.axes import Axis
from besovnet.questions.overlap import MOST_ARMS
from besovnet.questions.steps import control_of

_MOST_LEVELS = 12  # A category with more levels is not taken for the arms of a treatment.


def encoded(given: Arguments, ranks: bool = False, groups: Any = None) -> tuple[Training, Any]:
    """Encode X, find the clusters and the outliers, and warn of anything doubtful.

    The second result is the columns in use, with the pandas types that they were read as.
    """
    chosen, weights, name = given.settings, given.outcome.weights, given.target.name
    y = None if chosen["keep_outliers"] else given.data.y
    # A simulator's runs are placed by design. Those that crowd around an optimum leave no tails.
    encoder, typed = Encoder.fit_typed(given.X, ranks, y, squashes=chosen["noise"] != 0)
    table = encoder.table(typed)
    plain = replace(given.data, inputs=rounded(encoder.transform(typed)))

    asked = chosen["weight_type"]
    is_relative = plain.weight is not None and weights.type_of(plain, asked) == "relative"
    cases = np.ones(len(plain)) if is_relative else weights.cases(plain)
    codes = None if groups is None else pd.factorize(given.column("groups", groups))[0]
    data = with_clusters(plain, cases, encoder.groups.values(), codes)
    if groups is None:
        numbers = [column for column, kind in encoder.kinds.items() if kind == "number"]
        others = [at for each in encoder.kinds.keys() - numbers for at in encoder.groups[each]]
        data = with_rounded_copies(data, table[numbers].to_numpy(float), data.inputs[:, others])
    data = weights.as_relative(data) if is_relative else data

    set_aside, far, notices = sort_outliers(given, data)
    if name in table and np.array_equal(table[name], given.outcome.reader.original(data)):
        notices.insert(0, f"The target {name!r} is also a column of X. Drop it from X.")
    notices += weights.doubts(plain) if asked == "auto" else []
    for notice in (*encoder.notices, *notices):
        warn(notice)
    training = Training(
        settings=chosen,
        encoder=encoder,
        table=table,
        observations=data,
        target_name=name,
        outcome=given.outcome,
        set_aside=set_aside,
        far=far,
        grouped=groups is not None,
        notices=tuple(notices),
    )
    return training, typed


def arms_of(training: Training) -> Arms | None:
    """The treatment's values, if they are few. A control that no row has is refused."""
    if (name := training.treatment) is None:
        return None
    encoder, column = training.encoder, training.table[name]
    if (control := training.settings["control"]) is not None:
        control_of(Axis(encoder, name, column.to_numpy()), control)
    values = column.dropna().drop_duplicates()
    if not 2 <= len(values) <= (_MOST_LEVELS if encoder.kinds[name] == "category" else MOST_ARMS):
        return None
    codes = encoder.encode(name, values).tolist()
    return Arms(tuple(encoder.groups[name]), tuple(map(tuple, codes)))
