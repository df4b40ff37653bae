"""Whatever the rules and whatever has happened: once a plan is applied, deciding again changes nothing."""

from dataclasses import replace
from datetime import timedelta

from hypothesis import assume, given, settings
from hypothesis import strategies as st

from bot.model.cla import Agreement
from bot.model.people import Account, Role
from bot.model.plan import Entries
from bot.model.problems import InvalidFile
from bot.model.pulls import Event, ReportedCheck
from bot.model.runs import Run, RunResult
from bot.model.writes import AddLabels, MoveCard, PutCheck, PutComment, RemoveLabel
from bot.policy.decide import decide
from bot.policy.difference import errand_write, state_writes
from tests.policy.cases import AUTHOR, BOT, HEAD, rules_of, snapshot_of

WRITER, TRIAGER = Account(2, "writer"), Account(3, "triager")
ROLES = {AUTHOR: Role.READ, WRITER: Role.ADMIN, TRIAGER: Role.TRIAGE}
LABELS = ["a", "b", "c", "ready", "hold", "stale", "size:S", "size:XL", "kokoro:force-run", "awaiting"]
TEXTS = [
    "/test", "/test one", "/retest", "/ok-to-test", "/ok-to-test cancel", "/cancel", "/lgtm", "/lgtm cancel",
    "/merge", "/hold x", "/unhold", "/label a", "/remove-label b", "/cc writer", "/assign", "/why", "/help",
    "/cla sign", "/override one x", "/override cla/pullwright x", "/tset", f"/approve {HEAD}",
]  # fmt: skip

conditions = st.recursive(
    st.one_of(
        st.fixed_dictionaries({"labels": st.sampled_from(LABELS)}),
        st.sampled_from(
            [{"paths": "core/"}, {"only_paths": "*.md"}, {"draft": False}, {"age": "1d"}, {"team": "o/t"}]
        ),
    ),
    lambda inner: (
        st.fixed_dictionaries({"not": inner}) | st.fixed_dictionaries({"any": st.lists(inner, max_size=2)})
    ),
    max_leaves=3,
)
conditional = st.fixed_dictionaries({}, optional={"when": conditions})
label_rules = st.fixed_dictionaries({"when": conditions, "keep": st.booleans()}) | st.fixed_dictionaries(
    {"remove_when": conditions}
)
rule_files = st.fixed_dictionaries(
    {
        "labels": st.dictionaries(st.sampled_from("abc"), label_rules),
        "review": st.integers(0, 1).map(
            lambda n: {"approvals": n, "awaiting_label": "awaiting", "hold_label": "hold"}
        ),
        "land": conditional.map(lambda rule: rule | {"via": "merge", "label": "ready", "check": "all"}),
        "jobs": st.dictionaries(
            st.sampled_from(["one", "two"]), conditional.map(lambda rule: rule | {"run": "x"})
        ),
    },
    optional={
        "cla": st.just({"agreement": "acme"}),
        "stale": conditional.map(lambda rule: rule | {"after": "1d", "close_after": "1d"}),
        "comments": st.fixed_dictionaries({"hello": conditional.map(lambda rule: rule | {"text": "Hello"})}),
        "reviewers": st.just({"some": {"users": ["writer", "triager"]}}),
        "board": st.just(
            {"project": 1, "columns": {"review": "Review", "ready": "Ready", "closed": "Closed"}}
        ),
    },
)
acts = st.tuples(
    st.sampled_from([WRITER, WRITER, AUTHOR, TRIAGER]),
    st.one_of(
        st.sampled_from(TEXTS).map(lambda text: {"kind": "comment", "text": text}),
        st.sampled_from(["approved", "changes_requested"]).map(
            lambda v: {"kind": "review", "verdict": v, "commit": HEAD}
        ),
        st.fixed_dictionaries(
            {"kind": st.sampled_from(["labeled", "unlabeled"]), "text": st.sampled_from(LABELS)}
        ),
    ),
)


def answered(snapshot, rules):
    while (plan := decide(snapshot, rules)).questions:
        answers = {
            question.key: {"role": ROLES.get(question.account), "labels": tuple(LABELS)}.get(question.kind, 0)
            for question in plan.questions
        }
        snapshot = replace(snapshot, answers=snapshot.answers | answers)
    return plan


