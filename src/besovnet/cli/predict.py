"""`besovnet predict`."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import typer

from besovnet import validation
from besovnet.cli import options
from besovnet.cli.options import Reading, option
from besovnet.cli.output import note, printable
from besovnet.errors import BesovWarning, InputError
from besovnet.tables.files import check_outputs
from besovnet.tables.wording import count, find_name, fold, listing

if TYPE_CHECKING:
    import pandas as pd

    from besovnet.estimator.classifier import BesovClassifier
    from besovnet.estimator.regressor import BesovRegressor
    from besovnet.estimator.survival import BesovSurvival
    from besovnet.fit import Fit
    from besovnet.tables.table import Table

_USUAL_LEVEL = 0.95


def register(app: typer.Typer) -> None:
    app.command()(options.with_groups(predict))


def predict(
    model: options.Model,
    data: options.Data,
    *,
    out: Annotated[
        str, option("FILE", "A .csv, .tsv, .xlsx or .parquet file (default: standard output).")
    ] = "-",
    level: options.Level = _USUAL_LEVEL,
    quantiles: Annotated[
        list[str] | None, option("P,Q", "Add these quantiles, as in 0.1,0.5,0.9.")
    ] = None,
    credible: Annotated[
        bool,
        typer.Option(
            "--credible",
            help="Give the interval and quantiles of the mean, and not of a new observation. "
            "For classes, add the probabilities' intervals.",
        ),
    ] = False,
    exposure: Annotated[
        str | None, option("COLUMN", "The exposure of a count: a column, or 1 for rates.")
    ] = None,
    trials: Annotated[
        str | None, option("COLUMN", "The trials of a binomial y: a column, or 1 for chances.")
    ] = None,
    times: Annotated[
        list[str] | None, option("T,U", "For survival, add its chance at these times.")
    ] = None,
    weights: Annotated[
        str | None, option("COLUMN", "A column or a number that divides the noise's variance.")
    ] = None,
    typical: options.Typical = None,
    average_over: options.AverageOver = None,
    jobs: options.Jobs = -1,
    reading: Reading,
) -> None:
    """Add predictions to a table: mean, sd and interval, classes, or survival.

    Numbers gain mean, sd, lower and upper, and a hurdle chance_positive and mean_if_positive too.
    Classes gain class and each one's probability. Survival gains risk, the restricted mean, the
    median, and the survival with its interval. The column flags appears if a row has an unseen
    category, a value outside the training range, or a gap where training had none. If the table has
    one of these names already, the new ones start with predicted_.

    Columns match by name, and others are passed through. Each is read as it was in training, with
    the same --missing and --strip. CSV is written in UTF-8, and text that a spreadsheet would run
    as a formula gets a leading apostrophe.
    """
    validation.probability("level", level)
    wanted = [
        validation.probability("quantiles", each) for each in _numbers("--quantiles", quantiles)
    ]
    when = _numbers("--times", times)
    if out != "-":
        check_outputs({"--out": out}, inputs=[model, data])
    import pandas as pd

    from besovnet import load
    from besovnet.encoding import inputs
    from besovnet.tables.writing import check_format, write_table

    check_format(out)
    fitted = load(model).set_params(n_jobs=jobs)
    fitted, encoder = options.viewed(fitted, typical, average_over), fitted.encoder_
    sizes = {"exposure": exposure, "trials": trials, "weights": weights}
    _check_options(fitted._fit, sizes | {"quantiles": wanted or None, "times": when or None})
    table = reading.read(data, encoder.columns, inputs.known_labels(encoder))
    with options.remarks_of(table):
        X = inputs.from_table(encoder, table)
        known = {
            "exposure": _sizes(table, exposure, "--exposure"),
            "trials": _sizes(table, trials, "--trials"),
            "sample_weight": _sizes(table, weights, "--weights"),
        }
    check_format(out, *table.cells.shape)

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", BesovWarning)  # The flags below say the same, row by row.
        added = _COLUMNS[fitted._fit.outcome.scoring.form](
            fitted, X, _Asked(known, level, wanted, credible, when)
        )
    flags = encoder.flags(X)
    if flags.any().any():
        added["flags"] = flags.by_row()
    added = added.add_prefix(prefix := _free_prefix(list(added.columns), table.names))
    for sentence in flags.sentences():
        note(f"Warning: {sentence} See the column '{prefix}flags'.")

    result = pd.concat([table.labelled(), added], axis=1)
    if out == "-":
        _print_csv(result)
    else:
        used = encoder.match(table.names).items()
        write_table(result, out, {own: X[name] for name, own in used if X[name].dtype.kind == "f"})
        note(f"Wrote {count(len(result), 'row')} to {out}.")


def _check_options(fit: Fit, given: dict[str, Any]) -> None:
    """No option is ignored, and none that changes the answer is assumed in silence."""
    outcome = fit.outcome
    if given[outcome.reader.size] is None and fit.observations.has_sizes:
        size, unit = (
            outcome.reader.size,
            "rates" if outcome.reader.size == "exposure" else "chances",
        )
        raise InputError(
            f"The model was fitted with {'an ' * (size == 'exposure')}{size}. Give --{size} COLUMN "
            f"for each row's count, or --{size} 1 for {unit}."
        )
    unused = (
        outcome.reader.unused | {"times": "--times is for a survival model. Leave it out."}
        if outcome.scoring.form != "times"
        else outcome.reader.unused
    )
    if given["trials"] is not None and outcome.reader.size != "trials":
        raise InputError("--trials is for a model fitted with --family binomial. Leave it out.")
    for name, reason in unused.items():
        if given[name] is not None:
            raise InputError(reason)
    if given["weights"] is None and fit.observations.weight is not None and "weights" not in unused:
        note(
            "Note: The model was fitted with weights, so sd and the interval are for a row of "
            "average weight. For each row's own, give --weights COLUMN."
        )


def _sizes(table: Table, given: str | None, flag: str) -> pd.Series | None:
    """The column of that name, or else that number in every row."""
    import pandas as pd

    if given is None:
        return None
    if find_name(given, table.names) is None:
        with suppress(ValueError):
            return pd.Series(float(given), table.cells.index)
    name = table.find(given, flag)
    return table.frame([name], numeric=[name])[name]


class _Asked(NamedTuple):
    known: dict[str, pd.Series | None]
    level: float
    quantiles: list[float]
    credible: bool
    times: list[float]


def _values(model: BesovRegressor, X: pd.DataFrame, asked: _Asked) -> pd.DataFrame:
    import pandas as pd

    known, level, quantiles, credible, _ = asked
    outcome = model._fit.outcome
    size = known[outcome.reader.size]
    if size is not None:  # With no exposure a count is 0, whatever its rate.
        known = known | {outcome.reader.size: size.mask(size == 0, 1.0)}
    tail = (1 - level) / 2
    levels = [tail, min(1 - tail, 1 - 2**-53), *quantiles]
    mean, sd = model.predict(X, return_std=True, **known)
    ends = model.predict_quantiles(X, levels, "credible" if credible else "predictive", **known)
    names = ["lower", "upper", *(f"q{probability}" for probability in quantiles)]
    added = pd.DataFrame({"mean": mean, "sd": sd, **dict(zip(names, ends.T, strict=True))}, X.index)
    for name in outcome.predictions:
        added[name] = getattr(model, f"predict_{name}")(X, exposure=known["exposure"])
    return added if size is None else added.mul(size != 0, axis=0)


def _times(model: BesovSurvival, X: pd.DataFrame, asked: _Asked) -> pd.DataFrame:
    import numpy as np
    import pandas as pd

    times, levels = asked.times or [model.horizon_], {"median": 0.5}
    levels |= {f"q{probability}": probability for probability in asked.quantiles}
    found = model.predict_quantiles(X, list(levels.values()))
    added = {
        "risk": model.predict(X),
        f"mean_to_{model.horizon_:g}": model.predict_restricted_mean(X),
    }
    added |= zip(levels, found.T, strict=True)
    curves, ends = (
        model.predict_survival(X, times),
        model.predict_survival_interval(X, times, asked.level),
    )
    for place, time in enumerate(times):
        names = (f"{name}_{time:g}" for name in ("survival", "lower", "upper"))
        added |= zip(names, [curves[:, place], *ends[:, place].T], strict=True)
    if np.isnan(found).any():
        note(
            f"Note: A quantile is empty where it is not reached by {model.follow_up_:g}, when the "
            "follow-up ends."
        )
    if max(times) > model.follow_up_:
        note(
            f"Warning: Nobody was followed past {model.follow_up_:g}. Later survival is held at "
            "its last known value, and may be far lower."
        )
    return pd.DataFrame(added, X.index)


def _classes(model: BesovClassifier, X: pd.DataFrame, asked: _Asked) -> pd.DataFrame:
    """Ordinal classes come in their own order."""
    import pandas as pd

    labels, probabilities = model.classes_.tolist(), model.predict_proba(X)
    parts = {"probability": probabilities}
    if asked.credible or asked.level != _USUAL_LEVEL:
        parts["lower"], parts["upper"] = model.predict_proba_interval(X, asked.level).transpose(
            2, 0, 1
        )
    added = {"class": model.classes_[probabilities.argmax(axis=1)]}
    for label in dict.fromkeys([*model._fit.outcome.labels.tolist(), *labels]):
        added |= {f"{name}_{label}": part[:, labels.index(label)] for name, part in parts.items()}
    return pd.DataFrame(added, X.index)


_COLUMNS: dict[str, Callable[..., pd.DataFrame]] = {
    "values": _values,
    "classes": _classes,
    "times": _times,
}


def _numbers(flag: str, lists: Iterable[str] | None) -> list[float]:
    text = ",".join(lists or ())
    try:
        return list(dict.fromkeys(float(part) for part in text.split(",") if part.strip()))
    except ValueError:
        raise InputError(f"{flag} takes numbers, as in 0.1,0.5,0.9; not {text!r}.") from None


def _free_prefix(new: list[str], names: list[str]) -> str:
    """A prefix with which the new columns leave the table's own alone."""
    taken, prefix = set(map(fold, names)), ""
    clashes = [name for name in new if fold(name) in taken]
    while any(fold(prefix + name) in taken for name in new):
        prefix += "predicted_"
    if prefix:
        note(f"Note: The table has its own {listing(clashes)}, so new names start with {prefix}.")
    return prefix


def _print_csv(frame: pd.DataFrame) -> None:
    from besovnet.tables.writing import csv_blocks

    for block in csv_blocks(frame):
        sys.stdout.buffer.write((printable(block) if sys.stdout.isatty() else block).encode())
    sys.stdout.buffer.flush()
