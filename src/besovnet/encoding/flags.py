"""Flags new rows that are unlike the training data, so that their predictions are doubtful."""

from typing import NamedTuple

import numpy as np

from besovnet.tables.wording import count, listing

# Each kind of flag, with its words in a table and in a sentence.
_WORDS = {
    "unseen": ("unseen category", "a category that was not seen in training"),
    "outside": ("outside training range", "a value outside the training range"),
    "coded": ("code for missing", 'a code for "missing", which is treated as a missing value'),
    "missing": ("missing", "a missing value where training had none"),
}


class Flags(NamedTuple):
    rows: int
    masks: dict[tuple[str, str], np.ndarray]  # by kind and column, only for flags that were raised

    def of(self, kind: str) -> dict[str, np.ndarray]:
        """A mask over the rows for each column that raised this kind of flag."""
        return {name: mask for (own, name), mask in self.masks.items() if own == kind}

    def by_row(self) -> np.ndarray:
        """Each row's flags as text, such as "unseen category: island", or "" if it has none."""
        text = np.full(self.rows, "", dtype=object)
        for kind, (short, _) in _WORDS.items():
            for name, rows in self.of(kind).items():
                if kind == "missing" and ("coded", name) in self.masks:
                    rows = rows & ~self.masks["coded", name]  # A code's own flag says enough.
                text[rows & (text != "")] += " | "
                text[rows] += f"{short}: {name}"
        return text

    def sentences(self) -> list[str]:
        """One sentence for each kind of flag that was raised."""
        sentences = []
        for kind, (_, long) in _WORDS.items():
            if masks := self.of(kind):
                rows = int(np.any(list(masks.values()), axis=0).sum())
                some = f"{rows:,} of {count(self.rows, 'row')} {'has' if rows == 1 else 'have'}"
                sentences.append(f"{some} {long}, in {listing(masks)}.")
        return sentences
