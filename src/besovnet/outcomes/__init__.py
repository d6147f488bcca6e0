"""The kinds of y. Each is put together from the small parts in `parts/`.

Callers ask an outcome's parts, and never test which outcome they have. To add one, subclass
`base.Outcome`, choose or write each of its parts, and list it here. A further column that its
reader needs, as survival needs `event`, is a field in model/observations.py.
"""

import numpy as np

from besovnet.likelihoods import likelihood_of
from besovnet.likelihoods.base import Likelihood
from besovnet.model.specification import LikelihoodSettings
from besovnet.outcomes.base import Outcome
from besovnet.outcomes.classes import Classes
from besovnet.outcomes.numbers import Amounts, Counts, Numbers, Shares, Successes, ZeroOrAmount
from besovnet.outcomes.survival.outcome import Survival

_OUTCOMES = (Numbers, Amounts, Counts, Classes, ZeroOrAmount, Shares, Successes, Survival)


def outcome_for(family: type[Likelihood]) -> Outcome:
    """The outcome that a likelihood samples, before it has read any y."""
    return next(each for each in _OUTCOMES if family in each.families)(family)


def outcome_of(settings: LikelihoodSettings) -> Outcome:
    """The outcome of a model. Its classes, if it has any, are labelled by their positions."""
    likelihood = likelihood_of(settings)
    return outcome_for(type(likelihood)).labelled(np.arange(likelihood.classes)).under(settings)
