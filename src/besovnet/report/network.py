"""A drawing of one sampled network, cut down to the paths that carry its signal."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba_array

from besovnet.analysis.subsets import some_rows
from besovnet.estimator.analysis import AnalysisMixin
from besovnet.model.network import Network
from besovnet.report.fit import target_of
from besovnet.report.panel import BLUE, INK, LITERAL, MUTED, ORANGE, Panel, is_narrow, shorten
from besovnet.tables.wording import count

_MOST_UNITS, _MOST_COLUMNS = 24, 16  # in a layer
_MOST_EDGES, _FEWEST_EDGES = 320, 12  # in the drawing, and in a layer
_ROWS = 300


class Edges(NamedTuple):
    """Some weights of one layer. `flow` is a weight's share of the signal that reaches f."""

    child: np.ndarray
    parent: np.ndarray
    flow: np.ndarray
    positive: np.ndarray

    def where(self, keep: np.ndarray) -> Edges:
        return Edges(*(part[keep] for part in self))


def network_panel(model: AnalysisMixin) -> Panel:
    """The draw whose f is nearest to the posterior mean."""
    inputs = model.inputs_[some_rows(len(model.inputs_), _ROWS)]
    function = model.posterior_.standard_function(inputs)
    nearest = np.square(function - function.mean(axis=0)).sum(axis=1).argmin()
    network = model.draws_.networks[int(nearest)]
    column_of = np.empty(network.inputs, int)
    for column, group in enumerate(model.encoder_.groups.values()):
        column_of[group] = column
    layers = main_paths(network, inputs, column_of)
    heights = _heights(layers) if layers else []

    def draw(axes: Axes) -> None:
        axes.set_axis_off()
        if not layers:
            axes.text(0.5, 0.5, "This network is a constant.", ha="center", color=MUTED)
            return
        _draw_graph(axes, layers, heights)
        most = 12 if is_narrow(axes) else 28
        for column, height in heights[0].items():
            _name(axes, shorten(model.encoder_.columns[column], most), (0, height), -1)
        _name(axes, shorten(target_of(model), most), (len(layers), 0), 1)

    units = sum(len(layer.biases) for layer in network.layers[:-1])
    weights = sum(int(np.count_nonzero(layer.weights.data)) for layer in network.layers)
    caption = (
        f"Of the {count(len(function), 'draw')}, the one nearest to the average fit. It has "
        f"{count(units, 'live unit')} in {count(network.depth - 1, 'hidden layer')}, and "
        f"{count(weights, 'weight')}."
    )
    if layers:
        if (drawn := sum(len(edges.flow) for edges in layers)) < weights:
            caption += f" The {drawn:,} that carry most of the signal are drawn."
        caption += " Blue is positive and orange negative; a thicker line carries more."
    tallest = max(map(len, heights), default=0)
    height = float(np.clip(0.6 + 0.2 * tallest, 1.8, 5.0))
    return Panel("One network from the posterior", caption, draw, wide=True, height=height)


