"""Test functions from the literature on computer experiments, each on the unit cube.

Their formulas and ranges are those in Surjanovic and Bingham's Virtual Library of Simulation
Experiments. `cliff` and `kink` are not: they stand for a simulator that switches its regime.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np


class Simulator(NamedTuple):
    formula: Callable[..., np.ndarray]  # of one argument for each input
    ranges: list[tuple[float, float]]

    def __call__(self, cube: np.ndarray) -> np.ndarray:
        lower, upper = np.array(self.ranges).T
        return self.formula(*(lower + cube * (upper - lower)).T)


def _borehole(rw, r, tu, hu, tl, hl, length, kw):
    log = np.log(r / rw)
    return 2 * np.pi * tu * (hu - hl) / (log * (1 + 2 * length * tu / (log * rw**2 * kw) + tu / tl))


def _piston(mass, area, volume, spring, pressure, ambient, gas):
    force = pressure * area + 19.62 * mass - spring * volume / area
    heat = pressure * volume * ambient / gas
    filled = area / (2 * spring) * (np.sqrt(force**2 + 4 * spring * heat) - force)
    return 2 * np.pi * np.sqrt(mass / (spring + area**2 * heat / filled**2))


def _circuit(b1, b2, feedback, c1, c2, gain):
    load = gain * (c2 + 9)
    base = 12 * b2 / (b1 + b2) + 0.74
    return (base * load + 11.35 * feedback + 0.74 * feedback * load / c1) / (load + feedback)


def _robot_arm(*inputs):
    angles, lengths = np.cumsum(inputs[:4], axis=0), np.array(inputs[4:])
    return np.abs(np.sum(lengths * np.exp(1j * angles), axis=0))


def _ishigami(a, b, c):
    return np.sin(a) * (1 + 0.1 * c**4) + 7 * np.sin(b) ** 2


def _cliff(a, b, c):
    return np.sin(3 * a) + b * c + 1.5 * (a + 0.6 * b > 0.9)


def _kink(a, b, c, d):
    return np.maximum(a + b**2, 2 * c * d + 0.3)


SIMULATORS = {
    "borehole": Simulator(
        _borehole,
        [
            *[(0.05, 0.15), (100, 50_000), (63_070, 115_600), (990, 1110)],
            *[(63.1, 116), (700, 820), (1120, 1680), (9855, 12_045)],
        ],
    ),
    "piston": Simulator(
        _piston,
        [(30, 60), (0.005, 0.02), (0.002, 0.01), (1000, 5000), (9e4, 11e4), (290, 296), (340, 360)],
    ),
    "circuit": Simulator(
        _circuit, [(50, 150), (25, 70), (0.5, 3), (1.2, 2.5), (0.25, 1.2), (50, 300)]
    ),
    "robot_arm": Simulator(_robot_arm, [(0, 2 * np.pi)] * 4 + [(0, 1)] * 4),
    "ishigami": Simulator(_ishigami, [(-np.pi, np.pi)] * 3),
    "cliff": Simulator(_cliff, [(0, 1)] * 3),
    "kink": Simulator(_kink, [(0, 1)] * 4),
}
