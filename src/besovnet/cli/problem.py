"""From a file and the options to what is fitted: the estimator, and its rows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from besovnet.cli.options import CLASS_FAMILIES, Columns, Reading, Settings
from besovnet.cli.output import note
from besovnet.errors import InputError
from besovnet.tables.wording import find_name, listing, place, quote

if TYPE_CHECKING:
    import pandas as pd

    from besovnet.tables.table import Training

_SMALL_COUNT = 5  # whole numbers that all lie above it are well served by the Gaussian family
_ROLES = {"sample_weight": "--weights"} | {
    name: f"--{name}" for name in ("exposure", "trials", "event", "entry")
}
_MOST_GRADES, _MOST_LISTED = 10, 30


class Problem(NamedTuple):
    model: Any  # not yet fitted
    training: Training  # with y as the model takes it
    known: dict[str, pd.Series]  # the other arguments of `fit`, where they were given


def read_problem(
    path: str,
    columns: Columns,
    settings: Settings,
    reading: Reading,
    others: Mapping[str, str | None] | None = None,
) -> Problem:
    """`others` names further columns by their option, as {"--group": "school"} does."""
    family = settings.chosen_family()
    task = (
        "Survival"
        if columns.event
        else "Classification"
        if family in CLASS_FAMILIES
        else "Regression"
    )
    settings.model(task)  # checked before a long file is read
    if columns.exposure is not None and columns.event:
        raise InputError("A time to an event takes no --exposure. For late entry, give --entry.")
    if columns.exposure is not None and family not in ("poisson", "negbin", "hurdle"):
        raise InputError(
            "--exposure multiplies the mean of a count or of an amount with zeros. Add --family "
            "negbin, poisson or hurdle."
        )
    if columns.trials is not None and family != "binomial":
        raise InputError("--trials is for successes out of trials. Add --family binomial.")
    if columns.trials is None and family == "binomial":
        raise InputError(
            "--family binomial needs --trials COLUMN: how many each row's successes are out of. "
            "For yes and no, give classes."
        )
    if columns.entry is not None and columns.event is None:
        raise InputError("--entry is for times to an event. Add --event COLUMN.")
    training = columns.read(path, reading, others, as_labels=family in CLASS_FAMILIES)
    y, has_labels = training.y, training.y.dtype == "category"
    classify = has_labels and family in (None, *CLASS_FAMILIES)
    known = {
        role: training.others[flag] for role, flag in _ROLES.items() if flag in training.others
    }
    if columns.event:
        if has_labels:
            raise InputError(
                f"With --event, the target {quote(y.name)} must hold times, as numbers."
            )
        known["event"] = _events(known["event"], settings.event_value)
        return Problem(settings.model(task), training, known)
    if classify:
        y = _classes(y, family, settings.order)
    elif has_labels:
        y = _ones_and_zeros(y, family)
    elif family is None and settings.noise is None:
        _suggest_family(y)
    model = settings.model("Classification" if classify else "Regression")
    if classify:
        _announce_classes(y)
    return Problem(model, training._replace(y=y), known)


def _events(values: pd.Series, chosen: str | None) -> pd.Series:
    """In a file, true and false are text. Yes and no could answer "died?" or "alive?"."""
    spelled = values.astype(str).str.lower().where(values.notna())
    if chosen is None and spelled.isin(["true", "false"]).all():
        return spelled == "true"
    return values


def _classes(y: pd.Series, family: str | None, order: Sequence[str] | None) -> pd.Series:
    """Without a family, a Parquet file's ordered category keeps its order."""
    import pandas as pd

    y = y.cat.remove_unused_categories()
    labels = y.cat.categories
    if order:
        y = y.cat.reorder_categories(_in_order(y, order), ordered=True)
    elif family == "classes":
        y = y.cat.as_unordered()
    elif family == "ordinal" and not y.cat.ordered:
        numbers = pd.to_numeric(labels.str.replace(",", "."), errors="coerce")
        if numbers.hasnans:
            raise InputError(
                f"--family ordinal needs the order of {listing(labels)}. Give them from the lowest "
                "to the highest, as in --order low,medium,high."
            )
        y = y.cat.reorder_categories(labels[numbers.argsort()], ordered=True)
    # Whole numbers stay numbers, so that 10 comes after 9. A code such as 01 stays text.
    is_whole = labels.str.fullmatch(r"0|-?[1-9][0-9]{0,14}").all()
    return y.cat.rename_categories(int) if is_whole else y


def _in_order(y: pd.Series, order: Sequence[str]) -> list[str]:
    labels = list(y.cat.categories)
    given = [
        part.strip()
        for entry in order  # A label with a comma in it stands alone.
        for part in ([entry] if find_name(entry, labels, "class") else entry.split(","))
        if part.strip()
    ]
    found = [find_name(name, labels, "class") for name in given]
    ordered = [label for label in found if label is not None]
    if twice := [label for label in labels if ordered.count(label) > 1]:
        raise InputError(f"--order names {listing(twice)} more than once.")
    if (lacking := ~y.isin(ordered)).any():
        first = int(lacking.argmax())
        raise InputError(
            f"The target {quote(y.name)} has {quote(y.iloc[first])} in {place(y, first)}, which "
            f"--order lacks. Its classes are {listing(labels, 20)}."
        )
    if unseen := [name for name, label in zip(given, found, strict=True) if label is None]:
        note(f"Note: No row has {listing(unseen)} of --order, so the model will not predict it.")
    return ordered


def _ones_and_zeros(y: pd.Series, family: str | None) -> pd.Series:
    from besovnet.tables.labels import are_booleans, boolean_form

    if not are_booleans(y.unique()):
        raise InputError(
            f"--family {family} needs numbers, or yes and no, but the target {quote(y.name)} holds "
            f"{listing(y.unique())}. To classify it, leave out --family, and to find a cell that "
            f"is no number, give --numeric {quote(y.name)}."
        )
    numbers = {label: float(boolean_form(label)) for label in y.unique()}
    readings = " and ".join(f"{quote(label)} as {value:g}" for label, value in numbers.items())
    note(f"Note: The target {quote(y.name)} is read with {readings}.")
    return y.astype(object).map(numbers)


def _suggest_family(y: pd.Series) -> None:
    distinct = y.nunique()
    if distinct < 2 or (y % 1).any() or not 0 <= y.min() <= _SMALL_COUNT:
        return
    if y.max() == 1:
        holds, advice = "only 0 and 1", "For probabilities, give --family classes."
    else:
        holds = f"whole numbers from {y.min():,.0f} to {y.max():,.0f}"
        advice = "If they are counts, give --family negbin"
        advice += "; if grades or codes, --family ordinal or classes" * (distinct <= _MOST_GRADES)
        advice += "."
    note(f"Note: The target {quote(y.name)} holds {holds}, and is fitted as a number. {advice}")


def _announce_classes(y: pd.Series) -> None:
    """With each class's rows, which shows up a misspelling that became a class of its own."""
    sizes = y.value_counts(sort=not y.cat.ordered)
    if 1 < len(sizes) <= _MOST_LISTED:
        each = [f"{quote(label)} ({size:,})" for label, size in sizes.items()]
        joined = (" < " if y.cat.ordered else ", ").join(each)
        note(f"Classifying {quote(y.name)}, whose classes and their rows are {joined}.")