def main_paths(network: Network, inputs: np.ndarray, column_of: np.ndarray) -> list[Edges]:
    """Each layer's edges to draw, from the inputs up, with columns as the first parents.

    Every unit shown lies on a path from a column to the output. A constant has no layers.
    """
    spreads, values = [], inputs.T
    for weights, biases in network.layers:
        spreads.append((values - values[:, :1]).std(axis=1))
        values = np.maximum(weights @ values + biases[:, None], 0)

    layers: list[Edges] = []
    importance: np.ndarray = np.ones(1)
    for depth in reversed(range(network.depth)):
        matrix = network.layers[depth].weights.tocoo()
        signal = np.nan_to_num(np.abs(matrix.data) * spreads[depth][matrix.col], posinf=0)
        incoming = np.bincount(matrix.row, signal, len(importance))
        flow = importance[matrix.row] * signal / np.maximum(incoming, 1e-300)[matrix.row]
        parents = column_of[matrix.col] if depth == 0 else matrix.col
        edges = Edges(matrix.row, parents, flow, matrix.data > 0).where(flow > 0)
        if not len(edges.flow):
            return []
        most_edges = max(_MOST_EDGES // network.depth, _FEWEST_EDGES)
        edges = _strongest(edges, _MOST_UNITS if depth else _MOST_COLUMNS, most_edges)
        importance = np.bincount(edges.parent, edges.flow / edges.flow.sum(), matrix.shape[1])
        layers.insert(0, edges)
    # A unit whose parents were all cut would seem to come from nowhere.
    for depth in range(1, len(layers)):
        layers[depth] = layers[depth].where(np.isin(layers[depth].parent, layers[depth - 1].child))
    return layers


def _strongest(edges: Edges, most_parents: int, most_edges: int) -> Edges:
    leading = np.argsort(-np.bincount(edges.parent, edges.flow), kind="stable")[:most_parents]
    edges = edges.where(np.isin(edges.parent, leading))
    edges = edges.where(np.argsort(-edges.flow, kind="stable"))
    keep = np.arange(len(edges.flow)) < most_edges
    keep[np.unique(edges.child, return_index=True)[1]] = True  # each unit's own strongest edge
    return edges.where(keep)


def _heights(layers: list[Edges]) -> list[dict[int, float]]:
    """Each unit near the average of its neighbours, so that few lines cross."""
    tallest = max(len(np.unique(edges.parent)) for edges in layers)

    def ranked(units: np.ndarray, wishes: np.ndarray, pulls: np.ndarray) -> dict[int, float]:
        distinct, index = np.unique(units, return_inverse=True)
        wish = np.bincount(index, wishes * pulls) / np.bincount(index, pulls)
        order = distinct[np.argsort(wish, kind="stable")]
        step = min(1 / len(order), 2.5 / tallest)
        return {int(unit): step * (i - (len(order) - 1) / 2) for i, unit in enumerate(order)}

    first = layers[0]
    heights = [
        ranked(first.parent, -np.bincount(first.parent, first.flow)[first.parent], first.flow)
    ]
    heights += [{} for _ in layers]
    for _ in range(3):
        for depth, edges in enumerate(layers):
            below = np.array([heights[depth][unit] for unit in edges.parent])
            heights[depth + 1] = ranked(edges.child, below, np.sqrt(edges.flow))
        for depth, edges in reversed(list(enumerate(layers))[1:]):
            above = np.array([heights[depth + 1][unit] for unit in edges.child])
            heights[depth] = ranked(edges.parent, above, np.sqrt(edges.flow))
    return heights


def _draw_graph(axes: Axes, layers: list[Edges], heights: list[dict[int, float]]) -> None:
    along = np.linspace(0, 1, 13)
    ease = along**2 * (3 - 2 * along)
    thickest = 2.6 if len(layers) < 10 else 1.4
    for depth, edges in enumerate(layers):
        start = np.array([heights[depth][unit] for unit in edges.parent])[:, None]
        end = np.array([heights[depth + 1][unit] for unit in edges.child])[:, None]
        lines = np.stack(np.broadcast_arrays(depth + along, start + (end - start) * ease), axis=2)
        strength = np.sqrt(edges.flow / edges.flow.max())
        colours = to_rgba_array([BLUE if positive else ORANGE for positive in edges.positive])
        colours[:, 3] = 0.25 + 0.6 * strength
        widths = 0.4 + thickest * strength
        axes.add_collection(LineCollection(list(lines), colors=colours, linewidths=widths))
    size = float(np.clip(400 / len(layers), 3, 34))
    for depth, units in enumerate(heights):
        face = INK if depth in (0, len(layers)) else "white"
        at = [depth] * len(units), list(units.values())
        axes.scatter(*at, size, facecolors=face, edgecolors=INK, linewidths=size / 40, zorder=3)
    axes.set(xlim=(-0.02 * len(layers), 1.02 * len(layers)), ylim=(0.52, -0.52))


def _name(axes: Axes, text: str, at: tuple[float, float], side: int) -> None:
    align = {"ha": "left" if side > 0 else "right", "va": "center"}
    look = {"fontsize": 9, "color": INK, **align, **LITERAL}
    axes.annotate(text, at, (8 * side, 0), textcoords="offset points", **look)
