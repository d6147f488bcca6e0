"""A drawing of one sampled network, cut down to the paths that carry its signal."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba_array

from besovnet.fit import Fit
from besovnet.model.network import Layer, Network
from besovnet.posterior.subsets import some_rows
from besovnet.report.panel import Panel, is_narrow, shorten
from besovnet.report.style import BLUE, INK, LITERAL, MUTED, ORANGE
from besovnet.tables.wording import count

_MOST_UNITS, _MOST_COLUMNS = 24, 16  # in a layer
_MOST_EDGES, _FEWEST_EDGES = 320, 12  # in the drawing, and in a layer
_ROWS = 300
_COLOURS = {1: BLUE, -1: ORANGE, 0: MUTED}


class Edges(NamedTuple):
    """Some weights of one layer. `flow` is a weight's share of the signal that reaches f."""

    child: np.ndarray
    parent: np.ndarray
    flow: np.ndarray
    sign: np.ndarray  # 0 for an edge from an unordered category, whose effect has no direction

    def where(self, keep: np.ndarray) -> Edges:
        return Edges(*(part[keep] for part in self))


def network_panel(fit: Fit) -> Panel:
    """Draw the sampled network whose f is nearest to the posterior mean."""
    encoder = fit.encoder
    inputs = fit.data.inputs[some_rows(len(fit.data), _ROWS)]
    function = fit.posterior.standard_function(inputs)
    networks = fit.draws.outputs[fit.outcome.wording.drawn_network]
    # A Gaussian process's draw has only its linear part to show, so it is the last resort.
    is_linear = networks.sizes[:, 1:-1].max(axis=1) <= 2 * fit.specification.linear
    distances = np.square(function - function.mean(axis=0)).sum(axis=1)
    network = networks[int(np.lexsort([distances, is_linear])[0])]
    # Two units in each layer carry the linear part, if the draw has one.
    has_linear = fit.specification.linear and network.width > 0
    units = sum(len(layer.biases) - 2 * has_linear for layer in network.layers[:-1])
    if has_linear:
        network = with_one_linear_unit(network, inputs)
    last_units = [len(layer.biases) - 1 if has_linear else -1 for layer in network.layers[:-1]]
    linear, has_gp = [-1, *last_units, -1], network.process is not None
    layers = main_paths(network, inputs, list(encoder.groups.values()), encoder.levels)
    heights = _heights(layers, linear) if layers else []

    output = fit.outcome.wording.output_name(fit.target)

    def draw(axes: Axes) -> None:
        axes.set_axis_off()
        if not layers:
            text = "This draw is a Gaussian process." if has_gp else "This network is a constant."
            axes.text(0.5, 0.5, text, ha="center", color=MUTED)
            return
        _draw_graph(axes, layers, heights, linear)
        most = 12 if is_narrow(axes) else 28
        for column, height in heights[0].items():
            _name(axes, shorten(encoder.columns[column], most), (0, height), -1)
        _name(axes, shorten(output, most), (len(layers), 0), 1)

    caption = (
        f"Of the {count(len(function), 'draw')}, the network nearest to the average fit. It has "
        f"{count(units, 'live unit')} in {count(network.depth - 1, 'hidden layer')}."
    )
    if has_gp:
        caption += " The Gaussian process that is added to it is not drawn."
    if len(fit.draws.outputs) > 1:
        caption += f" {fit.outcome.wording.other_networks}"
    if layers:
        if linear[1] in heights[1]:
            caption += " The squares carry its linear part."
        caption += " The strongest paths are drawn: blue is positive and orange negative"
        caption += ", grey is a category" * any((edges.sign == 0).any() for edges in layers)
        caption += ", and a thicker line carries more."
    tallest = max(map(len, heights), default=0)
    height = float(np.clip(0.6 + 0.2 * tallest, 1.8, 5.0))
    return Panel("One network from the posterior", caption, draw, wide=True, height=height)


def with_one_linear_unit(network: Network, inputs: np.ndarray) -> Network:
    """Carry the linear part in one unit per layer, not two. At `inputs`, f moves by a constant.

    Of the pair relu(x) and relu(-x) the first is kept, with a bias that keeps it always active.
    """
    (weights, biases), *middle, last = network.layers
    biases = np.append(biases[:-2], -(weights[[-2]] @ inputs.T).min())
    hidden = [Layer(layer.weights[:-1, :-1], layer.biases[:-1]) for layer in middle]
    layers = Layer(weights[:-1], biases), *hidden, Layer(last.weights[:, :-1], last.biases)
    return Network(layers, network.process)