def stored(snapshot, entries):
    """The records as the store would give them back."""
    records, stops = snapshot.records, dict(entries.cancels)
    runs = [replace(run, cancelled=stops.get(run.request.id, run.cancelled)) for run in records.runs]
    return replace(
        records,
        rulings=records.rulings + entries.rulings,
        grants=tuple(grant for grant in records.grants + entries.grants if grant.id not in entries.revoked),
        holds=tuple(hold for hold in records.holds + entries.holds if hold.act not in entries.lifted),
        signatures=records.signatures + entries.signatures,
        runs=(*runs, *(Run(request, 1, 7, "queued", snapshot.now) for request in entries.runs)),
        landings=(entries.landing,) if entries.landing else records.landings,
    )


def written(snapshot, write):
    """The snapshot as GitHub would show it after a write."""
    pull, serial = snapshot.pull, len(snapshot.pull.timeline) + len(snapshot.pull.checks) + 1
    match write:
        case AddLabels(labels):
            pull = replace(pull, labels=tuple({*pull.labels, *(label.name for label in labels)}))
        case RemoveLabel(name):
            pull = replace(pull, labels=tuple(set(pull.labels) - {name}))
        case PutCheck(check, _, external_id, _):
            new = ReportedCheck(check.name, check.status, check.conclusion, "", True, serial, external_id)
            pull = replace(pull, checks=(*(one for one in pull.checks if one.name != check.name), new))
        case PutComment(body, None):
            pull = replace(
                pull,
                timeline=(*pull.timeline, Event("", "comment", snapshot.now, BOT, body, comment_id=serial)),
            )
        case PutComment(body, id):
            pull = replace(
                pull,
                timeline=tuple(replace(e, text=body) if e.comment_id == id else e for e in pull.timeline),
            )
        case MoveCard(_, _, column):
            return replace(snapshot, records=replace(snapshot.records, column=column))
        case errand if errand.kind == "unlabel":
            pull = replace(pull, labels=tuple(set(pull.labels) - set(errand.names)))
        case errand if errand.kind == "cc":
            pull = replace(pull, reviewers=tuple(dict.fromkeys(pull.reviewers + errand.names)))
        case errand if errand.kind == "close":
            pull = replace(pull, state="closed")
    return replace(snapshot, pull=pull)


def after_a_pass(snapshot, rules):
    plan = answered(snapshot, rules)
    writes = state_writes(snapshot, rules, plan) + [errand_write(one, rules) for one in plan.entries.errands]
    snapshot = replace(snapshot, records=stored(snapshot, plan.entries))
    for write in writes:
        snapshot = written(snapshot, write)
    return snapshot, writes, plan


def happened(snapshot, index, actor, fields):
    now, pull = snapshot.now + timedelta(minutes=5), snapshot.pull
    event = Event(f"act {index}", at=now, actor=actor, **fields)
    labels = {"labeled": {*pull.labels, event.text}, "unlabeled": set(pull.labels) - {event.text}}
    pull = replace(pull, timeline=(*pull.timeline, event), labels=tuple(labels.get(event.kind, pull.labels)))
    return replace(snapshot, now=now, pull=pull)


def jobs_ended(snapshot, conclusion):
    ended = (
        run
        if run.result
        else replace(run, state="done", result=RunResult("cancelled" if run.cancelled else conclusion))
        for run in snapshot.records.runs
    )
    return replace(snapshot, records=replace(snapshot.records, runs=tuple(ended)))


@settings(max_examples=300)
@given(
    rule_files,
    st.lists(
        st.tuples(st.lists(acts, max_size=4), st.sampled_from([None, "success", "failure"])), max_size=4
    ),
    st.sampled_from([("core/a.py",), ("a.md",), None]),
    st.booleans(),
)
def test_applying_a_plan_and_deciding_again_gives_no_further_writes(rule_file, rounds, paths, draft):
    try:
        rules = rules_of(rule_file)
    except InvalidFile:
        assume(False)
    snapshot = replace(
        snapshot_of(paths, draft=draft), agreements=(Agreement("acme", "1", "Text", "0" * 64),)
    )
    for round, (new_acts, conclusion) in enumerate([([], None), *rounds]):
        snapshot = jobs_ended(snapshot, conclusion) if conclusion else snapshot
        for index, (actor, fields) in enumerate(new_acts):
            snapshot = happened(snapshot, (round, index), actor, fields)
        snapshot, _, plan = after_a_pass(snapshot, rules)
        _, writes, again = after_a_pass(snapshot, rules)
        assert writes == []
        assert again.entries == Entries()
        if plan.entries.runs or plan.ready:
            kinds = {grant.kind for grant in snapshot.records.grants if grant.account == WRITER}
            assert not plan.entries.runs or "test" in kinds
            assert not plan.ready or kinds & {"approve", "land"}
