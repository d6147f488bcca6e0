"""Each likelihood as the docs state it, written afresh: its prior, its y, and its density.

Nothing here calls the likelihood under test. Only the constants of its prior are borrowed.
`fitted` is (draws, networks, rows), and each parameter has a first axis of draws.
"""

from dataclasses import fields
from itertools import pairwise
from typing import get_type_hints

import numpy as np
from scipy import special, stats

from besovnet.likelihoods import (
    KINDS,
    arms,
    beta,
    binomial,
    classes,
    flexible,
    gaussian,
    hazards,
    hurdle,
    log_f,
)


def settings_of(kind, **figures):
    """The settings of a likelihood, from those of the figures that it reads."""
    record = get_type_hints(KINDS[kind])["settings"]
    own = figures.keys() & {field.name for field in fields(record)}
    return record(kind, **{name: figures[name] for name in own})


class Constant:
    def __init__(self, settings, data):
        self.settings, self.weights, self.exposures = settings, data.weights, data.exposures
        self.trials = data.sizes

    def observe(self, data, y):
        data.y[:] = y
        return data

    def prior(self, count, rng):
        return {
            "noise_scale": np.sqrt(self.settings.rate / rng.gamma(self.settings.shape, size=count))
        }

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
        return super().prior(count, rng) | {"noise_df": rng.choice(gaussian.DFS, count)}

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
        return np.hypot(self.size(fitted), gaussian.FLOOR) / np.sqrt(self.weights)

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
        return np.hypot(self.size(fitted) / np.sqrt(self.weights), self.settings.floor)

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
        return means, np.hypot(size * flexible.SDS[:, None], self.settings.floor)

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
        return np.exp(self.settings.spread * super().simulate(parameters, fitted, rng))

    def log_density(self, parameters, fitted, y):
        spread = self.settings.spread
        logs = super().log_density(parameters, fitted, np.log(y) / spread)
        return logs - np.log(spread * y)

    def errors(self, parameters, fitted, y):
        return super().errors(parameters, fitted, np.log(y) / self.settings.spread)


class Poisson(Varying):
    """From here on a weight counts as that many rows, so only weights of 1 can be simulated."""

    def mean(self, fitted):
        return self.exposures * np.exp(self.settings.offset + np.clip(fitted[:, 0], -60, 60))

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
        if self.settings.classes == 2:
            return special.expit(np.concatenate([-fitted, fitted], axis=1))
        return special.softmax(fitted, axis=1)

    def simulate(self, parameters, fitted, rng):
        return 1.0 * _choose(self.probabilities(parameters, fitted), rng)

    def log_density(self, parameters, fitted, y):
        observed = y[..., None, :] == np.arange(self.settings.classes)[:, None]
        chance = (self.probabilities(parameters, fitted) * observed).sum(axis=-2)
        return self.weights * np.log(np.maximum(chance, 1e-300))

    def errors(self, parameters, fitted, y):
        positions = np.arange(self.settings.classes)[:, None]
        return 2 * (y - (self.probabilities(parameters, fitted) * positions).sum(axis=1))


class Ordinal(Classes):
    def prior(self, count, rng):
        return {"cuts": np.sort(rng.normal(0, classes.CUT_SD, (count, self.settings.classes - 1)))}

    def probabilities(self, parameters, fitted):
        at_most = special.expit(parameters["cuts"][..., None] - fitted)
        return np.diff(at_most, axis=1, prepend=0, append=1)

    def features(self, parameters):
        cuts = np.tanh(parameters["cuts"] / classes.CUT_SD)
        features = {f"cut {k}": cut for k, cut in enumerate(cuts.T)}
        return features | {"cuts²": (cuts**2).sum(axis=1), "gap": np.sqrt(cuts[:, 1] - cuts[:, 0])}


class Hurdle(Varying):
    def prior(self, count, rng):
        return {"shape": rng.lognormal(0, hurdle.SHAPE_SD, count)}

    def parts(self, fitted):
        """The chance of a positive amount, and its mean."""
        settings, stretches = self.settings, self.exposures / self.settings.exposure
        f, g = np.clip(fitted, -40, 40).swapaxes(0, 1)
        typical = special.expit(settings.odds + settings.spread * f)
        chance = -np.expm1(stretches * np.log1p(-typical))
        return chance, stretches * typical * np.exp(settings.offset + g) / chance

    def simulate(self, parameters, fitted, rng):
        (chance, mean), shape = self.parts(fitted), parameters["shape"][:, None]
        return (rng.random(chance.shape) < chance) * rng.gamma(shape, mean / shape)

    def log_density(self, parameters, fitted, y):
        (chance, mean), shape = self.parts(fitted), parameters["shape"][:, None]
        amount = stats.gamma.logpdf(np.where(y > 0, y, 1), shape, scale=mean / shape)
        zero = np.log(np.maximum(1 - chance, 1e-300))
        return self.weights * np.where(y > 0, np.log(chance) + amount, zero)

    def features(self, parameters):
        log = np.log(parameters["shape"])
        return {"log shape": log, "log shape²": log**2}

    def errors(self, parameters, fitted, y):
        chance, mean = self.parts(fitted)
        return np.where(y > 0, y / mean - chance, -2 * chance)


