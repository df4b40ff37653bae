"""Whatever the rules and whatever has happened: once a plan is applied, deciding again changes nothing."""

from dataclasses import replace
from datetime import timedelta

from hypothesis import assume, given, settings
from hypothesis import strategies as st

from bot.model.cla import Agreement
from bot.model.people import Account, Role
from bot.model.plan import Entries
from bot.model.problems import InvalidFile
from bot.model.runs import RunResult
from tests.policy.cases import AUTHOR, HEAD, rules_of, snapshot_of
from tests.policy.story import reconcile, with_event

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


def answer(question):
    return {"role": ROLES.get(question.account), "labels": tuple(LABELS)}.get(question.kind, 0)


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
    for new_acts, conclusion in [([], None), *rounds]:
        snapshot = jobs_ended(snapshot, conclusion) if conclusion else snapshot
        for actor, fields in new_acts:
            snapshot = with_event(replace(snapshot, now=snapshot.now + timedelta(minutes=5)), actor, **fields)
        snapshot, _, plan = reconcile(snapshot, rules, answer)
        _, writes, again = reconcile(snapshot, rules, answer)
        assert not plan.questions
        assert writes == []
        assert again.entries == Entries()
        if plan.entries.runs or plan.ready:
            kinds = {grant.kind for grant in snapshot.records.grants if grant.account == WRITER}
            assert not plan.entries.runs or "test" in kinds
            assert not plan.ready or kinds & {"approve", "land"}
