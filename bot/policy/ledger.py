"""Tracks one pull request's records during a decision: those that are stored, and those that it adds."""

import copy
from collections.abc import Callable, Iterable
from dataclasses import replace
from datetime import datetime
from typing import Self

from bot.config.rules.schema import Rules
from bot.model.cla import Signature
from bot.model.decisions.acts import Doubt
from bot.model.decisions.base import Decision, Marker, Value
from bot.model.digests import digest
from bot.model.modes import Feature
from bot.model.people import Account, GrantKind
from bot.model.plan import Entries
from bot.model.pulls import Event, Pull
from bot.model.records import Grant, Landing, OutboxItem, OutboxKind
from bot.model.runs import Run, RunRequest
from bot.model.snapshot import Snapshot
from bot.policy.inquiry import Inquiry


def _edited(names: tuple[str, ...], changed: tuple[str, ...], add: bool) -> tuple[str, ...]:
    if add:
        return (*names, *(name for name in changed if name.lower() not in map(str.lower, names)))
    return tuple(name for name in names if name.lower() not in map(str.lower, changed))


def after_outbox(snapshot: Snapshot, new: Iterable[OutboxItem]) -> Pull:
    """Predict the pull request once its outbox is sent, since the bot's own writes start no reconcile."""
    pull = snapshot.pull
    for item in (*snapshot.records.errands, *new):
        if item.kind in ("label", "unlabel"):
            pull = replace(pull, labels=_edited(pull.labels, item.names, item.kind == "label"))
        elif item.kind in ("assign", "unassign"):
            pull = replace(pull, assignees=_edited(pull.assignees, item.names, item.kind == "assign"))
        elif item.kind in ("cc", "uncc"):
            reviewers = _edited(pull.reviewers, item.names, item.kind == "cc")
            asked = [Event(item.id, "review_requested", snapshot.now)] * (
                len(reviewers) > len(pull.reviewers)
            )
            pull = replace(pull, reviewers=reviewers, timeline=(*pull.timeline, *asked))
        elif item.kind == "retitle":
            pull = replace(pull, title=item.names[0])
        elif item.kind == "close" and pull.state == "open":
            pull = replace(pull, state="closed")
    return pull