class LogF:
    """log y is its mode plus a multiple of log F. The last network sets its sd."""

    def prior(self, count, rng):
        ranges = np.array([log_f.SLIGHT, log_f.HEAVY])[rng.integers(2, size=count)]
        shape, tail = stats.loguniform(*ranges.T).rvs((2, count), rng) ** -2
        scale = rng.lognormal(0, log_f.SCALE_SD, count)
        return {"noise_scale": scale, "shape": shape, "tail": tail}

    def noise(self, parameters, fitted):
        """The F distribution, the multiple, and the sd of log y."""
        shape, tail = parameters["shape"][:, None], parameters["tail"][:, None]
        factor = np.exp(log_f.WIDEST * np.tanh(fitted[:, -1] / 2 / log_f.WIDEST))
        sd = self.unit() * parameters["noise_scale"][:, None] * factor
        variance = special.polygamma(1, shape) + special.polygamma(1, tail)
        return (2 * shape, 2 * tail), sd / np.sqrt(variance), sd

    def origin(self, degrees):
        return 0.0

    def amounts(self, parameters, fitted, rng):
        degrees, power, _ = self.noise(parameters, fitted)
        logs = np.log(rng.f(*degrees, power.shape)) - self.origin(degrees)
        return self.scale(fitted) * np.exp(power * logs)

    def log_density_of_amounts(self, parameters, fitted, y):
        degrees, power, _ = self.noise(parameters, fitted)
        logs = np.log(y / self.scale(fitted)) / power + self.origin(degrees)
        # SciPy's density would overflow beyond this, where its log is a straight line.
        near = logs.clip(-300, 300)
        beyond = np.minimum(degrees[0] * (logs - near), degrees[1] * (near - logs)) / 2
        return stats.f.logpdf(np.exp(near), *degrees) + near + beyond - np.log(power * y)

    def features(self, parameters):
        lower, upper = parameters["shape"] ** -0.5, parameters["tail"] ** -0.5
        log = np.log(parameters["noise_scale"])
        features = {"log scale": log, "log scale²": log**2, "lower": lower, "upper": upper}
        return features | {"lighter tail": np.log(np.minimum(lower, upper))}

    def errors(self, parameters, fitted, y):
        logs = np.log(np.where(y > 0, y / self.scale(fitted), 1))
        return logs / self.noise(parameters, fitted)[2]


class FlexibleLognormal(LogF, Constant):
    simulate, log_density = LogF.amounts, LogF.log_density_of_amounts

    def unit(self):
        return self.settings.spread / np.sqrt(self.weights)

    def scale(self, fitted):
        return np.exp(self.settings.spread * fitted[:, 0])

    def origin(self, degrees):
        """The noise has mean 0 on the log scale."""
        return np.subtract(*(special.digamma(each / 2) - np.log(each) for each in degrees))


class FlexibleHurdle(LogF, Hurdle):
    def unit(self):
        return 1.0

    def scale(self, fitted):
        return self.parts(fitted[:, :2])[1]

    def simulate(self, parameters, fitted, rng):
        chance = self.parts(fitted[:, :2])[0]
        return (rng.random(chance.shape) < chance) * self.amounts(parameters, fitted, rng)

    def log_density(self, parameters, fitted, y):
        chance = self.parts(fitted[:, :2])[0]
        amount = self.log_density_of_amounts(parameters, fitted, np.where(y > 0, y, 1))
        zero = np.log(np.maximum(1 - chance, 1e-300))
        return self.weights * np.where(y > 0, np.log(chance) + amount, zero)

    def errors(self, parameters, fitted, y):
        return super().errors(parameters, fitted, y) + 2 * ((y > 0) - self.parts(fitted[:, :2])[0])


