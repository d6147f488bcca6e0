"""How each method is set up. compare.py runs this file once for every fit:

    python methods.py METHOD DATA.npz PREDICTION.npz SETTINGS

It needs only NumPy and the method's own package, so it runs in the peers' environment too. A
method returns `f`, draws at the test rows (draws, rows), and `sd`, the noise's sd, which broadcasts
against them. Where a new y is exactly normal, `total_sd` takes the place of `sd`. A point estimate
returns one draw and neither.
"""

from __future__ import annotations

import ast
import os
import resource
import sys
import time
from collections.abc import Callable
from functools import partial
from importlib import import_module
from importlib.metadata import version
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

Prediction = dict[str, Any]


def besovnet(X: np.ndarray, y: np.ndarray, X_test: np.ndarray, **settings: Any) -> Prediction:
    from besovnet import BesovRegressor

    model = BesovRegressor(**{"random_state": 0, "verbose": False} | settings).fit(X, y)
    if model.interrupted_:
        raise KeyboardInterrupt
    draws = model.draws_
    tails = {} if draws.noise_df is None else {"df": draws.noise_df[:, None]}
    f, sd = model.sample_function(X_test), model.sample_noise_sd(X_test)
    return {"f": f, "sd": sd, "chains": draws.chains} | tails


def stochtree(X: np.ndarray, y: np.ndarray, X_test: np.ndarray) -> Prediction:
    """BART, with the package's defaults."""
    from stochtree import BARTModel

    model = BARTModel()
    model.sample(X, y, X_test=X_test, general_params={"random_seed": 0})
    variances = model.extract_parameter("sigma2")
    return {"f": model.extract_parameter("y_hat_test").T, "sd": np.sqrt(variances)[:, None]}


def bartz(
    X: np.ndarray, y: np.ndarray, X_test: np.ndarray, bins: int = 0, sparse: bool = False
) -> Prediction:
    """BART, with the package's defaults. Of each chain's 1,000 draws every tenth is kept."""
    from bartz import Bart, SparseConfig
    from bartz.prepcovars import UniqueQuantileBinner

    options: dict[str, Any] = {"sparse": SparseConfig(enabled=sparse)}
    if bins:
        options["binner"] = partial(UniqueQuantileBinner, max_bins=bins)
    model = Bart(X.T, y.astype(np.float32), n_save=100, n_skip=10, printevery=None, **options)
    f = np.asarray(model.predict(X_test.T, kind="mean_samples"))
    return {"f": f, "sd": np.asarray(model.get_error_sdev())[:, None]}


def gaussian_process(X: np.ndarray, y: np.ndarray, X_test: np.ndarray) -> Prediction:
    """Matérn 3/2 for one input, else 5/2 with a length scale for each, plus white noise."""
    from sklearn.gaussian_process import GaussianProcessRegressor
    from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel

    d = X.shape[1]
    shape = Matern(0.3, nu=1.5) if d == 1 else Matern(np.full(d, np.sqrt(d)), nu=2.5)
    kernel = ConstantKernel() * shape + WhiteKernel(0.1, (1e-8, 10))
    X, X_test = _standardised(X, X_test)
    model = GaussianProcessRegressor(kernel, normalize_y=True).fit(X, y)
    mean, total_sd = model.predict(X_test, return_std=True)
    noise_variance = model.kernel_.k2.noise_level * y.var()
    # The band is pointwise, so evenly spaced normal quantiles at each row can stand for draws.
    scores = np.array([NormalDist().inv_cdf((i + 0.5) / 1000) for i in range(1000)])
    spread = np.sqrt(np.maximum(total_sd**2 - noise_variance, 0))
    return {"f": mean + scores[:, None] * spread, "total_sd": total_sd}


def wavelets(X: np.ndarray, y: np.ndarray, X_test: np.ndarray, wavelet: str) -> Prediction:
    """Translation-invariant hard thresholding of y in the order of x, mirrored at the ends."""
    import pywt

    order, n = np.argsort(X[:, 0]), len(y)
    size = 1 << (2 * n - 1).bit_length()
    before = (size - n) // 2
    mirrored = np.pad(y[order], (before, size - n - before), mode="symmetric")
    coarse, *details = pywt.swt(mirrored, wavelet, max(n.bit_length() - 5, 1), trim_approx=True)
    threshold = np.median(np.abs(details[-1])) / 0.6745 * np.sqrt(2 * np.log(n))
    kept = [pywt.threshold(level, threshold, "hard") for level in details]
    curve = pywt.iswt([coarse, *kept], wavelet)[before : before + n]
    return {"f": np.interp(X_test[:, 0], X[order, 0], curve)[None, :]}


