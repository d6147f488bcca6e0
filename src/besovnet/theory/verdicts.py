"""Checks a family of priors: the conditions at one n, and a verdict on the limit as n grows.

A verdict is a proof where there is a closed form, and otherwise a numerical trend. The proofs rest
on three facts. First, log(B/a_n) is O(log²n), yet B/a_n grows faster than nε². Second, −log(ηS/T)
is O(log n + nε²/S). Third, nε²/S is of order log²n, or of order log³n if d = m = 1, where L = 3.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any, Literal

import mpmath

from besovnet.errors import InputError
from besovnet.model import priors
from besovnet.model.priors import Gaussian, Horseshoe, Laplace, Prior, Student, Uniform
from besovnet.model.reals import Real, real
from besovnet.theory import conditions
from besovnet.theory.calibration import calibrate, is_cut_at, slab_of
from besovnet.theory.conditions import CUT_AT_B, MORE_AT_B, Condition, check_conditions
from besovnet.theory.exact import plain, precise, show
from besovnet.theory.sizing import Design

Verdict = Literal[
    "proved", "refuted", "numerically consistent", "numerically inconsistent", "inconclusive"
]

Family = Callable[[Design], Prior]
_Grid = dict[float, dict[str, Condition]]  # the conditions at each log n

LABELS = {
    "shape": "shape",
    "16": "(16)",
    "17_printed": "(17) as printed",
    "17": "(17)",
    "18": "(18) as printed",
    "18_prime": "(18′)",
    "19": "(19)",
}
_NEEDED = ("shape", "16", "17", "18_prime", "19")  # the conditions that the proof uses
_PRINTED = ("shape", "17_printed", "18", "19")
# Whether each verdict counts as meeting a condition, from the worst verdict to the best.
_MEETS: dict[Verdict, bool | None] = {
    "refuted": False,
    "numerically inconsistent": False,
    "inconclusive": None,
    "numerically consistent": True,
    "proved": True,
}

# The exponents k of a grid n = 10^k, on which log n rises geometrically from 10 to 10⁴.
_GRID = tuple(round(10 ** (1 + step / 4) / math.log(10)) for step in range(13))
_MIN_LOG_N = 500  # A trend is misleading unless the grid reaches this log n.
_FLAT, _STEEP = 0.05, 0.25  # thresholds for the slope of log(ratio) against log log n


@dataclass(frozen=True)
class Finding:
    """The verdict on one condition, for a family of priors as n grows."""

    verdict: Verdict
    reason: str
    remedy: str = ""


# Proof: if (18′) holds for n² rows, the prior then has a mass of at least exp(−C log³n) between B/2
# and B. In units of the prior's scale, that interval lies beyond the B for n rows, so (19) fails
# for n rows.
_ONE_SHAPE = (
    "No single shape meets both (18′) and (19) by rescaling alone: they need a cliff at B, and B "
    "moves ever further out in units of the scale."
)

_SOLVED = Finding("proved", "the scales are solved so that 1 − u = ηS/T at a_n")
_HIGH_AT_B = Finding("proved", "g falls like a power at most, so −log g(B) is O(log²n + nε²/S)")
_ZERO_AT_B = Finding("refuted", "g has compact support that ends before B, so g(B) = 0", MORE_AT_B)
_LOW_AT_B = Finding("refuted", "−log g(B) grows at least like B, a power of n", MORE_AT_B)
_COMPACT = Finding("proved", "g has compact support within [−B, B], so v = 0")
_LIGHT = Finding("proved", "−log v grows at least like B/a_n, which outgrows nε²")
_SPIKE_ONLY = Finding("proved", "only the spike reaches past B, so −log v grows like (B/a_n)²")
_HEAVY = Finding("refuted", "a power tail has −log v = O(log³n), far below nε²", CUT_AT_B)
_TUNED = Finding(
    "refuted",
    "a Gaussian slab that meets (19) has −log g(B) of order nε², and a wider one fails (19)",
    "Replace the slab by one with a cliff at B: uniform, or Student's t cut there.",
)
_POLE = Finding("refuted", "g is infinite at 0", "Take Student's t, cut at ±B.")
_JUMP = Finding("refuted", "g jumps down inside B", "Use it as a slab whose bound is B.")
_DEPTH_THREE = Finding(
    "refuted",
    "with d = m = 1, (17) forces −log g(B) ≥ Knε²/S, of order log³n, on every prior",
    "None is needed: the proof uses (18′). With m = 2 the two agree.",
)


def _tail_proofs(prior: Prior, cut_at_B: bool) -> dict[str, Finding]:
    """The proofs for (18′) and (19) that are known for this form of prior, which may be none."""
    slab = slab_of(prior)
    has_spike = slab is not prior
    if cut_at_B:
        height = {"18_prime": _HIGH_AT_B} if isinstance(slab, Uniform | Student) else {}
        return height | {"19": _SPIKE_ONLY if has_spike else _COMPACT}
    if isinstance(slab, Student | Horseshoe) and slab.support == math.inf:
        return {"18_prime": _HIGH_AT_B, "19": _HEAVY}
    if isinstance(slab, Gaussian | Laplace):
        return {"18_prime": _LOW_AT_B} if has_spike else {"18_prime": _LOW_AT_B, "19": _LIGHT}
    return {"18_prime": _ZERO_AT_B, "19": _COMPACT} if prior.support < math.inf else {}


def _proofs(prior: Prior, design: Design, K0: float | None, tuned: bool) -> dict[str, Finding]:
    """The conditions that can be proved or refuted for the family of a calibrated `prior`.

    `tuned` marks the Gaussian slab whose sd is solved from (19) with K₀ = K.
    """
    found = dict.fromkeys(("16", "17_printed", "17"), _SOLVED)
    cut_at_B = is_cut_at(prior, design.B)
    if tuned:
        found |= {"18_prime": _TUNED, "19": Finding("proved", "R19 falls to K from above")}
        if K0 is not None and design.K < K0:
            found["19"] = Finding("refuted", found["19"].reason, "Raise K to K₀.")
    else:
        found |= _tail_proofs(prior, cut_at_B)
    if "18_prime" in found:
        found["18"] = found["18_prime"]
    if design.L == 3 and ("18" not in found or found["18"].verdict == "proved"):
        found["18"] = _DEPTH_THREE

    slab = slab_of(prior)
    if isinstance(slab, Horseshoe):
        found["shape"] = _POLE
    elif isinstance(slab, Gaussian | Laplace | Student | Uniform):
        reaches_B = cut_at_B or slab.support == math.inf
        found["shape"] = Finding("proved", "every member has the shape") if reaches_B else _JUMP
    return found


@dataclass(frozen=True)
class PriorCheck:
    """The result of `check_prior`. `conditions` are at one n, and `family` concerns the limit.

    The verdict rests on what the proof needs: the shape, (16), the corrected (17), (18′) and (19).
    """

    prior: Prior
    design: Design
    conditions: dict[str, Condition]
    family: dict[str, Finding]
    trend: tuple[dict[str, Real], ...]  # log n, R18, R18′ and R19 along the grid
    verdict: Verdict
    printed_verdict: Verdict  # the verdict if the printed forms of (17) and (18) are used
    summary: str

    @property
    def meets_conditions(self) -> bool | None:
        """Whether the family meets the conditions, or None if that is inconclusive."""
        return _MEETS[self.verdict]

    def to_dict(self) -> dict[str, Any]:
        """Strict JSON. A number outside float64 becomes text, and an unknown one null."""
        return {
            "meets_conditions": self.meets_conditions,
            "verdict": self.verdict,
            "printed_verdict": self.printed_verdict,
            "summary": self.summary,
            "prior": priors.prior_to_dict(self.prior),
            "conditions": {
                key: plain(condition) | {"family": plain(self.family[key])}
                for key, condition in self.conditions.items()
            },
            "trend": plain(self.trend),
            "design": self.design.to_dict(),
        }


@precise
def check_prior(
    prior: str | Prior | Family,
    design: Design,
    *,
    K0: float | None = None,
    max_r18: float | None = None,
    max_r18_prime: float | None = None,
) -> PriorCheck:
    """Check a family of priors against Theorem 3, at the design's n and as n grows.

    A name or a prior is calibrated afresh at every n. If it is truncated at `design.B`, the
    truncation moves with B. A function from a `Design` to a prior is taken as it is. Without `K0`,
    any K₀ > 4 will do.

    The verdict is "proved" or "refuted" where there is a closed form. Otherwise it is "numerically
    consistent", "numerically inconsistent" or "inconclusive", by the trend at the far end of a grid
    of log n. (18), (18′) and (19) are about the limit, so at one n they pass or fail only against
    `max_r18`, `max_r18_prime` and `K0`.
    """
    family = _family(prior, design)
    member = family(design)
    found = check_conditions(member, design, K0=K0, max_r18=max_r18, max_r18_prime=max_r18_prime)
    grid = _along_grid(family, design)
    findings = {key: _trend(key, grid, K0 or 4) for key in found}
    if isinstance(prior, str | Prior):
        findings |= _proofs(member, design, K0, tuned=prior == "gaussian-mixture")

    verdict, printed = (
        min((findings[key].verdict for key in keys), key=list(_MEETS).index)
        for keys in (_NEEDED, _PRINTED)
    )
    summary = _summary(findings, verdict)
    is_one_shape = isinstance(prior, Prior) and not isinstance(prior, priors.SpikeAndSlab)
    if is_one_shape and not is_cut_at(member, design.B) and verdict != "refuted":
        failures = summary if _MEETS[verdict] is False else _failed_tail_condition(found, grid)
        verdict, printed, summary = "refuted", "refuted", f"{_ONE_SHAPE} {failures}"
    ratios = {"R18": "18", "R18_prime": "18_prime", "R19": "19"}
    trend = tuple(
        {"log_n": log_n} | {name: at[key].value for name, key in ratios.items()}
        for log_n, at in grid.items()
    )
    return PriorCheck(member, design, found, findings, trend, verdict, printed, summary)


def _family(prior: Any, design: Design) -> Family:
    """The function from a design to a prior that the argument of `check_prior` stands for."""

    def cut_at_each_B(at: Design) -> Prior:
        slab = replace(slab_of(prior), bound=at.B)  # type: ignore[type-var]
        return calibrate(slab if slab_of(prior) is prior else replace(prior, slab=slab), at)

    if not callable(prior):
        is_cut = is_cut_at(prior, design.B) and not isinstance(prior, Uniform)
        return cut_at_each_B if is_cut else partial(calibrate, prior)
    advice = "A function must map a Design to a prior. For a density, use CustomPrior(log_density)."
    try:
        member = prior(design)
    except TypeError as error:
        raise InputError(f"{advice} This one failed: {error}") from error
    if not isinstance(member, Prior):
        raise InputError(f"{advice} This one returned {member!r}.")
    return prior


def _along_grid(family: Family, design: Design) -> _Grid:
    """The conditions at each log n of the grid, skipping those where a user's family overflows."""
    grid = {}
    for digits in _GRID:
        at = design.at(10**digits)
        try:
            member = family(at)
        except (ArithmeticError, ValueError):
            continue
        grid[digits * math.log(10)] = check_conditions(member, at)
    return grid