class Beta(Varying):
    precision = "precision"  # that parameter's name

    def log_precision(self):
        """The mean and sd of the log of the precision, where f is 0."""
        return self.scaled(*beta.LOG_PRECISION)

    def scaled(self, mean, sd):
        return mean - np.log(4 * self.variance(np.zeros((1, 1, 1))).item()), sd

    def prior(self, count, rng):
        drawn = {
            self.precision: rng.lognormal(*self.log_precision(), count),
            "power": rng.normal(*beta.POWER, count),
        }
        has_heaps = self.settings.kind == "beta"
        return drawn | ({"heaps": rng.normal(*beta.HEAPS, (count, 3))} if has_heaps else {})

    def chances(self, parameters, fitted):
        """(draws, 3, rows): of an exact 0, of an exact 1, and of neither."""
        zero, one, lean = parameters["heaps"].T[..., None]
        f, g = fitted[:, 0], fitted[:, 1] if self.settings.has_heaps else 0
        odds = np.stack([zero - lean * f + g, one + lean * f + g, 0 * f], 1)
        for end, is_heaped in enumerate(self.settings.heaped_ends):
            if not (is_heaped and self.settings.has_heaps):
                odds[:, end] = -20 - 2 * abs(self.settings.offset)
        return special.softmax(odds, 1)

    def mean(self, fitted):
        return special.expit(np.clip(self.settings.offset + fitted[:, 0], -30, 30))

    def variance(self, fitted):
        return self.mean(fitted) * (1 - self.mean(fitted))

    def shapes(self, parameters, fitted):
        ratio = self.variance(fitted) / self.variance(0 * fitted)
        precision = parameters[self.precision][:, None] / ratio ** parameters["power"][:, None]
        return precision * self.mean(fitted), precision * (1 - self.mean(fitted))

    def simulate(self, parameters, fitted, rng):
        inner = rng.beta(*self.shapes(parameters, fitted)).clip(1e-300, 1 - 1e-16)
        return np.choose(_choose(self.chances(parameters, fitted), rng), [0, 1, inner])

    def log_density(self, parameters, fitted, y):
        zero, one, inner = np.log(self.chances(parameters, fitted) + 1e-300).swapaxes(0, 1)
        inner = inner + stats.beta.logpdf(np.where(y % 1, y, 0.5), *self.shapes(parameters, fitted))
        return self.weights * np.select([y == 0, y == 1], [zero, one], inner)

    def features(self, parameters):
        logs, powers = np.log(parameters[self.precision]), parameters["power"]
        drawn = {"precision": (logs, *self.log_precision()), "power": (powers, *beta.POWER)}
        if getattr(self.settings, "has_heaps", False):
            heaps = zip(parameters["heaps"].T, *beta.HEAPS, strict=True)
            drawn |= zip(("cut 0", "cut 1", "lean"), heaps, strict=True)
        scores = [(name, (values - mean) / sd) for name, (values, mean, sd) in drawn.items()]
        return {name + "²" * (power - 1): z**power for name, z in scores for power in (1, 2)}

    def errors(self, parameters, fitted, y):
        return 4 * (y - self.mean(fitted))


class Binomial(Beta):
    """y is the share of successes, and a row's weight is its number of cases times its trials."""

    precision = "size"

    def log_precision(self):
        return self.scaled(*binomial.LOG_SIZE)

    def prior(self, count, rng):
        if not self.settings.is_dispersed:  # This is how a fit records that the size is infinite.
            return {"size": np.full(count, 1e10), "power": np.ones(count)}
        return super().prior(count, rng)

    def simulate(self, parameters, fitted, rng):
        if self.settings.is_dispersed:
            chances = rng.beta(*self.shapes(parameters, fitted))
        else:
            chances = self.mean(fitted)
        return rng.binomial(self.trials.astype(int), chances) / self.trials

    def log_density(self, parameters, fitted, y):
        hits = np.round(y * self.trials)
        if self.settings.is_dispersed:
            logs = stats.betabinom.logpmf(hits, self.trials, *self.shapes(parameters, fitted))
        else:
            logs = stats.binom.logpmf(hits, self.trials, self.mean(fitted))
        return self.weights / self.trials * logs

    def features(self, parameters):
        return super().features(parameters) if self.settings.is_dispersed else {}


