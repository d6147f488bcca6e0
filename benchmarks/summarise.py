"""Turn compare.py's results into Markdown tables, and a plot of error against time.

    python benchmarks/summarise.py [RESULTS.csv] [--replicates 3] [--plot FILE.png] [--all]

Figures are means over replicates. A ratio is a method's RMSE over that of the best peer for the
problem, each peer compared on the replicates that both have. Higher log scores are better.
"""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import problems
from compare import COSTS, KEY, RESULTS, SCORES, read_results, replicates
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter
from scipy.stats import gmean

from besovnet.errors import InputError

CASE = ["problem", "rows"]
_FORMATS = {
    "problem": ("Problem", "{}"),
    "rows": ("Rows", "{:,}"),
    "method": ("Method", "{}"),
    "replicates": ("Fits", "{}"),
    "rmse": ("RMSE", "{:#.3g}"),
    "ratio": ("Ratio", "{:.2f}"),
    "best_peer": ("Best peer", "{}"),
    "log_score": ("Log score", "{:.3f}"),
    "cover_y": ("Covers y", "{:.1%}"),
    "cover_f": ("Covers f", "{:.1%}"),
    "rhat": ("R-hat", "{:.2f}"),
    "seconds": ("Seconds", "{:.1f}"),
    "peak_mb": ("MB", "{:,.0f}"),
}


def load(path: Path) -> pd.DataFrame:
    """The latest row for each fit."""
    fits = pd.DataFrame(read_results(path))
    if fits.empty:
        raise InputError(f"{path} holds no results. Run compare.py first.")
    numbers = ["rows", "replicate", *SCORES, *COSTS]
    fits[numbers] = fits[numbers].replace("nan", "").apply(pd.to_numeric)
    return fits.drop_duplicates(KEY, keep="last")


def is_ours(method: str) -> bool:
    return method.startswith("besovnet")


def ratio(rmse: pd.DataFrame, method: str, other: str) -> float:
    """Divide mean RMSEs, over the replicates that both have. `rmse` is (replicates, methods)."""
    both = rmse[method].notna() & rmse[other].notna()
    return rmse[method][both].mean() / rmse[other][both].mean()


def summary(fits: pd.DataFrame) -> pd.DataFrame:
    """One row for each problem, size and method."""
    reference = min(fits["method"], key=lambda name: (not is_ours(name), name))
    order = {name: place for place, name in enumerate([*problems.SYNTHETIC, *problems.TABLES])}
    lines = []
    for (name, rows), case in fits.groupby(CASE):
        rmse = case.pivot(index="replicate", columns="method", values="rmse")
        for method, own in case.groupby("method"):
            peers = [peer for peer in rmse if not is_ours(peer)]
            ratios = pd.Series({peer: ratio(rmse, method, peer) for peer in peers}).dropna()
            line = {"problem": name, "rows": rows, "method": method, "replicates": len(own)}
            line |= own[SCORES + COSTS].mean().to_dict()
            line["ratio"] = ratios.max() if len(ratios) else np.nan
            line["best_peer"] = ratios.idxmax() if len(ratios) else None
            line["relative"] = ratio(rmse, method, reference) if reference in rmse else np.nan
            lines.append(line | {"reference": reference})
    lines.sort(key=lambda line: (order.get(line["problem"], len(order)), line["problem"]))
    return pd.DataFrame(lines)


def markdown(table: pd.DataFrame) -> str:
    formats = [_FORMATS.get(name, (name, "{}")) for name in table]
    lines = [
        [heading for heading, _ in formats],
        ["---:" if table[name].dtype.kind in "if" else "---" for name in table],
    ]
    for row in table.itertuples(index=False):
        cells = zip(formats, row, strict=True)
        lines.append(["" if pd.isna(value) else form.format(value) for (_, form), value in cells])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def report(fits: pd.DataFrame, every_score: bool) -> str:
    table, parts = summary(fits), []
    ours = table["method"].map(is_ours)
    for method, own in table[ours].groupby("method"):
        parts += [f"### {method}", markdown(own[[name for name in _FORMATS if name != "method"]])]
        if len(ratios := own["ratio"].dropna()):
            parts.append(
                f"Over {len(ratios)} problems, the ratio has a geometric mean of "
                f"{gmean(ratios):.2f} and a maximum of {ratios.max():.2f}."
            )
    peers = table[~ours]
    if len(peers) and every_score:
        shown = [name for name in _FORMATS if name not in ("best_peer", "rhat")]
        parts += ["### Peers", markdown(peers[shown])]
    elif len(peers):
        cells = peers["rmse"].map("{:#.3g}".format) + peers["seconds"].map(" ({:.1f})".format)
        wide = peers.assign(cell=cells).pivot(index=CASE, columns="method", values="cell")
        wide = peers[CASE].drop_duplicates().join(wide, on=CASE)
        parts += ["### Peers: RMSE (seconds)", markdown(wide)]
    versions = fits.groupby("method")["version"].unique()
    listed = (f"{method} {' and '.join(each)}" for method, each in versions.items())
    return "\n\n".join([*parts, f"Versions: {', '.join(listed)}."])


def plot(fits: pd.DataFrame) -> Figure:
    """Peers suit different problems, so each error is taken relative to besovnet's on the same."""
    table = summary(fits).dropna(subset="relative")
    figure = Figure((8, 4.6), layout="constrained")
    axes = figure.add_subplot(xscale="log", yscale="log")
    for place, (method, own) in enumerate(table.groupby("method")):
        look = {"color": f"C{place}", "marker": "*" if is_ours(method) else "osD^v"[place % 5]}
        axes.scatter(own["seconds"], own["relative"], s=16, alpha=0.45, linewidths=0, **look)
        centre = gmean(own[["seconds", "relative"]])
        size, text = 260 if is_ours(method) else 90, f"{method} ({len(own)})"
        axes.scatter(*centre, s=size, edgecolors="white", zorder=3, label=text, **look)
    axes.axhline(1, color="0.6", linewidth=0.8, zorder=0)
    axes.yaxis.set_major_locator(LogLocator(subs=(1, 1.5, 2, 3, 5, 7)))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        axis.set_minor_formatter(NullFormatter())
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_xlabel("Seconds to fit and predict")
    axes.set_ylabel(f"RMSE over that of {table['reference'].iloc[0]}")
    axes.set_title("Small marks are problems, and large ones geometric means", loc="left", size=10)
    figure.legend(loc="outside right center", frameon=False, title="Method (problems)")
    return figure


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("results", nargs="?", type=Path, default=RESULTS)
    add("--replicates", type=replicates, help="a count, or as in 3-5 (default: all in the file)")
    add("--plot", type=Path, metavar="FILE", help="write the plot of error against time")
    add("--all", action="store_true", help="give every score of every peer")
    options = parser.parse_args(arguments)
    try:
        fits = load(options.results)
        if options.replicates:
            fits = fits[fits["replicate"].isin(options.replicates)]
        if fits.empty:
            raise InputError(f"{options.results} holds none of these replicates.")
        print(report(fits, options.all))
        if options.plot:
            plot(fits).savefig(options.plot, dpi=150)
    except (InputError, OSError) as error:
        sys.exit(f"Error: {error}")


if __name__ == "__main__":
    main()
