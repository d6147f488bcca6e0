"""Settings, refusals, the run's protocol and the reports of trouble."""

import re
import subprocess
import sys
from dataclasses import fields, replace

import jax
import numpy as np
import pytest

from besovnet import BesovRegressor, load, theory
from besovnet.engines import dense
from besovnet.engines.base import Task
from besovnet.engines.dense import run as run_module
from besovnet.engines.dense.target import (
    as_network,
    evaluate,
    noise_sd,
    padded_length,
    target_of,
)
from besovnet.errors import BesovWarning, InputError
from besovnet.likelihoods.gaussian import GaussianSettings
from besovnet.model.observations import StandardRows
from besovnet.model.priors import CustomPrior, Gaussian, Horseshoe, SpikeAndSlab, Student, Uniform
from besovnet.model.specification import Architecture, Hyperprior, LayerPrior

CANTOR_S = np.log(2) / np.log(3)
SHAPE = Architecture(2, 12)
_rng = np.random.default_rng(0)
X = _rng.uniform(-1, 1, (80, 2))
TRUTH = np.abs(X[:, 0]) * 3 - 1.5
Y = TRUTH + 0.1 * _rng.standard_normal(len(X))


def task_for(prior=None, noise=GaussianSettings(), y=Y, **settings):  # noqa: B008
    specification = dense.specify(*X.shape, architecture=SHAPE, prior=prior, likelihood=noise)
    return Task(
        StandardRows(X, y), specification, **({"seed": 1, "chains": 2, "draws": 10} | settings)
    )


def finish(run):
    while not run.finished:
        run.advance()
    return run.draws()


def assert_same(first, second):
    for field in fields(first.networks):
        assert np.array_equal(*(getattr(d.networks, field.name) for d in (first, second)))
    assert np.array_equal(first.noise_scale, second.noise_scale)
    assert first.troubles == second.troubles


def error_of(draws):
    return np.sqrt(np.mean((draws.networks(X).mean(axis=0) - TRUTH) ** 2))


OWN = [CustomPrior(lambda t: -(abs(t) ** 1.5)), SpikeAndSlab(0.4, Uniform(2), 1e-139)]


@pytest.mark.slow
@pytest.mark.parametrize("prior", [None, *theory.PRIOR_NAMES, *OWN], ids=lambda p: str(p)[:16])
def test_every_prior_learns_the_function_and_the_noise(prior):
    draws = finish(dense.start(task_for(prior, draws=20)))
    assert error_of(draws) < 0.06
    assert 0.07 < draws.noise_scale.mean() < 0.15


@pytest.mark.slow
def test_a_second_fit_of_nearly_the_same_shape_compiles_nothing(caplog):
    finish(dense.start(task_for(n_jobs=1)))
    other = task_for(
        "horseshoe", GaussianSettings(sd=0.3), y=-Y, seed=5, chains=3, draws=7, n_jobs=1
    )
    other = replace(other, data=other.data[np.arange(71)])
    with jax.log_compiles():
        finish(dense.start(other))
        assert "Compiling" not in caplog.text
        jax.jit(lambda x: x + 1)(1)
        assert "Compiling" in caplog.text


def test_rows_are_padded_to_a_few_sizes_at_little_cost():
    rows = np.arange(256, 2**16 + 1)
    padded = np.array([padded_length(int(count)) for count in rows])
    assert len(set(padded)) == 1 + 4 * 8
    assert np.all((rows <= padded) & (padded < 1.25 * rows))


@pytest.mark.slow
@pytest.mark.parametrize("noise", [GaussianSettings(), GaussianSettings(sd=0.3)])
def test_padding_leaves_the_posterior_as_it_is(noise, monkeypatch):
    padded = target_of(task_for(noise=noise))
    monkeypatch.setattr("besovnet.engines.dense.target.padded_length", lambda rows: rows)
    bare = target_of(task_for(noise=noise))
    assert len(bare.y) == len(Y) < len(padded.y)
    z = np.random.default_rng(1).standard_normal(SHAPE.parameters(2), np.float32)
    found = []
    for target in (padded, bare):
        here = evaluate(z, target, np.float32(0))
        sd = noise_sd(here.fitted, target, np.random.default_rng(2))
        found.append(np.array([here.logdensity, sd, *here.gradient]))
    np.testing.assert_allclose(*found, rtol=1e-4, atol=1e-4)


