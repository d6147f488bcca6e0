"""The network and the rate that the theorem prescribes: (4), (5), (11), (12), (16) and η_n."""

import math
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any, NamedTuple

import mpmath

from besovnet.errors import InputError
from besovnet.model.reals import Real, positive, real
from besovnet.theory import exact
from besovnet.theory.exact import MAX_DIGITS, Number, as_mpf, precise, show, whole
from besovnet.theory.lemmas import log_covering_bound, log_lipschitz, relative_entropy

_LARGEST = 10**6  # the upper limit for d, s, m, 1/s, 1/p and K


class BesovClass(NamedTuple):
    """An admissible (d, s, p, m) for approximation in L^r, held as exact fractions."""

    d: int
    s: Fraction
    inverse_p: Fraction
    m: int
    w: Fraction
    inverse_nu: Fraction  # 1/ν, which is 0 if w is 0
    rate: Fraction  # s / (2s + d)


def besov_class(
    d: Number, s: Number, p: Number, m: Number | None = None, r: Number = 2
) -> BesovClass:
    """Check d(1/p − 1/r)₊ < s < min(m, m − 1 + 1/p). The default m is the least that fits."""
    d, s, inverse_p = whole(d, "d", 1), exact.fraction(s, "s"), exact.reciprocal(p, "p")
    if s <= 0:
        raise InputError(f"The theorem needs 0 < s, but s = {show(s, 6)}.")
    least = math.floor(s + max(Fraction(0), 1 - inverse_p)) + 1
    m = least if m is None else whole(m, "m", 1)
    limited: dict[str, Real] = {"d": d, "s": s, "m": m, "1/s": 1 / s, "1/p": inverse_p}
    for name, value in limited.items():
        if value > _LARGEST:
            raise InputError(f"{name} can be at most {_LARGEST:,}, not {show(value)}.")
    w = d * max(inverse_p - exact.reciprocal(r, "r"), Fraction(0))
    if s <= w:
        raise InputError(
            f"The theorem needs d(1/p − 1/{r})₊ < s, but d(1/p − 1/{r})₊ = {show(w, 6)} "
            f"and s = {show(s, 6)}. Raise s or p."
        )
    if m < least:
        raise InputError(f"The theorem needs s < min(m, m − 1 + 1/p). Take m of at least {least}.")
    return BesovClass(d, s, inverse_p, m, w, inverse_nu=2 * w / (s - w), rate=s / (2 * s + d))


@dataclass(frozen=True)
class NetworkSize:
    """The size of Lemma 6's network for N spline terms: (11) and (12)."""

    W0: int
    L: int  # affine maps: one more than the hidden layers
    W: int
    S: int
    B: Real
    Xi: float
    log10_tau: float


@precise
def network_size(N: int, space: BesovClass, c: Real = 1) -> NetworkSize:
    """L, W, S and B = c·N^Ξ for N ≥ 2 terms."""
    d, m, log_N = space.d, space.m, mpmath.log(N)
    deficit = max(d * space.inverse_p - space.s, Fraction(0))  # (d/p − s)₊
    growth = space.inverse_nu + Fraction(1, d)
    Xi = as_mpf(growth * max(deficit, Fraction(1)))
    log_tau = -as_mpf(space.s / d + growth * deficit) * log_N - mpmath.log(log_N)
    log_c_dm = -mpmath.log1p(2 * d * mpmath.e * (2 * mpmath.e) ** m / mpmath.sqrt(m))
    bits = (max(d, m) * mpmath.log(3) - log_tau - log_c_dm) / mpmath.ln2
    L = 3 + 2 * int(mpmath.ceil(bits + 5)) * (max(d, m) - 1).bit_length()
    W0 = 6 * d * m * (m + 2) + 2 * d
    S, B = (L - 1) * W0**2 * N + N, real(c * mpmath.power(N, Xi))
    return NetworkSize(W0, L, N * W0, S, B, float(Xi), float(log_tau / mpmath.ln10))


@dataclass(frozen=True)
class Design(NetworkSize):
    """Everything that the theorem fixes for n rows. Integers are exact.

    Other numbers are floats, or `mpmath.mpf` if they are outside the range of float64.
    """

    n: int
    d: int
    s: float
    p: float
    K: float
    c: Real
    m: int
    w: float
    nu: float | None  # None stands for ∞, where w = 0
    N: int
    N_is_exact_power: bool
    T: int
    log10_B: float
    L_over_log_n: float  # This and the next two stay bounded, by (5).
    W_over_N: int
    S_over_N_log_n: float
    epsilon_n: Real
    n_eps2: Real
    minimax_rate: Real  # n^rate_exponent
    rate_exponent: float
    a_n: Real  # the largest that (16) allows
    log10_a_n: float
    log_eta_n: float
    log_covering: Real  # (9) at ε_n / 36
    arratia_gordon_exponent: Real  # T·H(S/T, η_n·S/T)
    memory_bytes: int  # all T parameters in float64
    space: BesovClass = field(repr=False)

    @property
    def log_share(self) -> Real:
        """log(η_n·S/T): the value of log(1 − u_n) that meets both forms of (17)."""
        return self.log_eta_n + mpmath.log(mpmath.mpf(self.S) / self.T)

    def at(self, n: int) -> "Design":
        """The design for another n, with the same class and constants."""
        return _design(n, self.space, self.K, self.c)

    def to_dict(self) -> dict[str, Any]:
        """Strict JSON. A number outside float64 becomes text, such as "1.3e-483" or "inf"."""
        return exact.plain({name: value for name, value in vars(self).items() if name != "space"})


