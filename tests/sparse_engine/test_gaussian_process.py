"""The Gaussian process keeps the stated posterior, at the rows and away from them."""

from dataclasses import replace

import exactness as ex
import numpy as np
import pytest
import stated_kernels
from exactness import LIMIT
from likelihood_cases import (
    CASES,
    COUNTED,
    TAME,
    case_of,
    joint_gap,
    narrow_priors,
    posterior_gap,
    with_poor_approximation,
)

from besovnet.engines.sparse.running import chain as chain_module
from besovnet.engines.sparse.wide.basis import Basis, Settings
from besovnet.engines.sparse.wide.sampler import WideSampler, WideState
from besovnet.likelihoods.conditionals import Working
from besovnet.model.kernels import LINEAR, POLYNOMIALS, ProcessGroup, matern
from besovnet.model.observations import StandardRows
from besovnet.model.priors import Gaussian, SpikeAndSlab
from besovnet.model.specification import LayerPrior

ROUGH = Settings(0, (1.0, 0.4), size=0.5, landmarks=5)
KERNELS = {
    "rough": {"kernel": ROUGH},
    "smooth": {"kernel": ROUGH._replace(order=2, rates=(2.5, 1.5))},
    "landmarks": {"kernel": ROUGH._replace(order=1, landmarks=3)},
    "linear": {"kernel": ROUGH._replace(order=LINEAR)},
    "repeats": {"kernel": ROUGH, "rows": (0, 1, 1, 0, 3)},
}
NO_UNITS = (
    *TAME[:-1],
    LayerPrior(SpikeAndSlab(1e-12, Gaussian(1)), SpikeAndSlab(1.0, Gaussian(0.7))),
)
slow = pytest.mark.slow


@pytest.fixture(autouse=True)
def _narrow_priors(monkeypatch):
    narrow_priors(monkeypatch)


def process_case(name, kernel="rough", has_units=True, simulated=True):
    case = replace(case_of(name, simulated=simulated), **KERNELS[kernel])
    if name.split()[-1] in ("poisson", "negbin", "lognormal", "hurdle"):
        # The sd is half-Cauchy, and under a log link its tail gives a huge y.
        case = replace(case, kernel=case.kernel._replace(size=0.1))
    if name.endswith("lognormal"):
        # Direct draws of f still reach 10⁴, and y = exp(spread (f + noise)) must stay a float. The
        # sampler sees only log(y) / spread, so a small spread makes its task no easier.
        case = replace(case, likelihood=replace(case.likelihood, spread=0.01))
    return case if has_units else replace(case, layers=NO_UNITS, has_units=False)


def each(cases, *quick):
    marked = [pytest.param(*case, marks=() if case in quick else slow) for case in cases]
    return pytest.mark.parametrize(("name", "kernel", "has_units"), marked)


@each(
    [
        *(
            (name, "rough", has_units)
            for name in CASES
            for has_units in (True, False)
            if has_units or not name.startswith("flexible ")  # A stack gives these a network.
        ),
        *(
            (n, kernel, False)
            for n in ("constant", "student", "poisson")
            for kernel in [*KERNELS][1:]
        ),
        ("student", "repeats", True),
        ("constant", "landmarks", True),
    ],
    ("constant", "landmarks", True),
    ("constant", "repeats", False),
    ("student", "repeats", True),
    ("two classes", "rough", True),
)
def test_joint_distribution(name, kernel, has_units, request):
    sweeps = 6000 if request.node.get_closest_marker("slow") else 1200
    gap, feature = joint_gap(process_case(name, kernel, has_units), sweeps)
    assert gap < LIMIT, feature


@slow
@pytest.mark.parametrize("name", ["constant", "student", *sorted(COUNTED.intersection(CASES))])
def test_weights_and_repeated_rows_match_importance_sampling(name):
    # The sd of the process for the beta's point masses mixes slowly, so its standard error is only
    # right in a longer run.
    sweeps = 16_000 if name == "beta" else 4800
    gap, feature = posterior_gap(process_case(name, "repeats", simulated=False), sweeps)
    assert gap < LIMIT, feature


def poorly_approximated(name, monkeypatch):
    case = replace(case_of(name), kernel=ROUGH._replace(size=0.3))
    return case, with_poor_approximation(name, monkeypatch, case)


@pytest.mark.parametrize("name", ["poisson", pytest.param("two classes", marks=slow)])
def test_the_correction_makes_a_poor_approximation_exact(name, monkeypatch):
    case, chain = poorly_approximated(name, monkeypatch)
    gap, feature = joint_gap(case, 1600, chain)
    assert gap < LIMIT, feature


@slow
def test_a_missing_correction_is_caught(monkeypatch):
    case, chain = poorly_approximated("poisson", monkeypatch)
    update = chain.wide[0].update
    chain.wide[0].update = lambda working, *rest: update(working._replace(correction=None), *rest)
    assert joint_gap(case, 1600, chain)[0] > LIMIT


def gap_of_corrected_units():
    """Geweke's test of the units' update alone, with half of the likelihood in its correction.

    The process changes only when it is drawn afresh from its prior. Its own update would absorb
    most of what a wrong update of the units left unexplained, and so hide the fault.
    """
    case = process_case("constant")
    chain = ex.new_chain(case, 0)
    chain.effort = replace(chain.effort, blocks=4)
    chain.wide[0].update_with_noise = lambda residuals, weights, scale, *_: scale

    def update_in_halves(network, gaussian, update=chain.update):
        response, half = gaussian.response, gaussian.precision / 2
        return update(network, Working(response, half, lambda f: -half @ (response - f) ** 2 / 2))

    chain.update = update_in_halves
    return joint_gap(case, 2000, chain)


