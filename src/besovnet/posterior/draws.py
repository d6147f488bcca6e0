"""A fit's kept draws. They are all that prediction needs, whichever engine made them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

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
    held_out: HeldOut | None = None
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
    def join(cls, parts: Sequence[Draws]) -> Draws:
        """Concatenate draws into one chain."""
        first = parts[0]
        stacks = [NetworkStack.join(each) for each in zip(*(p.stacks for p in parts), strict=True)]
        parameters = {
            name: np.concatenate([part._by_draw[name] for part in parts]) for name in first._by_draw
        }
        return first._as_one_chain(stacks, parameters)

    def select(self, keep: np.ndarray) -> Draws:
        """Return the draws in the mask `keep`, as one chain."""
        parameters = {name: values[keep] for name, values in self._by_draw.items()}
        return self._as_one_chain([stack.select(keep) for stack in self.stacks], parameters)

    def by_chain(self) -> list[Draws]:
        chain_of_draw = np.arange(self.chains).repeat(len(self) // self.chains)
        return [self.select(chain_of_draw == chain) for chain in range(self.chains)]

    def arrays(self, folder: str) -> Arrays:
        """Return the networks and parameters as arrays, whose names begin with `folder`."""
        stacks = {"networks": self.networks, "noise_networks": self.noise_networks}
        stacks |= {f"class_networks{i}": stack for i, stack in enumerate(self.class_networks)}
        arrays = self._by_draw
        for name, stack in stacks.items():
            if stack is not None:
                arrays |= {f"{name}/{part}": array for part, array in stack.arrays().items()}
        return {f"{folder}/{name}": array for name, array in arrays.items()}

    @classmethod
    def from_arrays(cls, arrays: Arrays, folder: str, **description: Any) -> Draws:
        """Invert `arrays`. `description` gives the fields that are not arrays."""
        found: dict[str, Arrays] = {"": {}}
        for name, array in arrays.items():
            if name.startswith(f"{folder}/"):
                stack, _, part = name.removeprefix(f"{folder}/").rpartition("/")
                found.setdefault(stack, {})[part] = array
        parameters = found.pop("")
        stacks = {name: NetworkStack.from_arrays(parts) for name, parts in found.items()}
        networks, noise_networks = stacks.pop("networks"), stacks.pop("noise_networks", None)
        others = tuple(stacks[f"class_networks{index}"] for index in range(len(stacks)))
        description |= {name: parameters.pop(name, None) for name in _OPTIONAL}
        description |= {"noise_networks": noise_networks, "class_networks": others}
        return cls(networks, parameters=parameters, **description)

    @property
    def stacks(self) -> list[NetworkStack]:
        """All networks: the outputs, and then the noise's if there is one."""
        return [*self.outputs, *filter(None, [self.noise_networks])]

    @property
    def _by_draw(self) -> Arrays:
        present = [name for name in _OPTIONAL if getattr(self, name) is not None]
        return self.parameters | {name: getattr(self, name) for name in present}

    def _as_one_chain(self, stacks: list[NetworkStack], parameters: Arrays) -> Draws:
        outputs = len(self.outputs)
        optional: dict[str, Any] = {name: parameters.pop(name, None) for name in _OPTIONAL}
        return replace(
            self,
            networks=stacks[0],
            chains=1,
            parameters=parameters,
            noise_networks=stacks[outputs] if len(stacks) > outputs else None,
            class_networks=tuple(stacks[1:outputs]),
            members=(),
            held_out=None,
            **optional,
        )


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Draws from late in the warm-up of the cross-validation chains, which left out some rows."""

    draws: Draws  # one chain for each cross-validation chain
    rows: np.ndarray  # (chains, rows): the share of each row's cases that the chain left out
