import json
import math

import mpmath
import pytest

from besovnet import theory
from besovnet.errors import InputError
from besovnet.model.priors import (
    CustomPrior,
    Gaussian,
    Horseshoe,
    Laplace,
    SpikeAndSlab,
    Student,
    Uniform,
)

CANTOR = math.log(2) / math.log(3)
SMALL, LARGE = theory.design(100, 1, CANTOR), theory.design(10**8, 1, CANTOR)
SHALLOW = theory.design(3000, 1, 0.3, 2)  # d = m = 1
FAILS = {
    "spike-uniform": [],
    "spike-student": [],
    "gaussian-mixture": ["18_prime"],
    "gaussian": ["18_prime"],
    "laplace": ["18_prime"],
    "student": ["19"],
    "horseshoe": ["shape", "19"],
}


@pytest.mark.slow
@pytest.mark.parametrize("name", theory.PRIOR_NAMES)
@pytest.mark.parametrize(
    "design",
    [LARGE, SHALLOW, theory.design(10**12, 5, 3, 1), theory.design(2, 1, 0.3, 2, c=0.1)],
    ids=["cantor", "shallow", "spiky", "tiny"],
)
def test_closed_forms_agree_with_the_numerical_trend(name, design):
    check = theory.check_prior(name, design)
    beyond = check.prior.log_tail(design.a_n) - mpmath.log(mpmath.mpf(design.S) / design.T)
    assert float(beyond) == pytest.approx(design.log_eta_n, rel=1e-8)
    assert all(check.conditions[key].holds for key in ("16", "17", "17_printed"))
    refuted = [key for key, found in check.family.items() if found.verdict == "refuted"]
    assert [key for key in refuted if key != "18"] == FAILS[name]
    assert check.meets_conditions is (not FAILS[name])
    assert all(check.family[key].remedy in check.summary != "" for key in FAILS[name])
    json.dumps(check.to_dict(), allow_nan=False)

    measured = theory.check_prior(lambda at: theory.calibrate(name, at), design)
    words = {"proved": "numerically consistent", "refuted": "numerically inconsistent"}
    for key, found in check.family.items():
        assert measured.family[key].verdict == words[found.verdict], key


def test_reference_ratios():
    def ratios(prior):
        found = theory.check_conditions(theory.calibrate(prior, LARGE), LARGE)
        return found["18"].value, found["19"].value

    for name in ("gaussian", "laplace"):
        assert min(ratios(name)) > mpmath.mpf("1e400")
    for heavy in (Student(1, 1), "horseshoe"):
        assert ratios(heavy) == (pytest.approx(3.35, abs=0.005), pytest.approx(5e-5, abs=5e-6))
    assert ratios("gaussian-mixture") == pytest.approx((3.17e5, 5), rel=1e-3)
    wide = SpikeAndSlab(0.5, Gaussian(LARGE.B / math.log(1e8)))
    assert ratios(wide) == (pytest.approx(0.55, abs=0.01), pytest.approx(8e-6, abs=5e-7))
    assert ratios("spike-uniform")[0] == pytest.approx(0.053, abs=5e-4)
    for n, expected in [(100, 5614), (10**8, 386), (10**1000, 5.8)]:
        design = theory.design(n, 1, CANTOR)
        found = theory.check_conditions(theory.calibrate("spike-uniform", design), design)
        assert found["18_prime"].value == pytest.approx(expected, rel=0.01)


def test_one_n_decides_18_and_19_only_against_given_constants():
    prior = theory.calibrate(Student(1, 1), LARGE)
    keys = ("18", "18_prime", "19")
    assert [theory.check_conditions(prior, LARGE)[key].holds for key in keys] == [None] * 3
    found = theory.check_conditions(prior, LARGE, K0=5, max_r18=4, max_r18_prime=10)
    assert [found[key].holds for key in keys] == [True, False, False]
    assert found["18"].margin == pytest.approx(4 - 3.352, abs=1e-3)
    assert found["19"].exponent == pytest.approx(found["19"].value * LARGE.n_eps2)
    assert "±B" in found["19"].remedy
    with pytest.raises(InputError, match="K0 > 4"):
        theory.check_conditions(prior, LARGE, K0=4)


def test_the_tuned_slab_meets_19_only_up_to_K():
    assert theory.check_prior("gaussian-mixture", SMALL, K0=6).family["19"].verdict == "refuted"


@pytest.mark.parametrize("factor", [1.001, 0.999])
def test_16_measures_how_far_a_scale_is_off(factor):
    prior = Laplace(theory.calibrate("laplace", SMALL).scale * factor)
    found = theory.check_conditions(prior, SMALL)
    assert found["16"].holds is found["17"].holds is (factor < 1)
    assert found["16"].margin == pytest.approx(-math.log(factor))
    assert bool(found["16"].remedy) is (factor > 1)


