"""Every way in which a gate can wait or fail names the right owner, and gives advice that they can follow."""

from dataclasses import replace

import pytest

from bot.mirror import MirrorError
from bot.model.cla import Agreement, Listing, Signature
from bot.model.mirror import Refusal
from bot.model.problems import Place, Problem
from bot.model.records import Landing
from bot.model.runs import RunResult
from bot.model.scheduling import Booking, Precedent, Wait
from bot.model.snapshot import ProposedRules
from bot.model.stacks import Parent
from bot.model.turns import Cause
from bot.policy.landing import merge_waits
from bot.policy.progress import sum_up
from bot.policy.turns import whose_turn
from tests.policy.cases import BOT, HEAD, START
from tests.policy.story import ADMIN, COLLEAGUE, MAINTAINER, OUTSIDER, Story, app, with_records

REVIEW = "review: {approvals: 1}"
OWNERS = "review: {code_owners: true}"
JOB = "jobs: {unit: {run: sleep}}"
AFTER_OPTIONAL = "jobs: {a: {run: 'false', required: false}, b: {run: sleep, needs: [a]}}"
LANDS = "land: {via: merge, auto: false}"
OUTSIDE = "land: {checks: [lint]}"
ASKS = "labels: {question: {awaits_author: true}}"
ACME = Agreement("acme", "2", "Terms", "0" * 64)
PROBLEM = Problem(Place("rules.yaml", 1), "is wrong")


class Case(Story):
    """A story whose steps can be chained, and can set what only the server or a runner would."""

    conflicts = ("a.py", "b.py")

    def _answer(self, question):
        if question.kind == "listed":
            return int(question.subject.startswith("firm/devs "))
        return self.conflicts if question.kind == "conflicts" else super()._answer(question)

    def then(self, step, *args, **keywords):
        getattr(self, step)(*args, **keywords)
        return self

    def seeing(self, **fields):
        self._snapshot = replace(self._snapshot, **fields)
        return self.then("wait", 1)

    def recorded(self, **fields):
        return self.seeing(records=with_records(self._snapshot, **fields).records)

    @property
    def turn(self):
        return whose_turn(self._snapshot.pull, self.plan.gates)

    def progress(self, before=None):
        return sum_up(self._snapshot, self.plan, before, False)


def granted(rules=JOB):
    return Case(rules).then("say", MAINTAINER, f"/test {HEAD}")


def ended(conclusion="failure", **fields):
    case = granted()
    return case.recorded(runs=(replace(case.runs[0], state="done", result=RunResult(conclusion, **fields)),))


def paused_pool():
    case, wait = granted(), Wait("paused", pause="The pool is paused")
    run = replace(case.runs[0], state="queued", booking=Booking(wait=wait, shown=wait))
    case._snapshot = with_records(case._snapshot, runs=(run,))
    case._reconcile()
    return case


def landing(state, reason="", cause=None):
    case = Case("land: {via: mirror}")
    case._land = lambda: None
    return case.then("approve").recorded(landings=(Landing(HEAD, "main", state, START, reason, cause=cause),))


def in_queue(reason, cause):
    case = Case("land: {via: merge}\njobs: {unit: {run: 'true'}}", COLLEAGUE)
    case._land = lambda: None
    (record,) = case.then("approve")._snapshot.records.landings
    assert record.ticket
    return case.recorded(landings=(replace(record, reason=reason, cause=cause),))


def put_off(message, merge_state):
    record = merge_waits.put_off(
        Landing(HEAD, "main", "started", START), Case("").pull, message, merge_state, START
    )
    return landing(record.state, record.reason, record.cause)


def mirror_says(kind, public_reason=None, state="failed"):
    error = MirrorError(kind, "detail", public_reason)
    return landing(state, error.public_reason, error.cause)


def unsigned(author=OUTSIDER, agreements=(ACME,), **records):
    case = Case("cla: {agreement: acme}", author, commits=())
    return case.seeing(agreements=agreements).recorded(**records)


def stacked(state):
    return Case(LANDS).then("change", base="first").seeing(parent=Parent(6, state, "main", "b" * 40))


def objected():
    return Case(REVIEW).then("request_changes", COLLEAGUE)


def base_fails(*tests):
    return Precedent("run", "b" * 40, START, tests)


