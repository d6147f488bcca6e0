"""BesovRegressor, the estimator for numbers, counts, amounts and shares."""

import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score

from besovnet import validation
from besovnet.errors import InputError
from besovnet.estimator.base import Estimator
from besovnet.likelihoods.distribution import Distribution, average
from besovnet.likelihoods.hurdle import HurdleDistribution
from besovnet.likelihoods.rare import WithRareValues
from besovnet.model.observations import Observations
from besovnet.posterior.predictive import Posterior
from besovnet.storage.archive import PathLike

Kind = Literal["predictive", "credible"]


@dataclass(kw_only=True, eq=False, repr=False)
class BesovRegressor(RegressorMixin, Estimator):
    """Bayesian regression with a sparse deep ReLU network. The defaults need no tuning.

    X may be an array, or a pandas or Polars frame with text, category, Boolean and date columns
    and missing values. Results are in y's units.

    Parameters
    ----------
    engine : "sparse" or "dense"
        The sampler's family. "sparse" moves on the network's structure, and suits rough functions
        and few relevant inputs. "dense" follows gradients, takes any prior, and needs JAX.
    prior : str, Prior or sequence of LayerPrior, optional
        A name from `besovnet.theory.PRIOR_NAMES`, one density for every parameter, or the
        densities layer by layer.
    architecture : Architecture, (hidden_layers, width) or "theorem", optional
        By default it follows from the data's shape. "theorem" is the theorem's network and prior.
        Without `s` it takes one input, on the sparse engine, and learns its size N: see `summary`
        and `draws_.sizes`. `besovnet.theory.check_fit` says which hypotheses the fit meets.
    family : "gaussian", "poisson", "negbin", "lognormal", "hurdle", "binomial" or "beta"
        For a real number, a count, a count with more spread than Poisson's, a positive amount, an
        amount that may be 0, successes out of `trials`, or a share from 0 to 1.
    noise : "auto", "constant", "varying", "student" or float
        For the Gaussian family. "auto" copes with skew, heavy tails, changing spread and outliers,
        by a stack of models that held-out rows weigh. The others are normal noise with one learned
        sd, normal noise whose sd depends on x, and Student-t noise. A number is the known sd in
        y's units, and 0 says that y is a deterministic function of X.
    keep_outliers : bool, optional
        For the few values of y that are far out, and that the inputs cannot predict. By default a
        warning names them, a code for "missing" is left out, and the others count in the mean.
        False leaves them all out. True vouches for every value, so that nothing in y or in X is
        taken for a code.
    treatment : str or int, optional
        The column whose effect is the question: two arms, several, or a dose. The fit then reads a
        propensity index, does not shrink the main effect, and is cautious about its variation. The
        summary and the report lead with it.
    control : str or number, optional
        The treatment's value with which the others are compared. By default it is the first level
        that a categorical column declares, or the lowest number. Of text it is "control" or
        "placebo", or else the first by name. It changes no draw.
    weight_type : "auto", "frequency", "relative" or "precision"
        What `sample_weight` means. For "gaussian" and "lognormal" it is always a precision.
        Otherwise it is a number of identical rows, or a relative weight, as in a survey. "auto"
        takes weights as relative if they are not whole, or are large on rows that are all unlike.
    chains, draws : int, optional
        The number of chains, and of draws kept from each. By default the engine chooses.
    sampler : str, optional
        The dense engine's sampler: "nuts" (exact) or "mclmc" (approximate).
    s, p : float
        The smoothness and integrability of the Besov space that the theorem's design is for. They
        fix the network's size. `p` goes with `s` only.
    bound_constant : float, optional
        The constant in the theorem's bound B on the parameters.
    n_jobs : int
        Cores to use, -1 for all. It does not change the result.
    random_state : int, RandomState or Generator, optional
        An integer makes the fit repeatable. The seed in use is kept as `seed_`.
    verbose : bool, optional
        By default progress shows on a terminal only. True shows it anywhere, and False never.

    Attributes
    ----------
    draws_ : Draws
        The sampled networks and noise, from the encoded inputs to the standardised y.
    specification_ : Specification
        The architecture, priors and noise model, with every default filled in. Where it has
        `sizes`, the prior on N, its `architecture` and `layers` are only where the chains start.
    posterior_ : Posterior
        The draws with y's `center` and `scale`: predictions at encoded inputs.
    clip_ : float
        The clip F, in standard deviations of y. No draw of f goes further from y's mean, unless the
        bulk of them does. With a `prior` or an `architecture`, none ever does.
    X_train_, inputs_, y_train_, target_name_
        The training columns in use, the same encoded, the target, and its name if it had one.
    has_exposure_ : bool
        Whether the fit was given an exposure.
    seed_ : int
        As `random_state`, it repeats the fit.
    interrupted_ : bool
        Whether Ctrl-C cut the sampling short.

    Notes
    -----
    A frame's columns match by name at prediction, and an array's by position. Prediction warns of
    unseen categories, of gaps where training had none, and of values well outside the training
    range. A row's prediction does not depend on the other rows, to the last bit.

    y must be finite, and at most 10³⁰⁰ in size. It is standardised and rounded, as the inputs are,
    so with one seed, data in other units nearly always give the very same draws.

    Examples
    --------
    >>> model = BesovRegressor(random_state=0).fit(X, y)
    >>> print(model.summary())
    >>> lower, upper = model.predict_interval(X_new).T
    """

    # An exposure is part of what y means, so it is routed unless the user says otherwise.
    __metadata_request__fit: ClassVar = {"exposure": True, "trials": True, "groups": False}
    __metadata_request__score: ClassVar = {"exposure": True, "trials": True}
    __metadata_request__predict: ClassVar = {"exposure": True, "trials": True}

    family: str = "gaussian"
    noise: str | float = "auto"
    sampler: str | None = None
    s: float | None = None
    p: float = np.inf
    bound_constant: float | None = None

    def fit(
        self,
        X: Any,
        y: Any,
        checkpoint: PathLike | None = None,
        *,
        sample_weight: Any = None,
        exposure: Any = None,
        groups: Any = None,
        trials: Any = None,
    ) -> Self:
        """Sample the posterior. Ctrl-C stops it, and keeps the draws so far.

        Parameters
        ----------
        X : array or frame of shape (rows, columns)
        y : array or series of shape (rows,)
        checkpoint : path, optional
            The run is saved there every few seconds. The same call then resumes a run that was
            killed, and gives the same result as one that was not.
        sample_weight : array of shape (rows,), optional
            As in R's glm. For "gaussian" and "lognormal" the weight, in any units, divides the
            variance of the row's noise. Otherwise the row stands for that many, unless the weights
            are relative: see the setting `weight_type`. 0 leaves the row out.
        exposure : number or array of shape (rows,), optional
            For counts and "hurdle": it multiplies the mean, as years at risk do.
        groups : array of shape (rows,), optional
            Labels, such as a patient's number. Whole groups are then held out, so the stack and the
            summary's figures are for new groups.
        trials : number or array of shape (rows,)
            For "binomial", which needs it: how many each y is out of.
        """
        given = self._arguments(X, y, sample_weight=sample_weight, exposure=exposure, trials=trials)
        return self._fit_to(given, groups, checkpoint)

    def score(
        self, X: Any, y: Any, sample_weight: Any = None, *, exposure: Any = None, trials: Any = None
    ) -> float:
        """R² of the predictions of y. A model that was fitted with an exposure needs the rows' own.

        Examples
        --------
        >>> with sklearn.config_context(enable_metadata_routing=True):
        ...     cross_val_score(model, X, claims, params={"exposure": years})
        """
        self._require_sizes(exposure, trials)
        predictions = self.predict(X, exposure=exposure, trials=trials)
        return float(r2_score(y, predictions, sample_weight=sample_weight))

    def _require_sizes(self, exposure: Any, trials: Any) -> None:
        """Refuse to let rates or chances be compared with counts."""
        if exposure is None and trials is None and self._fitted.data.has_sizes:
            size = self._fit.outcome.reader.size
            raise InputError(
                f"The model was fitted with {size}=, and its score needs one for each row: pass "
                f"{size}=. scikit-learn's scoring= and cross_val_predict never pass it on. Use "
                "besovnet.evaluate, or call sklearn.set_config(enable_metadata_routing=True) and "
                "leave scoring= out, which gives R²."
            )

    def predict(
        self,
        X: Any,
        return_std: bool = False,
        *,
        exposure: Any = None,
        trials: Any = None,
        sample_weight: Any = None,
    ) -> Any:
        """The posterior mean of y, (rows,).

        Parameters
        ----------
        X : array or frame of shape (rows, columns)
        return_std : bool
            Return a pair: the mean, and the sd of a new y.
        exposure : number or array of shape (rows,), optional
            For counts and "hurdle". By default 1, which gives rates.
        trials : number or array of shape (rows,), optional
            For "binomial". By default 1, which gives probabilities.
        sample_weight : number or array of shape (rows,), optional
            Where weights divide the noise's variance. By default the training rows' mean weight.
        """
        if self._fitted.data.has_sizes and _is_scored_by_scikit_learn():
            self._require_sizes(exposure, trials)
        known = {"exposure": exposure, "trials": trials, "sample_weight": sample_weight}
        if not return_std:
            return self._predicted(X, Posterior.mean, **known)
        mean, sd = self._predicted(X, lambda each, rows: np.array(each.mean_and_sd(rows)), **known)
        return mean, sd

    def predict_interval(
        self,
        X: Any,
        level: float = 0.95,
        kind: Kind = "predictive",
        *,
        exposure: Any = None,
        trials: Any = None,
        sample_weight: Any = None,
    ) -> np.ndarray:
        """Central intervals of the probability `level`, (rows, 2).

        `kind` is "predictive" for a new y, or "credible" for its mean. The other arguments are as
        in `predict`.
        """
        known = {"exposure": exposure, "trials": trials, "sample_weight": sample_weight}
        return self.predict_quantiles(X, validation.interval_ends("level", level), kind, **known)

    def predict_quantiles(
        self,
        X: Any,
        quantiles: Sequence[float] | np.ndarray,
        kind: Kind = "predictive",
        *,
        exposure: Any = None,
        trials: Any = None,
        sample_weight: Any = None,
    ) -> np.ndarray:
        """Quantiles at these levels between 0 and 1, (rows, quantiles). See `predict_interval`.

        Those of a new y are the quantiles of the mixture over all draws.
        """
        levels = validation.probabilities("quantiles", quantiles)
        validation.one_of("kind", kind, ("predictive", "credible"))
        known = {"exposure": exposure, "trials": trials, "sample_weight": sample_weight}
        found = self._predicted(X, lambda each, rows: each.quantiles(rows, levels, kind).T, **known)
        is_whole = trials is not None and kind == "predictive"
        return (np.round(found) if is_whole else found).T.copy()

    def predict_chance_positive(self, X: Any, *, exposure: Any = None) -> np.ndarray:
        """For `family="hurdle"`: the probability that y is above 0, (rows,)."""
        return self._hurdle(X, exposure=exposure)[0]

    def predict_mean_if_positive(self, X: Any, *, exposure: Any = None) -> np.ndarray:
        """For `family="hurdle"`: the mean of y given that it is above 0, (rows,).

        Times `predict_chance_positive`, it is `predict`.
        """
        chance, mean = self._hurdle(X, exposure=exposure)
        return mean / chance

    def _hurdle(self, X: Any, **known: Any) -> np.ndarray:
        def parts(distribution: Distribution, _: np.ndarray) -> np.ndarray:
            usual, far = distribution, np.zeros(1)
            if isinstance(distribution, WithRareValues):
                usual, far = distribution.usual, distribution.chances
            if not isinstance(usual, HurdleDistribution):
                raise InputError('Only a fit with family="hurdle" has a part for positive amounts.')
            return np.array([average(far + (1 - far) * np.exp(usual.log_inner)), distribution.mean])

        return self._over_rows(X, lambda each, rows: each.over(each.standard(rows), parts), **known)

    def sample_function(self, X: Any, *, exposure: Any = None, trials: Any = None) -> np.ndarray:
        """The draws of the mean of y, (draws, rows), chain after chain. See `predict`.

        Examples
        --------
        >>> totals = model.sample_function(X_new).sum(axis=1)
        >>> np.quantile(totals, [0.025, 0.975], method="weibull")
        """
        return self._predicted(X, Posterior.function, exposure=exposure, trials=trials)

    def sample_noise_sd(
        self, X: Any, *, exposure: Any = None, trials: Any = None, sample_weight: Any = None
    ) -> np.ndarray:
        """The draws of y's sd about its mean. See `predict`.

        The shape is (draws, 1) where it is the same at all rows, and otherwise (draws, rows).
        """
        known = {"exposure": exposure, "trials": trials, "sample_weight": sample_weight}
        has_one_sd = self._fitted.likelihood.has_one_sd and not self.posterior_.rare
        if has_one_sd and sample_weight is None:  # X is then only checked.
            self._over_rows(X, lambda _, rows: np.empty((0, len(rows))), **known)
            return self.posterior_.noise_sd(self.inputs_)
        return self._predicted(X, Posterior.noise_sd, **known)

    def log_predictive_density(
        self, X: Any, y: Any, *, exposure: Any = None, trials: Any = None, sample_weight: Any = None
    ) -> np.ndarray:
        """The log predictive density of each y, or a count's log probability. See `predict`."""
        known = {"y": y, "exposure": exposure, "trials": trials, "sample_weight": sample_weight}
        return self._over_rows(X, lambda each, rows: each.log_density(rows, rows.y), **known)

    def _predicted(self, X: Any, work: Callable[..., np.ndarray], **known: Any) -> np.ndarray:
        """As `_over_rows`, with a binomial's shares multiplied by the trials."""

        def in_successes(posterior: Posterior, rows: Observations) -> np.ndarray:
            found = work(posterior, rows)
            return found if rows.trials is None else found * rows.trials

        return self._over_rows(X, in_successes, **known)

    def _table_columns(
        self, X: Any, level: float, quantiles: dict, credible: bool, times: None, **known: Any
    ) -> dict[str, np.ndarray]:
        # A row whose exposure or number of trials is 0 has y = 0, whatever its rate. It is
        # predicted at a size of 1, and its figures are then set to 0.
        size = self._fit.outcome.reader.size
        if (is_empty := np.isin(known[size], 0)).any():
            known[size] = np.add(known[size], is_empty)
        lower, upper = validation.interval_ends("level", level)
        levels = {"lower": lower, "upper": upper} | quantiles
        kind: Kind = "credible" if credible else "predictive"
        mean, sd = self.predict(X, return_std=True, **known)
        found = self.predict_quantiles(X, list(levels.values()), kind, **known)
        columns = {"mean": mean, "sd": sd} | dict(zip(levels, found.T, strict=True))
        for name in self._fit.outcome.predictions:
            columns[name] = getattr(self, f"predict_{name}")(X, exposure=known["exposure"])
        return {name: np.where(is_empty, 0.0, values) for name, values in columns.items()}


def _is_scored_by_scikit_learn() -> bool:
    """Whether a scorer or a cross-validation is asking, which will compare the answer with y.

    They call `predict(X)` just as a user who wants rates does, so only the callers tell the two
    apart. The `predict` of a finished search merely passes on the user's own call.
    """
    packages = ("sklearn.metrics", "sklearn.model_selection")
    callers = [
        frame.f_code.co_name
        for frame, _ in traceback.walk_stack(None)
        if frame.f_globals.get("__name__", "").startswith(packages)
    ]
    return bool(callers) and callers[-1] != "predict"
