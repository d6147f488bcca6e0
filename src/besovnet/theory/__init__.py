"""Theorem 3 of Lee and Lee (2022), in the symbols and equation numbers of docs/theory.md."""

import lazy_loader as _lazy

_MODULES = {
    "sizing": ("Design", "design", "n_for_epsilon"),
    "calibration": ("PRIOR_NAMES", "calibrate"),
    "lemmas": (
        "log_binomial_tail_bound",
        "log_covering_bound",
        "perturbation_bound",
        "relative_entropy",
    ),
    "proof": ("Lemma3", "lemma3", "prior_mass_bound", "sieve_bound"),
    "conditions": ("Condition", "check_conditions"),
    "verdicts": ("PriorCheck", "check_prior"),
    "fit_check": ("Hypotheses", "Hypothesis", "check_fit", "hypotheses"),
    "approximation": ("Approximation", "approximate"),
    "smoothness": ("Smoothness", "besov_norm", "estimate_smoothness", "modulus"),
}
# Only those names are public. All load on first use, so `design` needs neither SciPy nor Numba.
__getattr__, __dir__, _ = _lazy.attach(__name__, [*_MODULES, "exact"], _MODULES)
__all__ = sorted(name for names in _MODULES.values() for name in names)