class Ledger:
    def __init__(self, snapshot: Snapshot, rules: Rules) -> None:
        self.snapshot = snapshot
        self.pull = snapshot.pull
        self.rules = rules
        self.ask = Inquiry(snapshot.answers, snapshot.pull.author, snapshot.final)
        records = snapshot.records
        self.decisions = {record.id: record for record in records.rulings}
        self.grants = {grant.id: grant for grant in records.grants}
        self.holds = {hold.act: hold for hold in records.holds}
        self.signatures: list[Signature] = []
        self.outbox: list[OutboxItem] = []
        self.runs: list[RunRequest] = []
        self.cancels: dict[str, str] = {}
        self.landing: Landing | None = None
        # The jobs that an act asked to run again, each with that act's id.
        self.reruns: dict[str, str] = {}
        self.retry_landing = False
        # The head's landing, once an act has taken it out of the merge queue.
        self.put_out: Landing | None = None
        self.why_asked: list[str] = []
        # The acts refused for doubt about their commit, each with its actor and reason, until answered.
        self.doubts: list[tuple[Account, str, Doubt]] = []
        # On the bot's revert or cherry-pick, the ids of those whose work the head is.
        self.co_authors: frozenset[int] = frozenset()
        self.base_change: Event | None = self.pull.last("base_changed")

    def draft(self) -> Self:
        """Return a copy to try acts on, so that those which cannot be finished leave no trace."""
        other = copy.copy(self)
        for name, value in vars(self).items():
            if isinstance(value, list | dict):
                setattr(other, name, value.copy())
        return other

    def has(self, feature: Feature) -> bool:
        return feature not in self.snapshot.dormant

    def counts(self, act: Event, feature: Feature) -> bool:
        """Tell whether the feature was live when the act was made, and has been ever since."""
        installed = self.snapshot.records.live_since
        return self.has(feature) and act.at >= max(installed, self.snapshot.went_live.get(feature, installed))

    def is_decided(self, decision: Decision[Value]) -> bool:
        return decision.id in self.decisions

    def decided_at(self, decision: Decision[Value]) -> datetime | None:
        record = self.decisions.get(decision.id)
        return record.at if record else None

    def recall(self, decision: Decision[Value]) -> Value | None:
        """Return what was decided, or None if that is still open."""
        record = self.decisions.get(decision.id)
        return decision.read(record) if record else None

    def remember(self, decision: Decision[Value], value: Value) -> datetime:
        """Record a decision unless it has been made before, and return when it was first made."""
        return self.decisions.setdefault(decision.id, decision.record(value, self.snapshot.now)).at

    def mark(self, marker: Marker) -> datetime:
        """Like `remember`, for a decision that has no value."""
        return self.remember(marker, None)

    def send(
        self,
        cause: str,
        kind: OutboxKind,
        text: str = "",
        names: tuple[str, ...] = (),
        feature: Feature = "commands",
    ) -> None:
        id = digest(self.snapshot.repo.id, self.pull.number, cause, kind, names, len(self.outbox))
        self.outbox.append(OutboxItem(id, kind, text, names, feature))

    def anticipate_outbox(self) -> bool:
        """Treat the pull request as it will be once its outbox is sent.

        Return whether that can change the plan.
        """
        before, self.pull = self.pull, after_outbox(self.snapshot, self.outbox)
        # No gate or label depends on the assignees.
        return replace(self.pull, assignees=before.assignees) != before

    def grant(self, grant: Grant) -> None:
        self.grants.setdefault(grant.id, grant)

    def revoke(self, which: Callable[[Grant], bool]) -> bool:
        before = len(self.grants)
        self.grants = {id: grant for id, grant in self.grants.items() if not which(grant)}
        return len(self.grants) < before

    def on_this_base(self, grant: Grant) -> bool:
        """Tell whether a grant is for this base. A change of base voids it for good, even if changed back."""
        return grant.base == self.pull.base and not (self.base_change and self.base_change.at >= grant.at)

    def granted(self, kind: GrantKind) -> list[Grant]:
        """Return the grants of this kind that are valid for the head."""
        return [
            grant
            for grant in self.grants.values()
            if grant.kind == kind and grant.commit == self.pull.head and self.on_this_base(grant)
        ]

    def override(self, check: str) -> Grant | None:
        return next((grant for grant in self.granted("override") if grant.subject == check), None)

    def is_author(self, account: Account) -> bool:
        return self.pull.author is not None and self.pull.author.id == account.id

    def wrote(self, account: Account) -> bool:
        """Tell whether the change is this account's own, which it therefore cannot approve."""
        return self.is_author(account) or account.id in self.co_authors

    def head_runs(self, job: str) -> list[Run]:
        wanted = (job, self.pull.head, self.pull.base)
        runs = (run for run in self.snapshot.records.runs if not run.request.trial)
        return [run for run in runs if (run.request.job, run.request.commit, run.request.base) == wanted]

    def head_landing(self) -> Landing | None:
        wanted = (self.pull.head, self.pull.base)
        stored = (one for one in self.snapshot.records.landings if (one.commit, one.base) == wanted)
        return self.put_out or next(stored, None)

    def entries(self) -> Entries:
        stored = self.snapshot.records
        decided = {record.id for record in stored.rulings}
        grants = {grant.id for grant in stored.grants}
        holds = {hold.act for hold in stored.holds}
        return Entries(
            rulings=tuple(record for id, record in self.decisions.items() if id not in decided),
            grants=tuple(grant for id, grant in self.grants.items() if id not in grants),
            revoked=tuple(sorted(grants - self.grants.keys())),
            holds=tuple(hold for act, hold in self.holds.items() if act not in holds),
            lifted=tuple(sorted(holds - self.holds.keys())),
            signatures=tuple(self.signatures),
            errands=tuple(self.outbox),
            runs=tuple(self.runs),
            cancels=tuple(self.cancels.items()),
            landing=self.landing,
        )
