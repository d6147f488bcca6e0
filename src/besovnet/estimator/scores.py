"""What a cross-validation returns."""

import textwrap
from dataclasses import dataclass

from besovnet.outcomes.classes import ClassScores
from besovnet.outcomes.parts.scoring import Scores
from besovnet.outcomes.survival.scoring import SurvivalScores

AnyScores = Scores | ClassScores | SurvivalScores

_DESIGNS = {
    "random": "",
    "stratified": ", with each class spread over the folds",
    "groups": ", leaving out whole groups",
    "time": ", each predicted from earlier ones",
}


@dataclass(frozen=True)
class Evaluation:
    """The scores of the model, of a `baseline` that ignores X, and of a `linear` model.

    Outliers are not scored, nor is a class that a fold's training rows lack. With `trials`, errors
    and widths are in shares of the trials. The standard errors come from a Bayesian bootstrap of
    the scored rows, groups or stretches of time. The verdict compares the models row by row.
    """

    model: AnyScores
    baseline: AnyScores
    rows: int  # that were scored
    folds: int
    level: float
    linear: AnyScores
    standard_errors: AnyScores  # of the model's
    design: str  # "random", "stratified", "groups" or "time"
    verdict: str

    def __str__(self) -> str:
        level, lower, higher = f"{100 * self.level:g}%", "lower is better", "higher is better"
        lines = {
            "rmse": ("RMSE", ".4g", lower),
            "log_score": ("Log score", ".3f", higher),
            "crps": ("CRPS", ".4g", lower),
            "coverage": (f"{level} coverage", ".1%", f"best near {level}"),
            "interval_width": (f"{level} width", ".4g", lower),
            "log_loss": ("Log loss", ".3f", lower),
            "auc": ("AUC", ".3f", higher),
            "accuracy": ("Accuracy", ".1%", higher),
            "concordance": ("Concordance", ".3f", higher),
            "brier": ("Brier score", ".4f", lower),
            "calibration_error": ("Miscalibration", ".1%", lower),
        }
        names = "".join(f"{name:>11}" for name in ("model", "std error", "linear", "constant"))
        table = [f"{'':14}{names}"]
        columns = self.model, self.standard_errors, self.linear, self.baseline
        for key, *values in zip(self.model._fields, *columns, strict=True):
            name, form, hint = lines[key]
            table.append(f"{name:14}{''.join(f'{value:>11{form}}' for value in values)}   {hint}")
        title = f"{self.folds}-fold cross-validation on {self.rows:,} rows{_DESIGNS[self.design]}"
        return "\n".join(
            [title, *table, "", textwrap.fill(self.verdict, 80, break_on_hyphens=False)]
        )
