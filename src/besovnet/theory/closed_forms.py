"""Analytic proofs that a calibrated family of priors meets or fails each condition as n grows.

The arguments rest on three facts. First, log(B/a_n) is O(log²n), yet B/a_n grows faster than nε².
Second, −log(ηS/T) is O(log n + nε²/S). Third, nε²/S is of order log²n, or of order log³n if d = m =
1, where L = 3.
"""

import math
from dataclasses import dataclass
from typing import Literal

from besovnet.model.priors import Gaussian, Horseshoe, Laplace, Prior, Student, Uniform
from besovnet.theory.calibration import is_cut_at, slab_of
from besovnet.theory.conditions import CUT_AT_B, MORE_AT_B
from besovnet.theory.sizing import Design

Verdict = Literal[
    "proved", "refuted", "numerically consistent", "numerically inconsistent", "inconclusive"
]


@dataclass(frozen=True)
class Finding:
    """The verdict on one condition, for a family of priors as n grows."""

    verdict: Verdict
    reason: str
    remedy: str = ""


# Proof: if (18′) holds for n² rows, the prior then has a mass of at least exp(−C log³n) between B/2
# and B. In units of the prior's scale, that interval lies beyond the B for n rows, so (19) fails
# for n rows.
ONE_SHAPE = (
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


def proofs(prior: Prior, design: Design, K0: float | None, tuned: bool) -> dict[str, Finding]:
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
