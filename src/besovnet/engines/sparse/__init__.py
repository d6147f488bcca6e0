"""The default engine: reversible-jump MCMC on the live part of a wide, sparse network.

Choose it for jumps, spikes, irrelevant inputs, and whenever in doubt. It samples spike-and-slab
priors whose spike is too narrow to show in float64.
"""

from besovnet.engines.sparse.defaults import specify
from besovnet.engines.sparse.run import SparseRun as start

__all__ = ["specify", "start"]
