"""The directions that a fit found, as weights of the user's columns.

A network can mix the directions that it reads, so they are not taken from its loadings. They are
the leading axes of the gradients of f, turned to involve few columns each (varimax).
"""

from itertools import chain

import numpy as np

from besovnet.fit import Fit
from besovnet.model.network import Network, NetworkStack
from besovnet.posterior.subsets import some_rows, spaced_draws
from besovnet.wording import plain

_ROWS, _DRAWS = 500, 24
_TRUSTED = 0.25  # Directions are named if their member has this share of the stack.
_SLIGHT = 0.05  # An axis with less of the gradients' sum of squares is dropped.
_BULK = 0.9  # The named columns hold this share of a direction's squared weights.
_MOST_NAMED = 8


def on_directions(fit: Fit) -> list[str]:
    sentences: list[str] = []
    names = {i: name for name, own in fit.encoder.groups.items() for i in own}
    for weights in directions(fit):
        order = np.argsort(-np.abs(weights))
        bulk = 1 + int(np.searchsorted(np.cumsum(weights[order] ** 2), _BULK))
        if bulk > 1:
            shown = order[: min(bulk, _MOST_NAMED)]
            named = [f"{plain(names[i])} ({weights[i]:+.2f})" for i in shown]
            more = f", and {bulk - _MOST_NAMED} more" if bulk > _MOST_NAMED else ""
            opening = "Another is" if sentences else "The fit found a direction that matters:"
            sentences.append(f"{opening} the sum of the standardised {', '.join(named)}{more}.")
    return sentences


def directions(fit: Fit) -> np.ndarray:
    """Unit vectors of weights on the standardised inputs, one to a row, the steepest first."""
    draws, X = fit.draws, fit.data.inputs[some_rows(len(fit.data), _ROWS)]
    learns = np.array([name == "directions" for name in draws.members])
    if learns.sum() < _TRUSTED * draws.chains:
        return np.zeros((0, X.shape[1]))
    own = draws.select(learns.repeat(len(draws) // draws.chains))
    own, spreads = own.select(spaced_draws(len(own), _DRAWS)), X.std(axis=0)
    spreads[list(chain(*fit.encoder.levels))] = 0
    gradients = np.vstack([_mean_gradient(each, X) for each in own.outputs]) * spreads
    _, lengths, axes = np.linalg.svd(gradients, full_matrices=False)
    axes = _varimax(axes[lengths**2 > _SLIGHT * np.sum(lengths**2)])
    axes = axes[np.argsort(-np.linalg.norm(gradients @ axes.T, axis=0))]
    return axes * np.sign(np.take_along_axis(axes, np.abs(axes).argmax(axis=1)[:, None], 1))


def _mean_gradient(stack: NetworkStack, X: np.ndarray) -> np.ndarray:
    return np.mean([_gradient(stack[draw], X) for draw in range(len(stack))], axis=0)


def _gradient(network: Network, X: np.ndarray) -> np.ndarray:
    """The gradient at each row, (rows, inputs), by backpropagation."""
    values, active = X.T, []
    for weights, biases in network.layers[:-1]:
        values = np.maximum(weights @ values + biases[:, None], 0)
        active.append(values > 0)
    back = np.ones((1, len(X)))
    for layer, mask in zip(network.layers[::-1], [*active[::-1], 1], strict=True):
        back = (layer.weights.T @ back) * mask
    return back.T


def _varimax(axes: np.ndarray) -> np.ndarray:
    turned = axes
    for _ in range(50 if len(axes) > 1 else 0):
        left, _, right = np.linalg.svd((turned**3 - turned / axes.shape[1]) @ axes.T)
        turned = left @ right @ axes
    return turned
