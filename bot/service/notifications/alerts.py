"""Deciding what to announce: compares what is failing now with what each destination has been told."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from typing import assert_never

from sqlalchemy import Connection

from bot.config.server.notifications import Destination
from bot.model.mirror_status import MirrorStatus
from bot.model.modes import EffectiveModes, Feature
from bot.model.notices import BranchJobResult, Kind, Notice
from bot.model.runs import Run
from bot.model.subjects import BranchTip, PullHead, QueueCandidate, Subject, Suspect
from bot.service.controls import mode_store
from bot.service.culprits.notices import of_hunts
from bot.service.notifications import store as notice_store
from bot.service.queue import store as queue_store
from bot.service.runs import store as run_store
from bot.service.runs.flakes import quarantines
from bot.service.sync import store as sync_store
from bot.store import repos, work_queue
from bot.store.database import advisory_lock
from bot.text import notices as text
from bot.text.queue import members as queue_text

# A mirror's other errors mostly clear up by themselves.
MIRROR_PATIENCE = timedelta(minutes=15)
PARKED_QUIET = timedelta(hours=1)
# Replicas' clocks differ, and a run's end is stored some time after it is stamped.
_OVERLAP = timedelta(minutes=10)
_LONGEST_LOOKBACK = timedelta(days=1)
_FEATURES: dict[Kind, Feature] = {
    "scheduled": "jobs", "landed": "jobs", "tag": "jobs", "culprit": "jobs", "quarantine": "jobs",
    "drift": "mirror", "leak": "mirror", "mirror": "mirror",
    "queue": "landing",
}  # fmt: skip


def is_in_shadow(kind: Kind, modes: EffectiveModes) -> bool:
    feature = _FEATURES.get(kind)
    return not (modes.is_live(feature) if feature else modes.features("live"))


def _alert_kind(subject: Subject) -> Kind | None:
    """The alert that a failed run raises. None if its check already reaches somebody who can act."""
    match subject:
        case PullHead() | QueueCandidate() | Suspect():
            return None
        case BranchTip():
            kinds: dict[str, Kind] = {"landed": "landed", "schedule": "scheduled", "tag": "tag"}
            return kinds.get(subject.trigger)
        case _:
            assert_never(subject)


def _verdict(run: Run) -> BranchJobResult | None:
    """What an ended run says about its job on its branch, or on tags: nothing if cancelled or skipped."""
    kind = _alert_kind(run.subject)
    if kind is None or run.result is None or run.result.conclusion == "cancelled" or run.result.skipped:
        return None
    request, failing = run.request, run.result.conclusion != "success"
    summary = text.about_run(request.commit, run.result, request.tag)
    subject = f"{request.job} on {request.base}" if request.ref and request.base else request.job
    notice = Notice(kind, failing, run.repo_id, subject, summary, page=f"/runs/{request.id}")
    return BranchJobResult(notice, request.commit, run.created_at)


def _repeats_an_older_commit(connection: Connection, run: Run, last: BranchJobResult) -> bool:
    if run.request.reusable:  # Only the first run on a landed commit is.
        return False
    return run.request.commit != last.commit and any(
        (other.check_name, other.request.ref) == (run.check_name, run.request.ref)
        and other.created_at < last.asked_at
        for other in run_store.on_branch_commit(connection, run.repo_id, run.request.commit)
    )


def _job_transitions(connection: Connection, since: datetime) -> Iterator[Notice]:
    """Update the stored job results, and yield each change between passing and failing, in order."""
    for run in notice_store.branch_runs_ended_since(connection, since):
        if (new := _verdict(run)) is None:
            continue
        last = notice_store.verdict(connection, new.notice.topic)
        if last and (new.asked_at <= last.asked_at or _repeats_an_older_commit(connection, run, last)):
            continue
        notice_store.put_verdict(connection, new)
        if new.notice.failing != bool(last and last.notice.failing):
            yield new.notice


def _of_mirror(status: MirrorStatus) -> Iterator[Notice]:
    """Yield a mirror's alerts. Drift or a leak is not called recovered while another fault may hide it."""
    faults = {"drift": status.drift, "leak": status.leak}
    others = [
        fault for fault in (status.outward.fault, status.inward.fault) if fault and fault.kind not in faults
    ]
    faults["mirror"] = next(
        (fault for fault in others if status.checked_at - fault.since >= MIRROR_PATIENCE), None
    )
    kinds: tuple[Kind, ...] = ("drift", "leak", "mirror")
    for kind in kinds:
        if fault := faults[kind]:
            summary = fault.public if kind == "drift" else ""
            yield Notice(kind, True, status.repo_id, status.branch, summary, fault.detail)
        elif not (others if kind == "mirror" else status.outward.fault):
            yield Notice(kind, False, status.repo_id, status.branch)


def _of_queues(connection: Connection) -> Iterator[Notice]:
    """Yield an alert for each merge queue whose branch is red, or at a tree that was not tested."""
    for repo_id, record in queue_store.every(connection):
        if trouble := queue_text.trouble(record):
            page = "".join(f"/runs/{id}" for id in record.base_state.runs[:1])
            yield Notice("queue", True, repo_id, record.base, trouble, page=page)


