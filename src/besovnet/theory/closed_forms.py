"""What can be proved, or refuted, about a calibrated family as n grows.

Every argument uses three facts. log(B/a_n) is O(log²n), yet B/a_n outgrows nε². The log of
ηS/T is −O(log n + nε²/S). And nε²/S is of order log²n, or log³n where d = m = 1 and so L = 3.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from besovnet.model.priors import (
    Gaussian,
    Horseshoe,
    Laplace,
    Prior,
    SpikeAndSlab,
    Student,
    Uniform,
)
from besovnet.theory.calibration import is_cut_at
from besovnet.theory.conditions import CUT_AT_B, MORE_AT_B
from besovnet.theory.sizing import Design


class Proof(NamedTuple):
    holds: bool
    reason: str
    remedy: str = ""


# If (18′) holds at n², the mass between half of B and B there is at least exp(−C log³n). Measured
# in the prior's own scale, that stretch lies beyond the B of n, so (19) fails at n.
ONE_SHAPE = (
    "No single shape meets both (18′) and (19) by rescaling alone: they need a cliff at B, and B "
    "moves ever further out in units of the scale."
)

_SOLVED = Proof(True, "the scales are solved so that 1 − u = ηS/T at a_n")
_HIGH_AT_B = Proof(True, "g falls no faster than a power of t, so −log g(B) is O(log²n + nε²/S)")
_ZERO_AT_B = Proof(False, "g has compact support that ends before B, so g(B) = 0", MORE_AT_B)
_LOW_AT_B = Proof(False, "−log g(B) grows at least like B/a_n, a power of n or more", MORE_AT_B)
_COMPACT = Proof(True, "g has compact support within [−B, B], so v = 0")
_LIGHT = Proof(True, "−log v grows at least like B/a_n, which outgrows nε²")
_SPIKE_ONLY = Proof(True, "only the spike reaches past B, so −log v grows like (B/a_n)²")
_HEAVY = Proof(False, "the tail is a power law, so −log v is O(log³n), far below nε²", CUT_AT_B)
_TUNED = Proof(
    False,
    "a Gaussian slab that meets (19) has −log g(B) of order nε², and a wider one fails (19)",
    "Replace the slab by one with a cliff at B: uniform, or Student's t cut there.",
)
_LIGHT_SLAB = Proof(False, "the slab's −log g(B) grows at least like B, a power of n", MORE_AT_B)
_THREE_MAPS = Proof(
    False,
    "with d = m = 1, (17) forces −log g(B) ≥ Knε²/S, of order log³n, on every prior",
    "None is needed: the proof uses (18′). With m = 2 the two agree.",
)


def _tail_proofs(prior: Prior, cut_at_B: bool) -> dict[str, Proof]:
    """(18′) and (19) for the priors of this form, calibrated at every n. Empty if unknown."""
    if isinstance(prior, SpikeAndSlab):
        if cut_at_B and isinstance(prior.slab, Uniform | Student):
            return {"18_prime": _HIGH_AT_B, "19": _SPIKE_ONLY}
        if cut_at_B:
            return {"19": _SPIKE_ONLY}
        if isinstance(prior.slab, Student | Horseshoe) and prior.slab.support == math.inf:
            return {"18_prime": _HIGH_AT_B, "19": _HEAVY}
        return {"18_prime": _LIGHT_SLAB} if isinstance(prior.slab, Gaussian | Laplace) else {}
    if cut_at_B and isinstance(prior, Student):
        return {"18_prime": _HIGH_AT_B, "19": _COMPACT}
    if cut_at_B and not isinstance(prior, Uniform):
        return {"19": _COMPACT}
    if isinstance(prior, Gaussian | Laplace):
        return {"18_prime": _LOW_AT_B, "19": _LIGHT}
    if prior.support < math.inf:
        return {"18_prime": _ZERO_AT_B, "19": _COMPACT}
    if isinstance(prior, Student | Horseshoe):
        return {"18_prime": _HIGH_AT_B, "19": _HEAVY}
    return {}


def proofs(
    prior: Prior, design: Design, K0: float | None, *, tuned: bool = False
) -> dict[str, Proof]:
    """The conditions that are settled for the family of a calibrated `prior`.

    `tuned` marks the Gaussian slab whose sd is solved from (19) with K₀ = K.
    """
    found = dict.fromkeys(("16", "17_printed", "17"), _SOLVED)
    cut_at_B = is_cut_at(prior, design.B)
    if tuned:
        enough = K0 is None or design.K >= K0
        remedy = "" if enough else "Raise K to K₀."
        found |= {"18_prime": _TUNED, "19": Proof(enough, "R19 falls to K from above", remedy)}
    else:
        found |= _tail_proofs(prior, cut_at_B)
    if "18_prime" in found:
        found["18"] = found["18_prime"]
    if design.L == 3 and ("18" not in found or found["18"].holds):
        found["18"] = _THREE_MAPS

    body = prior.slab if isinstance(prior, SpikeAndSlab) else prior
    if isinstance(body, Horseshoe):
        found["shape"] = Proof(False, "g is infinite at 0", "Take Student's t, cut at ±B.")
    elif isinstance(body, Gaussian | Laplace | Student | Uniform):
        if cut_at_B or body.support == math.inf:
            found["shape"] = Proof(True, "every member has the shape")
        else:
            found["shape"] = Proof(
                False, "g jumps down inside B", "Use it as a slab whose bound is B."
            )
    return found
