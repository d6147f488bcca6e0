"""A table as it was read, and the typed frames that fitting and prediction take from it."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import pandas as pd

from besovnet.errors import InputError
from besovnet.tables.cells import Cells
from besovnet.tables.conventions import Codebook, Kind, Style, Trained
from besovnet.tables.labels import is_identifier
from besovnet.tables.margins import sums_among
from besovnet.tables.wording import UNNAMED, count, find_name, listing, place, quote, suggestion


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
    delimiter: str | None = None
    notices: list[str] = field(default_factory=list)
    codebooks: Mapping[str, Codebook] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.style = self.stated
        self._columns: dict[tuple[str, Kind | None], Cells] = {}

    @property
    def names(self) -> list[str]:
        return self.cells.columns.tolist()

    def find(self, name: str, option: str = "") -> str:
        """The column that a user means by `name`, whatever its case and spacing."""
        found = name if name in self.cells.columns else find_name(name, self.names)
        if found is None:
            purpose = f" for {option}" if option else ""
            hint = suggestion(name, self.names)
            raise InputError(f"There is no column {quote(name)}{purpose} in {self.shown}. {hint}")
        return found

    def find_all(self, lists: Iterable[str], option: str) -> list[str]:
        """The columns in comma-separated `lists`. An entry that is itself a name is not split."""
        names = []
        for entry in lists:
            parts = [entry] if find_name(entry, self.names) else entry.split(",")
            names += [self.find(part, option) for part in parts if part.strip()]
        return list(dict.fromkeys(names))

    def frame(
        self,
        names: Sequence[str],
        numeric: Collection[str] = (),
        categorical: Collection[str] = (),
        optional: Collection[str] = (),
    ) -> pd.DataFrame:
        """The named columns as floats, local times or categories.

        A column in `optional` is left out if it is an identifier.
        """
        asked: dict[str, Kind] = dict.fromkeys(categorical, "category")
        asked |= dict.fromkeys(numeric, "number")
        columns = {name: self._column(self.find(name), asked.get(name)) for name in names}
        kinds = {name: asked.get(name) or column.kind() for name, column in columns.items()}
        style = self._inferred_style(columns, kinds)
        read = {n: pd.Series(c.read(kinds[n], style), copy=False) for n, c in columns.items()}
        for name in self._identifiers(read, optional):
            del read[name]
        self.notices += [notice for name in read for notice in dict.fromkeys(columns[name].notices)]
        zones = {name: columns[name].zone() for name in read if kinds[name] == "date"}
        self.style = replace(style, zones=zones)
        return pd.DataFrame(read, copy=False).set_axis(self.cells.index)

    def training_data(
        self,
        target: str,
        *,
        features: Iterable[str] = (),
        drop: Iterable[str] = (),
        numeric: Iterable[str] = (),
        categorical: Iterable[str] = (),
        others: Mapping[str, str | None] | None = None,
        shared: Collection[str] = (),
    ) -> Training:
        """Split the table into inputs, target and `others`, such as {"--weights": "size"}.

        A column in `others` is also an input only if it is in `features`, or its option is in
        `shared`. A target of text or Booleans, or one in `categorical`, is read as categories.
        """
        target, earlier = self.find(target, "--target"), len(self.notices)
        chosen, dropped = self.find_all(features, "--features"), self.find_all(drop, "--drop")
        numbers = self.find_all(numeric, "--numeric")
        categories = self.find_all(categorical, "--categorical")
        named = {option: self.find(name, option) for option, name in (others or {}).items() if name}
        for option, names in {"--features": chosen, **{o: [n] for o, n in named.items()}}.items():
            if target in names:
                raise InputError(f"The target {quote(target)} cannot also be in {option}.")
        if both := [name for name in numbers if name in categories]:
            raise InputError(f"--numeric and --categorical both name {listing(both)}. Choose one.")
        apart = [name for option, name in named.items() if option not in shared]
        names = chosen or self._likely_inputs({target, *apart, *dropped})
        if not (names := [name for name in names if name not in dropped]):
            raise InputError(
                f"No column is left to predict {quote(target)} from. The columns of {self.shown} "
                f"are {listing(self.names)}: check --features, --drop and --delimiter."
            )

        labelled = target in categories or (target not in numbers and self._holds_labels(target))
        self._keep_rows_with(target, labelled)
        (categories if labelled else numbers).append(target)
        asked = {*chosen, *numbers, *categories, *named.values()}
        optional = {n for n in names if n not in asked and not self._column(n).categorical}
        frame = self.frame([target, *named.values(), *names], numbers, categories, optional)
        y = frame[target]
        if not labelled and len(sums := sums_among(y.to_numpy())):
            more = f", and likewise in {len(sums) - 1:,} more" * (len(sums) > 1)
            self.notices.append(
                f"In {place(y, sums[0])}, {quote(target)} is the sum of other rows{more}. "
                "It is kept as data: if it is a total, delete it."
            )
        X = frame[[name for name in names if name in frame]]
        rest = {option: frame[name] for option, name in named.items()}
        return Training(X, y, rest, self.style, tuple(self.notices[earlier:]))

    def as_trained(self, trained: Mapping[str, Trained], style: Style) -> pd.DataFrame:
        """Read the columns in `trained` as in training, whose `style` resolves ambiguities."""
        self.stated = self.stated.with_defaults(replace(style, decimal=None, date_order=None))
        columns = {name: self._column(name, column.kind) for name, column in trained.items()}
        own = self._inferred_style(columns, {name: column.kind for name, column in trained.items()})
        # If the delimiter does not suit the training decimal mark, another program wrote this file.
        if (self.delimiter, style.decimal) in ((",", ","), (";", ".")):
            style = replace(style, decimal=None)
        read = {
            name: c.read_as(trained[name], own.with_defaults(style)) for name, c in columns.items()
        }
        self.notices += [notice for column in columns.values() for notice in column.notices]
        self.notices += [
            f"{reading}, as in training. To change that, give --{setting.replace('_', '-')}."
            for column in columns.values()
            for setting, reading in column.assumed.items()
            if getattr(own, setting) is None
        ]
        return pd.DataFrame({n: pd.Series(v, self.cells.index, v.dtype) for n, v in read.items()})

    def labelled(self) -> pd.DataFrame:
        """`cells`, with value labels replacing the codes in each column that is fully labelled."""
        labels = {name: self._column(name).values for name in self.codebooks}
        return pd.DataFrame(dict(self.cells.items()) | labels, copy=False)

    def _column(self, name: str, kind: Kind | None = None) -> Cells:
        """The cached reader of a column. `kind` chooses between its codes and its value labels."""
        book = self.codebooks.get(name)
        if (key := (name, kind if book else None)) not in self._columns:
            values = book.read(self.cells[name], kind, self.stated) if book else self.cells[name]
            cells = Cells(values, self.stated, bool(self.shown), self.delimiter != ";")
            if book and not cells.categorical:
                cells.note_labels(book)
            self._columns[key] = cells
        return self._columns[key]

    def _likely_inputs(self, taken: Collection[str]) -> list[str]:
        """The columns not in `taken`, except mostly empty unnamed ones and pandas' saved index."""
        names = [name for name in self.names if name not in taken]
        unnamed = [name for name in names if name.startswith(UNNAMED)]
        if notes := [name for name in unnamed if self._column(name).present().mean() < 0.5]:
            self.notices.append(
                f"Left out {listing(notes)}: no header, and few values. If those are not remarks, "
                "some rows have too many cells."
            )
        index = [name for name in names if name.startswith("__index_level_")]
        if index := index if index != names else []:
            self.notices.append(f"Left out the index {listing(index)}. To use it, give --features.")
        return [name for name in names if name not in notes + index]

    def _identifiers(self, read: Mapping[str, pd.Series], optional: Collection[str]) -> list[str]:
        found = [name for name in read if name in optional and is_identifier(name, read[name])]
        rest = [name for name in (optional if self.shown else read) if name not in found]
        remedy = "name it in --features" if self.shown else "give it the dtype float or 'category'"
        if found and not any(read[name].nunique(dropna=False) > 1 for name in rest):
            if counters := [name for name in found if read[name].dtype.kind == "f"]:
                found.remove(counters[0])  # Keep a row number if it is the only input that varies.
            elif len(found) == len(read) - bool(self.shown):
                raise InputError(
                    f"No input is left: nearly every value differs in {listing(found)}, as in an "
                    f"identifier. Add a column of numbers, dates or categories; or {remedy}."
                )
        if found:
            self.notices.append(f"Left out as identifiers: {listing(found)}. To use one, {remedy}.")
        return found

    def _holds_labels(self, target: str) -> bool:
        column = self._column(target)
        if (kind := column.kind()) == "date":
            found = column.holds(column.present())
            raise InputError(f"The target must be numeric. {found}, which is a date.")
        if kind == "number" or target in self.codebooks:
            return kind == "category"
        # Values that might be quantities, such as 12 kg or 007, are classes only if the user says
        # so.
        doubts, column.notices = column.notices, []
        return not doubts and not column.readings.numeric.all()

    def _keep_rows_with(self, target: str, labelled: bool) -> None:
        if not len(self.cells):
            raise InputError(f"There are no rows below the header of {self.shown}.")
        column = self._column(target, "category" if labelled else "number")
        present = pd.notna(column.read("category", Style())) if labelled else column.present()
        if present.sum() < 2:
            raise InputError(
                f"The target {quote(target)} has a value in {count(int(present.sum()), 'row')} of "
                f"{self.shown}. A fit needs at least 2."
            )
        if not present.all():
            self.notices.append(
                f"Dropped {count(int((~present).sum()), 'row')} with no {quote(target)}, "
                f"starting at {place(self.cells, int(present.argmin()))}; {present.sum():,} remain."
            )
            self.cells, self._columns = self.cells[present], {}

    def _inferred_style(self, columns: Mapping[str, Cells], kinds: Mapping[str, Kind]) -> Style:
        """The user's style, completed by the evidence of the columns wherever they agree."""
        evidence = [column.evidence(kinds[name]) for name, column in columns.items()]
        marks = {style.decimal for style in evidence} - {None}
        orders = {style.date_order for style in evidence} - {None}
        agreed = [found.pop() if len(found) == 1 else None for found in (marks, orders)]
        return self.stated.with_defaults(Style(decimal=agreed[0], date_order=agreed[1]))
