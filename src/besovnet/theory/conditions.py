"""The theorem's conditions on a prior, at one n: its shape, and (16) to (19)."""

import math
from dataclasses import dataclass

import mpmath
import numpy as np

from besovnet.errors import InputError
from besovnet.model import priors
from besovnet.model.custom_prior import FINEST, FLOOR
from besovnet.model.priors import CustomPrior, Prior
from besovnet.model.reals import Real, float_log, positive, real, safe_exp
from besovnet.theory.exact import precise, show
from besovnet.theory.sizing import Design

MORE_AT_B = "Put a slab under the spike that keeps its height out to B: uniform, or Student's t."
CUT_AT_B = "Cut the density off at ±B, as spike-uniform and spike-student do."
OUT_OF_REACH = (
    "Write the prior with mpmath's functions, so that it works outside float64. A CustomPrior "
    "reaches to e^5000 times its scale: use it as a slab, where that is enough."
)
RISES = "g rises somewhere on t > 0"
_NARROW = "Narrow the spike, or lower the inclusion rate: `calibrate` solves for both."
_SHAPE = "g is symmetric, never rises, and is continuous on [−B, B]"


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
    height, tail = -prior.log_density(design.B), -prior.log_tail(design.B)
    log_n, S, E = mpmath.log(design.n), design.S, design.n_eps2
    return {
        "shape": check_shape(prior, design.B),
        **_spike(prior, design),
        "18": _ratio("R18", "−log g(B) / log²n stays bounded", height, log_n**2, max_r18),
        "18_prime": _ratio("R18′", "−S log g(B) / nε² stays bounded", S * height, E, max_r18_prime),
        "19": _ratio("R19", "−log v / nε² exceeds K₀ > 4", tail, E, K0, must_exceed=True),
    }


def _spike(prior: Prior, design: Design) -> dict[str, Condition]:
    """Check (16) and both forms of (17). Of the a ≤ a_n that (16) allows, use the best for (17).

    `gap` is log(ηS/T) − log(1 − u), which the corrected (17) needs to be at least 0, and `slack` is
    log(S/T) − log(1 − u), which the printed (17) needs to be positive.
    """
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

    a, slack = mpmath.exp(log_a), gap - design.log_eta_n
    tail = real(safe_exp(log_tail))
    share, sparsity = show(mpmath.exp(log_share), 6), show(mpmath.mpf(design.S) / design.T, 6)

    def decided(statement: str, holds: bool, value: Real, margin: Real, detail: str) -> Condition:
        if mpmath.isnan(gap):
            return Condition(statement, None, math.nan, None, "the prior's tail is unknown there")
        remedy = "Raise the inclusion rate, or widen the spike." if gap > 0 else _NARROW
        return Condition(statement, holds, value, real(margin), detail, "" if holds else remedy)

    width = "the size a that |θ| exceeds with chance ηS/T is at most a_n"
    widths = f"a = {show(a)} and a_n = {show(design.a_n)}"
    shares = f"1 − u = {show(tail, 6)}, S/T = {sparsity} and ηS/T = {share}"
    is_between, room = slack > 0 and gap <= 0, min(slack, -gap)
    return {
        "16": decided(width, gap >= 0, real(a), log_a_n - log_a, widths),
        "17_printed": decided("S/T > 1 − u ≥ ηS/T", is_between, tail, room, shares),
        "17": decided("1 − u ≤ ηS/T", gap >= 0, tail, gap, shares),
    }


def _ratio(
    name: str, claim: str, exponent: Real, unit: Real, limit: Real, must_exceed: bool = False
) -> Condition:
    """A condition on exponent / unit as n grows, which one n decides only against a `limit`."""
    ratio, limit = exponent / unit, None if limit is None else positive(limit, f"{name}'s limit")
    statement, detail = f"{name} = {claim}", f"{name} = {show(ratio)}"
    if limit is None or mpmath.isnan(ratio):
        return Condition(statement, None, real(ratio), None, detail, "", real(exponent))
    if must_exceed:
        holds, margin, remedy = bool(ratio > limit), ratio - limit, CUT_AT_B
    else:
        holds, margin, remedy = bool(ratio <= limit), limit - ratio, MORE_AT_B
    detail, remedy = f"{detail}, against {show(limit)}", "" if holds else remedy
    return Condition(statement, holds, real(ratio), real(margin), detail, remedy, real(exponent))


def _flaw(what: str, remedy: str, size: float = math.inf) -> Condition:
    """The shape's condition, failed by a rise or a jump of this `size` in log g."""
    return Condition(_SHAPE, False, None, -size, what, remedy)


_NO_FLAW = Condition(_SHAPE, True, None, 0.0, "no rise and no jump")
_POLE = _flaw("g is infinite at 0", "Flatten g within ±a_n, or take Student's t.")


def check_shape(prior: Prior, B: Real) -> Condition:
    """Look for a jump, a rise or a pole of g on [0, B]. Every prior is symmetric."""
    if isinstance(prior, priors.SpikeAndSlab):
        if prior.spike_sd == 0 and prior.inclusion < 1:
            return _flaw("the spike is a point mass, not a density", "Give it an sd below a_n.")
        return check_shape(prior.slab, B)
    if isinstance(prior, priors.Horseshoe):
        return _POLE
    if prior.support < B * (1 - 1e-8) and _ends_in_a_jump(prior):
        what = f"g jumps down at {show(prior.support)}, inside B = {show(B)}"
        return _flaw(what, "Move its bound out to B, or lower c.")
    if isinstance(prior, priors.Gaussian | priors.Laplace | priors.Student | priors.Uniform):
        return _NO_FLAW
    if not isinstance(prior, CustomPrior):
        prior = CustomPrior(prior.log_density, bound=prior.support)
    return _check_table(prior, B)


def _ends_in_a_jump(prior: Prior) -> bool:
    """A user's density counts as falling to 0 if it ends e⁸ times lower than it is half way."""
    edge, middle = (prior.log_density(prior.support * share) for share in (1 - 1e-8, 0.5))
    return not isinstance(prior, CustomPrior) or bool(edge > middle - 8)


def _check_table(prior: CustomPrior, B: Real) -> Condition:
    """Look for a flaw in the tabulated density of log |θ|, whose `nodes` are values of log |θ|."""
    nodes, heights = prior.table.nodes, prior.table.heights
    log_g, log_scale = heights - nodes, float_log(prior.scale)
    tolerance = 1e-9 * (1 + abs(log_g).clip(max=1e12))
    rise = np.where(heights > FLOOR, log_g - np.minimum.accumulate(log_g) - tolerance, 0)
    if nodes[0] > -100 or rise.max() > 0:  # If the table starts far from 0, then g(0) = 0.
        size = float(rise.max()) if nodes[0] <= -100 else math.inf
        return _flaw(RISES, "Make it largest at 0, and never rising.", size)
    if log_g[0] > np.interp(nodes[0] / 2, nodes, log_g) + 1e-3:
        return _POLE
    steps = -np.diff(log_g)
    jumps = (np.diff(nodes) <= FINEST) & (steps > 1e-3 * (1 + log_g[0] - log_g[:-1]))
    jumps &= nodes[1:] < min(float_log(B) - log_scale, nodes[-1] - 1e-5) - 1e-8
    if not jumps.any():
        return _NO_FLAW
    first = int(np.argmax(jumps))
    where = show(prior.scale * math.exp(min(nodes[first], 700)))
    return _flaw(f"g jumps down at {where}", "Make it continuous up to B.", float(steps[first]))
