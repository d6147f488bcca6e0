"""Which rows each fold holds out, and what the predictions of them say of the stack's members."""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from besovnet.engines.base import FEWEST_CASES, Task
from besovnet.engines.sparse.tuning import Tuning
from besovnet.model.clusters import dealt
from besovnet.model.observations import StandardRows
from besovnet.outcomes import outcome_of
from besovnet.posterior.draws import HeldOut
from besovnet.posterior.held_out import member_predictions
from besovnet.posterior.predictive import Posterior


class Folds(NamedTuple):
    """Each array is (folds, rows), and gives a share of each row's cases.

    Skill is claimed from rows that were held out with their copies. But where many rows have
    copies, new rows will too, so the members are weighed on rows whose copies were seen.
    """

    seen: np.ndarray
    held: np.ndarray
    weighed: np.ndarray

    @classmethod
    def of(cls, task: Task, folds: int) -> Self:
        held = _held_out(task, task.data, folds)
        if task.has_copies and held.any():
            is_copy, unclustered = ~task.data.is_free, replace(task.data, cluster=None)
            singly = _held_out(task, unclustered, folds) * (1 - held) * is_copy
            seen, weighed = 1 - held - singly, np.where(is_copy, singly, held)
            if weighed.any(axis=1).all() and seen.any(axis=1).all():
                return cls(seen, held, weighed)
        return cls(1 - held, held, held)


