"""A pull request in memory: people act on it, `decide` makes a plan, and the plan is applied.

This stands in for GitHub, the database and the runners, so a test of a decision takes milliseconds. It uses
only what `decide` takes and returns. That the server reads and writes those values is tested in tests/e2e.
"""

import hashlib
import json
from collections import Counter
from dataclasses import replace
from datetime import timedelta
from textwrap import dedent

from bot.config.rules.inheritance import RuleFiles, build_rules
from bot.model.people import Account, Role
from bot.model.pulls import Event, ReportedCheck
from bot.model.runs import Run, RunResult
from bot.model.writes import AddLabels, MoveCard, PutCheck, PutComment, RemoveLabel
from bot.policy.decide import decide
from bot.policy.difference import outbox_write, state_writes
from tests.policy.cases import BOT, snapshot_of

OUTSIDER, TRIAGER, PARTNER = Account(10, "outsider"), Account(11, "triager"), Account(12, "partner")
MAINTAINER, COLLEAGUE, ADMIN = Account(13, "maintainer"), Account(14, "colleague"), Account(15, "admin")
ROLES = {TRIAGER: Role.TRIAGE, MAINTAINER: Role.WRITE, COLLEAGUE: Role.WRITE, ADMIN: Role.ADMIN}
TEAMS = {"acme/partners": {PARTNER}, "acme/testers": {TRIAGER}, "acme/core": {COLLEAGUE}}
_CONCLUSIONS = {"true": "success", "false": "failure"}


def app(name):
    return Account(int.from_bytes(name.encode()[:4]), f"{name}[bot]")


def with_pull(snapshot, **fields):
    return replace(snapshot, pull=replace(snapshot.pull, **fields))


def with_records(snapshot, **fields):
    return replace(snapshot, records=replace(snapshot.records, **fields))


def with_event(snapshot, actor, kind, text="", **fields):
    """Add an event to the timeline, and add or remove the label that it names."""
    pull, serial = snapshot.pull, len(snapshot.pull.timeline) + 1
    event = Event(f"event-{serial}", kind, snapshot.now, actor, text, comment_id=serial, **fields)
    labels = {"labeled": {*pull.labels, text}, "unlabeled": set(pull.labels) - {text}}.get(kind, pull.labels)
    return with_pull(snapshot, timeline=(*pull.timeline, event), labels=tuple(sorted(labels)))


def _with_changed_event(snapshot, comment_id, **fields):
    timeline = (replace(e, **fields) if e.comment_id == comment_id else e for e in snapshot.pull.timeline)
    return with_pull(snapshot, timeline=tuple(timeline))


def _with_labels(snapshot, kind, names):
    for name in names:
        if (name in snapshot.pull.labels) != (kind == "labeled"):
            snapshot = with_event(snapshot, BOT, kind, name)
    return snapshot


def _stored(snapshot, entries):
    """The snapshot with its records as the database would return them."""
    records, stops = snapshot.records, dict(entries.cancels)
    runs = [replace(run, cancelled=stops.get(run.request.id, run.cancelled)) for run in records.runs]
    landings = [*records.landings, *([entries.landing] if entries.landing else [])]
    return with_records(
        snapshot,
        rulings=records.rulings + entries.rulings,
        grants=tuple(grant for grant in records.grants + entries.grants if grant.id not in entries.revoked),
        holds=tuple(hold for hold in records.holds + entries.holds if hold.act not in entries.lifted),
        lifted=records.lifted + entries.lifted,
        signatures=records.signatures + entries.signatures,
        runs=(*runs, *(Run(request, 1, 7, "queued", snapshot.now) for request in entries.runs)),
        landings=tuple({landing.commit: landing for landing in landings}.values()),
    )


