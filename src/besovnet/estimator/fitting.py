"""From a table and settings to a finished fit, and from a fit to a longer one."""

from dataclasses import fields, replace
from typing import Any

import numpy as np
from joblib import effective_n_jobs

import besovnet
from besovnet.engines.base import FEWEST_CASES, Run, Task
from besovnet.engines.driver import drive
from besovnet.errors import InputError, warn
from besovnet.estimator import settings
from besovnet.estimator.arguments import Arguments
from besovnet.estimator.gaps import with_mixed_gaps
from besovnet.estimator.scale import prefers_logs
from besovnet.estimator.training import arms_of, encoded, has_rare_component
from besovnet.fit import Fit, Training
from besovnet.likelihoods import likelihood_of
from besovnet.likelihoods.base import Standardisation
from besovnet.likelihoods.flexible import Auto
from besovnet.likelihoods.lognormal import LogScale
from besovnet.model.clusters import numbered
from besovnet.model.observations import Observations, StandardRows
from besovnet.model.specification import Specification
from besovnet.outcomes import outcome_of
from besovnet.posterior.draws import Draws
from besovnet.posterior.held_out import with_tested_limits
from besovnet.posterior.predictive import Posterior
from besovnet.posterior.totals import with_rare_component
from besovnet.storage.checkpoint import Checkpoint
from besovnet.storage.records import check_draws

_MANY_COPIES = 0.1  # the share of rows with copies, above which the engine is told of them


def fit(given: Arguments, groups: Any, checkpoint: Checkpoint | None) -> Fit:
    """Encode the rows, fill in the model's defaults, and sample."""
    chosen, outcome, family = given.settings, given.outcome, given.outcome.family
    engine = settings.engine_named(chosen["engine"])
    seed = settings.seed_from(chosen["random_state"])
    if chosen["random_state"] is not None:
        # The seed is recorded, because a generator has moved on and could not repeat the fit.
        chosen = chosen | {"random_state": seed}
    elif checkpoint and checkpoint.seed is not None:
        seed = checkpoint.seed

    # Where the whole model is left to the sparse engine, its stack reads the columns' ranks too.
    is_default = not settings.states_network(chosen)
    training, _ = encoded(given, family.allows_stack and is_default, groups)
    if training.grouped:
        _check_groups(training.observations, chosen["engine"])
    encoder, (data, _) = training.encoder, outcome.weights.merged(training.data)
    if family is Auto and is_default and prefers_logs(data, encoder):
        family = LogScale
    standardised = family.standardisation(data, settings.known_sd(chosen))
    outcome = outcome.under(standardised.settings).settled(chosen, data, arms_of(training))
    standardised = standardised._replace(settings=outcome.settings)
    training = replace(training, settings=chosen, outcome=outcome)
    stated = {name: chosen[name] for name in ("architecture", "prior", "s", "p", "bound_constant")}
    inputs = encoder.inputs - len(encoder.ranked)
    specification = engine.specify(len(data), inputs, likelihood=outcome.settings, **stated)

    task = _task(training, data, standardised, specification, seed)
    run = engine.start(task)
    if checkpoint:
        checkpoint.resume(run, chosen["engine"], task)
    draws = _sample(run, task, chosen["verbose"], checkpoint, kept_before=0)
    return with_mixed_gaps(_finished(training, task, standardised, run, draws))