def main_paths(
    network: Network,
    inputs: np.ndarray,
    groups: Sequence[list[int]],
    unsigned: Sequence[list[int]] = (),
) -> list[Edges]:
    """Choose the edges to draw in each layer. In the first layer, the parents are whole columns.

    `groups` lists each column's inputs, and `unsigned` the columns that have no direction. Every
    unit shown lies on a path from a column to the output. A constant network gives no layers.
    """
    signals = [_from_columns(network.layers[0], inputs, groups, unsigned)]
    values = inputs.T
    for below, layer in pairwise(network.layers):
        values = np.maximum(below.weights @ values + below.biases[:, None], 0)
        matrix, spreads = layer.weights.tocoo(), (values - values[:, :1]).std(axis=1)
        signal = np.abs(matrix.data) * spreads[matrix.col]
        signals.append(Edges(matrix.row, matrix.col, signal, np.sign(matrix.data)))

    layers: list[Edges] = []
    importance: np.ndarray = np.ones(1)
    for depth in reversed(range(network.depth)):
        edges, below = signals[depth], network.layers[depth].weights.shape[1]
        signal = np.nan_to_num(edges.flow, posinf=0)
        incoming = np.bincount(edges.child, signal, len(importance))
        flow = importance[edges.child] * signal / np.maximum(incoming, 1e-300)[edges.child]
        edges = edges._replace(flow=flow).where(flow > 0)
        if not len(edges.flow):
            return []
        most_edges = max(_MOST_EDGES // network.depth, _FEWEST_EDGES)
        edges = _strongest(edges, _MOST_UNITS if depth else _MOST_COLUMNS, most_edges)
        importance = np.bincount(edges.parent, edges.flow / edges.flow.sum(), below)
        layers.insert(0, edges)
    # A unit whose parents were all cut would seem to come from nowhere.
    for depth in range(1, len(layers)):
        layers[depth] = layers[depth].where(np.isin(layers[depth].parent, layers[depth - 1].child))
    return layers


def _from_columns(
    layer: Layer, inputs: np.ndarray, groups: Sequence[list[int]], unsigned: Sequence[list[int]]
) -> Edges:
    """Merge a column's inputs into one edge to each unit. Its `flow` is the sd of their sum."""
    weights, centred, parts = layer.weights.tocsc(), inputs - inputs[:1], []
    centred -= centred.mean(axis=0)
    for column, group in enumerate(groups):
        given = weights[:, group] @ centred[:, group].T
        units = np.flatnonzero(given.any(axis=1))
        signs = np.sign(given[units] @ centred[:, group[0]]) * (group not in unsigned)
        parts.append((units, np.full(len(units), column), given[units].std(axis=1), signs))
    return Edges(*map(np.concatenate, zip(*parts, strict=True)))


def _strongest(edges: Edges, most_parents: int, most_edges: int) -> Edges:
    leading = np.argsort(-np.bincount(edges.parent, edges.flow), kind="stable")[:most_parents]
    edges = edges.where(np.isin(edges.parent, leading))
    edges = edges.where(np.argsort(-edges.flow, kind="stable"))
    keep = np.arange(len(edges.flow)) < most_edges
    keep[np.unique(edges.child, return_index=True)[1]] = True  # Each unit keeps its strongest edge.
    return edges.where(keep)


def _heights(layers: list[Edges], linear: list[int]) -> list[dict[int, float]]:
    """Place each unit near its neighbours' average height, so that few edges cross.

    `linear` is the unit of each layer that carries the linear part, or -1. It is placed last.
    """
    tallest = max(len(np.unique(edges.parent)) for edges in layers)

    def ranked(
        depth: int, units: np.ndarray, targets: np.ndarray, weights: np.ndarray
    ) -> dict[int, float]:
        distinct, index = np.unique(units, return_inverse=True)
        target = np.bincount(index, targets * weights) / np.bincount(index, weights)
        order = distinct[np.lexsort([target, distinct == linear[depth]])]
        step = min(1 / len(order), 2.5 / tallest)
        return {int(unit): step * (i - (len(order) - 1) / 2) for i, unit in enumerate(order)}

    first = layers[0]
    heights = [
        ranked(0, first.parent, -np.bincount(first.parent, first.flow)[first.parent], first.flow)
    ]
    heights += [{} for _ in layers]
    for _ in range(3):
        for depth, edges in enumerate(layers):
            below = np.array([heights[depth][unit] for unit in edges.parent])
            heights[depth + 1] = ranked(depth + 1, edges.child, below, np.sqrt(edges.flow))
        for depth, edges in reversed(list(enumerate(layers))[1:]):
            above = np.array([heights[depth + 1][unit] for unit in edges.child])
            heights[depth] = ranked(depth, edges.parent, above, np.sqrt(edges.flow))
    return heights


def _draw_graph(
    axes: Axes, layers: list[Edges], heights: list[dict[int, float]], linear: list[int]
) -> None:
    along = np.linspace(0, 1, 13)
    ease = along**2 * (3 - 2 * along)
    thickest = 2.6 if len(layers) < 10 else 1.4
    for depth, edges in enumerate(layers):
        start = np.array([heights[depth][unit] for unit in edges.parent])[:, None]
        end = np.array([heights[depth + 1][unit] for unit in edges.child])[:, None]
        lines = np.stack(np.broadcast_arrays(depth + along, start + (end - start) * ease), axis=2)
        strength = np.sqrt(edges.flow / edges.flow.max())
        colours = to_rgba_array([_COLOURS[sign] for sign in edges.sign])
        colours[:, 3] = 0.25 + 0.6 * strength
        widths = 0.4 + thickest * strength
        axes.add_collection(LineCollection(list(lines), colors=colours, linewidths=widths))
    size = float(np.clip(400 / len(layers), 3, 34))
    for depth, units in enumerate(heights):
        face = INK if depth in (0, len(layers)) else "white"
        look = {"facecolors": face, "edgecolors": INK, "linewidths": size / 40, "zorder": 3}
        for marker, is_linear in (("o", False), ("s", True)):
            at = [height for unit, height in units.items() if (unit == linear[depth]) == is_linear]
            axes.scatter([depth] * len(at), at, size, marker=marker, **look)  # type: ignore[arg-type]
    axes.set(xlim=(-0.02 * len(layers), 1.02 * len(layers)), ylim=(0.52, -0.52))


def _name(axes: Axes, text: str, at: tuple[float, float], side: int) -> None:
    align = {"ha": "left" if side > 0 else "right", "va": "center"}
    look = {"fontsize": 9, "color": INK, **align, **LITERAL}
    axes.annotate(text, at, (8 * side, 0), textcoords="offset points", **look)
