"""Defines what one policy contributes to a plan."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from bot.model.plan import Check, Gate, Label
from bot.model.problems import Place
from bot.model.pulls import CheckStatus
from bot.model.turns import Cause
from bot.text.gates import Words
from bot.text.phrases import plain


@dataclass
class Findings:
    gates: list[Gate] = field(default_factory=list)
    checks: list[Check] = field(default_factory=list)
    labels: list[Label] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def extend(self, other: "Findings") -> None:
        self.gates += other.gates
        self.checks += other.checks
        self.labels += other.labels
        self.notes += other.notes


def gate(
    name: str,
    outcome: Cause | Literal["passed"],
    words: Words,
    place: Place | None,
    since: datetime | None = None,
) -> Gate:
    """Build a gate. One that has not passed needs a cause, which gives its state and its owner."""
    if isinstance(outcome, Cause):
        return Gate(name, outcome.state, *words, since, place, cause=outcome)
    return Gate(name, "passed", *words, since, place)


def check_of(gate: Gate, name: str = "", title: str = "", details: str = "") -> Check:
    """Turn a gate into a check run. A waiting gate stays queued, because `neutral` would count as a pass."""
    conclusion = {"passed": "success", "failed": "failure", "waiting": None}[gate.state]
    summary = "\n\n".join(filter(None, (f"{gate.summary}. {gate.next_step}".strip(), details)))
    status: CheckStatus = "completed" if conclusion else "queued"
    return Check(
        name or gate.name, status, conclusion, title or plain(gate.summary.partition(". ")[0]), summary
    )


def all_passed(gates: Iterable[Gate]) -> bool:
    return all(gate.state == "passed" for gate in gates if gate.required)