class Hazards(Varying):
    """A row that has no event by its time in `stops` is censored there. No stop is at a jump."""

    def __init__(self, settings, data, stops):
        super().__init__(settings, data)
        self.stops, self.timeline = np.array(stops), settings.timeline
        self.entry = np.full(len(data), -1.0) if data.entry is None else data.entry
        self.edges = np.append(0, self.clock(np.array(self.timeline.ends)))
        codes = np.array(settings.arms.codes if settings.arms else np.zeros((0, 1)))
        self.is_in_arm = 1.0 * (np.abs(data.inputs[:, 0] - codes) < 0.5)  # (arms, rows)

    def prior(self, count, rng):
        periods = len(self.timeline.ends)
        drawn = {"baseline": rng.gamma(hazards.SHAPE, 1 / hazards.SHAPE, (count, periods))}
        if self.settings.arms:
            steps = rng.standard_cauchy((count, len(self.is_in_arm), periods))
            steps[..., 0] = 0
            walks = steps.cumsum(axis=2) * arms.SCALE / (periods - 1)
            shared = np.array([0, *self.timeline.ends[:-1]]) < min(self.timeline.arm_follow_ups)
            drawn["departures"] = walks - walks[..., shared].mean(axis=2, keepdims=True)
        return drawn

    def is_event(self, y):
        return y < self.stops

    def observe(self, data, y):
        data.event[:] = self.is_event(y)
        return super().observe(data, y)

    def clock(self, times, jumped=np.greater_equal):
        """The sum of the parts of the clock's pieces that lie before each time."""
        total, knots = 0, zip(self.timeline.times, self.timeline.hazards, strict=True)
        for (start, low), (end, high) in pairwise(knots):
            share = (times - start) / (end - start) if end > start else jumped(times, end)
            total = total + (high - low) * np.clip(share, 0, 1)
        return total

    def rates(self, parameters, fitted):
        """(periods, draws, rows)"""
        logs = np.log((self.edges[1:] + self.edges[:-1]) / 2)
        trend = (logs - logs.mean())[:, None, None] / logs.std() / 2
        drift = fitted[:, 1] if self.settings.kind == "hazards" else 0
        ratios = np.exp(np.clip(fitted[:, 0] + trend * drift, -60, 60))
        if self.settings.arms:
            own = np.einsum("dak,ar->kdr", parameters["departures"], self.is_in_arm)
            ratios = ratios * np.exp(np.clip(own, -60, 60))
        return parameters["baseline"].T[..., None] * ratios

    def between(self, parameters, fitted, first, last):
        """(draws, rows): the hazard from one reading of the clock to a later one."""
        periods = zip(self.rates(parameters, fitted), pairwise(self.edges), strict=True)
        return sum(rate * (np.clip(last, *own) - np.clip(first, *own)) for rate, own in periods)

    def cumulative(self, parameters, fitted, times):
        return self.between(parameters, fitted, 0, self.clock(times))

    def since_entry(self, parameters, fitted, times):
        return self.between(parameters, fitted, self.clock(self.entry), self.clock(times))

    def simulate(self, parameters, fitted, rng):
        """Each period has an exponential wait of its own, and the first that ends in it counts."""
        rates, reading = self.rates(parameters, fitted), np.inf
        for rate, (low, high) in zip(rates, pairwise(self.edges), strict=True):
            wait = np.maximum(rng.exponential(size=rate.shape) / rate, 1e-9)
            at = np.maximum(low, self.clock(self.entry)) + wait
            reading = np.minimum(reading, np.where(at < high, at, np.inf))
        times = np.interp(reading, self.timeline.hazards, self.timeline.times, right=np.inf)
        return np.minimum(times, self.stops)

    def log_density(self, parameters, fitted, y):
        before, after = self.clock(y, np.greater), self.clock(y)
        period = np.sum(y[..., None] > np.array(self.timeline.ends[:-1]), axis=-1)
        rate = sum(each * (period == k) for k, each in enumerate(self.rates(parameters, fitted)))
        chance = np.where(after > before, -np.expm1(-rate * (after - before)), rate)
        survived = self.between(parameters, fitted, self.clock(self.entry), before)
        event = np.log(np.maximum(chance, 1e-300)) - survived
        censored = -self.since_entry(parameters, fitted, y)
        return self.weights * np.where(self.is_event(y), event, censored)

    def features(self, parameters):
        levels = parameters["baseline"].T
        features = {f"baseline {k}": np.tanh(level) for k, level in enumerate(levels)}
        if self.settings.arms:
            own = np.tanh(parameters["departures"])
            steps = np.tanh(2 * np.diff(parameters["departures"])) ** 2
            features |= {f"departure {k}": own[:, 0, k] for k in range(len(levels))}
            features |= {f"steps of arm {arm}": steps[:, arm].mean(axis=1) for arm in (0, 1)}
        return features | {"low baselines": np.exp(-30 * levels).mean(axis=0)}

    def errors(self, parameters, fitted, y):
        return 2 * (self.is_event(y) - self.since_entry(parameters, fitted, y))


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
    "hurdle": Hurdle,
    "flexible lognormal": FlexibleLognormal,
    "flexible hurdle": FlexibleHurdle,
    "beta": Beta,
    "binomial": Binomial,
    "hazards": Hazards,
    "proportional": Hazards,
}
