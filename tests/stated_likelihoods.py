"""Each likelihood as the docs state it, written afresh: its prior, its y, and its density.

Nothing here calls the likelihood under test. Only the constants of its prior are borrowed.
`fitted` is (draws, networks, rows), and each parameter has a first axis of draws.
"""

import numpy as np
from scipy import special, stats

from besovnet.likelihoods import flexible, ordinal, student, varying


class Constant:
    def __init__(self, noise, data):
        self.noise, self.weights, self.exposures = noise, data.weights, data.exposures

    def prior(self, count, rng):
        return {"noise_scale": np.sqrt(self.noise.rate / rng.gamma(self.noise.shape, size=count))}

    def sd(self, parameters, fitted):
        return parameters["noise_scale"][:, None] / np.sqrt(self.weights)

    def simulate(self, parameters, fitted, rng):
        return rng.normal(fitted[:, 0], self.sd(parameters, fitted))

    def log_density(self, parameters, fitted, y):
        return stats.norm.logpdf(y, fitted[:, 0], self.sd(parameters, fitted))

    def features(self, parameters):
        log_scale = np.log(parameters["noise_scale"])
        return {"log scale": log_scale, "log scale²": (log_scale + 1) ** 2}

    def errors(self, parameters, fitted, y):
        """How far each y is from what the state expects, on a scale of about 1."""
        return (y - fitted[:, 0]) / self.sd(parameters, fitted)


class Student(Constant):
    def prior(self, count, rng):
        return super().prior(count, rng) | {"noise_df": rng.choice(student.DFS, count)}

    def simulate(self, parameters, fitted, rng):
        errors = rng.standard_t(parameters["noise_df"][:, None], fitted[:, 0].shape)
        return fitted[:, 0] + self.sd(parameters, fitted) * errors

    def log_density(self, parameters, fitted, y):
        df = parameters["noise_df"][:, None]
        return stats.t.logpdf(y, df, fitted[:, 0], self.sd(parameters, fitted))

    def features(self, parameters):
        return super().features(parameters) | {"1 / df": 1 / parameters["noise_df"]}


class Varying(Constant):
    def prior(self, count, rng):
        return {}

    def size(self, fitted):
        return np.exp(np.clip(fitted[:, 1], -100, 100))

    def sd(self, parameters, fitted):
        return np.hypot(self.size(fitted), varying.FLOOR) / np.sqrt(self.weights)

    def features(self, parameters):
        return {}


class Flexible(Varying):
    def prior(self, count, rng):
        root = np.linalg.cholesky(flexible.CENTRE_COVARIANCE)
        return {
            "shares": rng.dirichlet(flexible.CONCENTRATIONS, count),
            "centres": rng.standard_normal((count, len(root))) @ root.T,
            "level": rng.normal(0, flexible.LEVEL_SD, count),
        }

    def sd(self, parameters, fitted):
        return np.hypot(self.size(fitted) / np.sqrt(self.weights), self.noise.floor)

    def shifts(self, parameters):
        shares, centres = parameters["shares"], parameters["centres"]
        return centres - (shares * centres).sum(axis=1, keepdims=True)

    def components(self, parameters, fitted):
        """Means and sds, (draws, components, rows)."""
        size = (self.size(fitted) / np.sqrt(self.weights))[:, None]
        means = (
            parameters["level"][:, None, None]
            + fitted[:, :1]
            + size * self.shifts(parameters)[..., None]
        )
        return means, np.hypot(size * flexible.SDS[:, None], self.noise.floor)

    def simulate(self, parameters, fitted, rng):
        values = rng.normal(*self.components(parameters, fitted))
        chosen = _choose(np.broadcast_to(parameters["shares"][..., None], values.shape), rng)
        return np.take_along_axis(values, chosen[:, None], axis=1)[:, 0]

    def log_density(self, parameters, fitted, y):
        terms = stats.norm.logpdf(y[..., None, :], *self.components(parameters, fitted))
        return special.logsumexp(terms, axis=-2, b=parameters["shares"][..., None])

    def features(self, parameters):
        shares, centres = parameters["shares"], np.tanh(parameters["centres"] / flexible.SDS)
        features = {f"share {k}": np.sqrt(shares[:, k]) for k in range(4)}
        features |= {f"centre {k}": centres[:, k] for k in (0, 2)}
        features |= {f"centre {k}²": centres[:, k] ** 2 for k in (0, 1, 2)}
        features |= {"level": np.tanh(parameters["level"]), "level²": parameters["level"] ** 2}
        shift = (shares * self.shifts(parameters) ** 2).sum(axis=1)
        return features | {"centres agree": centres[:, 0] * centres[:, 2], "shift": np.tanh(shift)}


