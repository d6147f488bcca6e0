"""From a file and the options to an estimator and the rows to fit it to."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from besovnet.cli import options
from besovnet.cli.options import Columns, Reading, Settings
from besovnet.cli.output import flag, note
from besovnet.errors import InputError
from besovnet.family_names import FAMILIES, Family
from besovnet.tables.wording import find_name, listing, place, quote

if TYPE_CHECKING:
    import pandas as pd

    from besovnet.tables.table import Training

# Where the smallest of a target's whole numbers is above this, a normal noise serves well enough.
_SMALL_COUNT = 5
_MOST_GRADES = 10  # distinct whole numbers that could still be grades or codes
_MOST_LISTED = 30  # classes that are announced one by one


class Problem(NamedTuple):
    model: Any  # not yet fitted
    training: Training  # with y as the model takes it
    known: dict[str, pd.Series]  # the other arguments of `fit` or `evaluate` that were given


def read_problem(
    path: str, columns: Columns, settings: Settings, reading: Reading, **others: str | None
) -> Problem:
    """Read the file, and choose the estimator. `others` names more columns, as groups="school"."""
    from besovnet.estimator import families

    # The options are checked before a long file is read.
    named = settings.named_family(columns.event)
    family = named or options.usual_family(has_labels=False)
    settings.model(family)
    outcome, beside = families.outcome_named(family), columns.beside_target()
    families.refuse_unused(outcome, [name for name in beside if name != "sample_weight"])
    families.require_needed(outcome, beside)

    training = columns.read(path, reading, others, as_labels=FAMILIES[family].takes_labels)
    y, has_labels = training.y, training.y.dtype == "category"
    family = named or options.usual_family(has_labels)
    model = settings.model(family)
    if FAMILIES[family].takes_labels:
        y = _classes(y, FAMILIES[named] if named else None, settings.order)
        _announce_classes(y)
    elif has_labels:
        y = _ones_and_zeros(y, family, FAMILIES[family])
    elif named is None and settings.noise is None:
        _suggest_family(y)
    names = [name for name in (*beside, *others) if flag(name) in training.others]
    known = {name: training.others[flag(name)] for name in names}
    return Problem(model, training._replace(y=y), known)


def _classes(y: pd.Series, family: Family | None, order: Sequence[str] | None) -> pd.Series:
    """The target as categories. Unless a family was named, it keeps any order that its file had."""
    import pandas as pd

    y = y.cat.remove_unused_categories()
    labels = y.cat.categories
    if order:
        y = y.cat.reorder_categories(_in_order(y, order), ordered=True)
    elif family and not family.takes_order:
        y = y.cat.as_unordered()
    elif family and not y.cat.ordered:
        numbers = pd.to_numeric(labels.str.replace(",", "."), errors="coerce")
        if numbers.hasnans:
            raise InputError(
                f"The order of {listing(labels)} is not known. Give them from the lowest to the "
                "highest, as in --order low,medium,high."
            )
        y = y.cat.reorder_categories(labels[numbers.argsort()], ordered=True)
    # Whole numbers stay numbers, so that 10 comes after 9. A code such as 01 stays text.
    is_whole = labels.str.fullmatch(r"0|-?[1-9][0-9]{0,14}").all()
    return y.cat.rename_categories(int) if is_whole else y


def _in_order(y: pd.Series, order: Sequence[str]) -> list[str]:
    """The target's own labels, in the sequence that --order gives."""
    labels = list(y.cat.categories)
    given = [
        part.strip()
        for entry in order  # An entry that is a label is not split at its commas.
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


def _ones_and_zeros(y: pd.Series, name: str, family: Family) -> pd.Series:
    """A target of yes and no as 1 and 0, for a family of numbers that the user named."""
    from besovnet.tables.labels import are_booleans, boolean_form

    if family.implied_by:
        raise InputError(
            f"With {flag(family.implied_by)}, the target {quote(y.name)} must hold "
            f"{family.purpose}, as numbers."
        )
    if not are_booleans(y.unique()):
        raise InputError(
            f"--family {name} needs numbers, or yes and no, but the target {quote(y.name)} holds "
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
    """List the classes with their numbers of rows, so that a misspelled one stands out."""
    sizes = y.value_counts(sort=not y.cat.ordered)
    if 1 < len(sizes) <= _MOST_LISTED:
        each = [f"{quote(label)} ({size:,})" for label, size in sizes.items()]
        joined = (" < " if y.cat.ordered else ", ").join(each)
        note(f"Classifying {quote(y.name)}, whose classes and their rows are {joined}.")