def bde(
    X: np.ndarray, y: np.ndarray, X_test: np.ndarray, layers: int = 2, warm_up: int = 5000
) -> Prediction:
    """The regression example in bde's README. Its noise varies with x."""
    from bde import BdeRegressor

    X, X_test = _standardised(X, X_test)
    model = BdeRegressor(
        hidden_layers=[16] * layers,
        n_members=8,
        epochs=200,
        patience=10,
        weight_decay=1e-4,
        warmup_steps=warm_up,
        n_samples=2000,
    )
    model.fit(X, (y - y.mean()) / y.std())
    raw = np.asarray(model.predict(X_test, raw=True))[:, ::4].reshape(-1, len(X_test), 2)
    sd = np.logaddexp(0, raw[..., 1]) + 1e-6  # the softplus of its likelihood
    return {"f": y.mean() + y.std() * raw[..., 0], "sd": y.std() * sd}


def catboost(X: np.ndarray, y: np.ndarray, X_test: np.ndarray) -> Prediction:
    """With the package's defaults."""
    from catboost import CatBoostRegressor

    model = CatBoostRegressor(verbose=False, allow_writing_files=False)
    return {"f": model.fit(X, y).predict(X_test)[None, :]}


def forest(X: np.ndarray, y: np.ndarray, X_test: np.ndarray) -> Prediction:
    """Breiman's settings for regression: a third of the inputs at each split."""
    from sklearn.ensemble import RandomForestRegressor

    model = RandomForestRegressor(300, max_features=1 / 3, n_jobs=-1, random_state=0)
    return {"f": model.fit(X, y).predict(X_test)[None, :]}


def _standardised(X: np.ndarray, X_test: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    centre, spread = X.mean(axis=0), X.std(axis=0)
    spread[spread == 0] = 1
    return (X - centre) / spread, (X_test - centre) / spread


class Method(NamedTuple):
    predict: Callable[..., Prediction]
    package: str  # as pip knows it
    module: str  # imported before the clock starts
    suits: Callable[[int, int], bool] = lambda rows, inputs: True


def _one_input(rows: int, inputs: int) -> bool:
    return inputs == 1


METHODS = {
    "besovnet": Method(besovnet, "besovnet", "besovnet.estimator.regressor"),
    "stochtree": Method(stochtree, "stochtree", "stochtree"),
    "bartz": Method(bartz, "bartz", "bartz"),
    # Its 256 bins are too coarse for a rough curve, and its flat prior too weak for many inputs.
    "bartz-1024bins": Method(partial(bartz, bins=1024), "bartz", "bartz", _one_input),
    "bartz-sparse": Method(partial(bartz, sparse=True), "bartz", "bartz", lambda _, d: d >= 10),
    # The kernel's gradient holds rows² × inputs numbers. Past this, a fit takes many minutes.
    "gp": Method(
        gaussian_process, "scikit-learn", "sklearn.gaussian_process", lambda n, d: n * n * d < 2e7
    ),
    "wavelet-haar": Method(partial(wavelets, wavelet="haar"), "PyWavelets", "pywt", _one_input),
    "wavelet-sym8": Method(partial(wavelets, wavelet="sym8"), "PyWavelets", "pywt", _one_input),
    "catboost": Method(catboost, "catboost", "catboost"),
    "forest": Method(forest, "scikit-learn", "sklearn.ensemble"),
    "bde": Method(bde, "sklearn-contrib-bde", "bde"),
    "bde-long": Method(partial(bde, layers=4, warm_up=50_000), "sklearn-contrib-bde", "bde"),
}


def main(name: str, data_path: str, out_path: str, settings: str) -> None:
    """Time the fit and the prediction, with any compiling that they do, but not the imports."""
    method = METHODS[name]
    if method.module == "bde":  # one device for each member, as its README asks
        os.environ["XLA_FLAGS"] = "--xla_force_host_platform_device_count=8"
    import_module(method.module)
    data = dict(np.load(data_path))
    wall, cpu = time.perf_counter(), time.process_time()
    prediction = method.predict(**data, **ast.literal_eval(settings))
    seconds, cpu_seconds = time.perf_counter() - wall, time.process_time() - cpu
    np.savez(
        out_path,
        **prediction,
        seconds=seconds,
        cpu_seconds=cpu_seconds,
        peak_mb=_peak_megabytes(),
        version=version(method.package),
    )


def _peak_megabytes() -> float:
    if sys.platform == "darwin":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    # On Linux, ru_maxrss starts from the size of the parent process.
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) for line in status if "VmHWM" in line) * 1024 / 1e6


if __name__ == "__main__":
    main(*sys.argv[1:])
