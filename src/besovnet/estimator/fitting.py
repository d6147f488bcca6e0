"""From a table and settings to a finished fit, and from a fit to a longer one."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from joblib import effective_n_jobs

import besovnet
from besovnet import validation
from besovnet.encoding import inputs
from besovnet.encoding.encoder import Encoder
from besovnet.engines.base import FEWEST_CASES, Run, Task
from besovnet.engines.driver import drive
from besovnet.errors import BesovWarning, InputError
from besovnet.estimator import doubts, settings
from besovnet.estimator.arms import arms_of, check_control
from besovnet.estimator.gaps import with_mixed_gaps
from besovnet.estimator.scale import prefers_logs
from besovnet.estimator.target import Target
from besovnet.fit import Fit
from besovnet.likelihoods import likelihood_of
from besovnet.likelihoods.auto import Auto
from besovnet.likelihoods.base import Standardisation
from besovnet.likelihoods.lognormal import LogScale
from besovnet.model.clusters import numbered
from besovnet.model.observations import Observations, StandardRows
from besovnet.model.specification import Specification
from besovnet.outcomes import outcome_of
from besovnet.posterior.draws import Draws
from besovnet.posterior.held_out import with_tested_limits
from besovnet.posterior.predictive import Posterior
from besovnet.posterior.totals import with_rare_component
from besovnet.storage.archive import PathLike
from besovnet.storage.checkpoint import Checkpoint
from besovnet.storage.records import check_draws

_MANY_COPIES = 0.1  # the share of rows with copies, above which the engine is told of them


def fit(
    chosen: dict[str, Any], X: Any, target: Target, groups: Any, checkpoint_path: PathLike | None
) -> Fit:
    """Encode the rows, fill in the model's defaults, and sample. `chosen` and X are checked."""
    seed = settings.seed_from(chosen["random_state"])
    engine = settings.engine_named(chosen["engine"])
    checkpoint = _checkpoint(checkpoint_path)
    if checkpoint and checkpoint.seed is not None and chosen["random_state"] is None:
        seed = checkpoint.seed
    if chosen["random_state"] is not None:
        # The seed is recorded, because a generator has moved on and could not repeat the fit.
        chosen = chosen | {"random_state": seed}

    if len(target.rows) < len(X):
        X = inputs.take(X, target.rows)
    outcome, family = target.outcome, target.outcome.family
    # Where the whole model is left to the sparse engine, its stack reads the columns' ranks too.
    ranks = family.allows_stack and not settings.states_network(chosen)
    encoder, X = Encoder.fit_typed(X, ranks, None if chosen["keep_outliers"] else target.data.y)
    arms = arms_of(chosen["treatment"], encoder, X)
    observations = target.with_inputs(X, encoder, groups)
    if groups is not None:
        _check_groups(observations, chosen["engine"])
    outliers = doubts.Outliers.of(outcome, observations, chosen["keep_outliers"])
    unseen = outliers.set_aside | outliers.far
    data, _ = outcome.weights.merged(observations[~unseen] if unseen.any() else observations)
    if family is Auto and not settings.states_network(chosen) and prefers_logs(data, encoder):
        family = LogScale
    standardised = family.standardisation(data, settings.known_sd(chosen))
    settled = outcome.settled(standardised.settings, chosen, data, arms)
    standardised = standardised._replace(settings=settled)
    names = ("architecture", "prior", "s", "p", "bound_constant")
    shape = len(data), encoder.inputs - len(encoder.ranked)
    specification = engine.specify(
        *shape, likelihood=standardised.settings, **{n: chosen[n] for n in names}
    )

    table = encoder.table(X)
    check_control(chosen, encoder, table)
    notices = doubts.about(target, table, observations, outliers)
    for notice in (*encoder.notices, *notices):
        warnings.warn(notice, BesovWarning, stacklevel=3)

    task = _task(chosen, seed, specification, encoder, data, standardised, groups is not None)
    if checkpoint:
        checkpoint.claim(chosen["engine"], task)
    run = engine.start(task)
    if checkpoint:
        checkpoint.resume(run)
    draws = _sample(run, task, chosen["verbose"], checkpoint, kept_before=0)
    found = Fit(
        settings=chosen,
        seed=seed,
        specification=specification,
        encoder=encoder,
        table=table,
        observations=observations,
        target_name=target.given.name,
        outcome=outcome.under(standardised.settings),
        set_aside=outliers.set_aside,
        far=outliers.far,
        grouped=groups is not None,
        notices=tuple(notices),
        posterior=_posterior(draws, standardised, task, chosen),
        interrupted=not run.finished,
        state=run.state(),
        state_release=besovnet.__version__,
    )
    return with_mixed_gaps(_adding_up(found))


def extend(fit: Fit, more: Any, n_jobs: Any, verbose: Any, checkpoint_path: PathLike | None) -> Fit:
    """Continue the chains from their saved state, for `more` draws each."""
    more = validation.whole_number("draws", more, most=settings.MOST_DRAWS)
    chosen: dict[str, Any] = fit.settings | {"n_jobs": validation.cores("n_jobs", n_jobs)}
    verbose = settings.verbosity("verbose", verbose)
    engine = settings.engine_named(chosen["engine"])
    checkpoint = _checkpoint(checkpoint_path)
    if fit.state_release != besovnet.__version__:
        raise InputError(
            f"This model was fitted by besovnet {fit.state_release}, whose chains besovnet "
            f"{besovnet.__version__} cannot continue. It still predicts. For more draws, fit again."
        )
    old = fit.posterior
    limits = old.limits and old.limits._replace(are_firm=False)
    standardised = Standardisation(old.center, old.scale, old.clip, old.settings, limits)
    data, _ = fit.outcome.weights.merged(fit.data)
    task = _task(chosen, fit.seed, fit.specification, fit.encoder, data, standardised, fit.grouped)
    if checkpoint:
        checkpoint.claim(chosen["engine"], task, extension=(len(old.draws), more))
    run = engine.start(task)
    if not (checkpoint and checkpoint.resume(run)):
        try:
            run.restore({name: np.array(array) for name, array in fit.state.items()}, old.draws)
        except (LookupError, TypeError, ValueError) as error:
            raise InputError(
                "The chains of this model cannot be continued: their saved state does not fit "
                "this sampler. The model still predicts. For more draws, fit again."
            ) from error
        run.extend(more)
    draws = _sample(run, task, verbose, checkpoint, kept_before=len(old.draws))
    posterior = _posterior(draws, standardised, task, chosen)
    longer = replace(fit, posterior=posterior, interrupted=not run.finished, state=run.state())
    return _adding_up(longer)


