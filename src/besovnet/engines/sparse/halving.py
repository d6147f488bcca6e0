"""Successive halving: which members go on after each round, for how long, and which are kept.

Each member has a cross-validation chain on each fold. A round doubles their sweeps.

    sweeps so far    0         12           24                 48          96
    networks         ├─round 1─┼──round 2───┼─────round 3──────┼─round 4─ …  ├─ the kept chains,
    directions                 ├─catches up, and goes on as a network ─── …  │  with all rows,
    process                                 ├─a few sweeps, and then waits …  │  in the best shares
                               ↑            ↑                  ↑
                      Does the noise vary?  Drop those that are clearly behind. Go on?

There is one rule for stopping: a round is run if its expected gain is worthwhile, after it has made
up half of what the networks lag behind the stack. It is expected to gain as much as the last round
clearly did. But noise in y hides gains in f, so on a precise table it is expected to gain a little
even where the last did not.
Every decision rests on held-out rows and on counts of sweeps, and none on the clock.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from besovnet.engines.base import Task
from besovnet.engines.sparse.defaults import NOISE_DEPTH
from besovnet.engines.sparse.members.networks import Fold, Jobs, NetworkMember, Runner
from besovnet.engines.sparse.running.effort import Effort, Stage
from besovnet.engines.sparse.stacking import Folds, Standings, apportioned
from besovnet.engines.sparse.tuning import Tuning
from besovnet.likelihoods import likelihood_of
from besovnet.model.network import NetworkStack
from besovnet.model.observations import StandardRows
from besovnet.posterior.draws import Draws, HeldOut


class Field(NamedTuple):
    """A stage and its chains. Until the final stage they go member by member, and fold by fold."""

    stage: Stage
    runners: list[Runner]
    losses: np.ndarray = np.zeros(0)  # (resamples,): the networks' loss after the last round
    held_out: HeldOut | None = None  # in the final stage


@dataclass(frozen=True, eq=False)
class Halving:
    task: Task
    members: list[NetworkMember]
    effort: Effort
    order: np.ndarray  # in which the chains see the task's rows
    jobs: Jobs

    @cached_property
    def folds(self) -> Folds:
        return Folds.of(self.task, self.effort.folds)

    @cached_property
    def data(self) -> StandardRows:
        return self.task.data[self.order]

    def rows(self, fold: int) -> StandardRows:
        return self.data if fold < 0 else self.data.part(self.folds.seen[fold, self.order])

    def start(self) -> Field:
        """Where too few rows can be held out, the first member serves alone."""
        members = self.members if self.folds.held.any() else self.members[:1]
        first = [each for each in members if not each.rounds_waited]
        states = [m.blank(fold, self.data) for m in first for fold in range(self.effort.folds)]
        return Field(self.effort.round(0), [Runner(each, []) for each in states])

    def after(self, field: Field) -> Field:
        """The next stage: one in which some members catch up, a further round, or the final one."""
        runners, validated = field.runners, field.stage.validated
        if not self.folds.held.any():
            return self._final(validated, runners, np.ones(1), gain=0.0)
        if side_stage := self._with_one_noise(field) or self._with_newcomer(field):
            return side_stage
        members, standings = self._members(runners), self._standings(runners)
        everyone = np.ones(len(members), bool)
        improving = np.array([each.improves for each in members])
        standings.allow_for_averaging(np.flatnonzero(improving), self.effort.chains)
        shares, of_networks = map(standings.best_shares, (everyone, improving))
        losses, best = standings.losses(of_networks), standings.losses(shares)
        goes_on, kept = 2 * validated <= self.effort.longest, everyone
        if len(field.losses):
            gains, lag = field.losses - losses, max(np.mean(losses - best), 0)
            skill = standings.precision(of_networks)
            expected = max(gains.mean() - gains.std(), Tuning.usual_gain * skill / validated)
            goes_on &= expected > Tuning.worthwhile_gain + lag / 2
            kept = ~improving | standings.in_the_running(of_networks, improving)
        if not goes_on:
            shares *= standings.in_the_running(shares, everyone)
            # One chain can widen every interval, so no member gets its first by rounding up.
            shares *= shares >= min(1 / self.effort.chains, shares.max())
            gain = len(self.data) * standings.precision(of_networks) / 2
            return self._final(validated, runners, shares, gain)
        going_on = []
        for state, drawn, _ in self._of_members(runners, kept):
            improves = self.members[state.member].improves
            going_on.append(Runner(state, [] if improves else drawn, is_running=improves))
        return Field(self.effort.round(validated), going_on, losses)

    def joined(self, runners: Sequence[Runner]) -> Draws:
        """These chains' draws under the stack's likelihood, which covers each member's."""
        likelihood = likelihood_of(self.task.specification.likelihood)
        start = likelihood.start(self.data)

        def completed(part: Draws) -> Draws:
            blank = {name: np.repeat(start[name][None], len(part), 0) for name in likelihood.ranges}
            part = replace(part, parameters={n: part.parameters.get(n, blank[n]) for n in blank})
            inputs, depth = self.task.X.shape[1], part.networks.sizes.shape[1] - 1
            zero = partial(NetworkStack.zero, inputs, count=len(part))
            for output in range(len(part.outputs), likelihood.outputs):
                added = zero(depth if output < likelihood.means else NOISE_DEPTH)
                part = replace(part, class_networks=(*part.class_networks, added))
            if likelihood.has_noise_network and part.noise_networks is None:
                part = replace(part, noise_networks=zero(NOISE_DEPTH))
            if (effects := part.level_effects) is not None:
                more = len(part.stacks) - effects.shape[1]
                part = replace(part, level_effects=np.pad(effects, [(0, 0), (0, more), (0, 0)]))
            return part

        chains = []
        for first, *rest in (each.drawn for each in runners):  # A restored first part is complete.
            parts = [first, Draws.join(rest)] if rest else [first]
            chains.append(Draws.join(list(map(completed, parts))))
        names = tuple(self.members[each.state.member].name for each in runners)
        return replace(Draws.join(chains), chains=len(runners), members=names)

    def _with_newcomer(self, field: Field) -> Field | None:
        """A member that joins now has a stage to itself, while the others wait."""
        runners, validated, count = field.runners, field.stage.validated, self.effort.folds
        for member in self.members[runners[-1].state.member + 1 :]:
            if validated == self.effort.first * member.rounds_waited:
                seen, held = self.folds.seen[:, self.order], self.folds.held[:, self.order]
                folds, is_common = [], (seen == 1).all(axis=0)
                for n in range(count):
                    rows = self.rows(n), self.data.part(held[n]), is_common[seen[n] > 0]
                    folds.append(Fold(n, *rows, runners[n::count]))
                if new := [Runner(each, []) for each in member.first_states(folds, self.jobs)]:
                    waiting = [each._replace(is_running=False) for each in runners]
                    stage = member.first_stage(self.effort, validated)
                    return Field(stage, waiting + new, field.losses)
        return None

    def _with_one_noise(self, field: Field) -> Field | None:
        """After the second round, give every member the flexible noise if that predicts better.

        A mixture's interval is about as wide as its widest member's. So where the noise varies, or
        is skewed, even a few chains with plain noise would spoil it.
        """
        runners = field.runners
        noise = likelihood_of(self.task.specification.likelihood).shared_noise
        if not noise or field.stage != self.effort.round(self.effort.first):
            return None
        kinds = [each.own.likelihood.kind for each in self._members(runners)]
        if noise.kind not in kinds:
            return None
        if not self._standings(runners).fits_better(flexible := kinds.index(noise.kind), 0):
            return None
        donors, found = runners[flexible * self.effort.folds :], []
        for runner in runners:
            member, donor = self.members[runner.state.member], donors[runner.state.fold]
            if member.own.likelihood.kind == noise.kind:
                found.append(runner._replace(is_running=False))
            else:
                found.append(Runner(member.with_noise_of(donor.state, runner.state), []))
        return Field(field.stage._replace(search=0, warm_up=2, thinning=1), found, field.losses)

    def _final(self, sweeps: int, runners: list[Runner], shares: np.ndarray, gain: float) -> Field:
        """A member with more chains than folds has some of its chains go on twice."""
        members, folds, kept = self._members(runners), self.effort.folds, []
        finals = [
            member.final_states(runners[place * folds :][:folds], self.data, shares[place], gain)
            for place, member in enumerate(members)
        ]
        if any(decisive := [is_decisive for _, is_decisive in finals]):
            shares = np.array(decisive, float)
        counts = apportioned(shares / shares.sum(), self.effort.chains)
        for member, (states, _), count in zip(members, finals, counts, strict=True):
            for copy in range(count):
                random = np.random.SFC64([self.task.seed, member.number, folds + 1 + copy])
                kept.append(Runner(states[copy % folds]._replace(random_state=random.state), []))
        runners = self._of_members(runners, counts > 0)
        held = self.folds.held[[each.state.fold for each in runners]]
        held_out = HeldOut(self.joined(runners), held) if held.any() else None
        return Field(self.effort.final(sweeps), kept, held_out=held_out)

    def _standings(self, runners: list[Runner]) -> Standings:
        rows = self.folds.weighed[[each.state.fold for each in runners]]
        return Standings(HeldOut(self.joined(runners), rows), self.task)

    def _members(self, runners: list[Runner]) -> list[NetworkMember]:
        return [self.members[each.state.member] for each in runners[:: self.effort.folds]]

    def _of_members(self, runners: list[Runner], kept: np.ndarray) -> list[Runner]:
        return [each for n, each in enumerate(runners) if kept[n // self.effort.folds]]
