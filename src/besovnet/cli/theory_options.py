"""The options that the theory's commands share.

Numbers arrive as text, so that 0.1, 1/3, 1e26 and 1e-500 all keep their exact value.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

import typer

from besovnet import theory

if TYPE_CHECKING:
    from besovnet.theory.sizing import Design


def number(flag: str, meaning: str) -> Any:
    return typer.Option(flag, metavar="NUMBER", help=meaning)


def integer(flag: str, meaning: str) -> Any:
    return typer.Option(flag, metavar="INTEGER", help=meaning)


PriorName = Annotated[
    str,
    typer.Argument(
        metavar="NAME",
        help="spike-uniform, spike-student, gaussian-mixture, gaussian, laplace, student or "
        "horseshoe.",
    ),
]
Rows = Annotated[str, integer("--n", "Rows, such as 100 or 1e26.")]
Inputs = Annotated[str, integer("--d", "Inputs.")]
Degree = Annotated[str | None, integer("--m", "The spline degree. Default: the least admissible.")]
TailConstant = Annotated[float, number("--K", "The constant K > 4 in η_n.")]


@dataclass(frozen=True)
class Space:
    """The Besov space and the constants that, with the number of rows, fix the theorem's design."""

    d: Inputs
    s: Annotated[str, number("--s", "The smoothness, such as 0.63 or 2/3.")]
    p: Annotated[str, number("--p", "The Besov index p, or inf.")] = "inf"
    m: Degree = None
    K: TailConstant = 5
    c: Annotated[str, number("--bound-constant", "The constant c in B = c·N^Ξ.")] = "1"

    def design(self, n: Any) -> Design:
        return theory.design(n, self.d, self.s, self.p, self.m, self.K, self.c)


def setting(design: Design) -> str:
    """The arguments of a design, as in "n = 100, d = 1, ..."."""
    from besovnet.theory.exact import show

    names = ("n", "d", "s", "p", "m", "K", "c")
    return ", ".join(f"{name} = {show(getattr(design, name), 6)}" for name in names)
