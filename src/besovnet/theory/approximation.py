"""Lemma 6's construction: a ReLU network of N B-spline blocks that approximates a function.

The blocks are small networks that square, multiply, and compute a B-spline. A ReLU follows each of
their layers, even the last, which is harmless because the outputs are non-negative. So blocks are
composed by concatenating their lists, and a unit of weight 1 passes a value on.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import block_diag
from scipy.sparse import csr_array, eye_array, kron
from scipy.stats import qmc

from besovnet.errors import InputError
from besovnet.model.network import Layer, Network
from besovnet.theory.exact import Number, plain, reciprocal
from besovnet.theory.sizing import BesovClass, NetworkSize, besov_class, network_size
from besovnet.theory.splines import Level, adaptive_terms, overlaps, uniform_terms
from besovnet.theory.user_functions import Function, inputs_of, lebesgue_norm, values_of
from besovnet.validation import whole_number

_MAX_TENTS = 26  # The error of a product is then 4^(−27), below float64's rounding.
_MAX_DEGREE = 10
_MAX_OVERLAP = 1024  # the number of one level's B-splines that are nonzero at a point
_MAX_NONZEROS = 60_000_000

Block = list[tuple[np.ndarray, np.ndarray]]  # each layer's weights (units, below) and biases


@dataclass(frozen=True, eq=False)
class Approximation:
    """A network from Lemma 6's construction, and its error.

    The actual L, W, S and B are the network's `depth`, `width`, `nonzeros` and `bound`. `lemma`
    holds the values that (11) and (12) allow, where B = N^Ξ is a bound only up to a constant.
    """

    network: Network
    error: float  # ‖f − network‖ in L^r, by quadrature
    N: int
    terms: int  # the B-splines used, at most N
    levels: int
    adaptive: bool
    m: int
    lemma: NetworkSize

    def to_dict(self) -> dict[str, Any]:
        """Everything but the network's parameters, as strict JSON."""
        network = self.network
        true = {"L": network.depth, "W": network.width, "S": network.nonzeros, "B": network.bound}
        lemma = {letter: getattr(self.lemma, letter) for letter in true}
        return plain(vars(self) | {"network": true, "lemma": lemma})


def approximate(
    f: Function,
    N: int,
    *,
    d: int | None = None,
    s: Number | None = None,
    p: Number | None = None,
    r: Number = 2,
    m: int | None = None,
    adaptive: bool | None = None,
) -> Approximation:
    """Approximate f ∈ B^s_{p,q}([0,1]^d) in L^r by a ReLU network of at most N spline blocks.

    f maps an array (rows, d) to one value a row. A `studies.KnownFunction` brings its own d, s and
    p; otherwise s must be given, and d and p default to 1 and ∞. `m` is the spline degree. Terms
    are chosen adaptively where p < r, unless `adaptive=False`. Elsewhere uniform knots suffice.

    The error is measured at quasi-Monte Carlo points. At very fine levels, terms are sought only
    within the supports of the previous level's large terms, so a feature that no coarser level
    detects is missed. The limits are m ≤ 10, (m + 1)^d ≤ 1,024 and 60 million parameters.
    """
    space = class_of(f, d, s, p, m, r)
    d, m = space.d, space.m
    if adaptive and not space.w:
        raise InputError("Adaptive selection needs p < r. Give the function's s for a smaller p.")
    adaptive = space.w > 0 if adaptive is None else bool(adaptive)
    N = whole_number("N", N, least=(m + 1) ** d)
    lemma = network_size(N, space)
    block = spline(d, m, _tents(lemma, max(d, m)))
    one_spline = as_network(block)
    if N * one_spline.nonzeros > _MAX_NONZEROS:
        most = _MAX_NONZEROS // one_spline.nonzeros
        raise InputError(f"The network would be too large. Take N of at most about {most:,}.")

    if adaptive:
        levels = adaptive_terms(f, N, d, m, nu=float(1 / space.inverse_nu))
    else:
        levels = [uniform_terms(f, N, d, m)]
    terms = sum(len(level.shifts) for level in levels)
    inverse_r = float(reciprocal(r, "r"))
    error = _error(f, one_spline, levels, m, 1 / inverse_r if inverse_r else math.inf)
    return Approximation(
        spline_sum(block, levels), error, N, terms, len(levels), adaptive, m, lemma
    )


