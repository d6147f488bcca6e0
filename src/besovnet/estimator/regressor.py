"""BesovRegressor, and loading one from its file."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Literal, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from besovnet.encoding import inputs
from besovnet.errors import InputError
from besovnet.estimator import fitting, settings
from besovnet.estimator.analysis import AnalysisMixin
from besovnet.estimator.target import checked_target
from besovnet.model.priors import Prior
from besovnet.model.specification import Architecture, LayerPrior
from besovnet.posterior.predictive import Posterior
from besovnet.storage import model_file
from besovnet.storage.archive import PathLike

Kind = Literal["predictive", "credible"]


class BesovRegressor(AnalysisMixin, RegressorMixin, BaseEstimator):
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
        By default it follows from the data's shape. "theorem" needs `s`.
    noise : "constant", "varying", "student" or float
        Normal noise with one learned sd, normal noise whose sd depends on x, Student-t noise for
        outliers, or the known sd in y's units.
    chains, draws : int, optional
        The number of chains, and of draws kept from each. By default the engine chooses.
    sampler : str, optional
        The dense engine's sampler: "nuts" (exact) or "mclmc" (approximate).
    s, p : float
        The smoothness and integrability of the Besov space that the theorem's design is for.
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
        The architecture, priors and noise model, with every default filled in.
    encoder_ : Encoder
        Turns the columns into the network's inputs.
    posterior_ : Posterior
        The draws with y's `center` and `scale`: predictions at encoded inputs.
    clip_ : float
        F, in standard deviations of y. Every draw of f stays this close to y's mean.
    X_train_, inputs_, y_train_, target_name_
        The training columns in use, the same encoded, the target, and its name if it had one.
    seed_ : int
        As `random_state`, it repeats the fit.
    interrupted_ : bool
        Whether Ctrl-C cut the sampling short.
    """

    def __init__(
        self,
        *,
        engine: str = "sparse",
        prior: str | Prior | Sequence[LayerPrior] | None = None,
        architecture: Architecture | tuple[int, int] | str | None = None,
        noise: str | float = "constant",
        chains: int | None = None,
        draws: int | None = None,
        sampler: str | None = None,
        s: float | None = None,
        p: float = math.inf,
        bound_constant: float | None = None,
        n_jobs: int | None = -1,
        random_state: int | np.random.RandomState | np.random.Generator | None = None,
        verbose: bool | None = None,
    ) -> None:
        self.engine = engine
        self.prior = prior
        self.architecture = architecture
        self.noise = noise
        self.chains = chains
        self.draws = draws
        self.sampler = sampler
        self.s = s
        self.p = p
        self.bound_constant = bound_constant
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any, checkpoint: PathLike | None = None) -> Self:
        """Sample the posterior. Ctrl-C stops it, and keeps the draws so far.

        With `checkpoint`, a path, the run is saved every few seconds. The same call then resumes
        a run that was killed, and gives the same result as one that was not.
        """
        return self._adopt(fitting.fit(self.get_params(deep=False), X, y, checkpoint))

    def extend(self, draws: int, checkpoint: PathLike | None = None) -> Self:
        """Continue the chains for `draws` more draws each. A loaded model can be extended too."""
        check_is_fitted(self)
        return self._adopt(fitting.extend(self._fit, draws, self.n_jobs, self.verbose, checkpoint))

    def predict(self, X: Any, return_std: bool = False) -> Any:
        """The posterior mean, (rows,). With `return_std`, a pair: that, and the sd of a new y."""
        if not return_std:
            return self._over_rows(X, Posterior.mean)
        mean, sd = self._over_rows(X, lambda posterior, Z: np.array(posterior.mean_and_sd(Z)))
        return mean, sd

    def predict_interval(
        self, X: Any, level: float = 0.95, kind: Kind = "predictive"
    ) -> np.ndarray:
        """Central intervals, (rows, 2), for a new y ("predictive") or for f ("credible")."""
        tail = max((1 - settings.probability("level", level)) / 2, np.finfo(float).epsneg)
        return self._over_rows(X, _quantiles([tail, 1 - tail], kind)).T.copy()

    def predict_quantiles(
        self, X: Any, quantiles: Sequence[float] | np.ndarray, kind: Kind = "predictive"
    ) -> np.ndarray:
        """Quantiles, (rows, quantiles), of a new y ("predictive") or of f ("credible").

        Predictive quantiles are those of the mixture over all draws, with no simulation.
        """
        probabilities = settings.probabilities("quantiles", quantiles)
        return self._over_rows(X, _quantiles(probabilities, kind)).T.copy()

    def sample_function(self, X: Any) -> np.ndarray:
        """The draws of f, (draws, rows), chain after chain."""
        return self._over_rows(X, Posterior.function)

    def sample_noise_sd(self, X: Any) -> np.ndarray:
        """The draws of the noise's sd: (draws, rows) for varying noise, and otherwise (draws, 1).

        For Student noise this is the standard deviation, and not the scale.
        """
        check_is_fitted(self)
        if self.draws_.noise_networks is not None:
            return self._over_rows(X, Posterior.noise_sd)
        self._over_rows(X, lambda _, Z: np.empty((0, len(Z))))  # unused, but checked all the same
        return self.posterior_.noise_sd(self.inputs_)

    def log_predictive_density(self, X: Any, y: Any) -> np.ndarray:
        """The log density of each y under the posterior predictive law at its row, (rows,)."""
        return self._over_rows(X, Posterior.log_density, y)

    def save(self, path: PathLike) -> None:
        """Write the model, with its training data, to a file that `besovnet.load` reads."""
        check_is_fitted(self)
        model_file.save(self._fit, settings.file_path("path", path))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_fit")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.string = True
        return tags

    def _adopt(self, fit: model_file.Fit) -> Self:
        """Become this fit, all at once: a fit that fails leaves the earlier one whole."""
        self._fit = fit
        self.posterior_ = replace(fit.posterior, n_jobs=fit.settings["n_jobs"])
        self.draws_ = fit.posterior.draws
        self.clip_ = fit.posterior.clip
        self.specification_ = fit.specification
        self.encoder_ = fit.encoder
        self.X_train_ = fit.table
        self.inputs_ = fit.inputs
        self.y_train_ = fit.target
        self.target_name_ = fit.target_name
        self.seed_ = fit.seed
        self.interrupted_ = fit.interrupted
        self.n_features_in_ = len(fit.encoder.names)
        if fit.encoder.named:
            self.feature_names_in_ = np.array(fit.encoder.names, dtype=object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_
        return self

    def _over_rows(self, X: Any, work: Callable[..., np.ndarray], *targets: Any) -> np.ndarray:
        """Gather `work(posterior, encoded rows, *their targets)`, of shape (..., rows), over X."""
        check_is_fitted(self)
        if (n_jobs := settings.jobs(self.n_jobs)) == self.posterior_.n_jobs:
            posterior = self.posterior_
        else:
            posterior = replace(self.posterior_, n_jobs=n_jobs)
        X = inputs.checked_table(X, least_rows=0)
        values = [checked_target(y, X) for y in targets]
        out = np.empty(0)
        for rows, Z in inputs.encoded_blocks(self.encoder_, X, stacklevel=3):
            part = work(posterior, Z, *(y[rows] for y in values))
            if len(Z) == len(X):
                out = part
                continue
            if not rows.start:
                out = np.empty((*part.shape[:-1], len(X)))
            out[..., rows] = part
        return out

    def _encode(self, X: Any) -> np.ndarray:
        return self._over_rows(X, lambda _, Z: Z.T).T


def _quantiles(probabilities: list[float], kind: Kind) -> Callable[..., np.ndarray]:
    if not settings.is_one_of(kind, ("predictive", "credible")):
        raise settings.refusal("kind", "'predictive' (for y) or 'credible' (for f)", kind)
    return lambda posterior, Z: posterior.quantiles(Z, probabilities, kind).T


def load(path: PathLike) -> BesovRegressor:
    """Read a model that `BesovRegressor.save` or `besovnet fit` wrote. No code in it is run."""
    fit = model_file.load(settings.file_path("path", path))
    if fit.settings.keys() - BesovRegressor().get_params().keys():
        raise InputError(f"{path} has settings that this release lacks. Upgrade besovnet.")
    return BesovRegressor(**fit.settings)._adopt(fit)