def _written(snapshot, write):
    """The snapshot as GitHub would show it after a write."""
    pull = snapshot.pull
    match write:
        case AddLabels(labels):
            return _with_labels(snapshot, "labeled", [label.name for label in labels])
        case RemoveLabel(name):
            return _with_labels(snapshot, "unlabeled", [name])
        case PutCheck(check, commit, external_id):
            on_group = snapshot.queue_entry and snapshot.queue_entry.commit == commit
            shown = snapshot.queue_entry if on_group else pull
            serial = max((one.id for one in shown.checks), default=0) + 1
            new = ReportedCheck(check.name, check.status, check.conclusion, "", True, serial, external_id)
            shown = replace(shown, checks=(*(one for one in shown.checks if one.name != check.name), new))
            return replace(snapshot, queue_entry=shown) if on_group else replace(snapshot, pull=shown)
        case PutComment(body, None):
            return with_event(snapshot, BOT, "comment", body)
        case PutComment(body, comment_id):
            return _with_changed_event(snapshot, comment_id, text=body)
        case MoveCard(_, _, column):
            return with_records(snapshot, column=column)
        case item if item.kind == "unlabel":
            return _with_labels(snapshot, "unlabeled", item.names)
        case item if item.kind == "cc":
            snapshot = with_pull(snapshot, reviewers=tuple(dict.fromkeys(pull.reviewers + item.names)))
            return with_event(snapshot, BOT, "review_requested")
        case item if item.kind == "close":
            return with_event(with_pull(snapshot, state="closed"), BOT, "closed")
        case item if item.kind == "reopen":
            return with_event(with_pull(snapshot, state="open"), BOT, "reopened")
        case item if item.kind == "retitle":
            return with_pull(snapshot, title=item.names[0])
        case item if item.kind == "retarget":
            return with_event(with_pull(snapshot, base=item.names[1]), BOT, "base_changed")
    return snapshot


def reconcile(snapshot, rules, answer):
    """Decide, store and write, once. Returns the new snapshot, the writes and the plan.

    `answer` is given each of the plan's questions, and returns None for one that GitHub does not answer.
    """
    answers = {}
    while True:
        plan = decide(replace(snapshot, answers=answers), rules)
        if not (new := {one.key: found for one in plan.questions if (found := answer(one)) is not None}):
            break
        answers = answers | new
    writes = state_writes(snapshot, rules, plan) + [outbox_write(one, rules) for one in plan.entries.errands]
    snapshot = _stored(snapshot, plan.entries)
    for write in writes:
        snapshot = _written(snapshot, write)
    return snapshot, writes, plan


def _advanced(run):
    """A job whose script is `true` or `false` ends at once. Any other runs until it is cancelled."""
    if run.result:
        return run
    script = json.loads(run.request.definition)["run"]
    conclusion = "cancelled" if run.cancelled else _CONCLUSIONS.get(script)
    if conclusion is None:
        return replace(run, state="running")
    return replace(run, state="done", result=RunResult(conclusion, run.cancelled or ""))