class Lognormal(Constant):
    def simulate(self, parameters, fitted, rng):
        return np.exp(self.noise.spread * super().simulate(parameters, fitted, rng))

    def log_density(self, parameters, fitted, y):
        spread = self.noise.spread
        logs = super().log_density(parameters, fitted, np.log(y) / spread)
        return logs - np.log(spread * y)

    def errors(self, parameters, fitted, y):
        return super().errors(parameters, fitted, np.log(y) / self.noise.spread)


class Poisson(Varying):
    """From here on a weight counts as that many rows, so only weights of 1 can be simulated."""

    def mean(self, fitted):
        return self.exposures * np.exp(self.noise.offset + np.clip(fitted[:, 0], -60, 60))

    def simulate(self, parameters, fitted, rng):
        return 1.0 * rng.poisson(np.minimum(self.mean(fitted), 1e15))

    def log_density(self, parameters, fitted, y):
        return self.weights * stats.poisson.logpmf(y, self.mean(fitted))

    def errors(self, parameters, fitted, y):
        return 2 * (np.sqrt(y) - np.sqrt(self.mean(fitted)))


class NegativeBinomial(Poisson):
    def prior(self, count, rng):
        return {"size": np.minimum(rng.exponential(size=count) ** -2, 1e8)}

    def simulate(self, parameters, fitted, rng):
        size = parameters["size"][:, None]
        return 1.0 * rng.poisson(np.minimum(rng.gamma(size, self.mean(fitted) / size), 1e15))

    def log_density(self, parameters, fitted, y):
        size = parameters["size"][:, None]
        chance = np.minimum(size / (size + self.mean(fitted)), 1 - 1e-16)
        return self.weights * stats.nbinom.logpmf(y, size, chance)

    def features(self, parameters):
        sd = parameters["size"] ** -0.5
        return {"spread": np.tanh(sd), "little spread": np.exp(-5 * sd)}

    def errors(self, parameters, fitted, y):
        mean = self.mean(fitted)
        return (y - mean) / np.sqrt(mean + mean**2 / parameters["size"][:, None])


class Classes(Varying):
    def probabilities(self, parameters, fitted):
        if self.noise.classes == 2:
            return special.expit(np.concatenate([-fitted, fitted], axis=1))
        return special.softmax(fitted, axis=1)

    def simulate(self, parameters, fitted, rng):
        return 1.0 * _choose(self.probabilities(parameters, fitted), rng)

    def log_density(self, parameters, fitted, y):
        observed = y[..., None, :] == np.arange(self.noise.classes)[:, None]
        chance = (self.probabilities(parameters, fitted) * observed).sum(axis=-2)
        return self.weights * np.log(np.maximum(chance, 1e-300))

    def errors(self, parameters, fitted, y):
        positions = np.arange(self.noise.classes)[:, None]
        return 2 * (y - (self.probabilities(parameters, fitted) * positions).sum(axis=1))


class Ordinal(Classes):
    def prior(self, count, rng):
        return {"cuts": np.sort(rng.normal(0, ordinal.CUT_SD, (count, self.noise.classes - 1)))}

    def probabilities(self, parameters, fitted):
        at_most = special.expit(parameters["cuts"][..., None] - fitted)
        return np.diff(at_most, axis=1, prepend=0, append=1)

    def features(self, parameters):
        cuts = np.tanh(parameters["cuts"] / ordinal.CUT_SD)
        features = {f"cut {k}": cut for k, cut in enumerate(cuts.T)}
        return features | {"cuts²": (cuts**2).sum(axis=1), "gap": np.sqrt(cuts[:, 1] - cuts[:, 0])}


def _choose(probabilities, rng):
    """One of the second axis for each draw and row."""
    return (probabilities.cumsum(axis=1)[:, :-1] < rng.random(probabilities[:, :1].shape)).sum(1)


STATED = {
    "constant": Constant,
    "student": Student,
    "varying": Varying,
    "flexible": Flexible,
    "lognormal": Lognormal,
    "poisson": Poisson,
    "negbin": NegativeBinomial,
    "classes": Classes,
    "ordinal": Ordinal,
}
