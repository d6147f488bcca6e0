"""Both engines find one posterior for a small network of the theorem's own design."""

from dataclasses import replace

import numpy as np
import pytest
from numpyro.diagnostics import effective_sample_size

from besovnet import BesovRegressor, theory
from besovnet.engines.sparse.theorem import widest_spike
from besovnet.model.priors import Student
from besovnet.model.specification import Architecture
from besovnet.theory.calibration import with_narrow_spike

X = np.linspace(0, 1, 6)[:, None]
Y = np.array([0.9, 0.3, -0.7, -0.8, 0.2, 1.2])
POINTS = np.array([[0.0], [0.3], [0.5], [0.9]])
LIMIT = 4.0  # standard errors
# The smallest design has L = 3 and W = 40. The theorem leaves K open, and a large one makes this
# prior as sparse as K = 5 does for a hundred rows.
DESIGN = theory.design(len(Y), 1, s=0.9, p=1, K=220)
SPIKE_SD = widest_spike(Architecture(DESIGN.L - 1, DESIGN.W), 1, DESIGN.B)
PRIOR = with_narrow_spike(Student(3, 1, DESIGN.B), DESIGN, SPIKE_SD)


def features(prior=PRIOR, **settings):
    """(features, chains, draws): the level and spread of f, and the weights into the output."""
    model = BesovRegressor(
        architecture="theorem", s=0.9, p=1, prior=prior, noise=0.6, chains=2, random_state=0
    )
    model.set_params(n_jobs=1, **settings).fit(X, Y)
    assert model.specification_.architecture.parameters(1) == DESIGN.T
    f, networks = model.sample_function(POINTS).T, model.draws_.networks
    # The dense engine keeps the spike's weights, which are of the order of 1e-25.
    in_slab = [np.sum(abs(networks[i].layers[-1].weights) > 1e-12) for i in range(len(networks))]
    found = np.vstack([np.tanh(f), np.tanh(f**2), in_slab])
    return found.reshape(len(found), 2, -1)


def largest_gap(first, second):
    variances = [
        values.var(axis=(1, 2)) / effective_sample_size(values.transpose(1, 2, 0))
        for values in (first, second)
    ]
    gaps = first.mean(axis=(1, 2)) - second.mean(axis=(1, 2))
    return np.max(np.abs(gaps) / np.sqrt(sum(variances)))


@pytest.mark.filterwarnings("ignore:.*trajectories diverged")  # about one in a hundred does
@pytest.mark.slow
def test_the_engines_agree_and_would_notice_another_prior():
    dense = features(engine="dense", sampler="nuts", draws=120)
    assert largest_gap(dense, features(draws=200)) < LIMIT
    sparser = replace(PRIOR, inclusion=0.6 * PRIOR.inclusion)
    assert largest_gap(dense, features(sparser, draws=80)) > LIMIT
