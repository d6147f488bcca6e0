"""`besovnet suggest`: the next runs of a simulator or an experiment."""

from __future__ import annotations

from typing import Annotated, Any

import besovnet
from besovnet.cli import options
from besovnet.cli.options import Reading, option
from besovnet.cli.output import note
from besovnet.cli.questions import Bounds, parsed_bounds, print_answer
from besovnet.tables.files import check_outputs
from besovnet.tables.wording import count, find_name

_FIGURES = 4  # A suggestion ends with this many columns of predictions, after its settings.


def suggest(
    model: options.Model,
    *,
    goal: Annotated[str, option("min|max|learn|VALUE", "What the runs are for.")],
    n: Annotated[int, option("N", "How many runs to suggest.", "--n")] = 1,
    bounds: Bounds = None,
    candidates: Annotated[str | None, option("DATA", "Choose among this table's rows.")] = None,
    pending: Annotated[
        str | None,
        option(
            "DATA", "The table of runs. Those with no y are avoided, and --out copies its header."
        ),
    ] = None,
    out: Annotated[
        str | None, option("FILE", "Write the settings, with an empty column for y.")
    ] = None,
    label: Annotated[str | None, option("CLASS", "The class whose probability is meant.")] = None,
    time: Annotated[float | None, option("TIME", "The time whose survival is meant.")] = None,
    level: options.Level = 0.95,
    seed: Annotated[int | None, option("N", "Seeds the search (default: the fit's seed).")] = None,
    as_json: options.JsonRows = False,
    reading: Reading,
) -> None:
    """Where to run next? Suggest settings that seek the best y, a value, or a better model."""
    check_outputs({"--out": out}, inputs=[model, *filter(None, [candidates, pending])])
    from besovnet.tables.writing import check_format, write_table

    check_format(out or "")
    fitted = besovnet.load(model)
    asked: dict[str, Any] = {"label": label, "time": time, "level": level, "random_state": seed}
    if candidates is not None:
        asked["candidates"] = reading.rows_for(fitted, candidates)[1]
    target, header = fitted.target_name_ or "y", list(fitted.encoder_.names)
    if pending is not None:
        runs, rows = reading.rows_for(fitted, pending)
        header, own = runs.names, find_name(target, runs.names)
        asked["pending"] = rows if own is None else rows[runs.frame([own])[own].isna()]
        target = own or target
    found = fitted.suggest(n, options.number_or_text(goal), parsed_bounds(bounds), **asked)
    print_answer(found.rename_axis(None), as_json)
    if out is not None:
        # The predictions are left out, because a later fit would take them for inputs.
        sheet = found.iloc[:, :-_FIGURES].rename(columns=fitted.encoder_.match(header))
        write_table(sheet.reindex(columns=list(dict.fromkeys([*header, target]))), out)
        note(f"Wrote {count(len(found), 'run')} to {out}. Fill in {target}.")
