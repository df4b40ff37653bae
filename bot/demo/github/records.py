"""The records that the server stores. Times are whole seconds since the epoch."""

import asyncio
import re
import secrets
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from bot.demo.github.errors import Json
from bot.demo.github.objects import Commit, Comparison, Objects

ROLES = ("none", "read", "triage", "write", "maintain", "admin")
# The slug of the App that reports the checks of all workflows.
ACTIONS = "github-actions"


@dataclass(eq=False)
class Account:
    id: int
    login: str
    type: str
    created_at: int
    email: str = ""
    deleted: bool = False

    @property
    def noreply(self) -> str:
        return f"{self.id}+{self.login}@users.noreply.github.com"


@dataclass(eq=False)
class Team:
    id: int
    org: Account
    slug: str
    members: list[Account]


@dataclass(eq=False)
class App:
    id: int
    slug: str
    bot: Account
    owner: Account
    permissions: dict[str, str]
    events: list[str]
    webhook_url: str | None
    webhook_secret: str = field(repr=False)
    private_key: str = field(repr=False)
    public_key: str = field(repr=False)
    callback_url: str | None = None
    client_secret: str = field(default_factory=lambda: secrets.token_hex(20), repr=False)
    # Only its owner can install a private App, and only the owner's members can sign in to it.
    public: bool = True

    @property
    def client_id(self) -> str:
        return f"Iv23li{self.id:014d}"


@dataclass(eq=False)
class Label:
    id: int
    name: str
    color: str = "ededed"
    description: str | None = None
    archived_at: int | None = None


@dataclass(eq=False)
class Reaction:
    id: int
    user: Account
    content: str
    created_at: int


@dataclass(eq=False)
class Comment:
    id: int
    author: Account
    body: str
    created_at: int
    edited_at: int | None = None
    editor: Account | None = None
    reactions: list[Reaction] = field(default_factory=list)


@dataclass(eq=False)
class ReviewComment(Comment):
    """A comment on the diff. It belongs to a review, and does not appear in the timeline."""

    path: str = ""


@dataclass(eq=False)
class Review:
    id: int
    author: Account
    body: str
    created_at: int
    state: str
    commit: str
    comments: list[ReviewComment] = field(default_factory=list)
    edited_at: int | None = None
    editor: Account | None = None
    reactions: list[Reaction] = field(default_factory=list)


@dataclass(eq=False)
class Event:
    """Any other timeline entry. `kind` and the keys of `detail` are GraphQL's names."""

    id: int
    kind: str
    actor: Account
    created_at: int
    detail: dict[str, Any]


@dataclass(eq=False, kw_only=True)
class Issue:
    id: int
    number: int
    repo: "Repo" = field(repr=False)
    author: Account
    title: str
    body: str | None
    created_at: int
    updated_at: int
    closed_at: int | None = None
    edited_at: int | None = None
    editor: Account | None = None
    labels: list[Label] = field(default_factory=list)
    assignees: list[Account] = field(default_factory=list)
    timeline: list[Comment | Review | Event] = field(default_factory=list, repr=False)

    @property
    def open(self) -> bool:
        return self.closed_at is None

    @property
    def comments(self) -> list[Comment]:
        return [item for item in self.timeline if isinstance(item, Comment)]


@dataclass(eq=False, kw_only=True)
class Pull(Issue):
    draft: bool
    base_ref: str
    head_repo: "Repo" = field(repr=False)
    head_ref: str
    # As on GitHub, this is recomputed when the head moves, but not when the base does.
    change: Comparison = field(repr=False)
    merge_commit: str | None = None
    merged_by: Account | None = None
    queue_ref: str | None = None
    in_stack: bool = False
    maintainer_can_modify: bool = True
    requested: list[Account | Team] = field(default_factory=list)

    @property
    def reviews(self) -> list[Review]:
        return [item for item in self.timeline if isinstance(item, Review)]


@dataclass(eq=False)
class CheckRun:
    id: int
    name: str
    started_at: str
    status: str = "queued"
    conclusion: str | None = None
    completed_at: str | None = None
    external_id: str = ""
    details_url: str | None = None
    title: str | None = None
    summary: str | None = None
    text: str | None = None
    annotations: list[Json] = field(default_factory=list)
    actions: list[Json] = field(default_factory=list)


@dataclass(eq=False)
class CheckSuite:
    id: int
    app: App
    commit: Commit
    branch: str | None
    created_at: int
    runs: list[CheckRun] = field(default_factory=list)
    rerequested: bool = False
    # Only for the App ACTIONS, each of whose suites is one run of a workflow.
    workflow: str = "ci.yml"
    event: str = "pull_request"

    @property
    def latest(self) -> list[CheckRun]:
        return list({run.name: run for run in self.runs}.values())

    @property
    def status(self) -> str:
        statuses = {run.status for run in self.latest}
        if self.rerequested or statuses <= {"queued"}:
            return "queued"
        return "completed" if statuses == {"completed"} else "in_progress"

    @property
    def conclusion(self) -> str | None:
        if self.status != "completed":
            return None
        seen = {run.conclusion for run in self.latest}
        worst_first = ("action_required", "cancelled", "timed_out", "failure", "success")
        return next((conclusion for conclusion in worst_first if conclusion in seen), "neutral")


