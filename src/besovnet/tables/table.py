"""A table as it was read, and the typed frames that fitting and prediction take from it."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from besovnet.errors import InputError
from besovnet.tables.cells import Cells, Kind, StrayCell, Style
from besovnet.tables.wording import (
    KEEP,
    STYLE,
    UNNAMED,
    count,
    find_name,
    listing,
    place,
    quote,
    suggestion,
)


@dataclass(eq=False)
class Table:
    """`cells` are as they stand in the file. `notices` grows as columns are interpreted."""

    cells: pd.DataFrame
    shown: str  # the source, as messages name it
    stated: Style = field(default_factory=Style)
    delimiter: str | None = None
    notices: list[str] = field(default_factory=list)

    @property
    def names(self) -> list[str]:
        return list(self.cells.columns)

    def find(self, name: str, option: str = "") -> str:
        """The column that a user means by `name`, whatever its case and spacing."""
        found = name if name in self.cells.columns else find_name(name, self.names)
        if found is None:
            purpose = f" for {option}" if option else ""
            raise InputError(
                f"There is no column {quote(name)}{purpose} in {self.shown}. "
                + suggestion(name, self.names)
            )
        return found

    def find_all(self, lists: Iterable[str], option: str) -> list[str]:
        """The columns in comma-separated `lists`. A name with a comma in it stands alone."""
        names = []
        for entry in lists:
            parts = [entry] if find_name(entry, self.names) else entry.split(",")
            names += [self.find(part, option) for part in parts if part.strip()]
        return list(dict.fromkeys(names))

    def frame(
        self, names: Sequence[str], numeric: Collection[str] = (), categorical: Collection[str] = ()
    ) -> pd.DataFrame:
        """The named columns as numbers, dates or text, under the names given."""
        columns = {name: self._column(self.find(name)) for name in names}
        kinds: dict[str, Kind] = {
            name: "number" if name in numeric else "category" if name in categorical else c.kind()
            for name, c in columns.items()
        }
        style = self._style(columns, kinds)
        read = {name: column.read(kinds[name], style) for name, column in columns.items()}
        for name, column in columns.items():
            if name in categorical:
                read[name] = read[name].astype("category")
            elif kinds[name] == "category" and column.values.dtype == "category":
                read[name] = column.values
            elif kinds[name] == "number" and name not in numeric:
                read[name] = _whole_if_possible(read[name])
            if kinds[name] == "number":  # The encoder reads text again, and gives its notices.
                self.notices += column.notices
        frame = pd.DataFrame(read, index=self.cells.index)
        frame.attrs[STYLE] = style
        return frame

    def training_data(
        self,
        target: str,
        *,
        features: Iterable[str] = (),
        drop: Iterable[str] = (),
        numeric: Iterable[str] = (),
        categorical: Iterable[str] = (),
    ) -> tuple[pd.DataFrame, pd.Series]:
        """Inputs and target, without the rows that have no target."""
        target = self.find(target, "--target")
        chosen, dropped = self.find_all(features, "--features"), self.find_all(drop, "--drop")
        numbers = self.find_all(numeric, "--numeric")
        categories = self.find_all(categorical, "--categorical")
        for option, names in {"--features": chosen, "--categorical": categories}.items():
            if target in names:
                raise InputError(f"The target {quote(target)} cannot also be in {option}.")
        if both := [name for name in numbers if name in categories]:
            raise InputError(f"--numeric and --categorical both name {listing(both)}. Choose one.")
        names = [name for name in chosen or self.names if name != target and name not in dropped]
        if not chosen:
            names = self._without_margin_notes(names)
        if not names:
            raise InputError(
                f"No column is left to predict {quote(target)} from. The columns of {self.shown} "
                f"are {listing(self.names)}: check --features, --drop and --delimiter."
            )

        try:
            labelled = replace(self, cells=self.cells[self._has_target(target)])
            X = labelled.frame([target, *names], [target, *numbers], categories)
        except StrayCell as error:
            raise InputError(error.message) if error.column == target else error from None
        y = X.pop(target)
        X.attrs[KEEP] = (*chosen, *numbers)
        return X, y

    def inputs_for(self, encoder: Any) -> pd.DataFrame:
        """Every row of the columns that a fitted model uses, read as they were in training."""
        stated = self.stated.over(Style(missing=encoder.style.missing))
        table = replace(self, stated=stated)
        columns = {name: table._column(own) for name, own in encoder.match(self.names).items()}
        own = table._style(columns, encoder.kinds)
        trained = encoder.style
        # Another delimiter than the decimal mark suggests means that another program wrote this.
        if (self.delimiter, trained.decimal) in ((",", ","), (";", ".")):
            trained = replace(trained, decimal=None)
        try:
            style = own.over(trained)
            read = {name: cells.read(encoder.kinds[name], style) for name, cells in columns.items()}
        except StrayCell as error:
            raise InputError(error.message) from None
        for column in columns.values():
            if column.assumed and getattr(own, column.assumed.setting) is None:
                option = "--" + column.assumed.setting.replace("_", "-")
                self.notices.append(
                    f"{column.assumed.reading}, as in training. To change that, give {option}."
                )
        return pd.DataFrame(read, index=self.cells.index)

    def _column(self, name: str) -> Cells:
        return Cells(self.cells[name], self.stated, point_is_usual=self.delimiter != ";")

    def _without_margin_notes(self, names: list[str]) -> list[str]:
        unnamed = [name for name in names if name.startswith(UNNAMED)]
        notes = [
            name for name in unnamed if 2 * self._column(name).present().sum() < len(self.cells)
        ]
        if notes:
            self.notices.append(
                f"Left out {listing(notes)}: no header, and few values. If those are not remarks, "
                "some rows have too many cells."
            )
        return [name for name in names if name not in notes]

    def _has_target(self, target: str) -> np.ndarray:
        if not len(self.cells):
            raise InputError(f"There are no rows below the header of {self.shown}.")
        column = self._column(target)
        present = column.present()
        if present.any() and column.kind() != "number" and not column.has_numbers():
            raise InputError(
                f"The target {quote(target)} must be numeric, but it has "
                f"{quote(self.cells[target].iloc[present.argmax()])} in "
                f"{place(column.values, int(present.argmax()))}. besovnet predicts quantities, "
                "not classes or dates."
            )
        if present.sum() < 2:
            raise InputError(
                f"The target {quote(target)} has a value in {count(int(present.sum()), 'row')} of "
                f"{self.shown}. A fit needs at least 2."
            )
        if not present.all():
            self.notices.append(
                f"Dropped {count(int((~present).sum()), 'row')} with no {quote(target)}, "
                f"starting at {place(column.values, int(present.argmin()))}; "
                f"{present.sum():,} remain."
            )
        return present

    def _style(self, columns: Mapping[str, Cells], kinds: Mapping[str, Kind]) -> Style:
        """What the user stated, and then whatever the columns prove without contradiction."""
        proofs = [column.evidence(kinds[name]) for name, column in columns.items()]
        marks = {proof.decimal for proof in proofs} - {None}
        orders = {proof.date_order for proof in proofs} - {None}
        agreed = [found.pop() if len(found) == 1 else None for found in (marks, orders)]
        return self.stated.over(Style(decimal=agreed[0], date_order=agreed[1]))


def _whole_if_possible(numbers: pd.Series) -> pd.Series:
    """Only whole numbers can be taken for identifiers."""
    values = numbers.to_numpy()
    present = values[~np.isnan(values)]
    if len(present) and (np.abs(present) < 2**63).all() and (present == np.round(present)).all():
        return numbers.astype("Int64" if len(present) < len(numbers) else "int64")
    return numbers
