"""Which runs other branches, tags and starts by hand get, and which of them are trusted."""

from dataclasses import replace

import pytest

from bot.config.rules.jobs import JobRule
from bot.model.branch import RefFacts
from bot.model.problems import InvalidFile
from bot.model.pulls import Repo
from bot.model.refs import HEADS, TAGS, ManualStart, Ref, SeenRefs
from bot.policy.branches import manual, refs
from bot.policy.branches import runs as branch
from tests.policy.branches.test_decide import DAY, NOW, READER, WRITER, plan, run_of
from tests.policy.cases import HEAD, START, rules_of

REPO = Repo(1, "acme/library", default_branch="main", default_commit=HEAD)
OTHER = "d" * 40
INPUTS = {
    "filter": {"default": "all"},
    "jax": {"type": "choice", "options": ["head", "nightly"]},
    "rounds": {"type": "number"},
    "verbose": {"type": "boolean"},
}
JOBS = {
    "build": {"run": "true", "inputs": {"jax": {}}},
    "test": {"run": "true", "triggers": ["landed"], "branches": ["main", "release/*"], "needs": ["build"]},
    "backport": {"run": "true", "triggers": ["landed"], "branches": "refs/heads/release/1.*"},
    "publish": {
        "run": "true",
        "triggers": ["tag", "manual"],
        "tags": "v*",
        "branches": "stable",
        "needs": ["build"],
    },
    "notes": {"run": "true", "triggers": ["tag"], "needs": ["build"]},
    "soak": {"run": "true", "schedule": "0 3 * * *", "branches": "*", "inputs": INPUTS, "needs": ["build"]},
}
RULES = rules_of({"jobs": JOBS})


def decided(**fields):
    return plan({"jobs": JOBS}, repo=REPO, **fields)


@pytest.mark.parametrize(
    ("ref", "trusted", "untrusted"),
    [
        (Ref(HEADS + "release/1.0", OTHER), {"build", "test", "backport"}, set()),
        (Ref(HEADS + "release/1.0", OTHER, is_open=True), set(), {"build", "test", "backport"}),
        (Ref(HEADS + "release/2.0", HEAD), {"build", "test"}, set()),
        (Ref(HEADS + "feature", OTHER), set(), set()),
        (Ref(HEADS + "v1", OTHER), set(), set()),
        (Ref(TAGS + "v1", OTHER), set(), {"build", "publish", "notes"}),
        (Ref(TAGS + "v1", OTHER, on_lines=("*",)), set(), {"build", "publish", "notes"}),
        (Ref(TAGS + "v1", OTHER, on_lines=("stable",)), {"build", "publish"}, {"notes"}),
        (Ref(TAGS + "main", OTHER), set(), {"build", "notes"}),
        (Ref(TAGS + "release/1.0", OTHER), set(), {"build", "notes"}),
        (Ref(TAGS + "nightly", OTHER, on_mainline=True), {"build", "notes"}, set()),
    ],
)
def test_a_push_starts_the_jobs_that_name_its_ref(ref, trusted, untrusted):
    runs = decided(refs=RefFacts(moved=(ref,))).runs
    assert len({run.id for run in runs}) == len(runs)
    assert [run.job for run in runs if not run.ref] == ["build", "test"]
    own = [run for run in runs if run.ref]
    assert {run.job: run.trusted for run in own} == {job: job in trusted for job in trusted | untrusted}
    assert all((run.commit, run.base, run.has_caches) == (ref.commit, ref.branch, run.trusted) for run in own)


def test_a_job_whose_output_can_skip_another_is_never_reused():
    asks = {"run": "true", "triggers": "landed", "needs": ["a", "b"], "if": "needs.a.outputs.code == 'true'"}
    jobs = rules_of({"jobs": {"a": {"run": "true"}, "b": {"run": "true"}, "c": asks}}).all_jobs
    runs = branch.after_landing(REPO, jobs, ())
    assert {run.job: run.reusable for run in runs} == {"a": False, "b": True, "c": True}


def test_a_run_on_another_branch_does_not_stand_for_the_default_ones():
    cut = branch.after_push(REPO, RULES.all_jobs, Ref(HEADS + "release/2.0", HEAD))
    assert [run.job for run in decided(runs=tuple(map(run_of, cut))).runs] == ["build", "test"]


