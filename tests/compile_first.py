"""Fill Numba's cache with a tiny fit of each family. `make test` runs this before its workers."""

import warnings

from simulations import SIMULATIONS
from sklearn.base import clone

from besovnet import BesovWarning

ROWS = 30

if __name__ == "__main__":
    warnings.simplefilter("ignore", BesovWarning)
    for data in SIMULATIONS.values():
        known = {name: values[:ROWS] for name, values in data.known.items()}
        model = clone(data.estimator).set_params(chains=1, draws=2, verbose=False)
        model.fit(data.X[:ROWS], data.y[:ROWS], **known).diagnose()
