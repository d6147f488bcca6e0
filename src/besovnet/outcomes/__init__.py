"""What y is, one file each. Callers ask an outcome, and never test which one it is.

To add one, subclass `base.Outcome`, whose defaults are those of a real number, and list it here. It
needs a `name`, its `families` and a `baseline`. If no existing `form` suits it, add its plots to
report/sections.py and its columns to cli/predict.py. A column that it `needs` or `takes`, as
survival does `event`, is a field in model/observations.py.
"""

from __future__ import annotations

import numpy as np

from besovnet.likelihoods import likelihood_of
from besovnet.likelihoods.base import Likelihood
from besovnet.model.specification import LikelihoodSettings
from besovnet.outcomes.amounts import Amounts
from besovnet.outcomes.base import Outcome
from besovnet.outcomes.classes import Classes
from besovnet.outcomes.counts import Counts
from besovnet.outcomes.numbers import Numbers
from besovnet.outcomes.ordered import OrderedClasses
from besovnet.outcomes.shares import Shares
from besovnet.outcomes.successes import Successes
from besovnet.outcomes.times import Times
from besovnet.outcomes.zero_or_amount import ZeroOrAmount

_OUTCOMES = (
    Numbers,
    Amounts,
    Counts,
    Classes,
    OrderedClasses,
    ZeroOrAmount,
    Shares,
    Successes,
    Times,
)


def outcome_for(family: type[Likelihood]) -> Outcome:
    """The outcome that a likelihood samples, before it has read any y."""
    return next(each for each in _OUTCOMES if family in each.families)(family)


def outcome_of(settings: LikelihoodSettings) -> Outcome:
    """That of a model, with its classes, if it has any, labelled by their positions."""
    likelihood = likelihood_of(settings)
    return outcome_for(type(likelihood)).labelled(np.arange(likelihood.classes)).under(settings)
