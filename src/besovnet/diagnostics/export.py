"""Draws as ArviZ holds them."""

from typing import Any

import numpy as np

from besovnet.diagnostics.chains import by_chain
from besovnet.fit import Fit
from besovnet.posterior.subsets import rows_to_check, some_rows


def to_arviz(fit: Fit) -> Any:
    """The estimators' method of this name documents the groups."""
    try:
        import arviz
    except ImportError as error:
        raise ImportError("to_arviz() needs ArviZ. Install it with: pip install arviz") from error

    posterior, draws, likelihood = fit.posterior, fit.draws, fit.likelihood
    rows = np.flatnonzero(~fit.set_aside)
    rows = rows[some_rows(len(rows), rows_to_check(len(draws), likelihood.outputs))]
    data, rng = fit.observations[rows], np.random.default_rng(0)
    coords: dict[str, Any] = {"row": rows}
    given = {k: v for k, v in data.arrays().items() if k not in ("inputs", "y", "cluster")}
    dims = {name: ["row"] for name in ("y", *given)}
    variables = {name: draws.parameters[name] for name in likelihood.exported}
    variables |= {} if draws.sizes is None else {"N": draws.sizes}
    standard, center, scale = posterior.standard(data), posterior.center, posterior.scale
    means = center + scale * posterior.expectations(standard.unobserved())
    if len(labels := fit.outcome.labels):
        variables["f"], dims["f"], coords["class"] = means.swapaxes(1, 2), ["row", "class"], labels
    else:
        variables["f"], dims["f"] = means[:, 0], ["row"]
        sd = posterior.noise_sd(data)
        variables["noise_sd"] = sd if sd.shape[1] > 1 else sd[:, 0]
        dims |= {"noise_sd": ["row"]} if sd.shape[1] > 1 else {}
    simulated = center + scale * posterior.distribution(standard).simulate(rng)
    log_likelihood = fit.outcome.weights.cases(data) * posterior.log_likelihood(data, data.y)
    groups = {
        "posterior": {name: by_chain(each, draws).copy() for name, each in variables.items()},
        "posterior_predictive": {"y": by_chain(simulated, draws)},
        "log_likelihood": {"y": by_chain(log_likelihood, draws)},
        "observed_data": {"y": data.y},
    } | ({"constant_data": given} if given else {})
    from_dict: Any = arviz.from_dict
    if arviz.__version__.startswith("0."):
        return from_dict(**groups, coords=coords, dims=dims)
    return from_dict(groups, coords=coords, dims=dims)
