"""The default engine: reversible-jump MCMC on the live part of a wide, sparse network."""

from besovnet.engines.sparse.defaults import specify
from besovnet.engines.sparse.run import SparseRun as start

__all__ = ["specify", "start"]