FORKING = """
import multiprocessing, jax, numpy as np
from besovnet import BesovRegressor, InputError

def fit(**settings):
    try:
        BesovRegressor(engine="dense", **settings).fit(np.arange(20.0)[:, None], np.arange(20.0))
    except InputError as error:
        print(error, flush=True)

def in_a_fork(**settings):
    child = multiprocessing.get_context("fork").Process(target=fit, kwargs=settings, daemon=True)
    child.start()
    child.join(120)

in_a_fork(sampler="gibbs")  # it gets past the check, and as far as the choice of a sampler
jax.numpy.ones(3).sum()
in_a_fork()
import besovnet.engines.dense
in_a_fork()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks by default")
@pytest.mark.slow
def test_a_forked_child_is_refused_only_if_its_parent_had_used_jax():
    result = subprocess.run([sys.executable, "-c", FORKING], capture_output=True, text=True)
    unused, used, used_by_us = result.stdout.splitlines()
    assert "not 'gibbs'" in unused
    assert 'get_context("spawn")' in used
    assert used_by_us == used


@pytest.mark.slow
def test_the_seed_alone_decides_the_draws():
    draws = finish(dense.start(task_for(n_jobs=1)))
    assert_same(draws, finish(dense.start(task_for(n_jobs=2))))
    with jax.enable_x64():
        assert_same(draws, finish(dense.start(task_for(n_jobs=1))))
        assert jax.config.jax_enable_x64
    assert len(np.unique(draws.noise_scale)) == len(draws) == 20
    assert not np.isin(finish(dense.start(task_for(seed=2))).noise_scale, draws.noise_scale).any()


@pytest.mark.slow
@pytest.mark.parametrize("sampler", ["mclmc", "nuts"])
def test_a_run_restored_at_every_tick_gives_the_same_draws(sampler, monkeypatch):
    task = task_for(sampler=sampler, draws=3, n_jobs=1)
    whole = finish(dense.start(task))
    monkeypatch.setattr(run_module, "_ROUND_SECONDS", 0)
    run, fractions = dense.start(task), []
    assert run.draws() is None
    while not run.finished:
        fractions.append(run.progress.fraction)
        state, draws, run = run.state(), run.draws(), dense.start(task)
        run.restore(state, draws)
        run.advance()
    assert_same(whole, run.draws())
    assert (np.diff(fractions) > 0).all()
    assert run.progress == ("sampling", 1.0)


def test_an_interrupted_round_changes_nothing(monkeypatch):
    def interrupted(chain, *arguments):
        if chain.number == 1:
            raise KeyboardInterrupt
        return advance(chain, *arguments)

    task, advance = task_for(n_jobs=1), run_module.advance
    run = dense.start(task)
    run.advance()
    with monkeypatch.context() as patch:
        patch.setattr(run_module, "advance", interrupted)
        with pytest.raises(KeyboardInterrupt):
            run.advance()
    assert_same(finish(run), finish(dense.start(task)))


def test_the_state_of_another_task_is_refused():
    run = dense.start(task_for())
    draws = finish(run)
    wider = dense.specify(*X.shape, architecture=Architecture(2, 13), likelihood=GaussianSettings())
    for task in (task_for(chains=3), replace(task_for(), specification=wider)):
        with pytest.raises(ValueError, match="does not belong"):
            dense.start(task).restore(run.state(), draws)


def test_a_saved_fit_extends_like_the_original(tmp_path):
    model = BesovRegressor(engine="dense", architecture=SHAPE, chains=2, draws=10, random_state=0)
    before = model.fit(X, Y).sample_function(X).reshape(2, 10, -1)
    model.save(tmp_path / "model")
    after = load(tmp_path / "model").extend(4).sample_function(X)
    assert np.array_equal(after, model.extend(4).sample_function(X))
    assert np.array_equal(after.reshape(2, 14, -1)[:, :10], before)


@pytest.mark.parametrize("unit_cube", [False, True])
def test_the_stored_network_is_the_sampled_one(unit_cube):
    task = task_for("spike-uniform")
    task = replace(task, specification=replace(task.specification, unit_cube=unit_cube))
    target = target_of(task)
    assert (target.inputs.min() >= 0) == unit_cube
    z = np.random.default_rng(1).standard_normal(SHAPE.parameters(2), np.float32)
    here = evaluate(z, target, np.float32(0))
    network = as_network(here.parameters, target.widths, unit_cube)
    np.testing.assert_allclose(network(X), here.fitted[: len(X)], atol=1e-5)
    assert np.ptp(here.fitted) > 0.1
    assert network.nonzeros == np.count_nonzero(here.parameters) < 0.7 * len(z)


def test_the_theorems_network_is_the_design_with_its_calibrated_prior():
    settings = {"architecture": "theorem", "s": CANTOR_S, "likelihood": GaussianSettings(sd=0.2)}
    specification = dense.specify(100, 1, bound_constant=1, **settings)
    prior = theory.calibrate("spike-uniform", theory.design(100, 1, CANTOR_S))
    assert specification.layers == (LayerPrior(prior, prior),) * 39
    assert specification.architecture.parameters(1) == 5_936_001
    assert specification.unit_cube
    for name in ("spike-uniform", "spike-student", "gaussian-mixture"):
        prior = dense.specify(100, 1, prior=name, **settings).layers[0].weights
        gain = 400 * np.mean(prior.sample(np.random.default_rng(0), 400_000) ** 2) / 2
        assert gain == pytest.approx(1, abs=0.05)


@pytest.mark.slow
def test_a_small_theorem_network_learns(tmp_path):
    """With d = m = 1, which s < 1/p allows, the design has three layers."""
    settings = {"architecture": "theorem", "s": 0.45, "p": 2, "noise": 0.1, "random_state": 0}
    model = BesovRegressor(engine="dense", chains=1, draws=5, **settings).fit(X[:30, :1], Y[:30])
    design = theory.design(30, 1, 0.45, 2)
    assert (model.draws_.networks[0].depth, model.draws_.networks[0].width) == (3, design.W)
    assert model.score(X[30:, :1], TRUTH[30:]) > 0.9
    model.save(tmp_path / "model")
    assert load(tmp_path / "model").specification_.unit_cube


MENUS = Hyperprior((0.5,), (1.0,), (Gaussian(1),), (1.0,))
PLAIN = LayerPrior(Gaussian(1), Gaussian(1))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"likelihood": GaussianSettings("varying")}, 'engine="sparse"'),
        ({"likelihood": GaussianSettings("student")}, 'engine="sparse"'),
        ({"likelihood": GaussianSettings(sd=1e-12)}, "float32"),
        ({"prior": [replace(PLAIN, hyperprior=MENUS)] * 3}, 'hyperpriors.*engine="sparse"'),
        ({"prior": "spike-and-slab"}, 'engine="sparse"'),
        ({"prior": "cauchy"}, "horseshoe"),
        ({"prior": [PLAIN] * 2, "architecture": SHAPE}, "3 LayerPriors, not 2"),
        ({"architecture": "theorem"}, "smoothness s"),
        ({"architecture": "theorem", "s": 0.5}, r"layers, width.*e\+\d+ parameters.*GB.*sparse"),
        ({"architecture": Architecture(10**12, 10**200)}, "too large"),
        ({"bound_constant": 2.0}, 'architecture="theorem"'),
    ],
)
def test_refusals_name_the_remedy(settings, message):
    with pytest.raises(InputError, match=message):
        dense.specify(10**6, 2, **({"likelihood": GaussianSettings()} | settings))


def test_an_unknown_sampler_and_too_many_draws_are_refused():
    with pytest.raises(InputError, match=r"'mclmc'.*'nuts'"):
        dense.start(task_for(sampler="gibbs"))
    with pytest.raises(InputError, match="fewer rows, chains and draws"):
        dense.start(task_for(chains=1000, draws=10**9))


def test_without_the_extra_the_import_says_how_to_install_it():
    code = "import sys; sys.modules['jax'] = None; import besovnet.engines.dense"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert 'pip install ".[dense]"' in result.stderr.splitlines()[-1]


def test_a_healthy_fit_reports_nothing():
    assert finish(dense.start(task_for(draws=30))).troubles == ()


@pytest.mark.slow
def test_a_saturated_tree_depth_is_reported():
    troubles = finish(
        dense.start(task_for(sampler="nuts", noise=GaussianSettings(sd=0.05)))
    ).troubles
    assert any("tree depth" in text and 'sampler="mclmc"' in text for text in troubles)


def test_divergences_and_frozen_chains_are_reported():
    task = task_for(sampler="nuts")
    run = dense.start(task)
    draws = finish(run)
    state = run.state()
    state["averaging"][:, :2] = 3.0  # a step size of e³
    run.restore(state, draws)
    run.extend(30)
    text = " ".join(finish(run).troubles)
    assert "trajectories diverged" in text
    assert "Frozen chains (1, 2 of 2)" in text


def test_a_prior_that_holds_every_weight_at_zero_is_reported():
    model = BesovRegressor(
        engine="dense", architecture=SHAPE, prior=Horseshoe(1e-139), draws=5, random_state=0
    )
    with pytest.warns(BesovWarning, match="constant function"):
        model.fit(X, Y)
    assert np.isfinite(model.predict(X)).all()


@pytest.mark.parametrize("prior", [Uniform(1e30), Gaussian(1e9), Student(0.05, 1)], ids=str)
def test_a_wild_prior_gives_a_good_fit_or_says_that_it_did_not(prior):
    draws = finish(dense.start(task_for(prior)))
    # A few divergences, or slow mixing, would not tell a user that the fit is worthless.
    is_stuck = re.search(r"\b(\d+) of \1 trajectories diverged|Frozen", " ".join(draws.troubles))
    assert bool(is_stuck) != (error_of(draws) < 0.3)
