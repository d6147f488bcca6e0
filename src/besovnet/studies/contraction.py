"""Fits a known function over a range of n, to measure how fast the posterior contracts.

The file from which a study resumes is in JSON lines: the settings, and then each finished fit.
"""

import hashlib
import json
import math
import os
import time
from collections.abc import Callable, Iterable
from dataclasses import asdict
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from sklearn.base import clone

import besovnet
from besovnet import cluster
from besovnet.errors import InputError, argument
from besovnet.estimator import settings
from besovnet.estimator.regressor import BesovRegressor
from besovnet.model.quantiles import draw_quantiles
from besovnet.posterior.mixing import rhat
from besovnet.posterior.subsets import blocks
from besovnet.storage.records import settings_record
from besovnet.studies.functions import KnownFunction, as_known, count_inputs, noise_level, simulate
from besovnet.studies.results import FitResult, Study
from besovnet.tables.files import PathLike, check_writable, write_text
from besovnet.theory.user_functions import Function
from besovnet.validation import cores, positive, whole_number

_RHAT_POINTS = 256
_MAX_FITS = 100_000
_FIXED_SETTINGS = {"n_jobs": 1, "verbose": False, "random_state": None}
_KIND = "besovnet study"
_LONGEST_HEADING = 1 << 24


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
    the settings of every fit, apart from the seed and the cores. The fits are not told the
    function's s, and are told σ only with `known_noise`. So
    `BesovRegressor(architecture="theorem")` learns its size N, which the result reports, unless it
    has an `s` of its own. `M` sets the radius M·ε_n outside which the posterior's mass is reported.
    The fits run on `n_jobs` cores, or on the Dask cluster at `scheduler`, and the results depend on
    `random_state` but not on where they run.

    Each finished fit is added to the file `results`. The same call then resumes an interrupted
    study, and one with more sizes or replicates extends it. `progress(done, total)` is called at
    the start and after each fit.

    >>> found = study("cusp", [256, 1024], replicates=2, irrelevant=9)  # doctest: +SKIP
    >>> found.slope.estimate, found.rate, found.anisotropic_rate  # doctest: +SKIP
    """
    function = as_known(function)
    count_inputs(function, irrelevant, rotate)
    simulation: dict[str, Any] = {"irrelevant": int(irrelevant), "rotate": bool(rotate)}
    wanted = _fits_to_run(sizes, replicates)
    M, seed = positive("M", M), whole_number("random_state", random_state, least=0)
    simulation["noise_sd"] = noise_sd = noise_level(function, noise_sd)
    if noise_sd == 0:
        raise InputError("A study needs noise. Give a positive noise sd.")
    template = _template(model, noise_sd if known_noise else None)
    workers = cores("n_jobs", n_jobs)
    chosen = _study_settings(function, seed, template) | simulation
    saved = [] if results is None else _read_fits(results, chosen)
    finished = {(fit.n, fit.replicate): fit for fit in saved}

    def job(n: int, replicate: int) -> Any:
        # The data are made here, so that a worker never needs the user's function.
        data_seed, fit_seed = np.random.SeedSequence([seed, n, replicate]).spawn(2)
        data = simulate(function, n, random_state=data_seed, **simulation).to_numpy()
        seeded = clone(template).set_params(random_state=int(fit_seed.generate_state(1)[0]))
        return delayed(_measure)(seeded, data[:, :-2], data[:, -2], data[:, -1], replicate)

    # Start the longest fits first, so that the cores finish at about the same time.
    missing = [key for key in reversed(wanted) if key not in finished]
    report = progress or (lambda done, total: None)
    report(len(wanted) - len(missing), len(wanted))
    if missing:
        with cluster.scheduler(scheduler):
            run = Parallel(workers, batch_size=1, max_nbytes=None, return_as="generator_unordered")
            for count, fit in enumerate(run(job(*key) for key in missing), start=1):
                if results is not None:
                    if not finished:  # Only now, so that invalid settings leave no file behind.
                        write_text(results, json.dumps(chosen) + "\n")
                    with open(results, "a", encoding="utf-8") as file:
                        file.write(json.dumps(asdict(fit), allow_nan=False) + "\n")
                finished[fit.n, fit.replicate] = fit
                report(len(wanted) - len(missing) + count, len(wanted))
    return Study(function, M=M, fits=tuple(finished[key] for key in wanted), **simulation)


def _fits_to_run(sizes: Iterable[int], replicates: int) -> list[tuple[int, int]]:
    if not isinstance(sizes, Iterable):
        raise InputError(f"sizes must be a sequence of values of n, not {sizes!r}.")
    distinct = sorted({whole_number("n", n, least=2) for n in sizes})
    fits = len(distinct) * whole_number("replicates", replicates)
    if not 1 <= fits <= _MAX_FITS:
        raise InputError(f"A study can have 1 to {_MAX_FITS:,} fits, not {fits:,}.")
    return [(n, replicate) for n in distinct for replicate in range(replicates)]


def _template(model: BesovRegressor | None, known_sd: float | None) -> BesovRegressor:
    if not isinstance(model, BesovRegressor | None):
        raise InputError(f"model must be a BesovRegressor, not {model!r}.")
    template = BesovRegressor() if model is None else clone(model)
    if known_sd is not None:
        if template.noise not in ("auto", "constant", known_sd):
            noise = argument("noise", template.noise)
            raise InputError("A known σ cannot be combined with " + noise + ".")
        template.set_params(noise=known_sd)
    return template.set_params(**_FIXED_SETTINGS)


def _study_settings(function: KnownFunction, seed: int, template: BesovRegressor) -> dict[str, Any]:
    """What a resumed study must share with the saved one, besides the simulation's settings."""
    values = function.probe()
    rounded = np.append(values - values.mean(), values.mean()).astype(np.float32)
    chosen = settings_record(settings.checked(template.get_params(deep=False)))
    return {
        "kind": _KIND,
        "format": 1,
        "besovnet": besovnet.__version__,
        "function_digest": hashlib.sha256(rounded.tobytes()).hexdigest()[:16],
        "d": int(function.d),
        "seed": seed,
        **{name: value for name, value in chosen.items() if name not in _FIXED_SETTINGS},
    }


