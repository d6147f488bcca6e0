"""Fitting a known function over a range of n, to measure how fast the posterior contracts."""

from __future__ import annotations

import hashlib
import math
import time
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from sklearn.base import clone

import besovnet
from besovnet import cluster, validation
from besovnet.errors import InputError, argument
from besovnet.estimator import settings
from besovnet.estimator.regressor import BesovRegressor
from besovnet.posterior.mixing import rhat
from besovnet.storage.records import settings_record
from besovnet.studies.functions import KnownFunction, as_known, count_inputs, noise_level, simulate
from besovnet.studies.ledger import Ledger
from besovnet.studies.outcome import Fit, Study
from besovnet.tables.files import PathLike
from besovnet.theory._calling import Function
from besovnet.validation import positive, whole_number

_ROWS_AT_ONCE = 2048
_RHAT_POINTS = 256
_MOST_FITS = 100_000
_OWN_SETTINGS = {"n_jobs": 1, "verbose": False, "random_state": None}


def study(
    function: KnownFunction | str | Function,
    sizes: Iterable[int] = (256, 512, 1024, 2048, 4096),
    *,
    replicates: int = 5,
    model: BesovRegressor | None = None,
    noise_sd: float | None = None,
    known_noise: bool = False,
    M: float = 1.0,
    results: PathLike | None = None,
    n_jobs: int = -1,
    scheduler: str | None = None,
    random_state: int = 0,
    progress: Callable[[int, int], None] | None = None,
    irrelevant: int = 0,
    rotate: bool = False,
) -> Study:
    """Fit `replicates` fresh data sets at each n in `sizes`, and measure each posterior.

    The data are those of `simulate`, with its `noise_sd`, `irrelevant` and `rotate`. `model` gives
    the fit's settings, apart from its seed and cores; it is not told the function's s, nor σ unless
    `known_noise`. So `BesovRegressor(architecture="theorem")` learns its size N, which the result
    reports, unless it has an `s` of its own. `M` sets the radius M·ε_n outside which the
    posterior's mass is reported. The fits run on `n_jobs` cores, or on the Dask cluster at
    `scheduler`, and the outcome depends on `random_state` but not on where they run.

    Each finished fit is added to the file `results`. The same call then resumes an interrupted
    study, and one with more sizes or replicates extends it. `progress(done, total)` is called at
    the start and after each fit.

    >>> found = study("cusp", [256, 1024], replicates=2, irrelevant=9)  # doctest: +SKIP
    >>> found.slope.estimate, found.rate, found.anisotropic_rate  # doctest: +SKIP
    """
    function = as_known(function)
    count_inputs(function, irrelevant, rotate)
    setting: dict[str, Any] = {"irrelevant": int(irrelevant), "rotate": bool(rotate)}
    wanted = _wanted(sizes, replicates)
    M, seed = positive("M", M), whole_number("random_state", random_state, least=0)
    noise_sd = noise_level(function, noise_sd)
    if noise_sd == 0:
        raise InputError("A study needs noise. Give a positive noise sd.")
    template = _template(model, noise_sd if known_noise else None)
    cores = validation.cores("n_jobs", n_jobs)
    ledger = Ledger(results, _identity(function, noise_sd, seed, template) | setting)

    def job(n: int, replicate: int) -> Any:
        # The data are made here, so that a worker never needs the user's function.
        data_seed, fit_seed = np.random.SeedSequence([seed, n, replicate]).spawn(2)
        table = simulate(function, n, noise_sd=noise_sd, random_state=data_seed, **setting)
        data = table.to_numpy()
        seeded = clone(template).set_params(random_state=int(fit_seed.generate_state(1)[0]))
        return delayed(_measure)(seeded, data[:, :-2], data[:, -2], data[:, -1], replicate)

    # The longest fits go first, so that no core is left alone with one at the end.
    missing = [key for key in reversed(wanted) if key not in ledger.fits]
    tell = progress or (lambda done, total: None)
    tell(len(wanted) - len(missing), len(wanted))
    if missing:
        with cluster.scheduler(scheduler):
            run = Parallel(cores, batch_size=1, max_nbytes=None, return_as="generator_unordered")
            for count, fit in enumerate(run(job(*key) for key in missing), start=1):
                ledger.add(fit)
                tell(len(wanted) - len(missing) + count, len(wanted))
    return Study(function, noise_sd, M, tuple(ledger.fits[key] for key in wanted), **setting)


def _wanted(sizes: Iterable[int], replicates: int) -> list[tuple[int, int]]:
    if not isinstance(sizes, Iterable):
        raise InputError(f"sizes must be a sequence of values of n, not {sizes!r}.")
    distinct = sorted({whole_number("n", n, least=2) for n in sizes})
    fits = len(distinct) * whole_number("replicates", replicates)
    if not 1 <= fits <= _MOST_FITS:
        raise InputError(f"A study can have 1 to {_MOST_FITS:,} fits, not {fits:,}.")
    return [(n, replicate) for n in distinct for replicate in range(replicates)]


def _template(model: BesovRegressor | None, known_sd: float | None) -> BesovRegressor:
    if not isinstance(model, BesovRegressor | None):
        raise InputError(f"model must be a BesovRegressor, not {model!r}.")
    template = BesovRegressor() if model is None else clone(model)
    if known_sd is not None:
        if template.noise not in ("auto", "constant", known_sd):
            raise InputError(
                "A known σ cannot be combined with " + argument("noise", template.noise) + "."
            )
        template.set_params(noise=known_sd)
    return template.set_params(**_OWN_SETTINGS)


def _identity(
    function: KnownFunction, noise_sd: float, seed: int, template: BesovRegressor
) -> dict[str, Any]:
    """All that a fit's result depends on, apart from its n and replicate."""
    values = function.probe()
    rounded = np.concatenate([values - values.mean(), [values.mean()]]).astype(np.float32)
    chosen = settings_record(settings.checked(template.get_params(deep=False)))
    return {
        "besovnet": besovnet.__version__,
        "function_digest": hashlib.sha256(rounded.tobytes()).hexdigest()[:16],
        "d": int(function.d),
        "noise_sd": noise_sd,
        "seed": seed,
        **{name: value for name, value in chosen.items() if name not in _OWN_SETTINGS},
    }


def _measure(
    model: BesovRegressor, X: np.ndarray, y: np.ndarray, truth: np.ndarray, replicate: int
) -> Fit:
    began = time.perf_counter()
    model.fit(X, y)
    if model.interrupted_:  # a shortened chain must not pass for a finished one
        raise KeyboardInterrupt
    seconds = time.perf_counter() - began

    n, draws = len(y), model.draws_
    squares, square_of_mean, covered = np.zeros(len(draws)), 0.0, 0
    for start in range(0, n, _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        errors = model.sample_function(X[rows]) - truth[rows]
        low, high = np.quantile(errors, [0.025, 0.975], axis=0)
        squares += np.square(errors).sum(axis=1)
        square_of_mean += np.square(errors.mean(axis=0)).sum()
        covered += int(np.count_nonzero((low <= 0) & (high >= 0)))
    some = model.sample_function(X[:_RHAT_POINTS])
    mixing = float(np.median(rhat(some.reshape(draws.chains, -1, some.shape[1]))))
    return Fit(
        n=n,
        replicate=replicate,
        distances=tuple(np.sqrt(squares / n).tolist()),
        distance_of_mean=math.sqrt(square_of_mean / n),
        coverage=covered / n,
        rhat=mixing if math.isfinite(mixing) else None,
        exact=bool(draws.exact),
        seconds=seconds,
        sizes=() if draws.sizes is None else tuple(draws.sizes.tolist()),
    )