class Story:
    """An open pull request. After each act the bot reconciles until it has nothing left to do.

    `rules` follow the version line. `age` is how many seconds ago it was opened; by default, more than
    `trust.settle`. Other keywords are fields of `Pull`.
    """

    def __init__(self, rules, author=OUTSIDER, paths=("core/new.py",), codeowners="", age=300, **pull):
        text = "version: 1\n" + dedent(rules)
        self.rules = build_rules(RuleFiles(".github/pullwright.yaml", text.encode()))
        self.roles = dict(ROLES)
        """A role of None cannot be read."""
        self.reactions = []
        """To the latest act."""
        snapshot = with_pull(snapshot_of(paths, **pull), author=author)
        self._snapshot = replace(with_records(snapshot, head_seen_at=snapshot.now), codeowners=codeowners)
        self._changed_since = {self.head: ()}
        self._pushes = []
        self.sent = []
        """Every outbox item so far."""
        self.wait(0)
        self.wait(age)

    def _answer(self, question):
        role = self.roles.get(question.account, Role.READ)
        return {
            "role": role,
            "member": int(question.account in TEAMS.get(question.subject, ())),
            "rebase": self._changed_since.get(question.subject),
            "labels": (),
            "pushers": tuple({str(who.id) for at, who in self._pushes if at.isoformat() >= question.subject}),
            "load": 0,
        }[question.kind]

    def _reconcile(self):
        self._snapshot, _, self.plan = reconcile(self._snapshot, self.rules, self._answer)
        self.sent += self.plan.entries.errands
        self.reactions += [item.names[0] for item in self.plan.entries.errands if item.kind == "react"]

    def _land(self):
        """Decide once more, as the server does just before it merges."""
        self._snapshot = replace(self._snapshot, final=True)
        self._reconcile()
        self._snapshot = replace(self._snapshot, final=False)
        if self.plan.ready:
            landed = replace(self._snapshot.records.landings[-1], state="landed")
            self._snapshot = with_pull(with_records(self._snapshot, landings=(landed,)), state="merged")

    def _settle(self):
        for _ in range(20):
            before = self._snapshot
            self._reconcile()
            records = self._snapshot.records
            self._snapshot = with_records(self._snapshot, runs=tuple(map(_advanced, records.runs)))
            if any(landing.state == "wanted" for landing in records.landings):
                self._land()
            if self._snapshot == before:
                return
        raise AssertionError("the bot never comes to rest")

    def _tick(self, seconds=1):
        self._snapshot = replace(self._snapshot, now=self._snapshot.now + timedelta(seconds=seconds))

    def _act(self, actor, kind, text="", **fields):
        """Returns the bot's answer in words, if it gave one."""
        before, self.reactions = len(self.replies), []
        self._tick()
        self._snapshot = with_event(self._snapshot, actor, kind, text, **fields)
        self.last_act = self._snapshot.pull.timeline[-1].comment_id
        self._settle()
        return "\n".join(self.replies[before:])

    def wait(self, seconds=300):
        self._tick(seconds)
        self._settle()

    def say(self, person, text):
        return self._act(person, "comment", text)

    def edit(self, person, comment, text):
        self._tick()
        edit = {"text": text, "edited": True, "edited_at": self._snapshot.now, "editor": person}
        self._snapshot = _with_changed_event(self._snapshot, comment, **edit)
        self._settle()

    def label(self, person, name):
        return self._act(person, "labeled", name)

    def unlabel(self, person, name):
        return self._act(person, "unlabeled", name)

    def approve(self, person=MAINTAINER):
        return self._act(person, "review", verdict="approved", commit=self.head)

    def request_changes(self, person):
        return self._act(person, "review", verdict="changes_requested", commit=self.head)

    def dismiss(self, review):
        self._snapshot = _with_changed_event(self._snapshot, review, verdict="dismissed")
        self.wait(1)

    def change(self, event=None, **fields):
        """The author changes fields of the pull request. `event` is what the timeline says of it."""
        self._snapshot = with_pull(self._snapshot, **fields)
        if event:
            self._act(self._snapshot.pull.author, event)
        else:
            self.wait(1)

    def push(self, changed=("core/new.py",), by=None, **fields):
        """Move the head. With no path `changed`, it is a clean rebase. Returns the new head."""
        self._tick()
        head = hashlib.sha1(self.head.encode()).hexdigest()
        since = {commit: tuple(sorted({*paths, *changed})) for commit, paths in self._changed_since.items()}
        self._changed_since = since | {head: ()}
        moved = with_pull(self._snapshot, head=head, checks=(), **fields)
        self._pushes.append((moved.now, by or moved.pull.author or BOT))
        self._snapshot = with_records(moved, head_seen_at=moved.now, opened_with_head=False)
        self._settle()
        return head

    def report(self, name, conclusion="success", app=""):
        """Another system reports a check on the head. A conclusion of None is a check in progress."""
        others = (one for one in self._snapshot.pull.checks if (one.name, one.app) != (name, app))
        check = ReportedCheck(name, "completed" if conclusion else "in_progress", conclusion, app)
        self.change(checks=(*others, check))

    def opened_as(self, record):
        """Start again as the pull request that the bot opened for this record."""
        fields = {"head_owner": self._snapshot.repo.owner, "head_branch": record.branch, "author": BOT}
        self._snapshot = with_records(
            with_pull(self._snapshot, **fields), export=record, rulings=(), grants=(), runs=()
        )
        self.wait(1)

    def stack_on(self, parent):
        self._snapshot = replace(self._snapshot, parent=parent)
        self.wait(1)

    def announce_opening(self):
        """GitHub's delivery of the opening arrives, and names the head."""
        self._snapshot = with_records(self._snapshot, opened_with_head=True)

    @property
    def pull(self):
        return self._snapshot.pull

    @property
    def head(self):
        return self._snapshot.pull.head

    @property
    def merged(self):
        return self._snapshot.pull.state == "merged"

    @property
    def labels(self):
        return set(self._snapshot.pull.labels)

    @property
    def states(self):
        """The conclusion of each of the bot's checks, or its status while it has none."""
        return {one.name: one.conclusion or one.status for one in self._snapshot.pull.checks if one.ours}

    @property
    def gates(self):
        return {gate.name: gate.state for gate in self.plan.gates}

    def _comments(self):
        return [e.text for e in self._snapshot.pull.timeline if e.kind == "comment" and e.actor == BOT]

    @property
    def status(self):
        """The status comment. There must never be two."""
        found = [text for text in self._comments() if "pullwright:status" in text]
        assert len(found) <= 1
        return "".join(found)

    @property
    def replies(self):
        return [text for text in self._comments() if "pullwright:status" not in text]

    @property
    def runs(self):
        return self._snapshot.records.runs

    @property
    def counts(self):
        """How often each job has been asked for."""
        return dict(Counter(run.request.job for run in self.runs))
