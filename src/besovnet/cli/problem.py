"""From a file and the options to an estimator and the rows to fit it to."""

import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

import pandas as pd

from besovnet.cli.options import Columns, Reading, Settings, remarks_of
from besovnet.cli.output import flag, note
from besovnet.encoding.encoder import Encoder
from besovnet.errors import BesovWarning, InputError
from besovnet.estimator.arguments import refuse_unused, require_needed
from besovnet.estimator.settings import outcome_named
from besovnet.family_names import FAMILIES, FOR_LABELS, FOR_NUMBERS, Family
from besovnet.tables.labels import are_booleans, boolean_form
from besovnet.tables.table import Training
from besovnet.tables.values import place
from besovnet.tables.wording import find_name, listing, quote, split_names

# Where the smallest of a target's whole numbers is above this, a normal noise serves well enough.
_SMALL_COUNT = 5
_MOST_GRADES = 10  # distinct whole numbers that could still be grades or codes
_MOST_LISTED = 30  # classes that are announced one by one


class Problem(NamedTuple):
    model: Any  # not yet fitted
    training: Training  # with y as the model takes it
    known: dict[str, pd.Series]  # the other arguments of `fit` or `evaluate` that were given

    def fitted(self, checkpoint: str | None) -> Any:
        """Fit the model, and record how its file was read, so that later files are read alike."""
        model, training, known = self
        model.fit(training.X, training.y, checkpoint, **known)
        notices = training.notices + model.encoder_.notices
        model.encoder_ = replace(model.encoder_, style=training.style, notices=notices)
        return model


def read_problem(
    path: str, columns: Columns, settings: Settings, reading: Reading, time: str | None = None
) -> Problem:
    """Choose the estimator and read the file. The options are checked first, as that is quick."""
    named = settings.named_family(columns.event)
    family = named or FOR_NUMBERS
    settings.model(family)
    beside = {name: getattr(columns, name) for name in ("exposure", "trials", "entry", "event")}
    given = [name for name in beside if beside[name]]
    refuse_unused(outcome_named(family), given)
    require_needed(outcome_named(family), given)

    beside |= {"sample_weight": columns.weights, "groups": columns.group, "time": time}
    others = {flag(name): column for name, column in beside.items() if column}
    labels = [columns.target] if FAMILIES[family].takes_labels else []
    table = reading.read(path, [columns.target])
    with remarks_of(table):
        training = table.training_data(
            columns.target,
            features=columns.features or (),
            drop=columns.drop or (),
            numeric=columns.numeric or (),
            categorical=[*(columns.categorical or ()), *labels],
            others=others,
        )
    y, has_labels = training.y, training.y.dtype == "category"
    family = named or (FOR_LABELS if has_labels else FOR_NUMBERS)
    model = settings.model(family)
    if FAMILIES[family].takes_labels:
        y = _classes(y, FAMILIES[named] if named else None, settings.order)
    elif has_labels:
        y = _ones_and_zeros(y, family)
    elif named is None and settings.noise is None:
        _suggest_family(y)
    known = {name: training.others[flag(name)] for name in beside if beside[name]}
    return Problem(model, training._replace(y=y), known)


@contextmanager
def announcing_columns(X: pd.DataFrame) -> Iterator[None]:
    """Say how the columns are read before the long work, and not again as warnings during it."""
    encoder = Encoder.fit(X)
    with warnings.catch_warnings():
        for notice in encoder.notices:
            note(f"Note: {notice}")
            warnings.filterwarnings("ignore", re.escape(notice), BesovWarning)
        note(f"Using {len(X):,} rows. {encoder.describe()}")
        yield


def _classes(y: pd.Series, family: Family | None, order: Sequence[str] | None) -> pd.Series:
    """The target as categories. Unless a family was named, it keeps any order that its file had."""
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
    # The classes are listed with their numbers of rows, so that a misspelled one stands out.
    if 1 < len(sizes := y.value_counts(sort=not y.cat.ordered)) <= _MOST_LISTED:
        each = [f"{quote(label)} ({size:,})" for label, size in sizes.items()]
        joined = (" < " if y.cat.ordered else ", ").join(each)
        note(f"Classifying {quote(y.name)}, whose classes and their rows are {joined}.")
    # Whole numbers stay numbers, so that 10 comes after 9. A code such as 01 stays text.
    is_whole = labels.str.fullmatch(r"0|-?[1-9][0-9]{0,14}").all()
    return y.cat.rename_categories(int) if is_whole else y


def _in_order(y: pd.Series, order: Sequence[str]) -> list[str]:
    """The target's own labels, in the sequence that --order gives."""
    labels = list(y.cat.categories)
    given = split_names(order, labels)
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


def _ones_and_zeros(y: pd.Series, family: str) -> pd.Series:
    """A target of yes and no as 1 and 0, for a family of numbers that the user named."""
    target, implied_by = quote(y.name), FAMILIES[family].implied_by
    if implied_by or not are_booleans(y.unique()):
        chosen = flag(implied_by or "family")
        raise InputError(
            f"The target {target} must hold {FAMILIES[family].purpose}, but has "
            f"{listing(y.unique())}. To classify it, leave out {chosen}. To find a cell that is no "
            f"number, give --numeric {target}."
        )
    numbers = {label: float(boolean_form(label)) for label in y.unique()}
    readings = " and ".join(f"{quote(label)} as {value:g}" for label, value in numbers.items())
    note(f"Note: The target {target} is read with {readings}.")
    return y.astype(object).map(numbers)


def _suggest_family(y: pd.Series) -> None:
    if y.nunique() < 2 or (y % 1).any() or not 0 <= y.min() <= _SMALL_COUNT:
        return
    holds, advice = "only 0 and 1", "For probabilities, give --family classes"
    if y.max() > 1:
        holds = f"whole numbers from {y.min():,.0f} to {y.max():,.0f}"
        advice = "If they are counts, give --family negbin"
        if y.nunique() <= _MOST_GRADES:
            advice += "; if grades or codes, --family ordinal or classes"
    note(f"Note: The target {quote(y.name)} holds {holds}, and is fitted as a number. {advice}.")
