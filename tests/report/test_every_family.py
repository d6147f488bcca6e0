"""Each family's page, which speaks of its own kind of outcome and of no other.

The page of a survival model is in test_treatment.py.
"""

import pytest
from simulations import SIMULATIONS

CLASSES = ["Classification report", "actual frequencies"]
SURVIVAL = ["Survival by risk group", "Concordance"]
WORDS = {
    "gaussian": ["Difference in y", "of the variance", "RMSE"],
    "lognormal": ["Ratio", "of the deviance", "smearing"],
    "poisson": ["Rate ratio", "y per unit of exposure", "of the deviance", "was Poisson"],
    "negbin": ["Rate ratio", "of the deviance", "was negative binomial"],
    "hurdle": ["of the deviance", "was hurdle"],
    "binomial": ["Odds ratio", "y per trial"],
    "beta": ["Odds ratio"],
    "binary": ["Odds ratio", *CLASSES],
    "classes": ["Odds ratio", "other classes", "Which classes are confused", *CLASSES],
    "ordinal": ["Odds ratio", "other classes", "Which classes are confused", *CLASSES],
}


@pytest.mark.parametrize("family", [each for each in SIMULATIONS if each != "survival"])
def test_the_page_is_in_the_terms_of_its_outcome(html, shared_fit, family):
    text = html(shared_fit(family))
    for section in ("effects", "shapes", "accuracy", "methods", "technical"):
        assert f'id="{section}"' in text
    assert "nan" not in text.split()
    for words in WORDS[family]:
        assert words in text
    for words in {"RMSE", "other classes", *CLASSES, *SURVIVAL} - set(WORDS[family]):
        assert words not in text
