"""Summaries of a state, whose means must agree between the sampler and direct draws.

Most are bounded, so that the priors' heavy tails do not spoil the standard errors.
"""

import numpy as np

from exactness.cases import X


def value_summaries(f):
    features = {f"f{i}": np.tanh(f[:, i]) for i in (0, 2, 4)}
    features |= {f"|f{i}|": np.tanh(np.abs(f[:, i])) for i in (0, 3)}
    return features | {"rise": np.tanh(np.abs(f[:, 4] - f[:, 0]))}


def network_summaries(f, layers):
    """Bounded features of networks. A layer is (unit owners, biases, edge owners, weights)."""
    count, features = len(f), value_summaries(f)
    for index, (units, biases, edges, weights) in enumerate(layers, 1):
        sums = {
            "units": (units, None),
            "biases": (units, biases != 0),
            "bias sign": (units, np.sign(biases)),
            "bias size": (units, np.tanh(biases**2 / 2)),
            "edges": (edges, None),
            "weight sign": (edges, np.sign(weights)),
            "weight size": (edges, np.log1p(np.abs(weights))),
            "small weights": (edges, np.abs(weights) < 0.3),
        }
        features |= {f"{key} {index}": np.bincount(*sums[key], count) for key in sums}
    del features[f"units {len(layers)}"]
    return features


def stack_summaries(stack, X=X, linear=None):
    """The values and the features of networks that the engine drew."""
    depth = stack.sizes.shape[1] - 1
    owner, layer = np.divmod(
        np.arange(len(stack) * depth).repeat(stack.sizes[:, 1:].ravel()), depth
    )
    edge_owner, edge_layer = owner.repeat(stack.fan_ins), layer.repeat(stack.fan_ins)
    layers = [
        (owner[layer == i], stack.biases[layer == i], edge_owner[at], stack.weights[at])
        for i, at in ((i, edge_layer == i) for i in range(depth))
    ]
    first_input = np.bincount(edge_owner, (edge_layer == 0) & (stack.parents == 0), len(stack))
    f, features = stack(X), {"input 0": first_input}
    if linear:
        f, features = f + linear_values(linear.slopes, X), features | linear_summaries(linear)
    return f, features | network_summaries(f, layers)


def linear_values(slopes, X):
    """A level's slope is its effect, and each term is centred."""
    terms = np.column_stack([X[:, 0], X[:, 1:] > 0])
    return slopes @ (terms - terms.mean(axis=0)).T


def linear_summaries(linear):
    slopes, variances, scale = linear
    features = {"scale": np.tanh(scale), "tiny scale": np.exp(-10 * scale)}
    features |= {f"slope {i}": np.tanh(slopes[:, i]) for i in (0, 1)}
    features |= {f"|slope {i}|": np.tanh(np.abs(slopes[:, i])) for i in (0, 1, -1)}
    for group in (0, 1):
        features[f"variance {group}"] = np.tanh(np.log(variances[:, group] / scale**2) / 2)
        features[f"slope {group} / sd"] = np.tanh(slopes[:, group] ** 2 / variances[:, group] / 2)
    return features


def with_directions(loadings):
    """The inputs and their projections on the directions, as (networks, inputs, rows)."""
    along = loadings @ ((X - X.mean(axis=0)) / X.std(axis=0)).T
    return np.concatenate([np.broadcast_to(X.T, (len(along), *X.T.shape)), along], axis=1)


def direction_summaries(loadings, scales):
    own = np.tanh(loadings / scales[..., None] / 2)
    features = {"loading": own, "loading²": own**2, "loading size": np.tanh(np.abs(loadings))}
    features |= {"loadings' product": own.prod(axis=2), "their scale": np.tanh(5 * scales)}
    return {key: each.reshape(len(own), -1).mean(axis=1) for key, each in features.items()}


def joined(networks):
    """The networks' values as (draws, networks, rows), and their features under distinct names."""
    features = {
        f"network {index}: {key}" if index else key: values
        for index, (_, each) in enumerate(networks)
        for key, values in each.items()
    }
    return np.stack([f for f, _ in networks], axis=1), features


def data_summaries(stated, parameters, fitted, y):
    """Features of the likelihood's parameters, and of how the state agrees with y."""
    errors = np.tanh(stated.errors(parameters, fitted, y) / 2)
    surprise = np.tanh(stated.log_density(parameters, fitted, y) / 4)
    features = {"error": errors.mean(axis=1), "misfit": (errors**2).mean(axis=1)}
    features |= {f"misfit {row}": errors[:, row] ** 2 for row in (0, 3)}
    features["error by f"] = (errors * np.tanh(fitted[:, 0])).mean(axis=1)
    return features | {"density": surprise.mean(axis=1)} | stated.features(parameters)
