"""Flags new rows that are unlike the training data, so that their predictions are doubtful."""

from dataclasses import dataclass, field

import numpy as np

from besovnet.tables.wording import count, listing

_WORDS = {
    "unseen": ("unseen category", "a category that was not seen in training"),
    "outside": ("outside training range", "a value outside the training range"),
    "coded": ("code for missing", 'a code for "missing", which is treated as a missing value'),
    "missing": ("missing", "a missing value where training had none"),
}


@dataclass(frozen=True, eq=False)
class Flags:
    """For each kind of flag, a mask over the rows for each column that raised it."""

    rows: int
    unseen: dict[str, np.ndarray] = field(default_factory=dict)
    outside: dict[str, np.ndarray] = field(default_factory=dict)
    coded: dict[str, np.ndarray] = field(default_factory=dict)
    missing: dict[str, np.ndarray] = field(default_factory=dict)

    def any(self) -> np.ndarray:
        """A mask of the rows that have any flag."""
        masks = [mask for kind in _WORDS for mask in getattr(self, kind).values()]
        return np.any([np.zeros(self.rows, bool), *masks], axis=0)

    def by_row(self) -> np.ndarray:
        """Each row's flags as text, such as "unseen category: island", or "" if it has none."""
        text = np.full(self.rows, "", dtype=object)
        for kind, (short, _) in _WORDS.items():
            for name, mask in getattr(self, kind).items():
                # A code is missing too, but its own flag says so.
                rows = (
                    mask & ~self.coded[name] if kind == "missing" and name in self.coded else mask
                )
                text[rows & (text != "")] += " | "
                text[rows] += f"{short}: {name}"
        return text

    def sentences(self) -> list[str]:
        """One sentence for each kind of flag that was raised."""
        sentences = []
        for kind, (_, long) in _WORDS.items():
            if masks := getattr(self, kind):
                rows = int(np.any(list(masks.values()), axis=0).sum())
                sentences.append(
                    f"{rows:,} of {count(self.rows, 'row')} {'has' if rows == 1 else 'have'} "
                    f"{long}, in {listing(masks)}."
                )
        return sentences