def test_the_two_forms_of_17_are_reported_apart():
    found = theory.check_conditions(SpikeAndSlab(1e-9, Uniform(8)), SMALL)
    assert (found["17"].holds, found["17_printed"].holds) == (True, False)
    found = theory.check_conditions(SpikeAndSlab(0.5, Uniform(8), 1e-150), SMALL)
    assert (found["17"].holds, found["17_printed"].holds) == (False, False)
    assert found["17_printed"].margin == pytest.approx(math.log(SMALL.S / SMALL.T / 0.5))


def test_with_three_affine_maps_only_18_prime_can_hold():
    check = theory.check_prior("spike-uniform", SHALLOW)
    assert (check.verdict, check.printed_verdict) == ("proved", "refuted")
    assert "(18) as printed fails" in check.summary
    end = check.trend[-1]
    assert end["R18"] == pytest.approx(5 * end["log_n"] / 801, rel=1e-3)
    assert end["R18_prime"] == pytest.approx(5, rel=1e-3)


@pytest.mark.parametrize("df", [0.05, 1])
def test_a_student_cut_at_B_needs_no_spike(df):
    template = Student(df, 1, SHALLOW.B)
    check = theory.check_prior(template, SHALLOW)
    assert (check.verdict, check.prior.bound) == ("proved", SHALLOW.B)
    assert check.conditions["17"].margin == check.conditions["16"].margin == 0
    measured = theory.check_prior(lambda at: theory.calibrate(Student(df, 1, at.B), at), SHALLOW)
    assert measured.verdict == "numerically consistent"


@pytest.mark.parametrize(
    ("prior", "flaw"),
    [
        (SpikeAndSlab(0.1, Uniform(8)), "point mass"),
        (SpikeAndSlab(0.1, Student(3, 1, 2), 1e-9), "jumps down at 2"),
        (Horseshoe(1), "infinite at 0"),
        (CustomPrior(lambda t: -((abs(t) - 2) ** 2)), "rises"),
        (CustomPrior(lambda t: -abs(t) - (abs(t) > 3)), "jumps down at 3"),
        (CustomPrior(lambda t: 0.0, bound=2), "jumps down at 2"),
        (CustomPrior(lambda t: -abs(t) - mpmath.log(abs(t)) / 2), "infinite at 0"),
        (CustomPrior(lambda t: -abs(t) - (abs(t) > 9)), None),
        (CustomPrior(lambda t: math.log(1 - abs(t)), bound=1), None),
        (CustomPrior(lambda t: -(t**4)), None),
    ],
)
def test_shape(prior, flaw):
    found = theory.check_conditions(prior, SMALL)["shape"]
    assert found.holds is (flaw is None)
    assert flaw is None or (flaw in found.detail and found.margin < 0 and found.remedy)


@pytest.mark.parametrize(
    ("function", "culprit"),
    [
        (lambda t: -(abs(t) ** 1.5), "light for (18′)"),
        (lambda t: -math.log1p(t * t), "heavy for (19)"),
    ],
)
def test_no_rescaled_density_passes(function, culprit):
    check = theory.check_prior(CustomPrior(function), SMALL)
    assert check.conditions["17"].holds
    assert (check.verdict, check.meets_conditions) == ("refuted", False)
    assert culprit in check.summary


@pytest.mark.slow
def test_a_users_slab_is_judged_by_its_trend():
    def check(function):
        return theory.check_prior(SpikeAndSlab(1, CustomPrior(function, bound=SMALL.B)), SMALL)

    assert check(lambda t: -mpmath.log1p(abs(t))).verdict == "numerically consistent"
    light = check(lambda t: -abs(t))
    assert (light.verdict, light.meets_conditions) == ("numerically inconsistent", False)
    assert light.summary.startswith("(18′) is not met")


def test_a_family_that_overflows_early_is_inconclusive():
    def in_floats(at):
        return theory.calibrate("spike-uniform", at) if float(at.n) ** 8 else None

    check = theory.check_prior(in_floats, SMALL)
    assert (check.verdict, check.meets_conditions) == ("inconclusive", None)
    assert check.to_dict()["meets_conditions"] is None


def test_a_slowly_growing_ratio_is_inconclusive():
    def thinning(at):
        prior = theory.calibrate("spike-uniform", at)
        rate = prior.inclusion * mpmath.exp(-(mpmath.log(at.n) ** 2.15))
        return SpikeAndSlab(rate, prior.slab, prior.spike_sd)

    assert theory.check_prior(thinning, SMALL).family["18_prime"].verdict == "inconclusive"


@pytest.mark.parametrize(
    ("prior", "message"),
    [
        ("cauchy", "Choose from spike-uniform"),
        (lambda t: -abs(t), "CustomPrior"),
        (3, "no prior 3"),
    ],
)
def test_what_is_not_a_prior_is_refused(prior, message):
    with pytest.raises(InputError, match=message):
        theory.check_prior(prior, SMALL)
