"""The plot of the columns' importance."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from besovnet.diagnostics.importance import shares, whole
from besovnet.diagnostics.inclusion import inclusion
from besovnet.diagnostics.summary import important_columns
from besovnet.fit import Fit
from besovnet.report.panel import Panel, in_percent, is_narrow, label, name_rows, shorten
from besovnet.report.style import BLUE, GRID, INK, LITERAL, MID_BLUE, MUTED
from besovnet.wording import percent

_FEWEST_BARS, _MOST_BARS, _MOST_EFFECTS = 5, 15, 8
_LEAST_REST = 0.005  # The other columns get a bar of their own if their share is larger.


def ranked_columns(fit: Fit) -> pd.DataFrame:
    """Return each column's importance and inclusion probability, the most important first."""
    found = {"importance": shares(fit).values, "probability": inclusion(fit)}
    table = pd.DataFrame(found, fit.encoder.columns)
    return table.sort_values(["importance", "probability"], ascending=False, kind="stable")


def leading_columns(fit: Fit) -> list[str]:
    return list(important_columns(fit))[:_MOST_EFFECTS]


def importance_panel(fit: Fit) -> Panel:
    ranked = ranked_columns(fit)
    shown = ranked.head(int(np.clip(np.sum(ranked["importance"] > 0), _FEWEST_BARS, _MOST_BARS)))
    rest = shares(fit).rest + ranked["importance"].iloc[len(shown) :].sum()
    has_rest = int(rest > _LEAST_REST)
    sizes, places = [*shown["importance"], *[rest] * has_rest], np.arange(len(shown) + has_rest)

    def draw(axes: Axes) -> None:
        axes.barh(places, sizes, 0.62, color=[BLUE] * len(shown) + [MID_BLUE] * has_rest)
        names = [shorten(name, 16 if is_narrow(axes) else 36) for name in shown.index]
        name_rows(axes, names + ["The rest"] * has_rest, color=INK)
        axes.tick_params(axis="y", length=0)
        axes.set_xlim(0, max(1.03 * max(sizes), 0.02))
        axes.xaxis.set_major_locator(MaxNLocator(4 if is_narrow(axes) else 8, steps=[1, 2, 5, 10]))
        in_percent(axes.xaxis)
        axes.grid(axis="x", color=GRID)
        label(axes, f"Share of {whole(fit)}")
        side = axes.secondary_yaxis("right")
        side.set_yticks(places[: len(shown)], list(map(percent, shown["probability"])), **LITERAL)
        side.tick_params(length=0, labelsize=9, labelcolor=MUTED)
        side.spines["right"].set_visible(False)
        side.set_ylabel("Probability of inclusion", color=MUTED, fontsize=9.5, labelpad=8)

    caption = (
        "The bars add up to what the fit explains. Related columns share the credit, and so do the "
        "two columns of an interaction."
    )
    caption += " The rest comes from columns that are weaker, or too weak to single out." * has_rest
    title = "Importance" if len(shown) == len(ranked) else f"The top {len(shown)} of {len(ranked)}"
    return Panel(title, caption, draw, wide=True, height=max(2.2, 0.9 + 0.26 * len(places)))
