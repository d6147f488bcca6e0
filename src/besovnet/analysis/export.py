"""Draws as ArviZ holds them."""

from __future__ import annotations

from typing import Any

import numpy as np

from besovnet.analysis.subsets import rows_to_check, some_rows
from besovnet.fit import Fit


def to_arviz(fit: Fit) -> Any:
    """The groups posterior, posterior_predictive, log_likelihood and observed_data."""
    try:
        import arviz
    except ImportError as error:
        raise ImportError("to_arviz() needs ArviZ. Install it with: pip install arviz") from error

    posterior, draws, inputs, y = fit.posterior, fit.draws, fit.data.inputs, fit.data.y
    rows = some_rows(len(y), rows_to_check(len(draws)))
    inputs, y = inputs[rows], y[rows]
    function, noise_sd = posterior.function(inputs), posterior.noise_sd(inputs)
    dims = {"f": ["row"], "y": ["row"]}
    variables = {"f": function, "noise_sd": noise_sd[:, 0]}
    if draws.noise_networks is not None:
        variables["noise_sd"], dims["noise_sd"] = noise_sd, ["row"]

    rng = np.random.default_rng(0)
    if draws.noise_df is None:
        noise = rng.standard_normal(function.shape)
    else:
        variables["noise_df"], df = draws.noise_df, draws.noise_df[:, None]
        noise = rng.standard_t(df, function.shape) * np.sqrt((df - 2) / df)

    def by_chain(named: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        return {k: v.reshape(draws.chains, -1, *v.shape[1:]).copy() for k, v in named.items()}

    groups = {
        "posterior": by_chain(variables),
        "posterior_predictive": by_chain({"y": function + noise_sd * noise}),
        "log_likelihood": by_chain({"y": posterior.log_likelihood(inputs, y)}),
        "observed_data": {"y": y},
    }
    from_dict: Any = arviz.from_dict
    if arviz.__version__.startswith("0."):
        return from_dict(**groups, coords={"row": rows}, dims=dims)
    return from_dict(groups, coords={"row": rows}, dims=dims)
