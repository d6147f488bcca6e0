"""Small ReLU networks that square, multiply, and compute a B-spline: the parts of Lemma 6.

A ReLU follows every layer, even the last, which is harmless because the outputs are non-negative.
So blocks are composed by concatenating their lists, and a unit of weight 1 passes a value on.
"""

import math

import numpy as np
from scipy.linalg import block_diag
from scipy.sparse import csr_array, eye_array, kron

from besovnet.model.network import Layer, Network

Block = list[tuple[np.ndarray, np.ndarray]]  # each layer's weights (units, below) and biases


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


def spline_sum(
    block: Block, cells: np.ndarray, shifts: np.ndarray, coefficients: np.ndarray
) -> Network:
    """Σ_i coefficients[i] · block(cells[i]·x − shifts[i]), from parallel copies of the block.

    `cells` and `coefficients` are (terms,), and `shifts` is (terms, d).
    """
    (weights, biases), *rest = block
    first = Layer(
        csr_array(np.kron(cells[:, None], weights)), (biases - shifts @ weights.T).ravel()
    )
    copies = eye_array(len(cells))
    middle = [
        Layer(csr_array(kron(copies, csr_array(w), format="csr")), np.tile(b, len(cells)))
        for w, b in rest
    ]
    return Network((first, *middle, Layer(csr_array(coefficients[None, :]), np.zeros(1))))


def as_network(block: Block) -> Network:
    """A block with one output, as a network."""
    inputs = block[0][0].shape[1]
    return spline_sum(block, np.ones(1), np.zeros((1, inputs)), np.ones(1))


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
