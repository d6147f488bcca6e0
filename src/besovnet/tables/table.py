"""A table as it was read, and the typed frames that fitting and prediction take from it."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from besovnet.errors import InputError
from besovnet.tables.cells import Cells
from besovnet.tables.conventions import Codebook, ColumnType, Form, Kind, Style, Trained, sole
from besovnet.tables.labels import is_identifier
from besovnet.tables.values import place
from besovnet.tables.wording import UNNAMED, count, listing, quote, require_name, split_names

_ALSO_INPUTS = ("--group", "--time")
_OF_ANY_KIND = (*_ALSO_INPUTS, "--event")  # The other columns beside a target hold numbers.


class Training(NamedTuple):
    """The typed columns of the rows that have a target value, and how they were read."""

    X: pd.DataFrame
    y: pd.Series  # floats, or categories if it holds classes
    others: dict[str, pd.Series]  # columns such as weights, keyed by their option
    style: Style
    notices: tuple[str, ...]


@dataclass(eq=False)
class Table:
    """A table's unparsed `cells`. Parsing them records its findings in `style` and `notices`."""

    cells: pd.DataFrame
    shown: str | None = None  # the file, as messages name it; None for a user's own frame
    stated: Style = field(default_factory=Style)
    form: Form = field(default_factory=Form)
    notices: list[str] = field(default_factory=list)
    codebooks: Mapping[str, Codebook] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.style, self.names = self.stated, self.cells.columns.tolist()
        self._columns: dict[tuple[str, Kind | None], Cells] = {}

    def find(self, name: str, option: str) -> str:
        """The column that a user means by `name` in `option`, whatever its case and spacing."""
        return require_name(name, self.names, f"for {option} in {self.shown}")

    def find_all(self, lists: Iterable[str], option: str) -> list[str]:
        """The columns in comma-separated `lists`, each once."""
        return list({self.find(name, option): None for name in split_names(lists, self.names)})

    def frame(
        self,
        names: Sequence[str],
        numeric: Collection[str] = (),
        categorical: Collection[str] = (),
        inputs: Mapping[str, bool] | None = None,
    ) -> pd.DataFrame:
        """The named columns as floats, times or categories.

        `inputs` says of each input whether it may be left out, should it prove to be an identifier.
        """
        asked: dict[str, Kind] = dict.fromkeys(categorical, "category")
        asked |= dict.fromkeys(numeric, "number")
        columns = {name: self._column(name, asked.get(name)) for name in names}
        kinds = {name: asked.get(name) or column.kind() for name, column in columns.items()}
        style = self._inferred_style(columns, kinds)
        read = {n: pd.Series(c.read(kinds[n], style), copy=False) for n, c in columns.items()}
        for name in self._identifiers(read, inputs or {}):
            del read[name]
        for name in read:
            if self.shown and kinds[name] == "number" and name not in asked:
                columns[name].note_day_numbers(read[name].to_numpy())
            self.notices += dict.fromkeys(columns[name].notices)
        zones = {name: columns[name].zone() for name in read if kinds[name] == "date"}
        types = {n: ColumnType.of(self.cells[n], read[n], kinds[n], bool(self.shown)) for n in read}
        self.style = replace(style, zones=zones, types=types)
        return pd.DataFrame(read, copy=False).set_axis(self.cells.index)

    def training_data(
        self,
        target: str,
        *,
        features: Iterable[str] = (),
        drop: Iterable[str] = (),
        numeric: Iterable[str] = (),
        categorical: Iterable[str] = (),
        others: Mapping[str, str] | None = None,
    ) -> Training:
        """Split the table into inputs, target and `others`, such as {"--weights": "size"}.

        Of the `others`, the groups and the time are also inputs, and the rest only if they are in
        `features`. A target of text or Booleans, or one in `categorical`, is read as categories.
        """
        target, earlier = self.find(target, "--target"), len(self.notices)
        chosen, dropped = self.find_all(features, "--features"), self.find_all(drop, "--drop")
        numbers = self.find_all(numeric, "--numeric")
        categories = self.find_all(categorical, "--categorical")
        named = {option: self.find(name, option) for option, name in (others or {}).items()}
        for option, names in {"--features": chosen, **{o: [n] for o, n in named.items()}}.items():
            if target in names:
                raise InputError(f"The target {quote(target)} cannot also be in {option}.")
        if both := [name for name in numbers if name in categories]:
            raise InputError(f"--numeric and --categorical both name {listing(both)}. Choose one.")
        apart = [name for option, name in named.items() if option not in _ALSO_INPUTS]
        names = chosen or self._likely_inputs({target, *apart, *dropped})
        if not (names := [name for name in names if name not in dropped]):
            remedy = "Check --features, --drop and --delimiter."
            raise InputError(f"No column is left as an input, of {listing(self.names)}. {remedy}")

        labelled = target in categories or (target not in numbers and self._holds_labels(target))
        self._drop_rows_without(target, labelled)
        (categories if labelled else numbers).append(target)
        numbers += [name for option, name in named.items() if option not in _OF_ANY_KIND]
        asked = {*chosen, *numbers, *categories, *named.values()}
        inputs = {n: n not in asked and not self._column(n).categorical for n in names}
        frame = self.frame([target, *named.values(), *names], numbers, categories, inputs)
        X = frame[[name for name in names if name in frame]]
        rest = {option: frame[name] for option, name in named.items()}
        return Training(X, frame[target], rest, self.style, tuple(self.notices[earlier:]))

    def as_trained(self, trained: Mapping[str, Trained], style: Style) -> pd.DataFrame:
        """Read the columns in `trained` as in training, whose `style` resolves ambiguities."""
        self.stated = self.stated.with_defaults(replace(style, decimal=None, date_order=None))
        columns = {name: self._column(name, column.kind) for name, column in trained.items()}
        own = self._inferred_style(columns, {name: column.kind for name, column in trained.items()})
        # If the delimiter does not suit the training decimal mark, another program wrote this file.
        if (self.form.delimiter, style.decimal) in ((",", ","), (";", ".")):
            style = replace(style, decimal=None)
        self.style = own.with_defaults(style)
        read = {name: column.read_as(trained[name], self.style) for name, column in columns.items()}
        self.notices += [notice for column in columns.values() for notice in column.notices]
        return pd.DataFrame({n: pd.Series(v, self.cells.index, v.dtype) for n, v in read.items()})

    def has_value(self, name: str, labelled: bool) -> np.ndarray:
        """A mask of the rows with a value in this column of numbers, or else of labels."""
        column = self._column(name, "category" if labelled else "number")
        return pd.notna(column.read("category", Style())) if labelled else column.present

    def labelled(self) -> pd.DataFrame:
        """`cells`, with value labels replacing the codes in each column that is fully labelled."""
        labels = {name: self._column(name).values for name in self.codebooks}
        return pd.DataFrame(dict(self.cells.items()) | labels, copy=False)

    def _column(self, name: str, kind: Kind | None = None) -> Cells:
        """The cached reader of a column. `kind` chooses between its codes and its value labels."""
        book = self.codebooks.get(name)
        if (key := (name, kind if book else None)) not in self._columns:
            values = book.read(self.cells[name], kind, self.stated) if book else self.cells[name]
            cells = Cells(values, self.stated, bool(self.shown), self.form.delimiter != ";")
            self._columns[key] = cells
            # Among numbers, a code with a label, such as 999, may mean "missing".
            if book and not cells.categorical and (coded := values.isin(list(book.labels))).any():
                text = quote(book.labels[values[coded].iloc[0]])
                remedy = f"If that is no value, give --missing {text}."
                cells.note(coded.to_numpy(), f"labelled {text}", remedy)
        return self._columns[key]

    def _likely_inputs(self, taken: Collection[str]) -> list[str]:
        """The columns not in `taken`, except mostly empty unnamed ones and pandas' saved index."""
        names = [name for name in self.names if name not in taken]
        unnamed = [name for name in names if name.startswith(UNNAMED)]
        if notes := [name for name in unnamed if self._column(name).present.mean() < 0.5]:
            doubt = "If those are not remarks, some rows have too many cells."
            self.notices.append(f"Left out {listing(notes)}: no header, and few values. {doubt}")
        only_index = all(name.startswith("__index_level_") for name in names)  # as in a time series
        if index := [n for n in names if n.startswith("__index_level_") and not only_index]:
            self.notices.append(f"Left out the index {listing(index)}. To use it, give --features.")
        return [name for name in names if name not in notes + index]

    def _identifiers(self, read: Mapping[str, pd.Series], inputs: Mapping[str, bool]) -> list[str]:
        found = [name for name in inputs if inputs[name] and is_identifier(name, read[name])]
        rest = [name for name in inputs if name not in found]
        remedy = "name it in --features" if self.shown else "give it the dtype float or 'category'"
        if found and not any(read[name].nunique(dropna=False) > 1 for name in rest):
            if counters := [name for name in found if read[name].dtype.kind == "f"]:
                found.remove(counters[0])  # Keep a row number if it is the only input that varies.
            elif not rest:
                fault = f"nearly every value differs in {listing(found)}, as in an identifier"
                raise InputError(f"No input is left: {fault}. Add another column, or {remedy}.")
        if found:
            self.notices.append(f"Left out as identifiers: {listing(found)}. To use one, {remedy}.")
        return found

    def _holds_labels(self, target: str) -> bool:
        column = self._column(target)
        if (kind := column.kind()) == "date":
            raise column.error(column.present, "which is a date", "The target must be numeric.")
        if kind == "number" or target in self.codebooks:
            return kind == "category"
        # Values that might be quantities, such as 12 kg or 007, are classes only on request.
        doubts, column.notices = column.notices, []
        return not doubts and not column.readings.numeric.all()

    def _drop_rows_without(self, target: str, labelled: bool) -> None:
        present = self.has_value(target, labelled)
        if (kept := present.sum()) < 2:
            found = f"{count(kept, 'row')} with {quote(target)} below the header of {self.shown}"
            raise InputError(f"Found {found}. A fit needs at least 2.")
        if kept < len(present):
            dropped = f"Dropped {count(len(present) - kept, 'row')} with no {quote(target)}"
            first = place(self.cells, int(present.argmin()))
            self.notices.append(f"{dropped}, starting at {first}; {kept:,} remain.")
            self.cells, self._columns = self.cells[present], {}

    def _inferred_style(self, columns: Mapping[str, Cells], kinds: Mapping[str, Kind]) -> Style:
        """The user's style, completed by the evidence of the columns wherever they agree."""
        decimal = sole(columns[n].evidence("number") for n in columns if kinds[n] == "number")
        order = sole(columns[n].evidence("date") for n in columns if kinds[n] == "date")
        return self.stated.with_defaults(Style(decimal, order))
