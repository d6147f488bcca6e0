"""The race among the pilots: which go on after each stage, for how long, and which are kept.

Every decision rests on held-out rows and on counts of sweeps, never on the clock.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from besovnet._tune import T
from besovnet.engines.base import Task
from besovnet.engines.sparse.running.chain import ChainState
from besovnet.engines.sparse.running.effort import Effort, Kind, Stage
from besovnet.engines.sparse.running.kernels import Chooser
from besovnet.engines.sparse.running.model import Model
from besovnet.engines.sparse.running.stacking import Standings, apportioned, held_out_rows
from besovnet.likelihoods import likelihood_of
from besovnet.model.network import NetworkStack
from besovnet.model.observations import StandardRows
from besovnet.posterior.draws import Draws, HeldOut

_BEHIND = T("behind", 0.08)  # a share of the stack
_OWN_KERNELS = 200  # rows, up to which chains keep their pilots' unlike kernels
LOG: list = []


class Runner(NamedTuple):
    """A chain, with its draws from the last stage that it ran in."""

    state: ChainState
    drawn: list[Draws]
    is_running: bool = True


class Field(NamedTuple):
    """Who runs in a stage."""

    stage: Stage
    runners: list[Runner]
    scores: np.ndarray  # the stack's after the last leg, as `Standings` gives them; at first none
    held_out: HeldOut | None = None  # once the race is over


@dataclass(frozen=True, eq=False)
class Race:
    task: Task
    models: list[Model]
    effort: Effort
    order: np.ndarray  # in which the chains see the task's rows
    each: Callable[[Sequence[Callable[[], Any]]], list[Any]]  # does jobs side by side

    @cached_property
    def held(self) -> np.ndarray:
        """(folds, rows), in the task's order."""
        return held_out_rows(self.task, self.effort)

    @cached_property
    def data(self) -> StandardRows:
        return self.task.data[self.order]

    def rows(self, fold: int) -> StandardRows:
        return self.data if fold < 0 else self.data.part(1 - self.held[fold, self.order])

    def start(self) -> Field:
        members = [n for n, model in enumerate(self.models) if not _is_wide_alone(model)]
        members = members if self.held.any() else members[:1]
        return Field(self.effort.leg(0), self._new_pilots(members), np.zeros(0))

    def after(self, field: Field) -> Field:
        """The next stage."""
        stage, runners = field.stage, [each._replace(is_running=False) for each in field.runners]
        if not self.held.any():  # the first member serves where too few rows can be held out
            return self._final(stage, runners, np.ones(1))
        alone = [n for n, model in enumerate(self.models) if _is_wide_alone(model)]
        if stage.kind == Kind.GROW and alone:
            new = self._with_kernels(self._new_pilots(alone), runners)
            return Field(self.effort.with_kernels(Kind.WIDE, stage.piloted), runners + new, field.scores)
        if stage.kind == Kind.ROUGH:
            return self._final(stage, *self._with_or_without_wide(field.runners))
        standings = self._standings(runners)
        shares = standings.best_shares(self._beliefs(runners))
        scores = standings.scores(shares)
        goes_on = 2 * stage.piloted <= self.effort.longest and self._goes_on(runners, standings, shares, scores, field.scores)
        kept = self._in_the_running(standings, shares)
        LOG.append((stage.piloted, dict(zip([self.models[r.state.member].name for r in runners[:: self.effort.pilots]], shares.round(2).tolist())), round(float(standings.squared_errors(shares).mean() ** 0.5), 4), round(float(shares @ standings.variances / standings.squared_errors(shares).mean()), 3), np.round([(scores - field.scores).mean(), (scores - field.scores).std()], 3).tolist() if len(field.scores) else None))
        runners, shares = self._of_members(runners, kept), shares[kept] / shares[kept].sum()
        networks = [each for each in runners if self._model(each).has_units]
        if goes_on and networks:
            running = [Runner(r.state, []) if self._model(r).has_units else r for r in runners]
            return Field(self.effort.leg(stage.piloted), running, scores)
        if rough := [each for each in networks if self._model(each).kernel]:
            new = self._with_kernels(rough, networks)
            return Field(self.effort.with_kernels(Kind.ROUGH, stage.piloted), runners + new, scores)
        return self._final(stage, runners, shares)

    def joined(self, runners: Sequence[Runner]) -> Draws:
        """Draws of all these chains under the stack's own law, which covers each member's."""
        likelihood = likelihood_of(self.task.specification.noise)
        start, silent = likelihood.start(self.data), NetworkStack.zero(self.task.X.shape[1], 3)

        def completed(part: Draws) -> Draws:
            blank = {name: np.repeat(start[name][None], len(part), 0) for name in likelihood.ranges}
            part = replace(part, parameters=blank | part.parameters)
            if likelihood.has_noise_network and part.noise_networks is None:
                part = replace(part, noise_networks=NetworkStack.join([silent] * len(part)))
                if (effects := part.level_effects) is not None:
                    part = replace(part, level_effects=np.pad(effects, [(0, 0), (0, 1), (0, 0)]))
            return part

        chains = [Draws.join([completed(each) for each in runner.drawn]) if len({(p.noise_networks is None) for p in runner.drawn}) > 1 else completed(Draws.join(runner.drawn)) for runner in runners]
        names = tuple(self._model(each).name for each in runners)
        return replace(Draws.join(chains), chains=len(runners), members=names)

    def _goes_on(self, runners: list[Runner], standings: Standings, shares: np.ndarray, scores: np.ndarray, before: np.ndarray) -> bool:
        if T("legs", 0):
            return len(LOG) + 1 < T("legs", 0)
        has_units = np.array([self._model(each).has_units for each in runners[:: self.effort.pilots]])
        spread = (shares * has_units) @ standings.variances / standings.squared_errors(shares).mean()
        if not len(before):
            return bool(spread > T("spread", 0.05))
        gains = scores - before
        return bool(gains.mean() > max(T("se", 1.0) * gains.std(), T("gain", 0.03)))

    def _in_the_running(self, standings: Standings, shares: np.ndarray) -> np.ndarray:
        """A mask over the members: all but those that are clearly behind, and add little."""
        own = np.array([standings.scores(each) for each in np.eye(len(shares))])
        gaps = own[own.mean(axis=1).argmax()] - own
        return (shares >= _BEHIND) | (gaps.mean(axis=1) <= 2 * gaps.std(axis=1))

    def _with_or_without_wide(self, runners: list[Runner]) -> tuple[list[Runner], np.ndarray]:
        """The pilots that predict better, and their members' shares."""
        wide = {(r.state.member, r.state.fold): r for r in runners if r.is_running}
        without = [each for each in runners if not each.is_running]
        found = []
        for pilots in (without, [wide.get((r.state.member, r.state.fold), r) for r in without]):
            standings = self._standings(pilots)
            shares = standings.best_shares(self._beliefs(pilots))
            found.append((standings.scores(shares).mean(), pilots, shares))
        LOG.append(("wide", round(found[1][0] - found[0][0], 3), np.round([r.state.wide[0].sd for r in wide.values()], 2).tolist()[::2]))
        _, pilots, shares = found[int(found[1][0] - found[0][0] > T("keep", 0.0))]
        return pilots, shares

    def _final(self, stage: Stage, pilots: list[Runner], shares: np.ndarray) -> Field:
        """The chains that go on. A member with more chains than pilots has some go on twice."""
        counts, folds, states = apportioned(shares, self.effort.chains), self.effort.pilots, []
        for place, count in enumerate(counts):
            own = [each.state for each in pilots[place * folds :][:folds]]
            if count and own[0].kernel:
                own = self._for_all_rows(own, pilots, counts, place)
            for copy in range(count):
                state = own[copy % folds]._replace(fold=-1)
                if copy >= folds:
                    random = np.random.SFC64([self.task.seed, state.member, copy])
                    state = state._replace(random_state=random.state)
                states.append(state)
        held_out = self._held_out(self._of_members(pilots, counts > 0)) if self.held.any() else None
        runners = [Runner(state, []) for state in states]
        return Field(self.effort.final(stage.piloted), runners, np.zeros(0), held_out)

    def _for_all_rows(
        self, states: list[ChainState], pilots: list[Runner], counts: np.ndarray, place: int
    ) -> list[ChainState]:
        model = self.models[states[0].member]
        kernels = [state.kernel for state in states if state.kernel]
        if len(self.data) > _OWN_KERNELS or model.kernel != "smooth":
            leads = 2 * counts[place] >= counts.sum()
            kernels = [Chooser(self.task, model).pooled(kernels, self.data, leads)] * len(states)
        outputs = model.likelihood.outputs
        return [state.with_kernel(each, outputs) for state, each in zip(states, kernels, strict=True)]

    def _new_pilots(self, members: list[int]) -> list[Runner]:
        runners = []
        for member in members:
            for fold in range(self.effort.pilots):
                seed = np.random.SeedSequence([self.task.seed, 3, member, fold])
                state = ChainState.first(member, self.models[member], self.data, seed)
                runners.append(Runner(state._replace(fold=fold), []))
        return runners

    def _with_kernels(self, pilots: list[Runner], networks: list[Runner]) -> list[Runner]:
        """Pilots of one fold share a kernel of each kind, which reads what their networks read."""
        wanted = {(self._model(r).kernel, r.state.fold): self._model(r) for r in pilots}

        def job(model: Model, fold: int) -> Callable[[], Any]:
            last = [r for r in networks if r.state.fold == fold and self._model(r).has_units]
            draws = self.joined([each._replace(drawn=each.drawn[-1:]) for each in last])
            return lambda: Chooser(self.task, model).first(self.rows(fold), [draws.select(np.arange(len(draws)) % (len(draws) // draws.chains) == 0)])

        found = dict(zip(wanted, self.each([job(m, fold) for (_, fold), m in wanted.items()]), strict=True))
        return [
            Runner(r.state.with_kernel(found[m.kernel, r.state.fold], m.likelihood.outputs), [])
            for r, m in zip(pilots, map(self._model, pilots), strict=True)
        ]

    def _held_out(self, pilots: list[Runner]) -> HeldOut:
        return HeldOut(self.joined(pilots), self.held[[each.state.fold for each in pilots]])

    def _standings(self, pilots: list[Runner]) -> Standings:
        return Standings(self._held_out(pilots), self.task, self.effort.chains)

    def _beliefs(self, pilots: list[Runner]) -> np.ndarray:
        """That each member deserves chains, whatever a few rows say. The linear model must earn them."""
        models = [self._model(each) for each in pilots[:: self.effort.pilots]]
        return np.array([T("b" + m.name, 1.0 * (m.has_units or bool(m.kernel))) for m in models])

    def _of_members(self, pilots: list[Runner], kept: np.ndarray) -> list[Runner]:
        return [each for each, keep in zip(pilots, kept.repeat(self.effort.pilots), strict=True) if keep]

    def _model(self, runner: Runner) -> Model:
        return self.models[runner.state.member]


def _is_wide_alone(model: Model) -> bool:
    return bool(model.kernel) and not model.has_units
