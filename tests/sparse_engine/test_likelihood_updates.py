"""Every likelihood that is sampled keeps the posterior that it states."""

from dataclasses import replace

import exactness as ex
import numpy as np
import pytest
from exactness import LIMIT, new_chain
from likelihood_cases import (
    CASES,
    SAMPLED,
    VARIANTS,
    case_of,
    fixed_y,
    joint_gap,
    narrow_priors,
    posterior_gap,
    with_poor_approximation,
)
from stated_likelihoods import STATED

from besovnet.engines.sparse.moves.table import Move
from besovnet.likelihoods import (
    KINDS,
    arms,
    beta,
    binomial,
    classes,
    conditionals,
    counts,
    flexible,
    hazards,
    hurdle,
    likelihood_of,
    log_f,
)
from besovnet.likelihoods.base import State
from besovnet.likelihoods.conditionals import Curved, Expansion, Logistic

slow = pytest.mark.slow
# Each of these takes its own path through a likelihood when an optional column is absent.
WITHOUT_A_COLUMN = {
    "hurdle without exposure": replace(
        case_of("hurdle"),
        exposure=None,
        likelihood=replace(case_of("hurdle").likelihood, exposure=1.0),
    ),
    "hazards without late entry": replace(case_of("hazards"), entry=None),
    "proportional without late entry": replace(case_of("proportional"), entry=None),
}
FORMS = {name: case_of(name) for name in CASES} | WITHOUT_A_COLUMN
# The forms whose networks all get a quadratic approximation and its correction.
QUADRATIC = [
    name
    for name in FORMS
    if name.split()[0]
    in ("poisson", "negbin", "hurdle", "beta", "binomial", "hazards", "proportional")
    or name.startswith("flexible ")
]
QUICK_SWEEPS = 2000


@pytest.fixture(autouse=True)
def _narrow_priors(monkeypatch):
    narrow_priors(monkeypatch)


def test_every_sampled_likelihood_is_stated_afresh():
    assert sorted(STATED) == SAMPLED


@pytest.mark.parametrize("name", FORMS)
@pytest.mark.parametrize("sweeps", [QUICK_SWEEPS, pytest.param(12_000, marks=slow)])
def test_joint_distribution(name, sweeps):
    gap, feature = joint_gap(FORMS[name], sweeps)
    assert gap < LIMIT, feature


@slow
@pytest.mark.parametrize("name", CASES)
def test_joint_distribution_with_a_linear_part(name):
    gap, feature = joint_gap(case_of(name, linear=True), 8000)
    assert gap < LIMIT, feature


@slow
@pytest.mark.parametrize("name", QUADRATIC)
def test_a_tempered_likelihood_is_caught_by_the_quick_test(name):
    case = FORMS[name]
    chain = new_chain(replace(case, weight=(0.25,) * len(ex.X)), 0)
    assert joint_gap(case, QUICK_SWEEPS, chain)[0] > LIMIT


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=() if name == "poisson" else slow)
        for name in SAMPLED
        if not KINDS[name].has_noise_network
    ]
    + [pytest.param(name, marks=slow) for name in VARIANTS],
)
def test_weights_exposure_and_levels_match_importance_sampling(name):
    """Noise networks are left to Geweke's test, since a few draws would take all the weight."""
    sweeps = 7200 if name in ("hazards", "proportional") else 2400  # These two mix slowly.
    gap, feature = posterior_gap(case_of(name, linear=True, simulated=False), sweeps)
    assert gap < LIMIT, feature


def test_weights_that_are_left_out_are_caught():
    case = case_of("poisson", linear=True, simulated=False)
    assert posterior_gap(case, 1200, new_chain(replace(case, weight=None), 0))[0] > LIMIT


def parameter_change(name, pairs=400, updates=6):
    """With the networks fixed, updates keep the joint distribution of the parameters and y."""
    case, rng = case_of(name), np.random.default_rng(4)
    likelihood, stated = likelihood_of(case.likelihood), case.stated
    fitted = rng.normal(0, 0.7, (pairs, len(case.networks), len(ex.X)))
    before = stated.prior(pairs, rng)
    y, after = stated.simulate(before, fitted, rng), {key: [] for key in before}
    for pair in range(pairs):
        parameters = {key: before[key][pair] for key in before}
        data = stated.observe(case.data, y[pair])
        for _ in range(updates):
            next(likelihood.conditionals(State(parameters, data, fitted[pair], rng)))
        for key in before:
            after[key].append(parameters[key])
    after = {key: np.array(values) for key, values in after.items()}
    assert all(np.mean(after[key] != before[key]) > 0.7 for key in before)
    return ex.worst_change(*(ex.data_summaries(stated, p, fitted, y) for p in (before, after)))


@pytest.mark.parametrize("pairs", [400, pytest.param(5000, marks=slow)])
@pytest.mark.parametrize(
    "name",
    [name for name in SAMPLED if case_of(name).stated.prior(1, np.random.default_rng(0))]
    + ["hazards with arms"],
)
def test_the_likelihoods_own_parameters_keep_their_prior(name, pairs):
    gap, feature = parameter_change(name, pairs)
    assert gap < LIMIT, feature


