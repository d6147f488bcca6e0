import json
from dataclasses import replace

import numpy as np
import pytest

from besovnet import BesovClassifier, BesovRegressor, theory
from besovnet.cli import main
from besovnet.engines import sparse
from besovnet.errors import InputError
from besovnet.likelihoods.counts import CountSettings
from besovnet.likelihoods.gaussian import GaussianSettings
from besovnet.model.priors import CustomPrior, Gaussian, SpikeAndSlab, Uniform
from besovnet.model.specification import Architecture, Hyperprior, LayerPrior, Specification

DESIGN = theory.design(100, 1, 0.63, c=0.043)
PRIOR = theory.calibrate("spike-uniform", DESIGN)


def literal(prior=PRIOR, depth=DESIGN.L, width=DESIGN.W):
    layers = (LayerPrior(prior, prior),) * depth
    return Specification(
        Architecture(depth - 1, width), layers, GaussianSettings(sd=0.2), unit_cube=True
    )


def check(specification, **changes):
    settings = {"rows": 100, "inputs": 1, "bound": 5, "s": 0.63, "largest": 2, "exact": True}
    return theory.hypotheses(specification, **settings | changes)


def named(found, status):
    return [item.name for item in found if item.status == status]


@pytest.mark.parametrize("c", [None, 0.043])
def test_the_theorems_own_model_is_covered(c):
    found = check(literal(), c=c)
    assert found.covered is True
    assert named(found, "assumed") == ["True function", "Data"]
    assert "no error bar" in str(found)
    assert "rests on (18′)" in found.summary


LAYERS = "Prior of layers 1 to 39"
WIDE = replace(literal().stack[0], kernel="rough")


@pytest.mark.parametrize(
    ("specification", "changes", "missed"),
    [
        (replace(literal(), likelihood=GaussianSettings()), {}, ["Known σ"]),
        (
            replace(literal(), likelihood=GaussianSettings("student")),
            {},
            ["Gaussian noise", "Known σ"],
        ),
        (
            replace(literal(), likelihood=CountSettings("poisson")),
            {},
            ["Gaussian noise", "Known σ"],
        ),
        (literal(), {"weighted": True}, ["Gaussian noise"]),
        (literal(), {"set_aside": 1}, ["Data"]),
        (replace(literal(), linear=True), {}, ["Network alone"]),
        (replace(literal(), members=(WIDE,)), {}, ["Network alone"]),
        (replace(literal(), members=literal().stack * 2), {}, ["Posterior"]),
        (replace(literal(), unit_cube=False), {}, ["Domain"]),
        (literal(depth=38), {}, ["Depth"]),
        (literal(width=200), {}, ["Width"]),
        (literal(replace(PRIOR, spike_sd=0)), {}, [LAYERS]),
        (literal(replace(PRIOR, spike_sd=1e-20)), {}, ["Sparsity", LAYERS]),
        (literal(theory.calibrate("gaussian-mixture", DESIGN)), {"c": 0.043}, [LAYERS]),
        (literal(theory.calibrate("student", DESIGN)), {"c": 0.043}, [LAYERS]),
        (literal(), {"c": 0.05}, [LAYERS]),
        (literal(), {"bound": None}, ["Bound F"]),
        (literal(), {"largest": 6}, ["Bound F"]),
        (literal(), {"exact": False}, ["Posterior"]),
    ],
)
def test_each_departure_is_named(specification, changes, missed):
    found = check(specification, **changes)
    assert named(found, "not met") == missed
    assert found.covered is False


def test_each_layer_is_judged_apart():
    menus = Hyperprior((0.01, 0.1), (0.5, 0.5), (PRIOR.slab,), (1.0,))
    first, last = LayerPrior(PRIOR, PRIOR, menus), LayerPrior(PRIOR, Gaussian(1))
    found = check(replace(literal(), layers=(first, *literal().layers[2:], last)))
    assert named(found, "not met") == ["One density", "Prior of layer 1", "Prior of layer 39"]
    assert "Prior of layers 2 to 38" in named(found, "met")


def test_what_cannot_be_decided_is_never_claimed():
    assert named(check(literal(), s=None), "undecided") == ["Depth", "Width", LAYERS]
    assert named(check(literal(), largest=None), "undecided") == ["Bound F"]
    thin = SpikeAndSlab(1e-200, Uniform(DESIGN.B), 1e-200)
    own = theory.calibrate(SpikeAndSlab(1, CustomPrior(lambda t: -abs(t), bound=DESIGN.B)), DESIGN)
    for prior in (thin, own):
        found = check(literal(prior))
        assert (named(found, "undecided"), found.covered) == ([LAYERS], None)


@pytest.mark.parametrize("d", [1, 2, 7])
@pytest.mark.parametrize(("s", "p"), [(0.001, 2), (0.001, "inf"), (0.9, 2), (4, 1)])
def test_without_s_no_real_design_is_ruled_out(d, s, p):
    design = theory.design(50, d, s, p)
    found = check(literal(depth=design.L, width=design.W), rows=50, inputs=d, s=None)
    assert {"Depth", "Width"} <= set(named(found, "undecided"))


def test_without_s_a_small_network_is_ruled_out():
    found = check(literal(depth=4, width=32), inputs=2, s=None)
    assert named(found, "not met") == ["Depth", "Width"]


