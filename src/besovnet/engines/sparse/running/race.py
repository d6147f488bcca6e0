"""The race among the pilots: which go on after each stage, for how long, and which are kept.

Every decision rests on held-out rows and on counts of sweeps, never on the clock.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from besovnet.engines.base import Task
from besovnet.engines.sparse.running.chain import ChainState
from besovnet.engines.sparse.running.effort import Effort, Kind, Stage
from besovnet.engines.sparse.running.kernels import Chooser
from besovnet.engines.sparse.running.model import Model
from besovnet.engines.sparse.running.screening import Screen
from besovnet.engines.sparse.running.stacking import Standings, apportioned, held_out_rows
from besovnet.engines.sparse.wide.basis import Settings
from besovnet.likelihoods import likelihood_of
from besovnet.model.network import NetworkStack
from besovnet.model.observations import StandardRows
from besovnet.posterior.draws import Draws, HeldOut

_BEHIND = 0.08  # a share of the stack
_LEAD = 0.25  # over the linear model's score, which earns a second leg
_NETWORKS = 0.2  # their least share, for which the race goes on
_GAIN = 0.02  # in the score over a leg, which is about 1% of the error
_WIDE_GAIN = 0.01  # in the squared error
_OWN_KERNELS = 200  # rows, up to which chains keep their pilots' unlike kernels


class Runner(NamedTuple):
    """A chain, with its draws from the last stage that it ran in."""

    state: ChainState
    drawn: list[Draws]
    is_running: bool = True


class Field(NamedTuple):
    """Who runs in a stage."""

    stage: Stage
    runners: list[Runner]
    scores: np.ndarray  # (2, bootstraps): the linear model's and the stack's; at first empty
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
        members = [
            n
            for n, model in enumerate(self.models)
            if not (model.is_wide_alone or model.directions)
        ]
        members = members if self.held.any() else members[:1]
        return Field(self.effort.growth(), self._new_pilots(members), np.zeros(0))

    def after(self, field: Field) -> Field:
        """The next stage."""
        stage, runners = field.stage, field.runners
        if stage.kind == Kind.GROW:
            if late := self._with_directions(runners):
                waiting = [each._replace(is_running=False) for each in runners]
                return field._replace(runners=waiting + late)
            alone = [n for n, model in enumerate(self.models) if model.is_wide_alone]
            pilots = (
                self._with_kernels(runners + self._new_pilots(alone), runners)
                if self.held.any()
                else runners
            )
            return Field(
                self.effort.leg(0), [Runner(each.state, []) for each in pilots], field.scores
            )
        if not self.held.any():  # the first member serves where too few rows can be held out
            return self._final(stage, runners, np.ones(1))
        standings = self._standings(runners)
        shares = standings.best_shares(self._beliefs(runners))
        scores = np.array([self._baseline(field, standings), standings.scores(shares)])
        kept = standings.in_the_running(shares, _BEHIND)
        goes_on = self._has_more_to_find(field, scores, shares)
        pilots, shares = self._of_members(runners, kept), shares[kept] / shares[kept].sum()
        if goes_on:
            running = [
                Runner(r.state, []) if self._model(r).has_units else r._replace(is_running=False)
                for r in pilots
            ]
            return Field(self.effort.leg(stage.piloted), running, scores)
        return self._final(stage, self._without_idle_wide_parts(pilots, shares), shares)

    def joined(self, runners: Sequence[Runner]) -> Draws:
        """Draws of all these chains under the stack's own law, which covers each member's."""
        likelihood = likelihood_of(self.task.specification.likelihood)
        start = likelihood.start(self.data)

        def zero(count: int, depth: int) -> NetworkStack:
            return NetworkStack.join([NetworkStack.zero(self.task.X.shape[1], depth)] * count)

        def completed(part: Draws) -> Draws:
            blank = {name: np.repeat(start[name][None], len(part), 0) for name in likelihood.ranges}
            part = replace(part, parameters={n: part.parameters.get(n, blank[n]) for n in blank})
            if lacking := likelihood.outputs - len(part.outputs):
                silent = zero(len(part), part.networks.sizes.shape[1] - 1)
                part = replace(part, class_networks=part.class_networks + (silent,) * lacking)
            if likelihood.has_noise_network and part.noise_networks is None:
                part = replace(part, noise_networks=zero(len(part), 3))
            if (effects := part.level_effects) is not None:
                more = len(part.stacks) - effects.shape[1]
                part = replace(part, level_effects=np.pad(effects, [(0, 0), (0, more), (0, 0)]))
            return part

        chains = [Draws.join(list(map(completed, _merged(runner.drawn)))) for runner in runners]
        names = tuple(self._model(each).name for each in runners)
        return replace(Draws.join(chains), chains=len(runners), members=names)

    def _baseline(self, field: Field, standings: Standings) -> np.ndarray:
        """The linear model's scores from the first leg, which it may not outlast.

        A stack without one is taken to have the lead that earns a second leg.
        """
        if len(field.scores):
            return field.scores[0]
        is_linear = [not (each.has_units or each.kernel) for each in self._members(field.runners)]
        scores = standings.scores(np.eye(len(is_linear))[np.argmax(is_linear)])
        return scores if any(is_linear) else scores - 4 * _LEAD

    def _has_more_to_find(self, field: Field, scores: np.ndarray, shares: np.ndarray) -> bool:
        """Whether the last leg gained more than noise, or the stack is far ahead of a linear model.

        Noise in y hides gains in f. Where much has been found more is likely, so a lead earns
        a second leg by itself, and a far larger one earns a third.
        """
        piloted, has_units = (
            field.stage.piloted,
            [m.has_units for m in self._members(field.runners)],
        )
        if 2 * piloted > self.effort.longest or shares @ has_units <= _NETWORKS:
            return False
        leads = scores[1] - scores[0]
        if leads.mean() - 2 * leads.std() > _LEAD * (piloted / self.effort.first) ** 4:
            return True
        gains = scores[1] - field.scores[1] if len(field.scores) else np.zeros(1)
        return bool(gains.mean() - gains.std() > _GAIN)

    def _without_idle_wide_parts(self, pilots: list[Runner], shares: np.ndarray) -> list[Runner]:
        """The networks keep theirs if the held-out error would be worse without.

        They also do where many rows repeat the inputs of others. New rows will too, and the wide
        part is what recalls them, which rows that are held out with their copies cannot show.
        """

        def bare(runner: Runner) -> Runner:
            if not (self._model(runner).has_units and runner.state.kernel):
                return runner
            drawn = [each.without_processes() for each in runner.drawn]
            return Runner(runner.state._replace(kernel=None, wide=()), drawn)

        if not any(self._model(each).has_units and each.state.kernel for each in pilots):
            return pilots
        if self.task.has_copies:
            return pilots
        choices = pilots, list(map(bare, pilots))
        with_them, without = (
            self._standings(each).squared_errors(shares).mean() for each in choices
        )
        return choices[bool(without < (1 + _WIDE_GAIN) * with_them)]

    def _final(self, stage: Stage, pilots: list[Runner], shares: np.ndarray) -> Field:
        """The chains that go on. A member with more chains than pilots has some go on twice."""
        counts, folds, states = apportioned(shares, self.effort.chains), self.effort.pilots, []
        chosen = cache(partial(self._first_kernel, pilots, -1))
        for place, count in enumerate(counts):
            own = [each.state for each in pilots[place * folds :][:folds]]
            if count and own[0].kernel:
                own = self._for_all_rows(own, chosen, 2 * count >= counts.sum())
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
        self, states: list[ChainState], chosen: Callable[[str], Settings], leads: bool
    ) -> list[ChainState]:
        """Only a smooth kernel is dear to choose. If it `leads` the stack, it is refined."""
        model, kernels = (
            self.models[states[0].member],
            [each.kernel for each in states if each.kernel],
        )
        if model.kernel != "smooth":
            kernels = [chosen(model.kernel)] * len(states)
        elif len(self.data) > _OWN_KERNELS:
            kernels = [Chooser(self.task, model).pooled(kernels, self.data, leads)] * len(states)
        outputs = model.likelihood.outputs
        return [
            state.with_kernel(each, outputs) for state, each in zip(states, kernels, strict=True)
        ]

    def _new_pilots(self, members: list[int]) -> list[Runner]:
        runners = []
        for member in members:
            for fold in range(self.effort.pilots):
                seed = np.random.SeedSequence([self.task.seed, 3, member, fold])
                state = ChainState.first(member, self.models[member], self.data, seed)
                runners.append(Runner(state._replace(fold=fold), []))
        return runners

    def _with_directions(self, grown: list[Runner]) -> list[Runner]:
        """Pilots of the member that learns directions, if a first look finds some."""
        member, model = len(self.models) - 1, self.models[-1]
        is_due = self.held.any() and not self._model(grown[-1]).directions
        if not (is_due and model.features and model.features.count > 1):
            return []
        first = Screen(model, self.rows(0))
        held = self.data.part(self.held[0, self.order])
        if not first.is_ahead(held, self.joined([each for each in grown if not each.state.fold])):
            return []
        screens = [first, *(Screen(model, self.rows(n)) for n in range(1, self.effort.pilots))]
        starts = self.each([each.starts for each in screens])
        return [
            Runner(each.state._replace(directions=start), [])
            for each, start in zip(self._new_pilots([member]), starts, strict=True)
        ]

    def _with_kernels(self, pilots: list[Runner], networks: list[Runner]) -> list[Runner]:
        """Pilots of one fold share a kernel of each kind."""
        keys = [(each.state.fold, self._model(each).kernel) for each in pilots]
        wanted = [key for key in dict.fromkeys(keys) if key[1]]
        kernels = self.each([partial(self._first_kernel, networks, *key) for key in wanted])
        found = dict(zip(wanted, kernels, strict=True))
        return [
            each._replace(
                state=each.state.with_kernel(found[key], self._model(each).likelihood.outputs)
            )
            if key in found
            else each
            for each, key in zip(pilots, keys, strict=True)
        ]

    def _first_kernel(self, pilots: list[Runner], fold: int, kind: str) -> Settings:
        """It reads what the networks of that fold read, or for all rows, those of every fold."""
        own = [r for r in pilots if fold in (-1, r.state.fold) and self._model(r).has_units]
        draws = self.joined(own or pilots)
        length = len(draws) // draws.chains
        last = draws.select(np.arange(len(draws)) % length == length - 1)
        model = next(each for each in self.models if each.kernel == kind)
        return Chooser(self.task, model).first(self.rows(fold), last)

    def _held_out(self, pilots: list[Runner]) -> HeldOut:
        return HeldOut(self.joined(pilots), self.held[[each.state.fold for each in pilots]])

    def _standings(self, pilots: list[Runner]) -> Standings:
        return Standings(self._held_out(pilots), self.task, self.effort.chains)

    def _beliefs(self, pilots: list[Runner]) -> np.ndarray:
        """That each deserves chains: a wide part alone as much as all the networks together."""
        each, networks = (
            self._members(pilots),
            sum(m.has_units and not m.directions for m in self.models),
        )
        return np.array([1.0 if m.has_units else networks * bool(m.kernel) for m in each])

    def _members(self, pilots: list[Runner]) -> list[Model]:
        return [self._model(each) for each in pilots[:: self.effort.pilots]]

    def _of_members(self, pilots: list[Runner], kept: np.ndarray) -> list[Runner]:
        return [
            each for each, keep in zip(pilots, kept.repeat(self.effort.pilots), strict=True) if keep
        ]

    def _model(self, runner: Runner) -> Model:
        return self.models[runner.state.member]


def _merged(drawn: list[Draws]) -> list[Draws]:
    """A chain's own draws as one part, after any that a restored run has brought."""
    return [drawn[0], Draws.join(drawn[1:])] if len(drawn) > 1 else drawn