def _held_out(task: Task, data: StandardRows, folds: int) -> np.ndarray:
    """The clusters of rows lie round a circle, and each fold holds out an arc.

    Small and large y, or the classes, are evenly mixed round it.
    """
    rng, ids = np.random.default_rng([task.seed, 1, data.cluster is None]), data.cluster_ids
    repeats = outcome_of(task.specification.likelihood).weights.repeats(data)
    y = data.y[np.unique(ids, return_index=True)[1]]
    count, split = len(y), np.round(repeats) > 1
    cases, most = count + np.sum(repeats[split] - 1), Tuning.held_out_share
    wanted = float(np.clip(Tuning.held_out_rows / count, most / 2, most))
    wanted *= min(1.0, Tuning.validated_rows / count)  # More would only take longer to score.
    share = min(wanted, 1 / folds) if cases >= FEWEST_CASES else 0.0
    strata = np.tile(np.arange(Tuning.stratum), (-(-count // Tuning.stratum), 1))
    places = rng.permuted(strata, axis=1).ravel()[:count] + rng.random(count)
    order = np.lexsort([rng.random(count), y])
    position = np.empty(count)
    position[order[np.argsort(places)]] = (np.arange(count) + 1 / 2) / count
    starts = np.arange(folds)[:, None] / folds
    held = (position[ids] - starts) % 1 < share
    if split.any():  # The cases of such a row fall round the circle at random.
        cuts = np.unique([1.0, *starts.ravel(), *(starts.ravel() + share) % 1])
        arcs = ((cuts[1:] + cuts[:-1]) / 2 - starts) % 1 < share
        held = 1.0 * held
        held[:, split] = np.round(arcs @ dealt(repeats[split], np.diff(cuts), rng), 12)
    return held


class Standings:
    """The members, judged on the rows that their chains left out.

    A mixture's loss is a weighted mean of the log of its RMSE and of minus its log score. Its
    uncertainty comes from a Bayesian bootstrap of the rows.
    """

    def __init__(self, held_out: HeldOut, task: Task) -> None:
        settings, outcome = task.specification.likelihood, outcome_of(task.specification.likelihood)
        limits = task.limits and task.limits._replace(are_firm=True)
        posterior = Posterior(
            held_out.draws, 0.0, 1.0, task.clip, n_jobs=1, settings=settings, limits=limits
        )
        posterior = posterior.with_noise_range(task.X[: Tuning.large_table])
        found = member_predictions(posterior, outcome, held_out.rows, task.data)
        self.densities = np.clip(found.densities, 1e-30, posterior.likelihood.highest_density)
        ids, rng = found.data.cluster_ids, np.random.default_rng([task.seed, 2])
        cases = np.bincount(ids, outcome.weights.repeats(found.data)) / np.bincount(ids)
        factors = (rng.gamma(cases, size=(Tuning.resamples, len(cases))) / cases)[:, ids]
        weights = found.data.weights * factors
        self.weights, self.cases = weights / weights.sum(axis=1, keepdims=True), cases.sum()
        errors = found.targets - found.means
        self.products = np.tensordot(self.weights, np.einsum("aor,bor->rab", errors, errors), 1)
        centred = found.targets - found.targets @ self.weights.mean(axis=0)[:, None]
        self._variance = float(np.sum(centred**2, axis=0) @ self.weights.mean(axis=0))

    def allow_for_averaging(self, networks: np.ndarray, chains: int) -> None:
        """A fold has one chain of each of these members, but the stack will average `chains`.

        Chains of one model share a bias, and each adds an error of its own. The variance of that
        error is the least eigenvalue of the products of their errors.
        """
        if len(self.densities) > 1:
            variances = np.linalg.eigvalsh(self.products)[:, :1]
            self.products[:, networks, networks] -= max(1 - len(networks) / chains, 0) * variances

    def precision(self, shares: np.ndarray) -> float:
        """The log of y's variance over a mixture's squared error."""
        return float(np.log(self._variance / self._squared_errors(shares).mean() + 1e-300))

    def losses(self, shares: np.ndarray) -> np.ndarray:
        """A mixture's loss in each resample. Under normal noise it is the log of the RMSE."""
        log_scores, weight = self.weights @ np.log(shares @ self.densities), Tuning.error_weight
        return (weight * np.log(self._squared_errors(shares)) / 2 - log_scores) / (weight + 1)

    def fits_better(self, member: int, other: int) -> bool:
        """Whether a member's log score is above the other's by over a standard error."""
        gains = self.weights @ np.log(self.densities[member] / self.densities[other])
        return bool(gains.mean() > gains.std())

    def best_shares(self, admitted: np.ndarray) -> np.ndarray:
        """The shares of the members in the mask `admitted`.

        The best shares move about with a few rows, so they are averaged over the bootstrap. Each
        resample's are found by Frank and Wolfe's method, and drawn towards even shares. A member
        that is clearly behind must earn its share, since even one chain widens every interval.
        """
        pulls = Tuning.evenness * ~self._is_clearly_behind(admitted) / self.cases
        shares = np.tile(admitted / admitted.sum(), (Tuning.resamples, 1))
        for step in range(Tuning.resamples - 1):
            slopes = (self.weights / (shares @ self.densities)) @ self.densities.T
            rises = (self.products @ shares[..., None])[..., 0]
            slopes -= Tuning.error_weight * rises / self._squared_errors(shares)[:, None]
            slopes += pulls / (shares + Tuning.slight_share)
            steepest = np.where(admitted, slopes, -np.inf).argmax(axis=1)
            shares += 2 / (step + 2) * (np.eye(len(admitted))[steepest] - shares)
        return shares.mean(axis=0)

    def in_the_running(self, shares: np.ndarray, among: np.ndarray) -> np.ndarray:
        """The mask `among`, less any member that is clearly behind and has only a slight share."""
        return among & ((shares >= Tuning.slight_share) | ~self._is_clearly_behind(among))

    def _squared_errors(self, shares: np.ndarray) -> np.ndarray:
        return np.sum(shares * (self.products @ shares[..., None])[..., 0], axis=1) + 1e-300

    def _is_clearly_behind(self, among: np.ndarray) -> np.ndarray:
        """A mask of those that are a standard error behind the best, in loss or log score."""
        losses = np.array([self.losses(each) for each in np.eye(len(among))])
        best = int(np.where(among, losses.mean(axis=1), np.inf).argmin())
        gaps = losses - losses[best]
        is_beaten = [self.fits_better(best, other) for other in range(len(among))]
        return (gaps.mean(axis=1) > gaps.std(axis=1)) | is_beaten


def apportioned(shares: np.ndarray, chains: int) -> np.ndarray:
    """Whole numbers of chains, by the largest remainders."""
    wanted = chains * shares
    counts = np.floor(wanted).astype(int)
    counts[np.argsort(counts - wanted, kind="stable")[: chains - counts.sum()]] += 1
    return counts
