"""A fit's kept draws. They are all that prediction needs, whichever engine made them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from besovnet.model.network import NetworkStack

Arrays = dict[str, np.ndarray]
_OPTIONAL = ("level_effects", "sizes")  # per-draw arrays that only some models have


@dataclass(frozen=True, eq=False)
class Draws:
    """Draws of the networks and of the likelihood's parameters, chain after chain.

    Every chain has the same length. The networks read the encoded inputs, and their outputs are on
    the likelihood's standardised scale, before any clipping.
    """

    networks: NetworkStack
    chains: int
    parameters: Arrays = field(default_factory=dict)  # each (draws, ...)
    noise_networks: NetworkStack | None = None  # They give the log of a factor on the noise's sd.
    class_networks: tuple[NetworkStack, ...] = ()  # the outputs after the first, as for classes
    method: str = ""  # the sampler's name, as the summary shows it
    exact: bool = True  # False where the sampler only approximates the posterior
    troubles: tuple[str, ...] = ()  # what went wrong in sampling, each with its remedy
    members: tuple[str, ...] = ()  # for each chain, the member of the stack that it samples
    held_out: "HeldOut | None" = None
    # (draws, networks, ...): each category's random effects by level, and then their prior sd.
    level_effects: np.ndarray | None = None
    sizes: np.ndarray | None = None  # (draws,): the theorem's N, where it has a prior

    def __len__(self) -> int:
        return len(self.networks)

    @property
    def outputs(self) -> tuple[NetworkStack, ...]:
        """The networks that the mean response depends on."""
        return self.networks, *self.class_networks

    @property
    def noise_scale(self) -> np.ndarray:
        """(draws,): σ, or 1 for a likelihood that has none."""
        return self.parameters.get("noise_scale", np.ones(len(self)))

    @property
    def noise_df(self) -> np.ndarray | None:
        """(draws,): the degrees of freedom of Student noise."""
        return self.parameters.get("noise_df")

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """Concatenate draws into one chain."""
        first = parts[0]
        stacks = {n: NetworkStack.join([each._named[n] for each in parts]) for n in first._named}
        arrays = {n: np.concatenate([each._by_draw[n] for each in parts]) for n in first._by_draw}
        return replace(first, chains=1, members=(), held_out=None, **_as_fields(stacks, arrays))

    def select(self, keep: np.ndarray) -> Self:
        """Return the draws in the mask `keep`, as one chain."""
        stacks = {name: stack.select(keep) for name, stack in self._named.items()}
        arrays = {name: values[keep] for name, values in self._by_draw.items()}
        return replace(self, chains=1, members=(), held_out=None, **_as_fields(stacks, arrays))

    def by_chain(self) -> list[Self]:
        chain_of_draw = np.arange(self.chains).repeat(len(self) // self.chains)
        return [self.select(chain_of_draw == chain) for chain in range(self.chains)]

    def arrays(self, folder: str) -> Arrays:
        """Return the networks and parameters as arrays, whose names begin with `folder`."""
        arrays = self._by_draw
        for name, stack in self._named.items():
            arrays |= {f"{name}/{part}": array for part, array in stack.arrays().items()}
        return {f"{folder}/{name}": array for name, array in arrays.items()}

    @classmethod
    def from_arrays(cls, arrays: Arrays, folder: str, **description: Any) -> Self:
        """Invert `arrays`. `description` gives the fields that are not arrays."""
        found: dict[str, Arrays] = {"": {}}
        for name, array in arrays.items():
            if name.startswith(f"{folder}/"):
                stack, _, part = name.removeprefix(f"{folder}/").rpartition("/")
                found.setdefault(stack, {})[part] = array
        parameters = found.pop("")
        stacks = {name: NetworkStack.from_arrays(parts) for name, parts in found.items()}
        return cls(**_as_fields(stacks, parameters), **description)

    @property
    def stacks(self) -> list[NetworkStack]:
        """All networks: the outputs, and then the noise's if there is one."""
        return [*self.outputs, *filter(None, [self.noise_networks])]

    @property
    def _named(self) -> dict[str, NetworkStack]:
        stacks = {"networks": self.networks, "noise_networks": self.noise_networks}
        stacks |= {f"class_networks{i}": stack for i, stack in enumerate(self.class_networks)}
        return {name: stack for name, stack in stacks.items() if stack}

    @property
    def _by_draw(self) -> Arrays:
        present = [name for name in _OPTIONAL if getattr(self, name) is not None]
        return self.parameters | {name: getattr(self, name) for name in present}


def _as_fields(stacks: dict[str, NetworkStack], arrays: Arrays) -> dict[str, Any]:
    """The fields of the draws whose `_named` and `_by_draw` these are."""
    optional = {name: arrays.pop(name, None) for name in _OPTIONAL}
    first, noise = stacks.pop("networks"), stacks.pop("noise_networks", None)
    others = tuple(stacks[f"class_networks{index}"] for index in range(len(stacks)))
    networks = {"networks": first, "noise_networks": noise, "class_networks": others}
    return {"parameters": arrays, **networks, **optional}


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Draws from late in the warm-up of the cross-validation chains, which left out some rows."""

    draws: Draws  # one chain for each cross-validation chain
    rows: np.ndarray  # (chains, rows): the share of each row's cases that the chain left out
