"""One measured figure beside its target."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    at_most: float | None = None
    at_least: float | None = None
    detail: str = ""

    @property
    def met(self):
        return (self.at_most is None or self.value <= self.at_most) and (
            self.at_least is None or self.value >= self.at_least
        )

    def __str__(self):
        bounds = (("at most", self.at_most), ("at least", self.at_least))
        target = "".join(f"{word} {bound:g}" for word, bound in bounds if bound is not None)
        verdict = "" if not target else "met" if self.met else "MISSED"
        return f"{self.name:<58}{self.value:>9.4g}  {target:<14}{verdict:<8}{self.detail}".rstrip()