@dataclass(eq=False)
class Status:
    id: int
    context: str
    state: str
    description: str | None
    target_url: str | None
    creator: Account
    created_at: int


@dataclass(eq=False)
class WorkflowRun:
    """A run of a workflow. Nothing executes it: the test sets `status` and `conclusion`."""

    id: int
    workflow: str
    title: str
    branch: str
    commit: Commit
    inputs: dict[str, Any]
    actor: Account
    created_at: int
    status: str = "queued"
    conclusion: str | None = None


@dataclass(frozen=True)
class Protection:
    required_checks: tuple[str, ...]
    bypass: tuple[Account, ...]
    required_approvals: int = 0


@dataclass(eq=False)
class Ruleset:
    id: int
    name: str
    branch: str
    rules: tuple[str, ...]
    bypass: tuple[Account, ...]

    def covers(self, branch: str) -> bool:
        """Match as GitHub does, where `*` stops at a slash and `**/` does not."""
        pattern = re.escape(self.branch).replace(r"\*\*/", "(.+/)?").replace(r"\*", "[^/]*")
        return self.branch == "~ALL" or bool(re.fullmatch(pattern, branch))


@dataclass(eq=False, repr=False)
class Repo:
    id: int
    owner: Account
    name: str
    private: bool
    path: Path
    site: str
    created_at: int
    # A repository and its forks share their objects, and one lock for moving refs.
    objects: Objects
    lock: asyncio.Lock
    parent: "Repo | None" = None
    default_branch: str = "main"
    archived: bool = False
    deleted: bool = False
    refs: dict[str, str] = field(default_factory=dict)
    roles: dict[Account, str] = field(default_factory=dict)
    labels: list[Label] = field(default_factory=list)
    pulls: dict[int, Pull] = field(default_factory=dict)
    # Plain issues. They and the pull requests draw their numbers from one series.
    issues: dict[int, Issue] = field(default_factory=dict)
    has_issues: bool = True
    suites: dict[str, list[CheckSuite]] = field(default_factory=dict)
    statuses: dict[str, list[Status]] = field(default_factory=dict)
    protections: dict[str, Protection] = field(default_factory=dict)
    rulesets: list[Ruleset] = field(default_factory=list)
    workflow_runs: list[WorkflowRun] = field(default_factory=list)

    def __repr__(self) -> str:
        return f"<Repo {self.full_name}>"

    @property
    def full_name(self) -> str:
        return f"{self.owner.login}/{self.name}"

    @property
    def url(self) -> str:
        return f"{self.site}/{self.full_name}"

    @property
    def clone_url(self) -> str:
        return f"{self.url}.git"

    @property
    def next_number(self) -> int:
        return len(self.pulls) + len(self.issues) + 1

    @property
    def threads(self) -> list[Issue]:
        return [*self.issues.values(), *self.pulls.values()]

    def tip(self, branch: str) -> str | None:
        return self.refs.get(f"refs/heads/{branch}")

    def label(self, name: str) -> Label | None:
        return next((label for label in self.labels if label.name.lower() == name.lower()), None)

    def role(self, account: Account | None) -> str:
        if account is self.owner:
            return "admin"
        return (account and self.roles.get(account)) or ("none" if self.private else "read")

    def latest_statuses(self, commit: str) -> list[Status]:
        return list({status.context.lower(): status for status in self.statuses.get(commit, [])}.values())

    def rules_on(self, branch: str, actor: Account | None = None) -> set[str]:
        """The types of the rules that bind this account on a branch."""
        binding = (each for each in self.rulesets if each.covers(branch) and actor not in each.bypass)
        return {rule for each in binding for rule in each.rules}

    def unmet_checks(self, branch: str, commit: str, actor: Account) -> list[str]:
        """Return the required checks that stop `actor` from putting `commit` on `branch`."""
        protection = self.protections.get(branch)
        if not protection or actor in protection.bypass:
            return []
        results = [(status.context, status.state == "success") for status in self.latest_statuses(commit)]
        newest = {
            (suite.app, suite.workflow, suite.event, run.name): run
            for suite in sorted(self.suites.get(commit, []), key=lambda suite: suite.id)
            for run in suite.latest
        }
        results += [
            (run.name, run.conclusion in ("success", "neutral", "skipped")) for run in newest.values()
        ]
        return [
            name
            for name in protection.required_checks
            if (name, True) not in results or (name, False) in results
        ]


@dataclass(eq=False)
class Installation:
    id: int
    app: App
    account: Account
    repos: list[Repo] | None
    permissions: dict[str, str]
    created_at: int
    suspended_at: int | None = None

    def covers(self, repo: Repo) -> bool:
        return repo.owner is self.account and (self.repos is None or repo in self.repos)


@dataclass(eq=False)
class ProjectItem:
    id: int
    pull: Pull
    column: str | None = None


@dataclass(eq=False)
class Project:
    """A board whose columns are the options of its one field, `Status`."""

    id: int
    number: int
    org: Account
    title: str
    columns: dict[str, str]
    items: list[ProjectItem] = field(default_factory=list)

    def column(self, repo: Repo, number: int) -> str | None:
        """The column of a pull request's card; None if it has no card, or the card no status."""
        return next((item.column for item in self.items if item.pull is repo.pulls[number]), None)
