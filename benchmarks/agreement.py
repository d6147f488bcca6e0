"""Where a textbook estimator is right, does besovnet agree with it?

    python benchmarks/agreement.py [DESIGN ...] [--seeds 0 1 2] [--all]

A DESIGN is a name from `designs.py`, or a pattern such as 'survival*'. The exit status is 1 if any
answer disagrees.

An answer is *within bounds* on a table if our estimate lies within half a standard error of the
classical one, and our interval is 0.8 to 1.5 times as wide. From 180 draws a width has a Monte
Carlo error of about 8%, and an estimate one of a tenth of a standard error, so a few among hundreds
of right answers miss on any one table. A design therefore draws further tables, five at most, until
each of its answers is decided:

- It agrees once it has been within bounds on more tables than not.
- It disagrees at its third miss, or at once if it is two standard errors off, or its width is wrong
  by a factor of three.

An answer that misses on one table in 20 then disagrees once in 1,700 runs, and one that misses on
nine in ten does so in 89% of runs.
"""

from __future__ import annotations

import argparse
import fnmatch
import sys
import time
import warnings
import zlib
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
from designs import DESIGNS
from study import Answer

MOST_GAP, WIDTHS = 0.5, (0.8, 1.5)
GROSS_GAP, GROSS_WIDTH = 2.0, 3.0
MOST_MISSES = 3


class Comparison(NamedTuple):
    gap: float  # from the classical estimate to ours, in standard errors
    width: float | None  # of our interval over the classical one's, or None if our answer has none

    @classmethod
    def of(cls, answer: Answer) -> Comparison:
        """Of several classical answers, the nearest is compared, or any value between them."""
        ours = answer.ours
        estimates, lowers, uppers, errors = np.transpose(answer.classical)
        gaps = (ours.estimate - estimates) / errors
        gap = np.clip(0.0, gaps.min(), gaps.max())
        if ours.lower is None:
            return cls(gap, None)
        width, widths = ours.upper - ours.lower, uppers - lowers
        return cls(gap, width / np.clip(width, widths.min(), widths.max()))

    def is_within(self, gap: float, least: float, most: float) -> bool:
        """A figure that is not a number is never within bounds."""
        return abs(self.gap) <= gap and (self.width is None or least <= self.width <= most)

    def __str__(self) -> str:
        return f"{self.gap:+.2f}" + ("" if self.width is None else f" ×{self.width:.2f}")


def verdict(comparisons: Sequence[Comparison]) -> bool | None:
    """Whether an answer agrees, given its tables in order. None asks for another table."""
    if not all(each.is_within(GROSS_GAP, 1 / GROSS_WIDTH, GROSS_WIDTH) for each in comparisons):
        return False
    misses = 0
    for tables, each in enumerate(comparisons, 1):
        misses += not each.is_within(MOST_GAP, *WIDTHS)
        if 2 * misses < tables or misses == MOST_MISSES:
            return misses < MOST_MISSES
    return None


def judged(table: Callable[[int], Iterable[Answer]]) -> dict[str, list[Comparison]]:
    """Each answer's comparisons, on as many tables as it takes to decide all, or to fail one."""
    found: dict[str, list[Comparison]] = {}
    for attempt in range(2 * MOST_MISSES - 1):
        for answer in table(attempt):
            found.setdefault(answer.name, []).append(Comparison.of(answer))
        verdicts = set(map(verdict, found.values()))
        if False in verdicts or None not in verdicts:
            break
    return found


def run(name: str, seed: int) -> dict[str, list[Comparison]]:
    def table(attempt: int) -> Iterable[Answer]:
        rng = np.random.default_rng([seed, attempt, zlib.crc32(name.encode())])
        return DESIGNS[name](rng).answers()

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return judged(table)


def described(found: dict[str, list[Comparison]], everything: bool = False) -> list[str]:
    """A line for each answer that does not agree, with its gap and width on each table."""
    words = {True: "agrees", False: "DISAGREES", None: "undecided"}
    return [
        f"    {words[verdict(own)]:9}  {name:34} " + "   ".join(map(str, own))
        for name, own in found.items()
        if everything or not verdict(own)
    ]


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("designs", nargs="*", default=["*"], metavar="DESIGN")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0])
    parser.add_argument("--all", action="store_true", help="also show the answers that agree")
    options = parser.parse_args(arguments)
    if unknown := [each for each in options.designs if not fnmatch.filter(DESIGNS, each)]:
        parser.error(f"No design is called {unknown[0]}. There are {', '.join(DESIGNS)}.")
    names = [name for name in DESIGNS if any(fnmatch.fnmatch(name, p) for p in options.designs)]
    failed, firsts = [], []
    for seed in options.seeds:
        for name in names:
            began = time.process_time()
            try:
                found = run(name, seed)
            except ValueError as refusal:
                print(f"{name}, seed {seed}: REFUSED: {refusal}", flush=True)
                failed.append(name)
                continue
            tables, seconds = max(map(len, found.values())), time.process_time() - began
            title = f"{name}, seed {seed}: {len(found)} answers, {tables} tables, {seconds:.0f} s"
            print(title, *described(found, options.all), sep="\n", flush=True)
            failed += [name] * bool(described(found))
            firsts += [own[0].is_within(MOST_GAP, *WIDTHS) for own in found.values()]
    runs = len(names) * len(options.seeds)
    print(f"{sum(firsts)} of {len(firsts)} answers were within bounds on their first table.")
    print(f"{runs - len(failed)} of {runs} designs agree.", *dict.fromkeys(failed))
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