@pytest.mark.parametrize(
    ("name", "module", "pairs"),
    [
        ("negbin", counts, 400),
        ("ordinal", classes, 400),
        pytest.param("binomial", binomial, 400, marks=slow),
        pytest.param("hazards", hazards, 400, marks=slow),
        pytest.param("beta", beta, 1000, marks=slow),
        pytest.param("hurdle", hurdle, 5000, marks=slow),
    ],
)
def test_a_wrong_density_for_a_parameter_is_caught(name, module, pairs, monkeypatch):
    def tilted(value, log_density, *rest, right=conditionals.slice_step):
        return right(value, lambda x: log_density(x) + x / 2, *rest)

    # A likelihood calls the slice sampler itself, or through its wrapper for the log scale.
    monkeypatch.setattr(module, "slice_step", tilted, raising=False)
    monkeypatch.setattr(beta, "slice_step", tilted)
    monkeypatch.setattr(conditionals, "slice_step", tilted)
    assert parameter_change(name, pairs)[0] > LIMIT


@slow
def test_a_wrong_density_for_the_arms_is_caught(monkeypatch):
    def tilted(present, other, excess, rng, right=arms._elliptical_slice):
        return right(present, other, lambda offsets: excess(offsets) + np.tanh(offsets[0]), rng)

    monkeypatch.setattr(arms, "_elliptical_slice", tilted)
    assert parameter_change("hazards with arms")[0] > LIMIT


@pytest.mark.parametrize("tilt", [0, 1])
def test_the_slice_steps_alone_keep_the_prior_of_the_tails(tilt, monkeypatch):
    """With five rows, proposals from the prior would hide their faults, such as this tilt."""

    def tilted(value, log_density, rng):
        return conditionals.slice_step(value, lambda x: log_density(x) + tilt * x, rng)

    monkeypatch.setattr(log_f, "slice_step", tilted)
    monkeypatch.setattr(log_f, "SLIGHT", log_f.HEAVY)
    monkeypatch.setattr(log_f, "_jump", lambda heaviness, *_: heaviness)
    assert (parameter_change("flexible lognormal", 800)[0] > LIMIT) == bool(tilt)


def test_a_wrong_prior_for_the_centres_is_caught(monkeypatch):
    monkeypatch.setattr(flexible, "_PRIOR_PRECISION", 2 * flexible._PRIOR_PRECISION)
    assert parameter_change("flexible")[0] > LIMIT


APPROXIMATED = [
    "poisson",
    "two classes",
    *(pytest.param(name, marks=slow) for name in ("negbin", "flexible", "ordinal", "varying")),
]


@pytest.mark.parametrize("name", APPROXIMATED)
def test_the_correction_makes_a_poor_approximation_exact(name, monkeypatch):
    gap, feature = joint_gap(
        case_of(name),
        {"ordinal": 16_000, "varying": 8000}.get(name, 2400),
        with_poor_approximation(name, monkeypatch),
    )
    assert gap < LIMIT, feature


@pytest.mark.parametrize("name", APPROXIMATED)
def test_a_missing_correction_is_caught(name, monkeypatch):
    chain = with_poor_approximation(name, monkeypatch)
    for sampler in chain.samplers:
        sampler.update_block = lambda working, *rest, update=sampler.update_block: update(
            working._replace(correction=None), *rest
        )
    assert (
        joint_gap(case_of(name), 8000 if name in ("ordinal", "varying") else 4000, chain)[0] > LIMIT
    )


@pytest.mark.slow
def test_a_wrong_ratio_in_the_noise_network_is_caught():
    case = replace(case_of("varying"), proposals=300)
    chain = new_chain(case, 0)
    ex.spoil(chain.samplers[1], Move.BIRTH, np.log(2))
    gap, feature = joint_gap(case, 6000, chain)
    assert gap > LIMIT
    assert feature.startswith("network 1")


@pytest.mark.parametrize("name", [name for name in CASES if name in QUADRATIC])
def test_a_curved_conditional_follows_the_stated_density(name):
    case, rng = case_of(name, simulated=False), np.random.default_rng(0)
    likelihood, y = likelihood_of(case.likelihood), fixed_y(case)
    data, fitted = case.stated.observe(case.data, y), rng.normal(size=(len(case.networks), len(y)))
    parameters = likelihood.start(data)
    for network, conditional in likelihood.conditionals(State(parameters, data, fitted, rng)):
        drawn, gaps = {key: value[None] for key, value in parameters.items()}, []
        for f in rng.normal(size=(4, len(y))):
            fitted[network] = f
            stated = case.stated.log_density(drawn, fitted[None], y).sum()
            gaps.append(conditional.log_likelihood(f) - stated)
        assert np.ptp(gaps) < 1e-6


@pytest.mark.parametrize("name", CASES)
def test_a_curved_likelihood_is_the_stated_one_with_its_own_slope(name):
    """A wrong slope would cost no exactness, but the chain would hardly move."""
    case, rng = case_of(name, simulated=False), np.random.default_rng(0)
    likelihood = likelihood_of(case.likelihood)
    data = case.stated.observe(case.data, fixed_y(case))
    fitted = rng.normal(size=(len(case.networks), len(data)))
    turns = likelihood.conditionals(State(likelihood.start(data), data, fitted, rng))
    for network, conditional in turns:
        f = fitted[network]
        if isinstance(conditional, Curved):
            log_likelihood, steps = conditional.log_likelihood, 1e-6 * np.eye(len(f))
            slopes = [
                (log_likelihood(f + step) - log_likelihood(f - step)) / 2e-6 for step in steps
            ]
            np.testing.assert_allclose(conditional.derivatives(f)[0], slopes, atol=1e-6)
            near = max(log_likelihood(f + shift) for shift in range(-3, 4))
            assert all(log_likelihood(f + far) < near for far in (-1e4, 50, 1e4))
        if isinstance(conditional, Logistic):
            correction = conditional.working(f, Expansion(f, 1.0), rng).correction
            assert abs(correction(f) - correction(f + 3)) < 0.02  # so hardly a block is refused
