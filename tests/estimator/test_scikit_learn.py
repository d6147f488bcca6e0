"""scikit-learn's own checks of an estimator."""

import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from besovnet import BesovClassifier, BesovRegressor

pytestmark = pytest.mark.filterwarnings("ignore::besovnet.BesovWarning")


def each_check(test):
    return parametrize_with_checks(
        [each(chains=1, draws=4, n_jobs=1) for each in (BesovRegressor, BesovClassifier)],
        expected_failed_checks=lambda estimator: {
            f"check_sample_weight_equivalence_on_{kind}_data": "it needs a deterministic fit"
            for kind in ("dense", "sparse")
        },
    )(test)


@each_check
def test_on_the_toy_engine(estimator, check, toy):
    check(estimator)


@pytest.mark.slow
@each_check
def test_on_the_sparse_engine(estimator, check):
    check(estimator)