def extend(fit: Fit, more: int, now: dict[str, Any], checkpoint: Checkpoint | None) -> Fit:
    """Continue the chains for `more` draws each. `now` gives only `n_jobs` and `verbose`."""
    engine, old = settings.engine_named(fit.settings["engine"]), fit.posterior
    remedy = "It still predicts. For more draws, fit again."
    if fit.state_release != besovnet.__version__:
        raise InputError(
            f"This model was fitted by besovnet {fit.state_release}, whose chains besovnet "
            f"{besovnet.__version__} cannot continue. {remedy}"
        )
    limits = old.limits and old.limits._replace(are_firm=False)
    standardised = Standardisation(old.center, old.scale, old.clip, old.settings, limits)
    on_these_cores = replace(fit, settings=fit.settings | {"n_jobs": now["n_jobs"]})
    data, _ = fit.outcome.weights.merged(fit.data)
    task = _task(on_these_cores, data, standardised, fit.specification, fit.seed)
    run, extension = engine.start(task), (len(old.draws), more)
    if not (checkpoint and checkpoint.resume(run, fit.settings["engine"], task, extension)):
        try:
            run.restore({name: np.array(array) for name, array in fit.state.items()}, old.draws)
        except (LookupError, TypeError, ValueError) as error:
            fault = "The model's saved state does not fit this sampler."
            raise InputError(f"{fault} {remedy}") from error
        run.extend(more)
    draws = _sample(run, task, now["verbose"], checkpoint, kept_before=len(old.draws))
    return _finished(fit, task, standardised, run, draws)


def _task(
    training: Training,
    data: Observations,
    standardised: Standardisation,
    specification: Specification,
    seed: int,
) -> Task:
    """All that an engine needs, with y standardised. In `data`, equal rows are already merged."""
    chosen, encoder = training.settings, training.encoder
    likelihood = likelihood_of(standardised.settings)
    standard = likelihood.standard(data, standardised.center, standardised.scale)
    is_relative = training.outcome.weights.type_of(data, chosen["weight_type"]) == "relative"
    has_copies = not (training.grouped or is_relative) and np.mean(~data.is_free) > _MANY_COPIES
    inputs = np.require(data.inputs, requirements=["C", "W"])  # as the compiled code takes them
    return Task(
        replace(likelihood.rounded(standard), inputs=inputs),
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
        treatment=() if training.treatment is None else tuple(encoder.groups[training.treatment]),
        has_copies=bool(has_copies),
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
        remedy = "Try the default prior and architecture."
        raise InputError(f"Sampling broke down: {error}. {remedy}") from error
    if not run.finished:
        warn(
            f"Stopped early: the model holds the {len(draws):,} draws made so far "
            f"({len(draws) // draws.chains:,} a chain). "
            + (resume if checkpoint and not kept_before else "Extend it for more.")
        )
    for trouble in draws.troubles:
        warn(trouble)
    return draws


def _finished(
    training: Training, task: Task, standardised: Standardisation, run: Run, draws: Draws
) -> Fit:
    posterior = Posterior(
        draws,
        **standardised._asdict(),
        n_jobs=1,
        # Predictions may pass the clip, unless the user stated the network or y is constant.
        extrapolates=standardised.clip > 0 and not settings.states_network(training.settings),
        levels=task.levels,
        seed=task.seed,
    ).with_noise_range(task.X)
    posterior = with_tested_limits(posterior, outcome_of(standardised.settings), task.data)
    if has_rare_component(training.outcome):
        data = posterior.standard(training.observations[~training.set_aside])
        far, repeats = training.far[~training.set_aside], training.outcome.weights.repeats(data)
        posterior = with_rare_component(posterior, data, far, repeats, task.treatment)
    return Fit(
        **{each.name: getattr(training, each.name) for each in fields(Training)},
        seed=task.seed,
        specification=task.specification,
        posterior=posterior,
        interrupted=not run.finished,
        state=run.state(),
        state_release=besovnet.__version__,
    )


def _check_groups(data: Observations, engine: str) -> None:
    remedy = "Leave the groups out of the fit, and give them to besovnet evaluate."
    if engine == "dense":
        raise InputError(f"The dense engine holds no rows out, so it takes no groups. {remedy}")
    if (count := int(data.cluster_ids.max()) + 1) < FEWEST_CASES:
        need = f"Holding out whole groups needs at least {FEWEST_CASES} of them"
        raise InputError(f"{need}, and the rows have {count}. {remedy}")
