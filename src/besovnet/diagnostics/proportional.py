"""Which columns break proportional hazards, by the score test of Grambsch and Therneau (1994).

The test is that of a Cox model, in which each number enters linearly. Its alternative lets one
column's coefficients drift with the Kaplan-Meier estimate, as in R's `cox.zph`.
"""

import numpy as np
import pandas as pd
from scipy import stats

from besovnet.diagnostics.held_out import HeldOutRows
from besovnet.diagnostics.verdicts import RARE, Verdict
from besovnet.fit import Fit
from besovnet.questions.textbook import Cox, RiskSets, terms
from besovnet.wording import plain

# With fewer events than this for each term, or with more terms, each column has a model to itself.
_EVENTS_A_TERM, _MOST_TERMS = 5, 200


def hazard_tests(fit: Fit) -> pd.DataFrame:
    """Tabulate `chi2`, `df`, `p` and `is_clear` for each column that has events enough to test.

    `is_clear` allows for the number of tests, by Bonferroni's rule. `attrs["adjusted"]` says
    whether one model held all the columns.
    """
    return fit.remembered("hazard tests", lambda: _tests(fit))


def on_hazards(held: HeldOutRows) -> list[Verdict]:
    tests = hazard_tests(held.fit)
    if not (names := [plain(name) for name in tests.index[tests["is_clear"]]]):
        return []
    which = ", and that of ".join(names[:3]) + (", among others," if len(names) > 3 else "")
    text = f"The hazards are clearly not proportional: the effect of {which} changes with time."
    text += " One hazard ratio can only average such an effect."
    return [Verdict("hazards", "note", text)]


def _tests(fit: Fit) -> pd.DataFrame:
    sets, table = RiskSets(fit.observations), terms(fit).astype(float)
    table = table.loc[:, table.std() > 0]
    X = ((table - table.mean()) / table.std()).fillna(0).to_numpy()
    names, levels = (np.array([each[i] for each in table.columns], object) for i in (0, 1))
    # The term for a number's gaps is adjusted for, but is not tested.
    is_tested = (levels == "") | [fit.encoder.kinds[name] == "category" for name in names]
    most = min(sets.events.sum() / _EVENTS_A_TERM, _MOST_TERMS)
    found: dict[str, tuple[float, int]] = {}
    is_adjusted = 0 < len(names) <= most
    models = [np.full(len(names), True)] if is_adjusted else [names == n for n in np.unique(names)]
    for own in models:
        if own.sum() <= most:
            found |= _drifts(Cox(sets, X[:, own]), np.where(is_tested, names, "")[own])
    tests = pd.DataFrame(found.values(), found.keys(), ["chi2", "df"], float).query("df > 0")
    tests["p"] = stats.chi2.sf(tests["chi2"], tests["df"])
    tests = tests.assign(is_clear=tests["p"] * len(tests) < RARE).sort_values("p")
    tests.attrs["adjusted"] = is_adjusted
    return tests


def _drifts(model: Cox, names: np.ndarray) -> dict[str, tuple[float, int]]:
    """Return the statistic and its degrees of freedom for the terms that share each name."""
    time = 1 - np.append(1, model.sets.survival[:-1])
    time -= np.average(time, weights=model.sets.events)
    constant, crossed, drifting = (model.information(time**power) for power in range(3))
    variance = drifting - crossed @ np.linalg.pinv(constant, 1e-10, hermitian=True) @ crossed
    score, found = model.score(time), {}
    for name in dict.fromkeys(filter(None, names)):
        own = names == name
        sizes, directions = np.linalg.eigh(variance[np.ix_(own, own)])
        kept = sizes > 1e-8 * model.sets.events.sum()
        found[name] = np.sum((score[own] @ directions)[kept] ** 2 / sizes[kept]), kept.sum()
    return found
