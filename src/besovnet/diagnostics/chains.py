"""Whether the chains agree, and whether it matters that they do not."""

import math

import numpy as np

from besovnet.diagnostics.held_out import HeldOutRows
from besovnet.diagnostics.verdicts import LONGER, Verdict
from besovnet.outcomes.parts.links import TINY
from besovnet.posterior.draws import Draws
from besovnet.posterior.mixing import effective_sample_size, rhat

_AGREEING_RHAT = 1.05
# The cost is the share that Monte Carlo error adds to the error of a prediction.
_TOLERABLE_COST, _NOTICEABLE_COST = 0.05, 0.01
_NEGLIGIBLE = 0.01  # as a share of the sd of y
_ENOUGH_DRAWS = 40


class Mixing:
    """How well the chains mix at the checked rows. Sds and errors are in the likelihood's units."""

    def __init__(self, held: HeldOutRows) -> None:
        fit, kept, weights, scoring = held.fit, held.in_sample, held.weights, held.outcome.scoring
        self.draws, scale = fit.draws, fit.posterior.scale
        f = by_chain(scoring.tracked(kept.means, kept.log_likelihood), self.draws)
        log_likelihood = (kept.log_likelihood - math.log(scale)) @ held.cases
        self.traces = {
            "noise_sd": by_chain(scale * np.sqrt(np.mean(kept.noise_sd**2, axis=1)), self.draws),
            "log_likelihood": by_chain(log_likelihood, self.draws),
        }
        self.row_rhat, self.row_ess = rhat(f), effective_sample_size(f)
        self.rhat = {"f": float(np.median(self.row_rhat))}
        self.ess = {"f": float(np.median(self.row_ess))}
        for name, each in self.traces.items():
            self.rhat[name], self.ess[name] = float(rhat(each)), float(effective_sample_size(each))

        # The gap is the sd of the chains' own predictions. A lone chain is cut into two halves.
        parts = f if len(f) > 1 else np.array_split(f[0], min(2, len(self.draws)))
        means = np.array([part.mean(axis=0) for part in parts])
        self.gap = math.sqrt(weights @ means.var(axis=0, ddof=min(1, len(means) - 1)))
        self.noise_sd = max(math.sqrt(np.median(kept.noise_sd**2 @ weights)), TINY)
        self._error = max(held.skill.rmse("model") / scale, self.noise_sd)
        y = scoring.overall(held.targets)
        self._negligible = _NEGLIGIBLE * (math.sqrt(weights @ (y - weights @ y) ** 2) or 1.0)
        losses = scoring.loss(held.targets, kept.means) @ weights
        self._training_errors = by_chain(np.sqrt(losses), self.draws)

    def on_agreement(self) -> Verdict:
        """R-hat says whether chains can be told apart, and the gap says whether that matters.

        The pooled prediction is off by gap / √chains, which is its Monte Carlo error.
        """
        chains, total = self.draws.chains, len(self.draws)
        if math.isnan(self.rhat["f"]) or total < _ENOUGH_DRAWS:
            text = f"There {'is 1 draw' if total == 1 else f'are {total} draws'}"
            text += f", too few for intervals or for a check of the chains. {LONGER}."
            return Verdict("chains", "warning", text)
        who = f"The {chains} chains" if chains > 1 else "The two halves of the only chain"
        figures, share = f"R-hat of f {self.rhat['f']:.2f}", self.gap / chains**0.5 / self._error
        moves = f"another seed would move a prediction by {share:.0%} of its error"
        cost = math.hypot(1, share) - 1 if self.gap > self._negligible else 0.0
        if cost > _NOTICEABLE_COST and (lagging := self._lagging()):
            ratio, chain = max(lagging)
            text = f"{who} disagree ({figures}): chain {chain + 1} fits worse than the best, with "
            text += f"{ratio:.1f} times its training error. One is stuck, or the other overfits."
            return Verdict("chains", "warning", f"{text} {LONGER}.")
        if max(self.rhat.values()) <= _AGREEING_RHAT:
            text = f"{who} agree ({figures}, {self.ess['f']:,.0f} effective draws)."
        elif self.gap <= self._negligible:
            text = f"{who} agree to within {_NEGLIGIBLE:.0%} of the target's sd."
        elif cost > _TOLERABLE_COST:
            text = f"{who} found different fits ({figures}): {moves}. Fit again with more chains "
            text += "(chains=, --chains) or more draws (draws=, --draws)."
            return Verdict("chains", "warning", text)
        else:
            text = f"{who} agree well enough: {moves}."
        if chains > 1:
            return Verdict("chains", "good", text)
        return Verdict("chains", "note", f"{text} Only more chains can show other good fits.")

    def on_warm_up(self) -> list[Verdict]:
        """Whether every chain's error clearly fell from its first quarter to its last."""
        quarter = self._training_errors.shape[1] // 4
        if quarter < 5 or self.noise_sd <= self._negligible:
            return []
        first, last = self._training_errors[:, :quarter], self._training_errors[:, -quarter:]
        falls = first.mean(axis=1) - last.mean(axis=1)
        is_clear = np.all(falls > np.maximum(first.std(axis=1), last.std(axis=1)))
        if not is_clear or (fall := falls.mean() / first.mean()) < 0.02:
            return []
        text = f"The warm-up was too short: the training error fell by a further {fall:.0%} while "
        text += f"draws were being kept. {LONGER}."
        return [Verdict("chains", "warning" if fall > 0.1 else "note", text)]

    def _lagging(self) -> list[tuple[float, int]]:
        """The ratio of errors and the number of each chain that fits far worse than its peers.

        The members of a stack differ by design, so a chain is compared only with its own member's.
        """
        members, found = np.array(self.draws.members or [""] * self.draws.chains), []
        for name in np.unique(members):
            own = np.flatnonzero(members == name)
            errors = self._training_errors[own].mean(axis=1)
            ratio = errors.max() / max(errors.min(), TINY)
            # Chains that agree still differ in their error, by more where rows are few.
            if ratio > 1.25 and rhat(self.traces["log_likelihood"][own]) > 1.2:
                found.append((ratio, own[errors.argmax()]))
        return found


def by_chain(values: np.ndarray, draws: Draws) -> np.ndarray:
    """From (draws, ...) to (chains, draws in each, ...)."""
    return values.reshape(draws.chains, -1, *values.shape[1:])
