"""The result of `check_fit`: the status of each hypothesis, and the overall answer."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal

from besovnet.theory.adaptive import Size
from besovnet.theory.exact import plain

Status = Literal["met", "not met", "undecided", "assumed"]


@dataclass(frozen=True)
class Hypothesis:
    """One hypothesis. It is "assumed" if it concerns the unknown truth, which no fit can show."""

    name: str
    status: Status
    detail: str

    @property
    def met(self) -> bool | None:
        return {"met": True, "not met": False}.get(self.status)


class Hypotheses(list[Hypothesis]):
    """The hypotheses of Theorem 3 for one fit, and whether the theorem covers that fit.

    If the fit learned its size N, `sizes` compares each sampled N with the theorem's design.
    """

    sizes: tuple[Size, ...] = ()

    @property
    def covered(self) -> bool | None:
        """False if any hypothesis is not met, else None if any is undecided, and else True."""
        statuses = {hypothesis.status for hypothesis in self}
        return False if "not met" in statuses else None if "undecided" in statuses else True

    @property
    def summary(self) -> str:
        if self.covered is None:
            return "No hypothesis fails, but some are undecided, so the theorem is not claimed."
        if self.covered:
            return (
                "This fit meets every hypothesis that can be checked. The verdict rests on (18′), "
                "the form of (18) that the proof uses. The theorem is about the limit of many "
                "rows, and gives no error bar at this n."
            )
        failed = sum(hypothesis.met is False for hypothesis in self)
        measured = (
            "The contraction of the mixture over N, with σ given or learned, is measured in "
            "besovnet's studies, and not proved by Theorem 3. "
        )
        return (
            f"The theorem does not cover this fit: it misses {failed} of the {len(self)} "
            f"hypotheses. {measured * bool(self.sizes)}That says nothing against the fit. Judge it "
            "by its diagnostics and by cross-validation."
        )

    def to_dict(self) -> dict[str, Any]:
        items = [plain(hypothesis) | {"met": hypothesis.met} for hypothesis in self]
        found = {"covered": self.covered, "summary": self.summary, "hypotheses": items}
        return found | ({"sizes": [size._asdict() for size in self.sizes]} if self.sizes else {})

    def __str__(self) -> str:
        lines = (f"{item.status:<9}  {item.name}: {item.detail}" for item in self)
        return "\n".join([*lines, "", self.summary])
