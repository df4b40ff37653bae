"""Works out whose turn it is, from the causes of a pull request's open gates."""

from collections.abc import Iterable

from bot.model.picks import BRANCH_PREFIXES
from bot.model.plan import Gate, Turn
from bot.model.pulls import Pull
from bot.model.turns import Cause, Stage

# With several gates open, the first of these stages is the one that the pull request is at.
_FIRST: tuple[Stage, ...] = (
    "landing", "draft", "held", "author", "stacked", "operator", "review", "maintainer", "testing",
)  # fmt: skip


def _people(pull: Pull, cause: Cause, gates: Iterable[Gate]) -> tuple[str, ...]:
    """Name those whose turn it is. Nobody is named where anyone in the owner's role could act."""
    author = pull.author.login if pull.author else ""
    # On the bot's revert or cherry-pick, the assignee is the asker, who stands in for the author.
    is_pick = pull.head_branch.startswith(BRANCH_PREFIXES)
    if cause.owner == "author":
        return pull.assignees if is_pick else (author,) if author else ()
    if cause.owner not in ("reviewer", "maintainer") or cause.stage == "landing":
        return ()
    for names in ([name for gate in gates for name in gate.people], () if is_pick else pull.assignees):
        if others := {name.lower(): name for name in names if name.lower() != author.lower()}:
            return tuple(others.values())
    return ()


def whose_turn(pull: Pull, gates: Iterable[Gate]) -> Turn:
    """Return the turn of an open pull request with these gates."""
    gates = tuple(gates)
    blocking = [(gate.cause, gate) for gate in gates if gate.cause and gate.counts]
    if not blocking:
        if pull.draft:
            return Turn("author", "draft", _people(pull, Cause.DRAFT, ()))
        if pull.reviewers and not gates:
            return Turn("reviewer", "review", pull.reviewers)
        return Turn("nobody", "clear")
    cause = min((cause for cause, _ in blocking), key=lambda cause: _FIRST.index(cause.stage))
    theirs = tuple(gate for other, gate in blocking if other.stage == cause.stage)
    return Turn(cause.owner, cause.stage, _people(pull, cause, theirs), theirs)