def design(
    n: Number,
    d: Number,
    s: Number,
    p: Number = math.inf,
    m: Number | None = None,
    K: float = 5,
    c: Real = 1,
) -> Design:
    """The design for n rows and a function in the Besov space B^s_{p,q}([0,1]^d), for any q.

    `m` is the spline degree, `K` the constant in η_n and `c` the one in B = c·N^Ξ. `s` and `p` are
    read as exact decimals; a `Fraction` or text such as "1/3" works too.
    """
    n = whole(n, "n", 2)
    if n > 10**MAX_DIGITS:
        raise InputError(f"n can be at most 1e{MAX_DIGITS}, not {show(n)}.")
    K = float(real(K, "K"))
    if not 4 < K <= _LARGEST:
        raise InputError(f"The theorem needs K > 4, and besovnet K ≤ {_LARGEST:,}, but K = {K:g}.")
    return _design(n, besov_class(d, s, p, m), K, positive(c, "c"))


@precise
def _design(n: int, space: BesovClass, K: float, c: Real) -> Design:
    d, log_n = space.d, mpmath.log(n)
    N, is_power = exact.ceil_power(n, 1 - 2 * space.rate)
    size = network_size(N, space, c)
    L, W, S, B = size.L, size.W, size.S, size.B
    T = (d + 1) * W + (L - 2) * W * (W + 1) + W + 1
    epsilon = mpmath.exp(_log_epsilon(log_n, space.rate))
    E = n * epsilon**2
    log_a = mpmath.log(epsilon / 72) - log_lipschitz(L, W, B)
    density, log_eta = mpmath.mpf(S) / T, -K * E / S
    tail_entropy = relative_entropy(density, density * mpmath.exp(log_eta))
    return Design(
        n=n,
        d=d,
        s=float(space.s),
        p=float(1 / as_mpf(space.inverse_p)) if space.inverse_p else math.inf,
        K=K,
        c=c,
        m=space.m,
        w=float(space.w),
        nu=real(1 / as_mpf(space.inverse_nu)) if space.w else None,
        N=N,
        N_is_exact_power=is_power,
        T=T,
        **vars(size),
        log10_B=float(mpmath.log10(B)),
        L_over_log_n=float(L / log_n),
        W_over_N=size.W0,
        S_over_N_log_n=float(S / (N * log_n)),
        epsilon_n=real(epsilon),
        n_eps2=real(E),
        minimax_rate=real(epsilon / log_n**1.5),
        rate_exponent=-float(space.rate),
        a_n=real(mpmath.exp(log_a)),
        log10_a_n=float(log_a / mpmath.ln10),
        log_eta_n=float(log_eta),
        log_covering=log_covering_bound(epsilon / 36, L, W, S, B),
        arratia_gordon_exponent=real(T * mpmath.mpf(tail_entropy)),
        memory_bytes=8 * T,
        space=space,
    )


def _log_epsilon(log_n: Real, rate: Fraction) -> Real:
    return 1.5 * mpmath.log(log_n) - as_mpf(rate) * log_n


@precise
def n_for_epsilon(epsilon: Real, d: Number, s: Number) -> int:
    """The smallest n such that ε_n is below `epsilon` for it and for every larger n.

    ε_n first rises, until log n = 1.5(2s + d)/s, so a small n below `epsilon` does not count.
    """
    rate = besov_class(d, s, math.inf).rate
    positive(epsilon, "epsilon")
    target = exact.fraction(epsilon, "epsilon")

    def crossing() -> Real:
        """log n where ε_n falls through the target, on the lower branch of Lambert's W."""
        slope = as_mpf(rate) / 1.5
        argument = -slope * mpmath.cbrt(as_mpf(target)) ** 2
        return -mpmath.lambertw(argument, -1).real / slope if argument > -1 / mpmath.e else 0

    digits = crossing() / mpmath.ln10
    if digits > MAX_DIGITS:
        raise InputError(
            f"ε_n stays below {epsilon} only from about n = 10^{show(digits, 7)} on, and n can be "
            f"at most 1e{MAX_DIGITS}. Ask for a larger value."
        )
    with mpmath.workdps(60 + int(digits)):
        last = int(mpmath.exp(crossing()))
        reached = last >= 2 and _log_epsilon(mpmath.log(last), rate) >= mpmath.log(as_mpf(target))
    return last + 1 if reached else 2
