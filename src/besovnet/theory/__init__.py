"""Theorem 3 of Lee and Lee (2022), made computable. Equation numbers are those of docs/theory.md.

Names load on first use, so that `design` needs neither SciPy nor Numba.
"""

from __future__ import annotations

from importlib import import_module
from typing import Any

_MODULES = {
    "sizing": ("Design", "design", "n_for_epsilon"),
    "calibration": ("PRIOR_NAMES", "calibrate"),
    "lemmas": (
        "log_binomial_tail_bound",
        "log_covering_bound",
        "perturbation_bound",
        "prior_mass_bound",
        "relative_entropy",
        "sieve_bound",
    ),
    "proof": ("Lemma3", "lemma3"),
    "conditions": ("Condition", "check_conditions"),
    "verdicts": ("PriorCheck", "check_prior"),
    "coverage": ("Hypotheses", "Hypothesis", "check_fit", "hypotheses"),
    "approximation": ("Approximation", "approximate"),
    "smoothness": ("Smoothness", "besov_norm", "estimate_smoothness", "modulus"),
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
