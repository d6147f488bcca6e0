import json
import math
import pickle

import mpmath
import numpy as np
import pytest
from scipy import integrate, stats

from besovnet.errors import InputError
from besovnet.model.priors import (
    CustomPrior,
    Gaussian,
    Horseshoe,
    Laplace,
    SpikeAndSlab,
    Student,
    Uniform,
    prior_from_dict,
    prior_to_dict,
)

PRIORS = [
    Gaussian(2),
    Laplace("1e-500"),
    Uniform(3),
    Student(3, 1),
    Student(500, 1),
    Student(0.05, 1),
    Student(0.3, 0.3, 2000),
    Student(3, 100, 1),
    Horseshoe(1e-140),
    SpikeAndSlab(0.1, Uniform(8), 1e-140),
    SpikeAndSlab(0.1, Student(3, 1, 8), "1e-500"),
    SpikeAndSlab(0.3, Gaussian(1), 0.1),
    SpikeAndSlab(0.3, Gaussian(0.1), 1),
    SpikeAndSlab(1, Laplace(1), 0.1),
]
LOG_TAILS = -np.array([1e-100, 1e-20, 1e-8, 1e-3, 0.3, 0.7, 1.5, 2.4, 5, 12])


def through_json(prior):
    return prior_from_dict(json.loads(json.dumps(prior_to_dict(prior), allow_nan=False)))


@pytest.mark.parametrize("prior", PRIORS, ids=str)
def test_quantile_tail_and_density_agree(prior):
    log_sizes = prior.log_size_at(LOG_TAILS)
    np.testing.assert_allclose(prior.log_tail_at(log_sizes), LOG_TAILS, rtol=1e-10)
    for log_size, log_tail in zip(log_sizes[3:-1], LOG_TAILS[3:-1], strict=True):
        t = mpmath.exp(log_size)
        assert float(prior.log_tail(t)) == pytest.approx(log_tail, rel=1e-10)
        inner, outer = (mpmath.exp(prior.log_tail(t * k)) for k in (1 - 1e-5, 1 + 1e-5))
        slope = (inner - outer) / (4e-5 * t)
        assert float(slope / mpmath.exp(prior.log_density(-t))) == pytest.approx(1, rel=1e-6)


@pytest.mark.parametrize("prior", [p for p in PRIORS[:9] if p.support == math.inf], ids=str)
def test_quantiles_reach_tails_below_float64(prior):
    deep = -np.array([100, 599, 601, 700, 5000, 1e9])
    np.testing.assert_allclose(prior.log_tail_at(prior.log_size_at(deep)), deep, rtol=1e-9)


@pytest.mark.parametrize(
    ("prior", "distribution"),
    [
        (Gaussian(2), stats.norm(0, 2)),
        (Laplace(0.5), stats.laplace(0, 0.5)),
        (Uniform(9), stats.uniform(-9, 18)),
        (Student(1, 3), stats.cauchy(0, 3)),
        (Student(4.5, 2), stats.t(4.5, 0, 2)),
    ],
)
def test_against_scipy(prior, distribution):
    for t in (0, 0.2, 1.7, 8.5):
        assert float(prior.log_density(t)) == pytest.approx(distribution.logpdf(t))
        assert float(prior.log_tail(t)) == pytest.approx(math.log(2) + distribution.logsf(t))
    assert (
        stats.kstest(prior.sample(np.random.default_rng(0), 20_000), distribution.cdf).pvalue > 1e-3
    )


def test_draws_match_constructions_by_hand():
    rng = np.random.default_rng(1)
    normal, student = rng.standard_normal(40_000), 2 * rng.standard_t(0.5, 40_000)
    by_hand = {
        Horseshoe(3): 3 * normal * rng.standard_cauchy(40_000),
        Student(0.5, 2, 10): student[abs(student) < 10],
        SpikeAndSlab(0.3, Gaussian(5), 0.1): normal * np.where(rng.random(40_000) < 0.3, 5, 0.1),
    }
    for prior, expected in by_hand.items():
        assert stats.ks_2samp(prior.sample(rng, 40_000), expected).pvalue > 1e-3


def test_a_truncated_student_is_renormalised_and_keeps_its_edge():
    prior = Student(0.3, 0.3, 20)
    assert integrate.quad(lambda t: math.exp(prior.log_density(t)), 0, 20)[0] == pytest.approx(0.5)
    assert prior.log_density(20) > prior.log_density(20.001) == prior.log_tail(20) == -math.inf


