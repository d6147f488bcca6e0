"""Draws as ArviZ holds them."""

from __future__ import annotations

from typing import Any

import numpy as np

from besovnet.fit import Fit
from besovnet.posterior.subsets import rows_to_check, some_rows


def to_arviz(fit: Fit) -> Any:
    """The groups posterior, posterior_predictive, log_likelihood and observed_data.

    Weights and exposures, if there are any, are in constant_data.
    """
    try:
        import arviz
    except ImportError as error:
        raise ImportError("to_arviz() needs ArviZ. Install it with: pip install arviz") from error

    posterior, draws, likelihood = fit.posterior, fit.draws, fit.likelihood
    rows = some_rows(len(fit.data), rows_to_check(len(draws), likelihood.outputs))
    data, rng = fit.data[rows], np.random.default_rng(0)
    coords: dict[str, Any] = {"row": np.flatnonzero(~fit.set_aside)[rows]}
    given = {name: values for name, values in data.arrays().items() if name not in ("inputs", "y")}
    dims = {name: ["row"] for name in ("f", "y", *given)}
    variables = {name: draws.parameters[name] for name in likelihood.exported}
    if fit.classes is None:
        variables["f"] = posterior.function(data)
        variables["noise_sd"] = posterior.noise_sd(data)
        if posterior.has_one_sd and data.weight is None:
            variables["noise_sd"] = variables["noise_sd"][:, 0]
        else:
            dims["noise_sd"] = ["row"]
    else:
        variables["f"] = posterior.over(data, lambda law, _: law.expectations).transpose(0, 2, 1)
        dims["f"], coords["class"] = ["row", "class"], fit.classes

    simulated = posterior.law(posterior.standard(data)).simulate(rng)
    cases = data.weights if likelihood.weight_counts_rows else 1.0

    def by_chain(named: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        return {k: v.reshape(draws.chains, -1, *v.shape[1:]).copy() for k, v in named.items()}

    groups = {
        "posterior": by_chain(variables),
        "posterior_predictive": by_chain({"y": posterior.center + posterior.scale * simulated}),
        "log_likelihood": by_chain({"y": cases * posterior.log_likelihood(data, data.y)}),
        "observed_data": {"y": data.y},
    } | ({"constant_data": given} if given else {})
    from_dict: Any = arviz.from_dict
    if arviz.__version__.startswith("0."):
        return from_dict(**groups, coords=coords, dims=dims)
    return from_dict(groups, coords=coords, dims=dims)
