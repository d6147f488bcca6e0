"""The Gaussian process keeps the stated posterior, at the rows and away from them."""

from dataclasses import replace

import exactness as ex
import numpy as np
import pytest
import stated_kernels
from exactness import LIMIT
from likelihood_cases import CASES, COUNTED, case_of, fixed_y, narrow_priors

from besovnet.engines.base import Task
from besovnet.engines.sparse import defaults
from besovnet.engines.sparse.members.process import ProcessMember
from besovnet.engines.sparse.process import evidence
from besovnet.engines.sparse.process.evidence import Settings, Sites
from besovnet.engines.sparse.process.sampler import Choice, ProcessSampler, ProcessState
from besovnet.engines.sparse.running.chain import ProcessChain
from besovnet.engines.sparse.running.effort import Effort
from besovnet.likelihoods.gaussian import GaussianSettings
from besovnet.model.observations import StandardRows
from besovnet.model.specification import Architecture, Member, Specification
from besovnet.posterior.draws import Draws

CONSTANT = 0.03  # Under a log link the usual variance would give counts that overflow.
REPEATED = (0, 1, 1, 0, 3)


@pytest.fixture(autouse=True)
def _narrow_priors(monkeypatch):
    narrow_priors(monkeypatch)
    monkeypatch.setattr(evidence, "CONSTANT_VARIANCE", CONSTANT)


class Process:
    """The process on some rows, whose last three inputs are a category, with settings given."""

    def __init__(self, data, likelihood, order=2, rate=1.5):
        numbers = data.inputs.shape[1] - 3
        layers = defaults.specify(5, 1, likelihood=likelihood).layers
        members = (Member("process", likelihood.kind, layers, has_units=False, kernel="learned"),)
        specification = Specification(Architecture(2, 3), layers, likelihood, False, True, members)
        levels = (tuple(range(numbers, numbers + 3)),)
        self.member = ProcessMember(Task(data, specification, 0, levels=levels), 0)
        self.data, self.likelihood = data, self.member.own.likelihood
        self.outputs, self.noise = self.likelihood.means, self.likelihood.normal_noise
        logs = {
            "noise": np.log([0.2]),
            "outputs": np.linspace(0, 1, self.outputs),
            "rates": np.log(np.linspace(rate, rate / 3, 2 * numbers + 2)).reshape(2, -1),
            "shares": np.linspace(1, -1, 2 * numbers + 2).reshape(2, -1),
            "sizes": np.log([0.4, 0.1]),
            "slopes": np.log(np.linspace(0.1, 0.2, numbers + 1)),
        }
        widths = np.append(np.ones(numbers, int), 3)
        self.settings = Settings(np.arange(numbers + 1), widths, order, logs)

    def covariance(self, X):
        """As the docs state it, for an output whose own factor is 1."""
        terms = (X - self.data.inputs.mean(axis=0)) * np.where(
            np.arange(len(X.T))[::-1] < 3, 0.5, 1
        )
        variances = np.exp(self.settings.logs["slopes"]).repeat(self.settings.widths)
        products = stated_kernels.covariance(self.settings.kernel(), X, X)
        return CONSTANT * self.likelihood.usual_size**2 + terms * variances @ terms.T + products

    def prior(self, stated, count, rng):
        """Parameters, and f at the rows. Under Gaussian noise the sd of f is proportional to σ."""
        parameters, covariance = stated.prior(count, rng), self.covariance(self.data.inputs)
        f = rng.multivariate_normal(0 * self.data.y, covariance, (count, self.outputs))
        f *= np.exp((self.settings.logs["outputs"] - self.settings.logs["outputs"].mean()) / 2)[
            :, None
        ]
        return parameters, f * (
            parameters["noise_scale"][:, None, None] / 0.2**0.5 if self.noise else 1
        )

    def chain(self, seed):
        """Where the noise is not Gaussian, the sites are poor ones that ignore y."""
        shape = self.outputs, len(self.data)
        sites = Sites(np.resize([0.8, -0.5, 0.2], shape), np.resize([0.5, 2.0], shape))
        if self.noise:
            sites = Sites(self.likelihood.guesses(self.data), self.data.weights[None] / 0.2)
        process = ProcessState(Choice(self.settings, sites), np.full(self.outputs, 0.7))
        state = self.member.blank(-1, self.data)._replace(
            process=process, random_state=np.random.SFC64(seed).state
        )
        references, effort = self.member.workspace(state, self.data), Effort.of(5, 1, False, 1, 1)
        return ProcessChain(state, self.member.own, self.data, effort, references, self.noise)


def process_case(name, rows=(0, 1, 2, 3, 4), simulated=True):
    case = replace(case_of(name, linear=True, simulated=simulated), rows=rows)
    return case, Process(case.data, case.likelihood)


def sweep(chain):
    """Any network for the noise stays as it is. Its own update is tested with the networks'."""
    list(chain.conditionals())


def drawn_values(chain, X):
    """f is read from the process's exported functions, so that these are tested too."""
    values = chain.everything.copy()
    for output in range(len(chain.process.references)):
        (constant, *slopes), process, _ = chain.process.function(output)
        network = chain.model.export_linear(constant, np.array(slopes))
        values[output] = replace(network, processes=(process,))(X)[0]
    return values


def features(stated, parameters, fitted, y):
    if isinstance(parameters, list):
        parameters = {name: np.array([each[name] for each in parameters]) for name in parameters[0]}
    found = ex.data_summaries(stated, parameters, fitted, y)
    for output in range(fitted.shape[1]):
        own = ex.value_summaries(fitted[:, output])
        found |= {f"output {output}: {key}": values for key, values in own.items()}
    return found