def test_a_schedule_runs_on_each_of_its_branches_that_is_not_busy():
    names = ("main", "release/1.0", "busy", "pullwright/queue/x", "gh-readonly-queue/main/pr-1")
    seen = SeenRefs((HEADS + "*",), {HEADS + name: OTHER for name in names} | {TAGS + "v1": OTHER})
    due = {"marks": dict.fromkeys(decided().marks, NOW - DAY), "refs": RefFacts(seen, seen)}
    [busy] = [run for run in decided(**due).runs if (run.job, run.base) == ("soak", "busy")]
    runs = decided(**due, runs=(run_of(busy),)).runs
    assert {run.base: run.commit for run in runs if run.job == "soak"} == {"main": HEAD, "release/1.0": OTHER}

    due["refs"] = RefFacts(seen, seen, open_branches=frozenset({HEADS + "busy"}))
    assert {(run.job, run.base) for run in decided(**due).runs if not run.trusted} == {
        ("build", "busy"),
        ("soak", "busy"),
    }


@pytest.mark.parametrize(
    ("types", "is_closed"),
    [("creation update", True), ("creation pull_request", True), ("creation deletion", False),
     ("update pull_request", False), ("", False)],
)  # fmt: skip
def test_a_branch_is_closed_only_if_nobody_can_just_create_or_push_it(types, is_closed):
    assert refs.is_closed(types.split()) == is_closed


def test_a_branch_needs_a_ruleset_only_for_a_job_with_credentials_of_its_own_or_of_a_need():
    assert refs.secret_patterns(RULES.all_jobs, JOBS) == []
    jobs = rules_of({"jobs": JOBS | {"build": {"run": "true", "secrets": "hub"}}}).all_jobs
    assert refs.secret_patterns(jobs, jobs) == ["main", "release/*", "stable", "*"]


V1, V2, OLD = TAGS + "v1", TAGS + "v2", TAGS + "old"
BEFORE = SeenRefs((TAGS + "v*",), {V1: HEAD}, START)


@pytest.mark.parametrize(
    ("before", "lists", "moved"),
    [
        (BEFORE, [{V1: HEAD, V2: HEAD, OLD: HEAD}], [V2]),
        (BEFORE, [{V1: OTHER}], [V1]),
        (BEFORE, [{}, {V1: HEAD}], []),
        (SeenRefs(), [{V1: HEAD}], []),
        (replace(BEFORE, live_since=None), [{V2: HEAD}], []),
        (replace(BEFORE, live_since=START - DAY), [{V2: HEAD}], []),
    ],
)
def test_only_what_is_pushed_while_jobs_watch_it_has_moved(before, lists, moved):
    for listed in lists:
        now = refs.seen_now(before, (TAGS + "*",), listed, START)
        assert refs.moved(before, now) == moved
        before = now


@pytest.mark.parametrize(
    ("before", "names"),
    [
        (replace(BEFORE, rule_file="old"), [OLD]),
        (replace(BEFORE, rule_file="new"), []),
        (replace(BEFORE, rule_file="old", live_since=START - DAY), []),
        (BEFORE, []),
    ],
)
def test_only_a_change_to_the_repositorys_own_rules_brings_refs_with_it(before, names):
    now = refs.seen_now(before, (TAGS + "*",), {V1: HEAD, OLD: HEAD}, START, "new")
    assert refs.newly_watched(before, now) == names


def test_a_tag_that_is_pushed_while_the_rules_are_broken_is_kept_for_later():
    facts = RefFacts(BEFORE, replace(BEFORE, targets={V2: HEAD}), (Ref(V2, HEAD),))
    broken = decided(refs=facts, rules_are_broken=True)
    assert (broken.runs, broken.seen, decided(refs=facts).seen) == ((), BEFORE, facts.now)


def started(job, *meant, inputs=None, by=None, at=NOW, **fields):
    start = ManualStart("id", job, "typed", inputs or {}, at, "someone", by)
    made = decided(starts=(start,), refs=RefFacts(meant={"id": meant}), **fields)
    [(_, outcome)] = made.starts
    return outcome, [run for run in made.runs if run.start]


@pytest.mark.parametrize(
    ("job", "ref", "trusted"),
    [
        ("publish", refs.default_tip(REPO), True),
        ("publish", Ref(TAGS + "v1", OTHER), False),
        ("publish", Ref(TAGS + "v1", OTHER, on_lines=("stable",)), True),
        ("publish", Ref(OTHER, OTHER, on_mainline=True), True),
        ("publish", Ref(OTHER, OTHER), False),
        ("publish", Ref(HEADS + "v1", OTHER), False),
        ("publish", Ref(HEADS + "release/1.0", OTHER), False),
        ("soak", Ref(HEADS + "feature", OTHER), True),
        ("soak", Ref(HEADS + "pullwright/revert-1", OTHER), False),
        ("soak", Ref(TAGS + "main", OTHER), False),
        ("soak", Ref(OTHER, OTHER), False),
    ],
)
def test_a_start_by_hand_is_trusted_only_on_a_ref_that_the_jobs_rule_trusts(job, ref, trusted):
    outcome, runs = started(job, ref, by=WRITER)
    assert [run.job for run in runs] == ["build", job]
    assert {(run.trusted, run.has_caches, run.author, run.reusable) for run in runs} == {
        (trusted, trusted, WRITER, False)
    }
    assert (outcome.trusted, outcome.commit) == (trusted, ref.commit)
    assert [run.is_foreign for run in runs] == [False, ref == Ref(OTHER, OTHER)]


