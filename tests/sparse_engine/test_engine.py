"""The sparse engine as the estimator uses it: its defaults, its runs and its refusals."""

import numpy as np
import pytest

from besovnet.engines import sparse
from besovnet.engines.base import Task
from besovnet.engines.sparse import run as run_module
from besovnet.engines.sparse.moves.table import RULES
from besovnet.engines.sparse.running import descent
from besovnet.engines.sparse.running.chain import Chain
from besovnet.engines.sparse.running.effort import Effort
from besovnet.engines.sparse.state import arrays
from besovnet.engines.sparse.updates import sampler
from besovnet.errors import InputError
from besovnet.likelihoods.flexible import FlexibleSettings
from besovnet.likelihoods.gaussian import GaussianSettings
from besovnet.model.observations import StandardRows
from besovnet.model.priors import Gaussian, Laplace, SpikeAndSlab, Student
from besovnet.model.specification import Architecture


def step(rows, inputs, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (rows, inputs))
    f = np.sign(X[:, 0] - 0.1) + 0.5 * X[:, -1]
    return X, f, rng.normal(f, 0.15)


def start(X, y, draws=15, likelihood=GaussianSettings(), **settings):  # noqa: B008
    specification = sparse.specify(*X.shape, likelihood=likelihood, **settings)
    return sparse.start(
        Task(StandardRows(X, y), specification, seed=0, chains=2, draws=draws, n_jobs=1)
    )


def finish(run):
    while not run.finished:
        run.advance()
    return run.draws()


def states(run):
    return [runner.state for runner in run._position[1].runners]


def error(draws, X, f):
    return np.sqrt(np.mean((draws.networks(X).mean(axis=0) - f) ** 2))


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"prior": "spike-and-slab"},
        {"prior": "spike-uniform"},
        {"architecture": Architecture(4, 30)},
        {"architecture": Architecture(2, 10**9)},
        {"likelihood": GaussianSettings(sd=0.15)},
        {"prior": SpikeAndSlab(0.2, Student(1, 1, 100)), "architecture": Architecture(2, 12)},
    ],
    ids=str,
)
def test_every_kind_of_model_finds_a_step(settings):
    X, f, y = step(200, 2)
    assert error(finish(start(X, y, draws=30, **settings)), X, f) < 0.1


@pytest.mark.parametrize("slab", [Gaussian(1), Student(3, 1)], ids=str)
def test_a_slab_with_no_bound_is_sampled_under_an_exact_spike(slab):
    X, f, y = step(200, 2)
    run = start(X, y, prior=SpikeAndSlab(0.3, slab), architecture=Architecture(2, 12))
    assert error(finish(run), X, f) < 0.3 * f.std()


def test_one_hidden_layer_fits_a_curve():
    X = np.linspace(-1, 1, 100)[:, None]
    f = np.sin(3 * X[:, 0])
    y = np.random.default_rng(0).normal(f, 0.1)
    assert error(finish(start(X, y, architecture=Architecture(1, 50))), X, f) < 0.05


@pytest.mark.slow
def test_a_large_wide_table_starts_from_a_network_that_adam_has_fitted(monkeypatch):
    X, f, y = step(4200, 8)
    starts = []

    def descend(*arguments, descend=descent.descend):
        starts.append(descend(*arguments))
        return starts[-1]

    monkeypatch.setattr(descent, "descend", descend)
    run = start(X, y, draws=2)
    halving, first_states, draws = run._halving, states(run), finish(run)
    assert len(starts) == len(first_states) > 0
    state = first_states[0]
    chain = Chain(
        state._replace(networks=(starts[0],)), halving.members[0].own, halving.data, halving.effort
    )
    assert error(chain.draw(), X, f) < 0.2 * f.std()
    assert error(draws, X, f) < 0.2 * f.std()
    assert run_module._checked(state._replace(networks=(starts[0],)), state)  # The graph is valid.


@pytest.mark.slow
@pytest.mark.parametrize("inputs", [1, 8])
def test_large_tables_resume_from_any_sweep_to_the_same_draws(inputs, monkeypatch):
    """With one input warm-up sees a thinned table first; with eight it starts from Adam's fit."""
    X, f, y = step(4200, inputs)
    whole = finish(start(X, y, draws=6))
    monkeypatch.setattr(run_module, "_BATCH_SECONDS", 0.0)
    run = start(X, y, draws=6)
    while not run.finished:
        run.advance()
        state, draws = run.state(), run.draws()
        run = start(X, y, draws=6)
        run.restore(state, draws)
    np.testing.assert_array_equal(run.draws().networks.weights, whole.networks.weights)
    assert error(whole, X, f) < 0.1


def test_running_out_of_room_changes_no_draw(monkeypatch):
    X, _, y = step(100, 6)
    roomy = finish(start(X, y, draws=5))
    sizes, empty_graph = [], arrays.empty_graph
    monkeypatch.setattr(sampler, "_SPARE_SLOTS", 1)
    monkeypatch.setattr(arrays, "empty_graph", lambda *a: sizes.append(a[3]) or empty_graph(*a))
    cramped = finish(start(X, y, draws=5))
    assert sizes[:3] == [3, 7, 15]
    np.testing.assert_array_equal(cramped.networks.weights, roomy.networks.weights)


def test_kept_draws_use_no_inexact_move():
    X, _, y = step(50, 1)
    run = start(X, y, draws=2, likelihood=FlexibleSettings("auto", floor=0.01))
    finish(run)
    for state in states(run):
        for network in state.networks:
            used = network.moves[network.moves["frequency"] > 0]
            assert all(RULES[kind].is_exact for kind in used["kind"])
            assert not used["log_factor"].any()


@pytest.mark.parametrize(
    ("table", "name"),
    [("edges", "parent"), ("units", "layer"), ("priors.layers", "slab"), ("units", "fan_in")],
)
def test_a_damaged_state_is_refused(table, name):
    X, _, y = step(50, 2)
    run = start(X, y, draws=2, prior="spike-student")
    draws, state = finish(run), run.state()
    state[f"chain0.networks.0.{table}"][name] += 1000
    with pytest.raises(ValueError, match="state of the sparse engine"):
        start(X, y, draws=2, prior="spike-student").restore(state, draws)


def test_the_default_spike_cannot_move_f_by_a_rounding_error():
    specification = sparse.specify(1000, 5, likelihood=GaussianSettings())
    weights, width = specification.layers[0].weights, specification.architecture.width
    depth, bound = len(specification.layers), weights.slab.bound
    assert 0 < 30 * weights.spike_sd * depth * bound ** (depth - 1) * (width + 1) ** depth < 2**-53


@pytest.mark.parametrize(
    "settings",
    [
        {"prior": "horseshoe"},
        {"prior": Gaussian(1)},
        {"prior": SpikeAndSlab(0.1, Laplace(1))},
        {"prior": SpikeAndSlab(0.1, Student(3, 1, 10), spike_sd=1e-6)},
        {"prior": SpikeAndSlab(0.1, Gaussian(1), spike_sd=1e-200)},
        {"architecture": "theorem", "s": 1.0},
    ],
    ids=str,
)
def test_what_it_cannot_sample_is_sent_to_the_dense_engine(settings):
    with pytest.raises(InputError, match='engine="dense"'):
        sparse.specify(100, 2, likelihood=GaussianSettings(), **settings)


def test_work_grows_more_slowly_than_the_rows():
    small, large = (Effort.of(rows, 1, True, None, None) for rows in (2_000, 20_000))
    assert large.proposals < small.proposals