def _checkpoint(path: Any) -> Checkpoint | None:
    return None if path is None else Checkpoint(validation.file_path("checkpoint", path))


def _task(
    chosen: dict[str, Any],
    seed: int,
    specification: Specification,
    encoder: Encoder,
    data: Observations,
    standardised: Standardisation,
    grouped: bool,
) -> Task:
    """All that an engine needs, with y standardised."""
    likelihood, treatment = likelihood_of(standardised.settings), chosen.get("treatment")
    treatment = None if treatment is None else encoder.name_of(treatment)
    standard = likelihood.standard(data, standardised.center, standardised.scale)
    weights = outcome_of(standardised.settings).weights
    is_relative = weights.type_of(data, chosen.get("weight_type", "auto")) == "relative"
    return Task(
        replace(likelihood.rounded(standard), inputs=np.array(data.inputs, order="C")),
        specification,
        seed,
        chains=chosen["chains"],
        draws=chosen["draws"],
        # As in scikit-learn, None is one core unless an enclosing joblib context says otherwise.
        n_jobs=chosen["n_jobs"] or effective_n_jobs(None),
        sampler=chosen["sampler"],
        levels=tuple(map(tuple, encoder.levels)),
        ranks=tuple(encoder.ranked.items()),
        clip=standardised.clip,
        limits=standardised.limits,
        treatment=() if treatment is None else tuple(encoder.groups[treatment]),
        has_copies=bool(not (grouped or is_relative) and np.mean(~data.is_free) > _MANY_COPIES),
        is_exact=chosen["noise"] == 0 and _has_one_y_per_cell(standard),
    )


def _has_one_y_per_cell(data: StandardRows) -> bool:
    """Whether a function could pass through the rows: repeated runs must agree, up to rounding."""
    cells = numbered(data.inputs.T)
    return np.allclose(data.y, (np.bincount(cells, data.y) / np.bincount(cells))[cells], atol=1e-4)


def _sample(
    run: Run, task: Task, verbose: bool | None, checkpoint: Checkpoint | None, kept_before: int
) -> Draws:
    """Drive the run, and tell the user how it ended."""
    drive(run, verbose=verbose, checkpoint=checkpoint.save if checkpoint else None)
    draws = run.draws()
    resume = "Run the same command again to resume from its checkpoint."
    if draws is None or (not run.finished and len(draws) <= kept_before):
        what = "no new draws yet; the model is as it was" if kept_before else "no draws to keep yet"
        raise KeyboardInterrupt(
            f"Stopped while {run.progress.phase}, with {what}. "
            + (resume if checkpoint else "With a checkpoint, a stopped run can be resumed.")
        )
    try:
        check_draws(draws, task.specification.likelihood)
    except ValueError as error:
        raise InputError(
            f"Sampling broke down: {error}. Try the default prior and architecture."
        ) from error
    if not run.finished:
        _warn(
            f"Stopped early: the model holds the {len(draws):,} draws made so far "
            f"({len(draws) // draws.chains:,} a chain). "
            + (resume if checkpoint and not kept_before else "Extend it for more.")
        )
    for trouble in draws.troubles:
        _warn(trouble)
    return draws


def _posterior(
    draws: Draws, standardised: Standardisation, task: Task, chosen: dict[str, Any]
) -> Posterior:
    """Predictions may pass the clip, unless the user stated the network or y is constant."""
    posterior = Posterior(
        draws,
        **standardised._asdict(),
        n_jobs=1,
        extrapolates=standardised.clip > 0 and not settings.states_network(chosen),
        levels=task.levels,
        seed=task.seed,
    ).with_noise_range(task.X)
    return with_tested_limits(posterior, outcome_of(standardised.settings), task.data)


def _adding_up(fit: Fit) -> Fit:
    if not doubts.has_rare_component(fit.outcome):
        return fit
    data = fit.posterior.standard(fit.observations[~fit.set_aside])
    arms = () if fit.treatment is None else fit.encoder.groups[fit.treatment]
    far, repeats = fit.far[~fit.set_aside], fit.outcome.weights.repeats(data)
    return replace(fit, posterior=with_rare_component(fit.posterior, data, far, repeats, arms))


def _check_groups(data: Observations, engine: str) -> None:
    if engine == "dense":
        raise InputError(
            "The dense engine holds no rows out, so it has no use for groups. Leave them out, and "
            "give them to besovnet evaluate."
        )
    if (count := int(data.cluster_ids.max()) + 1) < FEWEST_CASES:
        raise InputError(
            f"Holding out whole groups needs at least {FEWEST_CASES} of them, and the rows have "
            f"{count}. Leave the groups out of the fit, and give them to besovnet evaluate."
        )


def _warn(message: str) -> None:
    warnings.warn(message, BesovWarning, stacklevel=5)  # This points at the user's call.