def change_in_sweeps(case, process, pairs):
    """A state from the prior is a draw from the posterior, given the y that it generates."""
    rng, stated, data = np.random.default_rng(0), case.stated, process.data
    parameters, f = process.prior(stated, pairs, rng)
    rest = process.chain(0).fitted
    before = np.concatenate([f, np.broadcast_to(rest, (pairs, *rest.shape))], axis=1)
    y, after, states = stated.simulate(parameters, before, rng), [], []
    chain = process.chain(0)
    for pair in range(pairs):
        stated.observe(data, y[pair])
        chain = process.chain(pair) if process.noise else chain
        stated.observe(chain.data, y[pair])
        chain.parameters |= {name: values[pair] for name, values in parameters.items()}
        chain.everything[:] = before[pair]
        firsts = np.unique(chain.process.prior.cells, return_index=True)[1]
        chain.process.values = f[pair][:, firsts]
        for _ in range(2 + pair % 2):  # Every second draw under Gaussian noise is a mirror image.
            sweep(chain)
        after.append(drawn_values(chain, data.inputs)), states.append(dict(chain.parameters))
    after = np.array(after)
    assert np.mean(np.abs(after - before)[:, : process.outputs] > 1e-3) > 0.5  # The chain moves.
    return ex.worst_change(
        features(stated, parameters, before, y), features(stated, states, after, y)
    )


@pytest.mark.parametrize(
    ("name", "rows", "pairs"),
    [
        *((name, REPEATED, 400) for name in ("constant", "student", "classes", "negbin")),
        *(pytest.param(name, (0, 1, 2, 3, 4), 1200, marks=pytest.mark.slow) for name in CASES),
    ],
    ids=str,
)
def test_sweeps_keep_the_joint_distribution(name, rows, pairs):
    gap, feature = change_in_sweeps(*process_case(name, rows), pairs)
    assert gap < LIMIT, feature


def test_a_trajectory_that_is_always_accepted_is_caught(monkeypatch):
    def update(sampler, output, likelihood, rng, exact=ProcessSampler.update):
        flat = likelihood._replace(derivatives=lambda f: (0 * f, 0 * f))
        return exact(sampler, output, flat._replace(log_likelihood=lambda f: 0.0), rng)

    monkeypatch.setattr(ProcessSampler, "update", update)
    assert change_in_sweeps(*process_case("poisson"), 400)[0] > LIMIT


def test_a_wrong_prior_for_the_noise_is_caught():
    case, process = process_case("constant")
    wrong = Process(case.data, replace(case.likelihood, shape=case.likelihood.shape + 1))
    assert change_in_sweeps(case, wrong, 400)[0] > LIMIT
    assert process.noise.shape < wrong.noise.shape


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted(COUNTED.intersection(CASES)))
def test_weights_and_repeated_rows_match_importance_sampling(name):
    case, process = process_case(name, REPEATED, simulated=False)
    stated, y, chain, records = case.stated, fixed_y(case), process.chain(0), []
    stated.observe(chain.data, y)
    for _ in range(2500):
        sweep(chain)
        records.append((dict(chain.parameters), chain.everything.copy()))
    states, fitted = zip(*records, strict=True)
    sampled = features(stated, list(states), np.array(fitted), y)

    parameters, f = process.prior(stated, 100_000, np.random.default_rng(3))
    f = np.concatenate([f, np.broadcast_to(chain.fitted, (len(f), *chain.fitted.shape))], axis=1)
    logs = stated.log_density(parameters, f, y).sum(axis=1)
    weights = np.exp(logs - logs.max()) / np.exp(logs - logs.max()).sum()
    assert 1 / np.sum(weights**2) > 500  # the effective number of draws
    gap, feature = ex.worst_gap(sampled, features(stated, parameters, f, y), weights)
    assert gap < LIMIT, feature


def table(rows, numbers, rng, low=-1, high=1):
    levels = np.where(rng.integers(3, size=(rows, 1)) == np.arange(3), 1.0, -1.0)
    return np.hstack([rng.uniform(low, high, (rows, numbers)), levels])


@pytest.mark.parametrize(
    ("order", "numbers", "rows", "weight"),
    [(2, 1, 20, 20), (2, 6, 60, 20), (4, 2, 20, 20), (4, 2, 150, 1e6)],
)
def test_draws_follow_the_process_between_and_beyond_the_rows(order, numbers, rows, weight):
    """The waves are a fixed sample of the spectrum, so only the mean is exact off the rows."""
    rng, count = np.random.default_rng(0), 2000
    X = table(rows, numbers, rng)[np.arange(rows + 4) % rows]
    y, weights = np.sin(3 * X[:, 0]), weight * rng.uniform(0.5, 2, len(X))
    process = Process(StandardRows(X, y, weights), GaussianSettings(sd=0.2**0.5), order)
    chain, draws = process.chain(0), []
    for _ in range(count):
        chain.sweep()
        draws.append(chain.draw())
    new = np.vstack([X[:5], table(30, numbers, rng), table(15, numbers, rng, 1, 3)])
    drawn, seen = Draws.join(draws).networks(new), len(X)

    prior = process.covariance(np.vstack([X, new]))
    gains = np.linalg.solve(prior[:seen, :seen] + np.diag(0.2 / weights), prior[:seen, seen:])
    sds = np.sqrt(np.diag(prior[seen:, seen:] - prior[seen:, :seen] @ gains))
    np.testing.assert_allclose(drawn.mean(axis=0) / sds, y @ gains / sds, atol=1e-3)
    ratios = drawn.std(axis=0) / sds
    np.testing.assert_allclose(ratios[:5], 1, atol=LIMIT / np.sqrt(count))
    np.testing.assert_allclose(ratios, 1, atol=0.25)
    assert [ratios[5:35].mean(), ratios[35:].mean()] == pytest.approx([1, 1], abs=0.1)
