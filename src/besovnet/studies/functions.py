"""Functions on [0,1]^d whose Besov class is known, and noisy data from them."""

import math
from dataclasses import dataclass
from types import MappingProxyType

import numpy as np
import pandas as pd
from scipy.stats import qmc, special_ortho_group

from besovnet.errors import InputError
from besovnet.theory.smoothness import anisotropic
from besovnet.theory.user_functions import Function, values_of
from besovnet.validation import one_of, positive, whole_number

_NOISE_SHARE = 0.2  # the default noise sd, as a share of the function's own sd
_MAX_INPUTS = 1000
_MAX_CELLS = 200_000_000


@dataclass(frozen=True)
class KnownFunction:
    """A function on [0,1]^d that lies in the Besov space B^s_{p,∞}.

    `formula` maps an array of shape (rows, d) to one value a row. Leave `s` out where the class
    is unknown: a study then shows no rate beside its slope. `s_by_input` gives the smoothness
    along each input, for the same p, where they differ. s is then the least of them.

    >>> f = KnownFunction(lambda X: abs(X[:, 0] - 0.5) * X[:, 1], d=2, s_by_input=(1, math.inf))
    >>> f.rate, round(f.anisotropic_rate, 3)
    (-0.25, -0.333)
    """

    formula: Function
    d: int = 1
    s: float | None = None
    p: float = math.inf
    name: str = "f"
    description: str = ""
    s_by_input: tuple[float, ...] | None = None

    def __post_init__(self) -> None:
        if not callable(self.formula):
            raise InputError(f"formula must be a function of an array, not {self.formula!r}.")
        whole_number("d", self.d, most=_MAX_INPUTS)
        positive("p", self.p, infinite=True)
        if self.s is not None:
            positive("s", self.s)
        if self.s_by_input is not None:
            each = [positive("s_by_input", s, infinite=True) for s in np.ravel(self.s_by_input)]
            if len(each) != self.d:
                raise InputError(f"Give one s for each of the {self.d} inputs, not {len(each)}.")
            least = positive("s_by_input", min(each))
            if self.s is not None and self.s > least:
                raise InputError(f"s = {self.s:g} exceeds the least s by input, {least:g}.")
            object.__setattr__(self, "s_by_input", tuple(each))
            object.__setattr__(self, "s", self.s or least)

    def __call__(self, X: np.ndarray) -> np.ndarray:
        """The value at each row, (rows, d) -> (rows,). With one input X may be flat."""
        X = np.asarray(X, dtype=np.float64)
        if X.ndim == 1 and self.d == 1:
            X = X[:, None]
        if X.ndim != 2 or X.shape[1] != self.d:
            raise InputError(f"{self.name} takes the shape (rows, {self.d}), not {X.shape}.")
        return values_of(self.formula, X)

    @property
    def rate(self) -> float | None:
        """−s/(2s+d), the exponent of n in the minimax rate."""
        return None if self.s is None else -self.s / (2 * self.s + self.d)

    @property
    def anisotropic_rate(self) -> float | None:
        """−s̃/(2s̃+1) with s̃ = 1/Σ(1/s_j). It is `rate` where all inputs are equally smooth."""
        return anisotropic(self.s_by_input)["anisotropic_rate"] if self.s_by_input else self.rate

    def probe(self) -> np.ndarray:
        """The function's values at a fixed set of Sobol points."""
        return self(qmc.Sobol(self.d, seed=0).random_base2(14))


# Donoho and Johnstone (1994), "Ideal spatial adaptation by wavelet shrinkage", Table 1.
_LOCATIONS = (0.10, 0.13, 0.15, 0.23, 0.25, 0.40, 0.44, 0.65, 0.76, 0.78, 0.81)
_JUMPS = (4.0, -5.0, 3.0, -4.0, 5.0, -4.2, 2.1, 4.3, -3.1, 2.1, -4.2)
_HEIGHTS = (4.0, 5.0, 3.0, 4.0, 5.0, 4.2, 2.1, 4.3, 3.1, 5.1, 4.2)
_WIDTHS = (0.005, 0.005, 0.006, 0.01, 0.01, 0.03, 0.01, 0.01, 0.005, 0.008, 0.005)


