"""Says whose turn it is, and what the author can do."""

from collections.abc import Iterable

from bot.model.plan import Gate, Turn
from bot.model.pulls import Pull
from bot.model.turns import Cause
from bot.text.escape import code
from bot.text.phrases import codes

# What an author is asked for, in the order in which to ask. A push starts the tests again, so they come late.
_ASKS = {
    Cause.CLA_UNSIGNED: "get the contributor agreement signed",
    Cause.CONFLICT: "settle the conflict with the base branch",
    Cause.LANDING_NEEDS_REBASE: "bring the branch up to date",
    Cause.LANDING_REFUSED: "mend what kept it from landing",
    Cause.PARENT_GONE: "change the base branch",
    Cause.JOB_DOES_NOT_MERGE: "bring the branch up to date",
    Cause.CHANGES_REQUESTED: "answer the review",
    Cause.AWAITING_RESPONSE: "reply to the maintainers",
    Cause.PROPOSAL_BROKEN: "mend the rule file",
    Cause.JOB_FAILED: "look at the failed job",
    Cause.CHECK_FAILED: "look at the failed check",
    Cause.MANY_COMMITS: "squash the commits",
    Cause.JOB_CANCELLED_BY_AUTHOR: "run the stopped job again",
}
_HEADINGS = {
    "draft": "This is a draft",
    "held": "On hold",
    "stacked": "Waiting for another pull request",
    "operator": "Waiting for the operator",
    "testing": "Waiting for tests and checks",
    "landing": "On its way to landing",
}
# The summaries of these gates make sense without the gate's name.
_SELF_EXPLAINING = (
    "draft", "hold", "landing", "go-ahead", "condition", "export", "review", "code owners", "conflict",
    "response", "parent", "queue",
)  # fmt: skip


def state_of(gate: Gate) -> str:
    """Give a gate's summary so that it can stand alone."""
    return gate.summary if gate.name in _SELF_EXPLAINING else f"{code(gate.name)}: {gate.summary}"


def _authors_gates(gates: Iterable[Gate]) -> list[Gate]:
    """Select the gates that the author can clear, with the one to begin with first."""
    ranks: dict[Cause | None, int] = {cause: rank for rank, cause in enumerate(_ASKS)}
    theirs = [
        gate
        for gate in gates
        if gate.owner == "author" and gate.counts and gate.cause is not Cause.JOB_OF_DRAFT
    ]
    return sorted(theirs, key=lambda gate: ranks.get(gate.cause, len(ranks)))


def step_of(gate: Gate) -> str:
    return f"{state_of(gate)}. {gate.next_step}".strip()


def authors_steps(gates: Iterable[Gate]) -> list[str]:
    return [step_of(gate) for gate in _authors_gates(gates)]


def heading(pull: Pull, turn: Turn) -> str:
    """Say in a few words whose turn it is, where a gate is open."""
    if turn.stage == "author":
        cause = _authors_gates(turn.gates)[0].cause
        ask = f"please {_ASKS[cause]}" if cause in _ASKS else "it is your turn"
        return (
            f"{codes(f'@{name}' for name in turn.people)}, {ask}" if turn.people else "Waiting for the author"
        )
    if turn.stage == "review":
        names = codes((f"@{name}" for name in turn.people), "or")
        return f"Waiting for a review by {names}" if 0 < len(turn.people) <= 3 else "Waiting for a review"
    return _HEADINGS.get(turn.stage, "Waiting for a maintainer")