def test_the_correction_of_the_units_counts_the_process():
    gap, feature = gap_of_corrected_units()
    assert gap < LIMIT, feature


@slow
def test_units_that_are_corrected_without_the_process_are_caught(monkeypatch):
    def beside(working, others):
        return working._replace(response=working.response - others)

    monkeypatch.setattr(chain_module, "_beside", beside)
    assert gap_of_corrected_units()[0] > 2 * LIMIT


def change_in_updates(kernel, with_noise, stated_size=0.5, pairs=500):
    """Under uneven weights, updates keep the joint distribution of the process and y."""
    case, rng = process_case("constant", kernel), np.random.default_rng(0)
    stated, weights = case.stated, case.data.weights
    # Precisions that are not the basis's own weights need the latent response.
    basis = (case if with_noise else replace(case, weight=tuple(weights[::-1]))).basis
    process = WideSampler(basis, WideState(1.0, np.zeros(0)))
    sds, values = ex.direct_gaussian_process(
        replace(case, kernel=case.kernel._replace(size=stated_size)), pairs, rng
    )
    scales = stated.prior(pairs, rng)["noise_scale"]
    y, after = stated.simulate({"noise_scale": scales}, values[:, None], rng), []
    for sd, own, scale, response in zip(sds, values, scales, y, strict=True):
        ex.set_gaussian_process(process, sd, own)
        for _ in range(3):
            if with_noise:
                scale = process.update_with_noise(
                    response - process.values, weights, scale, case.likelihood, rng
                )
            else:
                process.update(Working(response, weights / scale**2), process.values, rng)
        after.append((process.sd, process.values, scale))

    def features(sds, values, scales):
        found = ex.data_summaries(stated, {"noise_scale": scales}, values[:, None], y)
        return found | ex.gaussian_process_summaries(case, sds, values)

    after = map(np.array, zip(*after, strict=True))
    return ex.worst_change(features(sds, values, scales), features(*after))


@pytest.mark.parametrize("with_noise", [False, True])
@pytest.mark.parametrize("kernel", KERNELS)
def test_each_update_keeps_the_joint_distribution(kernel, with_noise):
    gap, feature = change_in_updates(kernel, with_noise)
    assert gap < LIMIT, feature


def test_a_wrong_prior_for_the_sd_is_caught():
    assert change_in_updates("rough", True, stated_size=0.2)[0] > LIMIT


@pytest.mark.parametrize("order", POLYNOMIALS)
def test_the_kernels_are_materns(order):
    left, right = np.random.default_rng(0).normal(0, 2, (2, 7, 3))
    expected = stated_kernels.covariance(order, left, right)
    np.testing.assert_allclose(matern(order, left, right.T.copy()), expected, rtol=1e-10)


@pytest.mark.parametrize(
    ("order", "inputs", "landmarks"),
    [
        (0, 1, 99),
        (0, 3, 99),
        (1, 2, 99),
        (2, 1, 99),
        (2, 3, 99),
        (4, 2, 99),
        (2, 2, 8),
        (LINEAR, 40, 99),
        (LINEAR, 40, 0),
    ],
)
def test_draws_follow_the_gaussian_process_between_and_beyond_the_rows(order, inputs, landmarks):
    """The waves are a fixed sample of the spectrum, so only the mean is exact off the rows."""
    rng, sd, noise, count = np.random.default_rng(0), 1.3, 0.1, 1500
    X, weights = rng.uniform(-1, 1, (20, inputs))[np.arange(24) % 20], rng.uniform(0.5, 2, 24)
    y, rates = np.sin(3 * X[:, 0]), np.linspace(3, 1, inputs) / inputs * np.sqrt(max(order, 1))
    new = np.vstack([X[:5], rng.uniform(-1, 1, (30, inputs)), rng.uniform(1, 3, (15, inputs))])
    basis = Basis.of(Settings(order, rates, 1.0, landmarks), StandardRows(X, y, weights))
    process, parts = WideSampler(basis, WideState(sd, np.zeros(0))), []
    process._draw_sd = lambda *_: sd
    for _ in range(count):
        process.update(Working(y, weights / noise**2), process.values, rng)
        parts.append(process.draw(rng))
    (group,) = ProcessGroup.each(parts)
    drawn = group(new)
    np.testing.assert_allclose(drawn[-1, :5], process.values[:5], atol=1e-4)

    points = (np.vstack([X, new]) - X.mean(axis=0)) * rates
    prior = sd**2 * stated_kernels.covariance(order, points, points)
    if landmarks < len(X):
        span = points[:19] if order == LINEAR else basis.kernel.landmarks.T.astype(float)
        prior = sd**2 * stated_kernels.in_span(order, points, points, span)
    gains = np.linalg.solve(prior[:24, :24] + np.diag(noise**2 / weights), prior[:24, 24:])
    sds = np.sqrt(np.diag(prior[24:, 24:] - prior[24:, :24] @ gains))
    assert np.abs((drawn.mean(axis=0) - y @ gains) / sds).max() < LIMIT / np.sqrt(count)
    ratios = drawn.std(axis=0) / sds
    has_waves = len(basis.kernel.frequencies) > 0
    np.testing.assert_allclose(
        ratios[: 5 if has_waves else None], 1, atol=LIMIT / np.sqrt(2 * count)
    )
    np.testing.assert_allclose(ratios, 1, atol=0.25)
    assert [ratios[5:35].mean(), ratios[35:].mean()] == pytest.approx([1, 1], abs=0.1)