TIP = refs.default_tip(REPO)


@pytest.mark.parametrize(
    ("job", "meant", "fields", "said"),
    [
        ("soak", [], {}, "no branch, tag or commit"),
        ("soak", [TIP, Ref(TAGS + "main", OTHER)], {}, "both a branch and a tag"),
        ("soak", [TIP], {"by": READER}, "may comment `/test`"),
        ("soak", [TIP], {"at": START - DAY}, "not been live"),
        ("soak", [TIP], {"rules_are_broken": True}, "has errors"),
        ("test", [TIP], {}, "add `manual`"),
        ("saok", [TIP], {}, "did you mean `soak`"),
        ("soak", [TIP], {"inputs": {"fliter": "x"}}, "did you mean `filter`"),
        ("soak", [TIP], {"inputs": {"jax": "stable"}}, "known: head, nightly"),
        ("soak", [TIP], {"inputs": {"rounds": "1; id"}}, "expected a number"),
        ("soak", [TIP], {"inputs": {"verbose": "yes"}}, "`true` or `false`"),
        ("soak", [TIP], {"inputs": {"filter": "a\0"}}, "one line"),
        ("soak", [TIP], {"inputs": {"filter": "x" * 1001}}, "at most 1,000"),
    ],
)
def test_a_start_that_cannot_be_carried_out_says_why(job, meant, fields, said):
    outcome, runs = started(job, *meant, **fields)
    assert said in outcome.refusal
    assert not runs


def test_inputs_reach_the_job_and_those_of_its_needs_that_declare_them():
    _, runs = started("soak", TIP, inputs={"jax": "nightly", "filter": "", "verbose": "TRUE"})
    assert [JobRule.model_validate_json(run.definition).input_values for run in runs] == [
        {"jax": "nightly"},
        {"filter": "", "jax": "nightly", "rounds": "", "verbose": "true"},
    ]


def test_a_rerun_keeps_to_the_needs_of_its_own_start():
    def start(id, job, ref):
        asked = ManualStart(id, job, "", {}, NOW, "someone")
        return branch.by_hand(REPO, RULES.all_jobs, [job], ref, asked)

    first, second = start("a", "publish", Ref(V1, OTHER)), start("b", "soak", Ref(OTHER, OTHER))
    [again] = branch.again([run_of(one, "success") for one in first + second], "publish / manual", "press")
    assert again.needs == (("build", first[0].id),)


@pytest.mark.parametrize("typed", ["main~1", "../x", "a b", "x?y", "refs/pull/1/head", "a\n b", "x" * 251])
def test_what_git_would_not_take_as_a_name_is_no_ref(typed):
    with pytest.raises(manual.BadStart):
        manual.checked_ref(typed)


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"branches": "main"}, "use `when.base`"),
        ({"tags": "v*", "triggers": "manual"}, "needs the trigger `tag`"),
        ({"shards": 64, "matrix": {"n": list("abcdefghijklmnop")}}, "more than 1,000 runs"),
        ({"triggers": "tag", "tags": ["v*", "!v0*"]}, "take no `!`"),
        ({"inputs": {"a": "plain"}}, "a script takes `env`"),
        ({"inputs": {"a": {"defualt": "x"}}}, "did you mean `default`"),
        ({"inputs": {"a": {"type": "choice"}}}, "go together"),
        ({"inputs": {"a": {"type": "boolean", "default": "maybe"}}}, "`true` or `false`"),
        ({"inputs": {"a-b": {}, "a_b": {}}}, "a variable of its own"),
        ({"triggers": ["manual", "tag"], "inputs": {"a": {"required": True}}}, "give it a `default`"),
    ],
)
def test_keys_that_could_never_work_are_errors(keys, said):
    with pytest.raises(InvalidFile) as raised:
        rules_of({"jobs": {"job": {"run": "true", **keys}}})
    [problem] = raised.value.problems
    assert said in str(problem)