class _Recipient:
    """Queues the notices for one destination, during one call of `check_alerts`."""

    def __init__(
        self,
        connection: Connection,
        name: str,
        destination: Destination,
        names: Mapping[int, str],
        modes: Mapping[int, EffectiveModes],
    ) -> None:
        self._connection, self._name, self._destination = connection, name, destination
        self._names, self._modes = names, modes
        self._known = notice_store.known_to(connection, name)

    def _addressed(self, notice: Notice) -> Notice | None:
        """Fill in a notice's repository and mode for this destination.

        None if it should not get the notice.
        """
        repo, modes = self._names.get(notice.repo_id), self._modes.get(notice.repo_id, EffectiveModes())
        feature, in_shadow = _FEATURES.get(notice.kind), is_in_shadow(notice.kind, modes)
        if (notice.repo_id and repo is None) or not self._destination.takes(notice.kind, repo):
            return None
        if (in_shadow and not self._destination.private) or (feature and modes.mode(feature) == "off"):
            return None
        return replace(notice, repo=repo or "", in_shadow=in_shadow)

    def _tell(self, notice: Notice) -> None:
        if notice.failing and notice.topic not in self._known:
            self._known[notice.topic] = notice
        elif notice.failing or not self._known.pop(notice.topic, None):
            return
        notice_store.announce(self._connection, self._name, notice)

    def notify(self, found: Sequence[Notice]) -> None:
        for notice in filter(None, map(self._addressed, found)):
            self._tell(notice)

    def notify_of_parked(self, parked: Sequence[work_queue.Stuck], now: datetime) -> None:
        """Announce parked work as one topic, at most hourly, so that an outage makes few messages."""
        routed = [(one, self._addressed(Notice("parked", True, one.key.repo_id))) for one in parked]
        mine = {f"{one.key.kind}:{one.key.repo_id}:{one.key.pull}": one for one, notice in routed if notice}
        told = self._known.get(Notice("parked", True).topic)
        if not mine:
            if told:
                self._tell(Notice("parked", False, in_shadow=told.in_shadow))
            return
        still = {key for key in told.covers if key in mine} if told else set()
        new = [one for key, one in mine.items() if key not in still]
        if new and not (told and told.told_at and now - told.told_at < PARKED_QUIET):
            lines = [text.parked_work(one.key.kind, one.repo, one.key.pull, one.error) for one in new[:5]]
            in_shadow = all(notice.in_shadow for _, notice in routed if notice)
            alert = Notice(
                "parked", True, detail=text.parked_detail(len(mine), len(new), lines), in_shadow=in_shadow
            )
            notice_store.announce(self._connection, self._name, alert)
            notice_store.remember(
                self._connection, self._name, replace(alert, told_at=now, covers=tuple(mine))
            )
        elif told and len(still) < len(told.covers):
            notice_store.remember(self._connection, self._name, replace(told, covers=tuple(still)))

    def close_ended(self, watched: set[str], mirrors: set[tuple[int, str]]) -> None:
        """Announce the end of failures that have disappeared, and forget those that no longer concern it."""
        for topic, notice in list(self._known.items()):
            is_job = notice.kind in ("scheduled", "landed", "tag", "queue")
            if notice.kind == "parked" or (topic in watched and self._addressed(notice)):
                continue
            # The settings' own fault has no row once they work.
            ended = self._addressed(replace(notice, failing=False, summary="", detail="", page=""))
            if ended and (is_job or not (notice.subject or (notice.repo_id, "") in mirrors)):
                self._tell(ended)
            elif ended is None or (notice.repo_id, notice.subject) not in mirrors:
                notice_store.forget(self._connection, self._name, topic)


def check_alerts(connection: Connection, destinations: Mapping[str, Destination], now: datetime) -> None:
    """Queue new notices for each destination, in the transaction that marks them as told."""
    advisory_lock(connection, "notifications")
    read_up_to = notice_store.read_up_to(connection)
    earliest = now - _LONGEST_LOOKBACK
    transitions = list(
        _job_transitions(connection, max(read_up_to - _OVERLAP, earliest) if read_up_to else earliest)
    )
    notice_store.set_read_up_to(connection, now)
    statuses = sync_store.all_statuses(connection)
    current = [*notice_store.failing_jobs(connection), *(n for one in statuses for n in _of_mirror(one))]
    current += [*_of_queues(connection), *of_hunts(connection, now)]
    active = repos.active(connection)
    current += [notice for known in active for notice in quarantines.notices(connection, known, now)]
    # What came and went before anybody listened is not worth a notice.
    found = [*(transitions if read_up_to else ()), *current]
    parked = [one for one in work_queue.failing(connection) if one.parked]
    names, modes = {one.id: one.name for one in active}, mode_store.every(connection)
    for name, destination in destinations.items():
        recipient = _Recipient(connection, name, destination, names, modes)
        recipient.notify(found)
        recipient.notify_of_parked(parked, now)
        recipient.close_ended({one.topic for one in current}, {(one.repo_id, one.branch) for one in statuses})