# The cause, a way to bring it about, whose turn it then is, and what its gate says.
WAYS = [
    ("DRAFT", lambda: Case(LANDS, draft=True), "author", "The author marks it ready"),
    ("HELD_BY_AUTHOR", lambda: Case(REVIEW).then("say", OUTSIDER, "/hold"), "author", "`/unhold`"),
    ("HELD", lambda: Case(REVIEW).then("say", MAINTAINER, "/hold"), "maintainer", "`/unhold`"),
    ("CONFLICT", lambda: Case(REVIEW, conflicting=True),
     "author", "in `a.py` and `b.py`. The author merges `main`"),
    ("AWAITING_RESPONSE", lambda: Case(f"{REVIEW}\n{ASKS}").then("label", MAINTAINER, "question"),
     "author", "The author replies"),
    ("MANY_COMMITS", lambda: Case("land: {via: merge, one_commit: true}", commit_count=2),
     "author", "The author squashes"),
    ("CONDITION_UNMET", lambda: Case("land: {via: merge, when: {labels: [ok]}}"),
     "maintainer", "a maintainer brings that about"),
    ("FACTS_UNKNOWN", lambda: Case(OWNERS, paths=None), "nobody", "Pullwright keeps trying"),
    ("RULES_BROKEN", lambda: Case("").seeing(rule_problems=(PROBLEM,)),
     "maintainer", "A maintainer mends it"),
    ("PROPOSAL_BROKEN", lambda: Case("").seeing(proposal=ProposedRules((PROBLEM,))),
     "author", "The author mends it"),
    ("FOREIGN_EXPORT", lambda: Case("land: {via: mirror}", BOT), "maintainer", "maintainer"),
    ("NEEDS_APPROVAL", lambda: Case(REVIEW), "reviewer", "other than the author, approves"),
    ("CHANGES_REQUESTED", objected, "author", "The author answers"),
    ("CHANGES_REQUESTED", lambda: objected().then("say", OUTSIDER, "/why"), "author", "The author answers"),
    ("CHANGES_ANSWERED", lambda: objected().then("say", OUTSIDER, "It is needed."),
     "reviewer", "`@colleague` looks again"),
    ("CHANGES_ANSWERED", lambda: objected().then("push"), "reviewer", "`@colleague` looks again"),
    ("NEEDS_CODE_OWNER", lambda: Case(OWNERS, codeowners="* @colleague"),
     "reviewer", "needed from `@colleague`"),
    ("NO_CODE_OWNER", lambda: Case(OWNERS, codeowners="* @outsider"),
     "maintainer", "add an owner to CODEOWNERS"),
    ("NEEDS_GO_AHEAD", lambda: Case(LANDS), "maintainer", "write access comments `/merge"),
    ("CLA_UNSIGNED", unsigned, "author", "comment `/cla sign`"),
    ("CLA_NEEDS_EXEMPTION", lambda: unsigned(app("tool")),
     "maintainer", "a maintainer adds `tool[bot]` to `cla.exempt`"),
    ("CLA_NOT_SET_UP", lambda: unsigned(agreements=()), "operator", "The operator defines it"),
    ("CLA_UNSIGNED", lambda: unsigned(signatures=(Signature("acme", "1", "", OUTSIDER, START, ""),)),
     "author", "has a new version, `2`, since `@outsider` signed"),
    ("CLA_UNSIGNED", lambda: unsigned(revoked=(("acme", OUTSIDER.id),)),
     "author", "The signature of `@outsider` was revoked"),
    ("CLA_COMPANY_LAPSED",
     lambda: unsigned(listings=(Listing("acme", "firm", "account", "outsider", OUTSIDER.id),)),
     "operator", "The company signs this version"),
    ("CLA_COMPANY_LAPSED", lambda: unsigned(listings=(Listing("acme", "firm", "team", "firm/devs", 1),)),
     "operator", "The company signs this version"),
    ("CLA_UNSIGNED", lambda: unsigned(listings=(Listing("acme", "firm", "team", "firm/sales", 1),)),
     "author", "comment `/cla sign`"),
    ("JOB_NEEDS_GRANT", lambda: Case(JOB), "maintainer", "write access adds the label"),
    ("JOB_OF_DRAFT", lambda: Case(JOB, draft=True), "author", "A draft is tested only when asked"),
    ("JOB_NEEDS_JOBS", lambda: granted("jobs: {a: {run: sleep}, b: {run: sleep, needs: [a]}}"),
     "nobody", "Waiting for `a`"),
    ("JOB_FAILED", lambda: granted(AFTER_OPTIONAL), "author", "The author pushes a fix"),
    ("JOB_MISCONFIGURED", lambda: granted(AFTER_OPTIONAL).then("say", ADMIN, f"/override a flaky {HEAD}"),
     "maintainer", "it needs `a`, which was overridden"),
    ("JOB_UNDER_WAY", granted, "nobody", "Running"),
    ("JOB_PAUSED", paused_pool, "operator", "when the operator resumes"),
    ("JOB_FAILED", ended, "author", "The author pushes a fix"),
    ("JOB_FAILED", lambda: ended("timed_out"), "author", "The author pushes a fix"),
    ("JOB_FAILED", lambda: ended(failures=2, fails_on_base=base_fails("old")),
     "author", "The author pushes a fix"),
    ("JOB_FAILS_ON_BASE", lambda: ended(failures=1, fails_on_base=base_fails("old")),
     "maintainer", "A maintainer mends that"),
    ("JOB_MACHINE_FAILED", lambda: ended(infrastructure=True),
     "operator", "the operator looks at the machines"),
    ("JOB_NOT_PROVIDED_FOR", lambda: ended(mended_by="operator"),
     "operator", "The operator provides what it lacks"),
    ("JOB_MISCONFIGURED", lambda: ended(mended_by="maintainer"),
     "maintainer", "A maintainer sees to what its check says"),
    ("JOB_DOES_NOT_MERGE", lambda: ended(mended_by="author"), "author", "The author merges `main` in"),
    ("JOB_CANCELLED_BY_AUTHOR", lambda: granted().then("say", OUTSIDER, "/cancel"),
     "author", "The author stopped it"),
    ("JOB_CANCELLED", lambda: granted().then("say", MAINTAINER, "/cancel"),
     "maintainer", "A maintainer decides"),
    ("CHECK_UNDER_WAY", lambda: Case(OUTSIDE), "nobody", "Wait for it"),
    ("CHECK_FAILED", lambda: Case(OUTSIDE).then("report", "lint", "failure"),
     "author", "The author mends it"),
    ("CHECK_NOT_RUN", lambda: Case(OUTSIDE).then("report", "lint", "action_required"),
     "maintainer", "A maintainer lets it run"),
    ("PARENT_OPEN", lambda: stacked("open"), "nobody", "this moves to `main` by itself"),
    ("PARENT_GONE", lambda: stacked("closed"), "author", "The author changes the base"),
    ("LANDING_UNDER_WAY", lambda: landing("started"), "nobody", "Being imported"),
    ("LANDING_IN_REVIEW", lambda: landing("in_review"), "maintainer", "In internal review"),
    ("QUEUE_BASE_RED", lambda: in_queue("Any words", Cause.QUEUE_BASE_RED), "maintainer", "lands a fix"),
    ("QUEUE_OUTSIDE_TROUBLE", lambda: in_queue("Any words", Cause.QUEUE_OUTSIDE_TROUBLE),
     "maintainer", "A maintainer mends that"),
    ("QUEUE_JOB_NOT_PROVIDED_FOR", lambda: in_queue("Any words", Cause.QUEUE_JOB_NOT_PROVIDED_FOR),
     "operator", "provides what the job lacks"),
    ("QUEUE_JOB_MISCONFIGURED", lambda: in_queue("Any words", Cause.QUEUE_JOB_MISCONFIGURED),
     "maintainer", "A maintainer mends the job"),
    ("QUEUE_STALLED", lambda: in_queue("Any words", Cause.QUEUE_STALLED), "operator", "its budgets"),
    ("LANDING_DELAYED", lambda: in_queue("The bot failed", Cause.LANDING_DELAYED),
     "operator", "The operator looks into it"),
    ("LANDING_UNDER_WAY", lambda: in_queue("The base branch is red", None), "nobody", "In the merge queue"),
    ("LANDING_BLOCKED", lambda: put_off("2 reviews are required", "blocked"),
     "maintainer", "A maintainer sees to"),
    ("LANDING_DELAYED",
     lambda: landing("wanted", "Landing is paused by the operator: release", Cause.LANDING_DELAYED),
     "operator", "when the operator resumes"),
    ("LANDING_NEEDS_REBASE", lambda: mirror_says(Refusal.CONFLICT, "It conflicts."),
     "author", "The author brings the branch up to date"),
    ("LANDING_NEEDS_REBASE", lambda: landing("partly_landed"),
     "author", "The author merges the base branch in"),
    ("LANDING_FAILED", lambda: landing("failed", "Merge commits are not allowed"),
     "maintainer", "can try again with `/sync`"),
    ("LANDING_NOT_SET_UP", lambda: mirror_says(Refusal.LEAK), "operator", "The operator mends that"),
    ("LANDING_REFUSED", lambda: mirror_says(Refusal.HIDDEN_UNICODE, "Remove them."),
     "author", "The author sees to that"),
    ("LANDING_REFUSED", lambda: mirror_says(Refusal.UNSUPPORTED, "Rename the operator file."),
     "author", "The author sees to that"),
    ("LANDING_DELAYED", lambda: mirror_says(Refusal.DRIFT, "A commit bypassed it.", "imported"),
     "operator", "The operator looks into it"),
    ("LANDING_UNDER_WAY", lambda: mirror_says(Refusal.UNREACHABLE, state="wanted"), "nobody", "try again"),
    ("LANDING_UNDER_WAY", lambda: put_off("Pull Request is not mergeable", "unknown"), "nobody", "by itself"),
]  # fmt: skip


