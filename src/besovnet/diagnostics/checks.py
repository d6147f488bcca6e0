"""The checks of held-out rows, from which each outcome picks its own by name."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import cast

import numpy as np
import pandas as pd
from scipy.special import ndtri

from besovnet.diagnostics import residuals, survival, verdicts
from besovnet.diagnostics.held_out import HeldOutRows
from besovnet.diagnostics.skill import standard_error
from besovnet.diagnostics.verdicts import Verdict
from besovnet.outcomes.classes.scoring import calibration
from besovnet.outcomes.parts.residuals import Continuous
from besovnet.outcomes.parts.scoring import coverage_of
from besovnet.wording import plain

LEVELS = (0.5, 0.8, 0.95)


def normal_residuals(cdf: np.ndarray) -> np.ndarray:
    """Residuals that are standard normal where the predictive distributions are right."""
    return ndtri(np.clip(cdf, 1e-15, 1 - 1e-15))


@dataclass(frozen=True, eq=False)
class Checks:
    held: HeldOutRows

    def verdicts(self) -> list[Verdict]:
        """The checks of the noise are skipped where the user has said that y has none."""
        named: dict[str, Callable[[], list[Verdict]]] = {
            "intervals": self._on_intervals,
            "calibration": self._on_calibration,
            "total": self._on_total,
            "risk groups": lambda: survival.on_risk_groups(self.held),
            "hazards": lambda: survival.on_hazards(self.held),
        }
        if not self.held.fit.is_deterministic:
            named |= {
                "noise": self._on_noise,
                "weights": self._on_weights,
                "stray rows": self._on_stray_rows,
            }
        return [each for name in self.held.outcome.checks for each in named.get(name, list)()]

    @cached_property
    def shares(self) -> np.ndarray:
        """Each row's share of the cases. A precision is part of the row's density already."""
        cases = self.held.outcome.weights.cases(self.held.data) * ~self.held.is_outlier
        return cases / cases.sum()

    @cached_property
    def coverage(self) -> dict[float, float]:
        return {at: float(self.shares @ coverage_of(self.held.cdf_limits, at)) for at in LEVELS}

    @cached_property
    def cdf(self) -> np.ndarray:
        """The randomised probability integral transform of y."""
        lower, upper = self.held.cdf_limits
        return lower + np.random.default_rng(0).random(len(lower)) * (upper - lower)

    @cached_property
    def calibration(self) -> pd.DataFrame | None:
        held = self.held
        if "calibration" not in held.outcome.checks:
            return None
        return calibration(held.targets, held.means, self.shares, held.cells)

    @property
    def _cases(self) -> float:
        """The effective number of independent cases."""
        parts = self.shares / np.sqrt(self.held.repeats)
        return 1 / float(np.sum(np.bincount(self.held.data.cluster_ids, parts) ** 2))

    def _on_intervals(self) -> list[Verdict]:
        return [verdicts.on_intervals(self.coverage, self._cases, self.held.fit)]

    def _on_calibration(self) -> list[Verdict]:
        classes, counted = len(self.held.targets), "groups" if self.held.fit.grouped else "rows"
        return [verdicts.on_calibration(self.calibration, self._cases, classes, counted)]

    def _on_total(self) -> list[Verdict]:
        held, y = self.held, self.held.data.y
        errors = (held.in_sample.means[:, 0].mean(axis=0) - y) / (self.shares @ y)
        noise = standard_error(errors, self.shares, held.repeats, held.clusters)
        return verdicts.on_total(float(self.shares @ errors), noise, held.fit)

    def _on_noise(self) -> list[Verdict]:
        held, fit, usual = self.held, self.held.fit, ~self.held.is_outlier
        names = {i: plain(name) for name, group in fit.encoder.groups.items() for i in group}
        scores, spread, tails = normal_residuals(self.cdf)[usual], None, None
        if not fit.likelihood.has_noise_network:
            covariates = np.column_stack(
                [held.data.inputs, held.in_sample.means[:, 0].mean(axis=0)]
            )
            spread = residuals.uneven_spread(scores, covariates[usual])
        if not fit.likelihood.has_heavy_tails:
            tails = residuals.heavy_tails(scores if spread is None else spread.levelled)
        along = names.get(spread.along, "the prediction") if spread else ""
        return verdicts.on_noise(spread, along, tails, fit)

    def _on_weights(self) -> list[Verdict]:
        errors, weights = self._errors(self.held.means[0]), self.held.data.weights
        return verdicts.on_weights(residuals.precision_power(errors, weights))

    def _on_stray_rows(self) -> list[Verdict]:
        held, fit, usual = self.held, self.held.fit, ~self.held.is_outlier
        # Beside a jump or on a spike a held-out row is far off too, but the final fit follows it.
        errors, final = map(
            self._errors, (held.means[0], np.median(held.in_sample.means[:, 0], axis=0))
        )
        errors = np.where(np.abs(final) < np.abs(errors), final, errors)
        y, stray = fit.data.y[held.rows], np.zeros(len(errors), bool)
        stray[usual] = residuals.stray_rows(errors[usual], y[usual], held.data.inputs[usual])
        if not stray.any() or fit.settings.get("keep_outliers"):
            return []
        expected = fit.posterior.center + fit.posterior.scale * held.means[0, stray]
        return [verdicts.on_stray_rows(fit, held.numbers[stray], expected)]

    def _errors(self, means: np.ndarray) -> np.ndarray:
        """The residuals of a continuous y, scaled to be alike where the noise model is right."""
        data, kind = self.held.data, cast(Continuous, self.held.outcome.residuals)
        sds = kind.stabilised_sd(self.held.noise_sd, data.weights)
        return (kind.stabilised(data.y) - kind.stabilised(means)) / sds
