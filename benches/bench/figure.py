"""One comparison, and how it is printed."""

from dataclasses import dataclass

LINE = "{:<44}{:>11}  {:<24}{:>11}{:>8}{:>8}  {}"
HEADING = LINE.format("work", "withy", "beside", "", "ratio", "goal", "").rstrip()


class NotDoneError(Exception):
    """A program did not do the work that it was timed on."""


@dataclass(frozen=True)
class Figure:
    work: str
    unit: str
    ours: float
    peer: str
    theirs: float
    goal: float
    """The greatest ratio that meets the goal."""

    @property
    def is_met(self) -> bool:
        return self.ours <= self.theirs * self.goal

    def __str__(self) -> str:
        ours, theirs = (f"{amount(it)} {self.unit}" for it in (self.ours, self.theirs))
        ratios = fraction(self.ours / self.theirs), fraction(self.goal)
        verdict = "met" if self.is_met else "MISSED"
        return LINE.format(self.work, ours, self.peer, theirs, *ratios, verdict)


def amount(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def fraction(ratio: float) -> str:
    return f"1/{1 / ratio:.3g}" if 0 < ratio < 0.5 else f"{ratio:.2f}"


def require(condition: bool, fault: str) -> None:
    if not condition:
        raise NotDoneError(fault)
