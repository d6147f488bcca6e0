"""scikit-learn's own checks of an estimator, on short fits by the default engine."""

import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

from besovnet import BesovClassifier, BesovRegressor, BesovSurvival

pytestmark = pytest.mark.filterwarnings("ignore::besovnet.BesovWarning")


class UncensoredSurvival(BesovSurvival):
    """The checks pass a plain y and no events, so here every time is positive and an event."""

    def fit(self, X, y, sample_weight=None):
        return super().fit(X, y, event=True, sample_weight=sample_weight)

    def score(self, X, y):
        return super().score(X, y, event=True)

    def __sklearn_tags__(self):
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = True
        return tags


@parametrize_with_checks(
    [
        estimator(chains=1, draws=4, n_jobs=1)
        for estimator in (BesovRegressor, BesovClassifier, UncensoredSurvival)
    ],
    expected_failed_checks=lambda estimator: {
        f"check_sample_weight_equivalence_on_{kind}_data": "it needs a deterministic fit"
        for kind in ("dense", "sparse")
    },
)
def test_scikit_learns_check(estimator, check):
    check(estimator)
