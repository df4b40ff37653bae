"""Adds a pull request's place in the merge queue to its status comment and to the answer to `/why`.

No check gives the place, so a move costs one write at most.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from bot.model.plan import Gate, Label
from bot.model.snapshot import Snapshot
from bot.policy.ledger import Ledger
from bot.policy.queue.queueing import GATE
from bot.text import status
from bot.text.queue import places as text


def _is_member(snapshot: Snapshot, gate: Gate) -> bool:
    place = snapshot.records.queue_place
    is_waiting = (gate.name, gate.feature, gate.state) == (GATE, "landing", "waiting")
    # A plan that joins anew is newer than the place in its records.
    return is_waiting and place is not None and gate.since == place.joined_at


def _with_words(snapshot: Snapshot, gates: Iterable[Gate], words: str) -> list[Gate]:
    return [
        replace(gate, summary=f"{gate.summary}. {words}") if _is_member(snapshot, gate) else gate
        for gate in gates
    ]


def as_shown(snapshot: Snapshot, gates: Iterable[Gate]) -> list[Gate]:
    """Return the gates with the place that the queue has last chosen to show."""
    shown = snapshot.records.shown_queue_place
    return _with_words(snapshot, gates, text.as_of(shown)) if shown else list(gates)


def status_notes(ledger: Ledger, gates: Iterable[Gate]) -> list[str]:
    snapshot = ledger.snapshot
    if not (snapshot.records.shown_queue_place and any(_is_member(snapshot, gate) for gate in gates)):
        return []
    page = snapshot.public_url and f"{snapshot.public_url}/repos/{snapshot.repo.name}/merge-queue"
    return [text.where_to_look(page and f"{page}?repo_id={snapshot.repo.id}", ledger.has("commands"))]


def why(snapshot: Snapshot, gates: Iterable[Gate], labels: Sequence[Label]) -> str:
    """Answer `/why`, with the present place."""
    place, pull = snapshot.records.queue_place, snapshot.pull
    present = _with_words(snapshot, gates, text.now(place)) if place else list(gates)
    answer = status.why(pull, present, labels)
    # Shadow results are for members, and anyone can read a comment in a public repository.
    if place and place.in_shadow and snapshot.repo.private:
        return f"{answer}\n\n{text.in_shadow(place, pull.base)}"
    return answer