def test_the_default_fit_falls_outside_from_python_and_from_its_file(tmp_path, capsys):
    model = BesovRegressor(chains=2, draws=20, random_state=0)
    with pytest.raises(InputError, match="fitted"):
        theory.check_fit(model)
    X = np.linspace(0, 1, 40)[:, None]
    model.fit(X, (X[:, 0] > 0.5) + 0.1 * np.random.default_rng(0).standard_normal(40))
    found = theory.check_fit(model, s=0.63)
    assert found.covered is False
    assert {"Known σ", "Depth", "One density", "Prior of layer 1"} <= set(named(found, "not met"))
    assert {"Gaussian noise", "Network alone", "Posterior"} <= set(named(found, "not met"))
    assert "a linear part and a Gaussian process" in str(found)

    model.save(tmp_path / "model")
    with pytest.raises(SystemExit, match="0"):
        main(["check-fit", str(tmp_path / "model"), "--s", "0.63", "--json"])
    assert json.loads(capsys.readouterr().out) == found.to_dict()
    with pytest.raises(SystemExit, match="0"):
        main(["check-fit", str(tmp_path / "model")])
    assert "not met    Known σ" in capsys.readouterr().out


def test_weights_families_and_classes_take_a_fit_outside():
    X = np.linspace(0, 1, 40)[:, None] ** 4  # uneven, so that the encoder adds the column's ranks
    y, quick = np.arange(40) // 10, {"chains": 2, "draws": 5, "random_state": 0}
    model = BesovRegressor(architecture="theorem", s=0.9, p=1, noise=0.5, **quick)
    assert theory.check_fit(model.fit(X, y, sample_weight=np.full(40, 2.0))).covered is True
    weighted = theory.check_fit(model.fit(X, y, sample_weight=1 + y))
    assert named(weighted, "not met") == ["Gaussian noise"]
    counts = theory.check_fit(model.set_params(noise="auto", family="poisson").fit(X, y))
    assert {"Gaussian noise", "Known σ"} <= set(named(counts, "not met"))
    classes = theory.check_fit(BesovClassifier(**quick).fit(X, y > 1))
    assert "Gaussian noise" in named(classes, "not met")


@pytest.mark.parametrize(
    ("x", "covered"),
    [
        (np.arange(60) % 2, False),
        (np.arange(60) % 12, False),
        (np.maximum(np.arange(60), 20), False),
        (np.maximum(np.arange(60), 2), True),
    ],
)
def test_an_input_with_few_values_has_no_density(x, covered):
    model = BesovRegressor(architecture="theorem", s=0.9, p=1, noise=0.5, random_state=0)
    model.set_params(chains=2, draws=5, n_jobs=1).fit(x[:, None] / 2, x / x.max())
    found = theory.check_fit(model)
    assert (found.covered, named(found, "not met")) == (covered, ["Data"] * (not covered))


def any_size(rows, drawn, **changes):
    specification = sparse.specify(
        rows, 1, architecture="theorem", likelihood=GaussianSettings(sd=0.2)
    )
    return specification, check(
        specification, rows=rows, drawn_sizes=drawn, **{"s": None} | changes
    )


def test_sizes_meet_the_conditions_only_between_the_cube_root_of_n_and_a_quarter_more():
    found = any_size(4096, range(1, 31))[1]
    assert named(found, "not met") == ["One size", "Given N = 1 to 16", "Given N = 20 to 30"]
    assert "Given N = 17 to 19" in named(found, "met")
    assert [size.K for size in found.sizes[1:]] == pytest.approx(80 / np.arange(2, 31))
    assert "not proved by Theorem 3" in found.summary
    assert any_size(4096, [18])[1].covered is any_size(4096, [])[1].covered is False
    assert "N = 20, as do 25% of" in str(any_size(4096, [18, 19, 20, 21], s=0.9, p=1)[1])
    assert "N = 20, as do 0% of" in str(any_size(4096, [20], s=0.9)[1])


@pytest.mark.parametrize(("rows", "N"), [(256, 7), (256, 8), (4096, 19), (4096, 21), (4096, 256)])
def test_each_size_is_judged_as_the_checker_judges_its_design(rows, N):
    specification, found = any_size(rows, [N])
    (size,), start = found.sizes, specification.layers[0].weights
    plan = theory.design(rows, 1, size.s + 1e-12, size.p, K=4.001)
    assert (plan.N, plan.L, plan.W, plan.S) == (N, size.L, size.W, size.S)
    assert pytest.approx(start.slab.bound) == plan.B
    prior = replace(start, inclusion=specification.sizes.inclusions[N - 1])
    conditions = theory.check_conditions(prior, plan)
    assert conditions["shape"].holds
    assert 40 * prior.spike_sd < plan.a_n
    assert conditions["17"].holds == (f"Given N = {N}" in named(found, "met"))


def test_a_fit_that_learned_its_size_is_checked_from_its_file(tmp_path, capsys):
    X = np.linspace(0, 1, 40)[:, None]
    model = BesovRegressor(architecture="theorem", chains=2, draws=10, random_state=0, n_jobs=1)
    model.fit(X, (X[:, 0] > 0.5) + 0.1 * np.random.default_rng(0).standard_normal(40))
    model.save(tmp_path / "model")
    with pytest.raises(SystemExit, match="0"):
        main(["check-fit", str(tmp_path / "model"), "--json"])
    found, drawn = json.loads(capsys.readouterr().out), model.draws_.sizes
    assert found["covered"] is False
    chances = {size["N"]: size["probability"] for size in found["sizes"]}
    assert chances == {N: np.mean(drawn == N) for N in drawn}
    assert {"Known σ", "One size"} <= set(named(theory.check_fit(model), "not met"))
