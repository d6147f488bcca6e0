"""A way to test one member of the stack, whatever the held-out rows say of it."""

import numpy as np

from besovnet.engines.sparse.halving import Halving


def give_all_chains_to(name, monkeypatch):
    def alone(halving, validated, runners, shares, gain, final=Halving._final):
        is_chosen = [each.name == name for each in halving._members(runners)]
        return final(halving, validated, runners, np.array(is_chosen, float), gain=np.inf)

    monkeypatch.setattr(Halving, "_final", alone)