def _measure(
    model: BesovRegressor, X: np.ndarray, y: np.ndarray, truth: np.ndarray, replicate: int
) -> FitResult:
    began = time.perf_counter()
    model.fit(X, y)
    if model.interrupted_:  # An interrupted fit must not be recorded as finished.
        raise KeyboardInterrupt
    seconds = time.perf_counter() - began

    n, draws = len(y), model.draws_
    squares, square_of_mean, covered = np.zeros(len(draws)), 0.0, 0
    for rows in blocks(n, len(draws)):
        errors = model.sample_function(X[rows]) - truth[rows]
        low, high = draw_quantiles(errors, [0.025, 0.975])
        squares += np.square(errors).sum(axis=1)
        square_of_mean += np.square(errors.mean(axis=0)).sum()
        covered += int(np.count_nonzero((low <= 0) & (high >= 0)))
    values = model.sample_function(X[:_RHAT_POINTS])
    median_rhat = float(np.median(rhat(values.reshape(draws.chains, -1, values.shape[1]))))
    return FitResult(
        n=n,
        replicate=replicate,
        distances=tuple(np.sqrt(squares / n).tolist()),
        distance_of_mean=math.sqrt(square_of_mean / n),
        coverage=covered / n,
        rhat=median_rhat if math.isfinite(median_rhat) else None,
        exact=bool(draws.exact),
        seconds=seconds,
        sizes=() if draws.sizes is None else tuple(draws.sizes.tolist()),
    )


def _read_fits(path: PathLike, settings: dict[str, Any]) -> list[FitResult]:
    """The finished fits in the file, if there is one. It must hold a study with these settings."""
    check_writable(path)
    if not (os.path.isfile(path) and os.path.getsize(path)):
        return []
    with open(path, "rb") as file:
        _check_settings(path, file.readline(_LONGEST_HEADING), settings)
        *lines, unfinished = file.read().split(b"\n")
    fits = []
    for number, line in enumerate(lines, start=2):
        try:
            fits.append(_fit_from(json.loads(line)))
        except (ValueError, TypeError, KeyError):
            remedy = "Delete that line, and its fit runs again."
            raise InputError(f"Line {number} of {path} is damaged. {remedy}") from None
    if unfinished:  # The run was killed in the middle of a write.
        os.truncate(path, os.path.getsize(path) - len(unfinished))
    return fits


def _fit_from(record: dict[str, Any]) -> FitResult:
    record["distances"] = tuple(map(float, record["distances"]))
    record["sizes"] = tuple(map(int, record["sizes"]))
    fit = FitResult(**record)
    numbers = [*fit.distances, fit.distance_of_mean, fit.coverage, fit.seconds, fit.rhat or 1]
    if not fit.distances or not all(0 <= number < math.inf for number in numbers):
        raise ValueError("not the record of a fit")
    return fit


def _check_settings(path: PathLike, line: bytes, settings: dict[str, Any]) -> None:
    try:
        found, wanted = json.loads(line), json.loads(json.dumps(settings))
    except (ValueError, RecursionError):
        found = None
    if not isinstance(found, dict) or found.get("kind") != _KIND:
        raise InputError(f"{path} is not a study's results file. Choose another name.")
    changes = [
        f"{name} was {found.get(name)!r:.60} and is now {wanted.get(name)!r:.60}"
        for name in wanted | found
        if found.get(name) != wanted.get(name)
    ]
    if changes:
        raise InputError(
            f"{path} holds a study with other settings: {'; '.join(changes)}. "
            "Use the same settings to resume it, or name another results file."
        )