def _trend(key: str, grid: _Grid, K0: float) -> Finding:
    """Judge a condition by the last three grid points at which it could be evaluated."""
    known = [
        (log_n, at[key])
        for log_n, at in grid.items()
        if at[key].value is None or not mpmath.isnan(at[key].value)
    ][-3:]
    if len(known) < 3 or known[-1][0] < _MIN_LOG_N:
        reach = f"only up to log n = {known[-1][0]:,.0f}" if known else "at no large n"
        return Finding("inconclusive", f"it could be evaluated {reach}", conditions.OUT_OF_REACH)

    (start, first), (end, last) = known[0], known[-1]
    span = f"from log n = {start:,.0f} to {end:,.0f}"
    if key in ("18", "18_prime", "19"):
        reason = f"its ratio goes from {show(first.value)} to {show(last.value)} {span}"
        ratios = [condition.value for _, condition in known]
        slopes = [_slope(*ends) for ends in pairwise(known)]
        if key == "19":
            passes = min(ratios) > K0 and min(slopes) > -_FLAT
            fails, remedy = max(ratios) < K0 and max(slopes) < _FLAT, CUT_AT_B
        else:
            passes = max(slopes) < _FLAT
            fails, remedy = ratios[-1] == math.inf or min(slopes) > _STEEP, MORE_AT_B
    else:
        outcomes = {condition.holds for _, condition in known}
        passes, fails, remedy = outcomes == {True}, outcomes == {False}, last.remedy
        word = "holds" if passes else "fails"
        reason = f"it {word if len(outcomes) == 1 else 'varies'} {span}, where {last.detail}"
    if fails:
        return Finding("numerically inconsistent", reason, remedy)
    return Finding("numerically consistent" if passes else "inconclusive", reason)


