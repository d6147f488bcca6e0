import numpy as np
import pytest

from besovnet.diagnostics.skill import Skill
from besovnet.likelihoods.counts import Poisson
from besovnet.model.observations import StandardRows
from besovnet.outcomes import outcome_for


@pytest.mark.parametrize("shuffled", [False, True])
def test_one_huge_prediction_does_not_hide_a_far_lower_deviance(shuffled):
    rng, rows = np.random.default_rng(0), 600
    means = np.tile([0.01, 0.01, 6.0], rows // 3)
    y = rng.poisson(means) * 1.0
    means[0] = 200
    constant = np.full((1, rows), y.mean())
    predictions = {"model": means[None], "linear": constant, "constant": constant}
    y = rng.permutation(y) if shuffled else y
    counts = outcome_for(Poisson)
    skill = Skill(
        counts,
        StandardRows(y[:, None], y),
        predictions,
        np.full(rows, 1 / rows),
        np.ones(rows),
        1.0,
    )
    assert skill.beats_constant() != shuffled
