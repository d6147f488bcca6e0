"""A paragraph on how one fit and its report were made, and the works that it cites."""

from collections.abc import Iterator

from besovnet.diagnostics.diagnosis import diagnosis
from besovnet.diagnostics.importance import importance
from besovnet.diagnostics.proportional import hazard_tests
from besovnet.fit import Fit
from besovnet.likelihoods.flexible import Auto
from besovnet.likelihoods.hazards import HazardSettings, ProportionalHazards
from besovnet.likelihoods.lognormal import LogScale
from besovnet.model.specification import Member
from besovnet.outcomes.survival.outcome import Survival
from besovnet.questions import treatment
from besovnet.report.arms import Section
from besovnet.report.findings import Effects
from besovnet.tables.wording import count
from besovnet.wording import in_words, plain, written

_WORKS = {
    "Grambsch and Therneau, 1994": "Grambsch, P. M. and Therneau, T. M. (1994). Proportional "
    "hazards tests and diagnostics based on weighted residuals. Biometrika 81, 515–526.",
    "Lee and Lee, 2022": "Lee, K. and Lee, J. (2022). Asymptotic properties for Bayesian neural "
    "network in Besov space. arXiv:2206.00241.",
    "van der Laan and Rubin, 2006": "van der Laan, M. J. and Rubin, D. (2006). Targeted maximum "
    "likelihood learning. The International Journal of Biostatistics 2(1), article 11.",
    "Yao et al., 2018": "Yao, Y., Vehtari, A., Simpson, D. and Gelman, A. (2018). Using stacking "
    "to average Bayesian predictive distributions. Bayesian Analysis 13, 917–1007.",
}
_WEIGHTS = {
    "precision": "The weights were taken as precisions.",
    "frequency": "The weights were taken as numbers of identical rows.",
    "relative": "The weights were taken as relative, and scaled to the effective sample size.",
}
_NOISES = {
    Auto.kind: "The data chose between normal errors and flexible ones, which may be skewed, "
    "heavy-tailed and of varying size",
    LogScale.kind: "The outcome was modelled on the log scale, which was chosen from the data, as "
    "was the shape of its errors",
}
_MOST_NAMED = 12


def paragraph(
    fit: Fit, effects: Effects | None, arms: Section | None, has_importance: bool, sought: list[str]
) -> tuple[str, list[str]]:
    """The arguments say what the page holds. `sought` names its exploratory searches."""
    parts = [*_data(fit), *_model(fit), *_hazards(fit)]
    parts += _effects(fit, effects) if effects and effects.corrected else []
    parts += _comparisons(fit, arms) if arms else []
    parts += [*_searches(fit, has_importance, sought), *_checks(fit)]
    text = " ".join(filter(None, parts))
    return text, [work for citation, work in _WORKS.items() if citation in text]


def _comparisons(fit: Fit, arms: Section) -> Iterator[str]:
    how = "Kaplan-Meier estimates and a Cox model" if isinstance(fit.outcome, Survival) else "means"
    if arms.table:
        yield f"Unadjusted comparisons used the arms' {how}, with robust standard errors."
    if arms.subgroups:
        who = "chosen from the data by importance" if arms.is_chosen else "named by the analyst"
        yield f"Subgroups were formed by {in_words(arms.subgroups)}, {who}."


def _searches(fit: Fit, has_importance: bool, searches: list[str]) -> Iterator[str]:
    if has_importance:
        yield (
            "Importance is a Shapley share of what the model explains, and a covariate is clearly "
            "needed if permuting it clearly worsens the predictions of unseen observations."
        )
        if importance(fit)["group"].duplicated().any():
            yield "Covariates that the data could not tell apart were judged together."
    if "change points" in searches:
        yield (
            "Change points were proposed by cutting the fitted curve into straight pieces, and "
            "weighed against a smooth trend with AR(1) errors by a penalised likelihood, so their "
            "probabilities are approximate."
        )
    if searches:
        yield f"The search for {' and '.join(searches)} was exploratory."


def _members(fit: Fit) -> list[Member]:
    """The models of the stack that have draws in the fit."""
    names = fit.draws.members
    return [each for each in fit.specification.stack if not names or each.name in names]


def _data(fit: Fit) -> list[str]:
    data, columns = fit.observations, fit.encoder.columns
    what = "the hazard of the event" if data.event is not None else plain(fit.target)
    inputs = in_words(columns) if len(columns) <= _MOST_NAMED else count(len(columns), "covariate")
    gaps, aside = int(fit.table.isna().any(axis=1).sum()), int(fit.set_aside.sum())
    is_weighted = bool((data.weights != data.sizes).any())  # Trials are stored as weights too.
    return [
        f"We modelled {what} as a function of {inputs}, in {count(len(data), 'observation')}.",
        f"We excluded {aside:,} of them, as outliers or missing-value codes." * (aside > 0),
        f"We kept the {gaps:,} with a missing covariate." * (gaps > 0),
        _WEIGHTS[fit.weight_type] * is_weighted,
        "The mean was taken to be proportional to the exposure." * (data.exposure is not None),
        "Each was at risk only after its time of entry." * (data.entry is not None),
    ]


