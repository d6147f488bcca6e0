"""What a fitted model says, and whether to trust it. Nothing here runs until it is asked for."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from besovnet import validation
from besovnet.diagnostics.diagnosis import Diagnosis, diagnosis
from besovnet.diagnostics.export import to_arviz
from besovnet.diagnostics.importance import importance, inclusion
from besovnet.diagnostics.summary import summary
from besovnet.estimator.holds_fit import HoldsFit
from besovnet.model.observations import Observations
from besovnet.posterior.predictive import Posterior
from besovnet.questions.bands import Band

_BLOCK_VALUES = 2**20  # the most draws times rows that are held in memory at once


class AnalysisMixin(HoldsFit):
    def summary(self) -> str:
        """A few sentences on what was fitted, what it found, and what to change."""
        return summary(self._fitted)

    def diagnose(self) -> Diagnosis:
        """Verdicts on the skill, the intervals, the noise and the chains, with their figures.

        The figures come from rows that were held out during the warm-up. Of a large table, a fixed
        subsample of up to 5,000 rows is checked: see `Diagnosis.rows`.
        """
        return diagnosis(self._fitted)

    def importance(self) -> pd.DataFrame:
        """How much each column in use matters, and whether it is clearly needed. The largest first.

        `importance` is a column's Shapley share of what the fit explains of held-out rows. It is a
        size, and no test. The shares sum to `diagnose().explained`, or to `explained_within` where
        the fit has skill only within groups. With neither, they share out whatever small lead the
        fit has over a constant.

        `needed` says that shuffling the column clearly harms the predictions of those rows, beyond
        what the more influential columns make up for. The test is approximate, and allows for the
        number of columns. A column that fails it may still have an effect.

        Closely related columns whose effects the data cannot tell apart are judged together.
        `group` names the leading one, and `group_importance` and `needed` are those of them all.
        How they split their importance is then largely chance.

        Examples
        --------
        >>> model.importance().query("needed")
        """
        return importance(self._fitted)

    @property
    def feature_importances_(self) -> np.ndarray:
        """For each column of X, in order, its share of what the fit explains: see `importance`."""
        return self._for_all_columns(self.importance()["importance"].to_dict())

    @property
    def inclusion_probabilities_(self) -> np.ndarray:
        """For each column of X, the approximate probability that f needs it to fit the data.

        Columns that `importance` judges together each get the probability of their group.
        """
        return self._for_all_columns(inclusion(self._fitted))

    def predict_band(self, X: Any, level: float = 0.95, *, exposure: Any = None) -> np.ndarray:
        """A simultaneous credible band: it holds the mean of y at all rows of X at once.

        The result is (rows, 2), or for a classifier's probabilities (rows, classes, 2). Unlike
        every other prediction, a row's band depends on the other rows. A warning says so if the
        draws cannot support the level.

        `level` is the posterior probability that the band holds the whole curve. For counts,
        `exposure` is as in `predict`.

        Examples
        --------
        >>> lower, upper = model.predict_band(grid, level=0.9).T
        """
        fit = self._fitted
        validation.probability("level", level)
        band, outcome = Band(level, fit.draws.chains), fit.outcome
        size = max(128, _BLOCK_VALUES // (len(fit.draws) * fit.likelihood.outputs))

        def measure(posterior: Posterior, rows: Observations) -> np.ndarray:
            data = posterior.standard(rows)
            blocks = (data[start : start + size] for start in range(0, len(rows) or 1, size))
            found = [band.measure(outcome.link(posterior.expectations(each))) for each in blocks]
            return np.concatenate(found, axis=-1)

        limits = outcome.link.inverse(band.limits(self._over_rows(X, measure, exposure=exposure)))
        return self._by_row(fit.posterior.center + fit.posterior.scale * limits)

    def to_arviz(self) -> Any:
        """The draws of f, the noise and the log-likelihood, for ArviZ, without the networks.

        The result is an `InferenceData` with ArviZ 0.x, and a `DataTree` with 1.x. For classes, f
        is their probabilities. Of a large table it holds up to 5,000 rows, numbered by the
        coordinate "row".

        `posterior` has f and noise_sd, and where the model has them noise_df, size and cuts.
        `posterior_predictive`, `log_likelihood` and `observed_data` have y, in which a class is its
        position. `constant_data` has any weight and exposure.
        """
        return to_arviz(self._fitted)

    def theorem_arguments(self) -> dict[str, Any]:
        """The arguments of `theory.hypotheses` that describe this fit, as `check_fit` uses them."""
        fit = self._fitted
        draws, X = fit.draws, fit.data.inputs
        step = max(1, _BLOCK_VALUES // len(draws))
        blocks = (draws.networks(X[start : start + step]) for start in range(0, len(X), step))
        return {
            "specification": fit.specification,
            "rows": len(X),
            "inputs": X.shape[1] - len(fit.encoder.ranked),  # A column and its ranks count once.
            "bound": None if fit.posterior.extrapolates else fit.posterior.clip,
            "s": fit.settings.get("s"),
            "p": fit.settings.get("p", np.inf),
            "c": fit.settings.get("bound_constant"),
            "largest": float(np.max([np.abs(block).max() for block in blocks])),
            "exact": draws.exact,
            "weighted": bool(np.ptp(fit.data.weights) > 0),
            "set_aside": int(fit.set_aside.sum()),
            "distinct": min(len(np.unique(column)) for column in X.T),
            "drawn_sizes": () if draws.sizes is None else draws.sizes.tolist(),
        }

    def _for_all_columns(self, found: Mapping[Any, float]) -> np.ndarray:
        """One value for each column that `fit` was given, with 0 for those that it left out."""
        return np.array([found.get(name, 0.0) for name in self.encoder_.names])