def class_of(
    f: Function, d: int | None, s: Number | None, p: Number | None, m: int | None, r: Number
) -> BesovClass:
    """The Besov class to build for. What is not given is taken from the function's attributes."""
    if not callable(f):
        raise InputError(f"f must be a function, such as studies.FUNCTIONS['cantor'], not {f!r}.")
    own_p = getattr(f, "p", math.inf)
    if s is None and (p is None or reciprocal(p, "p") == reciprocal(own_p, "p")):
        s = getattr(f, "s", None)
    if s is None:
        raise InputError("Give s, the smoothness for this p. `besovnet smoothness` estimates it.")
    space = besov_class(inputs_of(f, d), s, own_p if p is None else p, m, r)
    if space.m > _MAX_DEGREE or (space.m + 1) ** min(space.d, 64) > _MAX_OVERLAP:
        raise InputError(
            f"The construction needs m ≤ {_MAX_DEGREE} and (m + 1)^d ≤ {_MAX_OVERLAP}, but "
            f"m = {space.m} and d = {space.d}. Give a smaller s or m."
        )
    return space


def _tents(lemma: NetworkSize, factors: int) -> int:
    """The number of tent maps in each multiplication, for the accuracy that (11) assumes."""
    rounds = (factors - 1).bit_length()
    bits = (lemma.L - 3) // (2 * rounds) if rounds else 0
    return int(np.clip(math.ceil(bits / 2) - 1, 1, _MAX_TENTS))


def _error(f: Function, one_spline: Network, levels: list[Level], m: int, r: float) -> float:
    """‖f − network‖_r by quasi-Monte Carlo, with extra points in the support of each fine term.

    The points are weighted by the inverse of their density. A block is exactly 0 outside its
    support, so each point is evaluated only in the blocks that cover it.
    """
    d = one_spline.inputs
    wanted = max(2**16 if d == 1 else 2**13, 8 * len(levels[0].shifts))
    parts = [qmc.Sobol(d, seed=0).random_base2(math.ceil(math.log2(wanted)))]
    uniform, per_term = len(parts[0]), 64 if d == 1 else 8
    for level in levels[1:]:
        count = per_term * len(level.shifts)
        offsets = qmc.Sobol(d, seed=level.cells).random_base2(math.ceil(math.log2(count)))[:count]
        parts.append((level.shifts.repeat(per_term, axis=0) + (m + 1) * offsets) / level.cells)
    X = np.concatenate(parts)
    X = X[((X >= 0) & (X <= 1)).all(axis=1)]

    residuals, density = values_of(f, X), np.full(len(X), float(uniform))
    for level in levels:
        for rows, terms in overlaps(level, X, m):
            local = level.cells * X[rows] - level.shifts[terms]
            residuals[rows] -= level.coefficients[terms] * one_spline(local)
            if level is not levels[0]:
                density[rows] += per_term * (level.cells / (m + 1)) ** d
    return lebesgue_norm(residuals, r, 1 / density)


def square(k: int) -> Block:
    """Approximates x² on [0,1] to within 4^(−k−1), by x − Σ_{j≤k} t_j(x)/4^j.

    t_j is the tent map composed j times. Each layer holds t_j, (t_j − ½)₊ and the partial sum.
    """
    block = [_layer([[1], [1], [1]], [0, -0.5, 0])]
    for j in range(1, k + 1):
        tent, total = [2.0, -4.0, 0.0], [-2 / 4**j, 4 / 4**j, 1]
        block.append(_layer([tent, tent, total], [0, -0.5, 0]) if j < k else _layer([total], [0]))
    return block