def test_the_exact_spike_holds_zeros():
    prior = SpikeAndSlab(0.25, Uniform(2))
    sizes = np.exp(prior.log_size_at(np.log([1, 0.5, 0.25, 0.125])))
    np.testing.assert_allclose(sizes, [0, 0, 0, 1])
    assert np.mean(prior.sample(np.random.default_rng(0), (200, 200)) == 0) == pytest.approx(
        0.75, abs=0.01
    )


def test_tails_far_outside_float64():
    assert mpmath.almosteq(Gaussian("1e-500").log_tail(1), mpmath.mpf("-5e999"), 1e-12)
    assert float(Student(1, "1e-500").log_tail(1)) == pytest.approx(
        math.log(2 / math.pi) - 500 * math.log(10)
    )
    assert SpikeAndSlab(0.5, Uniform(1), "1e-5000000").log_density(1) == math.log(0.25)


@pytest.mark.parametrize("prior", PRIORS, ids=str)
def test_round_trips_are_exact(prior):
    assert through_json(prior) == pickle.loads(pickle.dumps(prior)) == prior


@pytest.mark.parametrize(
    "make",
    [
        lambda: Gaussian(0),
        lambda: Laplace(math.nan),
        lambda: Uniform(math.inf),
        lambda: Horseshoe("wide"),
        lambda: Student(-1, 1),
        lambda: SpikeAndSlab(1.5, Uniform(1)),
        lambda: SpikeAndSlab(0.5, "uniform"),
        lambda: SpikeAndSlab(0.5, Uniform(1), -1),
        lambda: prior_from_dict({"kind": "os.system"}),
        lambda: prior_from_dict({"kind": "gaussian"}),
        lambda: prior_from_dict({"kind": "table", "nodes": [1, 0], "heights": [0, 0]}),
    ],
)
def test_bad_settings_are_refused(make):
    with pytest.raises(InputError):
        make()


def two_gaussians(t):
    return mpmath.log(0.9e40 * mpmath.npdf(t * 1e40) + 0.1 * mpmath.npdf(t))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "known"),
    [
        ((lambda t: 7 - t * t / 2, 3), Gaussian(3)),
        ((lambda t: -mpmath.log1p(t * t), "1e-500"), Student(1, "1e-500")),
        ((stats.t(3).logpdf, 2, 30), Student(3, 2, 30)),
        ((lambda t: np.log(np.exp(-abs(t))),), Laplace(1)),
        ((lambda t: 0.0 if abs(t) < 3 else -math.inf,), Uniform(3)),
        ((two_gaussians,), SpikeAndSlab(0.1, Gaussian(1), 1e-40)),
    ],
    ids=["gaussian", "cauchy", "scipy", "underflowing", "cliff", "mixture"],
)
def test_a_custom_density_matches_the_closed_form(arguments, known):
    custom, log_tails = CustomPrior(*arguments), LOG_TAILS[2:-1]
    log_sizes = known.log_size_at(log_tails)
    for prior in (custom, through_json(custom)):
        np.testing.assert_allclose(prior.log_size_at(log_tails), log_sizes, atol=1e-3, rtol=0)
        np.testing.assert_allclose(prior.log_tail_at(log_sizes), log_tails, rtol=3e-4)
        for t in map(mpmath.exp, log_sizes):
            assert abs(prior.log_density(t) - known.log_density(t)) < 1e-4
        assert prior.support == pytest.approx(known.support)


def test_a_custom_density_knows_its_far_tail_or_says_that_it_does_not():
    far = mpmath.mpf("1e400")
    exact = CustomPrior(lambda t: -mpmath.log1p(t * t))
    assert float(exact.log_tail(far)) == pytest.approx(float(Student(1, 1).log_tail(far)))
    steep = CustomPrior(lambda t: -t * t / 2)
    for t in (30, 1e4, 1e7, far):
        assert float(steep.log_tail(t) / Gaussian(1).log_tail(t)) == pytest.approx(1, rel=1e-4)
    overflowing = CustomPrior(lambda t: -math.log1p(t * t))
    assert mpmath.isnan(overflowing.log_tail(far))
    assert mpmath.isnan(overflowing.log_density(far))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda t: -((t - 1) ** 2), "symmetric"),
        (lambda t: -mpmath.log1p(abs(t)), "no finite integral"),
        (lambda t: -2 * mpmath.log(abs(t)), "around 0"),
        (lambda t: math.nan, "no finite value"),
        (lambda t, u: 0, "failed at.*argument"),
        ("gaussian", "needs a function"),
    ],
)
def test_a_bad_density_is_refused(function, message):
    with pytest.raises(InputError, match=message):
        CustomPrior(function)