def _slope(left: tuple[float, Condition], right: tuple[float, Condition]) -> Real:
    """The slope of log(ratio) against log log n between two points of the grid."""
    (start, first), (end, last) = left, right
    if first.value == last.value or min(first.value, last.value) <= 0:
        return 0.0
    return real((mpmath.log(last.value) - mpmath.log(first.value)) / math.log(end / start))


def _failed_tail_condition(at_n: dict[str, Condition], grid: _Grid) -> str:
    """Say whether a rescaled density fails (18′) or (19), judging by the largest informative n."""
    for at in (*reversed(grid.values()), at_n):
        height, tail = at["18_prime"], at["19"]
        if tail.value <= 4:
            return f"This tail is too heavy for (19), with {tail.detail}. {CUT_AT_B}"
        if tail.value > 4 and not mpmath.isnan(height.value):
            return f"This tail is too light for (18′), with {height.detail}. {MORE_AT_B}"
    return "Use it as the slab of a SpikeAndSlab, cut at B: a heavy tail there can meet both."


def _summary(findings: dict[str, Finding], verdict: Verdict) -> str:
    meets = _MEETS[verdict]
    if meets:
        met, printed = "The family meets the shape, (16), (17), (18′) and (19).", findings["18"]
        if _MEETS[printed.verdict] is False:
            met += f" (18) as printed fails, which the proof does not need: {printed.reason}."
        return met
    sentences = []
    for key in _NEEDED:
        finding = findings[key]
        if _MEETS[finding.verdict] is meets:
            name = "The shape" if key == "shape" else LABELS[key]
            outcome = "is undecided" if meets is None else "is not met"
            sentences += [f"{name} {outcome}: {finding.reason}.", finding.remedy]
    return " ".join(dict.fromkeys(filter(None, sentences)))
