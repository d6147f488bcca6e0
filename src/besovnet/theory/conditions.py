"""The theorem's conditions on a prior, at one n: its shape, and (16) to (19)."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import mpmath
import numpy as np

from besovnet.errors import InputError
from besovnet.model.custom_prior import FINEST, FLOOR
from besovnet.model.priors import (
    CustomPrior,
    Gaussian,
    Horseshoe,
    Laplace,
    Prior,
    SpikeAndSlab,
    Student,
    Uniform,
)
from besovnet.model.reals import Real, float_log, positive, real
from besovnet.theory.exact import precise, show
from besovnet.theory.sizing import Design

MORE_AT_B = "Put a slab under the spike that keeps its height out to B: uniform, or Student's t."
CUT_AT_B = "Cut the density off at ±B, as spike-uniform and spike-student do."
OUT_OF_REACH = (
    "Write the prior with mpmath's functions, so that it works outside float64. A CustomPrior "
    "reaches to e^5000 times its scale: use it as a slab, where that is enough."
)
_NARROW = "Narrow the spike, or lower the inclusion rate: `calibrate` solves for both."


class Flaw(NamedTuple):
    what: str
    remedy: str
    size: float = math.inf  # the rise or the jump in log g


RISES = "g rises somewhere on t > 0"
_POLE = Flaw("g is infinite at 0", "Flatten g within ±a_n, or take Student's t.")


@dataclass(frozen=True)
class Condition:
    """One condition at one n. `holds` is None where it cannot be decided there.

    `margin` is negative if the condition fails. It is a log ratio for the shape, (16) and (17), and
    the distance from the user's constant for (18) and (19). `value` is NaN if the prior cannot be
    evaluated there, and None for the shape.
    """

    statement: str
    holds: bool | None
    value: Real
    margin: Real | None
    detail: str
    remedy: str = ""
    exponent: Real | None = None  # the numerator of R18, R18′ or R19


@precise
def check_conditions(
    prior: Prior,
    design: Design,
    *,
    K0: float | None = None,
    max_r18: float | None = None,
    max_r18_prime: float | None = None,
) -> dict[str, Condition]:
    """The conditions for `prior` just as it is, with no calibration.

    The keys are "shape", "16", "17_printed", "17", "18", "18_prime" and "19". The last three are
    about the limit, so at one n they pass or fail only against the constants given here.
    """
    if not isinstance(prior, Prior):
        raise InputError(f"prior must be a prior such as Uniform(1), not {prior!r}.")
    if K0 is not None and not 4 < real(K0, "K0") < math.inf:
        raise InputError(f"The theorem needs a finite K0 > 4, but K0 = {K0}.")
    exponent = -prior.log_density(design.B)
    r18, r18_prime = exponent / mpmath.log(design.n) ** 2, design.S * exponent / design.n_eps2
    return {
        "shape": _shape(prior, design),
        **_spike(prior, design),
        "18": _bounded("R18", "−log g(B) / log²n", r18, exponent, max_r18),
        "18_prime": _bounded(
            "R18′", "−S log g(B) / nε²", r18_prime, design.S * exponent, max_r18_prime
        ),
        "19": _beyond_bound(prior, design, K0),
    }


def _shape(prior: Prior, design: Design) -> Condition:
    statement = "g is symmetric, never rises, and is continuous on [−B, B]"
    if flaw := shape_flaw(prior, design.B):
        return Condition(statement, False, None, -flaw.size, flaw.what, flaw.remedy)
    return Condition(statement, True, None, 0.0, "no rise and no jump")


def _spike(prior: Prior, design: Design) -> dict[str, Condition]:
    """Check (16) and both forms of (17). Of the a ≤ a_n that (16) allows, use the best for (17)."""
    log_a_n, log_share = mpmath.log(design.a_n), design.log_share
    log_tail = prior.log_tail(design.a_n)
    if abs(log_tail - log_share) <= 1e-11 * (1 - log_share):  # It is calibrated, up to rounding.
        log_a, gap = log_a_n, mpmath.mpf(0)
    else:
        log_a = mpmath.mpf(float(prior.log_size_at(np.array([float(log_share)]))[0]))
        if log_tail < log_share:
            log_a = min(log_a, log_a_n)
            log_tail = prior.log_tail(0) if log_a == -math.inf else log_share
        gap = log_share - log_tail

    known = not mpmath.isnan(gap)
    a, slack = mpmath.exp(log_a), gap - design.log_eta_n
    tail = real(mpmath.exp(log_tail)) if not log_tail < -1e18 else 0.0
    share, sparsity = show(mpmath.exp(log_share), 6), show(mpmath.mpf(design.S) / design.T, 6)

    def decided(statement: str, holds: bool, value: Real, margin: Real, detail: str) -> Condition:
        if not known:
            return Condition(
                statement, None, math.nan, None, "the prior cannot give its tail there"
            )
        remedy = "Raise the inclusion rate, or widen the spike." if gap > 0 else _NARROW
        return Condition(statement, holds, value, real(margin), detail, "" if holds else remedy)

    return {
        "16": decided(
            "the size a that |θ| exceeds with chance ηS/T is at most a_n",
            gap >= 0,
            real(a),
            log_a_n - log_a,
            f"a = {show(a)} and a_n = {show(design.a_n)}",
        ),
        "17_printed": decided(
            "S/T > 1 − u ≥ ηS/T",
            slack > 0 and gap <= 0,
            tail,
            min(slack, -gap),
            f"1 − u = {show(tail, 6)}, S/T = {sparsity} and ηS/T = {share}",
        ),
        "17": decided(
            "1 − u ≤ ηS/T", gap >= 0, tail, gap, f"1 − u = {show(tail, 6)} and ηS/T = {share}"
        ),
    }


def _bounded(
    name: str, formula: str, ratio: Real, exponent: Real, limit: float | None
) -> Condition:
    statement, detail = f"{name} = {formula} stays bounded", f"{name} = {show(ratio)}"
    margin = None if limit is None else positive(limit, f"The bound on {name}") - ratio
    if margin is None or mpmath.isnan(margin):
        return Condition(statement, None, real(ratio), None, detail, exponent=real(exponent))
    holds = bool(margin >= 0)
    detail += f", against at most {show(limit)}"
    remedy = "" if holds else MORE_AT_B
    return Condition(statement, holds, real(ratio), real(margin), detail, remedy, real(exponent))


def _beyond_bound(prior: Prior, design: Design, K0: float | None) -> Condition:
    exponent = -prior.log_tail(design.B)
    ratio = exponent / design.n_eps2
    statement, detail = "R19 = −log v / nε² exceeds K₀ > 4", f"R19 = {show(ratio)}"
    if K0 is None or mpmath.isnan(ratio):
        return Condition(statement, None, real(ratio), None, detail, exponent=real(exponent))
    holds = bool(ratio > K0)
    detail += f", against K₀ = {show(K0)}"
    remedy = "" if holds else CUT_AT_B
    return Condition(
        statement, holds, real(ratio), real(ratio - K0), detail, remedy, real(exponent)
    )


def shape_flaw(prior: Prior, B: Real) -> Flaw | None:
    """The first jump, rise or pole of g on [0, B]. Every prior is symmetric by construction."""
    if isinstance(prior, SpikeAndSlab):
        if prior.spike_sd == 0 and prior.inclusion < 1:
            return Flaw("the spike is a point mass, not a density", "Give it an sd below a_n.")
        return shape_flaw(prior.slab, B)
    if isinstance(prior, Horseshoe):
        return _POLE
    if prior.support < B * (1 - 1e-8) and _ends_in_a_jump(prior):
        return Flaw(
            f"g jumps down at {show(prior.support)}, inside B = {show(B)}",
            "Move its bound out to B, or lower c.",
        )
    if isinstance(prior, Gaussian | Laplace | Student | Uniform):
        return None
    if not isinstance(prior, CustomPrior):
        prior = CustomPrior(prior.log_density, bound=prior.support)
    return _tabulated_flaw(prior, B)


def _ends_in_a_jump(prior: Prior) -> bool:
    edge, middle = (prior.log_density(prior.support * share) for share in (1 - 1e-8, 0.5))
    return not isinstance(prior, CustomPrior) or bool(edge > middle - 8)


def _tabulated_flaw(prior: CustomPrior, B: Real) -> Flaw | None:
    """Look for a flaw in the tabulated density of log |θ|, whose `nodes` are values of log |θ|."""
    nodes, heights = prior.table.nodes, prior.table.heights
    log_g, log_scale = heights - nodes, float_log(prior.scale)
    tolerance = 1e-9 * (1 + abs(log_g).clip(max=1e12))
    rise = np.where(heights > FLOOR, log_g - np.minimum.accumulate(log_g) - tolerance, 0)
    if nodes[0] > -100 or rise.max() > 0:  # If the table starts far from 0, then g(0) = 0.
        size = float(rise.max()) if nodes[0] <= -100 else math.inf
        return Flaw(RISES, "Make it largest at 0, and never rising.", size)
    if log_g[0] > np.interp(nodes[0] / 2, nodes, log_g) + 1e-3:
        return _POLE
    steps = -np.diff(log_g)
    jumps = (np.diff(nodes) <= FINEST) & (steps > 1e-3 * (1 + log_g[0] - log_g[:-1]))
    jumps &= nodes[1:] < min(float_log(B) - log_scale, nodes[-1] - 1e-5) - 1e-8
    if jumps.any():
        first = int(np.argmax(jumps))
        where = show(prior.scale * math.exp(min(nodes[first], 700)))
        return Flaw(f"g jumps down at {where}", "Make it continuous up to B.", float(steps[first]))
    return None
