"""How an outcome is named, written and drawn in summaries and reports."""

from dataclasses import dataclass
from typing import ClassVar

from besovnet.model.observations import Observations
from besovnet.wording import figure


@dataclass(frozen=True, eq=False, kw_only=True)
class Wording:
    constant: str  # the names of the two baselines
    linear: str
    target_suffix: str = ""  # It follows the name of y.
    drawn_network: int = 0  # Of several networks, the report draws this one,
    output_name: str = ""  # and gives its output this name, or else that of y.
    log_axis_floor: float | None = None  # An axis of y may be logarithmic above this value.
    slight: float = 0.0  # A plot need not magnify a change of this many sds of y.

    is_percentage: ClassVar[bool] = False
    difference_unit: ClassVar[str] = ""

    def mean_name(self, target: str, focus: int) -> str:
        """What the mean response is called, in a title or on an axis."""
        return target

    def difference(self, value: float) -> str:
        """A difference in the mean response, in `difference_unit`."""
        return figure(value)

    def level(self, value: float, scale: float) -> str:
        """A value of the mean response. `scale` is that of y."""
        return figure(value)

    def observation(self, row: Observations, scale: float) -> str:
        return self.level(float(row.y[0] / row.exposures[0]), scale)


class Percentages(Wording):
    is_percentage, difference_unit = True, " points"

    def difference(self, value: float) -> str:
        return f"{100 * value:.1f}" if abs(value) >= 0.001 else f"{100 * value:.1g}"

    def level(self, value: float, scale: float) -> str:
        return f"{self.difference(value)}%"
