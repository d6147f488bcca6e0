"""The member whose mean is a Gaussian process."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from besovnet.engines.sparse.defaults import process_medians
from besovnet.engines.sparse.members.networks import Fold, Jobs, NetworkMember, Runner
from besovnet.engines.sparse.process.choice import ORDERS, Search, relevant_factors
from besovnet.engines.sparse.process.evidence import Linear, Settings, Sites
from besovnet.engines.sparse.process.sampler import Choice, Prior, ProcessState, Reference
from besovnet.engines.sparse.running.chain import ChainState, ProcessChain
from besovnet.engines.sparse.running.effort import Effort, Kind, Stage, process_rows
from besovnet.engines.sparse.running.model import CAUTION
from besovnet.engines.sparse.running.schedule import Advanced, run_process
from besovnet.engines.sparse.tuning import Tuning
from besovnet.likelihoods.gaussian import GaussianSettings
from besovnet.model.observations import StandardRows
from besovnet.posterior.subsets import some_rows


class ProcessMember(NetworkMember):
    """It joins once the networks can tell it which columns matter, and how the noise varies.

    A fold's settings are chosen from that fold's rows alone, so the held-out rows judge it fairly.
    """

    rounds_waited, improves = 2, False

    def blank(self, fold: int, data: StandardRows, shares_noise: bool = False) -> ChainState:
        none, reads = np.zeros(0), np.zeros(0, int)
        settings = Settings(reads, reads, 0, dict.fromkeys(self._medians(np.zeros(1, int)), none))
        process = ProcessState(Choice(settings, Sites(none, none)), none)
        return super().blank(fold, data, shares_noise)._replace(process=process)

    def first_states(self, folds: list[Fold], jobs: Jobs) -> list[ChainState]:
        """If enough rows are held out by no fold, one search on them serves all folds."""
        common = None
        if folds[0].is_common.sum() >= self._search_rows(False):
            common = self._settings_of(folds[0], np.flatnonzero(folds[0].is_common))
        return jobs([partial(self._first_state, each, common) for each in folds])

    def first_stage(self, effort: Effort, validated: int) -> Stage:
        warm_up = Tuning.least_warm_up
        return Stage(Kind.LATER, validated, warm_up // 2, warm_up, 1, Tuning.records)

    def final_states(
        self, runners: list[Runner], data: StandardRows, share: float, gain: float
    ) -> tuple[list[ChainState], bool]:
        """The likeliest fold's settings are fitted further, and then serve every chain."""
        if not (is_experiment := self._is_experiment(data, share)) and not share:
            return [], False
        folds = [each.state.process for each in runners if each.state.process]
        search, rng = self._search(data, runners), self._generator(-1)
        rows = self._sample(data, np.arange(len(data)), True)
        starts = [each.choice.settings for each in folds]
        if is_experiment:  # Its folds may lack the very runs that show a curve.
            fresh = self._start(starts[0].reads, starts[0].widths)
            starts.append(search.settings([fresh], rows, False, rng))
        settings = search.settings(starts, rows, True, rng)
        process = ProcessState(search.choice(settings, rng), folds[0].steps)
        needed = max(gain, 0) + math.log(Tuning.decisive_odds)
        is_decisive = is_experiment and search.gain(process.choice.settings, rng) > needed
        return [each.state._replace(fold=-1, process=process) for each in runners], is_decisive

    def workspace(self, state: ChainState, data: StandardRows) -> list[Reference]:
        assert state.process
        model, data, settings = self.own, self._seen(state, data), state.process.choice.settings
        linear = Linear.of(model.terms, model.view(data).inputs, model.likelihood.usual_size)
        prior = Prior.of(settings.kernel(), data.inputs, linear.design, linear.variances(settings))
        return Reference.each(prior, state.process.choice)

    def job(
        self, state: ChainState, data: StandardRows, workspace: Any, effort: Effort, stage: Stage
    ) -> Callable[[range], Advanced]:
        chain = state, self.model(state), self._seen(state, data), effort, workspace
        return partial(run_process, partial(ProcessChain, *chain, self._noise), stage)

    @property
    def _noise(self) -> GaussianSettings | None:
        """The networks' prior doubts a small σ more, since they can pass through rows by chance."""
        noise = self.own.likelihood.normal_noise
        return noise and replace(noise, rate=noise.rate * Tuning.noise_doubt)

    def _is_experiment(self, data: StandardRows, share: float) -> bool:
        """A designed experiment has no run to spare, so cross-validation cannot see what it shows.

        The evidence can. It is also the harsher test, since it predicts each row from fewer others.
        But with many columns for its rows, the settings could fit anything. And with over two runs
        for each term of a quadratic, held-out rows must agree, or a cliff would be smoothed away.
        """
        columns = len(self.task.factors[0])
        if len(data) >= Tuning.tiny_table or columns > len(data) / 2:
            return False
        runs = len(np.unique(data.inputs, axis=0))
        return runs <= (columns + 1) * (columns + 2) or share >= Tuning.clear_share

    def _first_state(self, fold: Fold, settings: Settings | None) -> ChainState:
        """It starts from the noise of the fold's first chain that has its own.

        Where the noise is shared, that is the flexible member's. The others fit f by least squares,
        and so their errors would hide a quiet stretch.
        """
        outputs, shares_noise = self.own.likelihood.outputs, fold.runners[0].state.shares_noise
        donor = next(each for each in fold.runners if not each.state.shares_noise)
        guide = donor.state._replace(shares_noise=shares_noise)
        state = self.blank(fold.number, fold.rows, shares_noise)
        settings = settings or self._settings_of(fold, np.arange(len(fold.rows)))
        search = self._search(self._seen(state, fold.rows), [donor._replace(state=guide)])
        choice = search.choice(settings, self._generator(fold.number))
        process, of_noise = ProcessState(choice, np.ones(outputs) / 2), guide.networks[outputs:]
        return state._replace(networks=of_noise, parameters=guide.parameters, process=process)

    def _settings_of(self, fold: Fold, among: np.ndarray) -> Settings:
        networks = [stack for each in fold.runners for stack in each.drawn[-1].outputs]
        start = self._start(*relevant_factors(self.task, networks, fold.rows.inputs))
        rows, rng = self._sample(fold.rows, among, False), self._generator(fold.number)
        return self._search(fold.rows, fold.runners[:1]).settings([start], rows, False, rng)

    def _start(self, reads: np.ndarray, widths: np.ndarray) -> Settings:
        return Settings(reads, widths, ORDERS[0], self._medians(reads))

    def _search(self, data: StandardRows, guides: list[Runner]) -> Search:
        guide, fitted = guides[0], np.mean([each.fitted(data.inputs) for each in guides], axis=0)
        model, unranked = self.model(guide.state), np.arange(data.inputs.shape[1])
        for plain, ranks in self.task.ranks:
            unranked[ranks] = plain
        outputs = self.own.likelihood.outputs
        limits = self.task.limits or (-self.task.clip, self.task.clip)
        fitted[:outputs] = fitted[:outputs].clip(*limits[:2])  # It may not have seen these rows.
        likelihood, seen = model.likelihood, model.view(data)
        linear = Linear.of(model.terms, seen.inputs, likelihood.usual_size)
        rows, parameters = replace(seen, inputs=data.inputs), dict(guide.state.parameters)
        noise, is_exact = self._noise, self.task.is_exact
        return Search(
            likelihood, rows, linear, self._medians, unranked, parameters, fitted, noise, is_exact
        )

    def _sample(self, data: StandardRows, among: np.ndarray, is_final: bool) -> np.ndarray:
        """The rows of a search. A row brings its copies, so that copies stay as common."""
        groups = data.cluster_ids[among] if self.task.has_copies else np.arange(len(among))
        turns = np.random.default_rng(0).permutation(groups.max() + 1)[groups]
        return among[np.argsort(turns, kind="stable")[: self._search_rows(is_final)]]

    def _search_rows(self, is_final: bool) -> int:
        growth = np.clip(math.sqrt(len(self.task.data) / Tuning.search_table), 1, 2)
        return round(growth * Tuning.search_rows[is_final] / math.cbrt(self.own.likelihood.outputs))

    def _generator(self, fold: int) -> np.random.Generator:
        return np.random.default_rng([self.task.seed, self.number, fold + 1, 1])

    def _medians(self, reads: np.ndarray) -> dict[str, np.ndarray]:
        """As in the networks, a treatment's effect varies only on good evidence."""
        medians = process_medians(len(reads), self.own.terms.groups.max() + 1, self.own.likelihood)
        medians["shares"][:, np.isin(reads, self.task.treatment)] += 2 * math.log(CAUTION)
        return medians

    def _seen(self, state: ChainState, data: StandardRows) -> StandardRows:
        """The folds together should cost less than the final fit, so each sees at most half."""
        most = process_rows(self.own.likelihood) // 2
        return data if state.fold < 0 else data[some_rows(len(data), most)]
