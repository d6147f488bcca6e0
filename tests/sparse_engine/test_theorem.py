"""The theorem's own network on the sparse engine: its prior, its refusals and its fits."""

import math
import re

import numpy as np
import pytest

from besovnet import BesovRegressor, InputError, load, theory
from besovnet.engines import sparse
from besovnet.engines.sparse.theorem import live_weights
from besovnet.likelihoods.gaussian import GaussianSettings
from besovnet.model.priors import SpikeAndSlab, Uniform
from besovnet.studies import simulate


def specify(rows=1024, inputs=1, **settings):
    return sparse.specify(
        rows, inputs, architecture="theorem", likelihood=GaussianSettings(sd=0.2), **settings
    )


@pytest.mark.parametrize("prior", [None, "spike-uniform"])
@pytest.mark.parametrize("rows", [2, 1024, 10**6])
def test_the_specification_meets_every_hypothesis(rows, prior):
    specification = specify(rows, s=0.6, p=1.5, prior=prior, bound_constant=2)
    facts = {"rows": rows, "inputs": 1, "bound": 5, "largest": 2, "exact": True}
    assert theory.hypotheses(specification, s=0.6, p=1.5, c=2, **facts).covered is True


@pytest.mark.parametrize(("s", "p", "inclusion"), [(0.6, 1.5, 0.03), (1, 1, 0.008), (1, 1, 0.05)])
def test_the_count_of_live_weights_matches_draws_from_the_prior(s, p, inclusion):
    plan, rng, counts = theory.design(8, 1, s, p), np.random.default_rng(0), np.zeros(300)
    for draw in range(len(counts)):
        live = 1
        for below in [*[plan.W] * (plan.L - 1), plan.d]:
            children = rng.binomial(live, inclusion, below)
            counts[draw], live = counts[draw] + children.sum(), np.count_nonzero(children)
    assert live_weights(plan, inclusion) == pytest.approx(counts.mean(), rel=0.2)


@pytest.mark.parametrize(("s", "p"), [(0.63, math.inf), (1, 1), (2.5, 0.4), (0.01, 500), (1e5, 2)])
def test_a_deep_design_is_refused_with_a_class_that_fits(s, p):
    with pytest.raises(InputError, match=r'layers of width.*weights.*engine="dense"') as refusal:
        specify(s=s, p=p)
    new_s, new_p = map(float, re.search(r"s=(\S+) with p=(\d+)", str(refusal.value)).groups())
    assert specify(s=new_s, p=new_p).architecture.hidden_layers == 2


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"p": 2}, "Give its smoothness too"),
        ({"inputs": 2}, "takes one input"),
        ({"s": 0.4, "inputs": 2}, "takes one input"),
        ({"s": 0.4, "p": 2, "prior": "horseshoe"}, 'engine="dense"'),
        ({"s": 0.5001, "p": 1}, "1/p − 1/2"),
        ({"s": 0.4, "p": 2, "bound_constant": 1e-300}, "bound_constant"),
        ({"s": 0.4, "prior": SpikeAndSlab(0.5, Uniform(1))}, "reach the output"),
        ({"s": 0.4, "prior": SpikeAndSlab(0.5, Uniform(1)), "bound_constant": 2}, "as it is"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(InputError, match=message):
        specify(**settings)


@pytest.mark.slow
def test_a_fit_finds_every_jump_where_the_prior_seldom_draws_a_kink(tmp_path):
    data = simulate("blocks", 4096, noise_sd=0.4, random_state=0)
    model = BesovRegressor(architecture="theorem", s=0.6, p=1.5, noise=0.4, random_state=0)
    model.set_params(chains=2, draws=12, n_jobs=1).fit(data[["x"]], data["y"]).save(tmp_path / "m")
    model = load(tmp_path / "m")
    assert model.specification_.layers[0].weights.inclusion < 0.002
    # Missing even the smallest jump would leave an error above 0.15.
    assert np.sqrt(np.mean((model.predict(data[["x"]]) - data["f"]) ** 2)) < 0.12
    found = theory.check_fit(model)
    assert found.covered is True
    assert "(18′)" in found.summary
