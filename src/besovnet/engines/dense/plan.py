"""Decides how long the chains run, and checks that they fit in memory."""

import math
import os
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path

from joblib import effective_n_jobs

from besovnet.engines.base import Task
from besovnet.engines.dense.samplers import MCLMC_STEPS
from besovnet.engines.dense.target import nonzero_share, padded_length
from besovnet.errors import InputError, marked
from besovnet.model.specification import Architecture
from besovnet.validation import one_of

METHODS = {"mclmc": "unadjusted MCLMC", "nuts": "NUTS"}  # each sampler's name in the summary
_DRAWS = 50  # kept from each chain by default
_DESCENT = 200  # steps of Adam
# A default chain has as many trajectories, warm-up included, as this much work pays for, within
# these limits. A trajectory's work is the number of parameters times the number of rows.
_WORK, _TRAJECTORIES = 6e9, (300, 600)
_UPDATE_COST = 150  # Updating a parameter costs as much as evaluating it on this many rows.
_LARGE, _LARGE_TRAJECTORIES = 10**6, 30  # With more parameters, there are two such short chains.


@dataclass(frozen=True)
class Plan:
    """The lengths of a chain's stages, in iterations.

    An iteration is one step of Adam, one MCLMC trajectory or one NUTS transition.
    """

    sampler: str
    chains: int
    draws: int
    descent: int
    warm_up: int
    tuning: int  # iterations that tune NUTS's step size
    thinning: int

    @property
    def sampling_from(self) -> int:
        return self.descent + self.warm_up + self.tuning

    def draws_by(self, iteration: int) -> int:
        return max(iteration - self.sampling_from, 0) // self.thinning

    def gradients_by(self, iteration: int) -> int:
        """The number of gradients before `iteration`, assuming 200 for each NUTS trajectory."""
        each = MCLMC_STEPS if self.sampler == "mclmc" else 200
        trajectories = min(max(iteration - self.descent, 0), self.warm_up)
        rest = max(iteration - self.descent - self.warm_up, 0)
        return min(iteration, self.descent) + MCLMC_STEPS * trajectories + each * rest


def plan_for(task: Task) -> Plan:
    """Choose the chains' lengths. Costly networks and runs with few draws get shorter ones."""
    sampler = one_of("sampler", task.sampler or "mclmc", METHODS, " (exact, but slow)")
    rows, inputs = task.X.shape
    parameters = task.specification.architecture.parameters(inputs)
    affordable = int(_WORK / (parameters * (rows + _UPDATE_COST)))
    trajectories = min(max(affordable, _TRAJECTORIES[0]), _TRAJECTORIES[1])
    chains = 8 if affordable >= trajectories else 4
    warm_up = trajectories // 3
    if parameters > _LARGE:
        chains, trajectories, warm_up = 2, _LARGE_TRAJECTORIES, _LARGE_TRAJECTORIES // 2
    draws = task.draws or min(_DRAWS, trajectories - warm_up)
    thinning = max((trajectories - warm_up) // _DRAWS, 1)
    warm_up = min(warm_up, max(draws * thinning // 2, 60))
    chains = task.chains or chains
    descent = min(_DESCENT, 5 * warm_up)
    if sampler == "nuts":
        return Plan(sampler, chains, draws, descent, warm_up, min(max(draws // 2, 30), 300), 1)
    return Plan(sampler, chains, draws, descent, warm_up, 0, thinning)


def check_memory(task: Task, plan: Plan, draws: int) -> None:
    """Refuse a run whose chains and kept draws would not fit in memory."""
    rows, inputs = task.X.shape
    shape, layers = task.specification.architecture, task.specification.layers
    counts = [inputs * shape.width, *[shape.width**2] * (shape.hidden_layers - 1), shape.width]
    edges = sum(n * nonzero_share(layer.weights) for n, layer in zip(counts, layers, strict=True))
    # A kept parameter takes 12 bytes, and there is room for three copies of the draws.
    kept = 3 * 12 * math.ceil(edges + shape.width * shape.hidden_layers) * plan.chains * draws
    running = min(effective_n_jobs(task.n_jobs), plan.chains)
    vectors = 10 * plan.chains + (14 if plan.sampler == "mclmc" else 60) * running
    check_size(shape, rows, inputs, vectors, running, kept)


def check_size(
    shape: Architecture, rows: int, inputs: int, vectors: int = 24, running: int = 1, kept: int = 0
) -> None:
    """Refuse a network that would not fit in memory. The defaults are those of a single chain.

    The run holds `vectors` copies of the parameters, `running` chains and `kept` bytes of draws.
    """
    parameters, memory = shape.parameters(inputs), _available_bytes()
    activations = 3 * running * padded_length(rows) * int(shape.width) * int(shape.hidden_layers)
    needed = 4 * (vectors * parameters + activations) + kept
    if needed > memory or parameters >= 2**31:
        raise InputError(
            f"A network with {shape.hidden_layers + 1:,} layers, width {shape.width:,} and "
            f"{Decimal(parameters):.3g} parameters is too large here: this fit needs about "
            f"{Decimal(needed) / 10**9:.3g} GB of the machine's {memory / 1e9:.3g}, and the dense "
            "engine can index 2.1e+9 parameters. Use a smaller architecture, such as (3, 32); or "
            + marked('fewer rows, chains and draws; or {engine="sparse"} with its default network.')
        )


def _available_bytes() -> int:
    """Bytes of physical memory or the container's limit, or 16 GB where the system won't say."""
    limits = []
    with suppress(AttributeError, OSError, ValueError):
        limits.append(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"))
    for name in ("memory.max", "memory/memory.limit_in_bytes"):
        with suppress(OSError, ValueError):
            limits.append(int(Path("/sys/fs/cgroup", name).read_text()))
    return min(limits, default=16 * 10**9)