def product(k: int) -> Block:
    """xy = ((x+y)/2)² − (|x−y|/2)² on [0,1]², within 4^(−k−1). A zero factor gives exactly 0."""
    halves = _layer([[0.5, 0.5], [0.5, -0.5], [-0.5, 0.5]], [0, 0, 0])
    squares = _on_inputs([[1, 0, 0], [0, 1, 1]], _parallel(square(k), square(k)))
    return [halves, *squares, _layer([[1, -1]], [0])]


def spline(d: int, m: int, k: int) -> Block:
    """The product of d cardinal B-splines of degree m. It is exactly 0 outside [0, m+1]^d."""
    return _parallel(*[_cardinal_spline(m, k)] * d) + _product_of(d, k)


def spline_sum(block: Block, levels: list[Level]) -> Network:
    """The sum of all the levels' terms, with a copy of the block in place of each B-spline."""
    cells = np.concatenate([np.full(len(level.shifts), float(level.cells)) for level in levels])
    shifts = np.concatenate([level.shifts for level in levels])
    coefficients = np.concatenate([level.coefficients for level in levels])
    (weights, biases), *rest = block
    shifted = biases - shifts @ weights.T
    first = Layer(csr_array(np.kron(cells[:, None], weights)), shifted.ravel())
    copies = eye_array(len(cells))
    middle = [
        Layer(csr_array(kron(copies, csr_array(w), format="csr")), np.tile(b, len(cells)))
        for w, b in rest
    ]
    return Network((first, *middle, Layer(csr_array(coefficients[None, :]), np.zeros(1))))


def as_network(block: Block) -> Network:
    """A block with one output, as a network."""
    inputs = block[0][0].shape[1]
    return spline_sum(block, [Level(1, np.zeros((1, inputs)), np.ones(1))])


def _cardinal_spline(m: int, k: int) -> Block:
    """(1/m!) Σ_j (−1)^j C(m+1, j) (u − j)₊^m, where u = min(x, m+1−x) by the spline's symmetry.

    u is at most c = (m+1)/2, so only the terms with j < c are nonzero, and (u − j)₊/(c − j) is in
    [0,1].
    """
    centre = (m + 1) / 2
    heights = [centre - j for j in range(math.ceil(centre))]
    distance = _layer([[1], [-1]], [-centre, centre])
    ramps = _layer([[-1 / height, -1 / height] for height in heights], [1] * len(heights))
    if m == 1:
        return [distance, ramps]
    weights = [
        (-1) ** j * math.comb(m + 1, j) * height**m / math.factorial(m)
        for j, height in enumerate(heights)
    ]
    return [distance, ramps, *_parallel(*[_power(m, k)] * len(heights)), _layer([weights], [0])]


def _power(m: int, k: int) -> Block:
    """x^m on [0,1], in ⌈log₂ m⌉ rounds of multiplication."""
    if m == 1:
        return []
    if m % 2 == 0:
        return _power(m // 2, k) + square(k)
    return _on_inputs([[1], [1]], _parallel(_power(m // 2 + 1, k), _power(m // 2, k)) + product(k))


def _product_of(factors: int, k: int) -> Block:
    """The product of the inputs, in ⌈log₂ factors⌉ rounds of multiplication."""
    if factors == 1:
        return []
    half = factors // 2
    return _parallel(_product_of(factors - half, k), _product_of(half, k)) + product(k)


def _parallel(*blocks: Block) -> Block:
    """Run one-output blocks on separate inputs. Identity layers pad the shallower blocks."""
    depth = max(map(len, blocks))
    padded = [block + [_layer([[1]], [0])] * (depth - len(block)) for block in blocks]
    return [
        (block_diag(*(w for w, _ in layers)), np.concatenate([b for _, b in layers]))
        for layers in zip(*padded, strict=True)
    ]


def _on_inputs(matrix: list[list[float]], block: Block) -> Block:
    """The block applied to `matrix @ x`."""
    (weights, biases), *rest = block
    return [(weights @ np.array(matrix), biases), *rest]


def _layer(weights: list[list[float]], biases: list[float]) -> tuple[np.ndarray, np.ndarray]:
    return np.array(weights, dtype=np.float64), np.array(biases, dtype=np.float64)
