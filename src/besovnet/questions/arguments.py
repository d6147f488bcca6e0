"""Checks on what a user asks of an analysis."""

from __future__ import annotations

from numbers import Real
from typing import Any

from besovnet.errors import InputError


def check_probability(name: str, value: Any) -> None:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < 1:
        raise InputError(f"{name} must lie between 0 and 1, such as 0.9, not {value!r}.")


def check_level(level: float | None) -> None:
    """None asks for the draws themselves."""
    if level is not None:
        check_probability("level", level)
