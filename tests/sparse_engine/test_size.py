"""The theorem's network with a prior on its size N: the step for N, and whole fits."""

from dataclasses import replace
from functools import cache

import exactness as ex
import numpy as np
import pytest
from scipy.special import gammaln

from besovnet import BesovClassifier, BesovRegressor, InputError, load
from besovnet.diagnostics.verdicts import on_size
from besovnet.engines import driver
from besovnet.engines.base import Task
from besovnet.engines.sparse import run
from besovnet.engines.sparse.running.model import Model
from besovnet.engines.sparse.updates import sampler as sampler_module
from besovnet.model.priors import SpikeAndSlab
from besovnet.model.specification import Architecture, LayerPrior, Sizes, Specification
from besovnet.report import write_report
from besovnet.studies import simulate
from besovnet.theory import adaptive

CHANCES = (0.3, 0.5, 0.2)
SIZES = Sizes(2, (0.5, 0.35, 0.4), tuple(np.log(CHANCES)))
SWEEPS = 4_000


def case_of(N):
    prior = SpikeAndSlab(SIZES.inclusions[N - 1], ex.SLAB)
    return ex.Case(SIZES.width * N, (LayerPrior(prior, prior),) * 3, SIZES.width * N)


def with_size(features, N):
    """Also how N goes with the network, which a step that ignored the network would miss."""
    pairs = {f"{key} by N": features[key] * (N - 2) for key in ("units 1", "units 2", "edges 2")}
    return features | pairs | {f"N = {each}": each == N for each in (1, 2, 3)}


@cache
def direct():
    """Whole, dense networks of each size, in the prior's proportions."""
    counts = [round(30_000 * chance) for chance in CHANCES]
    parts = [ex.direct(case_of(N), count) for N, count in enumerate(counts, 1)]
    features = {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}
    return with_size(features, np.repeat([1, 2, 3], counts))


def gap(sizes=SIZES):
    """Geweke's check, with blocks that leave some of the units out."""
    case = case_of(2)
    specification = Specification(
        Architecture(2, case.width), case.layers, case.likelihood, sizes=sizes
    )
    model = Model.of(Task(case.data, specification, 0), specification.stack[0])
    chain = ex.exact_chain(model, case.data, 0, case.proposals)
    sampler, sweep, drawn = chain.samplers[0], chain.sweep, []
    sampler.block_width = 3
    chain.sweep = lambda: (sweep(), drawn.append(sampler.size))
    sampled = ex.with_fresh_data(case, chain, SWEEPS)
    return ex.worst_gap(with_size(sampled, np.array(drawn)), direct())


def test_joint_distribution_of_size_network_and_data():
    worst, feature = gap()
    assert worst < ex.LIMIT, feature


@pytest.mark.slow
def test_a_wrong_count_of_the_live_units_places_is_caught(monkeypatch):
    monkeypatch.setattr(sampler_module, "gammaln", lambda x: 0.8 * gammaln(x))
    assert gap()[0] > ex.LIMIT


def test_a_wrong_ratio_between_two_sizes_is_caught():
    wrong = tuple(SIZES.log_probabilities + np.log([1, 1, 2]))
    assert gap(replace(SIZES, log_probabilities=wrong))[0] > ex.LIMIT


@pytest.mark.parametrize("rows", [2, 1024, 10**7])
def test_the_prior_is_a_distribution_with_usable_rates(rows):
    prior = adaptive.prior_on_sizes(rows)
    assert np.exp(prior.log_probabilities).sum() == pytest.approx(1)
    assert 0 < min(prior.inclusions) <= max(prior.inclusions) < 1


@pytest.mark.slow
def test_every_chain_finds_a_faint_step_in_a_long_table():
    rng = np.random.default_rng(0)
    x = rng.random((16_384, 1))
    model = BesovRegressor(architecture="theorem", chains=8, draws=40, random_state=0, n_jobs=1)
    model.fit(x, 0.3 * (x[:, 0] > 0.4) + rng.standard_normal(len(x)))
    rises = np.diff(model.sample_function([[0.2], [0.7]])).reshape(8, -1).mean(axis=1)
    np.testing.assert_allclose(rises, 0.3, atol=0.07)


def test_a_classifier_is_refused():
    with pytest.raises(InputError, match="is for regression"):
        BesovClassifier(architecture="theorem").fit([[0], [1]], [0, 1])


DATA = simulate("cusp", 200, random_state=0)
X, Y = DATA[["x"]], DATA["y"]
SETTINGS = {"architecture": "theorem", "chains": 2, "draws": 12, "random_state": 0, "n_jobs": 1}


@pytest.fixture(scope="module")
def model():
    return BesovRegressor(**SETTINGS).fit(X, Y)


def assert_same(one, other):
    np.testing.assert_array_equal(one.draws_.sizes, other.draws_.sizes)
    np.testing.assert_array_equal(one.sample_function(X), other.sample_function(X))


def test_every_draw_fits_within_its_size(model):
    draws = model.draws_
    assert len(set(draws.sizes)) > 1
    assert (draws.networks.sizes[:, 1:-1].max(axis=1) <= adaptive.WIDTH * draws.sizes).all()


def test_a_saved_fit_loads_and_extends(model, tmp_path):
    model.save(tmp_path / "model")
    loaded, again = load(tmp_path / "model"), BesovRegressor(**SETTINGS).fit(X, Y)
    assert loaded.specification_ == model.specification_
    assert_same(loaded, model)
    assert_same(loaded.extend(3), again.extend(3))
    assert len(loaded.draws_.sizes) == 30


def test_the_number_of_cores_changes_nothing(model):
    assert_same(BesovRegressor(**SETTINGS | {"n_jobs": 2}).fit(X, Y), model)


@pytest.mark.slow
@pytest.mark.parametrize("while_drawing", [False, True])
def test_a_killed_fit_resumes_from_its_checkpoint(model, tmp_path, monkeypatch, while_drawing):
    advance, rounds = run.SparseRun.advance, []

    def killed(self):
        if self.draws() is not None if while_drawing else len(rounds) == 2:
            raise SystemExit
        rounds.append(advance(self))

    with monkeypatch.context() as patch:
        patch.setattr(run.SparseRun, "advance", killed)
        patch.setattr(run, "_BATCH_SECONDS", 0)
        patch.setattr(driver, "CHECKPOINT_SECONDS", 0)
        patch.setattr(driver, "_WORK_PER_WRITE", 0)
        with pytest.raises(SystemExit):
            BesovRegressor(**SETTINGS).fit(X, Y, checkpoint=tmp_path / "run")
    assert (tmp_path / "run").exists()
    assert_same(BesovRegressor(**SETTINGS).fit(X, Y, checkpoint=tmp_path / "run"), model)


@pytest.mark.slow
def test_the_summary_gives_the_size_and_warns_at_the_top_of_its_range(model):
    text, median = " ".join(model.summary().split()), np.sort(model.draws_.sizes)[11]
    assert f"size N is about {median} (95% interval" in text
    assert "of the 1 to 35 that" in text
    assert "may need a larger network" not in text
    fit, piled = model._fit, np.repeat([34, 35], 12)
    fit = replace(fit, posterior=replace(fit.posterior, draws=replace(fit.draws, sizes=piled)))
    assert "largest in 50% of the draws" in on_size(fit)[0].text
    assert on_size(fit)[0].level == "warning"


@pytest.mark.slow
def test_the_report_gives_the_size_and_not_the_first_width(model, tmp_path):
    write_report(model, tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    assert "of width 20 times the learned size N" in page
    assert "size N is about" in page