def test_every_cause_has_a_row():
    assert {way[0] for way in WAYS} == set(Cause.__members__)


@pytest.mark.parametrize(("name", "arrange", "owner", "said"), WAYS, ids=[way[0] for way in WAYS])
def test_an_open_gate_names_its_owner_and_advises_them(name, arrange, owner, said):
    case = arrange()
    gate = next(gate for gate in case.plan.gates if gate.cause is Cause[name])
    assert said in f"{gate.summary}. {gate.next_step}"
    assert (gate.owner, case.turn.owner, case.progress().stage) == (owner, owner, gate.cause.stage)
    assert ("outsider" in case.progress().waits_for) == (owner == "author")
    assert ("The author has nothing to do" in case.status) == (owner != "author")
    assert owner == "author" or "pushes" not in gate.next_step


def test_a_newcomer_is_greeted_and_led_to_one_step_with_the_rest_folded_away():
    rules = f"cla: {{agreement: acme}}\n{REVIEW}\n{LANDS}\njobs: {{a: {{run: x}}, b: {{run: x}}}}"
    case = Case(rules, OUTSIDER, commits=(), newcomer=True).seeing(agreements=(ACME,))
    shown, folded = case.status.split("<details>")
    assert "### `@outsider`, please get the contributor agreement signed\n\nWelcome" in shown
    assert "`/cla sign`" in shown and "write access" not in shown and HEAD not in shown
    assert [line for line in folded.splitlines() if HEAD in line] == [
        f"- `/merge {HEAD}`",
        f"- `/test {HEAD}`",
    ]
    assert "UTC" not in case.status
    assert "Welcome" not in Case(REVIEW).status + Case(REVIEW, app("tool"), newcomer=True).status


def test_more_approvals_than_needed_are_simply_counted():
    assert "| 2 approvals (" in Case(REVIEW).then("approve").then("approve", COLLEAGUE).status


def test_a_reviewer_has_held_it_only_since_they_were_asked():
    case = Case(REVIEW)
    before = case.progress()
    case.wait(3 * 86400)
    assert case.progress(before).since == before.since
    case.say(OUTSIDER, "/cc colleague")
    assert case.progress(before).since == case._snapshot.now


def test_a_conflict_is_labelled_and_stops_the_landing_until_git_finds_none():
    case = Case("review: {approvals: 1, conflict_label: needs-rebase}\nland: {via: merge}", conflicting=True)
    case.approve()
    assert "needs-rebase" in case.labels and not case.merged and "/sync" not in case.status
    case.conflicts = None
    assert "This conflicts with `main`. The author" in case.then("wait").status
    case.conflicts = ()
    assert "needs-rebase" not in case.then("wait").labels and case.merged
