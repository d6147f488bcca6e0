"""A drawing of one sampled network, cut down to the paths that carry its signal.

A layer's edges are a table of `child`, `parent`, `flow` and `sign`. The flow is an edge's share of
the signal that reaches f. The sign is 0 for an unordered category, whose effect has no direction.
"""

from itertools import pairwise

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba_array

from besovnet.fit import Fit
from besovnet.model.network import Layer, Network
from besovnet.posterior.subsets import some_rows
from besovnet.report.panel import Panel, is_narrow, shorten
from besovnet.report.style import BLUE, INK, LITERAL, MUTED, ORANGE
from besovnet.tables.wording import count

_MOST_UNITS = 20  # in a layer
_MOST_EDGES, _FEWEST_EDGES = 320, 12  # in the drawing, and in a layer
_ROWS = 300
_COLOURS = {1: BLUE, -1: ORANGE, 0: MUTED}


def network_panel(fit: Fit) -> Panel:
    """Draw the sampled network whose f is nearest to the posterior mean."""
    encoder, words = fit.encoder, fit.outcome.wording
    inputs = fit.data.inputs[some_rows(len(fit.data), _ROWS)]
    function = fit.posterior.standard_function(inputs)
    networks = fit.draws.outputs[words.drawn_network]
    # A Gaussian process's draw has only its linear part to show, so it is the last resort.
    is_linear = networks.sizes[:, 1:-1].max(axis=1) <= 2 * fit.specification.linear
    distances = np.square(function - function.mean(axis=0)).sum(axis=1)
    network = networks[int(np.lexsort([distances, is_linear])[0])]
    if has_linear := fit.specification.linear and network.width > 0:
        network = with_one_linear_unit(network, inputs)
    widths = [len(layer.biases) - has_linear for layer in network.layers[:-1]]
    layers = main_paths(network, inputs, list(encoder.groups.values()), encoder.levels)
    heights = _heights(layers) if layers else []

    def draw(axes: Axes) -> None:
        axes.set_axis_off()
        if not layers:
            axes.text(0.5, 0.5, "This network is a constant.", ha="center", color=MUTED)
            return
        _draw_graph(axes, layers, heights, widths)
        for column in heights[0].index:
            _name(axes, encoder.columns[column], (0, heights[0][column]), -1)
        _name(axes, words.output_name or fit.target, (len(layers), 0), 1)

    caption = (
        f"Of the {count(len(function), 'draw')}, the network nearest to the average fit. It has "
        f"{count(sum(widths), 'live unit')} in {count(len(widths), 'hidden layer')}."
    )
    if network.process is not None:
        caption += " The Gaussian process that is added to it is not drawn."
    if len(fit.draws.outputs) > 1:
        caption += " The model's other networks are not drawn."
    if layers:
        caption += " Squares carry its linear part." * (widths[0] in heights[1].index)
        caption += " The strongest paths are drawn: blue is positive and orange negative"
        caption += ", grey is a category" * bool((layers[0]["sign"] == 0).any())
        caption += ", and a thicker line carries more."
    height = float(np.clip(0.6 + 0.2 * max(map(len, heights), default=0), 1.8, 5.0))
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
    network: Network, inputs: np.ndarray, groups: list[list[int]], unsigned: list[list[int]]
) -> list[pd.DataFrame]:
    """Choose the edges to draw in each layer. In the first layer, the parents are whole columns.

    `groups` lists each column's inputs, and `unsigned` the columns that have no direction. Every
    unit shown lies on a path from a column to the output. A constant network gives no layers.
    """
    signals, values = [_from_columns(network.layers[0], inputs, groups, unsigned)], inputs.T
    for below, layer in pairwise(network.layers):
        values = np.maximum(below.weights @ values + below.biases[:, None], 0)
        matrix, spreads = layer.weights.tocoo(), (values - values[:, :1]).std(axis=1)
        signals.append(_edges(matrix.row, matrix.col, matrix.data * spreads[matrix.col]))

    # From the output down, each unit passes its share on to its parents, by their signals' sds.
    layers: list[pd.DataFrame] = []
    shares, most_edges = pd.Series([1.0]), max(_MOST_EDGES // network.depth, _FEWEST_EDGES)
    for edges in reversed(signals):
        edges["flow"] *= edges["child"].map(shares / edges.groupby("child")["flow"].sum())
        edges = edges[edges["flow"] > 0].sort_values("flow", ascending=False, kind="stable")
        if edges.empty:
            return []
        leading = edges.groupby("parent")["flow"].sum().nlargest(_MOST_UNITS).index
        edges = edges[edges["parent"].isin(leading)]
        # Each unit keeps its strongest edge.
        edges = edges[(np.arange(len(edges)) < most_edges) | ~edges["child"].duplicated()]
        shares = edges.groupby("parent")["flow"].sum() / edges["flow"].sum()
        layers.insert(0, edges)
    # A unit whose parents were all cut would seem to come from nowhere.
    for depth in range(1, len(layers)):
        layers[depth] = layers[depth][layers[depth]["parent"].isin(layers[depth - 1]["child"])]
    return layers


def _edges(child: np.ndarray, parent: np.ndarray | int, signal: np.ndarray) -> pd.DataFrame:
    parts = {"child": child, "parent": parent, "flow": np.abs(signal), "sign": np.sign(signal)}
    return pd.DataFrame(parts)


def _from_columns(
    layer: Layer, inputs: np.ndarray, groups: list[list[int]], unsigned: list[list[int]]
) -> pd.DataFrame:
    """Merge a column's inputs into one edge to each unit. Its `flow` is the sd of their sum."""
    weights, centred, parts = layer.weights.tocsc(), inputs - inputs[:1], []
    centred -= centred.mean(axis=0)
    for column, group in enumerate(groups):
        given = weights[:, group] @ centred[:, group].T
        signs = np.sign(given @ centred[:, group[0]]) * (group not in unsigned)
        parts.append(_edges(np.arange(len(given)), column, given.std(axis=1)).assign(sign=signs))
    return pd.concat(parts, ignore_index=True)


def _heights(layers: list[pd.DataFrame]) -> list[pd.Series]:
    """Rank the columns by flow, and each later unit by its parents' heights, so few edges cross."""
    tallest = max(edges["parent"].nunique() for edges in layers)

    def spaced(targets: pd.Series) -> pd.Series:
        step = min(1 / len(targets), 2.5 / tallest)
        return step * (targets.rank(method="first") - (len(targets) + 1) / 2)

    heights = [spaced(-layers[0].groupby("parent")["flow"].sum())]
    for edges in layers:
        heights.append(spaced(edges["parent"].map(heights[-1]).groupby(edges["child"]).mean()))
    return heights


def _draw_graph(
    axes: Axes, layers: list[pd.DataFrame], heights: list[pd.Series], widths: list[int]
) -> None:
    """In each hidden layer, a unit after the first `widths` carries the linear part."""
    along = np.linspace(0, 1, 13)
    ease, size = along**2 * (3 - 2 * along), np.clip(20 / len(layers) ** 0.5, 1.7, 6)
    for depth, edges in enumerate(layers):
        start = edges["parent"].map(heights[depth]).to_numpy()[:, None]
        end = edges["child"].map(heights[depth + 1]).to_numpy()[:, None]
        lines = np.stack(np.broadcast_arrays(depth + along, start + (end - start) * ease), axis=2)
        strength = np.sqrt(edges["flow"] / edges["flow"].max()).to_numpy()
        colours = to_rgba_array([_COLOURS[sign] for sign in edges["sign"]])
        colours[:, 3] = 0.25 + 0.6 * strength
        thickness = 0.4 + 0.4 * size * strength
        axes.add_collection(LineCollection(list(lines), colors=colours, linewidths=thickness))
    for depth, (units, width) in enumerate(zip(heights, [np.inf, *widths, np.inf], strict=True)):
        for marker, at in (("o", units[units.index < width]), ("s", units[units.index >= width])):
            axes.plot([depth] * len(at), at, marker, ms=size, mfc="white", mec=INK, mew=size / 7)
    axes.set(xlim=(-0.02 * len(layers), 1.02 * len(layers)), ylim=(0.52, -0.52))


def _name(axes: Axes, name: str, at: tuple[float, float], side: int) -> None:
    text = shorten(name, 12 if is_narrow(axes) else 28)
    look = {"color": INK, "ha": "left" if side > 0 else "right", "va": "center", **LITERAL}
    axes.annotate(text, at, (8 * side, 0), textcoords="offset points", fontsize=9, **look)