def _cantor(X: np.ndarray) -> np.ndarray:
    """By self-similarity: C(x) = C(3x)/2 + C(3x − 2)/2, with C = 0 below 0 and 1 above 1."""
    rest, total = np.clip(X[:, 0], 0, 1), np.zeros(len(X))
    depth = 34  # float64 holds no more ternary digits
    for level in range(1, depth + 1):
        upper = rest >= 2 / 3
        total += upper / 2**level
        rest = np.clip(3 * rest - 2 * upper, 0, 1)
    return total + rest / 2**depth


def _logcusp(X: np.ndarray) -> np.ndarray:
    return 1 / np.log(X[:, 0] / 2)  # 1/−∞ = 0 at x = 0


def _blocks(X: np.ndarray) -> np.ndarray:
    return np.cumsum([0.0, *_JUMPS])[np.searchsorted(_LOCATIONS, X[:, 0])]


def _bumps(X: np.ndarray) -> np.ndarray:
    total = np.zeros(len(X))
    for location, height, width in zip(_LOCATIONS, _HEIGHTS, _WIDTHS, strict=True):
        total += height * (width / (width + np.abs(X[:, 0] - location))) ** 4
    return total


def _heavisine(X: np.ndarray) -> np.ndarray:
    lowered = (X[:, 0] > 0.3) & (X[:, 0] < 0.72)
    return 4 * np.sin(4 * np.pi * X[:, 0]) - 2 * lowered


def _doppler(X: np.ndarray) -> np.ndarray:
    x, offset = X[:, 0], 0.05
    return np.sin(2 * np.pi * (1 + offset) / (x + offset)) * np.sqrt(x - x * x)


def _cusp(X: np.ndarray) -> np.ndarray:
    return np.abs(X[:, 0] - 1 / 3) ** 0.25


def _sine(X: np.ndarray) -> np.ndarray:
    return np.sin(2 * np.pi * X[:, 0])


def _ring(X: np.ndarray) -> np.ndarray:
    return np.sqrt(np.abs(np.linalg.norm(X - 0.5, axis=1) - 0.3))


def _spire(X: np.ndarray) -> np.ndarray:
    return -np.sqrt(np.linalg.norm(X - 1 / 3, axis=1))


def _wave(X: np.ndarray) -> np.ndarray:
    return np.sin(np.pi * (X[:, 0] + X[:, 1])) * np.exp(-X[:, 2])


def _additive(X: np.ndarray) -> np.ndarray:
    return np.sqrt(np.abs(X - (0.3, 0.45, 0.6, 0.7))) @ (1, -1, 1, -1)


def _single_index(X: np.ndarray) -> np.ndarray:
    return np.sqrt(np.abs(X @ (0.4, 0.3, 0.2, 0.1) - 0.45))


def _anisotropic(X: np.ndarray) -> np.ndarray:
    return np.abs(X[:, 0] - 0.3) ** 0.25 * (1 + 4 * np.abs(X[:, 1] - 0.4) ** 2.5)


# A singularity |distance|^a along a set of codimension c has the critical smoothness s = a + c/p.
# The table gives it for p = 1, or for p = 2 where the theorem would not admit p = 1. The Cantor
# function is listed with its Hölder class. The smooth functions lie in every class, and are listed
# with s = 2.5. Doppler vanishes like |distance|^(3/2) at both ends.
_BUILT_IN = (
    KnownFunction(_cantor, 1, math.log(2) / math.log(3), math.inf, "cantor", "the Cantor function"),
    KnownFunction(_logcusp, 1, 1.0, 1.0, "logcusp", "1/log(x/2), in no Hölder class"),
    KnownFunction(_blocks, 1, 1.0, 1.0, "blocks", "Blocks: eleven jumps"),
    KnownFunction(_bumps, 1, 2.0, 1.0, "bumps", "Bumps: eleven sharp peaks"),
    KnownFunction(_heavisine, 1, 1.0, 1.0, "heavisine", "HeaviSine: a sine with two jumps"),
    KnownFunction(_doppler, 1, 2.5, 1.0, "doppler", "Doppler: a wave that quickens near 0"),
    KnownFunction(_cusp, 1, 1.25, 1.0, "cusp", "|x − 1/3|^(1/4)"),
    KnownFunction(_sine, 1, 2.5, math.inf, "sine", "sin 2πx, smooth: any s holds"),
    KnownFunction(_ring, 2, 1.5, 1.0, "ring", "|‖x − 1/2‖ − 0.3|^(1/2): a cusp along a circle"),
    KnownFunction(_spire, 2, 2.5, 1.0, "spire", "−‖x − 1/3‖^(1/2): a cusp at a point"),
    KnownFunction(_wave, 3, 2.5, math.inf, "wave", "sin π(x1 + x2)·exp(−x3), smooth: any s holds"),
    KnownFunction(_additive, 4, 1.0, 2.0, "additive", "a sum of cusps ±|x_j − c_j|^(1/2)"),
    KnownFunction(_single_index, 4, 1.0, 2.0, "single-index", "|a·x − c|^(1/2): a slanted cusp"),
    KnownFunction(
        _anisotropic, 2, 0.75, 2.0, "anisotropic", "a cusp in x1, with s = 3 along x2", (0.75, 3.0)
    ),
)
FUNCTIONS = MappingProxyType({function.name: function for function in _BUILT_IN})


