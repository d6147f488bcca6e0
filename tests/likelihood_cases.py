"""A small model under each likelihood, and how far a chain strays from it."""

from dataclasses import replace

import exactness as ex
import numpy as np
from exactness import direct, new_chain, with_fresh_data, worst_gap
from stated_likelihoods import settings_of

from besovnet.likelihoods import (
    KINDS,
    arms,
    beta,
    binomial,
    classes,
    conditionals,
    gaussian,
    hurdle,
    likelihood_of,
    log_f,
)
from besovnet.likelihoods.conditionals import Expansion
from besovnet.likelihoods.timeline import Timeline
from besovnet.model.priors import Gaussian, SpikeAndSlab, Student
from besovnet.model.specification import LayerPrior
from besovnet.outcomes import outcome_for
from besovnet.outcomes.parts.weights import Frequencies

VARIANTS = {
    "two classes": {"kind": "classes", "classes": 2},
    "beta without point masses": {"kind": "beta", "has_heaps": False},
    "beta with zeros only": {"kind": "beta", "heaped_ends": (True, False)},
    "binomial without overdispersion": {"kind": "binomial", "is_dispersed": False},
    "hazards with arms": {"kind": "hazards", "arms": arms.Arms((0,), ((-0.65,), (0.7,)))},
}
WEIGHT, EXPOSURE = (0.3, 1.0, 2.5, 1.0, 2.0), (0.5, 1.0, 3.0, 0.2, 2.0)
Y = {"number": [0.8, 0.7, 1.2, 1.0, 1.3], "count": [0, 1, 7, 1, 3], "class": [0, 0, 1, 2, 2]}
Y |= {"amount": Y["number"], "time": [0.0, 1.5, 3.2, 2.0, 0.6]}
Y_OF_KIND = {
    "hurdle": [0, 0.7, 2.5, 0, 1.3],
    "flexible hurdle": [0.5, 2.6, 0, 0, 1.3],
    "beta": [0, 0.45, 0.6, 1, 0.7],
    "binomial": [0, 1 / 3, 0.75, 1, 0.5],
}
# A row that enters before 0 is at risk in the jump there.
TRIALS, ENTRY = (1, 3, 8, 2, 6), (-1, 0.4, 2, 0, -1)
# Three periods, on a clock that jumps at 0 and at 2, and changes its pace within the last period.
KNOTS = (0, 0, 1, 1.7, 2, 2, 3, 4), (0, 0.1, 0.4, 0.5, 0.5, 0.9, 1.3, 1.5)
TIMELINE = Timeline(*KNOTS, (1, 2, 4), 4.0, 3.5, 0.6, arm_follow_ups=(4.0, 1.8))
FIGURES = {"shape": 4.0, "floor": 0.2, "offset": 0.4, "spread": 0.7, "classes": 3, "odds": 0.3}
FIGURES |= {"exposure": 1.3, "has_heaps": True, "timeline": TIMELINE}
SAMPLED = sorted(
    {member for kind in KINDS for member in likelihood_of(settings_of(kind, **FIGURES)).members}
)
CASES = [*SAMPLED, *VARIANTS]
STOPS = (4.0, 2.5, 3.2, 4.0, 0.6)
OUTCOMES = {kind: outcome_for(family) for kind, family in KINDS.items()}
COUNTED = {kind for kind, outcome in OUTCOMES.items() if isinstance(outcome.weights, Frequencies)}
# These priors have light tails, since under a log link heavy ones give counts that overflow.
TAME = tuple(
    LayerPrior(SpikeAndSlab(0.6, slab), SpikeAndSlab(0.8, Gaussian(0.7)))
    for slab in (Gaussian(1), Student(4, 0.8, 3), Student(4, 0.6, 1.5))
)


def narrow_priors(monkeypatch):
    """Under the usual priors, all five rows would fall in one class or point mass, or underflow."""
    monkeypatch.setattr(classes, "CUT_SD", 1.5)
    monkeypatch.setattr(arms, "SCALE", 0.3)
    monkeypatch.setattr(hurdle, "SHAPE_SD", 0.6)
    monkeypatch.setattr(log_f, "SCALE_SD", 0.4)
    monkeypatch.setattr(log_f, "WIDEST", 0.8)  # A tiny sd would take all the importance weight.
    monkeypatch.setattr(beta, "LOG_PRECISION", (2.5, 0.5))
    monkeypatch.setattr(binomial, "LOG_SIZE", (2.0, 1.5))
    monkeypatch.setattr(beta, "POWER", (0.6, 0.3))
    monkeypatch.setattr(beta, "HEAPS", np.array([[-1.5, -1.0, 0.7], [1.0, 0.8, 0.4]]))


def case_of(name, linear=False, simulated=True):
    """A case with weights, exposure, trials and late entry wherever they apply.

    Where y is to be `simulated`, frequency weights are left out: the cases that one row stands for
    would not all draw the same y.
    """
    rate = 0.5 if simulated else 4.0  # importance sampling needs a posterior near the prior
    settings = settings_of(**FIGURES | {"kind": name, "rate": rate} | VARIANTS.get(name, {}))
    kind = settings.kind
    weight = None if simulated and kind in COUNTED else WEIGHT
    exposure = None if "exposure" in OUTCOMES[kind].reader.unused else EXPOSURE
    case = ex.Case(3, TAME, 3, settings, linear, weight, exposure, proposals=40)
    if OUTCOMES[kind].name == "time":
        return replace(case, entry=ENTRY, stops=STOPS)
    return replace(case, trials=TRIALS) if kind == "binomial" else case


def fixed_y(case):
    y = np.array(
        Y_OF_KIND.get(case.likelihood.kind) or Y[OUTCOMES[case.likelihood.kind].name], float
    )
    if case.likelihood.kind == "beta":  # An end without a point mass does not occur.
        zero, one = np.logical_and(case.likelihood.has_heaps, case.likelihood.heaped_ends)
        return y.clip(0 if zero else 0.3, 1 if one else 0.8)
    return np.minimum(y, 1) if likelihood_of(case.likelihood).classes == 2 else y


def joint_gap(case, sweeps, chain=None):
    """The worst gap in Geweke's test, and its feature."""
    sampled = with_fresh_data(case, chain or new_chain(case, 0), sweeps)
    return worst_gap(sampled, direct(case, 30_000))


def posterior_gap(case, sweeps, chain=None):
    """The worst gap between a chain that is given one y and importance sampling from the prior."""
    y = fixed_y(case)
    draws = 100_000 if case.likelihood.kind in COUNTED else 250_000
    features, weights = ex.importance_sample(case, y, draws)
    assert 1 / np.sum(weights**2) > 500  # the effective number of draws
    sampled = ex.with_fixed_data(case, chain or new_chain(case, 0), y, sweeps)
    return worst_gap(sampled, features, weights)


def with_poor_approximation(name, monkeypatch, case=None):
    """A chain whose Gaussian approximation is so poor that it depends on the exact correction."""
    monkeypatch.setattr(conditionals, "_POWERS", 0.6 * conditionals._POWERS)
    monkeypatch.setattr(gaussian, "_MEANS", gaussian._MEANS + 0.6)
    chain = new_chain(case or case_of(name), 0)
    chain.expansions = [Expansion(np.linspace(1.5, -1, len(ex.X)), 0.3)] * len(chain.samplers)
    return chain
