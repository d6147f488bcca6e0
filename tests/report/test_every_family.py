"""Each family's page, which speaks of its own kind of outcome and of no other."""

import pytest
from simulations import SIMULATIONS

CLASSES = ["Classification report", "actual frequencies"]
SURVIVAL = ["Survival by risk group", "Seen and expected events", "Concordance"]
WORDS = {
    "gaussian": ["Change in y", "of the variance", "RMSE"],
    "lognormal": ["Change in y", "of the deviance"],
    "poisson": ["Change in y per unit of exposure", "of the deviance"],
    "negbin": ["Change in y per unit of exposure", "of the deviance"],
    "hurdle": ["Change in y per unit of exposure", "of the deviance"],
    "binomial": ["Change in y per trial"],
    "beta": ["Change in y"],
    "binary": ["Change in P(y = True)", *CLASSES],
    "classes": ["Change in probability", "other classes", "Which classes are confused", *CLASSES],
    "ordinal": ["Change in probability", "Which classes are confused", *CLASSES],
    "survival": ["Change in mean years, up to 1.8", *SURVIVAL],
}


@pytest.mark.parametrize("family", SIMULATIONS)
def test_the_page_is_in_the_terms_of_its_outcome(html, shared_fit, family):
    text = html(shared_fit(family))
    for section in ("findings", "effects", "accuracy", "diagnostics"):
        assert f'id="{section}"' in text
    assert "nan" not in text.split()
    for words in WORDS[family]:
        assert words in text
    for words in {"RMSE", "other classes", *CLASSES, *SURVIVAL} - set(WORDS[family]):
        assert words not in text
