"""Draws as ArviZ holds them."""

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
    rows = np.flatnonzero(~fit.set_aside)
    rows = rows[some_rows(len(rows), rows_to_check(len(draws), likelihood.outputs))]
    data, rng = fit.observations[rows], np.random.default_rng(0)
    coords: dict[str, Any] = {"row": rows}
    given = {
        name: values
        for name, values in data.arrays().items()
        if name not in ("inputs", "y", "cluster")
    }
    dims = {name: ["row"] for name in ("y", *given)}
    variables = {name: draws.parameters[name] for name in likelihood.exported}
    variables |= {} if draws.sizes is None else {"N": draws.sizes}
    means = posterior.center + posterior.scale * posterior.expectations(
        posterior.standard(data).unobserved()
    )
    if len(labels := fit.outcome.labels):
        variables["f"], dims["f"], coords["class"] = means.swapaxes(1, 2), ["row", "class"], labels
    else:
        variables["f"], dims["f"] = means[:, 0], ["row"]
        variables["noise_sd"] = sd = posterior.noise_sd(data)
        if sd.shape[1] > 1:
            dims["noise_sd"] = ["row"]
        else:
            variables["noise_sd"] = sd[:, 0]

    simulated = posterior.distribution(posterior.standard(data)).simulate(rng)
    cases = fit.outcome.weights.cases(data)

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
