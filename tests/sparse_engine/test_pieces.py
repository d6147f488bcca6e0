"""Units in pieces make the same moves as units in columns, and get longer chains."""

import exactness as ex
import numpy as np
import pytest

from besovnet.engines import sparse
from besovnet.engines.base import Task
from besovnet.engines.sparse.running.effort import Effort, Kind, Stage
from besovnet.engines.sparse.running.model import Model
from besovnet.engines.sparse.running.schedule import warm_sweep
from besovnet.engines.sparse.updates import sampler
from besovnet.likelihoods.gaussian import GaussianSettings
from besovnet.model.observations import StandardRows


def chain_on_a_jump(rows, order=np.sort, architecture="theorem", **settings):
    rng = np.random.default_rng(0)
    x = order(rng.uniform(-1, 1, rows).round(3))  # some rows are equal
    y = np.sin(3 * x) + (x > 0.3) + 0.1 * rng.standard_normal(rows)
    data = StandardRows(x[:, None], y, weight=rng.uniform(0.5, 2, rows))
    specification = sparse.specify(
        rows, 1, architecture=architecture, likelihood=GaussianSettings(), **settings
    )
    model = Model.of(Task(data, specification, 0), specification.stack[0])
    return ex.exact_chain(model, data, 0, 500)


@pytest.mark.parametrize("settings", [{}, {"s": 0.6, "p": 1.5}], ids=["any size", "one design"])
def test_a_chain_in_pieces_follows_one_in_columns(settings, monkeypatch):
    chains = [chain_on_a_jump(2000, **settings)]
    monkeypatch.setattr(sampler, "suits_pieces", lambda *_: False)
    chains.append(chain_on_a_jump(2000, **settings))
    assert [chain.samplers[0].in_pieces for chain in chains] == [True, False]
    for chain in chains:
        for sweep in range(40):
            warm_sweep(chain, Stage(Kind.FIRST, 40, 30, 40, 1, 1), sweep)
    np.testing.assert_allclose(chains[0].fitted, chains[1].fitted, atol=1e-4)
    inputs, fitted = chains[0].data.inputs, chains[0].fitted[0]
    np.testing.assert_allclose(ex.network_of(chains[0].samplers[0])(inputs)[0], fitted, atol=1e-8)
    assert np.diff(fitted).max() > 0.3  # so steep pieces were among them


def test_only_a_sorted_input_with_rare_kinks_is_held_in_pieces():
    assert ex.new_chain(ex.PIECES, 0).samplers[0].in_pieces
    assert not chain_on_a_jump(100, order=np.asarray).samplers[0].in_pieces
    assert not chain_on_a_jump(100, architecture=None).samplers[0].in_pieces


def test_annealing_brings_more_biases_and_leaves_the_prior_as_stated():
    chain = chain_on_a_jump(2000, s=0.6, p=1.5)
    network = chain.samplers[0]
    stated, biases = [table.copy() for table in network.priors], []
    for sweep in (1000, 0):
        for _ in range(20):
            warm_sweep(chain, Stage(Kind.FINAL, 80, 1000, 2000, 1, 1), sweep)
        units = network.graph.units
        biases.append(np.mean(units["bias"][units["layer"] == 1] != 0))
    assert biases[1] > biases[0]
    for table, before in zip(network.priors, stated, strict=True):
        np.testing.assert_array_equal(table, before)


@pytest.mark.parametrize("draws", [5, 30, 200, 5000])
def test_chains_in_pieces_are_longer_and_keep_the_draws_asked_for(draws):
    usual, longer = (Effort.of(4096, 1, False, 3, draws, each) for each in (False, True))
    stages = [each.final(each.first) for each in (usual, longer)]
    assert (longer.chains, stages[1].draws) == (3, draws)
    assert stages[1].thinning * longer.proposals > 750 * stages[0].thinning
