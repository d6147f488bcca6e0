"""The base class of the three estimators, with the public methods that they share, and `load`."""

import warnings
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

import besovnet
from besovnet import validation
from besovnet.encoding import inputs
from besovnet.engines.interrupts import guarding
from besovnet.errors import BesovWarning, InputError, argument, marked, warn
from besovnet.estimator import fitting, settings
from besovnet.estimator.analysis import AnalysisMixin
from besovnet.estimator.arguments import Arguments, refuse_unused
from besovnet.estimator.effects import EffectsMixin
from besovnet.estimator.holds_fit import AT_SIZE_ONE
from besovnet.model.priors import Prior
from besovnet.model.specification import Architecture, LayerPrior
from besovnet.posterior.typical import Typical
from besovnet.storage import model_file
from besovnet.storage.archive import PathLike
from besovnet.storage.checkpoint import Checkpoint
from besovnet.tables.wording import quote

USUAL_LEVEL = 0.95


@dataclass(kw_only=True, eq=False, repr=False)
class Estimator(AnalysisMixin, EffectsMixin):
    """The fields are the settings that all estimators have. `BesovRegressor` describes them."""

    engine: str = "sparse"
    prior: str | Prior | Sequence[LayerPrior] | None = None
    architecture: Architecture | tuple[int, int] | str | None = None
    treatment: str | int | None = None
    control: str | float | None = None
    weight_type: str = "auto"
    keep_outliers: bool | None = None
    chains: int | None = None
    draws: int | None = None
    n_jobs: int | None = -1
    random_state: int | np.random.RandomState | np.random.Generator | None = None
    verbose: bool | None = None

    _family: ClassVar[str] = ""  # for an estimator that has no setting `family`
    _table_columns: ClassVar[Callable[..., dict]]  # the estimator's own part of `predict_table`

    # scikit-learn routes groups to the splitter alone, unless the user asks for them in `fit` too.
    __metadata_request__fit: ClassVar = {"groups": False}

    def check_settings(self) -> Self:
        """Raise now the error that `fit` would for a mistaken setting, before any data are read.

        A prior, a sampler or an architecture that the engine cannot use is found only by `fit`.
        """
        self._checked()
        return self

    def predict_table(
        self,
        X: Any,
        *,
        level: float = USUAL_LEVEL,
        quantiles: Sequence[float] | np.ndarray | None = None,
        credible: bool = False,
        times: Any = None,
        exposure: Any = None,
        trials: Any = None,
        sample_weight: Any = None,
    ) -> pd.DataFrame:
        """The columns that `besovnet predict` adds to a table, with the index of a pandas X.

        A regressor gives mean, sd, lower and upper, and a hurdle gives chance_positive and
        mean_if_positive too. A classifier gives class, and probability_<label> for each class. A
        survival model gives risk, mean_to_<horizon>, median, and for each time survival_<time>,
        lower_<time> and upper_<time>. The column flags appears if any row has an unseen category,
        a value outside the training range, or a gap where training had none.

        Parameters
        ----------
        X : array or frame of shape (rows, columns)
        level : float
            The probability of the intervals. For classes, any but the default implies `credible`.
        quantiles : sequence of float, optional
            Add these quantiles of y, in columns such as q0.9. Classes have none.
        credible : bool
            Give the interval and the quantiles of the mean, and not of a new y. For classes, add
            the probabilities' intervals, as lower_<label> and upper_<label>.
        times : sequence of float, optional
            For a survival model, the times of the survival. By default its horizon.
        exposure, trials, sample_weight : number or array of shape (rows,), optional
            As in `BesovRegressor.predict`, except that a model which was fitted with an exposure
            or with trials needs them here, and that they may be 0.
        """
        level = validation.probability("level", level)
        levels = [] if quantiles is None else validation.probabilities("quantiles", quantiles)
        known = {"exposure": exposure, "trials": trials, "sample_weight": sample_weight}
        self._check_table_arguments(levels, times, known)
        X, named = inputs.checked_table(X, least_rows=0), {f"q{each}": each for each in levels}
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", BesovWarning)
            columns = self._table_columns(
                X, level, quantiles=named, credible=credible, times=times, **known
            )
        # Each column's prediction repeats the same warnings. Those on doubtful inputs give way to
        # the table's own flags, which allow no margin around the training range.
        replaced = self.encoder_.flags(X, inputs.MARGIN).sentences()
        for text, warning in {str(each.message): each.message for each in caught}.items():
            if text not in replaced:
                warn(warning)
        flags = self.encoder_.flags(X)
        for sentence in flags.sentences():
            warn(f"{sentence} See the added column of flags.")
        if flags.masks:
            columns["flags"] = flags.by_row()
        return pd.DataFrame(columns, X.index if isinstance(X, pd.DataFrame) else None)

    def extend(self, draws: int, checkpoint: PathLike | None = None) -> Self:
        """Add `draws` draws to each chain, even after loading. `checkpoint` is as in `fit`."""
        fit, draws = self._fitted, validation.whole_number("draws", draws, most=settings.MOST_DRAWS)
        saved = None if checkpoint is None else Checkpoint(checkpoint)
        with guarding():
            return self._adopt(fitting.extend(fit, draws, self._checked(), saved))

    def typical(self, column: str | int, effect: str = "zero") -> Self:
        """A view of this model in which a category's level does not matter.

        Its predictions and answers ignore the level in each row. It cannot explain, or be saved.
        It uses at most 48 of the levels, and costs that many times as much as the model.

        `column` is a category with three or more levels, such as the subject or the site. With
        `effect="zero"` the level's effect is set to zero, for a typical group. "average" averages
        over the levels, for a new group of which nothing is known.
        """
        fit = self._fitted
        validation.one_of("effect", effect, ("zero", "average"))
        group = tuple(fit.encoder.groups[name := fit.encoder.name_of(column)])
        if isinstance(self.posterior_, Typical) or group not in fit.posterior.levels:
            raise InputError(
                f"Column {quote(name)} cannot be made typical. That is for one unordered category "
                "of three or more levels, in a model that was fitted by release 0.3 or later."
            )
        view, category = copy(self), fit.posterior.levels.index(group)
        averages = effect == "average"
        view.posterior_ = Typical.copy_of(self.posterior_, category=category, averages=averages)
        return view

    def save(self, path: PathLike) -> None:
        """Write the model, with its training data, to a file that `besovnet.load` reads."""
        fit = self._fitted
        if isinstance(self.posterior_, Typical):
            raise InputError("Save the model itself, and call typical() again after loading it.")
        model_file.save(fit, validation.file_path("path", path))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.sparse = True
        tags.target_tags.required = True
        return tags

    def _checked(self) -> dict[str, Any]:
        return settings.checked(self.get_params(deep=False), self._family)

    def _arguments(self, X: Any, y: Any, **known: Any) -> Arguments:
        return Arguments.read(self._checked(), X, y, **known)

    def _fit_to(self, given: Arguments, groups: Any, checkpoint: PathLike | None) -> Self:
        saved = None if checkpoint is None else Checkpoint(checkpoint)
        with guarding():
            return self._adopt(fitting.fit(given, groups, saved))

    def _check_table_arguments(self, quantiles: list[float], times: Any, known: dict) -> None:
        """Refuse an argument that would be ignored, and object to a missing one that matters."""
        outcome, data = self._fitted.outcome, self._fit.observations
        size, unused = outcome.reader.size, outcome.reader.unused
        if known[size] is None and data.has_sizes:
            remedy = "Give each row's own, or " + argument(size, 1) + f" for {AT_SIZE_ONE[size]}."
            raise InputError("The model was fitted with " + argument(size) + ". " + remedy)
        refuse_unused(outcome, [name for name in AT_SIZE_ONE if known[name] is not None])
        if times is not None and data.event is None:
            raise InputError(marked("{times=} is for a survival model. Leave it out."))
        if quantiles and "quantiles" in unused:
            raise InputError(unused["quantiles"])
        if known["sample_weight"] is not None and "weights" in unused:
            raise InputError(unused["weights"])
        if known["sample_weight"] is None and "weights" not in unused and data.weight is not None:
            fact = "The model was fitted with weights, so sd and the interval are for a row of "
            warn(fact + marked("average weight. For each row's own, give {sample_weight=}."))


def load(
    path: PathLike,
) -> "besovnet.BesovRegressor | besovnet.BesovClassifier | besovnet.BesovSurvival":
    """Read a model that `save` or `besovnet fit` wrote. No code in it is run."""
    fit = model_file.load(validation.file_path("path", path))
    model = settings.estimator_for(fit.outcome)
    for name in fit.settings.keys() & model.get_params().keys():
        setattr(model, name, settings.as_given(fit.settings[name], fit.outcome))
    return model._adopt(fit)