def as_known(function: KnownFunction | str | Function) -> KnownFunction:
    """Look up a built-in function by name, or wrap a plain function as having one input."""
    if isinstance(function, KnownFunction):
        return function
    if not isinstance(function, str):
        return KnownFunction(function, name=getattr(function, "__name__", "f"))
    return FUNCTIONS[one_of("function", function.lower(), FUNCTIONS)]


def noise_level(function: KnownFunction, noise_sd: float | None) -> float:
    """The noise's standard deviation: as given, or a fifth of the function's own."""
    if noise_sd is None:
        return float(f"{_NOISE_SHARE * function.probe().std():.4g}")
    if not 0 <= noise_sd < math.inf:
        raise InputError(f"The noise sd must be finite and not negative, not {noise_sd!r}.")
    return float(noise_sd)


def simulate(
    function: KnownFunction | str | Function,
    n: int,
    *,
    noise_sd: float | None = None,
    grid: bool = False,
    random_state: int | np.random.SeedSequence | None = None,
    irrelevant: int = 0,
    rotate: bool = False,
) -> pd.DataFrame:
    """n rows of y = f(x) + Gaussian noise, in the columns x (or x1, x2, …), y and f.

    x is uniform on [0,1]^d, or with `grid` at the centres of n equal cubes. The noise's standard
    deviation is by default a fifth of the function's. Drop the column f before fitting.

    `irrelevant` adds that many uniform inputs which f ignores. `rotate` then turns the cube about
    its centre, and shrinks it to fit [0,1]^d, so that f depends on every column. The rotation
    depends on the number of inputs alone. A seed gives the same y and f with or without either.

    >>> list(simulate("cusp", 100, irrelevant=2, random_state=0))
    ['x1', 'x2', 'x3', 'y', 'f']
    """
    function = as_known(function)
    d = count_inputs(function, irrelevant, rotate)
    whole_number("n", n, most=_MAX_CELLS // (d + 2))
    if not isinstance(random_state, np.random.SeedSequence | None):
        whole_number("random_state", random_state, least=0)
    rng = np.random.default_rng(random_state)
    X = _grid(n, function.d) if grid else rng.random((n, function.d))
    truth = function(X)
    y = truth + noise_level(function, noise_sd) * rng.standard_normal(n)
    X = np.hstack([X, rng.random((n, irrelevant))])
    if rotate:
        rotation = special_ortho_group.rvs(d, random_state=0)
        X = 0.5 + (X - 0.5) @ (rotation / np.abs(rotation).sum(axis=0).max())
    names = ["x"] if d == 1 else [f"x{i + 1}" for i in range(d)]
    return pd.DataFrame(X, columns=names).assign(y=y, f=truth)


def count_inputs(function: KnownFunction, irrelevant: int, rotate: bool) -> int:
    """The number of inputs in the simulated data. It also checks `irrelevant` and `rotate`."""
    d = function.d + whole_number("irrelevant", irrelevant, least=0, most=_MAX_INPUTS - function.d)
    if rotate and d == 1:
        raise InputError("One input cannot be rotated. Add irrelevant inputs to mix it with.")
    return d


def _grid(n: int, d: int) -> np.ndarray:
    side = round(n ** (1 / d))
    if side**d != n:
        raise InputError(f"No grid of {d} inputs has {n:,} points. The nearest n is {side**d:,}.")
    return (np.indices((side,) * d).reshape(d, -1).T + 0.5) / side