def _model(fit: Fit) -> list[str]:
    specification, draws, likelihood = fit.specification, fit.draws, fit.likelihood
    used = _members(fit)
    has_process = any(each.kernel for each in used)
    network = "a Bayesian ReLU network, sampled by gradient-based MCMC"
    if fit.settings["engine"] == "sparse":
        network = "a sparse Bayesian ReLU network, sampled by reversible-jump MCMC"
    forms = [network] * any(each.has_units for each in used)
    forms += ["a Gaussian process, with kernel settings estimated from the data"] * has_process
    tried, stack = len(specification.stack), ""
    if tried > 1 and draws.held_out is None:
        stack = f"The draws of {len(used)} models were pooled."
    elif len(used) > 1:
        stack = (
            f"Of {tried} candidate models, {len(used)} were combined by stacking (Yao et al., "
            "2018), with weights chosen from the data, so the result is not a single posterior."
        )
    elif tried > 1:
        stack = f"This model was chosen from {tried} candidates, on the same data."
    noise = _NOISES.get(likelihood.kind, f"The likelihood was {likelihood.title}")
    noise += ", which was given" * (likelihood.known_sd is not None) + "."
    if fit.is_deterministic:
        noise = "The outcome was taken to have no noise."
    return [
        f"The regression function was {'a linear term plus ' * specification.linear}"
        f"{'either ' * (len(forms) > 1)}{', or '.join(forms)}.",
        noise * (not isinstance(fit.outcome, Survival)),
        "Fitted means were corrected by smearing, to match the observed total."
        * ("smearing" in draws.parameters),
        "Rare large values were given a component of their own, estimated from the data."
        * (fit.posterior.rare is not None),
        stack,
        f"Estimates are means of {count(len(draws), 'draw')}"
        f"{' from an approximate sampler' * (not draws.exact)}"
        f"{', in a run that was interrupted' * fit.interrupted}, with central 95% intervals.",
    ]


def _hazards(fit: Fit) -> list[str]:
    if not isinstance(settings := fit.outcome.settings, HazardSettings):
        return []
    may_vary = any(each.likelihood != ProportionalHazards.kind for each in _members(fit))
    timeline, tests = settings.timeline, hazard_tests(fit)
    cox = "a Cox model of all covariates" if tests.attrs["adjusted"] else "univariable Cox models"
    return [
        "The baseline hazard followed the Kaplan-Meier estimate, with a free factor in each of "
        f"{count(len(timeline.ends), 'period')} chosen from the event times.",
        "Each arm had its own baseline, shrunk towards proportional hazards." * bool(settings.arms),
        "Effects could change with time, so a hazard ratio is an average over the events."
        if may_vary
        else "The model that the data chose has proportional hazards.",
        f"The restricted mean was taken up to {timeline.horizon:.6g}"
        f"{', a horizon chosen from the follow-up' * (not fit.settings.get('horizon'))}.",
        f"Proportional hazards were tested in {cox} (Grambsch and Therneau, 1994)."
        * (len(tests) > 0),
    ]


def _effects(fit: Fit, effects: Effects) -> Iterator[str]:
    if arms := treatment.arms(fit):
        name, control = plain(str(fit.treatment)), written(arms[0].control)
        yield f"The treatment was {name}, with {control} as the reference."
        if fit.specification.linear and any(each.has_units for each in _members(fit)):
            yield "The networks did not shrink its main effect."
    yield (
        "An effect is the change in the fitted mean when one covariate is set to each of two "
        "values, averaged over the observations"
        f"{' (on the log scale, for a ratio)' * bool(fit.outcome.link.ratio_name)}."
    )
    if any(corrected := effects.corrected):
        scores = " and on a cross-fitted propensity score" * (len(fit.encoder.columns) > 1)
        scores += " (for the treatment, a prognostic score too)" * bool(scores and arms)
        yield (
            f"Effects{' not marked otherwise' * (not all(corrected))} were corrected for the "
            f"prior's shrinkage by regressing the residuals on the covariate{scores}. Their "
            "intervals include that regression's sampling error, so they are not purely Bayesian, "
            "and are not adjusted for multiplicity."
        )
    if effects.notes:
        yield "The table's notes say where the data limit a comparison, or the rows that it covers."
    if any(arm.is_balanced for arm in arms):
        yield (
            "For the treatment, the correction was weighted by the inverse propensity, as in "
            "targeted learning (van der Laan and Rubin, 2006)."
        )
    yield f"{'Plotted curves' if any(corrected) else 'Effects'} were not corrected."


def _checks(fit: Fit) -> list[str]:
    how = "estimated by Pareto-smoothed importance sampling, which can be optimistic"
    if diagnosis(fit).method == "held-out":
        how = f"measured on {'groups' if fit.grouped else 'observations'} held out during the fit"
        how += ", which also served to choose the model" * (len(fit.specification.stack) > 1)
    software = f"besovnet {fit.state_release}".strip()
    return [
        f"Predictive accuracy was {how}.",
        f"The model was fitted with {software}, which builds on the theory of sparse Bayesian "
        "neural networks (Lee and Lee, 2022).",
    ]
